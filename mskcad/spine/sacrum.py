"""Telling where the sacrum begins. A wrong name is worse than none, so each sign needs a second one."""

from dataclasses import dataclass

import numpy as np

from mskcad.images.volume import Volume
from mskcad.spine.bone import find_wings, side_reach_mm
from mskcad.spine.centreline import Centreline
from mskcad.spine.column import Column, Disc
from mskcad.spine.vertebrae import Spacing, Vertebra

# From L4 to the tip of the sacral canal.
_SEARCHED_MM = 200
# Where the wings may start, measured down from the L5-S1 disc. The range is no longer than a short L5.
_WINGS_FROM_MM, _WINGS_TO_MM = -3, 19
_LEAST_BEND_DEG = 10
_LONG_RIB_MM = 58


@dataclass(frozen=True)
class Sacrum:
    top_mm: float
    # The disc above it, if that can be placed; and whether it is certainly L5-S1.
    disc: Disc | None = None
    certain: bool = False
    transitional: bool = False


def find_sacrum(
    ct: Volume | None, column: Column, discs: list[Disc], spacing: Spacing, line: Centreline
) -> Sacrum | None:
    """With a CT, by its wings and a bend or taper. From labels alone, by a long taper."""
    if ct is None:
        # Slices that can hide the L5-S1 disc would make L5 pass for the top of the taper.
        disc = next((disc for disc in discs if line.slice_mm <= 4 and _tapers_below(column, disc.distance_mm)), None)
        return Sacrum(disc.distance_mm, disc, certain=True) if disc else None
    wings_mm = find_wings(ct, column, max(line.length_mm - _SEARCHED_MM, 0), line.length_mm + 30)
    if wings_mm is None:
        return None
    disc = _disc_above_wings(column, discs, spacing, wings_mm)
    top_mm = disc.distance_mm if disc else wings_mm
    if not _tapers_below(column, top_mm):
        if _bend_deg(column, wings_mm) < _LEAST_BEND_DEG:
            return None
        if _is_square_below(column, top_mm):
            return Sacrum(top_mm + 1.25 * spacing.at(top_mm), transitional=True)
    if disc:
        return Sacrum(top_mm, disc, certain=True)
    if wings_mm - _last_above(discs, wings_mm) >= 0.85 * spacing.at(wings_mm):
        return Sacrum(wings_mm - 5, Disc(wings_mm - 5))
    return Sacrum(wings_mm)


def _last_above(discs: list[Disc], distance_mm: float) -> float:
    return max((disc.distance_mm for disc in discs if disc.distance_mm < distance_mm), default=-np.inf)


def _disc_above_wings(column: Column, discs: list[Disc], spacing: Spacing, wings_mm: float) -> Disc | None:
    """A disc already found; failing that, a faint dip or the end of the bodies' label, a vertebra below the last."""
    above_mm = _last_above(discs, wings_mm)
    last_body = [Disc(column.extent_mm[1] + 3, 1.0)] if column.extent_mm else []
    further = [
        disc for disc in [*column.dips(), *last_body] if disc.distance_mm - above_mm > 0.5 * spacing.at(wings_mm)
    ]
    for candidates in (discs, further):
        fitting = [disc for disc in candidates if _WINGS_FROM_MM <= wings_mm - disc.distance_mm <= _WINGS_TO_MM]
        if fitting:
            return fitting[0] if candidates is further or len(fitting) == 1 else None
    return None


def _bend_deg(column: Column, distance_mm: float) -> float:
    """How far the canal has turned backwards over the last three vertebrae."""
    above = column.planes[column.rows(distance_mm - 100, distance_mm)]
    here = column.planes.superior[column.row(distance_mm + 10)]
    return float(np.degrees(np.arcsin(np.clip(-(above.posterior @ here).min(), -1, 1))))


def _depth_ratio(column: Column, disc_mm: float, top_mm: float, bottom_mm: float) -> float:
    """The bodies' depth on a stretch below a disc, over their depth above it; NaN if the scan cuts its start."""
    above, below = column.rows(disc_mm - 40, disc_mm), column.rows(disc_mm + top_mm, disc_mm + bottom_mm)
    depth_above_mm = np.percentile(column.depth_mm[above], 75)
    if depth_above_mm < 15 or column.cut_by_scan[below][:8].any():
        return np.nan
    return float(column.depth_mm[below].max() / depth_above_mm)


def _tapers_below(column: Column, disc_mm: float) -> bool:
    """The sacrum starts as deep as L5 and narrows steadily; below a lumbar disc, even a crushed body is followed by a
    full one. An outline that merely stops leaves no body as far down as S2."""
    first, second = (_depth_ratio(column, disc_mm, *stretch) for stretch in ((0, 14), (26, 36)))
    rest = _depth_ratio(column, disc_mm, 40, 400)
    return first > 0.75 and 0.3 < second < 0.8 and 0.25 < rest < 0.7


def _is_square_below(column: Column, disc_mm: float) -> bool:
    """Whether the winged vertebra and the next are as deep as a lumbar one, as when L5 has joined the sacrum."""
    return min(_depth_ratio(column, disc_mm, 20, 30), _depth_ratio(column, disc_mm, 36, 50)) > 0.88


def ribs_disagree(ct: Volume, column: Column, above_sacrum: list[Vertebra]) -> bool:
    """Whether the ribs show four or six lumbar vertebrae.

    Transverse processes lengthen from L1 to L3, so a process that is longer than the one below is a short twelfth rib.
    """
    reach = [side_reach_mm(ct, column, each.top_mm, each.bottom_mm) for each in above_sacrum[::-1][4:7]]
    if reach and reach[0][0] >= _LONG_RIB_MM:
        return True
    return len(reach) == 3 and reach[2][1] >= _LONG_RIB_MM and reach[1][1] < reach[0][1] < _LONG_RIB_MM
