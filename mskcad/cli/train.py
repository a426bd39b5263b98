"""`mskcad train`, and what the scripts in `Training/` share with it."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mskcad.cli.predict import Device, DeviceChoice
from mskcad.errors import MskcadError
from mskcad.progress import Progress, silent

if TYPE_CHECKING:
    from mskcad.datasets.case_list import CaseRow
    from mskcad.models.card import Task
    from mskcad.training.summary import Evaluation


class TaskChoice(StrEnum):
    spine = "spine"
    tendon = "tendon"


Cases = Annotated[
    Path, typer.Argument(metavar="CASES.csv", help="Columns: image, mask, and optionally patient, diagnosis, pixel_mm.")
]
NewModel = Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The folder for the new model.")]
RecipeName = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="default, paper, compact (tendon only), or a TOML file.")
]
Start = Annotated[
    str | None, typer.Option("--from", metavar="MODEL", help='Go on from this model folder, or from "starter".')
]
Folds = Annotated[
    int | None,
    typer.Option(min=0, metavar="K", help="Cross-validate by patient. 1 holds out a fifth, and 0 scores nothing."),
]
Minutes = Annotated[float | None, typer.Option(metavar="N", help="The time for the whole run.")]
OtherPatients = Annotated[
    bool,
    typer.Option("--other-patients", help="The list's patient IDs are unrelated to those the model was trained on."),
]


def train(
    task: Annotated[TaskChoice, typer.Argument(metavar="spine|tendon")],
    cases: Cases,
    output: NewModel,
    recipe: RecipeName = None,
    start: Start = None,
    folds: Folds = None,
    minutes: Minutes = None,
    device: Device = DeviceChoice.auto,
    labelled_by: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Who or what drew the masks, for the model's card.")
    ] = None,
    licence: Annotated[str | None, typer.Option(metavar="TEXT", help="The new model's licence.")] = None,
    unvalidated: Annotated[
        bool, typer.Option("--unvalidated", help="A rule or simulator made the masks: treat the model as a starter.")
    ] = False,
    other_patients: OtherPatients = False,
) -> None:
    """Train a model on your own labelled cases, and score it. The same command resumes a killed run."""
    from mskcad.datasets.case_list import read_case_list

    train_and_report(
        task.value,
        read_case_list(cases),
        output,
        recipe=recipe,
        start=start,
        changes={"folds": folds, "minutes": minutes},
        device=device,
        other_patients=other_patients,
        origin={"labelled_by": labelled_by, "licence": licence, "unvalidated": unvalidated},
    )


def train_and_report(
    task: "Task",
    rows: "Sequence[CaseRow]",
    output: Path,
    *,
    recipe: str | None,
    start: str | None,
    changes: dict[str, Any],
    device: DeviceChoice,
    other_patients: bool = False,
    origin: dict[str, Any] | None = None,
) -> None:
    """Train with a progress bar, and print the outcome. `changes` to the recipe that are None are left out."""
    started = time.monotonic()  # Importing torch is part of the time allowed.
    from mskcad.cli import console
    from mskcad.training.run import Origin, train_model
    from mskcad.training.starting import choose_recipe, open_start

    earlier = open_start(start, task)
    chosen = choose_recipe(task, recipe, earlier, given(changes))
    with leader_bar() as progress:
        outcome = train_model(
            rows,
            chosen,
            output,
            start=earlier,
            origin=Origin(**given(origin or {})),
            device=device.value,
            other_patients=other_patients,
            started=started,
            progress=progress,
        )
    if outcome:
        print_scores(outcome.evaluation)
        if outcome.model.card.caveat:
            console.output.print(outcome.model.card.caveat)
        console.output.print(f"Trained in {(time.monotonic() - started) / 60:.1f} minutes on {outcome.hardware}.")
        console.output.print(f"Model: {outcome.model.folder}\nReport: {outcome.report}")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def leader_bar() -> AbstractContextManager[Progress]:
    """Under `torchrun`, only the first process shows its progress."""
    from mskcad.cli.console import progress_bar

    return progress_bar() if os.environ.get("RANK", "0") == "0" else nullcontext(silent)


def print_scores(evaluation: "Evaluation") -> None:
    """The main scores with their intervals, and any notes."""
    from mskcad.cli.console import output
    from mskcad.training.summary import headline

    if evaluation.results:
        output.print(f"Scores, {evaluation.on}:")
    for score in headline(evaluation.scores):
        interval = " (95% interval {:.3f} to {:.3f})".format(*score.interval) if score.interval else ""
        output.print(f"  {score.metric} {score.value:.3f}{interval}, n = {score.n} {score.unit}")
    for note in evaluation.notes:
        output.print(note)


def run_script(command: Callable[..., None]) -> None:
    """Run one function as a command with `--help`, telling what the user can mend without a traceback."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command()(command)
    try:
        app()
    except (MskcadError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, MskcadError) else 1)
