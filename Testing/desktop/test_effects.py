"""How the effects write into a segmentation that is the user's."""

import numpy as np
import pytest
import slicer
from cohort.toys import band
from desktop import scenes
from desktop.scenes import BODY, CANAL, SAC, TENDON
from host import user

from mskcad.errors import InputRefused
from mskcad.images.volume import Volume

MODES = slicer.vtkMRMLSegmentationNode


@pytest.fixture
def truth(phantom):
    return phantom[1].array_kji


@pytest.fixture
def upper(truth):
    """A block across every structure."""
    block = np.zeros(truth.shape, bool)
    block[len(truth) // 2 :, 5:-20, 5:-20] = True
    return block


@pytest.fixture
def open_effect(spine_panel, ct):
    return lambda node: user.open_effect("SpineSeg", node, ct)


def test_other_segments_are_never_cut_and_one_undo_restores_all(open_effect, ct, truth, upper):
    node = scenes.add_segmentation(ct, **{"mine": upper, "Spinal canal (mine)": ~upper})
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    editor, effect = open_effect(node)
    editor.setCurrentSegmentID("mine")
    for _ in range(2):
        user.apply(effect.runBar)
        assert scenes.segment_names(node) == ["mine", "Spinal canal (mine)", BODY, CANAL, SAC]
        assert np.array_equal(scenes.spine_labels(node, ct), truth)
        assert np.array_equal(scenes.mask(node, "mine", ct), upper)
        assert np.array_equal(scenes.mask(node, "Spinal canal (mine)", ct), ~upper)
        node.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert editor.mrmlSegmentEditorNode().GetOverwriteMode() == slicer.vtkMRMLSegmentEditorNode.OverwriteAllSegments


def test_undo_brings_back_an_edit_that_apply_replaced(open_effect, ct, truth, upper):
    node = scenes.add_segmentation(ct)
    editor, effect = open_effect(node)
    user.apply(effect.runBar)
    scenes.paint(node, BODY, upper, ct)
    user.apply(effect.runBar)
    assert np.array_equal(scenes.mask(node, BODY, ct), truth == 3)
    editor.undo()
    assert np.array_equal(scenes.mask(node, BODY, ct), upper)


@pytest.mark.parametrize(
    ("mode", "inside"),
    [
        (MODES.EditAllowedInsideSingleSegment, True),
        (MODES.EditAllowedInsideVisibleSegments, True),
        (MODES.EditAllowedOutsideVisibleSegments, False),
    ],
)
def test_the_editable_area_is_honoured(mode, inside, open_effect, ct, truth, upper):
    node = scenes.add_segmentation(ct, mine=upper, hidden=~upper)
    node.GetDisplayNode().SetSegmentVisibility("hidden", False)
    editor, effect = open_effect(node)
    editor.mrmlSegmentEditorNode().SetMaskSegmentID("mine")
    editor.mrmlSegmentEditorNode().SetMaskMode(mode)
    for _ in range(2):
        assert "Least area" in user.apply(effect.runBar)
        assert np.array_equal(scenes.spine_labels(node, ct), truth * (upper == inside))
    assert np.array_equal(scenes.mask(node, "mine", ct), upper)


def test_masking_that_allows_nothing_changes_nothing(open_effect, ct, truth):
    node = scenes.add_segmentation(ct, mine=np.ones(truth.shape))
    editor, effect = open_effect(node)
    editor.mrmlSegmentEditorNode().SetMaskMode(MODES.EditAllowedOutsideAllSegments)
    assert "masking settings allow none" in user.apply(effect.runBar)
    assert scenes.segment_names(node) == ["mine"]


def test_the_intensity_range_is_honoured(open_effect, ct, truth):
    node = scenes.add_segmentation(ct)
    editor, effect = open_effect(node)
    editor.mrmlSegmentEditorNode().SetSourceVolumeIntensityMask(True)
    editor.mrmlSegmentEditorNode().SetSourceVolumeIntensityMaskRange(50, 500)
    user.apply(effect.runBar)
    assert np.array_equal(scenes.spine_labels(node, ct), np.where(truth == 1, 0, truth))


@pytest.mark.parametrize("warp", [False, True])
def test_a_grid_and_transform_that_differ_from_the_volumes(warp, open_effect, ct, truth, phantom):
    other = np.diag([1.3, 1.3, 2.0, 1.0])
    other[:3, 3] = -130
    reference = scenes.add_scan(Volume(np.zeros((130, 200, 200), np.int16), other))
    node = scenes.add_segmentation(reference)
    transform = scenes.move(ct, warp=warp)
    user.apply(open_effect(node)[1].runBar)
    written = scenes.mask(node, SAC, reference)
    expected_ras = [
        transform.TransformPoint((scenes.FLIP @ phantom[1].ijk_to_lps @ (i, j, k, 1))[:3])
        for k, j, i in np.argwhere(truth == 2)
    ]
    centre_ras = (scenes.FLIP @ other @ (*np.argwhere(written).mean(axis=0)[::-1], 1))[:3]
    assert centre_ras == pytest.approx(np.mean(expected_ras, axis=0), abs=1)
    assert written.sum() * 1.3 * 1.3 * 2 == pytest.approx((truth == 2).sum() * 3, rel=0.1)


@pytest.mark.parametrize("sagittal_stack", [False, True])
def test_current_slice_only_keeps_the_other_slices(sagittal_stack, spine_panel, phantom, truth):
    scan, order = phantom[0], (2, 0, 1) if sagittal_stack else (0, 1, 2)
    columns = [2 - axis for axis in order[::-1]]
    volume = scenes.add_scan(Volume(scan.array_kji.transpose(order).copy(), scan.ijk_to_lps[:, [*columns, 3]]))
    node = scenes.add_segmentation(volume)
    effect = user.open_effect("SpineSeg", node, volume)[1]
    user.click(effect.sliceCheckBox)
    red, expected = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed"), np.zeros_like(truth)
    for k in (15, 21):
        red.JumpSliceByOffsetting(0, 0, (scan.ijk_to_lps @ (0, 0, k + 0.3, 1))[2])
        user.apply(effect.runBar)
        expected[k] = truth[k]
        assert truth[k].any() and np.array_equal(scenes.spine_labels(node, volume), expected.transpose(order))
    red.JumpSliceByOffsetting(0, 0, 900)
    assert "lies outside" in user.apply(effect.runBar)


@pytest.mark.parametrize("change", ["source volume", "segmentation", "volume was changed"])
def test_a_result_is_discarded_after_a_switch(change, open_effect, ct, phantom):
    first, second, other = scenes.add_segmentation(ct), scenes.add_segmentation(ct), scenes.add_scan(phantom[0])
    editor, effect = open_effect(first)
    user.click(effect.runBar.ui.startButton)
    if change == "source volume":
        editor.setSourceVolumeNode(other)
    elif change == "segmentation":
        editor.setSegmentationNode(second)
    else:
        slicer.util.arrayFromVolumeModified(ct)
    status = user.wait_for(effect.runBar)
    assert "discarded" in status and change in status
    assert scenes.segment_names(first) == scenes.segment_names(second) == []


def test_a_result_is_discarded_after_the_frame_is_switched(tendon_panel):
    proxy, browser = scenes.add_sequence([band(20), band(40)])
    node = scenes.add_segmentation(proxy)
    effect = user.open_effect("TendonCAD", node, proxy)[1]
    user.click(effect.runBar.ui.startButton)
    browser.SetSelectedItemNumber(1)
    assert "frame was switched" in user.wait_for(effect.runBar)
    assert scenes.segment_names(node) == []
    assert "median 40 px" in user.apply(effect.runBar)
    assert np.array_equal(scenes.mask(node, TENDON, proxy)[0], band(40) > 130)
    browser.SetSelectedItemNumber(0)
    with pytest.raises(InputRefused, match="was made on frame 2"):
        tendon_panel.logic.measure(node)


def test_the_panel_never_replaces_what_an_effect_mixed_with_the_users_work(open_effect, spine_panel, ct, upper):
    node = scenes.add_segmentation(ct)
    effect = open_effect(node)[1]
    user.apply(effect.runBar)
    scenes.paint(node, BODY, upper, ct)
    user.click(effect.sliceCheckBox)
    user.apply(effect.runBar)
    mixed = scenes.mask(node, BODY, ct)
    user.open_module("SpineSeg")
    assert spine_panel.segmentationNode is node
    user.apply(spine_panel.runBar)
    assert spine_panel.segmentationNode is not node and np.array_equal(scenes.mask(node, BODY, ct), mixed)
