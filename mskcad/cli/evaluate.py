"""`mskcad evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from mskcad.cli.predict import Device, DeviceChoice, Output
from mskcad.cli.train import Cases, OtherPatients, print_scores


def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")],
    cases: Cases,
    output: Output,
    device: Device = DeviceChoice.auto,
    other_patients: OtherPatients = False,
) -> None:
    """Score a model on labelled cases, leaving out the patients that it was trained on."""
    from mskcad.cli import console
    from mskcad.datasets.case_list import read_case_list
    from mskcad.models.folder import load_model

    opened, rows = load_model(model), read_case_list(cases)

    from mskcad.training.evaluating import evaluate_model
    from mskcad.training.report import REPORT

    with console.progress_bar() as progress:
        evaluation = evaluate_model(
            opened, rows, output, device=device.value, other_patients=other_patients, progress=progress
        )
    print_scores(evaluation)
    console.output.print(f"Report: {output / REPORT}")
