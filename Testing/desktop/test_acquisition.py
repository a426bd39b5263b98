"""A tilted or uneven series, whose true geometry Slicer's DICOM module keeps in a parent transform."""

import numpy as np
import pytest
import slicer
from desktop import scenes
from host import user

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.settings import Settings
from mskcad.images.volume import Volume


def figures(record):
    return np.array([(level["canal_ap_mm"], *level["position_lps_mm"]) for level in record["levels"]], float)


def test_a_tilted_gantry_is_measured_as_in_the_shell(spine_panel, phantom, toys, tmp_path):
    square, drift_lps_mm = phantom[0], (0, 3 * np.tan(np.radians(25)), 0)
    sheared = square.ijk_to_lps.copy()
    sheared[:3, 2] += drift_lps_mm
    analyser = open_analyser(Settings(task="spine", model=toys["spine"]))
    shell = analyser.analyse(Volume(square.array_kji, sheared))
    expected = figures(shell.result.to_dict())
    assert expected[0, 0] < 15, "across the leaning canal, its 16 mm must come out shorter"

    scenes.add_series(square, np.outer(range(len(square.array_kji)), drift_lps_mm))
    assert user.apply(spine_panel.runBar) == ""
    assert figures(spine_panel.record) == pytest.approx(expected, abs=0.05)
    user.click_row(spine_panel.ui.resultTable, 0)
    line = scenes.visible_lines()[f"Canal AP {expected[0, 0]:.1f} mm"]
    ends = slicer.util.arrayFromMarkupsControlPoints(line, world=True)
    assert np.linalg.norm(ends[1] - ends[0]) == pytest.approx(expected[0, 0], abs=0.1)
    assert ends.mean(axis=0) * (-1, -1, 1) == pytest.approx(expected[0, 1:], abs=1)

    user.save_and_reopen(tmp_path / "scene.mrb")
    assert figures(spine_panel.logic.measure(spine_panel.segmentationNode)) == pytest.approx(expected, abs=0.05)


def test_uneven_slices_are_refused_by_name_until_hardened_and_rounding_is_not(spine_panel, phantom):
    offsets_lps_mm = np.zeros((len(phantom[0].array_kji), 3))
    offsets_lps_mm[::2, 2] = 0.1
    scenes.add_series(phantom[0], offsets_lps_mm)
    assert user.apply(spine_panel.runBar) == ""

    offsets_lps_mm[20:, 2] += 3
    volume = scenes.add_series(phantom[0], offsets_lps_mm)
    spine_panel.ui.volumeSelector.setCurrentNode(volume)
    assert "non-linear transform “scan acquisition transform”" in user.apply(spine_panel.runBar)
    volume.HardenTransform()
    assert user.apply(spine_panel.runBar) == "" and spine_panel.record["levels"]
