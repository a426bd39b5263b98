"""A CT scan in, labels on its own grid out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.errors import InputRefused
from mskcad.flags import Flag
from mskcad.images.volume import Volume
from mskcad.lanes import in_lanes
from mskcad.models.folder import Model
from mskcad.models.runtime import Device
from mskcad.progress import Progress, silent
from mskcad.spine.checks import check_scan
from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.spine.locate import CROP_AHEAD_OF_CANAL_MM, NO_SPINE, find_canal
from mskcad.spine.prepare import AxialStack, Window, likeliest_class

CANAL_LOST = Flag("canal_lost", "The canal was not found on some slices between its ends. Check the outline there.")
UNCERTAIN = Flag("uncertain_outline", "The model was unsure of the canal on many slices. Check the outline.")

_SMALLEST_PIECE_MM2 = 15
_LONGEST_BREAK_MM = 40
_SHORTEST_STRETCH_MM = 6
_SURE_CANAL = 0.8
_CLEFT_RADIUS_MM = 3


@dataclass(frozen=True)
class SpineSegmentation:
    """`labels` holds the values of `mskcad.spine.labels` on the scan's grid.

    `doubt` is the mean chance, by the model's own account, that what it calls the canal on a slice is not.
    """

    labels: Volume
    flags: tuple[Flag, ...]
    doubt: float


class SpinePipeline:
    """Segments scans with one model, which is opened once.

    >>> labels = SpinePipeline(load_model(None, "spine")).segment(read_ct(Path("scan.nii.gz"))).labels
    """

    def __init__(self, model: Model, device: Device = "auto", *, threads: int | None = None) -> None:
        self.model = model
        self._preprocessing = model.card.segmenter.preprocessing
        self._runtime = model.runtime("segmenter", device, threads=threads)
        self.device = self._runtime.device

    def segment(self, volume: Volume, progress: Progress = silent) -> SpineSegmentation:
        """Raises `InputRefused` for a wrong kind of image, or a scan with no spine."""
        stack = AxialStack(volume, self._preprocessing.intensity)
        check_scan(stack, volume.modality, self._preprocessing)
        progress(0, "Finding the spine")
        windows = self.windows(stack, progress)
        labels = volume.with_array(np.zeros(volume.array_kji.shape, np.uint8))
        label_stack = AxialStack(labels)
        cropped = self._preprocessing.field == "spine"

        canal_certainty = np.zeros(len(stack))
        for done, (window, probabilities) in enumerate(zip(windows, self._predict(stack, windows), strict=True)):
            progress(0.2 + 0.8 * done / len(windows), "Segmenting")
            classes = likeliest_class(probabilities)
            canal = (classes == CANAL) | (classes == SAC)
            _fill_sac(probabilities, classes, window.pixel_yx_mm[0])
            keep = classes > 0
            if cropped:
                canal, keep = _spine_pieces(canal, classes == BODY, window.pixel_yx_mm[0])
            if canal.any():
                canal_certainty[window.slice_index] = (probabilities[CANAL][canal] + probabilities[SAC][canal]).mean()
            label_stack.paint(
                window, probabilities, ndimage.binary_dilation(keep, iterations=2) & (keep | (classes == 0))
            )

        if not canal_certainty.any():
            raise InputRefused(NO_SPINE)
        start, stop = _main_stretch(canal_certainty > 0, stack.slice_mm) if cropped else (0, len(stack))
        for window in windows:
            if not start <= window.slice_index < stop:
                label_stack.array_zyx[window.slice_index] = 0
        canal_certainty = np.trim_zeros(canal_certainty[start:stop])
        return SpineSegmentation(labels, _doubts(canal_certainty), float(1 - canal_certainty.mean()))

    def windows(self, stack: AxialStack, progress: Progress = silent) -> list[Window]:
        """What the network is to be shown of each slice that may hold the spine."""
        size_yx, pixel_mm = self._preprocessing.size_yx, self._preprocessing.pixel_mm
        if pixel_mm is None or self._preprocessing.field == "whole":
            return [stack.whole(index, size_yx) for index in range(len(stack))]

        def predict(images_yx: Iterable[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
            for batch in in_lanes(self._runtime, (each[None, None] for each in images_yx), self._runtime.lanes):
                progress(0.1, "Finding the spine")
                yield batch[0]

        return [
            Window.around(index, centre_yx_mm - (CROP_AHEAD_OF_CANAL_MM, 0), size_yx, pixel_mm)
            for index, centre_yx_mm in find_canal(stack, predict, pixel_mm).items()
        ]

    def _predict(self, stack: AxialStack, windows: list[Window]) -> Iterator[NDArray[np.float32]]:
        """Thin slices' slabs overlap, so the network sees only some, and the slices between get a blend."""
        places = sorted({*range(0, len(windows), stack.slab_step), len(windows) - 1})
        count = max(self._runtime.batch_pixels // int(np.prod(self._preprocessing.size_yx)), 1)

        def predict(start: int) -> NDArray[np.float32]:
            return self._runtime(
                np.stack([stack.sample_slab(windows[at]) for at in places[start : start + count]])[:, None]
            )

        batches = in_lanes(predict, range(0, len(places), count), self._runtime.lanes)
        predicted = zip(places, chain.from_iterable(batches), strict=True)
        before, lower = next(predicted)
        yield lower.copy()
        for after, upper in predicted:
            for at in range(before + 1, after):
                share, window = (at - before) / (after - before), windows[at]
                yield (1 - share) * windows[before].moved(lower, window) + share * windows[after].moved(upper, window)
            yield upper.copy()
            before, lower = after, upper


def _fill_sac(probabilities_cyx: NDArray[np.float32], classes_yx: NDArray[np.uint8], pixel_mm: float) -> None:
    """A hole or narrow cleft in the sac is a nerve root or the cord, and belongs to it. A bulge's dent is wider."""
    sac, reach = classes_yx == SAC, max(round(_CLEFT_RADIUS_MM / pixel_mm), 1)
    disc = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) < reach + 0.5
    for box in ndimage.find_objects(sac.view(np.uint8)):
        closed = ndimage.binary_closing(np.pad(sac[box], reach), disc)[reach:-reach, reach:-reach]
        holes = ndimage.binary_fill_holes(closed) & ~sac[box]
        probabilities_cyx[SAC][box][holes] += probabilities_cyx[CANAL][box][holes]
        probabilities_cyx[CANAL][box][holes] = 0


def _spine_pieces(
    canal: NDArray[np.bool_], body: NDArray[np.bool_], pixel_mm: float
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """On a spine crop: the one canal, and that together with the bone in front of it."""
    rows, columns = canal.shape
    y_mm = (np.arange(rows)[:, None] + 0.5 - rows / 2) * pixel_mm - CROP_AHEAD_OF_CANAL_MM
    x_mm = (np.arange(columns) + 0.5 - columns / 2) * pixel_mm

    pieces, areas_mm2 = _pieces_within(canal, np.hypot(y_mm, x_mm) < 25, pixel_mm)
    canal = (pieces == areas_mm2.argmax()) & (areas_mm2.max() >= _SMALLEST_PIECE_MM2)
    pieces, areas_mm2 = _pieces_within(body, np.hypot(y_mm + 28, x_mm) < 34, pixel_mm)
    return canal, canal | (areas_mm2 >= _SMALLEST_PIECE_MM2)[pieces]


def _pieces_within(
    mask: NDArray[np.bool_], zone: NDArray[np.bool_], pixel_mm: float
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """The mask's numbered pieces, and how much of each lies inside `zone`."""
    pieces, count = ndimage.label(mask)
    return pieces, np.bincount(pieces[mask & zone], minlength=count + 1) * np.float64(pixel_mm**2)


def _main_stretch(has_canal: NDArray[np.bool_], slice_mm: float) -> tuple[int, int]:
    """The first slice of the spine and the one after its last, leaving out stray finds beyond its ends."""
    runs = [box[0] for box in ndimage.find_objects(ndimage.label(has_canal)[0])]
    runs = [run for run in runs if (run.stop - run.start) * slice_mm >= _SHORTEST_STRETCH_MM] or runs
    first = last = int(np.argmax([run.stop - run.start for run in runs]))

    def belongs(run: slice, gap: int) -> bool:
        return bool(
            (gap * slice_mm <= _LONGEST_BREAK_MM and gap <= run.stop - run.start)
            or (run.stop - run.start) * slice_mm >= _LONGEST_BREAK_MM
        )

    while first > 0 and belongs(runs[first - 1], runs[first].start - runs[first - 1].stop):
        first -= 1
    while last + 1 < len(runs) and belongs(runs[last + 1], runs[last + 1].start - runs[last].stop):
        last += 1
    return runs[first].start, runs[last].stop


def _doubts(canal_certainty: NDArray[np.float64]) -> tuple[Flag, ...]:
    raised = {CANAL_LOST: not canal_certainty.all(), UNCERTAIN: np.mean(canal_certainty < _SURE_CANAL) > 0.3}
    return tuple(flag for flag, holds in raised.items() if holds)
