"""Dividing the column into vertebrae and discs.

A dip in the bodies' label marks a disc. In thick slices and in the thorax neighbouring bodies touch, so the pedicles
in the CT, fainter dips and even spacing fill in, in that order.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mskcad.spine.column import Column, Disc
from mskcad.spine.planes import Floats

CLEAR_DIP = 0.3
# Mid-pedicle lies this far from the disc above to the disc below.
_PEDICLE_AT = 0.37
# Heights as a share of the usual one. Along the canal, inside the lumbar curve, L5 has about 0.7.
_SHORTEST, _TALLEST, _TALLEST_L5 = 0.56, 1.35, 1.2
_HALF_DISC_MM = 3.0
# No disc is thicker than this, and a stack through one is no longer than twice it.
_THICKEST_DISC_MM = 16


@dataclass(frozen=True)
class Vertebra:
    # From the middle of the disc above to the middle of the disc below, or as much of that as is outlined.
    top_mm: float
    bottom_mm: float
    # None when the pedicles lie beyond the outline.
    pedicle_mm: float | None
    cut_off: bool
    # False when it is so tall that it may be two.
    is_one: bool = True


@dataclass(frozen=True, eq=False)
class Spacing:
    """The usual distance from one disc to the next, which shrinks from the lumbar spine to the neck."""

    column: Column
    places_mm: Floats
    heights_mm: Floats

    @classmethod
    def of(cls, column: Column, *landmarks_mm: Floats) -> "Spacing":
        places = np.concatenate([(marks[1:] + marks[:-1]) / 2 for marks in landmarks_mm])
        heights = np.concatenate([np.diff(marks) for marks in landmarks_mm])
        # A vertebra with its disc is about as tall as its body is deep. Other gaps have a landmark too few or too many.
        ratio = heights / np.array([_body_depth_mm(column, place) for place in places])
        plausible = (ratio > 0.65) & (ratio < 1.5) & (heights < 50)
        return cls(column, places[plausible], heights[plausible])

    def at(self, distance_mm: float) -> float:
        away_mm = np.abs(self.places_mm - distance_mm)
        near = self.heights_mm[np.argsort(away_mm)[: min(np.count_nonzero(away_mm < 130), 7)]]
        return float(np.median(near)) if len(near) else 1.08 * _body_depth_mm(self.column, distance_mm)


def _body_depth_mm(column: Column, distance_mm: float) -> float:
    """Taken a little way up the spine, since the sacrum tapers."""
    rows = column.rows(distance_mm - 50, distance_mm + 20)
    return max(float(np.median(column.front_mm[rows] - column.wall_mm[rows])), 12.0)


def find_discs(column: Column, pedicles_mm: Floats, length_mm: float) -> tuple[list[Disc], Spacing]:
    """The discs from head to foot, along a canal of `length_mm`."""
    dips = column.dips()
    clear = [dip for dip in dips if dip.dip >= CLEAR_DIP]
    spacing = Spacing.of(column, np.sort([dip.distance_mm for dip in clear]), pedicles_mm)
    discs: list[Disc] = []

    def heights_to_nearest(distance_mm: float) -> float:
        return min((abs(disc.distance_mm - distance_mm) for disc in discs), default=np.inf) / spacing.at(distance_mm)

    for disc in [*clear, *_beside_pedicles(pedicles_mm, dips, spacing)]:
        if heights_to_nearest(disc.distance_mm) >= _SHORTEST and (disc.dip or disc.distance_mm > 2 * _HALF_DISC_MM):
            discs.append(disc)
    # A faint dip can be a hole in a body, so it counts only where a disc is due.
    discs = discs or [dip for dip in dips[:1] if dip.dip >= CLEAR_DIP / 3]
    for due in ((0.68, 1.25), (1.75, 2.25), (0.68, 1.25)):
        while found := [dip for dip in dips if due[0] <= heights_to_nearest(dip.distance_mm) <= due[1]]:
            discs.append(found[0])
    discs.sort(key=lambda disc: disc.distance_mm)
    return discs or _disc_of_short_stack(column, length_mm), spacing


def _beside_pedicles(pedicles_mm: Floats, dips: list[Disc], spacing: Spacing) -> list[Disc]:
    """The disc above each pedicle, at a dip if there is one near. One pedicle alone could be any piece of bone."""
    if len(pedicles_mm) < 2:
        return []
    places = [place - _PEDICLE_AT * spacing.at(place) for place in pedicles_mm]
    return [next((dip for dip in dips if abs(dip.distance_mm - place) <= 5), Disc(place)) for place in places]


def _disc_of_short_stack(column: Column, length_mm: float) -> list[Disc]:
    """A few slices that lie within a disc, or that have a body at one end only."""
    if column.extent_mm is None:
        return [Disc(length_mm / 2, 1.0)] if length_mm <= _THICKEST_DISC_MM else []
    top_mm, bottom_mm = column.extent_mm
    above_mm, below_mm = top_mm, length_mm - bottom_mm
    if length_mm > 2 * _THICKEST_DISC_MM or max(above_mm, below_mm) < 1:
        return []
    return [Disc(max(top_mm - 4, 0) if above_mm > below_mm else min(bottom_mm + 4, length_mm), 1.0)]


def with_unseen_discs(discs: list[Disc], spacing: Spacing, *, ends_at_s1: bool) -> tuple[list[Disc], list[float]]:
    """Adds a disc wherever a gap has room for one. Also gives the lower ends of the gaps whose count is in doubt."""
    filled, doubts_mm, before = discs[:1], [], np.inf
    for upper, lower in pairwise(discs):
        heights = (lower.distance_mm - upper.distance_mm) / spacing.at((upper.distance_mm + lower.distance_mm) / 2)
        tallest = _TALLEST_L5 if ends_at_s1 and lower is discs[-1] else _TALLEST
        if (heights > tallest and not 1.7 <= heights <= 2.25) or before + heights < _TALLEST:
            doubts_mm.append(lower.distance_mm)
        places = np.linspace(upper.distance_mm, lower.distance_mm, max(int(heights + 0.4), 1) + 1)
        filled += [*map(Disc, places[1:-1].tolist()), lower]
        before = heights
    return filled, doubts_mm


def between(discs: list[Disc], column: Column, spacing: Spacing, length_mm: float) -> list[Vertebra]:
    """One vertebra above each disc and one below the last, even if it is out of view."""
    if not discs and column.extent_mm is None:
        return []
    start_mm, end_mm = column.extent_mm or (0.0, length_mm)
    edges = [start_mm - _HALF_DISC_MM, *(disc.distance_mm for disc in discs), end_mm + _HALF_DISC_MM]
    vertebrae = []
    for index, (top, bottom) in enumerate(pairwise(edges)):
        usual = spacing.at((top + bottom) / 2)
        is_end = index in (0, len(discs))
        cut_off = (is_end and bottom - top < 0.75 * usual) or column.cut_by_scan[column.rows(top + 4, bottom - 2)].any()
        if not is_end:
            pedicle = top + _PEDICLE_AT * (bottom - top)
        elif discs:
            pedicle = top + _PEDICLE_AT * usual if index else bottom - (1 - _PEDICLE_AT) * usual
        else:
            pedicle = top + (0.5 if cut_off else _PEDICLE_AT) * (bottom - top)
        in_view = start_mm <= pedicle <= end_mm and (column.extent_mm is not None or length_mm > _THICKEST_DISC_MM)
        is_one = bottom - top <= _TALLEST * usual
        vertebrae.append(Vertebra(top, bottom, pedicle if in_view else None, bool(cut_off), is_one))
    return vertebrae
