"""Repeat one of the papers' tables on your own cases."""

from enum import StrEnum
from typing import Annotated

import typer

from mskcad.cli import console
from mskcad.cli.predict import Device, DeviceChoice, Output
from mskcad.cli.train import (
    Cases,
    Folds,
    OtherPatients,
    RecipeName,
    Start,
    TaskChoice,
    given,
    leader_bar,
    print_scores,
    run_script,
)


class Table(StrEnum):
    segmenters = "segmenters"
    inputs = "inputs"
    backbones = "backbones"
    transfer = "transfer"
    ablations = "ablations"
    growth = "growth"


def tables(
    task: TaskChoice,
    table: Table,
    cases: Cases,
    output: Output,
    recipe: RecipeName = "paper",
    start: Start = None,
    folds: Folds = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="The time for each row.")] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="ROW", help="Run only this row; may be repeated.")] = None,
    device: Device = DeviceChoice.auto,
    other_patients: OtherPatients = False,
) -> None:
    """Score each row of a table on the same patients. The same command resumes a killed run.

    \b
    segmenters  the recipe's network, U-Net, FCN-8s, SegNet and DeepLab v3
    inputs      the classifier on the image (OI), with the mask (WM), with position maps (PI)
    backbones   five backbones by those three inputs
    transfer    pre-training (--from) and augmentation, each on and off
    ablations   DDU-Net without augmentation, skips or dense blocks, and each branch alone
    growth      DDU-Net by growth rate
    """
    from mskcad.datasets.case_list import read_case_list
    from mskcad.training.experiments import run_table
    from mskcad.training.starting import choose_recipe, open_start

    earlier = open_start(start, task.value)
    chosen = choose_recipe(task.value, recipe, earlier, given({"folds": folds, "minutes": minutes}))
    with leader_bar() as progress:
        evaluations = run_table(
            table.value,
            read_case_list(cases),
            chosen,
            output,
            start=earlier,
            only=only or (),
            device=device.value,
            other_patients=other_patients,
            progress=progress,
        )
    for name, evaluation in evaluations.items():
        console.output.print(name, style="bold")
        print_scores(evaluation)


if __name__ == "__main__":
    run_script(tables)
