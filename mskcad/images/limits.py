"""Size limits, each above anything that a scanner makes. They are checked on headers, before memory is taken."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mskcad.errors import InputRefused

MAX_SIDE = 16_384
MAX_FRAME_PIXELS = 2**26
MAX_VOXELS = 2**31
MAX_FILE_BYTES = 2**33
MAX_DEFLATED_BYTES = 2**30
MAX_ZIP_BYTES = 2**38
MAX_ZIP_FILES = 500_000
MAX_EXTENT_MM = 3000.0
MIN_SPACING_MM = 0.005
# For pictures. Narrow enough to catch micrometres, or pixels per millimetre, given by mistake.
PIXEL_RANGE_MM = (0.001, 2.0)


def check_pixel_mm(pixel_mm: float | None) -> None:
    """Refuse a scale, given by the user, that no picture has."""
    low, high = PIXEL_RANGE_MM
    if pixel_mm is not None and not low <= pixel_mm <= high:
        raise InputRefused(f"The pixel size must be from {low:g} to {high:g} mm, not {pixel_mm:g}.")


def check_size(size_xyz: Sequence[int], name: str) -> None:
    """Refuse an image without pixels, or with too many. `size_xyz` starts with columns and rows."""
    text = " x ".join(map(str, size_xyz))
    if min(size_xyz, default=0) < 1:
        raise InputRefused(f"{name} is empty: its size is {text}.")
    if max(size_xyz) > MAX_SIDE or math.prod(size_xyz[:2]) > MAX_FRAME_PIXELS or math.prod(size_xyz) > MAX_VOXELS:
        raise InputRefused(
            f"{name} is too large: {text}. The limits are {MAX_SIDE:,} along one axis, "
            f"{MAX_FRAME_PIXELS:,} pixels in one slice or frame, and {MAX_VOXELS:,} in all."
        )


def check_grid(ijk_to_lps: NDArray[np.float64], shape_kji: Sequence[int], name: str) -> None:
    """Refuse a geometry that no patient has: resampling it would take any amount of memory."""
    if not np.isfinite(ijk_to_lps).all() or np.abs(ijk_to_lps).max() > 1e6:
        raise InputRefused(f"{name} has a damaged header: its position or spacing is not a usable number.")
    spacing_mm = np.linalg.norm(ijk_to_lps[:3, :3], axis=0)
    text = " x ".join(f"{step:.4g}" for step in spacing_mm)
    if spacing_mm.min() < MIN_SPACING_MM or (spacing_mm * shape_kji[::-1]).max() > MAX_EXTENT_MM:
        raise InputRefused(
            f"{name} has voxels of {text} mm, which cannot be right. "
            f"The limits are {MIN_SPACING_MM} mm for a voxel and {MAX_EXTENT_MM:.0f} mm for the whole image."
        )
    if abs(np.linalg.det(ijk_to_lps[:3, :3] / spacing_mm)) < 0.3:
        raise InputRefused(f"{name} has a damaged header: its three axes lie almost in one plane.")
