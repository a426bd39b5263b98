"""What a run starts from: a recipe, and random weights, ImageNet's or an earlier model's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from mskcad.errors import InputRefused
from mskcad.models.card import ClassifierCard, NetworkCard, Task
from mskcad.models.folder import Model, load_model
from mskcad.networks.base import Network
from mskcad.networks.catalog import full_settings
from mskcad.networks.classifier import Classifier
from mskcad.training.loop import new_network
from mskcad.training.recipe import Recipe, load_recipe, recipe_names
from mskcad.training.saving import load_network

RECIPE_FILE = "recipe.json"


def open_start(name: str | None, task: Task) -> Model | None:
    """The model folder of that name. "starter" is the task's starter model, unless a folder is so named."""
    if name is None:
        return None
    return load_model(None if name == "starter" and not Path(name).exists() else name, task)


def choose_recipe(
    task: Task, name: str | Path | None, start: Model | None = None, changes: Mapping[str, Any] | None = None
) -> Recipe:
    """The named recipe, with the networks and inputs of `start` in place of its own.

    Without a name it is the default recipe, or the one that suits `start`'s network.
    """
    if start is None:
        return load_recipe(name or "default", task, changes)
    recipe = load_recipe(name or _recipe_for(start.card.segmenter.network, task), task, changes)
    if name is None:
        classifier = start.card.classifier
        if classifier is None or classifier.network.settings.get("region_backbones"):
            recipe = replace(recipe, classifier=load_recipe("default", task, changes).classifier)
        recipe = _with_augmentation_for(start, recipe)
    if rate := recipe.segmenter.tuning_learning_rate:
        recipe = replace(recipe, segmenter=replace(recipe.segmenter, learning_rate=rate))
    return _with_networks_of(start, recipe)


def _with_augmentation_for(start: Model, recipe: Recipe) -> Recipe:
    """Crops and noise are in the input's units, so a model that reads another kind of input keeps its own."""
    ours, theirs = recipe.preprocessing, start.card.segmenter.preprocessing
    if (ours.field, ours.intensity) == (theirs.field, theirs.intensity) or RECIPE_FILE not in start.card.files:
        return recipe
    own = msgspec.json.decode((start.folder / RECIPE_FILE).read_bytes(), type=Recipe)
    return replace(recipe, segmenter=replace(recipe.segmenter, augmentation=own.segmenter.augmentation))


def _with_networks_of(start: Model, recipe: Recipe) -> Recipe:
    """The recipe's way of training, for the networks and inputs of a model."""
    segmenter, classifier = start.card.segmenter, start.card.classifier
    if not _same(recipe.segmenter_card().network, segmenter.network):
        recipe = replace(recipe, segmenter=replace(recipe.segmenter, network=segmenter.network, imagenet=False))
    if classifier and recipe.classifier:
        kept = {key: getattr(classifier, key) for key in ("size_yx", "inputs", "context")}
        stage = replace(recipe.classifier, **kept)
        if not _same(stage.card(classifier.classes).network, classifier.network):
            stage = replace(stage, network=classifier.network, imagenet=False)
        recipe = replace(recipe, classifier=stage)
    return replace(recipe, preprocessing=segmenter.preprocessing)


def _same(one: NetworkCard, other: NetworkCard) -> bool:
    try:
        return one.name == other.name and full_settings(one.name, one.settings) == full_settings(
            other.name, other.settings
        )
    except ValueError as error:
        raise InputRefused(str(error)) from error


def _recipe_for(network: NetworkCard, task: Task) -> str:
    """Learning rates that suit one network can wreck another."""
    for name in ("default", "paper"):
        if _same(load_recipe(name, task).segmenter_card().network, network):
            return name
    return "compact" if f"{task}-compact" in recipe_names(task) else "default"


def first_segmenter(recipe: Recipe, start: Model | None) -> Network:
    """The network that every fold trains a copy of."""
    if start:
        return load_network(start)
    return new_network(recipe.segmenter_card().network, imagenet=recipe.segmenter.imagenet, seed=recipe.seed)


def first_classifier(recipe: Recipe, card: ClassifierCard, start: Model | None) -> Classifier:
    """Likewise. Its decision layer is new unless `start` has the same classes."""
    assert recipe.classifier is not None
    if card.network.name != "classifier":
        raise InputRefused(f'The network of the classifier must be named "classifier", not {card.network.name!r}.')
    earlier = start.card.classifier if start else None
    fits = earlier is not None and _same(recipe.classifier.card(earlier.classes).network, earlier.network)
    network = new_network(card.network, imagenet=recipe.classifier.imagenet and not fits, seed=recipe.seed)
    assert isinstance(network, Classifier)
    if start and earlier and fits:
        weights = load_network(start, "classifier").state_dict()
        if earlier.classes != card.classes:
            weights |= network.decision.state_dict(prefix="decision.")
        network.load_state_dict(weights)
    return network
