"""The worker's life, as each panel and each effect meets it."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import slicer
from desktop import scenes
from host import faults, user
from pydicom.data import get_testdata_file

from mskcad.errors import ModelError
from mskcad.images.reading import read_ct, read_ultrasound

WAYS_IN = [(module, way) for module in ("SpineSeg", "TendonCAD") for way in ("panel", "effect")]


class Session:
    """A panel or an effect, ready to apply a toy model to one of pydicom's real images."""

    def __init__(self, module, way, toys):
        self.module, self.way = module, way
        self.model = toys["spine" if module == "SpineSeg" else "tendon"]
        self.open(self.model)

    def open(self, model):
        panel = user.open_module(self.module)
        panel.ui.modelPathEdit.currentPath = model
        if self.module == "SpineSeg":
            volume = scenes.add_scan(read_ct(get_testdata_file("CT_small.dcm", download=False)))
        else:
            volume = scenes.add_picture(
                read_ultrasound(get_testdata_file("examples_rgb_color.dcm", download=False)).frames
            )
        self.bar = panel.runBar
        if self.way == "effect":
            self.bar = user.open_effect(self.module, scenes.add_segmentation(volume), volume)[1].runBar

    def start_stuck(self, folder):
        """Start a run that never ends, because a model file is a pipe, and return the worker once it is there."""
        stuck = Path(
            shutil.copytree(self.model, folder / "stuck", dirs_exist_ok=True, ignore=lambda *_: ["segmenter.onnx"])
        )
        if not (stuck / "segmenter.onnx").exists():
            os.mkfifo(stuck / "segmenter.onnx")
        self.open(stuck)
        user.click(self.bar.ui.startButton)
        user.wait_until(lambda: "Opening the model" in self.bar.ui.progressBar.format)
        return psutil.Process(self.bar.job.worker.pid)

    def segments(self):
        return [name for node in scenes.segmentations() for name in scenes.segment_names(node)]


@pytest.mark.parametrize(("module", "way"), WAYS_IN)
def test_cancel_a_kill_and_a_closed_scene_leave_nothing_and_the_next_apply_works(module, way, toys, tmp_path):
    import qt

    session = Session(module, way, toys)
    worker = session.start_stuck(tmp_path)
    ticks = []
    qt.QTimer.singleShot(0, lambda: ticks.append("the window is alive"))
    user.wait_until(lambda: ticks)
    assert session.bar.busy and not session.bar.ui.startButton.enabled
    user.click(session.bar.ui.cancelButton)
    assert not session.bar.busy and user.read(session.bar.ui.statusLabel) == "Cancelled."
    user.wait_until(lambda: user.has_ended(worker.pid))

    session.start_stuck(tmp_path).send_signal(signal.SIGKILL)
    assert "was killed" in user.wait_for(session.bar)
    assert session.segments() == []

    worker = session.start_stuck(tmp_path)
    user.close_scene()
    assert not session.bar.busy
    user.wait_until(lambda: user.has_ended(worker.pid))
    assert list(Path(slicer.app.temporaryPath).glob("mskcad-*")) == []

    session.open(session.model)
    user.apply(session.bar)
    assert session.segments()


def test_the_worker_stays_warm_also_after_a_refusal(spine_logic, tendon_logic, ct, toys, tmp_path):
    first = spine_logic.startSegmenting(ct, model=toys["spine"])
    first.wait()
    with pytest.raises(ModelError, match="does not exist"):
        spine_logic.process(ct, model=tmp_path / "nowhere")
    last = tendon_logic.startSample()
    last.wait()
    assert last.worker is first.worker and last.worker.pid != os.getpid()
    assert not list(Path(slicer.app.temporaryPath).rglob("*.npy")), "no pixels may stay on disk"


def test_a_second_job_does_not_wait_for_the_first(spine_logic, ct, toys):
    jobs = [spine_logic.startSegmenting(ct, model=toys["spine"]) for _ in range(2)]
    assert jobs[0].worker is not jobs[1].worker
    first, second = (scenes.spine_labels(job.wait(), ct) for job in reversed(jobs))
    assert np.array_equal(first, second)
    user.wait_until(lambda: sum(job.worker.alive for job in jobs) == 1)


@pytest.fixture
def break_package():
    """Puts a stub in the folder that the worker looks in first."""
    from mskcad.desktop.worker_process import packages_folder, stop_idle

    def write(name, source):
        stop_idle()
        packages_folder().mkdir()
        (packages_folder() / f"{name}.py").write_text(source)

    yield write
    stop_idle()
    shutil.rmtree(packages_folder())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise MemoryError", "not enough memory"),
        ("raise ImportError('numpy.core.multiarray failed to import')", "cannot be loaded: numpy.core.multiarray"),
        (
            "import os; os.write(2, b'x' * 200000 + b'\\nSpeicher \\xfcbergelaufen'); os._exit(3)",
            "code 3). Its last words: Speicher",
        ),
    ],
)
def test_trouble_in_the_worker_is_named(source, message, break_package, spine_panel, ct):
    break_package("msgspec", source)
    status = user.apply(spine_panel.runBar)
    assert message in status and "Traceback" not in status
    assert ("memory" in status) == (source == "raise MemoryError")
    assert spine_panel.runBar.ui.startButton.enabled


def test_an_unforeseen_error_at_the_start_shows_in_the_panel_and_in_the_console(spine_panel, ct, monkeypatch):
    def fail(_node):
        raise MemoryError("Unable to allocate 9 GiB")

    monkeypatch.setattr(slicer.util, "arrayFromVolume", fail)
    assert user.apply(spine_panel.runBar) == "Unable to allocate 9 GiB" and spine_panel.runBar.ui.startButton.enabled
    (printed,) = faults.take()
    assert "Traceback" in printed
