"""PNG, JPEG, TIFF and their like, through Pillow."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mskcad.errors import InputRefused
from mskcad.images.limits import MAX_FRAME_PIXELS, check_size

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_MOST_LABELS = 16


def picture_frames(stream: IO[bytes], name: str) -> Iterator[Image.Image]:
    """Each frame the way up that a viewer shows it. Pages of another size are thumbnails, and are left out."""
    try:
        picture = Image.open(stream, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise InputRefused(f"{name} is too large: the limit for a picture is {MAX_FRAME_PIXELS:,} pixels.") from None
    size = picture.size
    # A camera's JPEG may carry a preview or a gain map as further frames.
    count = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
    check_size((*size, count), name)
    for index in range(count):
        picture.seek(index)
        if index == 0 or picture.size == size:
            yield ImageOps.exif_transpose(picture)


def channels_of(frame: Image.Image) -> NDArray[Any]:
    """The pixels as (rows, columns, channels): grey, RGB, or either with alpha."""
    if frame.mode == "1":
        frame = frame.convert("L")
    elif frame.mode not in ("L", "LA", "RGB", "RGBA", "F") and not frame.mode.startswith("I"):
        frame = frame.convert("RGBA")
    return np.atleast_3d(np.asarray(frame))


def mask_pixels(frame: Image.Image) -> NDArray[Any]:
    """Like `channels_of`, but a palette gives its indices where they are labels and its colours only show them."""
    pixels = channels_of(frame)
    if frame.mode != "P":
        return pixels
    indices = np.asarray(frame)
    _, first_places = np.unique(indices, return_index=True)
    colours = pixels.reshape(-1, 4)[first_places]
    unpainted = (colours[:, :3].max(axis=1) == 0) | (colours[:, 3] == 0)
    grey = (colours[:, 0] == colours[:, :3].T).all()
    # Optimisers reorder palettes, and turn soft edges into many indices.
    are_labels = not grey and len(colours) <= _MOST_LABELS and not indices.ravel()[first_places[unpainted]].any()
    return indices[..., None] if are_labels else pixels


def label_pixels(frame: Image.Image) -> NDArray[Any]:
    """A label picture as (rows, columns), or with its channels if it is in colour and so has no label values."""
    if frame.mode == "P":
        return np.asarray(frame)
    pixels = channels_of(frame)
    return pixels[..., 0] if pixels.shape[2] < 3 or (pixels[..., :3] == pixels[..., :1]).all() else pixels
