"""How Slicer's window fares during a run, in the test host: `python Testing/benchmarks/slicer_window.py CT`.

CT is anything that `mskcad spine` reads. It is timed as it is, and with each slice repeated to make about 600.
"""

import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import slicer

TESTING = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTING))

from desktop.scenes import add_scan  # noqa: E402
from host import boot, user  # noqa: E402

from mskcad.cohort.analysis import open_analyser  # noqa: E402
from mskcad.cohort.settings import Settings  # noqa: E402
from mskcad.images.reading import read_ct  # noqa: E402
from mskcad.images.volume import Volume  # noqa: E402

surfaces_s = [0.0]


def time_surfaces(panel):
    show = panel.showSurfaces

    def timed(node):
        surfaces_s[0] = timeit.timeit(lambda: show(node), number=1)

    panel.showSurfaces = timed


def time_click(label, button, run_bar):
    start = last = time.perf_counter()
    user.click(button)
    longest_s, surfaces_s[0] = 0.0, 0.0
    while run_bar.busy:
        user.settle()
        longest_s, last = max(longest_s, time.perf_counter() - last - surfaces_s[0]), time.perf_counter()
        time.sleep(0.005)
    print(
        f"  {label}: {last - start:.2f} s, longest pause {longest_s:.2f} s, and {surfaces_s[0]:.2f} s for 3D surfaces"
    )


def time_cancel(run_bar):
    user.click(run_bar.ui.startButton)
    user.wait_until(lambda: run_bar.ui.progressBar.value > 20)
    pid, start = run_bar.job.worker.pid, time.perf_counter()
    user.click(run_bar.ui.cancelButton)
    user.wait_until(lambda: user.has_ended(pid))
    print(f"  Cancel, until the worker is gone: {time.perf_counter() - start:.2f} s")


def time_logic(logic, volume, scan):
    """Each is the median of three warm runs."""
    analyser = open_analyser(Settings(task="spine"))
    ways = (lambda: analyser.analyse(scan), lambda: slicer.mrmlScene.RemoveNode(logic.process(volume)))
    engine_s, logic_s = np.median([[timeit.timeit(way, number=1) for way in ways] for _ in range(4)][1:], axis=0)
    print(f"  Engine {engine_s:.2f} s; Slicer's logic {logic_s:.2f} s, which adds {logic_s / engine_s - 1:.0%}")


def time_scan(scan):
    print(" x ".join(map(str, scan.array_kji.shape[::-1])))
    panel, volume = user.open_module("SpineSeg"), add_scan(scan)
    time_surfaces(panel)
    time_click("Apply, cold worker", panel.runBar.ui.startButton, panel.runBar)
    # A segmentation that has surfaces builds them anew as it is written, which could not be timed apart.
    panel.segmentationNode.RemoveClosedSurfaceRepresentation()
    time_click("Apply, warm worker", panel.runBar.ui.startButton, panel.runBar)
    time_click("Measure again", panel.ui.measureButton, panel.runBar)
    panel.segmentationNode.RemoveClosedSurfaceRepresentation()
    effect = user.open_effect("SpineSeg", panel.segmentationNode, volume)[1]
    time_click("Effect", effect.runBar.ui.startButton, effect.runBar)
    time_cancel(effect.runBar)
    time_logic(panel.logic, volume, scan)
    boot.reset()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        boot.start(Path(home), [TESTING.parent / "SpineSeg"])
        scan = read_ct(sys.argv[1])
        time_scan(scan)
        times = max(round(600 / len(scan.array_kji)), 1)
        time_scan(Volume(np.repeat(scan.array_kji, times, axis=0), scan.ijk_to_lps @ np.diag([1, 1, 1 / times, 1])))
