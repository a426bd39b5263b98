"""A progress bar for training in a terminal, and plain lines in a log."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console

from mskcad.progress import Progress, silent

SECONDS_BETWEEN_LINES = 20


@contextmanager
def training_bar() -> Iterator[Progress]:
    """A callback for `fit`. Under `torchrun` only the first process shows it."""
    console = Console(stderr=True)
    if os.environ.get("RANK", "0") != "0":
        yield silent
    elif console.is_terminal:
        text = rich.TextColumn("{task.description}", markup=False)
        with rich.Progress(
            rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn(), text, console=console
        ) as bar:
            task = bar.add_task("starting", total=1)
            yield lambda fraction, message: bar.update(task, completed=fraction, description=message)
    else:
        due = 0.0

        def line(fraction: float, message: str) -> None:
            nonlocal due
            if time.monotonic() >= due or fraction >= 1:
                console.out(f"{fraction:4.0%}  {message}", highlight=False)
                due = time.monotonic() + SECONDS_BETWEEN_LINES

        yield line
