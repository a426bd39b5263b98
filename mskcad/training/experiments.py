"""The papers' tables: one recipe varied row by row, each row scored on the same patients."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mskcad.datasets.case_list import CaseRow
from mskcad.datasets.checking import class_names
from mskcad.documents.tables import Row, write_table
from mskcad.errors import InputRefused
from mskcad.models.card import NetworkCard
from mskcad.models.folder import Model
from mskcad.models.runtime import Device
from mskcad.progress import Progress, portion, silent
from mskcad.training.crossvalidation import CrossValidation, titled
from mskcad.training.evaluating import seen_groups
from mskcad.training.hardware import find_hardware
from mskcad.training.recipe import Augmentation, Recipe
from mskcad.training.report import check_report_folder, score_row, write_report
from mskcad.training.rounds import plan_rounds
from mskcad.training.run import Origin, checkpoint_folder, describe, read_cases, remove_checkpoints
from mskcad.training.summary import Evaluation

BACKBONES = {
    "nasnet": "nasnet",
    "inception-resnet-v2": "inception_resnet_v2.tf_in1k",
    "xception": "legacy_xception.tf_in1k",
    "densenet169": "densenet169.tv_in1k",
    "resnet152": "resnet152.tv_in1k",
}
GROWTH_RATES = (12, 24, 32, 48)


@dataclass(frozen=True)
class Variant:
    """A row of a table. It starts from the pre-trained model, if there is one, unless it says otherwise."""

    name: str
    recipe: Recipe
    pretrained: bool = True


def _segmenter(recipe: Recipe, **changes: Any) -> Recipe:
    return replace(recipe, segmenter=replace(recipe.segmenter, **changes))


def _classifier(recipe: Recipe, **changes: Any) -> Recipe:
    if recipe.classifier is None:
        raise InputRefused("This table compares classifiers, and the recipe has none.")
    return replace(recipe, classifier=replace(recipe.classifier, **changes))


def _ddunet(recipe: Recipe, *, imagenet: bool = True, **settings: Any) -> Recipe:
    own = recipe.segmenter.network
    if own.name != "ddunet":
        raise InputRefused(f"This table varies DDU-Net, and the recipe's network is {own.name!r}.")
    network = NetworkCard(name=own.name, settings=own.settings | settings)
    return _segmenter(recipe, network=network, imagenet=imagenet and recipe.segmenter.imagenet)


def _segmenters(recipe: Recipe) -> Iterator[Variant]:
    recipe, own = replace(recipe, classifier=None), recipe.segmenter
    yield Variant(own.network.name, recipe)
    size = own.network.settings.get("size", "compact")
    for name, has_weights in (("unet", False), ("fcn8s", True), ("segnet", False), ("deeplabv3", True)):
        network, imagenet = NetworkCard(name=name, settings={"size": size}), has_weights and own.imagenet
        yield Variant(name, _segmenter(recipe, network=network, imagenet=imagenet), pretrained=False)


def _inputs(recipe: Recipe) -> Iterator[Variant]:
    return (Variant(inputs, _classifier(recipe, inputs=inputs)) for inputs in ("OI", "WM", "PI"))


def _backbones(recipe: Recipe) -> Iterator[Variant]:
    own = recipe.classifier.network.settings if recipe.classifier else {}
    for (name, backbone), each in product(BACKBONES.items(), list(_inputs(recipe))):
        network = NetworkCard(name="classifier", settings=own | {"backbone": backbone, "region_backbones": ()})
        yield Variant(f"{name}-{each.name}", _classifier(each.recipe, network=network))


def _without_augmentation(recipe: Recipe) -> Recipe:
    plain = _segmenter(recipe, augmentation=Augmentation(crop_yx=recipe.segmenter.augmentation.crop_yx))
    return _classifier(plain, augmentation=Augmentation()) if plain.classifier else plain


def _transfer(recipe: Recipe) -> Iterator[Variant]:
    yield Variant("pretraining-and-augmentation", recipe)
    yield Variant("augmentation-only", recipe, pretrained=False)
    yield Variant("pretraining-only", _without_augmentation(recipe))
    yield Variant("neither", _without_augmentation(recipe), pretrained=False)


def _ablations(recipe: Recipe) -> Iterator[Variant]:
    yield Variant("whole", _ddunet(recipe), pretrained=False)
    yield Variant("no-augmentation", _without_augmentation(recipe), pretrained=False)
    yield Variant("no-skips", _ddunet(recipe, skips=False), pretrained=False)
    yield Variant("no-dense-blocks", _ddunet(recipe, dense=False, imagenet=False), pretrained=False)
    for branch in ("upper", "lower"):
        yield Variant(f"{branch}-only", _ddunet(recipe, branches=branch), pretrained=False)


def _growth(recipe: Recipe) -> Iterator[Variant]:
    # ImageNet's weights fit growth 32 only, and would favour it.
    return (Variant(f"growth-{k}", _ddunet(recipe, growth=k, imagenet=False), pretrained=False) for k in GROWTH_RATES)


TABLES: dict[str, Callable[[Recipe], Iterator[Variant]]] = {
    "segmenters": _segmenters,
    "inputs": _inputs,
    "backbones": _backbones,
    "transfer": _transfer,
    "ablations": _ablations,
    "growth": _growth,
}


def run_table(
    table: str,
    rows: Sequence[CaseRow],
    recipe: Recipe,
    output: Path,
    *,
    start: Model | None = None,
    only: Sequence[str] = (),
    device: Device = "auto",
    other_patients: bool = False,
    progress: Progress = silent,
) -> dict[str, Evaluation]:
    """Write `<table>.csv`, and a report for each row. The recipe's minutes are for each row.

    Rows that differ only in their classifier share the segmenters, through the checkpoints.
    """
    hardware, output = find_hardware(device), output.resolve()
    if table == "transfer" and start is None:
        raise InputRefused("This table needs a pre-trained model: give it with --from.")
    variants = {variant.name: variant for variant in TABLES[table](recipe)}
    if unknown := set(only) - set(variants):
        raise InputRefused(f"The table has no row {unknown.pop()!r}. Its rows are: {', '.join(variants)}.")
    chosen = [variants[name] for name in only or variants]
    for variant in chosen:
        check_report_folder(output / f"{table}-{variant.name}")
        # It normalises a pooled value over the batch, and torch cannot do that with one image.
        if variant.name == "deeplabv3" and variant.recipe.segmenter.batch_size <= hardware.processes:
            raise InputRefused("DeepLab v3 needs two images in each process. Use fewer processes or a larger batch.")
    output.mkdir(parents=True, exist_ok=True)
    cases = read_cases(rows, chosen[0].recipe, portion(progress, 0, 0.02))
    if table in ("inputs", "backbones"):
        if not class_names(cases):
            raise InputRefused("This table compares classifiers, and the case list has no diagnoses.")
        # A pre-trained classifier fits one row only, and would favour it.
        start = start and dataclasses.replace(start, card=replace(start.card, classifier=None))
    seen = seen_groups(cases, start.card, other_patients=other_patients) if start else set()
    rounds, method = plan_rounds(cases, recipe, seen)
    if not (rounds := [each for each in rounds if each.testing]):
        raise InputRefused("A table needs patients to test on: give at least two, and at least one fold.")

    checkpoints = checkpoint_folder(output / table, [recipe, only])
    evaluations: dict[str, Evaluation] = {}
    lines: list[Row] = []
    for index, variant in enumerate(chosen):
        step = portion(portion(progress, 0.02, 1), index / len(chosen), (index + 1) / len(chosen))
        first = start if variant.pretrained else None
        card = describe(variant.name, variant.recipe, cases, first, Origin())
        validation = CrossValidation(
            variant.recipe, cases, card, start=first, hardware=hardware, checkpoints=checkpoints
        )
        validation.run(rounds, time.monotonic(), titled(step, variant.name))
        if hardware.leads:
            evaluation = evaluations[variant.name] = validation.evaluation(method)
            write_report(output / f"{table}-{variant.name}", card, evaluation)
            lines += [{"row": variant.name, **score_row(score)} for score in evaluation.scores]
            write_table(output / f"{table}{''.join(f'-{name}' for name in only)}.csv", lines)
    if hardware.leads:
        remove_checkpoints(checkpoints)
    return evaluations
