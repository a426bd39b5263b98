"""An ultrasound DICOM file as grey frames and calibrated regions."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from mskcad.errors import InputRefused
from mskcad.flags import Flag
from mskcad.images.dicom_files import decoded_frames, modality_name, modality_of, patient_id_of
from mskcad.images.grey import ultrasound_from_frames
from mskcad.images.limits import PIXEL_RANGE_MM
from mskcad.images.ultrasound import Region, Ultrasound

CALIBRATION_IGNORED = Flag(
    "calibration_ignored",
    "The DICOM calibration does not fit the picture, which was probably resized or cropped, so it was not used.",
)

# Screen captures of an ultrasound scanner carry the other two.
_MODALITIES = ("US", "OT", "SC", None)
# PS3.3 C.8.5.5.1
_FORMAT_2D, _CENTIMETRES = 1, 3
_UNTYPED, _TISSUE, _COLOUR_FLOW = 0, 1, 2
# Scanners disagree on whether a region's last pixel belongs to it.
_OVERSHOOT_PIXELS = 2


def check_is_ultrasound(dataset: Dataset, name: str) -> None:
    if (modality := modality_of(dataset)) not in _MODALITIES:
        raise InputRefused(f"{name} is {modality_name(modality)}, not ultrasound.")


def ultrasound_from_dicom(dataset: Dataset, name: str) -> Ultrasound:
    check_is_ultrasound(dataset, name)
    ultrasound = ultrasound_from_frames(
        (_shown(stored, dataset) for stored in decoded_frames(dataset, name)), name=name
    )
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        ultrasound = replace(ultrasound, frames=255 - ultrasound.frames)
    regions, flags = calibrated_regions(dataset)
    return replace(ultrasound, regions=regions, flags=ultrasound.flags + flags, patient_id=patient_id_of(dataset))


def calibrated_regions(dataset: Dataset) -> tuple[tuple[Region, ...], tuple[Flag, ...]]:
    """The regions that show tissue at a known scale. A header without pixels will do.

    `PixelSpacing` is no part of an ultrasound image: converters fill it with 1 mm or a picture's DPI.
    """
    by_type: dict[int, list[Region]] = {_TISSUE: [], _UNTYPED: [], _COLOUR_FLOW: []}
    for item in dataset.get("SequenceOfUltrasoundRegions") or []:
        units = item.get("PhysicalUnitsXDirection"), item.get("PhysicalUnitsYDirection")
        if item.get("RegionSpatialFormat") != _FORMAT_2D or units != (_CENTIMETRES, _CENTIMETRES):
            continue
        if (data_type := item.get("RegionDataType")) in (_TISSUE, _UNTYPED, _COLOUR_FLOW):
            if region := _region(item, dataset.Columns, dataset.Rows):
                by_type[data_type].append(region)
            elif data_type != _UNTYPED:
                return (), (CALIBRATION_IGNORED,)
    # A colour box lies inside its tissue region, and is no pane of its own.
    return tuple(dict.fromkeys(by_type[_TISSUE] or by_type[_UNTYPED] or by_type[_COLOUR_FLOW])), ()


def _region(item: Dataset, columns: int, rows: int) -> Region | None:
    box = [item.get(f"RegionLocation{corner}") for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
    deltas_cm = [item.get("PhysicalDeltaX"), item.get("PhysicalDeltaY")]
    if not all(isinstance(value, int | float) for value in box + deltas_cm):
        return None
    left, top, right, bottom = map(int, box)
    x_mm, y_mm = (10 * abs(delta) for delta in deltas_cm)
    fits = 0 <= left < min(right, columns) and 0 <= top < min(bottom, rows)
    fits = fits and right < columns + _OVERSHOOT_PIXELS and bottom < rows + _OVERSHOOT_PIXELS
    if not fits or not all(PIXEL_RANGE_MM[0] <= mm <= PIXEL_RANGE_MM[1] for mm in (x_mm, y_mm)):
        return None
    return Region(left, top, min(right + 1, columns), min(bottom + 1, rows), (x_mm, y_mm))


def _shown(stored: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    return apply_color_lut(stored, dataset) if dataset.PhotometricInterpretation == "PALETTE COLOR" else stored
