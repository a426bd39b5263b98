"""Tissue texture, made from noise or lifted from real scans of other body parts."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.datasets.shoulder.fields import Field, chance, log_uniform, noise

Pattern = Literal["streaks", "dots", "septa", "fibres", "grain"]
TILE_PX = 192
TILE_PIXEL_MM = 0.16
TILES_PER_PATTERN = 100
# A scan is taken to be this deep and wide; the scale is varied anyway.
SCAN_YX_MM = (30, 38)


@dataclass(frozen=True, eq=False)
class Texture:
    """Relative echo, about 1 on average, to be laid along any curved coordinates."""

    values: Field
    pixel_yx_mm: tuple[float, float]
    start_yx: tuple[float, float]

    def at(self, down_mm: Field, along_mm: Field) -> Field:
        """Bilinear samples; the texture repeats in mirror image."""
        (rows, row_share), (columns, column_share) = (
            _folded(position / float(pixel) + float(start), size)
            for position, pixel, start, size in zip(
                (down_mm, along_mm), self.pixel_yx_mm, self.start_yx, self.values.shape, strict=True
            )
        )
        # By hand, since this is the simulator's inner loop and scipy's map_coordinates takes three times as long.
        flat, index = self.values.ravel(), rows * self.values.shape[1] + columns
        upper, lower = (
            (1 - column_share) * flat.take(i) + column_share * flat.take(i + 1)
            for i in (index, index + self.values.shape[1])
        )
        return np.asarray(upper + row_share * (lower - upper))


def _folded(position: Field, size: int) -> tuple[NDArray[np.int32], Field]:
    period = 2 * (size - 1.01)
    folded = np.abs(position - period * np.rint(position / period))
    whole = np.floor(folded)
    return whole.astype(np.int32), folded - whole


class Textures:
    """Draws textures for one image. Each is lifted from one of `scans` (n, rows, columns) with chance `real_share`."""

    def __init__(self, rng: np.random.Generator, scans: NDArray[np.uint8] | None, real_share: float) -> None:
        self._rng = rng
        self._scans = scans if scans is not None else np.empty((0, 1, 1), np.uint8)
        self._real_share = real_share if len(self._scans) else 0.0

    def wants_real(self) -> bool:
        return chance(self._rng, self._real_share)

    def tissue(self, *patterns: Pattern) -> Texture:
        """A patch of real tissue, or one of the patterns."""
        return self._patch() if self.wants_real() else self.made(*patterns)

    def made(self, *patterns: Pattern) -> Texture:
        rng = self._rng
        tile = _tile(patterns[rng.integers(len(patterns))], int(rng.integers(TILES_PER_PATTERN)))
        pixel_mm = TILE_PIXEL_MM * log_uniform(rng, 0.75, 1.4)
        return Texture(tile, (pixel_mm, pixel_mm), (rng.uniform(0, 2 * TILE_PX), rng.uniform(0, 2 * TILE_PX)))

    def whole_scan(self, depth_mm: float) -> Texture:
        """A real scan from its skin down, with its own layers and shadows, at least `depth_mm` deep."""
        scan = self._lit_rows()
        down_mm, along_mm = self._pixel_yx_mm()
        down_mm = max(down_mm, depth_mm / len(scan))
        mean = scan[: max(4, round(depth_mm / down_mm))].mean() + 1
        return Texture(scan / mean, (down_mm, along_mm), (0, scan.shape[1] * self._rng.uniform(0.3, 0.7)))

    def _patch(self) -> Texture:
        """A band of a real scan, with its broad light and shade divided out."""
        scan = self._lit_rows()
        height = max(8, round(len(scan) * self._rng.uniform(0.35, 0.9)))
        first = self._rng.integers(len(scan) - height + 1)
        band = scan[first : first + height] + 6
        flat = band / ndimage.uniform_filter(band, int(self._rng.integers(9, 45)))
        return Texture(
            np.minimum(flat, 4), self._pixel_yx_mm(), (self._rng.uniform(0, height), self._rng.uniform(0, 400))
        )

    def _lit_rows(self) -> Field:
        scan = self._scans[self._rng.integers(len(self._scans))]
        level = scan.mean(axis=1)
        last = np.flatnonzero(level >= 0.35 * np.percentile(level, 90))[-1]
        # A sliver of black border would become a bar where the texture is mirrored.
        margin = scan.shape[1] // 20 + 1
        return scan[: max(last, len(scan) // 4), margin:-margin].astype(np.float32)

    def _pixel_yx_mm(self) -> tuple[float, float]:
        zoom = log_uniform(self._rng, 0.45, 1.1)
        rows, columns = self._scans.shape[1:]
        return zoom * SCAN_YX_MM[0] / rows * self._rng.uniform(0.75, 1.1), zoom * SCAN_YX_MM[1] / columns


@cache
def _tile(pattern: Pattern, index: int) -> Field:
    rng = np.random.default_rng([get_args(Pattern).index(pattern), index])

    def field(down_mm: float, along_mm: float) -> Field:
        side_mm = TILE_PX * TILE_PIXEL_MM
        return noise(rng, (TILE_PX, TILE_PX), (side_mm / down_mm, side_mm / along_mm))

    if pattern == "septa":
        # The zero crossings of a smooth field join up like the walls of fat lobules and muscle bundles.
        down_mm = rng.uniform(1, 3)
        walls = field(down_mm, down_mm * rng.uniform(2, 8)) + 0.12 * field(0.4, 1)
        bright = np.exp(-np.minimum((walls * down_mm / rng.uniform(0.2, 0.4)) ** 2, 30)) * np.clip(
            field(1.5, 3) + 0.5, 0, 2
        )
        tile = 1 + rng.uniform(0.6, 2) * bright
    elif pattern in ("streaks", "dots"):
        along_mm = rng.uniform(2.5, 10) if pattern == "streaks" else rng.uniform(0.7, 2.2)
        bright = field(rng.uniform(0.25, 0.6), along_mm) + 0.5 * field(0.4, 1) + 0.4 * field(2, 5)
        tile = 1 + rng.uniform(0.5, 1.8) * np.maximum(bright - rng.uniform(0, 1), 0)
    else:
        along_mm = rng.uniform(1.5, 6) if pattern == "fibres" else rng.uniform(0.5, 1.5)
        tile = np.exp(rng.uniform(0.1, 0.28) * field(rng.uniform(0.2, 0.5), along_mm))
    tile = tile * np.exp(rng.uniform(0.05, 0.2) * field(rng.uniform(0.4, 1.2), rng.uniform(1, 3)))
    return np.asarray(tile / tile.mean(), np.float32)
