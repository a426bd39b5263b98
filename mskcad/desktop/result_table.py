"""The panel's table of results."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import qt

from mskcad.desktop.views import Cell
from mskcad.desktop.wording import WARNING

_MOST_VISIBLE_ROWS = 11


def fill(table: Any, columns: Mapping[str, Sequence[Cell]], doubtful: Collection[int]) -> None:
    """Show `columns` in a QTableWidget, less the empty ones, with the `doubtful` rows in colour."""
    columns = {heading: cells for heading, cells in columns.items() if any(cell not in (None, "") for cell in cells)}
    table.rowCount = max(map(len, columns.values()), default=0)
    table.columnCount = len(columns)
    # A heading's unit goes on a second line, to keep the columns narrow.
    table.setHorizontalHeaderLabels([heading.replace(" (", "\n(") for heading in columns])
    for column, (heading, cells) in enumerate(columns.items()):
        for row, cell in enumerate(cells):
            item = qt.QTableWidgetItem(_text(cell, heading))
            if row in doubtful:
                item.setForeground(qt.QBrush(qt.QColor(WARNING)))
            table.setItem(row, column, item)
    table.verticalHeader().visible = False
    table.verticalHeader().defaultSectionSize = rowHeight = table.fontMetrics().height() + 6
    table.resizeColumnsToContents()
    table.horizontalHeader().stretchLastSection = True
    # Three rows' worth for the headings and a scroll bar.
    table.setFixedHeight((min(table.rowCount, _MOST_VISIBLE_ROWS) + 3) * rowHeight)
    table.visible = table.rowCount > 0


def _text(cell: Cell, heading: str) -> str:
    if cell is None or isinstance(cell, str):
        return "–" if cell is None else cell
    decimals = 0 if isinstance(cell, int) or "²" in heading else 1 if "(" in heading else 2
    return f"{cell:.{decimals}f}"
