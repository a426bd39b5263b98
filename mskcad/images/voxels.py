"""Gathering slices into one array, in the least memory that holds them exactly."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mskcad.errors import InputRefused

AIR_HU = -1024


def stack_slices(slices: Iterable[NDArray[Any]], count: int, name: str) -> NDArray[Any]:
    """An int16 array, or float32 once a value does not fit. Memory is touched only as slices arrive."""
    array: NDArray[Any] = np.empty(0)
    for index, values in enumerate(slices):
        if index == 0:
            array = np.empty((count, *values.shape), np.int16)
        check_finite(values, name)
        with np.errstate(invalid="ignore"):
            array[index] = values
        if array.dtype == np.int16 and values.dtype != np.int16 and not np.array_equal(array[index], values):
            wider = np.empty(array.shape, np.float32)
            wider[:index], wider[index] = array[:index], values
            array = wider
    return array


def rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    if slope == 1 and intercept == 0:
        return stored
    if slope == 1 and float(intercept).is_integer() and stored.dtype.kind in "iu":
        # Nearly every CT, and several times faster than by way of floats.
        extremes = (intercept, int(stored.min()) + intercept, int(stored.max()) + intercept)
        if max(map(abs, extremes)) <= np.iinfo(np.int16).max:
            return stored.astype(np.int16) + np.int16(intercept)
    values = stored.astype(np.float32)
    values *= slope
    values += intercept
    return values


def check_finite(values: NDArray[Any], name: str) -> None:
    if values.dtype.kind == "f" and not np.abs(values).max() <= np.finfo(np.float32).max:
        raise InputRefused(f"{name} holds values that are not numbers (NaN or infinity).")


def check_not_blank(values: NDArray[Any], name: str) -> None:
    if values.min() == values.max():
        raise InputRefused(f"{name} is blank: every pixel has the same value.")
