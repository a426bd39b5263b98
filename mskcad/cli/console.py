"""Printing and the progress bar. Users' text is never read as markup."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from mskcad.progress import Progress

output = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
errors = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show a bar with the time left on a terminal. A log file gets a line at each tenth instead."""
    from rich import progress as bars
    from rich.table import Column

    tenths_logged = 0
    with bars.Progress(
        bars.BarColumn(24),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(compact=True),
        bars.TextColumn("left  {task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=errors,
        transient=True,
        expand=True,
        disable=not errors.is_terminal,
        speed_estimate_period=600,
    ) as bar:
        task = bar.add_task("", total=1)

        def show(fraction: float, message: str) -> None:
            nonlocal tenths_logged
            bar.update(task, completed=fraction, description=message)
            if bar.disable and int(fraction * 10) > tenths_logged and (bar.tasks[0].elapsed or 0) > 5:
                tenths_logged = int(fraction * 10)
                errors.print(f"{fraction:4.0%}  {bar.tasks[0].time_remaining or 0:.0f} s left  {message}")

        yield show
