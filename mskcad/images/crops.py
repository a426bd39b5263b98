"""The filled part of a label map, which in a CT is a few percent of it. It needs only numpy."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


def bounding_box(mask: NDArray[Any]) -> tuple[slice, ...]:
    """The least box around a mask; empty for an empty mask. It is much faster than `ndimage.find_objects`."""
    filled = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
    side = slice(int(filled[0]), int(filled[-1]) + 1) if len(filled) else slice(0, 0)
    return (side, *bounding_box(np.asarray(mask[side].any(axis=0)))) if mask.ndim > 1 else (side,)


class Crop(NamedTuple):
    """Labels of the given whole shape, which are 0 outside `array_kji`. In a message it is a list of the three."""

    shape_kji: tuple[int, ...]
    start_kji: tuple[int, ...]
    array_kji: NDArray[np.uint8]

    @classmethod
    def of(cls, labels_kji: NDArray[Any]) -> "Crop":
        box = bounding_box(labels_kji)
        return cls(labels_kji.shape, tuple(side.start for side in box), labels_kji[box].astype(np.uint8))

    @classmethod
    def merged(cls, shape_kji: tuple[int, ...], masks: Iterable[tuple["Crop", int]]) -> "Crop":
        """Each mask painted with its value, in their order."""
        masks = [(mask, value) for mask, value in masks if mask.array_kji.size]
        starts = np.array([mask.start_kji for mask, _ in masks] or [(0, 0, 0)])
        stops = starts + np.array([mask.array_kji.shape for mask, _ in masks] or [(0, 0, 0)])
        array_kji, start = np.zeros(stops.max(axis=0) - starts.min(axis=0), np.uint8), starts.min(axis=0)
        for (mask, value), low, high in zip(masks, starts - start, stops - start, strict=False):
            np.copyto(array_kji[tuple(map(slice, low, high))], value, where=mask.array_kji > 0)
        return cls(shape_kji, tuple(start.tolist()), array_kji)

    def among(self, values: Iterable[int]) -> "Crop":
        """1 where the label is one of `values`."""
        mask_kji = np.zeros(self.array_kji.shape, bool)
        for value in values:
            mask_kji |= self.array_kji == value
        return self._replace(array_kji=mask_kji.view(np.uint8))

    def whole(self) -> NDArray[np.uint8]:
        labels_kji = np.zeros(self.shape_kji, np.uint8)
        labels_kji[tuple(map(slice, self.start_kji, np.add(self.start_kji, self.array_kji.shape)))] = self.array_kji
        return labels_kji
