"""Areas and diameters on planes across the canal."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mskcad.images.volume import Volume
from mskcad.spine.centreline import IN_PLANE, WHOLE_CANAL, Centreline
from mskcad.spine.labels import BODY, SAC
from mskcad.spine.planes import Floats, Grid, Mask, Planes, is_any, steps

_PLANES_AT_ONCE = 16
_REACH_MM = 30.0
# The sac can fill the canal for this long, at a pedicle or a bulge.
_FILLED_MM = 20.0


@dataclass(frozen=True, eq=False)
class Shapes:
    """One structure's cut on each plane; NaN where it is missing or cut off.

    A diameter has the axes (plane, end, (posterior, left)), in millimetres from the plane's centre.
    """

    area_mm2: Floats
    ap_ends_mm: Floats
    transverse_ends_mm: Floats

    @classmethod
    def missing(cls, count: int) -> "Shapes":
        return cls(np.full(count, np.nan), np.full((count, 2, 2), np.nan), np.full((count, 2, 2), np.nan))

    @property
    def ap_mm(self) -> Floats:
        return self.ap_ends_mm[:, 1, 0] - self.ap_ends_mm[:, 0, 0]

    @property
    def transverse_mm(self) -> Floats:
        return self.transverse_ends_mm[:, 1, 1] - self.transverse_ends_mm[:, 0, 1]

    def fill(self, rows: slice, other: "Shapes", whole: Mask) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows][whole] = theirs[whole]


def cut_canal(labels: Volume, line: Centreline, planes: Planes, *, step_mm: float) -> tuple[Shapes, Shapes]:
    """The whole canal and the dural sac, read on a grid of `step_mm`."""
    canal, sac = Shapes.missing(len(planes)), Shapes.missing(len(planes))
    structures: list[tuple[Shapes, tuple[int, ...], Mask]] = []
    structures += [(canal, WHOLE_CANAL, _slices_with_wall(line))] if line.slices_with_rim.any() else []
    structures += [(sac, (SAC,), line.slices_with_sac)] if line.slices_with_sac.any() else []
    coarse_mm = steps(-_REACH_MM, _REACH_MM, 2)
    margin_mm = 2 + max(pixel_size_mm(labels, line), line.slice_mm / 2)
    drift_kji = _drift_kji(labels, line, planes)
    for start in range(0, len(planes), _PLANES_AT_ONCE):
        rows = slice(start, start + _PLANES_AT_ONCE)
        coarse = planes[rows].grid(labels, coarse_mm, coarse_mm).nearest()
        for shapes, values, outlined in structures:
            shadow = is_any(coarse, values).max(axis=0)
            shadow[len(coarse_mm) // 2, len(coarse_mm) // 2] = True
            posterior_mm, left_mm = (
                steps(hits[0] - margin_mm, hits[-1] + margin_mm, step_mm)
                for hits in (coarse_mm[shadow.any(axis=1)], coarse_mm[shadow.any(axis=0)])
            )
            grid = _within_slices(planes[rows].grid(labels, posterior_mm, left_mm), line.axis, outlined)
            share = _largest_piece(grid.share_of(values, line.axis, drift_kji[rows]))
            whole = _is_whole(share, grid) & _is_outlined(share, grid, line.axis, outlined)
            shapes.fill(rows, _shapes(share, posterior_mm, left_mm, pixel_size_mm(labels, line)), whole)
    return canal, sac


def cut_body(labels: Volume, line: Centreline, planes: Planes, wanted: Mask) -> Shapes:
    """A strip through the middle of the vertebral body, for its AP diameter, on the planes that are `wanted`."""
    body = Shapes.missing(len(planes))
    posterior_mm, left_mm = steps(-75, 0, 0.5), steps(-9, 9, 1)
    drift_kji = _drift_kji(labels, line, planes)
    for index in np.flatnonzero(wanted):
        rows = slice(index, index + 1)
        grid = planes[rows].grid(labels, posterior_mm, left_mm)
        share = _largest_piece(grid.share_of((BODY,), line.axis, drift_kji[rows]))
        body.fill(rows, _shapes(share, posterior_mm, left_mm, pixel_size_mm(labels, line)), _is_whole(share, grid))
    return body


def _slices_with_wall(line: Centreline) -> Mask:
    """Where the canal itself is outlined. A long stretch of sac alone says nothing about the canal around it."""
    stretches, _ = ndimage.label(line.slices_with_canal & ~line.slices_with_rim)
    is_long = np.bincount(stretches) * line.slice_mm > _FILLED_MM
    return line.slices_with_rim | (line.slices_with_canal & ~is_long[stretches])


def pixel_size_mm(labels: Volume, line: Centreline) -> float:
    """The longer side of a voxel within a slice."""
    return float(np.delete(labels.spacing_ijk_mm[::-1], line.axis).max())


def _drift_kji(labels: Volume, line: Centreline, planes: Planes) -> Floats:
    direction_kji = planes.superior @ np.linalg.inv(labels.ijk_to_lps)[2::-1, :3].T
    rise = direction_kji[:, line.axis, None]
    # Deep in the sacrum the canal runs almost within a slice.
    return direction_kji / np.copysign(np.maximum(np.abs(rise), 0.4 / line.slice_mm), rise)


def _within_slices(grid: Grid, axis: int, outlined: Mask) -> Grid:
    """The same points, in an array that ends where the outline does."""
    first, last = np.flatnonzero(outlined)[[0, -1]]
    grid.points_kji[axis] -= first
    return Grid(grid.array_kji[(slice(None),) * axis + (slice(first, last + 1),)], grid.points_kji)


def _largest_piece(share: Floats) -> Floats:
    pieces, _ = ndimage.label(share > 0.02, IN_PLANE)
    sizes = np.bincount(pieces.ravel(), share.ravel())
    sizes[0] = 0
    size_here = sizes[pieces]
    return share * (size_here == size_here.max(axis=(1, 2), keepdims=True))


def _is_whole(share: Floats, grid: Grid) -> Mask:
    """Whether there is a shape, and all of it lies in the scan."""
    core = share >= 0.5
    return core.max(axis=(1, 2)) & ~(core & ~grid.inside()).max(axis=(1, 2))


def _is_outlined(share: Floats, grid: Grid, axis: int, outlined: Mask) -> Mask:
    """Whether each slice under a shape has an outline. A skipped slice would read as a narrowing."""
    skipped = ~np.trim_zeros(outlined)
    if not skipped.any():
        return np.ones(len(share), bool)
    nearness = np.interp(grid.points_kji[axis], np.arange(len(skipped)), skipped)
    return ~((share > 0.02) & (nearness > 0.05)).any(axis=(1, 2))


def _shapes(share: Floats, posterior_mm: Floats, left_mm: Floats, voxel_mm: float) -> Shapes:
    cell_mm2 = (posterior_mm[1] - posterior_mm[0]) * (left_mm[1] - left_mm[0])
    ap = _diameter(share, posterior_mm, left_mm, voxel_mm, widest=False)
    transverse = _diameter(share.swapaxes(1, 2), left_mm, posterior_mm, voxel_mm, widest=True)
    return Shapes(share.sum(axis=(1, 2)) * cell_mm2, ap, transverse[..., ::-1])


def _diameter(share: Floats, along_mm: Floats, across_mm: Floats, voxel_mm: float, *, widest: bool) -> Floats:
    """The ends, as (along, across), of the chord along axis 1 through the centroid, or of the longest such chord.

    One chord through voxels can be a whole voxel out, so the whole outline refines it. That may move it by less than
    half a voxel: a notch or a corner is still measured where it is.
    """
    filled = np.minimum(np.maximum.accumulate(share, axis=1), np.maximum.accumulate(share[:, ::-1], axis=1)[:, ::-1])
    total = filled.sum(axis=1) + 1e-9
    chords = total * (along_mm[1] - along_mm[0])
    longest = chords.max(axis=1, keepdims=True)
    pull = np.maximum(chords - longest + voxel_mm, 0) ** 2 if widest else total
    place = pull @ across_mm / pull.sum(axis=1)
    offset_mm = across_mm - place[:, None]
    # The shortest chords, at the outline's sides, are mostly blur.
    everywhere = np.minimum(chords / longest, 0.5) ** 2
    nearby = everywhere * np.exp(-0.5 * (offset_mm / max(1.5 * voxel_mm**0.5, across_mm[1] - across_mm[0])) ** 2)
    local = _fitted_chord(chords, offset_mm, nearby)
    length = local + np.clip(_fitted_chord(chords, offset_mm, everywhere) - local, -0.4 * voxel_mm, 0.4 * voxel_mm)
    middle = (nearby * (along_mm @ filled)).sum(axis=1) / (nearby * total).sum(axis=1)
    return np.stack([middle[:, None] + length * (-0.5, 0.5), np.repeat(place[:, None], 2, axis=1)], axis=-1)


def _fitted_chord(chords: Floats, offset_mm: Floats, weight: Floats) -> Floats:
    """The chord at offset 0, from a parabola through the chords' squares, which is exact for an ellipse."""
    powers = np.stack([np.ones_like(offset_mm), offset_mm, offset_mm**2], axis=1)
    weighted = weight[:, None] * powers
    fit = np.linalg.solve(weighted @ powers.swapaxes(1, 2) + 1e-9 * np.eye(3), weighted @ chords[..., None] ** 2)
    return np.sqrt(np.maximum(fit[:, 0], 0))
