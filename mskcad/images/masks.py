"""Outlines as drawing programs and Slicer save them. It needs only numpy."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mskcad.errors import InputRefused

# In the order of painting: the sac lies inside the canal. The values are those of `mskcad.spine.labels`.
_SPINE_WORDS = {3: r"bod(y|ies)", 1: r"canal", 2: r"sac|thecal|dural"}
_TENDON_WORDS = r"tendon|supraspinatus"
_HIGHEST_INDEX = 32


def spine_label_of(segment_name: str) -> int | None:
    """The label that a segment's name stands for.

    >>> spine_label_of("Dural sac"), spine_label_of("sacrum")
    (2, None)
    """
    return next((label for label, words in _SPINE_WORDS.items() if _mentions(segment_name, words)), None)


def spine_labels_from_segments(array_kji: NDArray[Any], fields: Mapping[str, str], name: str) -> NDArray[np.uint8]:
    """Flatten a `.seg.nrrd` by its segments' names: their values and order mean nothing."""
    segments = _segments(array_kji, fields)
    if not any(spine_label_of(title) for title, _, _ in segments):
        raise InputRefused(
            f"No segment of {name} is named 'spinal canal', 'dural sac' or 'vertebral body': {_titles(segments)}."
        )
    labels = np.zeros(array_kji.shape[:3], np.uint8)
    for label in _SPINE_WORDS:
        for title, layer, value in segments:
            if spine_label_of(title) == label:
                labels[layer == value] = label
    return labels


def tendon_mask_from_segments(array_kji: NDArray[Any], fields: Mapping[str, str], name: str) -> NDArray[np.bool_]:
    """A `.seg.nrrd`'s only segment, or those that are named as the tendon."""
    segments = _segments(array_kji, fields)
    chosen = [one for one in segments if len(segments) == 1 or _mentions(one[0], _TENDON_WORDS)]
    if not chosen:
        raise InputRefused(f"{name} has several segments, and none is named 'tendon': {_titles(segments)}.")
    return np.asarray(np.any([layer == value for _, layer, value in chosen], axis=0))


def has_segments(fields: Mapping[str, str]) -> bool:
    return "Segment0_Name" in fields


def binary_mask(pixels: NDArray[Any], name: str, label: int | None = None) -> NDArray[np.bool_]:
    """The bright or opaque part of (rows, columns, channels), or the pixels of value `label`.

    Soft edges are cut at half height. Whatever could mean two things is refused.
    """
    values = _strength(pixels)
    if label is not None:
        return np.asarray(values == label)
    top = float(values.max())
    if top <= 0:
        return np.zeros(values.shape, bool)
    mask = values > top / 2
    if len(labels := _labels_in(pixels, values)) > 1:
        raise InputRefused(
            f"{name} has several labels ({', '.join(labels)}). Keep one, or give its value in a 'label' column."
        )
    halftones = np.count_nonzero((values > 0.15 * top) & (values < 0.85 * top))
    if halftones > 0.05 * values.size and halftones > np.count_nonzero(values >= 0.85 * top):
        raise InputRefused(f"{name} looks like an image, not a mask: most of it is grey.")
    if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.9 and not mask.all():
        raise InputRefused(f"{name} looks inverted: a mask is bright on a black or transparent ground.")
    return np.asarray(mask)


def _strength(pixels: NDArray[Any]) -> NDArray[Any]:
    """The strongest colour channel, so that pure blue counts as fully as white, faded by alpha."""
    has_alpha = pixels.shape[2] in (2, 4)
    values = np.maximum.reduce([pixels[..., c] for c in range(pixels.shape[2] - has_alpha)])
    if not has_alpha or (alpha := pixels[..., -1]).min() == alpha.max():
        return np.asarray(values)
    faded = values * (alpha / np.float32(alpha.max()))
    return np.asarray(faded if faded.any() else alpha)


def _labels_in(pixels: NDArray[Any], values: NDArray[Any]) -> list[str]:
    """Small whole numbers are labels. Other values and colours are if they fill an area, which a soft edge does not."""
    if values.max() <= _HIGHEST_INDEX and np.array_equal(values, np.rint(values)):
        return [f"{value:g}" for value in np.unique(values[values > 0])]
    flat = values[2:-2, 2:-2] > 0.1 * values.max()
    rows, columns = flat.shape
    for row, column in ((0, 2), (4, 2), (2, 0), (2, 4), (1, 1), (3, 3), (1, 3), (3, 1)):
        for channel in np.moveaxis(pixels, 2, 0):
            flat &= channel[row : row + rows, column : column + columns] == channel[2:-2, 2:-2]
    inner = pixels[2:-2, 2:-2][flat]
    if len(inner) == 0 or np.ptp(inner, axis=0).max() <= 0.1 * values.max():
        return []
    colours = np.unique(inner[:, : 3 if pixels.shape[2] >= 3 else 1], axis=0)
    # Many flat tones are a smooth slope or a photograph, not labels.
    return ["/".join(f"{part:g}" for part in colour) for colour in colours] if len(colours) <= 12 else []


def _segments(array_kji: NDArray[Any], fields: Mapping[str, str]) -> list[tuple[str, NDArray[Any], int]]:
    """Each segment's name, layer and value. Before Slicer 4.11 each had a layer of its own, and the value 1."""
    layers = array_kji.reshape(*array_kji.shape[:3], -1)
    segments: list[tuple[str, NDArray[Any], int]] = []
    while (prefix := f"Segment{len(segments)}_") + "Name" in fields:
        layer = layers[..., int(fields.get(prefix + "Layer", len(segments)))]
        segments.append((fields[prefix + "Name"], layer, int(fields.get(prefix + "LabelValue", 1))))
    return segments


def _mentions(text: str, words: str) -> bool:
    return re.search(rf"(?<![a-z])({words})(?![a-z])", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()) is not None


def _titles(segments: list[tuple[str, NDArray[Any], int]]) -> str:
    return ", ".join(repr(title) for title, _, _ in segments)
