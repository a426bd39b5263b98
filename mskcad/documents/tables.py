"""CSV tables that a spreadsheet opens as they were meant."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mskcad.files import atomic_path

Row = Mapping[str, object]

# Where decimals have a comma, a spreadsheet starts a new cell after each semicolon.
_BEFORE_FORMULA = re.compile(r"(?:^|(?<=;))(?=\s*[=+\-@])")


def table_bytes(rows: Iterable[Row], columns: Sequence[str] = ()) -> bytes:
    """A CSV file with `columns` first, then every other key in the order met. None and NaN leave a cell empty."""
    rows = list(rows)
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    # Without the byte-order mark Excel reads UTF-8 as the local code page.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def write_table(path: Path, rows: Iterable[Row], columns: Sequence[str] = ()) -> None:
    """Write `table_bytes` to a file, whole or not at all."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(table_bytes(rows, columns))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}" if math.isfinite(value) else None
    # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
    return _BEFORE_FORMULA.sub("'", value) if isinstance(value, str) else value
