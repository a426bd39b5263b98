"""Reading scans, masks and label maps. Whatever is wrong with a file ends in `InputRefused`.

Each format's library is imported when it is first needed: together they take most of a second.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mskcad.errors import InputRefused
from mskcad.images import masks, pictures
from mskcad.images.formats import Format, known_format
from mskcad.images.grey import brightness, ultrasound_from_array, ultrasound_from_frames
from mskcad.images.limits import check_grid, check_pixel_mm
from mskcad.images.scanning import scan
from mskcad.images.sources import InputFile, Opener, Source, refusing
from mskcad.images.ultrasound import Ultrasound
from mskcad.images.volume import Volume
from mskcad.images.voxels import AIR_HU, check_finite, check_not_blank, stack_slices

_MASK_TONES = 4


def read_ct(source: Source | Path | str, *, pixel_mm: float | None = None) -> Volume:
    """A scan with its true values and place in the patient, as int16 or float32. Padding becomes air.

    A picture file is taken as an axial slice seen from the feet. `pixel_mm` is its scale; other files have their own.
    """
    source = one_source(source, ultrasound=False)
    file = source.files[0]
    with Opener() as opener:
        if source.frames:
            from mskcad.images.dicom_ct import read_stack

            volume = read_stack(source, opener)
        else:
            volume = _volume(_read_file(file, opener, _grey_pixels), file.name, pixel_mm)
            if volume.array_kji.dtype != np.int16:
                volume = volume.with_array(stack_slices(volume.array_kji, len(volume.array_kji), file.name))
    np.maximum(volume.array_kji, AIR_HU, out=volume.array_kji)
    check_not_blank(volume.array_kji, file.name)
    return volume


def read_ultrasound(source: Source | Path | str, *, pixel_mm: float | None = None) -> Ultrasound:
    """Grey frames, with the regions that DICOM calibrates. No other file's spacing or DPI is taken as a scale."""
    check_pixel_mm(pixel_mm)
    file = one_source(source, ultrasound=True).files[0]
    with Opener() as opener:
        kind = known_format(file, opener)
        with refusing(file.name, kind.value):
            if kind is Format.DICOM:
                from mskcad.images.dicom_files import read_dataset
                from mskcad.images.dicom_ultrasound import ultrasound_from_dicom

                ultrasound = ultrasound_from_dicom(read_dataset(file, opener), file.name)
            elif kind is Format.PICTURE:
                frames = pictures.picture_frames(opener.enter_context(opener.open(file)), file.name)
                ultrasound = ultrasound_from_frames(map(pictures.channels_of, frames), name=file.name)
            else:
                stored = _read_file(file, opener)
                ultrasound = ultrasound_from_array(stored.array, name=file.name)
                if stored.ijk_to_lps is not None and 0 < abs(np.linalg.det(stored.ijk_to_lps)) < np.inf:
                    ultrasound = replace(ultrasound, ijk_to_lps=stored.ijk_to_lps)
    if all(len(Image.fromarray(frame).getcolors() or ()) <= _MASK_TONES for frame in ultrasound.frames):
        raise InputRefused(f"{file.name} looks like a mask, not a scan: it has at most {_MASK_TONES} shades of grey.")
    return ultrasound if pixel_mm is None else replace(ultrasound, pixel_xy_mm=(pixel_mm, pixel_mm))


def read_mask(path: Path | str, *, label: int | None = None) -> NDArray[np.uint8]:
    """A 2-D outline as 0 and 1. `label` picks one value of a mask that has several."""
    file = InputFile(Path(path))
    with Opener() as opener:
        stored = _read_file(file, opener, pictures.mask_pixels)
    frames = stored.array
    if masks.has_segments(stored.fields) and label is None:
        with refusing(file.name, stored.kind.value):
            frames = masks.tendon_mask_from_segments(frames, stored.fields, file.name).astype(np.uint8)
    if len(frames) != 1:
        raise InputRefused(f"{file.name} has {len(frames)} frames, but a mask must have one.")
    check_finite(frames, file.name)
    return masks.binary_mask(np.atleast_3d(frames[0]), file.name, label).astype(np.uint8)


def read_labels(path: Path | str, *, pixel_mm: float | None = None) -> Volume:
    """A label map as uint8. The named segments of a `.seg.nrrd` become the spine's labels; other values are kept."""
    file = InputFile(Path(path))
    with Opener() as opener:
        stored = _read_file(file, opener, pictures.label_pixels)
    if masks.has_segments(stored.fields):
        with refusing(file.name, stored.kind.value):
            stored = replace(stored, array=masks.spine_labels_from_segments(stored.array, stored.fields, file.name))
    volume = _volume(stored, file.name, pixel_mm)
    with np.errstate(invalid="ignore"):
        labels = volume.array_kji.astype(np.uint8)
    if not np.array_equal(labels, volume.array_kji):
        raise InputRefused(f"{file.name} is not a label map: its values are not all whole numbers from 0 to 255.")
    return volume.with_array(labels)


def one_source(source: Source | Path | str, *, ultrasound: bool) -> Source:
    """The one readable image that a file, folder or zip holds."""
    if not isinstance(source, Source):
        found = [one.source for one in scan([Path(source)], ultrasound=ultrasound)]
        readable = [one for one in found if one.problem is None]
        if len(readable) > 1:
            raise InputRefused(f"{Path(source).name} holds {len(readable)} separate images or stacks, not one.")
        source = (readable or found)[0]
    if source.problem is not None:
        raise InputRefused(source.problem)
    return source


@dataclass(frozen=True, eq=False)
class _Stored:
    """A file's array, (k, j, i) or (k, j, i, channels), as it is."""

    kind: Format
    array: NDArray[Any]
    ijk_to_lps: NDArray[np.float64] | None = None
    fields: Mapping[str, str] = field(default_factory=dict)


def _read_file(
    file: InputFile, opener: Opener, pixels_of: Callable[[Image.Image], NDArray[Any]] = pictures.channels_of
) -> _Stored:
    """`pixels_of` says what a picture's colours stand for."""
    kind = known_format(file, opener)
    with refusing(file.name, kind.value):
        if kind in (Format.NRRD, Format.METAIMAGE):
            from mskcad.images.itk_files import read_itk_file

            return _Stored(kind, *read_itk_file(opener.on_disk(file), kind, file.name))
        with opener.open(file) as stream:
            if kind is Format.PICTURE:
                return _Stored(kind, np.stack([pixels_of(f) for f in pictures.picture_frames(stream, file.name)]))
            if kind is Format.NIFTI:
                from mskcad.images.nifti import read_nifti

                return _Stored(kind, *read_nifti(stream, file.name))
    raise InputRefused(f"{file.name} is a {kind.value}. Save masks and labels as PNG, NIfTI or NRRD.")


def _grey_pixels(frame: Image.Image) -> NDArray[Any]:
    return brightness(pictures.channels_of(frame))


def _volume(stored: _Stored, name: str, pixel_mm: float | None) -> Volume:
    if stored.array.ndim != 3:
        raise InputRefused(f"{name} has {stored.array.shape[3]} values in each voxel (colours or phases), not one.")
    if stored.kind is Format.PICTURE:
        if len(stored.array) > 1:
            raise InputRefused(f"{name} has several pages, but no slice spacing. Use DICOM or NIfTI.")
        check_pixel_mm(pixel_mm)
        return Volume(stored.array, np.diag([pixel_mm or 1.0] * 3 + [1.0]), calibrated=pixel_mm is not None)
    if stored.ijk_to_lps is None:
        raise InputRefused(f"{name} does not say which way the patient lies: its header has no orientation.")
    check_grid(stored.ijk_to_lps, stored.array.shape, name)
    return Volume(stored.array, stored.ijk_to_lps)
