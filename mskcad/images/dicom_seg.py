"""Labels as a DICOM Segmentation that refers to the images which they were drawn on."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import pack_bits
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.valuerep import DA, TM

from mskcad import __version__
from mskcad.errors import InputRefused
from mskcad.images.dicom_ct import stack_grid
from mskcad.images.dicom_files import read_header
from mskcad.images.dicom_slices import slices_of
from mskcad.images.formats import Format
from mskcad.images.sources import Opener, Source, refusing

MANUFACTURER = "TendonCAD"
_SERIES_NUMBER = 901
_REFERENCE_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
# The standard wants these present even if empty. Anonymisers often remove them, or fill in what their type forbids.
_MAY_BE_EMPTY: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("PatientID", "PatientName", "AccessionNumber", "StudyID"), str),
    "PatientBirthDate": DA,
    "PatientSex": hd.PatientSexValues,
    "StudyDate": DA,
    "StudyTime": TM,
}
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


@dataclass(frozen=True)
class Structure:
    """What one label outlines."""

    name: str
    code: Code
    category: Code
    colour_rgb: tuple[int, int, int]
    region: Code | None = None


def source_headers(source: Source) -> list[Dataset]:
    """One header for each of `source.files`. Raises `InputRefused` if nothing could refer to them."""
    headers = {}
    with Opener() as opener:
        for file in dict.fromkeys(source.files):
            with refusing(file.name, Format.DICOM.value):
                header = headers[file] = read_header(file, opener)
                for keyword in _REFERENCE_UIDS + (("FrameOfReferenceUID",) if source.frames else ()):
                    if not header.get(keyword):
                        raise InputRefused(f"{file.name} has no {keyword}, so no DICOM result can refer to it.")
                for keyword, value_type in _MAY_BE_EMPTY.items():
                    try:
                        value_type(header[keyword].value)
                    except (KeyError, ValueError):
                        setattr(header, keyword, "")
    return [headers[file] for file in source.files]


def new_series(number: int, description: str) -> dict[str, Any]:
    """What highdicom needs to know of an object that forms a series of its own."""
    return {
        "series_instance_uid": hd.UID(),
        "series_number": number,
        "series_description": description,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
    }


def short_text(text: str) -> str:
    """Fit a user's text into a DICOM long string, where a backslash would start a second value."""
    return " ".join(text.replace("\\", "/").split()).encode()[:64].decode(errors="ignore")


def make_segmentation(
    source: Source,
    headers: Sequence[Dataset],
    labels_kji: NDArray[np.uint8],
    structures: Sequence[Structure],
    *,
    model: str,
    edited: bool = False,
    notes: Sequence[str] = (),
) -> hd.seg.Segmentation:
    """`labels_kji` is on the grid that reading `source` gave, and its value n stands for `structures[n - 1]`."""
    if source.frames:
        images, pixels = _as_single_slices(source, headers, labels_kji)
    else:
        images = [_with_fields(headers[0], SOPClassUID=uid.UltrasoundImageStorage, NumberOfFrames=1)]
        pixels = labels_kji[:1]
    descriptions = [
        hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=structure.name,
            segmented_property_category=structure.category,
            segmented_property_type=structure.code,
            algorithm_type="SEMIAUTOMATIC" if edited else "AUTOMATIC",
            algorithm_identification=hd.AlgorithmIdentificationSequence(
                name=short_text(model), family=_ARTIFICIAL_INTELLIGENCE, version=__version__
            ),
            anatomic_regions=structure.region and [structure.region],
            display_color=hd.color.CIELabColor.from_rgb(*structure.colour_rgb),
        )
        for number, structure in enumerate(structures, start=1)
    ]
    for description in descriptions if notes else ():
        description.SegmentDescription = " ".join(notes).encode()[:1024].decode(errors="ignore")
    segmentation = hd.seg.Segmentation(
        source_images=images,
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        manufacturer_model_name="mskcad",
        software_versions=__version__,
        device_serial_number="0",
        **new_series(_SERIES_NUMBER, "Outlines (research use only)"),
    )
    frames = source.frames or (0,)
    _refer_to_originals(
        segmentation, {i.SOPInstanceUID: pair for i, *pair in zip(images, headers, frames, strict=True)}
    )
    if not source.frames:
        # Required, even if empty, of an image that has no place in the patient.
        segmentation.PatientOrientation = headers[0].get("PatientOrientation", "")
        if len(labels_kji) > 1:
            _extend_to_cine(segmentation, labels_kji)
    return segmentation


def _as_single_slices(
    source: Source, headers: Sequence[Dataset], labels_kji: NDArray[np.uint8]
) -> tuple[list[Dataset], NDArray[np.uint8]]:
    """A plain CT header in place of each slice, and the labels of that slice.

    highdicom takes a whole multi-frame file or none of it, and wants orientations equal to the last digit. A stack may
    be part of such a file, and its orientations differ by rounding.
    """
    files = dict(zip(source.files, headers, strict=True))
    in_file = {file: slices_of(header, file) for file, header in files.items()}
    slices = [in_file[file][frame] for file, frame in zip(source.files, source.frames, strict=True)]
    ijk_to_lps, positions_k = stack_grid(slices)
    spacing_ij_mm = np.linalg.norm(slices[0].axes_ij_lps, axis=1)
    step_mm = ijk_to_lps[:3, 2] @ slices[0].normal_lps
    images = [
        _with_fields(
            headers[0],
            SOPClassUID=uid.CTImageStorage,
            SOPInstanceUID=uid.generate_uid(),
            NumberOfFrames=1,
            ImagePositionPatient=_decimals(one.origin_lps),
            ImageOrientationPatient=_decimals(slices[0].axes_ij_lps / spacing_ij_mm[:, None]),
            PixelSpacing=_decimals(spacing_ij_mm[::-1]),
            SliceThickness=_decimals(step_mm),
            SpacingBetweenSlices=_decimals(step_mm),
        )
        for one in slices
    ]
    nearest_k = np.rint(positions_k).astype(int)
    return images, labels_kji if np.array_equal(nearest_k, np.arange(len(labels_kji))) else labels_kji[nearest_k]


def _with_fields(header: Dataset, **fields: Any) -> Dataset:
    """A shallow copy with other values, and without an enhanced file's functional groups."""
    copy = header[:"SharedFunctionalGroupsSequence"]  # type: ignore[misc]
    copy.file_meta = header.file_meta
    for keyword, value in fields.items():
        # Assigning alone would change the element that the copy shares with the original.
        copy.pop(keyword, None)
        setattr(copy, keyword, value)
    return copy


def _decimals(values: Any) -> list[str]:
    return [f"{value:.9g}" for value in np.ravel(values)]


def _refer_to_originals(segmentation: Dataset, originals: dict[str, Any]) -> None:
    def repoint(item: Dataset, *, to_frame: bool) -> None:
        # highdicom shares one item among the frames of a slice, so it may have been done already.
        if item.ReferencedSOPInstanceUID in originals:
            header, frame = originals[item.ReferencedSOPInstanceUID]
            item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = header.SOPClassUID, header.SOPInstanceUID
            if to_frame and "PerFrameFunctionalGroupsSequence" in header:
                item.ReferencedFrameNumber = frame + 1

    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        repoint(groups.DerivationImageSequence[0].SourceImageSequence[0], to_frame=True)
    series = segmentation.ReferencedSeriesSequence[0]
    for items in (segmentation.SourceImageSequence, series.ReferencedInstanceSequence):
        for item in items:
            repoint(item, to_frame=False)
        items[:] = list({item.ReferencedSOPInstanceUID: item for item in items}.values())


def _extend_to_cine(segmentation: Dataset, masks: NDArray[np.uint8]) -> None:
    """highdicom writes one frame only of an image that has no place in the patient. The standard allows them all."""
    by_frame = deepcopy(segmentation.DimensionIndexSequence[0])
    by_frame.DimensionIndexPointer = Tag("TemporalPositionIndex")
    by_frame.FunctionalGroupPointer = Tag("FrameContentSequence")
    by_frame.DimensionDescriptionLabel = "Source frame"
    segmentation.DimensionIndexSequence[1:] = [by_frame]
    frames = [deepcopy(segmentation.PerFrameFunctionalGroupsSequence[0]) for _ in masks]
    for number, groups in enumerate(frames, start=1):
        groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber = number
        groups.FrameContentSequence[0].TemporalPositionIndex = number
        groups.FrameContentSequence[0].DimensionIndexValues = [1, number]
    segmentation.PerFrameFunctionalGroupsSequence = frames
    segmentation.NumberOfFrames = len(masks)
    segmentation.PixelData = pack_bits(masks)
