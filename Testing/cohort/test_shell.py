import os
import subprocess
import sys

import numpy as np
import pytest
from cohort.interrupting import shell
from cohort.outputs import result, rows
from cohort.toys import CAVEAT, spine_scan, write_band
from PIL import Image

from mskcad.cli.main import main
from mskcad.datasets.shoulder.simulator import example
from mskcad.images.writing import write_labels
from mskcad.models.runtime import has_nvidia_driver


@pytest.fixture
def mskcad(monkeypatch, capsys):
    """Run the command in this process; gives its exit status and all that it printed."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["mskcad", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return call


def test_help_loads_no_heavy_library():
    ran = subprocess.run([sys.executable, "-X", "importtime", *shell("--help")[1:]], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "PIL", "torch", "jinja2", "rich.console"}
    assert all(f"  {command} " in ran.stdout for command in ("demo", "spine", "tendon", "train", "evaluate", "models"))


def test_the_exit_status_tells_whether_every_case_was_done(mskcad, images, out, tendon_model):
    call = ("tendon", images, "-o", out, "--model", tendon_model, "--pixel-mm", 0.1, "--jobs", 0)
    status, printed = mskcad(*call)
    assert (status, "b: median thickness 3.0 mm" in printed, CAVEAT in printed) == (0, True, True)

    status, printed = mskcad(*call, images / "[bold]typo.png")
    assert status == 1
    assert "[bold]typo: refused" in printed and "3 ok, 1 refused (3 kept" in printed


def test_spine_options_reach_the_measurements(mskcad, tmp_path, out, spine_model):
    write_labels(spine_scan(narrow_disc=1)[0], tmp_path / "ct.nii.gz")
    (tmp_path / "mine.toml").write_text(
        'name = "mine"\n[[rules]]\nmeasure = "sac_area_mm2"\nat = "disc"\nbelow = {tight = 90}\nsource = "me"\n'
    )
    options = ("--level-names", "L4-L5", "--thresholds", tmp_path / "mine.toml", "--accept")
    assert mskcad("spine", tmp_path / "ct.nii.gz", "-o", out, "--model", spine_model, *options)[0] == 0
    discs = {row["level"]: row["degenerative"].split()[0] for row in rows(out) if row["kind"] == "disc"}
    assert discs == {"L3-L4": "within", "L4-L5": "tight"}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("tendon {images}", "--output"),
        ("tendon nowhere.png -o {out} --model {tendon}", "nowhere.png does not exist"),
        ("tendon {images} -o {images}/a.png --model {tendon}", "a.png is a file"),
        ("tendon {images} -o {out} --model {spine}", "is a spine model"),
        ("tendon {images} -o {out} --model {images}", "not a model folder"),
        ("tendon {images} -o {out} --pixel-mm 80", "pixel size"),
        ("tendon {images} -o {out} --device tpu", "tpu"),
        ("tendon {images} -o {out} --model {tendon} --scheduler nonsense://127.0.0.1", "nonsense"),
        ("spine {images} -o {out} --level-names L9", "L9"),
        ("spine {images} -o {out} --thresholds strict", "standard"),
        ("models {images}", "not a model folder"),
        pytest.param(
            "tendon {images} -o {out} --model {tendon} --device cuda",
            "NVIDIA",
            marks=pytest.mark.skipif(has_nvidia_driver(), reason="needs a computer without a GPU"),
        ),
    ],
)
def test_a_wrong_call_names_its_cause_and_writes_nothing(mskcad, images, out, tendon_model, spine_model, call, cause):
    places = {"images": images, "out": out, "tendon": tendon_model, "spine": spine_model}
    status, printed = mskcad(*(word.format(**places) for word in call.split()))
    assert (status, cause in printed) == (2, True), printed
    assert not out.exists()


def test_training_without_its_extra_says_what_to_install(tmp_path):
    (tmp_path / "cases.csv").write_text("image,mask\na.png,a_mask.png\n")
    without_torch = "import sys; sys.modules['torch'] = None; from mskcad.cli.main import main; main()"
    command = [sys.executable, "-c", without_torch, "train", "tendon", "cases.csv", "-o", "model"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "[train]" in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


def test_a_name_that_the_console_cannot_show_is_no_error(tmp_path, out, tendon_model):
    command = shell("tendon", write_band(tmp_path / "Müller 腰椎.png"), "-o", out, "--model", tendon_model)
    ran = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert result(out, "Müller 腰椎")["status"] == "ok"


def test_models_describes_the_starters(mskcad):
    status, printed = mskcad("models")
    assert status == 0
    assert all(words in printed for words in ("(spine)", "(tendon)", "Caveat", "Licence", "n = "))


def test_the_demo_outlines_a_real_slice_and_a_shoulder_that_it_calls_simulated(mskcad, out):
    status, printed = mskcad("demo", "-o", out)
    assert (status, "simulated shoulder" in printed) == (0, True)

    truth, mask = example()[1].squeeze() > 0, np.asarray(Image.open(out / "tendon/simulated_shoulder/mask.png")) > 0
    assert 2 * (truth & mask).sum() / (truth.sum() + mask.sum()) > 0.9
    assert 3 < result(out / "tendon", "simulated_shoulder")["thickness_mm"] < 9
    assert 120 < result(out / "spine", "CT_small")["narrowest_canal"]["canal_area_mm2"] < 400
