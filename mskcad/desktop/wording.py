"""Text for labels. Names that come from users and models stay text."""

from collections.abc import Iterable
from html import escape
from typing import Any

# Readable on Slicer's light and dark themes.
WARNING, ERROR, QUIET = "#c77700", "#d9534f", "#808080"


def paragraphs(lines: Iterable[str], colour: str | None = None) -> str:
    style = f"color: {colour}; " if colour else ""
    return "".join(f'<p style="{style}margin-top: 0; margin-bottom: 3px">{escape(line)}</p>' for line in lines if line)


def result_text(record: dict[str, Any], summary: Iterable[str]) -> str:
    """The figures, then every doubt about them, then where the outline came from."""
    review = " and ".join(word for word in ("edited", "accepted") if record[word])
    device = f", on {record['device']}" if record["device"] else ""
    origin = [
        f"Model: {record['model']}{device}." if record["model"] else "This outline is not from a model here.",
        f"The outline was {review} by the user." if review else "",
        record["caveat"] or "",
    ]
    doubts = (f"⚠ {meaning}" for meaning in record["flag_meanings"].values())
    return paragraphs(summary) + paragraphs(doubts, WARNING) + paragraphs([" ".join(filter(None, origin))], QUIET)
