"""TendonCAD's panel, on bands whose thickness is known."""

import numpy as np
import pytest
import slicer
import vtk
from cohort.toys import band, write_band
from desktop import scenes
from desktop.scenes import TENDON
from host import user
from images import dicom_writers

from mskcad.cohort.run import run_cohort
from mskcad.cohort.settings import Settings


@pytest.fixture
def panel(tendon_panel):
    return tendon_panel


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return scenes.toy_classifier(tmp_path_factory.mktemp("classifier"))


def summary(panel):
    assert user.wait_for(panel.runBar) == ""
    return user.read(panel.ui.summaryLabel)


def drag(line, volume, *ends_xy):
    for index, end in enumerate(ends_xy):
        line.SetNthControlPointPosition(index, *np.multiply((*end, 0), volume.GetSpacing()) * (-1, -1, 1))
    line.InvokeEvent(line.PointEndInteractionEvent)


def test_a_pictures_spacing_is_no_scale_and_a_typed_one_stays_with_its_image(panel, tmp_path):
    scenes.add_picture(band(30)[None], spacing=25.4 / 96)
    user.apply(panel.runBar)
    assert "median 30 px" in summary(panel) and "mskcad train tendon" in summary(panel)
    assert set(scenes.visible_lines()) == {"Median 30 px", "Maximum 30 px"}
    assert not any(line.GetMeasurement("length").GetEnabled() for line in scenes.visible_lines().values())
    user.type_into(panel.controls.scaleSpinBox, "0.2")
    assert "median 6.0 mm" in summary(panel)
    user.save_and_reopen(tmp_path / "scene.mrb")
    user.apply(panel.runBar)
    assert "median 6.0 mm" in summary(panel) and len(scenes.visible_lines()) == 2
    panel.ui.volumeSelector.setCurrentNode(scenes.add_picture(band(40)[None]))
    assert not scenes.visible_lines()
    user.apply(panel.runBar)
    assert "median 40 px" in summary(panel)


def test_a_line_on_the_ruler_gives_the_scale(panel):
    volume = scenes.add_picture(band(30)[None], spacing=0.5)
    scenes.move(volume)
    user.apply(panel.runBar)
    user.click(panel.controls.rulerButton)
    application = slicer.app.applicationLogic()
    assert application.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    ruler = slicer.mrmlScene.GetNodeByID(application.GetSelectionNode().GetActivePlaceNodeID())
    toWorld = volume.GetParentTransformNode().GetTransformToParent()
    for row in (10, 110):
        ruler.AddControlPointWorld(toWorld.TransformPoint(-2, -0.5 * row, 0))
    assert "median 3.0 mm" in summary(panel) and panel.controls.scaleSpinBox.value == 0.1
    user.type_into(panel.controls.rulerLengthSpinBox, "20")
    assert "median 6.0 mm" in summary(panel) and "Ruler 20 mm" in scenes.visible_lines()
    ruler.SetNthControlPointPositionWorld(1, toWorld.TransformPoint(-2, -6, 0))
    ruler.InvokeEvent(ruler.PointEndInteractionEvent)
    assert "only 2 pixels long" in user.wait_for(panel.runBar) and panel.record["thickness_mm"] == 6


def test_norms_apply_only_at_a_dragged_caliper_on_a_reviewed_outline(panel):
    volume = scenes.add_picture(band(30)[None], spacing=0.3)
    panel.logic.setScale(volume, 0.2)
    user.apply(panel.runBar)
    user.click(panel.ui.acceptCheckBox)
    assert "mean of men" not in summary(panel)
    assert scenes.visible_lines()["Maximum 6.0 mm"].GetLocked()
    drag(scenes.visible_lines()["Median 6.0 mm"], volume, (60, 30), (60, 55))
    assert "caliper 5.0 mm" in summary(panel) and "-0.6 mm from the mean of men" in summary(panel)
    user.click(panel.ui.acceptCheckBox)
    assert "mean of men" not in summary(panel) and "Caliper 5.0 mm" in scenes.visible_lines()
    user.click(panel.ui.plotButton)
    series = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotViewNode").GetPlotChartNode().GetNthPlotSeriesNode(0)
    assert np.median(slicer.util.arrayFromTableColumn(series.GetTableNode(), "Thickness")) == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize("through_database", [False, True])
@pytest.mark.parametrize(("scales_mm", "expected"), [((), "15.0 mm"), ((0.2,), "6.0 mm"), ((0.1, 0.3), "3.0 mm")])
def test_dicom_regions_give_the_scale_also_in_a_saved_scene(
    scales_mm, expected, through_database, panel, application, tmp_path
):
    boxes = [(0, 0, 191, 127), (0, 128, 191, 255)]
    regions = [dicom_writers.region(*box, mm) for box, mm in zip(boxes, scales_mm, strict=False)]
    pixels = np.vstack([band(30), band(0)]) if len(regions) == 2 else band(30)
    path = dicom_writers.save(dicom_writers.ultrasound(pixels, *regions), tmp_path / "image.dcm")
    if through_database:
        application.dicomDatabase().files["1.2.3"] = str(path)
        volume = scenes.add_sequence([pixels], **{"DICOM.instanceUIDs": "1.2.3"})[0]
    else:
        volume = user.load_volume(path)
    panel.logic.setScale(volume, 0.5)
    user.apply(panel.runBar)
    assert f"median {expected}" in summary(panel) and panel.controls.scaleSpinBox.enabled == (not regions)
    user.save_and_reopen(tmp_path / "scene.mrb")
    path.unlink()
    user.click(panel.ui.measureButton)
    assert f"median {expected}" in summary(panel) and not panel.record["edited"]


@pytest.mark.parametrize("through_database", [False, True])
@pytest.mark.parametrize("second_mm", [0.2, 0.3])
def test_stills_that_slicer_stacked_must_share_their_scale(second_mm, through_database, panel, application, tmp_path):
    names = vtk.vtkStringArray()
    for uid, mm in (("1.1", 0.2), ("1.2", second_mm)):
        image = dicom_writers.ultrasound(band(30), dicom_writers.region(0, 0, 191, 127, mm), SeriesInstanceUID="1.9")
        application.dicomDatabase().files[uid] = path = str(dicom_writers.save(image, tmp_path / f"{uid}.dcm"))
        names.InsertNextValue(path)
    if through_database:
        scenes.add_picture(np.stack([band(30)] * 2)).SetAttribute("DICOM.instanceUIDs", "1.1 1.2")
    else:
        slicer.modules.volumes.logic().AddArchetypeVolume(names.GetValue(0), "stills", 0, names)
    status = user.apply(panel.runBar)
    if second_mm == 0.2:
        assert user.read_table(panel.ui.resultTable)["Median (mm)"] == ["6.0", "6.0"]
    else:
        assert "stacked from files with different scales" in status and not scenes.segmentations()


def outlines_by_frame(panel, browser):
    heights = []
    for frame in range(browser.GetNumberOfItems()):
        browser.SetSelectedItemNumber(frame)
        drawn = scenes.segment_names(panel.segmentationNode)
        heights.append(scenes.mask(panel.segmentationNode, TENDON, panel.volumeNode)[0, :, 90].sum() if drawn else 0)
    return heights


def test_a_sequence_frame_by_frame_or_all_at_once(panel, tmp_path):
    _, browser = scenes.add_sequence([band(20), band(30), band(40)])
    for frame in (2, 0):
        browser.SetSelectedItemNumber(frame)
        user.click(panel.runBar.ui.startButton)
        browser.SetSelectedItemNumber(1)
        assert f"frame {frame + 1}: median {20 + 10 * frame} px" in summary(panel)
    assert len(scenes.segmentations()) == 1 and outlines_by_frame(panel, browser) == [20, 0, 40]
    user.click(panel.ui.measureButton)
    user.wait_for(panel.runBar)
    assert user.read_table(panel.ui.resultTable)["Frame"] == ["1", "3"]

    user.click(panel.ui.allFramesCheckBox)
    user.apply(panel.runBar)
    assert outlines_by_frame(panel, browser) == [20, 30, 40]
    user.click_row(panel.ui.resultTable, 1)
    assert browser.GetSelectedItemNumber() == 1 and "Median 30 px" in scenes.visible_lines()
    scenes.paint(panel.segmentationNode, TENDON, band(24)[None] > 130, panel.volumeNode)
    browser.SetSelectedItemNumber(0)
    user.save_and_reopen(tmp_path / "scene.mrb")
    assert "has changed since" in summary(panel)
    user.click(panel.ui.measureButton)
    assert "edited by the user" in summary(panel)
    assert user.read_table(panel.ui.resultTable)["Median (px)"] == ["20.0", "24.0", "40.0"]


def test_a_cine_held_as_one_volume(panel):
    scenes.add_picture(np.stack([band(20), band(30), band(40)]))
    user.apply(panel.runBar)
    user.click_row(panel.ui.resultTable, 2)
    assert slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceToRAS().GetElement(2, 3) == pytest.approx(2)
    assert scenes.visible_lines()["Median 40 px"].GetNthControlPointPosition(0)[2] == 2


def test_the_diagnosis_is_the_shells_in_panel_effect_and_batch(panel, classifier, tmp_path):
    images = [write_band(tmp_path / "in" / f"{thickness}.png", thickness) for thickness in (15, 50)]
    thin, thick = (
        each.to_dict()
        for each in run_cohort(images, tmp_path / "shell", Settings(task="tendon", model=classifier), jobs=0)
    )
    assert (thin["diagnosis"]["label"], thick["diagnosis"]["label"]) == ("thin", "thick")
    panel.ui.modelPathEdit.currentPath = classifier
    volume = scenes.add_picture(band(50)[None])
    user.apply(panel.runBar)
    assert panel.record["diagnosis"] == thick["diagnosis"]
    assert "Classified as thick" in summary(panel) and "Model: <b>thick or thin" in summary(panel)

    panel.ui.batchSection.collapsed = False
    panel.ui.batchInputEdit.currentPath, panel.ui.batchOutputEdit.currentPath = tmp_path / "in", tmp_path / "out"
    assert "Classified as thin: 1, thick: 1" in user.apply(panel.batchSection.runBar)
    assert (tmp_path / "out" / "results.csv").read_bytes() == (tmp_path / "shell" / "results.csv").read_bytes()

    effect = user.open_effect("TendonCAD", scenes.add_segmentation(volume), volume)[1]
    assert f"thick {thick['diagnosis']['probabilities']['thick']:.0%}" in user.apply(effect.runBar)


def test_a_batch_without_a_classifier_says_how_to_train_one(panel, tmp_path):
    write_band(tmp_path / "in" / "band.png")
    panel.ui.batchSection.collapsed = False
    panel.ui.batchInputEdit.currentPath, panel.ui.batchOutputEdit.currentPath = tmp_path / "in", tmp_path / "out"
    status = user.apply(panel.batchSection.runBar)
    assert "1 of 1 cases done" in status and "mskcad train tendon" in status and "Classified" not in status


def test_a_corrected_or_foreign_outline_is_classified_by_the_chosen_model(panel, classifier):
    volume = scenes.add_picture(band(50)[None])
    user.apply(panel.runBar)
    panel.ui.modelPathEdit.currentPath = classifier
    user.click(panel.ui.measureButton)
    assert "No diagnosis" in summary(panel) and panel.record["model"] == "toy"
    scenes.paint(panel.segmentationNode, TENDON, band(15)[None] > 130, volume)
    user.click(panel.ui.measureButton)
    assert "Classified as thin" in summary(panel) and panel.record["edited"]

    panel.ui.segmentationSelector.setCurrentNode(
        scenes.add_segmentation(volume, a=band(15)[None] > 130, b=band(50)[None] > 130)
    )
    user.choose(panel.controls.segmentBox, "b")
    assert "Classified as thick" in summary(panel)


def test_the_two_maps_lie_over_the_image(panel):
    volume = scenes.add_picture(band(30)[None])
    user.apply(panel.runBar)
    red, inside = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceCompositeNodeRed"), band(30) > 130
    shown = {}
    for name in ("Radius map", "Angle map"):
        user.choose(panel.controls.mapBox, name)
        shown[name] = slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(red.GetForegroundVolumeID()))[0].copy()
        assert np.array_equal(shown[name] >= 0, inside)
    assert shown["Radius map"][45, 96] < 0.02 and shown["Radius map"][30, 20] == 1
    assert shown["Angle map"][45, 170] == pytest.approx(0.5, abs=0.01)
    user.choose(panel.controls.mapBox, "None")
    assert red.GetForegroundVolumeID() is None and panel.volumeNode is volume
