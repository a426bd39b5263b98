"""`mskcad models`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

if TYPE_CHECKING:
    from mskcad.models.folder import Model


def models(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR]...", help="Model folders. The default is the starter models.")
    ] = None,
) -> None:
    """Check models, and say what they learned from and how they score."""
    from rich.table import Table

    from mskcad.cli.console import output
    from mskcad.models.card import Task
    from mskcad.models.folder import load_model

    for model in map(load_model, folders) if folders else (load_model(None, task) for task in get_args(Task)):
        output.print(f"{model.card.name} ({model.card.task})", style="bold")
        table = Table(box=None, show_header=False)
        table.add_column(style="dim", no_wrap=True)
        table.add_column(overflow="fold")
        for heading, text in _facts(model):
            if text:
                table.add_row(heading, text)
        output.print(table, "", soft_wrap=False)


def _facts(model: "Model") -> Iterator[tuple[str, str | None]]:
    card = model.card
    yield "Caveat", card.caveat
    yield "Network", card.segmenter.network.name
    yield "Outlines", ", ".join(label for label in card.segmenter.labels if label != "background")
    if card.task == "tendon":
        yield "Diagnoses", ", ".join(card.classifier.classes) if card.classifier else "none: it has no classifier"
    yield "Trained on", card.trained_on
    yield "Labelled by", card.labelled_by
    for score in card.scores:
        interval = " ({:.3g} to {:.3g})".format(*score.interval) if score.interval else ""
        yield "Score", f"{score.metric} {score.value:.3g}{interval}, n = {score.n} {score.unit}: {score.on}"
    yield from (("Known failure", failure) for failure in card.known_failures)
    yield "Licence", card.licence
    yield from (("Credit", credit) for credit in card.credits)
    yield "Folder", str(model.folder)
