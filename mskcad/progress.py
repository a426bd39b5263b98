"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done and a short phrase. It may raise `Cancelled`."""


def silent(fraction: float, message: str) -> None:
    """The callback for callers that do not watch."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """A callback for one step, whose 0 to 1 fills `start` to `end` of the whole."""
    return lambda fraction, message: progress(start + fraction * (end - start), message)
