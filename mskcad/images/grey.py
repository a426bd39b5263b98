"""From pixels of any kind to 8-bit grey frames, for files and Slicer's volumes alike. It needs only numpy."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mskcad.errors import InputRefused
from mskcad.flags import Flag
from mskcad.images.limits import check_size
from mskcad.images.ultrasound import Ultrasound
from mskcad.images.voxels import check_finite, check_not_blank

COLOUR_OVERLAY = Flag(
    "colour_overlay",
    "Colour, such as Doppler, covers part of the image. It was read as grey, and may mislead the model.",
)

_LUMA_BT601 = np.array([0.299, 0.587, 0.114], np.float32)
_FULL_SCALES = (255, 1023, 4095, 16383, 65535)
# Air, or else fat together with bone. Ultrasound goes below zero only in decibels, or a little by interpolation.
_AIR_BELOW_HU, _FAT_BELOW_HU, _BONE_ABOVE_HU = -500, -50, 320


def ultrasound_from_array(
    array: NDArray[Any], *, pixel_xy_mm: tuple[float, float] | None = None, name: str = "The image"
) -> Ultrasound:
    """Make an `Ultrasound` of (rows, columns), (frames, rows, columns) or (frames, rows, columns, channels).

    >>> ultrasound_from_array(np.eye(8)[None, :, :, None] * [255, 255, 255]).frames.shape
    (1, 8, 8)
    """
    array = array[None] if array.ndim == 2 else array
    if array.ndim not in (3, 4) or (array.ndim == 4 and array.shape[3] > 4):
        raise InputRefused(f"{name} is neither a picture nor a cine: its shape is {array.shape}.")
    check_size(array.shape[2::-1], name)
    return ultrasound_from_frames(array, pixel_xy_mm=pixel_xy_mm, name=name)


def ultrasound_from_frames(
    frames: Iterable[NDArray[Any]], *, pixel_xy_mm: tuple[float, float] | None = None, name: str
) -> Ultrasound:
    """The same from frames that are decoded one by one, so that a long cine is never held in colour."""
    greys, has_overlay = [], False
    for frame in map(np.atleast_3d, frames):
        check_finite(frame, name)
        greys.append(brightness(frame))
        has_overlay = has_overlay or _has_colour_overlay(frame, greys[-1])
    grey = np.stack(greys)
    lowest = float(grey.min())
    if lowest < _AIR_BELOW_HU or (lowest < _FAT_BELOW_HU and grey.max() > _BONE_ABOVE_HU):
        raise InputRefused(f"{name} looks like CT, not ultrasound: its values go down to {lowest:.0f}.")
    check_not_blank(grey, name)
    return Ultrasound(_to_8_bits(grey), pixel_xy_mm=pixel_xy_mm, flags=(COLOUR_OVERLAY,) if has_overlay else ())


def brightness(frame: NDArray[Any]) -> NDArray[Any]:
    """The luma of (rows, columns, channels), with what is transparent as black. Grey stays exactly as it is."""
    channels = frame.shape[2]
    if channels == 1:
        return frame[..., 0]
    grey = frame[..., :3].astype(np.float32) @ _LUMA_BT601 if channels >= 3 else frame[..., 0].astype(np.float32)
    if channels in (2, 4) and (opaque := frame[..., -1].max()) > 0:
        grey *= frame[..., -1] / np.float32(opaque)
    return (grey if frame.dtype.kind == "f" else np.rint(grey)).astype(frame.dtype)


def _has_colour_overlay(frame: NDArray[Any], grey: NDArray[Any]) -> bool:
    """A tint gives each brightness one colour. Under Doppler, coloured pixels are as bright as grey ones.

    Only the middle is looked at, since banners and colour bars lie around it.
    """
    if frame.shape[2] < 3:
        return False
    middle = tuple(slice(length // 5, length - length // 5, 1 + length // 200) for length in grey.shape)
    rgb, grey = np.moveaxis(frame[middle][..., :3], 2, 0).astype(np.float32, order="C"), grey[middle]
    chroma, full = np.ptp(rgb, axis=0), rgb.max()
    neutral, coloured = grey[chroma < 0.05 * full], grey[chroma > 0.3 * full]
    if min(neutral.size, coloured.size) == 0:
        return False
    return bool(np.count_nonzero(coloured < np.percentile(neutral, 98)) > 0.01 * grey.size)


def _to_8_bits(grey: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale by the bit depth in use, not by the brightest pixel, so that a dark image stays dark."""
    if grey.dtype == np.uint8:
        return np.ascontiguousarray(grey)
    low = min(float(grey.min()), 0.0)
    span = float(grey.max()) - low
    # Interpolation leaves floats a little outside their range.
    scales = (1, *_FULL_SCALES) if grey.dtype.kind == "f" else _FULL_SCALES
    full = next((scale for scale in scales if span <= scale * (1.1 if grey.dtype.kind == "f" else 1)), span)
    frames = np.empty(grey.shape, np.uint8)
    for frame, values in zip(frames, grey, strict=True):
        frame[:] = np.clip(np.rint((values.astype(np.float32) - low) * (255 / full)), 0, 255)
    return frames
