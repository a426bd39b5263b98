"""Refusing scans that a spine model cannot read."""

import numpy as np

from mskcad.errors import InputRefused
from mskcad.models.card import Preprocessing
from mskcad.spine.prepare import AxialStack

_NARROWEST_MM, _WIDEST_MM = 40, 1500
_COARSEST_PIXEL_MM = 5


def check_scan(stack: AxialStack, modality: str | None, preprocessing: Preprocessing) -> None:
    """Raise `InputRefused` unless the scan is of the kind that the model was trained on."""
    if preprocessing.intensity == "hu" and modality not in (None, "CT"):
        raise InputRefused(f"This model reads CT, and the image's modality is {modality}.")
    low, high = float(stack.array_zyx.min()), float(stack.array_zyx.max())
    if not np.isfinite([low, high]).all():
        raise InputRefused("The scan holds values that are not numbers (NaN or infinity).")
    if low == high:
        raise InputRefused(f"The scan is empty: every voxel is {low:g}.")
    if preprocessing.intensity == "hu":
        _check_hounsfield(stack, low, high)
    elif low < 0 or high > 255:
        raise InputRefused(
            f"This model reads windowed slices with grey levels 0 to 255; the scan runs from {low:g} to {high:g}."
        )
    if preprocessing.field == "spine":
        _check_size(stack)


def _check_hounsfield(stack: AxialStack, low: float, high: float) -> None:
    """Any body in Hounsfield units has fat a little below zero. MRI, grey levels and stored values do not."""
    values = stack.array_zyx[:: max(len(stack) // 16, 1), ::2, ::2]
    tissue = values[values > -200]
    if high < 100 or np.count_nonzero(tissue < -20) <= 0.002 * tissue.size:
        raise InputRefused(
            f"The scan is not CT in Hounsfield units: its values run from {low:g} to {high:g}, without the fat near "
            "-100 and bone above 100 that a CT has. MRI, ultrasound and windowed or rescaled CT cannot be used with "
            "this model."
        )


def _check_size(stack: AxialStack) -> None:
    depth_mm, width_mm = stack.extent_yx_mm
    if not _NARROWEST_MM <= min(depth_mm, width_mm) <= max(depth_mm, width_mm) <= _WIDEST_MM:
        raise InputRefused(
            f"The scan's axial slices measure {width_mm:.4g} x {depth_mm:.4g} mm, and {_NARROWEST_MM} to {_WIDEST_MM} "
            "mm is needed. It may be a scout, a single sagittal or coronal slice, or have a wrong voxel size."
        )
    if stack.pixel_yx_mm.max() > _COARSEST_PIXEL_MM + 0.01:
        raise InputRefused(
            f"The scan's axial pixels are {stack.pixel_yx_mm.max():.3g} mm wide; the canal cannot be outlined with "
            f"more than {_COARSEST_PIXEL_MM} mm."
        )
