"""A DICOM stack as a `Volume`."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from mskcad.flags import Flag
from mskcad.images.dicom_files import decoded_frames, modality_of, patient_id_of, read_dataset, read_header
from mskcad.images.dicom_slices import Slice, frame_item, slices_of
from mskcad.images.dicom_stacks import SAME_PLACE_MM, depths_mm
from mskcad.images.formats import Format
from mskcad.images.limits import check_grid, check_size
from mskcad.images.sources import InputFile, Opener, Source, refusing
from mskcad.images.volume import Volume
from mskcad.images.voxels import AIR_HU, rescaled, stack_slices
from mskcad.lanes import cores, in_lanes

UNEVEN_SLICES = Flag(
    "uneven_slices", "Slices are missing or unevenly spaced. The scan was interpolated onto an even grid."
)

_BRIGHTEST_TISSUE_HU = 3000
# Scanners round positions, some to a tenth of a millimetre.
_ROUNDING_MM = 0.11
_MOST_THREADS = 4


def read_stack(source: Source, opener: Opener) -> Volume:
    first = source.files[0]
    name = f"The series of {first.name}"
    with refusing(first.name, Format.DICOM.value):
        header = read_header(first, opener)
        check_size((header.Columns, header.Rows, len(source.files)), name)
        modality, patient_id = modality_of(header), patient_id_of(header)
    slices: list[Slice] = []

    def planes() -> Iterator[NDArray[Any]]:
        for one, values in _slices_with_values(source, opener):
            slices.append(one)
            yield values

    with refusing(name, "set of files"):
        array_kji = stack_slices(planes(), len(source.files), name)
    ijk_to_lps, positions_k = stack_grid(slices)
    count = round(positions_k[-1]) + 1
    check_size((*slices[0].size_ij, count), name)
    check_grid(ijk_to_lps, (count, *array_kji.shape[1:]), name)
    if np.array_equal(positions_k, np.arange(count)):
        return Volume(array_kji, ijk_to_lps, modality, patient_id)
    return Volume(_interpolated(array_kji, positions_k, count), ijk_to_lps, modality, patient_id, (UNEVEN_SLICES,))


def _slices_with_values(source: Source, opener: Opener) -> Iterator[tuple[Slice, NDArray[Any]]]:
    def read(file: InputFile, frames: Sequence[int]) -> Iterator[tuple[Slice, NDArray[Any]]]:
        with refusing(file.name, Format.DICOM.value):
            dataset = read_dataset(file, opener)
            in_file = slices_of(dataset, file)
            for frame, stored in zip(frames, decoded_frames(dataset, file.name, frames), strict=True):
                yield in_file[frame], _true_values(stored, dataset, frame)

    entries = list(zip(source.files, source.frames, strict=True))
    if len(set(source.files)) < len(entries):
        for file, group in groupby(entries, key=lambda entry: entry[0]):
            yield from read(file, [frame for _, frame in group])
        return
    for decoded in in_lanes(lambda entry: list(read(entry[0], entry[1:])), entries, min(cores(), _MOST_THREADS)):
        yield from decoded


def stack_grid(slices: Sequence[Slice]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`ijk_to_lps` of an even grid from the first slice to the last, and the k of each slice on it."""
    first = slices[0]
    depths = depths_mm(slices) - depths_mm(slices[:1])
    if len(slices) == 1:
        step_lps, positions_k = first.normal_lps * (first.thickness_mm or 1.0), depths
    else:
        positions_k = np.arange(len(slices), dtype=np.float64)
        if np.abs(depths - np.linspace(0, depths[-1], len(slices))).max() > _ROUNDING_MM:
            # The finer spacing where there are two, but a few stray slices must not multiply the volume's size.
            step_mm = max(np.percentile(np.diff(depths), 25), depths[-1] / (4 * len(slices)), SAME_PLACE_MM)
            positions_k = depths / depths[-1] * round(depths[-1] / step_mm)
        step_lps = (slices[-1].origin_lps - first.origin_lps) / positions_k[-1]
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3] = np.column_stack([*first.axes_ij_lps, step_lps, first.origin_lps])
    return ijk_to_lps, positions_k


def _true_values(stored: NDArray[Any], dataset: Dataset, frame: int) -> NDArray[Any]:
    scale = frame_item(dataset, frame, "PixelValueTransformationSequence")
    slope, intercept = float(scale.get("RescaleSlope") or 1), float(scale.get("RescaleIntercept") or 0)
    values = rescaled(stored, slope, intercept)
    if isinstance(padding := dataset.get("PixelPaddingValue"), int):
        # The tag is often written unsigned for signed pixels. Low padding is clipped later, whatever its value.
        padding = np.array(padding).astype(stored.dtype)
        if float(padding) * slope + intercept >= _BRIGHTEST_TISSUE_HU:
            values = np.where(stored == padding, np.float32(AIR_HU), values)
    return values


def _interpolated(array_kji: NDArray[Any], positions_k: NDArray[np.float64], count: int) -> NDArray[Any]:
    even = np.empty((count, *array_kji.shape[1:]), array_kji.dtype)
    for plane, index in zip(even, np.interp(np.arange(count), positions_k, np.arange(len(positions_k))), strict=True):
        below = min(int(index), len(positions_k) - 2)
        weight = np.float32(index - below)
        values = array_kji[below] * (1 - weight) + array_kji[below + 1] * weight
        plane[:] = values if even.dtype.kind == "f" else np.rint(values)
    return even
