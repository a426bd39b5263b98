"""Finding the discs and vertebrae in front of the canal."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mskcad.images.volume import Volume
from mskcad.spine.centreline import Centreline
from mskcad.spine.labels import BODY
from mskcad.spine.planes import Floats, Mask, Planes, steps

# Distances in front of the canal's centre, and to its left, at which the column is read.
FRONT_MM = steps(3, 72, 1.5)
MIDLINE_MM = steps(-9, 9, 3)
_OVERRUN_MM = 40
# A disc can slope by 25 degrees against the plane across the canal, most of all at L5-S1.
_SLOPES = np.linspace(-0.48, 0.48, 9)
_CLEAR_DIP, _FAINT_DIP = 0.3, 0.04
_CLOSEST_DISCS_MM = 12
# Mid-pedicle lies this far from the disc above to the disc below.
PEDICLE_AT = 0.38


@dataclass(frozen=True, eq=False)
class Column:
    """The midline of the vertebral column, straightened. Rows are 1 mm apart, and run on past the canal's ends."""

    planes: Planes
    # The share of body at each (row, FRONT_MM), and whether that place is in the scan.
    body: Floats
    seen: Mask
    # For each row: where the bodies near it begin and end, in front of the canal's centre.
    wall_mm: Floats
    front_mm: Floats

    @property
    def distance_mm(self) -> Floats:
        return self.planes.distance_mm

    def row(self, distance_mm: float) -> int:
        return int(np.clip(round(distance_mm - self.distance_mm[0]), 0, len(self.planes) - 1))

    def across(self, values: Floats, slopes: Floats) -> Floats:
        """The mean of `values` along lines through the column's middle, as (slope, row); NaN outside the scan."""
        share = np.linspace(-0.35, 0.35, 11)
        ahead_mm = (self.front_mm - self.wall_mm)[:, None] * share
        rows = np.arange(len(self.planes))[:, None] + slopes[:, None, None] * ahead_mm
        columns = ((self.front_mm + self.wall_mm)[:, None] / 2 + ahead_mm - FRONT_MM[0]) / (FRONT_MM[1] - FRONT_MM[0])
        points = np.stack(np.broadcast_arrays(rows, columns))
        total, count = (
            ndimage.map_coordinates(field, points, np.float32, order=1).mean(axis=2)
            for field in (values * self.seen, self.seen)
        )
        return np.where(count > 0.4, total / np.maximum(count, 0.4), np.nan)


@dataclass(frozen=True)
class Disc:
    # Where its back edge lies along the centreline.
    distance_mm: float
    # How much of the body's label is missing there, from 0 to 1; 0 for a disc placed by spacing alone.
    dip: float


@dataclass(frozen=True)
class Vertebra:
    # From the middle of the disc above to the middle of the disc below, or as much of that as is outlined.
    top_mm: float
    bottom_mm: float
    # None when the pedicles lie beyond the outline.
    pedicle_mm: float | None
    cut_off: bool


def read_column(labels: Volume, line: Centreline) -> Column | None:
    """None when no body lies in front of the canal."""
    planes = line.planes.at(steps(-_OVERRUN_MM, line.length_mm + _OVERRUN_MM, 1))
    grid = planes.grid(labels, -FRONT_MM, MIDLINE_MM)
    inside = grid.inside()
    body = ((grid.nearest() == BODY) & inside).sum(axis=2) / np.maximum(inside.sum(axis=2), 1)
    usual = ndimage.gaussian_filter1d(body, 10, axis=0)
    peak = usual.max(axis=1, keepdims=True)
    known = peak[:, 0] > 0.2 * peak.max()
    if body.max() < 0.5:
        return None
    band = usual[known] >= peak[known] / 2
    wall_mm, front_mm = (
        np.interp(planes.distance_mm, planes.distance_mm[known], edge)
        for edge in (FRONT_MM[band.argmax(axis=1)], FRONT_MM[::-1][band[:, ::-1].argmax(axis=1)])
    )
    return Column(planes, body, inside.mean(axis=2) > 0.5, wall_mm, front_mm)


def find_levels(column: Column, line: Centreline) -> tuple[list[Vertebra], list[Disc]]:
    """The vertebrae from head to foot, and the discs between them."""
    fills = column.across(column.body, _SLOPES)
    solid = np.flatnonzero(np.fmax.reduce(fills) >= 0.5)
    if not len(solid):
        return [], []
    first, last = solid[[0, -1]]
    discs = _dips(column, fills, first, last)
    discs = _evenly_spaced(discs, column)
    level = np.flatnonzero(fills[len(_SLOPES) // 2] >= 0.5)
    top_mm, bottom_mm = column.distance_mm[(level if len(level) else solid)[[0, -1]]]
    return _vertebrae(discs, top_mm, bottom_mm, column), discs


def _dips(column: Column, fills: Floats, first: int, last: int) -> list[Disc]:
    """Every place where the bodies' label thins out between two fuller places, the deepest first."""
    least = np.nan_to_num(np.fmin.reduce(fills))
    least[:first] = least[last + 1 :] = 0
    least = ndimage.gaussian_filter1d(least, 1)
    rim = ndimage.grey_closing(least, 29, mode="constant")
    depth = ndimage.gaussian_filter1d(rim - least, 1)
    discs: list[Disc] = []
    rows = np.arange(len(depth))
    taken = np.zeros(len(depth), bool)
    peaks = np.flatnonzero((depth >= _FAINT_DIP) & (depth == ndimage.maximum_filter1d(depth, 7)))
    for peak in peaks[np.argsort(-depth[peaks], kind="stable")]:
        if taken[peak]:
            continue
        near = np.abs(rows - peak) <= _CLOSEST_DISCS_MM
        weight = np.nan_to_num(rim[peak] - depth[peak] / 2 - fills[:, near]).clip(0) ** 2
        if not weight.any():
            continue
        middle = np.average(rows[near], weights=weight.sum(axis=0))
        slope = np.average(_SLOPES, weights=weight.sum(axis=1))
        taken |= near | (np.abs(rows - middle) <= _CLOSEST_DISCS_MM)
        back_edge = middle - slope * (column.front_mm[peak] - column.wall_mm[peak]) / 2
        discs.append(Disc(float(column.distance_mm[0] + back_edge), float(depth[peak])))
    return discs


def _evenly_spaced(dips: list[Disc], column: Column) -> list[Disc]:
    return sorted((dip for dip in dips if dip.dip >= _CLEAR_DIP), key=lambda disc: disc.distance_mm)


def _vertebrae(discs: list[Disc], top_mm: float, bottom_mm: float, column: Column) -> list[Vertebra]:
    edges = [top_mm - 3, *(disc.distance_mm for disc in discs), bottom_mm + 3]
    heights = np.diff(edges)
    vertebrae = []
    for index, height in enumerate(heights):
        top, bottom = edges[index : index + 2]
        is_end = index in (0, len(discs))
        usual = heights[np.clip(index, 1, len(discs) - 1)] if len(discs) > 1 else 34.0
        cut_off = bool(is_end and height < 0.8 * usual)
        pedicle = top + PEDICLE_AT * height
        if not discs:
            pedicle = (top + bottom) / 2 if cut_off else pedicle
        elif cut_off:
            pedicle = top + PEDICLE_AT * usual if index else bottom - (1 - PEDICLE_AT) * usual
        vertebrae.append(Vertebra(top, bottom, pedicle if top_mm <= pedicle <= bottom_mm else None, cut_off))
    return vertebrae
