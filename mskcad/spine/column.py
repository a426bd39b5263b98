"""The vertebral column in front of the canal, straightened, and the places where its label thins out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.images.volume import Volume
from mskcad.spine.centreline import Centreline
from mskcad.spine.labels import BODY
from mskcad.spine.planes import Floats, Mask, Planes, steps

# The column is read at these distances in front of the canal's centre, and to its left.
_AHEAD_STEP_MM = 1.5
_AHEAD_MM = steps(3, 72, _AHEAD_STEP_MM)
_MIDLINE_MM = steps(-9, 9, 3)
_OVERRUN_MM = 40
# An adult's lumbar body, for a segmentation that has none.
_USUAL_WALL_MM, _USUAL_FRONT_MM = 8.0, 38.0
# A disc can slope by 25 degrees against the plane across the canal, most of all at L5-S1.
_SLOPES = np.linspace(-0.48, 0.48, 9)
_FAINTEST_DIP = 0.04
_DISC_REACH_MM = 11


@dataclass(frozen=True)
class Disc:
    # Where its back edge lies along the centreline.
    distance_mm: float
    # How much of the bodies' label is missing there, from 0 to 1.
    dip: float = 0.0


@dataclass(frozen=True, eq=False)
class Column:
    """Rows are 1 mm apart, and run on past the canal's ends."""

    planes: Planes
    # The share of body at each (row, distance ahead) near the midline, and whether that place is in the scan.
    body: Floats
    seen: Mask
    # For each row: where the bodies near it begin and end, in front of the canal's centre.
    wall_mm: Floats
    front_mm: Floats

    @classmethod
    def read(cls, labels: Volume, line: Centreline) -> "Column":
        planes = line.planes.at(steps(-_OVERRUN_MM, line.length_mm + _OVERRUN_MM, 1))
        grid = planes.grid(labels, -_AHEAD_MM, _MIDLINE_MM)
        inside = grid.inside()
        body = ((grid.nearest() == BODY) & inside).sum(axis=2) / np.maximum(inside.sum(axis=2), 1)
        wall_mm, front_mm = np.repeat([[_USUAL_WALL_MM], [_USUAL_FRONT_MM]], len(planes), axis=1)
        if body.any():
            usual = ndimage.gaussian_filter1d(body, 10, axis=0)
            peak = usual.max(axis=1)
            known = peak > 0.2 * peak.max()
            band = usual[known] >= peak[known, None] / 2
            wall_mm, front_mm = (
                np.interp(planes.distance_mm, planes.distance_mm[known], edge)
                for edge in (_AHEAD_MM[band.argmax(axis=1)], _AHEAD_MM[::-1][band[:, ::-1].argmax(axis=1)])
            )
        return cls(planes, body, inside.mean(axis=2) > 0.5, wall_mm, front_mm)

    def row(self, distance_mm: float) -> int:
        return int(np.clip(round(distance_mm - self.planes.distance_mm[0]), 0, len(self.planes) - 1))

    def rows(self, top_mm: float, bottom_mm: float) -> slice:
        return slice(self.row(top_mm), self.row(bottom_mm) + 1)

    @cached_property
    def depth_mm(self) -> Floats:
        """How much body lies in front of the canal on each row."""
        return self.body.sum(axis=1) * _AHEAD_STEP_MM

    @cached_property
    def cut_by_scan(self) -> Mask:
        """The rows on which body touches the edge of the scan."""
        return ((self.body > 0.5) & ndimage.binary_dilation(~self.seen)).any(axis=1)

    @cached_property
    def fills(self) -> Floats:
        """The share of body on lines through the column's middle, as (slope, row); NaN outside the scan."""
        off_middle_mm = (self.front_mm - self.wall_mm)[:, None] * np.linspace(-0.35, 0.35, 11)
        rows = np.arange(len(self.planes))[:, None] + _SLOPES[:, None, None] * off_middle_mm
        columns = ((self.front_mm + self.wall_mm)[:, None] / 2 + off_middle_mm - _AHEAD_MM[0]) / _AHEAD_STEP_MM
        points = np.stack(np.broadcast_arrays(rows, columns))
        total, count = (
            ndimage.map_coordinates(field, points, np.float32, order=1).mean(axis=2)
            for field in (self.body * self.seen, self.seen)
        )
        return np.where(count > 0.4, total / np.maximum(count, 0.4), np.nan)

    @cached_property
    def extent_mm(self) -> tuple[float, float] | None:
        """Where the bodies begin and end; None if there are none."""
        solid_mm = self.planes.distance_mm[self.fills[len(_SLOPES) // 2] >= 0.5]
        return (float(solid_mm[0]), float(solid_mm[-1])) if len(solid_mm) else None

    def dips(self) -> list[Disc]:
        """Every place where the label thins out between two fuller places, the deepest first."""
        least = ndimage.gaussian_filter1d(np.nan_to_num(np.fmin.reduce(self.fills)), 1)
        rim = ndimage.grey_closing(least, 29, mode="constant")
        depth = ndimage.gaussian_filter1d(rim - least, 1)
        rows = np.arange(len(depth))
        discs = []
        for peak in highest_peaks(depth, _FAINTEST_DIP, _DISC_REACH_MM):
            near = np.abs(rows - peak) <= _DISC_REACH_MM
            weight = np.nan_to_num(rim[peak] - depth[peak] / 2 - self.fills[:, near]).clip(0) ** 2
            if weight.any():
                middle = np.average(rows[near], weights=weight.sum(axis=0))
                slope = np.average(_SLOPES, weights=weight.sum(axis=1))
                back_edge = middle - slope * (self.front_mm[peak] - self.wall_mm[peak]) / 2
                discs.append(Disc(float(self.planes.distance_mm[0] + back_edge), float(depth[peak])))
        return discs


def highest_peaks(values: Floats, least: float, apart: int) -> NDArray[np.intp]:
    """The local maxima of at least `least`, the highest first, leaving out any within `apart` of a higher one."""
    peaks = np.flatnonzero((values >= least) & (values == ndimage.maximum_filter1d(values, 7)))
    kept: list[int] = []
    for peak in peaks[np.argsort(-values[peaks], kind="stable")].tolist():
        if all(abs(peak - other) > apart for other in kept):
            kept.append(peak)
    return np.array(kept, np.intp)
