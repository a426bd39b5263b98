"""Recipes: every setting of a training run, read from TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from mskcad.errors import InputRefused
from mskcad.models.card import ClassifierCard, NetworkCard, Preprocessing, Probability, SegmenterCard, Side, Task
from mskcad.spine.labels import LABEL_NAMES

RECIPES = Path(__file__).parent / "recipes"

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]


class Strict(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt setting is an error, not a silent default."""


class Augmentation(Strict, frozen=True, kw_only=True):
    """Random changes to each image; the defaults change nothing.

    A pair is a range, and a single number goes that far either way. Intensities are in the image's own units.
    """

    crop_yx: tuple[Side, Side] | None = None
    mirror: bool = False
    upside_down: bool = False
    rotation_deg: Amount = 0
    zoom: tuple[Positive, Positive] = (1, 1)
    stretch: Share = 0
    shear: Share = 0
    shift_px: Amount = 0
    elastic_px: Amount = 0
    outside: float | Literal["mirror"] = 0
    """The value of what a turn or shift brings in from beyond the image. It is labelled background."""

    gamma: tuple[Positive, Positive] = (1, 1)
    gain: tuple[Positive, Positive] = (1, 1)
    bright_gain: tuple[Positive, Positive] = (1, 1)
    bright_above: float = 100
    offset: Amount = 0
    contrast: Amount = 0
    gradient: Amount = 0
    blur: Share = 0
    sharpen: Amount = 0
    noise: tuple[Amount, Amount] = (0, 0)
    limits: tuple[float, float] | None = None


class Stage(Strict, frozen=True, kw_only=True):
    """How one network is trained. It ends after `steps`, `epochs` or the time allowed, whichever comes first."""

    network: NetworkCard
    imagenet: bool = False
    loss: Literal["dice_bce", "balanced_ce", "ce_dice", "ce"] = "ce_dice"
    auxiliary_weight: Amount = 0
    batch_size: Count = 8
    steps: Count | None = None
    epochs: Count | None = None
    optimiser: Literal["adamw", "adam", "muon", "sgd"] = "adamw"
    learning_rate: Positive = 0.003
    tuning_learning_rate: Positive | None = None
    """In place of `learning_rate`, for a segmenter that goes on from a trained model's."""
    encoder_learning_rate: Positive | None = None
    momentum: Share = 0.9
    """Muon's convolutions keep 0.95."""
    weight_decay: Amount = 0
    warm_up: Share = 0
    decay: Share = 0
    """The last share of the run, over which the learning rate falls to zero."""
    clip_norm: Positive | None = None
    average: Annotated[float, Meta(ge=0, lt=1)] = 0
    """The decay of a moving average of the weights, which is kept in their place. 0 is off."""
    augmentation: Augmentation = Augmentation()


class ClassifierStage(Stage, frozen=True, kw_only=True):
    """A stage with the settings of a `ClassifierCard`. `masks` are those that it learns from.

    With `probe` the backbone stays as it is, and the decision layer is a logistic regression with that inverse penalty.
    Probabilities are calibrated on `inner_folds` of the training patients.
    """

    loss: Literal["ce"] = "ce"
    size_yx: tuple[Side, Side]
    inputs: Literal["OI", "WM", "PI"] = "PI"
    context: Annotated[float, Meta(ge=1, le=10)] | None = None
    masks: Literal["true", "predicted"] = "true"
    probe: Positive | None = None
    inner_folds: Annotated[int, Meta(ge=2)] = 2
    threshold: Probability = 0.5
    unsure_margin: Annotated[float, Meta(ge=0, lt=0.5)] = 0.1

    def card(self, classes: tuple[str, ...]) -> ClassifierCard:
        """The classifier as its model folder will describe it, before calibration."""
        settings = {**self.network.settings, "classes": len(classes), "size_yx": self.size_yx, "inputs": self.inputs}
        return ClassifierCard(
            network=NetworkCard(name=self.network.name, settings=settings),
            size_yx=self.size_yx,
            inputs=self.inputs,
            classes=classes,
            context=self.context,
            threshold=self.threshold,
            unsure_margin=self.unsure_margin,
        )


class Recipe(Strict, frozen=True, kw_only=True):
    """`minutes` and `folds` apply unless the caller gives others.

    With `folds` = 1, the default, a fifth of the patients is held out for scoring, and with 0 none. Without `folds`, a
    `split` gives the shares of patients for training, validation and testing, and the tested model is the one saved.
    With `final_continues`, the last fold's segmenter goes on to become the final one, in place of a fresh start.
    With `paint_disease`, stenosis is painted onto spine crops that have 1 mm pixels in Hounsfield units.
    """

    task: Task
    description: str = ""
    seed: Annotated[int, Meta(ge=0)] = 0
    minutes: Positive | None = None
    folds: Annotated[int, Meta(ge=0)] | None = None
    split: tuple[Positive, Positive, Positive] | None = None
    final_continues: bool = False
    paint_disease: bool = False
    empty_masks: bool = False
    threshold: Probability = 0.4
    preprocessing: Preprocessing
    segmenter: Stage
    classifier: ClassifierStage | None = None

    def __post_init__(self) -> None:
        if self.task == "spine" and (self.classifier or self.segmenter.loss == "dice_bce"):
            raise ValueError("the spine has no classifier, and `dice_bce` is for one class only")
        if (self.preprocessing.intensity == "hu") != bool(self.preprocessing.windows_hu):
            raise ValueError('`windows_hu` must be given for the intensity "hu", and be empty for "grey"')

    def segmenter_card(self) -> SegmenterCard:
        """The segmenter as its model folder will describe it. Its `network` is what `new_network` takes."""
        labels = LABEL_NAMES if self.task == "spine" else ("tendon",)
        given = self.segmenter.network
        settings = {**given.settings, "classes": len(labels), "windows_hu": self.preprocessing.windows_hu}
        return SegmenterCard(
            network=NetworkCard(name=given.name, settings=settings),
            preprocessing=self.preprocessing,
            labels=labels,
            threshold=self.threshold if self.task == "tendon" else None,
        )


def recipe_names(task: Task | None = None) -> list[str]:
    """The recipes that ship with the package."""
    return sorted(path.stem for path in RECIPES.glob(f"{task or '*'}-*.toml"))


def load_recipe(name: str | Path, task: Task | None = None, changes: Mapping[str, Any] | None = None) -> Recipe:
    """Read a TOML file or a shipped recipe, and lay `changes` over it. With a task, "paper" means "<task>-paper"."""
    try:
        table = _merged(_read(str(name), task, Path(), ()), changes or {})
        recipe = msgspec.convert(table, Recipe)
        _check_spelling(table, recipe)
    except msgspec.ValidationError as error:
        raise InputRefused(f"The recipe {name} is wrong: {error}") from error
    if task not in (None, recipe.task):
        raise InputRefused(f"The recipe {name} is for the {recipe.task}, not the {task}.")
    return recipe


def _check_spelling(table: Mapping[str, Any], parsed: Struct) -> None:
    """The parts that a recipe shares with a model's card let unknown keys pass."""
    for key, value in table.items():
        if key not in parsed.__struct_fields__:
            raise msgspec.ValidationError(f"{type(parsed).__name__} has no setting `{key}`")
        if isinstance(value, Mapping) and isinstance(part := getattr(parsed, key), Struct):
            _check_spelling(value, part)


def _read(name: str, task: Task | None, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    candidates = [folder / name, RECIPES / f"{name}.toml", RECIPES / f"{task}-{name}.toml"]
    path = next((each.resolve() for each in candidates if each.is_file()), None)
    if path is None:
        raise InputRefused(f"The recipe {name} is neither a file nor one of: {', '.join(recipe_names(task))}.")
    if path in children:
        raise InputRefused(f"The recipe {path} is based on itself.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputRefused(f"The recipe {path} cannot be read as UTF-8 TOML: {error}") from error
    if "based_on" not in table:
        return table
    return _merged(_read(str(table.pop("based_on")), task, path.parent, (*children, path)), table)


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. A named network starts afresh, and so does a table given as empty.

    TOML has no null, so the value "none" takes a setting away.
    """
    merged = dict(base)
    for key, value in changes.items():
        inherits = isinstance(value, Mapping) and value and "name" not in value and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if inherits else value
    return {key: value for key, value in merged.items() if value != "none"}
