"""Telling which vertebra is the first of the sacrum."""

from mskcad.images.volume import Volume
from mskcad.spine.column import Column, Vertebra


def find_sacrum(column: Column, vertebrae: list[Vertebra], ct: Volume | None) -> int | None:
    """The index of S1, whose body narrows towards the foot as no lumbar body does."""
    depth_mm = column.front_mm - column.wall_mm
    for index, vertebra in enumerate(vertebrae):
        upper, lower = column.row(vertebra.top_mm), column.row(vertebra.top_mm + 30)
        if index and not vertebra.cut_off and depth_mm[lower] < 0.75 * depth_mm[upper]:
            return index
    return None
