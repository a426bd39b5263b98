"""Planes across the canal, and reading a volume on them. No volume is ever resampled as a whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from mskcad.images.volume import Volume

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def interpolate_rows(at: Floats, known_at: Floats, rows: Floats) -> Floats:
    return np.stack([np.interp(at, known_at, column) for column in rows.T], axis=-1)


def steps(start: float, stop: float, step: float) -> Floats:
    """The multiples of `step` from `start` to `stop`."""
    return np.arange(np.ceil(start / step), np.floor(stop / step) + 1) * step


@dataclass(frozen=True, eq=False)
class Planes:
    """A run of planes from head to foot. Each array has one row for each plane."""

    distance_mm: Floats
    centre_lps: Floats
    superior: Floats
    posterior: Floats

    @classmethod
    def facing(cls, distance_mm: Floats, centre_lps: Floats, superior: Floats, backwards: Floats) -> "Planes":
        """Planes whose posterior axis is as near to `backwards` as their normals allow."""
        superior = unit(superior)
        posterior = unit(backwards - superior * (backwards * superior).sum(axis=-1, keepdims=True))
        return cls(distance_mm, centre_lps, superior, posterior)

    @property
    def left(self) -> Floats:
        return np.cross(self.posterior, self.superior)

    def __len__(self) -> int:
        return len(self.distance_mm)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Planes":
        return Planes(self.distance_mm[rows], self.centre_lps[rows], self.superior[rows], self.posterior[rows])

    def at(self, distance_mm: ArrayLike) -> "Planes":
        """The planes at other distances. Past either end the line runs on straight."""
        wanted = np.atleast_1d(np.asarray(distance_mm, float))
        centre, superior, posterior = (
            interpolate_rows(wanted, self.distance_mm, rows)
            for rows in (self.centre_lps, self.superior, self.posterior)
        )
        beyond = wanted - np.clip(wanted, self.distance_mm[0], self.distance_mm[-1])
        return Planes.facing(wanted, centre - beyond[:, None] * superior, superior, posterior)

    def grid(self, volume: Volume, posterior_mm: ArrayLike, left_mm: ArrayLike) -> "Grid":
        """A rectangle of points on each plane, as indices into `volume`."""
        to_kji = np.linalg.inv(volume.ijk_to_lps)[2::-1]
        centre = (to_kji[:, :3] @ self.centre_lps.T + to_kji[:, 3:])[..., None]
        rows = centre + (to_kji[:, :3] @ self.posterior.T)[..., None] * np.atleast_1d(posterior_mm)
        columns = (to_kji[:, :3] @ self.left.T)[..., None] * np.atleast_1d(left_mm)
        return Grid(volume.array_kji, rows.astype(np.float32)[..., None] + columns.astype(np.float32)[:, :, None])


@dataclass(frozen=True, eq=False)
class Grid:
    """Points in an array. What is read has the axes (plane, posterior, left); outside, edge voxels repeat."""

    array_kji: NDArray[Any]
    points_kji: Floats

    def inside(self) -> Mask:
        inside = np.ones(self.points_kji.shape[1:], bool)
        for index, size in zip(self.points_kji, self.array_kji.shape, strict=True):
            inside &= np.abs(index - (size - 1) / 2) <= size / 2
        return inside

    def nearest(self) -> NDArray[Any]:
        indices = (
            np.clip(index + 0.5, 0, size - 1).astype(np.intp)
            for index, size in zip(self.points_kji, self.array_kji.shape, strict=True)
        )
        return self.array_kji[tuple(indices)]

    def linear(self) -> Floats:
        return ndimage.map_coordinates(self.array_kji, self.points_kji, np.float32, order=1, mode="nearest")

    def share_of(self, values: tuple[int, ...], axis: int, drift_kji: Floats) -> Floats:
        """How far each point lies within these labels, from 0 to 1. Its sum is an unbiased area.

        Between two slices across `axis`, each plane's points are interpolated along its `drift_kji`, the canal's
        movement from one slice to the next. Interpolating straight across would give a slanting canal two outlines.
        """
        order = [axis, *(other for other in range(3) if other != axis)]
        stack = self.array_kji.transpose(order)
        height, *across = self.points_kji[order]
        drift = drift_kji.T[order[1:], :, None, None].astype(np.float32)
        last = np.array(stack.shape, np.float32) - 1
        lower = np.floor(height.clip(0, max(last[0] - 1, 0)))
        slices = np.stack([lower, np.minimum(lower + 1, last[0])])
        rows, columns = ((across[i] + drift[i] * (slices - height)).clip(0, last[i + 1]) for i in (0, 1))
        box = tuple(slice(int(index.min()), int(index.max()) + 2) for index in (slices, rows, columns))
        block = is_any(stack[box], values)
        # With its slices laid end to end, the block needs two-dimensional interpolation only.
        rows += (slices - box[0].start) * block.shape[1] - box[1].start
        points = np.stack([rows, columns - box[2].start])
        pair = ndimage.map_coordinates(block.reshape(-1, block.shape[2]), points, np.float32, order=1, mode="nearest")
        return pair[0] + (height - lower).clip(0, 1) * (pair[1] - pair[0])


def is_any(labels: NDArray[Any], values: tuple[int, ...]) -> Mask:
    """`np.isin` for a few values, without its table of indices eight times the size of the labels."""
    found = labels == values[0]
    for value in values[1:]:
        found |= labels == value
    return found
