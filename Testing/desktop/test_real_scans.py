"""Both panels and both effects with the starter models on real images, held against the shell."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import slicer
from desktop import scenes
from desktop.scenes import TENDON
from host import render, user
from PIL import Image
from pydicom.data import get_testdata_file

from mskcad.cli.main import app
from mskcad.images.reading import read_labels


def shell(task, image, output, *options):
    """Run `mskcad` on one image, and return its folder and result."""
    from typer.testing import CliRunner

    ran = CliRunner().invoke(app, [task, str(image), "-o", str(output), *map(str, options)])
    assert ran.exit_code == 0, ran.output
    (path,) = output.glob("*/result.json")
    return path.parent, json.loads(path.read_bytes())


@pytest.fixture(scope="module", params=["slice", "scan"])
def real_ct(request, tmp_path_factory):
    """A CT file, with the shell's labels and result."""
    folder = tmp_path_factory.mktemp("ct")
    if request.param == "scan":
        path = request.getfixturevalue("shared_data") / "ct" / "unlabelled" / "TCGA-BC-A10W.nii.gz"
    else:
        path = Path(shutil.copy(get_testdata_file("CT_small.dcm", download=False), folder))
    case, result = shell("spine", path, folder / "out")
    return path, read_labels(case / "labels.nii.gz").array_kji, result


def test_the_spine_panel_matches_the_shell_under_a_parent_transform(real_ct, tmp_path):
    path, labels, result = real_ct
    panel = user.open_module("SpineSeg")
    volume = user.load_volume(path)
    scenes.move(volume)
    user.load_volume(path)  # The volume that was loaded last must not be the one that is used.
    assert user.apply(panel.runBar) == ""
    node = panel.segmentationNode
    assert np.array_equal(scenes.spine_labels(node, volume), labels) and (labels == 3).any()
    assert node.GetParentTransformNode() is volume.GetParentTransformNode()
    table = user.read_table(panel.ui.resultTable)
    assert table["Level"][: len(result["levels"])] == [level["name"] for level in result["levels"]]
    assert panel.record["narrowest_canal"]["canal_area_mm2"] == pytest.approx(
        result["narrowest_canal"]["canal_area_mm2"], abs=0.2
    )
    # Slicer gives a lone DICOM slice a thickness of 1 mm, which can add a flag.
    assert panel.record["flags"] == result["flags"] or (
        len(labels) == 1 and set(panel.record["flags"]) > set(result["flags"])
    )
    assert result["model"] in user.read(panel.ui.summaryLabel)

    user.save_and_reopen(tmp_path / "scene.mrb")
    assert user.read_table(panel.ui.resultTable) == table
    assert np.array_equal(scenes.spine_labels(panel.segmentationNode, panel.volumeNode), labels)
    assert not panel.logic.isStale(panel.segmentationNode)


def test_the_spine_effect_matches_the_shell_and_is_one_undo_step(real_ct):
    path, labels, _ = real_ct
    volume = user.load_volume(path)
    node = scenes.add_segmentation(volume)
    editor, effect = user.open_effect("SpineSeg", node, volume)
    assert "Least area" in user.apply(effect.runBar)
    assert np.array_equal(scenes.spine_labels(node, volume), labels)
    editor.undo()
    assert scenes.segment_names(node) == []
    editor.redo()
    assert np.array_equal(scenes.spine_labels(node, volume), labels)


@pytest.fixture(scope="module", params=["simulated", "muscle"])
def ultrasound(request, tmp_path_factory):
    """Pixels, with the shell's mask and result. No real shoulder is public, so the real image is of a leg."""
    from mskcad.datasets.shoulder.simulator import example

    folder = tmp_path_factory.mktemp("ultrasound")
    if request.param == "muscle":
        with Image.open(
            min((request.getfixturevalue("shared_data") / "ultrasound" / "muscle").rglob("*.png"))
        ) as image:
            pixels = np.array(image.convert("L"))
    else:
        pixels = example()[0].frames[0]
    Image.fromarray(pixels).save(folder / "image.png")
    case, result = shell("tendon", folder / "image.png", folder / "out")
    with Image.open(case / "mask.png") as outline:
        return pixels[None], np.array(outline)[None] > 0, result


def test_the_tendon_panel_matches_the_shell_under_a_parent_transform(ultrasound, tmp_path):
    pixels, outline, result = ultrasound
    panel = user.open_module("TendonCAD")
    scenes.move(scenes.add_picture(np.stack([pixels] * 3, axis=-1)))
    assert user.apply(panel.runBar) == ""
    assert panel.record["views"] == result["views"] and panel.record["flags"] == result["flags"]
    summary = user.read(panel.ui.summaryLabel)
    assert all(meaning in summary for meaning in result["flag_meanings"].values())

    user.save_and_reopen(tmp_path / "scene.mrb")
    assert np.array_equal(scenes.mask(panel.segmentationNode, TENDON, panel.volumeNode), outline)
    user.click(panel.ui.measureButton)
    user.wait_for(panel.runBar)
    assert panel.record["views"] == result["views"]

    user.click(panel.ui.acceptCheckBox)
    user.wait_for(panel.runBar)
    assert "not_a_shoulder" not in panel.record["flags"] and "Median (px)" in user.read_table(panel.ui.resultTable)


def test_the_tendon_effect_matches_the_shell_and_is_one_undo_step(ultrasound):
    pixels, outline, result = ultrasound
    volume = scenes.add_picture(pixels)
    node = scenes.add_segmentation(volume)
    editor, effect = user.open_effect("TendonCAD", node, volume)
    assert result["model"] in user.apply(effect.runBar)
    assert np.array_equal(scenes.mask(node, TENDON, volume), outline)
    editor.undo()
    assert scenes.segment_names(node) == []


@pytest.mark.parametrize("name", ["SpineSeg", "TendonCAD"])
def test_the_self_test_passes(name):
    getattr(slicer.modules, f"{name}Instance").runTest()
    assert len(scenes.segmentations()) == 1


def test_the_sample_is_one_click_away_and_shows_in_the_views():
    panel = user.open_module("SpineSeg")
    user.click(panel.ui.sampleButton)
    user.wait_for(panel.runBar)

    def coloured(picture):
        return np.count_nonzero(np.ptp(picture, axis=-1) > 40)

    plain = render.slice_view("Red", (200, 200))
    assert plain.std() > 10 and coloured(plain) == coloured(render.three_d_view((200, 200))) == 0
    user.apply(panel.runBar)
    assert coloured(render.slice_view("Red", (200, 200))) > 200 and coloured(render.three_d_view((200, 200))) > 50
