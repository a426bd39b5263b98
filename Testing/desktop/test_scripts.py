"""The documented examples, and whole Slicer processes from start to end."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cohort.toys import band
from desktop import scenes
from host import user
from host.boot import SITE_PACKAGES
from images import dicom_writers
from pydicom.data import get_testdata_file

TESTING = Path(__file__).resolve().parents[1]
EXAMPLES = re.findall(r"```python\n(.*?)```", (TESTING.parent / "docs" / "slicer-console.md").read_text("utf-8"), re.S)


@pytest.fixture
def scans(tmp_path, monkeypatch):
    """The working folder, with the `scans` that the examples name."""
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "slice.dcm").write_bytes(Path(get_testdata_file("CT_small.dcm", download=False)).read_bytes())
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_slicer(tmp_path, module_folders):
    """Runs a script in a new Slicer that has no `mskcad` installed."""

    def run(script, *options):
        (tmp_path / "script.py").write_text(script, encoding="utf-8")
        (tmp_path / "home").mkdir()
        command = [sys.executable, "-S", "-m", "host.launch", tmp_path / "home", "script.py", *module_folders, *options]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTING), SITE_PACKAGES])}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)

    return run


def test_the_console_examples_run(scans, tmp_path, capsys):
    names = {}
    console = [example for example in EXAMPLES if "slicer.util.exit" not in example]
    for example in console:
        exec(example, names)
    assert len(console) >= 4 and len(scenes.segmentations()) >= 2
    assert (tmp_path / "results" / "report.html").is_file()
    assert re.search(r"\d\.\d+ mm", capsys.readouterr().out)


def test_the_script_runs_without_a_main_window(scans, run_slicer, tmp_path):
    (script,) = (example for example in EXAMPLES if "slicer.util.exit" in example)
    ran = run_slicer(script, "--no-main-window")
    assert ran.returncode == 0, ran.stderr
    assert json.loads((tmp_path / "results" / "slice" / "result.json").read_bytes())["status"] == "ok"


SESSION = """
import os, sys
from pathlib import Path
loaded = {name.partition(".")[0] for name in sys.modules}
assert not loaded & {"scipy", "SimpleITK", "pydicom", "highdicom"}, "start-up must stay light"

from host import faults, user
for name in ("TendonCAD", "SpineSeg"):
    panel = user.open_module(name)
    if name == "TendonCAD":
        panel.ui.modelPathEdit.currentPath = Path("model.txt").read_text()
        user.load_volume(Path("image.dcm").absolute())
    else:
        user.click(panel.ui.sampleButton)
        user.wait_for(panel.runBar)
    assert user.apply(panel.runBar) == ""
    if name == "TendonCAD":
        user.choose(panel.controls.mapBox, "Angle map")
        assert panel.record["thickness_mm"] == 6
    user.click_row(panel.ui.resultTable, 0)
    user.click(panel.ui.plotButton)
    assert "Model" in user.apply(user.open_effect(name, panel.segmentationNode, panel.volumeNode)[1].runBar)
assert faults.take() == []
assert not {"torch", "onnxruntime"} & set(sys.modules)

job = panel.logic.startSample()
job.wait()
print(job.worker.pid, flush=True)
os.kill(os.getpid(), 9)
"""


def test_slicer_needs_only_its_own_packages_and_its_worker_ends_when_it_crashes(run_slicer, toys, tmp_path):
    image = dicom_writers.ultrasound(band(30), dicom_writers.region(0, 0, 191, 127, 0.2))
    dicom_writers.save(image, tmp_path / "image.dcm")
    (tmp_path / "model.txt").write_text(str(toys["tendon"]))
    ran = run_slicer(SESSION)
    assert ran.returncode == -signal.SIGKILL, ran.stderr
    pid = int(ran.stdout.split()[-1])
    user.wait_until(lambda: user.has_ended(pid))
    assert list((tmp_path / "home" / "temporary").glob("mskcad-*")) == []
