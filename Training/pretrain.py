"""Pre-train the tendon networks on other ultrasound: the first phase of Jahanifar et al."""

from pathlib import Path
from typing import Annotated

import typer

from mskcad.cli.predict import Device, DeviceChoice
from mskcad.cli.train import Folds, Minutes, NewModel, RecipeName, run_script, train_and_report
from mskcad.datasets.layouts import find_rows
from mskcad.training.recipe import load_recipe


def pretrain(
    source: Annotated[
        Path, typer.Argument(help="Kaggle's UNS folder, a folder of images/ and masks/, or a case list.")
    ],
    output: NewModel,
    recipe: RecipeName = "paper-pretraining",
    label: Annotated[int | None, typer.Option(help="The value to take from masks/ where they have several.")] = None,
    folds: Folds = 0,
    minutes: Minutes = None,
    device: Device = DeviceChoice.auto,
) -> None:
    """Pre-train a segmenter and, if some masks are empty or the list has diagnoses, a classifier.

    Give the model to finetune.py with --from.
    """
    has_classifier = load_recipe(recipe or "default", "tendon").classifier
    classifier = {"masks": "predicted"} if has_classifier else None
    train_and_report(
        "tendon",
        find_rows(source, label=label),
        output,
        recipe=recipe,
        start=None,
        changes={"folds": folds, "minutes": minutes, "empty_masks": True, "classifier": classifier},
        device=device,
        origin={"caveat": "Pre-trained on other anatomy: fine-tune it before use."},
    )


if __name__ == "__main__":
    run_script(pretrain)
