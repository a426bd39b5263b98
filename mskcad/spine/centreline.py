"""The canal's centreline: a smooth curve through its centroids, with a plane across it at each millimetre."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from mskcad.errors import InputRefused
from mskcad.images.volume import Volume
from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.spine.planes import Floats, Mask, Planes, interpolate_rows, is_any, steps, unit

WHOLE_CANAL = (CANAL, SAC)
# Long enough that a disc bulge hardly turns the planes, short enough to follow the lumbosacral bend.
SMOOTHING_MM = 9.0
# Less canal than this does not show its direction.
SHORTEST_MM = 12.0
# Joins neighbours within a plane only.
IN_PLANE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))

_VOXELS_AT_ONCE = 2**19
_JUMP_MM = 8.0


@dataclass(frozen=True, eq=False)
class Centreline:
    planes: Planes
    # The array axis that runs most nearly from head to foot. "Slices" lie across it.
    axis: int
    slice_mm: float
    # Which slices hold any canal or sac, any sac, and any canal outside the sac.
    slices_with_canal: Mask
    slices_with_sac: Mask
    slices_with_rim: Mask
    # True when the planes are the scan's own slices, because the canal is too short to show its direction.
    is_short: bool
    # How much canal lies off this line, as a share of what lies on it.
    stray_share: float

    @property
    def length_mm(self) -> float:
        return float(self.planes.distance_mm[-1])


def find_centreline(labels: Volume) -> Centreline:
    """Follow the canal through the slices, past stray pieces and across gaps."""
    normals = np.linalg.inv(labels.ijk_to_lps)[2::-1, :3]
    axis = int(np.argmax(np.abs(unit(normals)[:, 2])))
    slice_mm = float(1 / np.linalg.norm(normals[axis]))
    upwards = unit(normals[axis]) * np.sign(normals[axis, 2])

    centroids_kji, voxels, with_sac, with_rim = _largest_pieces(labels, axis)
    if not len(voxels):
        raise InputRefused("The labels hold neither a spinal canal nor a dural sac, so there is nothing to measure.")
    points = centroids_kji[:, ::-1] @ labels.ijk_to_lps[:3, :3].T + labels.ijk_to_lps[:3, 3]
    kept = _follow(points, upwards, voxels)
    slices = np.rint(centroids_kji[kept, axis]).astype(int)
    stray_share = float(voxels.sum() / voxels[kept].sum() - 1)
    on_line = np.zeros(len(with_sac), bool)
    on_line[slices.min() : slices.max() + 1] = True
    kept = kept[_without_thin_ends(slices, voxels[kept], len(on_line), slice_mm)]
    slices = np.rint(centroids_kji[kept, axis]).astype(int)
    is_short = bool(np.ptp(slices) * slice_mm < SHORTEST_MM)
    planes = _smooth_line(points[kept], voxels[kept], upwards, is_short)
    return Centreline(
        planes=_facing_bodies(planes, labels),
        axis=axis,
        slice_mm=slice_mm,
        slices_with_canal=on_line & (with_sac | with_rim),
        slices_with_sac=on_line & with_sac,
        slices_with_rim=on_line & with_rim,
        is_short=is_short,
        stray_share=stray_share,
    )


def _largest_pieces(labels: Volume, axis: int) -> tuple[Floats, Floats, Mask, Mask]:
    """The centroid and size of each slice's largest piece of canal; and which slices hold sac, and rim."""
    order = [axis, *(other for other in range(3) if other != axis)]
    stack = labels.array_kji.transpose(order)
    stride = np.maximum(1.25 // labels.spacing_ijk_mm[::-1][order[1:]], 1).astype(int)
    shadow = stack.max(axis=0) > 0
    corner = np.array([shadow.any(axis=1).argmax(), shadow.any(axis=0).argmax()])
    stack = stack[:, *_box(shadow)][:, :: stride[0], :: stride[1]]

    with_sac, with_rim = np.zeros((2, len(stack)), bool)
    centroids, sizes = [np.empty((0, 3))], [np.empty(0)]
    count = max(_VOXELS_AT_ONCE // max(stack[0].size, 1), 1)
    for start in range(0, len(stack), count):
        block = np.ascontiguousarray(stack[start : start + count])
        with_sac[start : start + count] = (block == SAC).any(axis=(1, 2))
        with_rim[start : start + count] = (block == CANAL).any(axis=(1, 2))
        canal = is_any(block, WHOLE_CANAL)
        if not canal.any():
            continue
        rows, columns = _box(canal.any(axis=0))
        pieces, _ = ndimage.label(canal[:, rows, columns], IN_PLANE)
        where = np.nonzero(pieces)
        piece = pieces[where] - 1
        size = np.bincount(piece)
        centroid = np.stack([np.bincount(piece, index) / size for index in where], axis=1)
        by_size = np.argsort(-size, kind="stable")
        largest = by_size[np.unique(np.rint(centroid[by_size, 0]), return_index=True)[1]]
        centroids.append(centroid[largest] + (start, rows.start, columns.start))
        sizes.append(size[largest].astype(float))
    in_stack = np.concatenate(centroids) * (1, *stride) + (0, *corner)
    return in_stack[:, np.argsort(order)], np.concatenate(sizes), with_sac, with_rim


def _box(mask: ArrayLike) -> tuple[slice, ...]:
    return (ndimage.find_objects(np.asarray(mask, np.uint8)) or [(slice(0, 0), slice(0, 0))])[0]


def _follow(points_lps: Floats, upwards: Floats, voxels: Floats) -> NDArray[np.intp]:
    """The points that form the canal, from head to foot: the largest unbroken run, and those that continue it."""
    order = np.argsort(-points_lps @ upwards)

    def continues(first: NDArray[np.intp], second: NDArray[np.intp], slope: float) -> Mask:
        step = points_lps[second] - points_lps[first]
        along = np.abs(step @ upwards)
        return np.linalg.norm(np.cross(step, upwards), axis=-1) <= _JUMP_MM + slope * np.minimum(along, 40)

    gaps_mm = -np.diff(points_lps[order] @ upwards)
    runs = np.split(order, np.flatnonzero(~continues(order[:-1], order[1:], 1.5) | (gaps_mm > SHORTEST_MM)) + 1)
    largest = int(np.argmax([voxels[run].sum() for run in runs]))
    kept = runs[largest]
    usual = np.median(voxels[kept])
    for run in runs[largest + 1 :]:
        if np.median(voxels[run]) > usual / 4 and continues(kept[-1], run[0], 0.7):
            kept = np.concatenate([kept, run])
    for run in runs[:largest][::-1]:
        if np.median(voxels[run]) > usual / 4 and continues(kept[0], run[-1], 0.7):
            kept = np.concatenate([run, kept])
    return kept


def _without_thin_ends(slices: NDArray[np.int_], voxels: Floats, slice_count: int, slice_mm: float) -> slice:
    """Where an outline ends inside the scan, its last slices hold part of the canal, and their centroids lie off it."""

    def thin(slices: NDArray[np.int_], voxels: Floats) -> int:
        depth_mm = np.abs(slices - slices[0]) * slice_mm
        if slices[0] in (0, slice_count - 1) or depth_mm[-1] < 40:
            return 0
        return int(np.argmax(voxels >= 0.9 * np.median(voxels[depth_mm <= 30])))

    return slice(thin(slices, voxels), len(slices) - thin(slices[::-1], voxels[::-1]))


def _smooth_line(points_lps: Floats, voxels: Floats, upwards: Floats, is_short: bool) -> Planes:
    along_mm = (points_lps[0] - points_lps) @ upwards
    backwards = np.array([0.0, 1.0, 0.0])
    if is_short:
        return Planes.facing(along_mm, points_lps, np.tile(upwards, (len(along_mm), 1)), backwards)
    # The first pass runs along the scan; the second along the first's curve, so that tilt changes nothing.
    for _ in range(2):
        even_mm = np.linspace(0, along_mm[-1], round(along_mm[-1] / 2) + 1)
        centres, downwards = _local_lines(even_mm, along_mm, np.column_stack([points_lps, voxels]))
        distance_mm = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(centres, axis=0), axis=1))])
        along_mm = np.interp(along_mm, even_mm, distance_mm)
    return Planes.facing(distance_mm, centres, -downwards, backwards)


def _local_lines(at_mm: Floats, along_mm: Floats, points_and_sizes: Floats) -> tuple[Floats, Floats]:
    """Position and slope of a straight line fitted around each place. Unlike a blur, it is unbiased at the ends."""
    # Even steps bridge gaps, and average thin slices down so that the table of weights stays small.
    fine = interpolate_rows(np.linspace(0, at_mm[-1], 4 * len(at_mm) - 3), along_mm, points_and_sizes)
    even = np.concatenate([fine[:1], ndimage.uniform_filter1d(fine, 5, axis=0)[4:-4:4], fine[-1:]])
    points, sizes = even[:, :3], even[:, 3]
    # A bulge pushes the centroid off the canal's course, so narrowed slices count for little.
    trust = np.clip(sizes / ndimage.percentile_filter(sizes, 60, 31, mode="reflect"), 0.4, 1) ** 4
    offset = at_mm - at_mm[:, None]
    weight = trust * np.exp(-0.5 * np.minimum((offset / SMOOTHING_MM) ** 2, 100))
    weight /= weight.sum(axis=1, keepdims=True)
    mean = (weight * offset).sum(axis=1, keepdims=True)
    lever = weight * (offset - mean)
    slope = lever @ points / (lever * offset).sum(axis=1, keepdims=True)
    return weight @ points - mean * slope, slope


def _facing_bodies(planes: Planes, labels: Volume) -> Planes:
    """Turn each plane so that its AP axis runs through the body: in scoliosis, or a patient who lies askew."""
    probes = planes.at(np.linspace(0, planes.distance_mm[-1], round(planes.distance_mm[-1] / 4) + 1))
    offsets = steps(-48, 48, 2)
    radius = np.hypot(offsets[:, None], offsets)
    grid = probes.grid(labels, offsets, offsets)
    body = (grid.nearest() == BODY) & grid.inside() & (radius <= 48)
    away = (
        -(body.sum(axis=2) @ offsets)[:, None] * probes.posterior - (body.sum(axis=1) @ offsets)[:, None] * probes.left
    )
    # Where no body is near, the patient's own axis wins.
    away = ndimage.gaussian_filter1d(away, 4, axis=0, mode="nearest", truncate=8) + 1e-3 * probes.posterior
    backwards = interpolate_rows(planes.distance_mm, probes.distance_mm, unit(away))
    return replace(
        planes, posterior=Planes.facing(planes.distance_mm, planes.centre_lps, planes.superior, backwards).posterior
    )
