"""A small picture of the loss. Slicer's own plots would change the layout under someone who is labelling."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import qt

from mskcad.desktop.wording import QUIET

_WIDTH, _HEIGHT, _MARGIN = 380, 90, 14
_BLUE = "#3b8fd9"


def loss_curve(points: Sequence[tuple[float, float]]) -> Any:
    """A pixmap of (share of the run, loss) pairs."""
    points = [next(same) for _, same in groupby(points, lambda point: point[1])]  # Each is told until the next.
    highest = max(loss for _, loss in points) or 1
    pixmap = qt.QPixmap(_WIDTH, _HEIGHT)
    pixmap.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter()
    painter.begin(pixmap)
    painter.setPen(qt.QColor(QUIET))
    painter.drawRect(0, 0, _WIDTH - 1, _HEIGHT - 1)
    painter.drawText(_WIDTH - 90, _MARGIN + 2, f"Loss {points[-1][1]:.3g}")
    painter.setPen(qt.QColor(_BLUE))
    places = [
        (round(share * _WIDTH), round(_HEIGHT - 2 - loss / highest * (_HEIGHT - _MARGIN))) for share, loss in points
    ]
    for start, end in pairwise(places):
        painter.drawLine(*start, *end)
    painter.end()
    return pixmap
