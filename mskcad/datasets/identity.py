"""The hashes by which a model recognises the cases that it was trained on."""

import hashlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LENGTH = 16
_ROUNDS = 20_000


def image_hash(array: NDArray[Any]) -> str:
    """A hash of the values alone, so that it survives renaming, another file format and another order of axes."""
    # The sums of the planes across each axis only change places when the axes are swapped or flipped.
    values = np.rint(array).astype(np.int16) if array.dtype.kind == "f" else array
    planes = [values.sum(axis=tuple(set(range(array.ndim)) - {axis}), dtype=np.int64) for axis in range(array.ndim)]
    profiles = sorted(min(each.tolist(), each[::-1].tolist()) for each in planes)
    return "image:" + hashlib.sha256(repr(profiles).encode()).hexdigest()[:_LENGTH]


@cache
def patient_hash(patient: str) -> str:
    """A slow hash: record numbers are short, so that a fast one could be reversed by trying them all."""
    digest = hashlib.pbkdf2_hmac("sha256", patient.strip().casefold().encode(), b"mskcad patient", _ROUNDS)
    return "patient:" + digest.hex()[:_LENGTH]
