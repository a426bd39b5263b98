"""What a DICOM header says of where its slices lie."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.tag import Tag

from mskcad.errors import InputRefused
from mskcad.images.dicom_files import frame_count, modality_name, modality_of
from mskcad.images.limits import check_size
from mskcad.images.sources import InputFile

# Asking for an absent element by its keyword is slow, and is done a dozen times for each slice.
_PER_FRAME_GROUPS, _SHARED_GROUPS = Tag("PerFrameFunctionalGroupsSequence"), Tag("SharedFunctionalGroupsSequence")


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of one file. `axes_ij_lps` holds two rows: the steps, in mm, to the next column and the next row."""

    file: InputFile
    frame: int
    series: str
    series_number: int | None
    instance: str
    instance_number: int
    acquisition: int
    size_ij: tuple[int, int]
    origin_lps: NDArray[np.float64]
    axes_ij_lps: NDArray[np.float64]
    thickness_mm: float | None

    @property
    def normal_lps(self) -> NDArray[np.float64]:
        normal = np.cross(*self.axes_ij_lps)
        return np.asarray(normal / np.linalg.norm(normal))


def frame_item(dataset: Dataset, frame: int, sequence: str) -> Dataset:
    """Where a frame's attributes are: in an enhanced file's functional group `sequence`, or else at the top."""
    for groups, index in ((_PER_FRAME_GROUPS, frame), (_SHARED_GROUPS, 0)):
        if groups in dataset and dataset[groups].value and (items := dataset[groups][index].get(sequence)):
            return items[0]  # type: ignore[no-any-return]
    return dataset


def is_scout(dataset: Dataset) -> bool:
    return "LOCALIZER" in str(dataset.get("ImageType", "")).upper()


def is_paperwork(dataset: Dataset) -> bool:
    """A report, directory, segmentation, dose plan or other object that is no scan."""
    if getattr(dataset.get("SOPClassUID"), "is_private", False) and "SeriesInstanceUID" in dataset:
        return "Rows" not in dataset
    class_name = _class_name(dataset)
    return "Storage" in class_name and (
        not re.search("Image Storage|US Volume", class_name) or class_name.startswith("RT ")
    )


def is_screen_capture(dataset: Dataset) -> bool:
    """Such as a dose sheet or a 3-D rendering. Ultrasound captures are images in their own right."""
    derived = "Secondary Capture" in _class_name(dataset) or "SECONDARY" in str(dataset.get("ImageType", ""))
    is_slice = _has_position(dataset) and dataset.get("SamplesPerPixel") == 1
    return derived and not is_slice and modality_of(dataset) != "US"


def _class_name(dataset: Dataset) -> str:
    class_uid = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    return str(getattr(class_uid, "name", ""))


def _has_position(dataset: Dataset) -> bool:
    return bool(frame_item(dataset, 0, "PlanePositionSequence").get("ImagePositionPatient"))


def slices_of(dataset: Dataset, file: InputFile) -> list[Slice]:
    modality = modality_of(dataset)
    if modality == "US" or (modality != "CT" and not _has_position(dataset)):
        raise InputRefused(f"{file.name} is {modality_name(modality)}, not CT.")
    size_ij = int(dataset.Columns), int(dataset.Rows)
    check_size((*size_ij, frame_count(dataset)), file.name)
    if frame_count(dataset) > 1 and "PerFrameFunctionalGroupsSequence" not in dataset:
        raise InputRefused(f"{file.name} has several frames, but does not say where each lies in the patient.")
    if dataset.get("SamplesPerPixel", 1) != 1:
        raise InputRefused(f"{file.name} is a colour picture, not a CT slice.")
    return [_slice(dataset, file, frame, size_ij) for frame in range(frame_count(dataset))]


def _slice(dataset: Dataset, file: InputFile, frame: int, size_ij: tuple[int, int]) -> Slice:
    def numbers(item: Dataset, keyword: str, count: int) -> NDArray[np.float64]:
        values = np.array(item.get(keyword) or [], float)
        if values.shape != (count,) or not (np.abs(values) < 1e6).all():
            raise InputRefused(f"{file.name} has no usable {keyword}, so its place in the patient is unknown.")
        return values

    measures = frame_item(dataset, frame, "PixelMeasuresSequence")
    cosines = numbers(frame_item(dataset, frame, "PlaneOrientationSequence"), "ImageOrientationPatient", 6).reshape(
        2, 3
    )
    spacing_ij_mm = numbers(measures, "PixelSpacing", 2)[::-1]
    if np.abs(cosines @ cosines.T - np.eye(2)).max() > 0.02 or spacing_ij_mm.min() <= 0:
        raise InputRefused(f"{file.name} has a damaged header: its orientation or pixel spacing is impossible.")
    thickness_mm = _optional_number(measures.get("SliceThickness"))
    series_number = _optional_number(dataset.get("SeriesNumber"))
    return Slice(
        file=file,
        frame=frame,
        # Some anonymisers give every patient the same UIDs.
        series=f"{dataset.get('SeriesInstanceUID') or file.location.parent} {dataset.get('PatientID')}",
        series_number=None if series_number is None else int(series_number),
        instance=str(dataset.get("SOPInstanceUID") or file.location),
        instance_number=int(_optional_number(dataset.get("InstanceNumber")) or 0),
        acquisition=int(_optional_number(dataset.get("AcquisitionNumber")) or 0),
        size_ij=size_ij,
        origin_lps=numbers(frame_item(dataset, frame, "PlanePositionSequence"), "ImagePositionPatient", 3),
        axes_ij_lps=cosines / np.linalg.norm(cosines, axis=1, keepdims=True) * spacing_ij_mm[:, None],
        thickness_mm=thickness_mm if thickness_mm and 0 < thickness_mm < 50 else None,
    )


def _optional_number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and np.isfinite(value) else None
