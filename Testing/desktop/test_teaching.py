"""The Teach tab, as a user goes through it."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
from cohort.toys import band, spine_scan, write_band
from desktop import scenes
from desktop.teaching import accept, linked_training_packages, open_study, outline_on_show, train
from host import boot, user
from host.pythonqt import unwrap
from host.widgets import QFileDialog, ctkMessageBox
from PIL import Image
from training.made_cases import TINY_SETTINGS, TINY_TENDON_RECIPE, blob, card_for

from mskcad.cohort.study.folder import StudyFolder
from mskcad.images.writing import write_labels
from mskcad.models.folder import load_model
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import load_recipe
from mskcad.training.saving import save_model
from mskcad.training.sources import Tiles

TINY_SPINE_RECIPE = f"""
based_on = "spine-default"
preprocessing = {{ field = "whole", size_yx = [64, 64] }}
[segmenter]
network = {{ name = "ddunet", settings = {{ {TINY_SETTINGS} }} }}
steps = 100
learning_rate = 0.03
tuning_learning_rate = "none"
augmentation = {{}}
"""

# Another Slicer corrects and accepts a case, changes the next, and is killed a moment later.
KILLED_SLICER = """
import os, signal, sys
import numpy as np
from desktop.teaching import accept, open_study, outline_on_show
from host import user
import slicer

panel = open_study({module!r}, {folder!r}, {model!r})
label = panel.teachTab.label
for then in (lambda: accept(panel, "first"), lambda: user.type_into(panel.teachTab.ui.patientEdit, "second")):
    case = label.case
    segment = case.segmentationNode.GetSegmentation().GetSegmentIDs()[-1]
    mask = outline_on_show(panel)
    mask[:, 25:28, 25:28] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask, case.segmentationNode, segment, case.volumeNode)
    then()
user.wait_until(lambda: (draft := label.study.folder.draft(case.id)) and draft[1].patient)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def can_train():
    with linked_training_packages():
        yield
        boot.reset()  # A worker that is still ranking would outlive the packages that it has loaded.


def work_and_be_killed(module, folder, model, module_folders):
    (home := folder.with_name("home")).mkdir()
    (script := home / "script.py").write_text(KILLED_SLICER.format(module=module, folder=str(folder), model=str(model)))
    command = [sys.executable, "-m", "host.launch", home, script, *module_folders]
    ran = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}, capture_output=True)
    assert ran.returncode == -9, ran.stderr.decode()


def reopen_after_a_kill_and_a_move(module, folder, model, module_folders, recipe):
    work_and_be_killed(module, folder, model, module_folders)
    panel = open_study(module, folder.rename(folder.with_name("moved 腱")), model)
    ui, study = panel.teachTab.ui, panel.teachTab.label.study
    assert user.read(ui.progressLabel).startswith("1 of ") and ui.patientEdit.text == "second"
    assert outline_on_show(panel)[:, 25:28, 25:28].all()
    user.press(ui.previousButton, "PgUp")
    user.wait_for(panel.teachTab.label.runBar)
    assert ui.patientEdit.text == "first" and outline_on_show(panel)[:, 25:28, 25:28].all()
    (study.folder.path / "recipe.toml").write_text(recipe)
    return panel


def test_the_whole_loop_for_tendons(tmp_path, toys, module_folders, can_train):
    (folder := tmp_path / "shoulders").mkdir()
    rng, truth = np.random.default_rng(0), {}
    for number in range(12):
        image, truth[f"{number}.png"] = blob(rng, torn=number % 2)
        Image.fromarray(image // 2).save(folder / f"{number}.png")  # Too dark for the toy model.
    panel = reopen_after_a_kill_and_a_move("TendonCAD", folder, toys["tendon"], module_folders, TINY_TENDON_RECIPE)
    ui, label = panel.teachTab.ui, panel.teachTab.label
    for done in range(12):
        if done == 1:
            assert user.read(ui.needsLabel).count(" more ") == 3 and "4 more" in user.read(ui.needsLabel)
        name = label.study.names[label.case.id]
        scenes.paint(label.case.segmentationNode, scenes.TENDON, truth[name][None], label.case.volumeNode)
        user.choose(ui.diagnosisBox, "tendinopathy" if int(name[:-4]) % 2 else "normal")
        user.choose(ui.sideBox, "left")
        user.type_into(ui.pixelSpinBox, "0.25")
        said = accept(panel, f"patient {name}")
    assert "Every case" in said and user.read(ui.progressLabel) == "12 of 12, 6 tendinopathy"
    assert {(row.cells["side"], row.pixel_mm) for row in label.study.folder.rows()} == {("left", 0.25)}

    assert "tendon-model-1 is trained. It is now in use." in train(panel)
    assert len(panel.teachTab.train.losses) > 1 and "better on Dice" in user.read(ui.comparisonLabel)
    model = load_model(panel.ui.modelPathEdit.currentPath)
    assert model.card.trained_on.startswith("9 images") and {score.n for score in model.card.scores} == {3}

    QFileDialog.answers += [tmp_path / "model.zip"] * 2
    for button in (ui.packButton, ui.unpackButton):
        user.click(button)
        user.wait_for(panel.teachTab.train.runBar)
    assert (copy := load_model(panel.ui.modelPathEdit.currentPath)).card == model.card and copy.folder != model.folder

    panel.tabs.currentIndex = 0
    image, mask = blob(rng, torn=True)
    panel.ui.volumeSelector.setCurrentNode(volume := scenes.add_picture(image[None] // 2))
    assert user.apply(panel.runBar) == "" and panel.record["diagnosis"] and panel.record["model"] == "tendon-model-1"
    assert scenes.dice(scenes.mask(panel.segmentationNode, scenes.TENDON, volume)[0], mask > 0) > 0.85


def test_the_whole_loop_for_spines(tmp_path, module_folders, can_train):
    (folder := tmp_path / "scans").mkdir()
    ct, labels = spine_scan(vertebrae=2)
    scans = [replace(ct, array_kji=ct.array_kji + np.int16(number)) for number in range(7)]
    for number, scan in enumerate(scans[:6]):
        write_labels(scan, folder / f"{number}.nii.gz")
    (tmp_path / "tiny.toml").write_text(TINY_SPINE_RECIPE)
    recipe = load_recipe(tmp_path / "tiny.toml")
    network, no_sac = new_network(recipe.segmenter_card().network), np.where(labels.array_kji == 2, 1, labels.array_kji)
    fit(network, Tiles(ct.array_kji[:, ::2, ::2], no_sac[:, ::2, ::2]), recipe.segmenter)
    first = save_model(tmp_path / "first", card_for(recipe), {"segmenter": network}).folder

    panel = reopen_after_a_kill_and_a_move("SpineSeg", folder, first, module_folders, TINY_SPINE_RECIPE)
    ui, label = panel.teachTab.ui, panel.teachTab.label
    for number in range(6):
        case = label.case
        for name, values in ((scenes.BODY, [3]), (scenes.CANAL, [1, 2]), (scenes.SAC, [2])):
            scenes.paint(case.segmentationNode, name, np.isin(labels.array_kji, values), case.volumeNode)
        assert ui.acceptButton.text == "Accept all slices"
        for k in range(6, 16) if number else ():
            red = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode")
            red.JumpSliceByOffsetting(*(scenes.FLIP @ ct.ijk_to_lps @ (0, 0, k, 1))[:3])
            user.click(ui.markButton)
        accept(panel, f"patient {number}")
    assert [row.cells["slices"] for row in label.study.folder.rows()] == ["", *["7 8 9 10 11 12 13 14 15 16"] * 5]

    assert "It is now in use" in train(panel), user.read(ui.comparisonLabel)
    assert "Sac Dice" in user.read(ui.comparisonLabel).partition("\n")[0]
    moved = label.study.folder.images.rename(tmp_path / "moved again")
    user.close_scene()
    panel = open_study("SpineSeg", moved, "")
    assert Path(panel.ui.modelPathEdit.currentPath) == moved / "spine-study/models/spine-model-1"

    panel.tabs.currentIndex = 0
    panel.ui.volumeSelector.setCurrentNode(volume := scenes.add_scan(scans[6]))
    assert user.apply(panel.runBar) == "" and panel.record["model"] == "spine-model-1"
    assert scenes.dice(scenes.mask(panel.segmentationNode, scenes.SAC, volume), labels.array_kji == 2) > 0.8
    panel.tabs.currentIndex = 1
    user.choose(ui.modelBox, "spine-starter")
    assert panel.ui.modelPathEdit.currentPath == "" == panel.teachTab.label.study.folder.notes()["model"]


@pytest.fixture
def teaching(tmp_path, toys):
    """A study of two bands and a fainter one."""
    write_band(tmp_path / "a.png"), write_band(tmp_path / "b.png", 40)
    Image.fromarray(np.minimum(band(30), 131)).save(tmp_path / "faint.png")
    return open_study("TendonCAD", tmp_path, toys["tendon"])


def erase_the_left(panel):
    case, mask = panel.teachTab.label.case, outline_on_show(panel)
    mask[..., :90] = 0
    scenes.paint(case.segmentationNode, scenes.TENDON, mask, case.volumeNode)
    return case, mask


def test_the_doubtful_case_comes_first_and_keys_step_skip_and_accept(teaching):
    ui, label = teaching.teachTab.ui, teaching.teachTab.label
    seen = [ui.caseBox.currentText]
    for keys in ("PgDown", "PgUp", "Ctrl+K", "Ctrl+Return"):
        user.press(ui.nextButton, keys)
        said = user.wait_for(label.runBar)
        seen.append(ui.caseBox.currentText)
    assert seen[0] == seen[2] == "faint.png" != seen[1] == seen[3] == seen[4] and "Give the patient" in said
    assert user.read(ui.progressLabel) == "0 of 3 (1 skipped)" and len(scenes.segmentations()) == 1


@pytest.mark.parametrize("way", ["next", "close the scene", "delete the image", "quit", "open again"])
def test_edits_are_kept_however_the_case_is_left(way, teaching, tmp_path):
    (case, mask), tab = erase_the_left(teaching), teaching.teachTab
    {
        "next": lambda: user.click(tab.ui.nextButton),
        "close the scene": user.close_scene,
        "delete the image": lambda: slicer.mrmlScene.RemoveNode(case.volumeNode),
        "quit": teaching.cleanup,
        "open again": lambda: user.click(tab.label.runBar.ui.startButton),
    }[way]()
    assert np.array_equal(StudyFolder(tmp_path, "tendon").draft(case.id)[0].whole(), mask)
    user.wait_for(tab.label.runBar)


def test_a_case_that_cannot_be_saved_stays_on_show(teaching):
    (case, mask), label = erase_the_left(teaching), teaching.teachTab.label
    (blocker := label.study.folder.path / "drafts").touch()
    user.click(teaching.teachTab.ui.nextButton)
    assert "could not be saved" in user.wait_for(label.runBar)
    assert label.case is case and np.array_equal(outline_on_show(teaching), mask)
    blocker.unlink()


def test_a_segment_that_would_not_be_saved_is_neither_accepted_nor_deleted(teaching):
    case = teaching.teachTab.label.case
    case.segmentationNode.GetSegmentation().AddEmptySegment("tear", "tear")
    assert "“tear” would not be saved" in accept(teaching, "p")
    user.click(teaching.teachTab.ui.nextButton)
    assert slicer.mrmlScene.IsNodePresent(case.segmentationNode)


def test_skipping_an_accepted_case_asks_and_keeps_its_outline(teaching):
    (_, mask), ui, label = erase_the_left(teaching), teaching.teachTab.ui, teaching.teachTab.label
    accept(teaching, "p")
    user.choose(ui.caseBox, "faint.png  (accepted)")
    user.wait_for(label.runBar)
    user.close_scene()
    ctkMessageBox.answers.append(ctkMessageBox.StandardButton.Cancel)
    for left in (1, 0):
        user.click(ui.skipButton)
        assert len(label.study.folder.rows()) == left
    user.wait_for(label.runBar)
    user.choose(ui.caseBox, "faint.png  (skipped)")
    user.wait_for(label.runBar)
    assert np.array_equal(outline_on_show(teaching), mask) and ui.patientEdit.text == "p"


def test_an_accepted_case_whose_image_is_gone_can_be_skipped(teaching, tmp_path):
    ui, label = teaching.teachTab.ui, teaching.teachTab.label
    accept(teaching, "p")
    (tmp_path / "faint.png").rename(tmp_path / "renamed.png")
    user.apply(label.runBar)
    user.choose(ui.caseBox, "faint.png, which is gone  (accepted)")
    assert "removed or renamed" in user.wait_for(label.runBar)
    user.click(ui.skipButton)
    assert label.study.folder.rows() == []


def test_the_tab_shows_the_outline_that_it_would_save(teaching):
    case, _ = erase_the_left(teaching)
    teaching.tabs.currentIndex = 0
    user.apply(teaching.runBar)
    assert not case.segmentationNode.GetDisplayVisibility()
    teaching.tabs.currentIndex = 1
    assert [node for node in scenes.segmentations() if node.GetDisplayVisibility()] == [case.segmentationNode]


def test_a_key_at_the_end_of_the_list_changes_no_field(teaching):
    ui = teaching.teachTab.ui
    user.type_into(ui.pixelSpinBox, "0.08")
    unwrap(ui.pixelSpinBox).setFocus()
    user.press(ui.pixelSpinBox, "PgUp")
    assert ui.pixelSpinBox.value == 0.08


def test_the_structure_that_was_painted_over_another_is_saved(tmp_path, toys, phantom):
    write_labels(phantom[0], tmp_path / "scan.nii.gz")
    case, wanted = open_study("SpineSeg", tmp_path, toys["spine"]).teachTab.label.case, phantom[1].array_kji.copy()
    wanted[10][wanted[10] > 0], wanted[6][wanted[6] == 3] = 3, 1
    for name, values in ((scenes.BODY, [3]), (scenes.CANAL, [1, 2])):
        before = scenes.mask(case.segmentationNode, name, case.volumeNode)
        scenes.paint(case.segmentationNode, name, before | np.isin(wanted, values), case.volumeNode)
    assert np.array_equal(case.labels().whole(), wanted) and (wanted != phantom[1].array_kji)[[6, 10]].any((1, 2)).all()


def test_the_editor_has_the_keys_only_while_it_is_seen(teaching):
    editor = unwrap(teaching.teachTab.label.editor.widget)
    assert editor.has_keys and editor.mrmlSegmentEditorNode().GetSegmentationNode() is teaching.segmentationNode
    teaching.tabs.currentIndex = 0
    assert not editor.has_keys and not editor.has_mouse
    teaching.tabs.currentIndex = 1
    assert editor.has_keys and editor.has_mouse
    user.open_module("SpineSeg")
    assert not editor.has_keys


def test_training_asks_before_it_installs_and_can_be_cancelled(teaching, monkeypatch):
    from mskcad.desktop import packages

    bar, real, installed = teaching.teachTab.train.runBar, packages.installed_version, []
    assert "Accept some cases" in user.apply(bar)
    accept(teaching, "p")
    monkeypatch.setattr(packages, "installed_version", lambda name: None if name == "torch" else real(name))
    monkeypatch.setattr(packages, "_install_torch", lambda: installed.append("torch"))
    monkeypatch.setattr(packages, "_install", installed.extend)
    ctkMessageBox.answers.append(ctkMessageBox.StandardButton.Cancel)
    assert "not installed: torch" in user.apply(bar) and installed == []
    user.click(bar.ui.startButton)
    assert installed == ["torch", *packages.FOR_CPU, *packages.FOR_TRAINING]
    user.click(bar.ui.cancelButton)
    assert user.wait_for(bar) == "Cancelled." and teaching.teachTab.label.study.folder.models() == []
