"""Recipes, folders and scripts, on what users give them."""

import pytest
from msgspec.structs import replace
from training.made_cases import card_for, tiny_recipe, write_tendon_cases
from training.test_run import call

from mskcad.datasets.layouts import find_rows
from mskcad.errors import InputRefused
from mskcad.models.folder import Model
from mskcad.training.experiments import run_table
from mskcad.training.recipe import load_recipe, recipe_names
from mskcad.training.starting import choose_recipe


@pytest.mark.parametrize(
    "changes",
    [{"misspelt": 1}, {"preprocessing": {"misspelt": 1}}, {"classifier": {"network": {"misspelt": 1}}}],
)
def test_a_misspelt_setting_is_refused_at_any_depth(changes):
    with pytest.raises(InputRefused, match="misspelt"):
        load_recipe("tendon-default", changes=changes)


def test_every_shipped_recipe_loads():
    assert {load_recipe(name).task for name in recipe_names()} == {"spine", "tendon"}


@pytest.mark.parametrize("name", ["default", "compact"])
def test_a_classifier_is_tuned_in_the_way_that_it_was_trained(name, tmp_path):
    stage = load_recipe(name, "tendon").classifier
    card = replace(card_for(load_recipe("tendon-compact")), classifier=stage.card(("normal", "torn")))
    assert choose_recipe("tendon", None, Model(tmp_path, card)).classifier == stage


def test_a_folder_pairs_images_with_slicers_segmentations(tmp_path):
    for path in (tmp_path / "images" / "a.1.png", tmp_path / "masks" / "a.1.seg.nrrd"):
        path.parent.mkdir()
        path.touch()
    assert [row.mask.name for row in find_rows(tmp_path)] == ["a.1.seg.nrrd"]


def test_a_table_that_cannot_be_written_is_told_before_training(tmp_path, capsys):
    cases = write_tendon_cases(tmp_path, 2)
    assert call("tables.py", "tendon", "inputs", cases, "-o", cases) == 1
    assert "Error:" in capsys.readouterr().err


def test_deeplab_with_one_image_a_step_is_refused_before_the_other_rows_train(tmp_path):
    with pytest.raises(InputRefused, match="two images"):
        run_table("segmenters", [], tiny_recipe(batch_size=1), tmp_path)
