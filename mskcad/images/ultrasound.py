"""An ultrasound image or cine, and what is known of its scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mskcad.flags import Flag


@dataclass(frozen=True)
class Region:
    """A calibrated tissue region of the screen, from DICOM. The ends of the box are exclusive."""

    left: int
    top: int
    right: int
    bottom: int
    pixel_xy_mm: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Ultrasound:
    """Grey frames of shape (frames, rows, columns), skin on top.

    `pixel_xy_mm` is a scale that the user gave. It applies only where there are no `regions`.
    `ijk_to_lps` is the grid of a volume file. It is no scale, and only lets a cine's masks overlay that file.
    """

    frames: NDArray[np.uint8]
    regions: tuple[Region, ...] = ()
    pixel_xy_mm: tuple[float, float] | None = None
    patient_id: str | None = None
    flags: tuple[Flag, ...] = ()
    ijk_to_lps: NDArray[np.float64] | None = None
