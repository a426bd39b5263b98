"""The console's view: inputs as Slicer holds them, refusals, and batches."""

import json
from pathlib import Path

import numpy as np
import pytest
import slicer
from cohort.toys import band, toy_model, write_band
from desktop import scenes
from desktop.scenes import TENDON
from host import user
from host.widgets import QDesktopServices
from images import dicom_writers
from images.scans import reordered

from mskcad.errors import InputRefused, MskcadError


@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), (1, 0, 1)), ((2, 0, 1), (0, 1, 0)), ((1, 2, 0), (1, 1, 1))])
def test_the_voxel_order_does_not_matter(order, flips, spine_logic, phantom, toys):
    scan, labels = (reordered(each, order, flips) for each in phantom)
    volume = scenes.add_scan(scan)
    assert np.array_equal(
        scenes.spine_labels(spine_logic.process(volume, model=toys["spine"]), volume), labels.array_kji
    )


def test_a_non_linear_transform_carries_the_outline_with_it(spine_logic, ct, phantom, toys):
    scenes.move(ct, warp=True)
    node = spine_logic.process(ct, model=toys["spine"])
    assert node.GetParentTransformNode() is ct.GetParentTransformNode()
    assert spine_logic.measure(node)["levels"] == spine_logic.results(node)["levels"] != []
    for each in (node, ct):
        each.SetAndObserveTransformNodeID(None)
    assert np.array_equal(scenes.spine_labels(node, ct), phantom[1].array_kji)


@pytest.mark.parametrize("channels", [0, 3, 4])
def test_grey_rgb_and_rgba_give_one_outline(channels, tendon_logic, toys):
    grey = band(30, (48 * 2, 64 * 2))[None]
    pixels = np.stack([grey, grey, grey, np.full_like(grey, 255)][:channels], axis=-1) if channels else grey
    volume = scenes.add_picture(pixels)
    node = tendon_logic.process(volume, model=toys["tendon"], pixelMm=np.float32(0.1))
    assert scenes.dice(scenes.mask(node, TENDON, volume), grey > 130) > 0.98
    assert tendon_logic.measure(node)["thickness_mm"] == pytest.approx(3, abs=0.1)
    assert not tendon_logic.isStale(node)
    tendon_logic.setScale(volume, 0.2)
    assert tendon_logic.isStale(node)


def test_a_windowed_slice_gets_an_outline_but_no_millimetres(spine_logic, phantom, tmp_path):
    labels = phantom[1].array_kji[15:16]
    volume = scenes.add_picture(labels * np.uint8(80))
    node = spine_logic.process(volume, model=toy_model(tmp_path / "grey", "spine", grey=True))
    assert np.array_equal(scenes.spine_labels(node, volume), labels)
    assert "no_scale" in spine_logic.results(node)["flags"] and spine_logic.results(node)["narrowest_canal"] is None


def test_wrong_inputs_are_refused_with_the_reason_and_leave_nothing(spine_logic, tendon_logic, ct, phantom, toys):
    scaled = scenes.add_scan(phantom[0].with_array((phantom[0].array_kji + 90) / np.float32(490)))
    labelmap = slicer.modules.volumes.logic().CreateAndAddLabelVolume(ct, "labels")
    deep = scenes.add_scan(phantom[0].with_array(phantom[0].array_kji - 900))
    for logic, volume, options, words in (
        (spine_logic, scaled, {}, "not CT in Hounsfield units"),
        (spine_logic, scenes.add_picture(np.stack([band(30)[None]] * 3, axis=-1)), {}, "not CT in Hounsfield units"),
        (spine_logic, labelmap, {}, "loaded as a label map"),
        (spine_logic, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), {}, "holds no image"),
        (spine_logic, "scan.nii.gz", {}, "Choose a volume"),
        (spine_logic, ct, {"device": "tpu"}, "must be one of"),
        (spine_logic, ct, {"thresholds": "lenient"}, "neither a built-in set"),
        (tendon_logic, deep, {}, "looks like CT"),
        (tendon_logic, scenes.add_picture(band(30)[None]), {"pixelMm": 80}, "pixel size must be"),
    ):
        with pytest.raises(MskcadError, match=words):
            logic.process(volume, model=toys[logic.task], **options)
    with pytest.raises(TypeError, match="pixel_mm"):
        tendon_logic.process(ct, pixel_mm=0.1)
    assert scenes.segmentations() == []


def test_a_deleted_volume_discards_the_result(spine_logic, ct, toys):
    job = spine_logic.startSegmenting(ct, model=toys["spine"])
    slicer.mrmlScene.RemoveNode(ct)
    with pytest.raises(MskcadError, match="volume was deleted"):
        job.wait()
    assert scenes.segmentations() == []


def test_a_given_segmentation_keeps_its_own_segments(spine_logic, ct, phantom, toys):
    block = phantom[1].array_kji > 0
    node = scenes.add_segmentation(ct, mine=block)
    assert spine_logic.process(ct, node, model=toys["spine"]) is node
    assert np.array_equal(scenes.mask(node, "mine", ct), block)
    with pytest.raises(InputRefused, match="belongs to scan"):
        spine_logic.measure(node, scenes.add_scan(phantom[0], "other"))


def test_an_outline_is_still_measured_when_its_model_is_gone(spine_logic, ct, tmp_path):
    model = toy_model(tmp_path / "model", "spine")
    node = spine_logic.process(ct, model=model, levelNames="L4")
    model.rename(tmp_path / "elsewhere")
    record = spine_logic.measure(node)
    assert (record["model"], record["sac_graded"], record["levels"][0]["name"]) == (None, False, "L2")


def test_a_batch_goes_on_after_a_bad_file_with_awkward_paths(tendon_logic, toys, tmp_path, monkeypatch):
    folder = Path("Müller 腰椎", *["a long folder name with spaces"] * 9)
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "c.png"):
        write_band(folder / name)
    (folder / "b.png").write_bytes(b"\x89PNG and no more")
    records = tendon_logic.processBatch(folder, folder / "out", model=toys["tendon"], pixelMm=0.2)
    assert [(each["status"], each["thickness_mm"]) for each in records] == [("ok", 6), ("refused", None), ("ok", 6)]
    assert json.loads((folder / "out" / "c" / "result.json").read_bytes()) == records[2]


def test_the_panels_batch_writes_dicom_results_and_outlasts_a_closed_scene(spine_panel, phantom, tmp_path):
    dicom_writers.save_series(dicom_writers.ct_slices(phantom[0]), tmp_path / "in" / "patient")
    (tmp_path / "in" / "<b>bad.nii.gz").write_bytes(b"nothing")
    ui, bar = spine_panel.ui, spine_panel.batchSection.runBar
    ui.batchSection.collapsed = False
    assert not bar.ui.startButton.enabled
    ui.batchInputEdit.currentPath, ui.batchOutputEdit.currentPath = tmp_path / "in", tmp_path / "out"
    user.click(ui.batchDicomCheckBox)
    user.click(bar.ui.startButton)
    user.close_scene()
    status = user.wait_for(bar)
    assert "1 of 2 cases done" in status and "<b>bad.nii.gz" in status
    assert {"segmentation.dcm", "measurements.dcm"} <= {path.name for path in (tmp_path / "out" / "patient").iterdir()}
    user.click(ui.reportButton)
    assert QDesktopServices.opened == [tmp_path / "out" / "report.html"]
