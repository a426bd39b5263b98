"""The classifier's input: a view with square pixels, and the polar position maps of Jahanifar et al. (Eq. 3-7)."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

OUTSIDE = -1.0


def position_maps(
    mask_yx: NDArray[np.generic], pixel_xy_mm: tuple[float, float] | None = None
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each pixel's radius and angle about the mask's centre, from 0 to 1 inside the mask and -1 outside.

    The angle runs anticlockwise on the screen, and is 0.5 along the right-hand end of the mask's long axis.
    """
    radius, angle = np.full((2, *mask_yx.shape), OUTSIDE, np.float32)
    rows, columns = np.nonzero(mask_yx)
    if not len(rows):
        return radius, angle
    width, height = pixel_xy_mm or (1, 1)
    x, y = (columns - columns.mean()) * width, (rows.mean() - rows) * height  # Eq. 4, with y upwards.
    # Rounding noise in a symmetric mask must not swing the axis from 90 to -90 degrees.
    alpha = np.arctan2(round(2 * np.mean(x * y), 9) + 0.0, np.mean(x * x - y * y)) / 2
    # Eq. 5 has a plain arctan, which would give opposite points one angle.
    theta = np.pi - (np.pi - np.arctan2(y, x) + alpha) % (2 * np.pi)
    radius[rows, columns], angle[rows, columns] = _normalised(np.hypot(x, y)), _normalised(theta)
    return radius, angle


def _normalised(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Eq. 7."""
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def square_view(
    pane_yx: NDArray[np.uint8],
    mask_yx: NDArray[np.uint8],
    pixel_xy_mm: tuple[float, float] | None,
    size_yx: tuple[int, int],
    context: float | None,
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The image and mask at `size_yx` with square pixels, and black where the view passes the pane's edge.

    The view holds the whole pane, or with `context` the mask's bounding box enlarged by that factor.
    """
    centre_xy, span_xy = np.array(pane_yx.shape[::-1]) / 2, np.array(pane_yx.shape[::-1], float)
    inside = Image.fromarray((mask_yx > 0) * np.uint8(255))
    if context is not None and (bounds := inside.getbbox()):
        first, last = np.reshape(bounds, (2, 2))
        centre_xy, span_xy = (first + last) / 2, (last - first) * context
    pixel_xy, size_xy = np.array(pixel_xy_mm or (1, 1)), np.array(size_yx[::-1])
    half_xy = size_xy * np.max(span_xy * pixel_xy / size_xy) / pixel_xy / 2
    left, top, right, bottom = np.rint([*(centre_xy - half_xy), *(centre_xy + half_xy)]).astype(int).tolist()
    box = (left, top, max(right, left + 1), max(bottom, top + 1))
    image, mask = (
        np.array(each.crop(box).resize(size_yx[::-1], Image.Resampling.BILINEAR))
        for each in (Image.fromarray(pane_yx), inside)
    )
    return image, (mask > 127).astype(np.uint8)


def classifier_input(
    image_yx: NDArray[np.generic], mask_yx: NDArray[np.uint8], inputs: Literal["OI", "WM", "PI"]
) -> NDArray[np.float32]:
    """Three channels from a `square_view`: the image alone (OI), with its mask (WM), or with position maps (PI)."""
    grey = image_yx.astype(np.float32) / 255
    if inputs == "PI":
        return np.stack([grey, *position_maps(mask_yx)])
    return np.stack([grey, grey, (mask_yx > 0).astype(np.float32) if inputs == "WM" else grey])
