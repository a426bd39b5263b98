"""Landmarks that the labels do not hold, read from the CT: pedicles, the sacrum's wings, and ribs."""

import numpy as np
from scipy import ndimage

from mskcad.images.volume import Volume
from mskcad.spine.column import Column, highest_peaks
from mskcad.spine.planes import Floats, Planes, steps

_STEP_MM = 2.0
# Above muscle and fat, and below the thin cortex of an old sacrum in thick slices.
_BONE_HU = 150
# Ribs are denser, and lie close to kidneys that contrast makes bright.
_RIB_HU = 220
_FORAMEN_CONTRAST_HU = 110
# Wider than any lumbar body with its spurs, and narrower than a sacrum.
_WING_REACH_MM = 42
# Clear of the facet joints.
_PROCESS_FROM_MM = 28


def find_pedicles(ct: Volume, column: Column, length_mm: float) -> Floats:
    """Where bone flanks the canal on both sides, between two foramina. Even 8 mm slices show that."""
    planes = column.planes[column.rows(0, length_mm)]
    sides = []
    for sign in (1, -1):
        grid = planes.grid(ct, steps(-6, 0, 1.5), sign * steps(7, 24, 1.5))
        # Dense bone counts for less, so that a facet's cortex does not outweigh a whole pedicle.
        density = np.interp(grid.linear(), (-50, 350, 900), (-50, 350, 570))
        sides.append(np.where(grid.inside(), density, np.nan).mean(axis=1).max(axis=1))
    flank = np.minimum(*sides)
    seen = np.isfinite(flank)
    if not seen.any():
        return np.empty(0)
    flank = ndimage.gaussian_filter1d(np.interp(planes.distance_mm, planes.distance_mm[seen], flank[seen]), 2)
    rise = flank - ndimage.grey_opening(flank, 33, mode="nearest")
    middles = []
    for peak in highest_peaks(ndimage.gaussian_filter1d(rise, 2), _FORAMEN_CONTRAST_HU, 13):
        hills, _ = ndimage.label(rise >= rise[peak] / 2)
        middles.append(planes.distance_mm[hills == hills[peak]].mean())
    return np.unique(middles)


def find_wings(ct: Volume, column: Column, top_mm: float, bottom_mm: float) -> float | None:
    """Where, from head to foot, bone first runs unbroken from a body far out to both sides.

    The search is well in front of the bodies' back wall, so that it passes the transverse processes. A lumbar body
    has only the psoas beside it there.
    """
    planes = column.planes.at(steps(top_mm, bottom_mm, _STEP_MM))
    wall_mm = np.median(column.wall_mm[column.rows(top_mm, bottom_mm)])
    left_mm = steps(-_WING_REACH_MM, _WING_REACH_MM, _STEP_MM)
    pieces, _ = ndimage.label(_smoothed(ct, planes, -wall_mm - steps(12, 30, _STEP_MM), left_mm) >= _BONE_HU)
    onsets = []
    for side in (slice(len(left_mm) // 2, None), slice(len(left_mm) // 2, None, -1)):
        outwards = pieces[:, :, side]
        joined = np.isin(outwards[:, :, -1], outwards[:, :, 0]) & (outwards[:, :, -1] > 0)
        if not joined.any():
            return None
        onsets.append(planes.distance_mm[joined.any(axis=1).argmax()])
    return float(max(onsets))


def side_reach_mm(ct: Volume, column: Column, top_mm: float, bottom_mm: float) -> tuple[float, float]:
    """How far from the canal a vertebra's rib or transverse process reaches, on the shorter and the longer side."""
    planes = column.planes.at(steps(top_mm - 10, bottom_mm + 30, _STEP_MM))
    posterior_mm, out_mm = steps(-6, 44, _STEP_MM), steps(_PROCESS_FROM_MM, 70, _STEP_MM)
    reach = []
    for sign in (1, -1):
        pieces, _ = ndimage.label(_smoothed(ct, planes, posterior_mm, sign * out_mm) >= _RIB_HU, np.ones((3, 3, 3)))
        longest = float(_PROCESS_FROM_MM)
        for number, box in enumerate(ndimage.find_objects(pieces), start=1):
            # Ribs slope down past the next vertebra, so each is counted where it starts.
            starts = (pieces[:, :, :3] == number).any(axis=(1, 2))
            if starts.any() and top_mm <= planes.distance_mm[starts].mean() < bottom_mm:
                longest = max(longest, float(out_mm[box[2].stop - 1]))
        reach.append(longest)
    return min(reach), max(reach)


def _smoothed(ct: Volume, planes: Planes, posterior_mm: Floats, left_mm: Floats) -> Floats:
    """Blurred just enough that noise builds no bridges."""
    grid = planes.grid(ct, posterior_mm, left_mm)
    return ndimage.gaussian_filter(np.where(grid.inside(), grid.linear().clip(-100, 700), 0), 0.55)
