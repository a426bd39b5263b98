"""SpineSeg's panel, on a phantom whose measurements are known."""

import sys
import types

import numpy as np
import pytest
import slicer
from desktop import scenes
from desktop.scenes import BODY, CANAL, SAC
from host import user


@pytest.fixture
def panel(spine_panel, ct):
    assert user.apply(spine_panel.runBar) == ""
    return spine_panel


def table(panel):
    assert user.wait_for(panel.runBar) == ""
    return user.read_table(panel.ui.resultTable)


def sac_findings(panel):
    user.wait_for(panel.runBar)
    return [each for level in panel.record["levels"] for each in level["findings"] if each["measure"].startswith("sac")]


def nibble(panel, name):
    """Erase one voxel of a segment."""
    values = scenes.mask(panel.segmentationNode, name, panel.volumeNode)
    values[tuple(np.argwhere(values)[0])] = False
    scenes.paint(panel.segmentationNode, name, values, panel.volumeNode)
    return values


def test_segments_have_names_colours_codes_and_surfaces(panel):
    segmentation, terminologies = panel.segmentationNode.GetSegmentation(), slicer.modules.terminologies.logic()
    described = {}
    for segment in map(segmentation.GetSegment, segmentation.GetSegmentIDs()):
        entry = slicer.vtkSlicerTerminologyEntry()
        assert terminologies.DeserializeTerminologyEntry(segment.GetTerminology(), entry)
        listed = slicer.vtkSlicerTerminologyEntry()
        assert terminologies.FindTypeInTerminologyBy3dSlicerLabel(
            entry.GetTerminologyContextName(), segment.GetName(), listed
        )
        assert [round(255 * value) for value in segment.GetColor()] == list(
            listed.GetTypeObject().GetRecommendedDisplayRGBValue()
        )
        assert segment.GetRepresentation("Closed surface").GetNumberOfPoints() > 100
        described[segment.GetName()] = entry.GetTypeObject().GetCodeValue()
    assert described == {BODY: "3572006", CANAL: "61853006", SAC: "dural-sac"}


@pytest.mark.parametrize("warp", [False, True])
def test_a_row_leads_to_its_plane_and_calipers(warp, panel, ct):
    transform = scenes.move(ct, warp=warp)
    row = table(panel)["Level"].index("V2")
    assert float(table(panel)["Canal AP (mm)"][row]) == pytest.approx(16, abs=0.6)
    user.click_row(panel.ui.resultTable, row)
    level, lines = panel.record["levels"][row], scenes.visible_lines()
    assert sorted(name.rsplit(" ", 2)[0] for name in lines) == ["Body AP", "Canal AP", "Canal width", "Sac AP"]
    plane = slicer.util.arrayFromVTKMatrix(slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceToRAS())
    assert plane[:3, 3] == pytest.approx(transform.TransformPoint(np.multiply(level["position_lps_mm"], (-1, -1, 1))))
    line = lines[f"Canal AP {level['canal_ap_mm']:.1f} mm"]
    ends = slicer.util.arrayFromMarkupsControlPoints(line, world=True)
    on_screen = (ends - plane[:3, 3]) @ plane[:3, :3]
    assert on_screen[:, 2] == pytest.approx(0, abs=0.1)
    assert np.ptp(on_screen[:, 1]) == pytest.approx(level["canal_ap_mm"], rel=0.1 if warp else 0.01)
    body = slicer.util.arrayFromMarkupsControlPoints(lines[f"Body AP {level['body_ap_mm']:.1f} mm"], world=True)
    assert ((body - plane[:3, 3]) @ plane[:3, 1] > 0).all(), "the body must be at the top of the view"
    assert plane[0, 0] < 0, "the patient's right must be on the left"

    user.click_row(panel.ui.resultTable, row + 1)
    assert len(scenes.visible_lines()) == 3 and len(slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")) == 4


def test_the_plot_and_the_table_node_follow_the_result(panel):
    user.click(panel.ui.plotButton)
    chart = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotViewNode").GetPlotChartNode()
    series = chart.GetNthPlotSeriesNode(1)
    plotted = slicer.util.arrayFromTableColumn(series.GetTableNode(), series.GetYColumnName())
    assert np.allclose(plotted, np.array(panel.record["profile"]["sac_area_mm2"], float), equal_nan=True)
    user.click(panel.ui.tableButton)
    node = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLTableViewNode").GetTableNode()
    user.type_into(panel.controls.levelNamesEdit, "L5")
    user.wait_for(panel.runBar)
    assert [node.GetCellText(row, 0) for row in range(node.GetNumberOfRows())] == table(panel)["Level"]


def test_level_names_are_set_kept_and_never_carried_to_the_next_scan(panel, phantom):
    user.type_into(panel.controls.levelNamesEdit, "L5")
    assert table(panel)["Level"][:5] == ["L3", "L3-L4", "L4", "L4-L5", "L5"]
    user.type_into(panel.controls.levelNamesEdit, "Q9")
    assert "'Q9' are not understood" in user.wait_for(panel.runBar)
    user.click(panel.ui.acceptCheckBox)
    assert table(panel)["Level"][0] == "L3" and panel.controls.levelNamesEdit.text == "L5"

    first = panel.segmentationNode
    panel.ui.volumeSelector.setCurrentNode(scenes.add_scan(phantom[0], "next patient"))
    assert panel.segmentationNode is None and not panel.ui.resultTable.visible and not first.GetDisplayVisibility()
    user.apply(panel.runBar)
    assert table(panel)["Level"][0] == "V1" and not panel.ui.acceptCheckBox.checked
    panel.ui.segmentationSelector.setCurrentNode(first)
    assert panel.volumeNode.GetName() == "scan" and table(panel)["Level"][0] == "L3"


def test_a_starters_sac_is_graded_only_once_it_is_accepted(panel):
    assert not sac_findings(panel) and "not graded" in user.read(panel.ui.summaryLabel)
    user.click(panel.ui.acceptCheckBox)
    assert max(each["severity"] for each in sac_findings(panel)) == 2
    assert "V2-V3, degenerative" in user.read(panel.ui.summaryLabel) and panel.record["accepted"]
    user.click(panel.ui.acceptCheckBox)
    assert not sac_findings(panel)


def test_an_edit_is_noticed_recorded_and_never_overwritten(panel, ct):
    node = panel.segmentationNode
    user.apply(panel.runBar)
    assert scenes.segmentations() == [node]
    nibble(panel, BODY)
    user.wait_until(lambda: "has changed since" in user.read(panel.ui.summaryLabel))
    user.click(panel.ui.measureButton)
    assert not sac_findings(panel) and panel.record["edited"]
    assert "has changed since" not in user.read(panel.ui.summaryLabel)
    sac = nibble(panel, SAC)
    user.click(panel.ui.measureButton)
    assert sac_findings(panel) and "edited by the user" in user.read(panel.ui.summaryLabel)
    user.apply(panel.runBar)
    assert panel.segmentationNode is not node and np.array_equal(scenes.mask(node, SAC, ct), sac)


def test_edit_opens_the_editor_so_that_the_canal_does_not_erase_the_sac(panel, ct):
    user.click(panel.ui.editButton)
    state = slicer.util.getModuleWidget("SegmentEditor").editor.mrmlSegmentEditorNode()
    assert (state.GetSegmentationNode(), state.GetSourceVolumeNode()) == (panel.segmentationNode, ct)
    assert state.GetOverwriteMode() == state.OverwriteNone


def test_thresholds_can_be_a_built_in_set_or_a_file(panel, tmp_path):
    before = panel.record["thresholds"]
    user.choose(panel.controls.thresholdsBox, "ratio")
    user.wait_for(panel.runBar)
    assert panel.record["thresholds"] != before
    path = tmp_path / "clinic.toml"
    path.write_text(
        'name = "<i>clinic"\n[[rules]]\nmeasure = "canal_ap_mm"\nat = "pedicle"\nbelow = { small = 30 }\nsource = "us"'
    )
    user.choose(panel.controls.thresholdsBox, "my own file")
    panel.controls.thresholdsPathEdit.currentPath = path
    user.click(panel.ui.measureButton)
    assert "small" in table(panel)["Findings"][0] and "Thresholds: <i>clinic" in user.read(panel.ui.summaryLabel)


def test_any_segmentation_can_be_measured(panel, ct, phantom):
    labels, expected = phantom[1].array_kji, table(panel)
    lower = np.arange(len(labels))[:, None, None] < len(labels) // 2
    node = scenes.add_segmentation(
        ct, A=labels == 2, L4=(labels == 3) & lower, B=labels == 1, L3=(labels == 3) & ~lower
    )
    panel.ui.segmentationSelector.setCurrentNode(node)
    user.click(panel.ui.measureButton)
    assert "which segment" in user.wait_for(panel.runBar)
    for box, name in (
        (panel.controls.canalBox, "B"),
        (panel.controls.sacBox, "A"),
        (panel.controls.bodyBox, "all the others"),
    ):
        user.choose(box, name)
        user.wait_for(panel.runBar)
    assert table(panel) == expected and panel.record["model"] is None
    # It could be a starter's label map from a batch.
    assert not sac_findings(panel)
    user.click(panel.ui.acceptCheckBox)
    assert sac_findings(panel)


def test_an_exported_outline_is_still_known_as_the_models_in_any_segment_order(panel, ct, tmp_path):
    expected, node = table(panel), panel.segmentationNode
    node.GetSegmentation().SetSegmentIndex("sac", 0)
    node.GetSegmentation().GetSegment("canal").SetName("Spinalkanal")
    storage = node.CreateDefaultStorageNode()
    storage.SetFileName(str(tmp_path / "outline.seg.nrrd"))
    assert storage.WriteData(node)
    loaded = slicer.modules.segmentations.logic().LoadSegmentationFromFile(storage.GetFileName())
    panel.ui.segmentationSelector.setCurrentNode(loaded)
    user.click(panel.ui.measureButton)
    assert table(panel) == expected
    assert (panel.record["model"], panel.record["edited"], panel.record["sac_graded"]) == ("toy", False, False)


def test_settings_survive_a_saved_scene_and_the_model_survives_a_closed_one(panel, phantom, toys, tmp_path):
    panel.ui.volumeSelector.setCurrentNode(scenes.add_scan(phantom[0], "second"))
    panel.ui.deviceBox.currentIndex, panel.ui.batchDicomCheckBox.checked = 1, True
    user.choose(panel.controls.thresholdsBox, "early")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    user.close_scene()
    assert panel.logic.chosen() == {"model": str(toys["spine"]), "device": "cpu"}
    assert not panel.runBar.ui.startButton.enabled
    panel.ui.modelPathEdit.currentPath, panel.ui.batchDicomCheckBox.checked = "", False
    user.choose(panel.controls.thresholdsBox, "ratio")
    slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    user.settle()
    assert panel.volumeNode.GetName() == "second" and panel.ui.batchDicomCheckBox.checked
    assert panel.batchSettings() == {"model": str(toys["spine"]), "device": "cpu", "thresholds": "early"}


def test_a_wrong_model_is_named_at_once_and_on_apply(spine_panel, ct, toys, tmp_path):
    spine_panel.ui.modelSection.collapsed = False
    assert "Trained on: nothing" in user.read(spine_panel.ui.cardLabel)
    for folder, words in ((toys["tendon"], "is a tendon model"), (tmp_path, "not a model folder")):
        spine_panel.ui.modelPathEdit.currentPath = folder
        assert words in user.read(spine_panel.ui.cardLabel) and words in user.apply(spine_panel.runBar)
    user.click(spine_panel.ui.starterButton)
    assert "Licence" in user.read(spine_panel.ui.cardLabel) and spine_panel.logic.chosen()["model"] == ""


def test_download_asks_slicers_sample_data(spine_panel, phantom, monkeypatch):
    logic = types.SimpleNamespace(downloadAbdominalCTVolume=lambda: scenes.add_scan(phantom[0], "downloaded"))
    monkeypatch.setitem(sys.modules, "SampleData", types.SimpleNamespace(SampleDataLogic=lambda: logic))
    scenes.add_scan(phantom[0])
    user.click(spine_panel.downloadButton)
    assert spine_panel.volumeNode.GetName() == "downloaded"
