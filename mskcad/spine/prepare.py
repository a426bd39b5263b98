"""From a scan to the network's input and back. Training and prediction both go through here."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mskcad.images.volume import Volume
from mskcad.spine.labels import BACKGROUND, BODY, CANAL, SAC

AIR_HU = -1024
_DENSEST_HU = 3071
_SLAB_REACH_MM = 1.1
# Stacks angled to the L5-S1 disc can be steeper than 45 degrees; this admits 57.
_MIN_AXIAL_COSINE = 0.55


@dataclass(frozen=True)
class Window:
    """A rectangle on one slice, sampled with `size_yx` pixels. Positions are from the slice's outer corner."""

    slice_index: int
    corner_yx_mm: tuple[float, float]
    pixel_yx_mm: tuple[float, float]
    size_yx: tuple[int, int]

    @classmethod
    def around(cls, slice_index: int, centre_yx_mm: Any, size_yx: tuple[int, int], pixel_mm: float) -> "Window":
        """A window with square pixels. Its corner snaps to whole pixels, so that 1 mm scans are not blurred."""
        y, x = np.round(np.asarray(centre_yx_mm) / pixel_mm - np.divide(size_yx, 2)) * pixel_mm
        return cls(slice_index, (float(y), float(x)), (pixel_mm, pixel_mm), size_yx)

    def moved(self, probabilities_cyx: NDArray[np.float32], other: "Window") -> NDArray[np.float32]:
        """This window's probabilities on a like one that lies a few pixels away. Its edge is repeated."""
        if other.corner_yx_mm == self.corner_yx_mm:
            return probabilities_cyx
        shift = np.rint(np.subtract(other.corner_yx_mm, self.corner_yx_mm) / self.pixel_yx_mm).astype(int)
        rows, columns = (np.arange(side) + step for side, step in zip(self.size_yx, shift, strict=True))
        return probabilities_cyx.take(rows, 1, mode="clip").take(columns, 2, mode="clip")


class AxialStack:
    """A volume's own most nearly axial slices: `array_zyx` runs foot to head, front to back, and right to left.

    It is a view, so writing to it changes the volume. Slices keep their plane, which leaves a tilted gantry or a stack
    angled to a disc as it was scanned, and makes the result the same for all 48 ways to store a scan.
    """

    def __init__(self, volume: Volume, intensity: Literal["hu", "grey"] = "hu") -> None:
        # Windowed pictures are black outside, and their spacing is not known.
        self._air = AIR_HU if intensity == "hu" else 0
        self._reach_mm = _SLAB_REACH_MM if intensity == "hu" else 0.0
        steps_lps = volume.ijk_to_lps[:3, 2::-1].T
        normals = np.linalg.inv(steps_lps).T
        cosines = np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)
        lengths_mm = np.linalg.norm(steps_lps, axis=1)
        z = max(range(3), key=lambda a: (cosines[a] >= _MIN_AXIAL_COSINE, round(lengths_mm[a], 1), cosines[a]))
        y, x = sorted({0, 1, 2} - {z}, key=lambda a: abs(steps_lps[a, 0]) / lengths_mm[a])
        backwards = [normals[z, 2] < 0, steps_lps[y, 1] < 0, steps_lps[x, 0] < 0]

        to_ijk = np.diag([0.0, 0, 0, 1])
        for column, axis, flipped in zip((2, 1, 0), (z, y, x), backwards, strict=True):
            to_ijk[2 - axis, column] = -1 if flipped else 1
            to_ijk[2 - axis, 3] = volume.array_kji.shape[axis] - 1 if flipped else 0
        self.array_zyx = np.flip(volume.array_kji.transpose(z, y, x), tuple(np.flatnonzero(backwards)))
        self.xyz_to_lps = volume.ijk_to_lps @ to_ijk
        self.pixel_yx_mm = lengths_mm[[y, x]]
        self.slice_mm = float(1 / np.linalg.norm(normals[z]))
        self.extent_yx_mm = self.pixel_yx_mm * self.array_zyx.shape[1:]

    def __len__(self) -> int:
        return len(self.array_zyx)

    @property
    def slab_step(self) -> int:
        """Slabs this many slices apart still overlap."""
        return 1 + int(self._reach_mm / self.slice_mm)

    def whole(self, slice_index: int, size_yx: tuple[int, int]) -> Window:
        """The whole slice, fitted into `size_yx` without changing its proportions."""
        pixel_mm = float(np.max(self.extent_yx_mm / size_yx))
        return Window.around(slice_index, self.extent_yx_mm / 2, size_yx, pixel_mm)

    def sample(self, window: Window) -> NDArray[np.float32]:
        """The window's values, with air beyond the slice's edge."""
        patch, box = self._patch(window, self._air)
        return _resample(patch.clip(AIR_HU, _DENSEST_HU), box, window.size_yx)

    def sample_slab(self, window: Window) -> NDArray[np.float32]:
        """The network's input: as `sample`, but a thin slice is averaged with its neighbours to lessen its noise."""
        index = window.slice_index
        reach = min(self.slab_step - 1, index, len(self) - 1 - index)
        layers = (replace(window, slice_index=index + step) for step in range(-reach, reach + 1))
        patches, boxes = zip(*(self._patch(layer, self._air) for layer in layers), strict=True)
        return _resample(np.clip(patches, AIR_HU, _DENSEST_HU).mean(axis=0), boxes[0], window.size_yx)

    def sample_labels(self, window: Window, outside: int = 0) -> NDArray[np.uint8]:
        """The window's labels, with smooth outlines where the slice's pixels are coarser."""
        patch, box = self._patch(window, outside)
        values = np.unique(patch)
        shares = [_resample(patch == value, box, window.size_yx) for value in values]
        labels: NDArray[np.uint8] = values[np.argmax(shares, axis=0)].astype(np.uint8)
        return labels

    def paint(self, window: Window, probabilities_cyx: NDArray[np.float32], keep_yx: NDArray[np.bool_]) -> None:
        """Write the likeliest class into the slice wherever `keep_yx` holds. Both arrays lie on the window's pixels."""
        rows, columns = np.nonzero(keep_yx)
        if not len(rows):
            return
        step = self.pixel_yx_mm / window.pixel_yx_mm
        corner = np.divide(window.corner_yx_mm, self.pixel_yx_mm)
        start = np.maximum(np.floor(corner + np.array([rows.min(), columns.min()]) / step), 0).astype(int)
        stop = np.ceil(corner + np.array([rows.max() + 1, columns.max() + 1]) / step).astype(int)
        stop = np.minimum(stop, self.array_zyx.shape[1:])
        if (stop <= start).any():
            return
        target = self.array_zyx[window.slice_index, start[0] : stop[0], start[1] : stop[1]]
        box = np.array([start - corner, stop - corner]) * step
        scores = []
        for label, channel in enumerate(probabilities_cyx):
            elsewhere = float(label == 0)
            scores.append(_resample(*_cut(np.where(keep_yx, channel, elsewhere), box, step, elsewhere), target.shape))
        target[...] = likeliest_class(np.stack(scores))

    def _patch(self, window: Window, outside: float) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        step = np.divide(window.pixel_yx_mm, self.pixel_yx_mm)
        start = np.divide(window.corner_yx_mm, self.pixel_yx_mm)
        return _cut(self.array_zyx[window.slice_index], np.array([start, start + step * window.size_yx]), step, outside)


def likeliest_class(probabilities_cyx: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Labels from probabilities. Canal and sac vote together first, so that doubt between them opens no hole."""
    background, canal, sac, body = probabilities_cyx
    labels = np.where(body > background, np.uint8(BODY), np.uint8(BACKGROUND))
    inside = canal + sac > np.maximum(background, body)
    labels[inside] = np.where(sac[inside] > canal[inside], SAC, CANAL)
    return labels


def _cut(
    image: NDArray[Any], box: NDArray[np.float64], step: NDArray[np.float64], outside: float
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The part of `image` that resampling `box` (two corners, in pixels) will read, and the box within that part."""
    margin = 2 * np.maximum(step, 1)
    start, stop = np.floor(box[0] - margin).astype(int), np.ceil(box[1] + margin).astype(int)
    patch = np.full(stop - start, outside, np.float32)
    low, high = np.clip(start, 0, image.shape), np.clip(stop, 0, image.shape)
    if (high > low).all():
        (top, left), (bottom, right) = low - start, high - start
        patch[top:bottom, left:right] = image[low[0] : high[0], low[1] : high[1]]
    return patch, box - start


def _resample(patch: NDArray[Any], box: NDArray[np.float64], size_yx: tuple[int, ...]) -> NDArray[np.float32]:
    (top, left), (bottom, right) = box
    image = Image.fromarray(patch.astype(np.float32, copy=False))
    return np.asarray(image.resize((size_yx[1], size_yx[0]), Image.Resampling.BICUBIC, (left, top, right, bottom)))
