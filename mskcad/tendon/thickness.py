"""Thickness across an outline, measured from wall to wall whatever its slope and curve."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy import ndimage
from skimage.measure import find_contours

from mskcad.images.crops import bounding_box
from mskcad.images.pieces import largest_piece

STATIONS = 48
WALL_POINTS = 800
# Seen from the middle, two walls face each other if they lie over 120 degrees apart.
FACING_COSINE = -0.5
# At either end, a caliper this much shorter than the longest crosses a tip or a corner, not the tendon.
TIP_SHARE = 0.2


def _contour(mask_yx: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Points (x, y) along the longest edge. A large mask is traced on block means, which is faster and as exact."""
    block = int(np.clip(np.count_nonzero(mask_yx) / max(mask_yx.shape) / 25, 1, 8))
    padded = np.pad(mask_yx, (block, 2 * block)) * np.uint8(255)
    shares = np.asarray(Image.fromarray(padded).reduce(block))
    if shares.max() < 255:  # A stipple has no solid block.
        shares, block = np.pad(mask_yx, 1) * np.uint8(255), 1
    traced_yx = max(find_contours(shares, 127.5), key=len)[:-1]
    return np.asarray((traced_yx[:, ::-1] - 0.5) * block - 0.5)


class Walls:
    """The edge of the largest piece of a mask that is not empty. Points are (column, row) of pixel centres.

    `pixel_xy` need only have the right proportions: it decides what "across" means when pixels are not square.

    >>> band = np.pad(np.ones((10, 80), bool), 5)
    >>> Walls(band).across((40, 8)).round(1)[:, 1].tolist()
    [4.5, 14.5]
    """

    def __init__(self, mask_yx: NDArray[np.bool_], pixel_xy: tuple[float, float] = (1.0, 1.0)) -> None:
        rows, columns = bounding_box(mask_yx)
        self._mask = largest_piece(mask_yx[rows, columns])
        self._filled = np.flatnonzero(self._mask.any(axis=0))
        self._corner_xy = np.array([columns.start, rows.start])
        self._scale_xy = np.array(pixel_xy) / min(pixel_xy)
        contour_xy = _contour(self._mask)
        # The nearest point of a staircase is one of its inner corners, which would make every thickness too small.
        smooth_xy = ndimage.gaussian_filter1d(contour_xy, min(2.0, len(contour_xy) / 40), axis=0, mode="wrap")
        stride = max(1, len(smooth_xy) // WALL_POINTS)
        self._points = smooth_xy[::stride] * self._scale_xy
        # Where the image's edge or a shadow cuts the tendon off, the outline is no wall of the tendon.
        x = contour_xy[::stride, 0]
        self._is_cut = (x < x.min() + 0.5) | (x > x.max() - 0.5)

    def profile(self) -> NDArray[np.float64]:
        """Calipers from left to right, of shape (n, 2 ends, 2). There is always at least one."""
        stations = ((np.arange(STATIONS) + 0.5) / STATIONS * len(self._filled)).astype(int)
        middles = self._middles(np.unique(self._filled[stations]))
        ends, sound = self._calipers(middles)
        if not sound.any():
            sound[np.argmax(self._distances(middles).min(axis=1))] = True
        ends = ends[sound]
        ends = ends[np.argsort(ends[:, :, 0].mean(axis=1), kind="stable")]
        lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        first, last = np.flatnonzero(lengths >= TIP_SHARE * lengths.max())[[0, -1]]
        return self._to_pixels(ends[first : last + 1])

    def across(self, point_xy: ArrayLike) -> NDArray[np.float64]:
        """The two ends of the caliper that passes through, or nearest to, a point."""
        point = (np.asarray(point_xy, float) - self._corner_xy) * self._scale_xy
        starts, ends = np.moveaxis((self.profile() - self._corner_xy) * self._scale_xy, 1, 0)
        spans = ends - starts
        share = np.clip(np.sum((point - starts) * spans, axis=1) / np.maximum(np.sum(spans**2, axis=1), 1e-9), 0, 1)
        misses = point - (starts + share[:, None] * spans)
        nearest = np.argmin(np.linalg.norm(misses, axis=1))
        middle = (starts[nearest] + ends[nearest]) / 2
        wanted = middle + misses[nearest]
        if np.linalg.norm(misses[nearest]) * STATIONS > len(self._filled) * self._scale_xy[0]:
            column = np.clip(round(point[0] / self._scale_xy[0]), self._filled[0], self._filled[-1])
            (wanted,) = self._middles(np.array([column]))
        calipers, sound = self._calipers(np.array([wanted, middle]))
        # Close to a cut end, the nearest wall is the cut, and only the profile's caliper crosses the tendon.
        return self._to_pixels(calipers)[0 if sound[0] else 1]

    def _middles(self, columns: NDArray[np.intp]) -> NDArray[np.float64]:
        """In each column, the point inside that is farthest from the edge."""
        depth = np.cumsum(self._mask[:, columns], axis=0)
        shares = np.linspace(0.2, 0.8, 7)
        rows = np.stack([np.argmax(depth > share * depth[-1], axis=0) for share in shares], axis=1)
        candidates = np.stack(np.broadcast_arrays(columns[:, None], rows), axis=-1) * self._scale_xy
        clearance = self._distances(candidates.reshape(-1, 2), stride=3).min(axis=1).reshape(rows.shape)
        return np.asarray(candidates[np.arange(len(columns)), np.argmax(clearance, axis=1)])

    def _calipers(self, middles: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Join the nearest wall to the nearest one that faces it, and say which calipers truly cross the band."""
        each, probes = np.arange(len(middles)), middles
        for _ in range(3):
            distances = self._distances(probes)
            near = np.argmin(distances, axis=1)
            toward = self._points[near] - probes
            along = toward @ self._points.T - np.sum(toward * probes, axis=1, keepdims=True)
            cosine = along / (distances * distances[each, near, None] + 1e-9)
            # A slight pull toward straight across keeps the caliper of a round outline from sliding to its rim.
            far = np.argmin(distances * (1.3 + 0.3 * cosine) + 1e6 * (cosine > FACING_COSINE), axis=1)
            ends = np.stack([self._points[near], self._points[far]], axis=1)
            spans = ends[:, 1] - ends[:, 0]
            lengths = np.linalg.norm(spans, axis=1)
            across = spans / (lengths[:, None] + 1e-9)
            # Where the band tapers, a caliper lies to the thin side of its probe, so the probe steps the other way.
            miss = middles - ends.mean(axis=1)
            centring = (distances[each, far] - distances[each, near]) / 2
            probes = probes + miss + across * (centring - np.sum(miss * across, axis=1))[:, None]
        # In a corner or at a blunt end, some third stretch of wall is nearer than the caliper's own ends.
        clear = self._distances(ends.mean(axis=1)).min(axis=1) > 0.88 * lengths / 2
        return ends, clear & ~self._is_cut[near] & ~self._is_cut[far]

    def _distances(self, points: NDArray[np.float64], stride: int = 1) -> NDArray[np.float64]:
        walls = self._points[::stride]
        return np.asarray(np.sqrt((points[:, :1] - walls[:, 0]) ** 2 + (points[:, 1:] - walls[:, 1]) ** 2))

    def _to_pixels(self, ends: NDArray[np.float64]) -> NDArray[np.float64]:
        """Back on the image's grid, with each caliper's upper end first."""
        upper_first = np.take_along_axis(ends, np.argsort(ends[:, :, 1:], axis=1), axis=1)
        return np.asarray(upper_first / self._scale_xy + self._corner_xy)
