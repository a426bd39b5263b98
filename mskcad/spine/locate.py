"""Finding the spinal canal in a whole scan, by running the segmenter on a few wide slices."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.errors import InputRefused
from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.spine.prepare import AxialStack, Window

Predict = Callable[[Iterable[NDArray[np.float32]]], Iterable[NDArray[np.float32]]]
"""From images of any sizes to their class probabilities."""

NO_SPINE = "No spine was found in the scan."

CROP_AHEAD_OF_CANAL_MM = 18
"""A crop's centre lies this far in front of the canal's, to hold the whole body."""

_SEARCH_STEP_MM = 35
_SEARCH_WIDTH_MM = 192
_TISSUE_HU = -300
_SMALLEST_CANAL_MM2 = 40
_USUAL_CANAL_MM2 = 200
# Between two searched slices the canal moves by at most this, plus one millimetre for each millimetre along the scan.
_LEEWAY_MM = 12
_LONGEST_GAP_MM = 110


@dataclass(frozen=True)
class Sighting:
    """Something that looks like the canal on one slice. `weight` is about 2 for a clear one with a body in front."""

    slice_index: int
    centre_yx_mm: NDArray[np.float64]
    weight: float


def find_canal(stack: AxialStack, predict: Predict, pixel_mm: float) -> dict[int, NDArray[np.float64]]:
    """The canal's approximate centre on each slice that may show it. Raises `InputRefused` if there is none."""
    count = min(len(stack), max(3, 1 + round(len(stack) * stack.slice_mm / _SEARCH_STEP_MM)))
    indices = ((np.arange(count) + 0.5) * len(stack) / count).astype(int).tolist()
    chain: list[Sighting] = []
    # Most spines lie near the patient's midline. The full width costs twice as much, so it is the second try.
    for width_mm in (_SEARCH_WIDTH_MM, np.inf):
        windows = [window for index in indices if (window := _search_window(stack, index, width_mm, pixel_mm))]
        chain = _search(windows, predict(map(stack.sample_slab, windows)), stack.slice_mm)
        if _weight(chain) >= min(count, 8) or stack.extent_yx_mm[1] <= width_mm:
            break
    if _weight(chain) < count:
        _refuse_if_upside_down(stack, predict, windows, _weight(chain))
    if _weight(chain) < min(count / 3, 2):
        raise InputRefused(NO_SPINE)
    seen = [sighting.slice_index for sighting in chain]
    reach = round(2 * _SEARCH_STEP_MM / stack.slice_mm)
    covered = np.arange(max(seen[0] - reach, 0), min(seen[-1] + reach + 1, len(stack)))
    centres = [np.interp(covered, seen, [sighting.centre_yx_mm[axis] for sighting in chain]) for axis in (0, 1)]
    return dict(zip(covered.tolist(), np.transpose(centres), strict=True))


def _search(windows: list[Window], probabilities: Iterable[NDArray[np.float32]], slice_mm: float) -> list[Sighting]:
    return _best_chain(
        [each for pair in zip(windows, probabilities, strict=True) for each in _sightings(*pair)], slice_mm
    )


def _weight(chain: list[Sighting]) -> float:
    return sum(sighting.weight for sighting in chain)


def _refuse_if_upside_down(stack: AxialStack, predict: Predict, windows: list[Window], weight_upright: float) -> None:
    """Converters sometimes flip the voxels and keep the header, and the outlines then come out poor but plausible."""
    flipped = predict(stack.sample_slab(window)[::-1] for window in windows)
    if _weight(_search(windows, flipped, stack.slice_mm)) > 2 * weight_upright + 1:
        raise InputRefused(
            "The spine faces the wrong way: the file's header has the patient's front and back swapped. "
            "Convert the scan again from DICOM, or correct its orientation."
        )


def _search_window(stack: AxialStack, index: int, width_mm: float, pixel_mm: float) -> Window | None:
    """The patient's cross-section, or a band down its middle. None for a slice of air."""
    stride = np.maximum(4 / stack.pixel_yx_mm, 1).astype(int)
    tissue = stack.array_zyx[index, :: stride[0], :: stride[1]] > _TISSUE_HU
    # The opening removes the table, sheets and cables.
    points_mm = (np.argwhere(ndimage.binary_opening(tissue, iterations=2)) * stride + 0.5) * stack.pixel_yx_mm
    if not len(points_mm):
        return None
    low, high = points_mm.min(axis=0), points_mm.max(axis=0)
    centre = (low + high) / 2
    if high[1] - low[1] > width_mm:
        centre[1] = np.median(points_mm[:, 1])
    rows, columns = np.maximum(np.ceil(np.minimum(high - low, (np.inf, width_mm)) / pixel_mm / 32), 3).astype(int) * 32
    return Window.around(index, centre, (int(rows), int(columns)), pixel_mm)


def _sightings(window: Window, probabilities_cyx: NDArray[np.float32]) -> Iterator[Sighting]:
    canal = probabilities_cyx[CANAL] + probabilities_cyx[SAC]
    pixel_mm = window.pixel_yx_mm[0]
    pieces, _ = ndimage.label(canal > 0.5)
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        piece = canal[box] * (pieces[box] == number)
        area_mm2 = piece.sum() * pixel_mm**2
        if area_mm2 < _SMALLEST_CANAL_MM2:
            continue
        y, x = np.add(ndimage.center_of_mass(piece), (box[0].start, box[1].start))
        depth, half_width = 45 / pixel_mm, 25 / pixel_mm
        ahead = probabilities_cyx[
            BODY, max(int(y - depth), 0) : int(y), max(int(x - half_width), 0) : int(x + half_width)
        ]
        weight = min(area_mm2 / _USUAL_CANAL_MM2, 1) * (1 + min(ahead.sum() * pixel_mm**2 / 500, 1))
        yield Sighting(window.slice_index, np.add(window.corner_yx_mm, np.add((y, x), 0.5) * pixel_mm), float(weight))


def _best_chain(sightings: list[Sighting], slice_mm: float) -> list[Sighting]:
    """The heaviest run of sightings, one a slice, that a single canal could pass through."""
    best: list[tuple[float, list[Sighting]]] = []
    for sighting in sightings:
        options: list[tuple[float, list[Sighting]]] = [(0.0, [])]
        for weight, chain in best:
            along_mm = (sighting.slice_index - chain[-1].slice_index) * slice_mm
            aside_mm = float(np.linalg.norm(sighting.centre_yx_mm - chain[-1].centre_yx_mm))
            if 0 < along_mm <= _LONGEST_GAP_MM and aside_mm <= _LEEWAY_MM + min(along_mm, 50):
                options.append((weight - aside_mm / 100, chain))
        weight, chain = max(options, key=lambda option: option[0])
        best.append((weight + sighting.weight, [*chain, sighting]))
    return max(best, key=lambda option: option[0])[1] if best else []
