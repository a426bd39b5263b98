"""A 3-D image and where it lies in the patient."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mskcad.flags import Flag


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels on a regular grid. The grid may be oblique or sheared, as with a tilted gantry.

    `ijk_to_lps` is the 4 x 4 matrix from the index (i, j, k, 1) of `array_kji[k, j, i]` to LPS millimetres.
    A picture file has no scale of its own: unless the user gave one it is not `calibrated`, and its unit is a pixel.
    """

    array_kji: NDArray[Any]
    ijk_to_lps: NDArray[np.float64]
    modality: str | None = None
    patient_id: str | None = None
    flags: tuple[Flag, ...] = ()
    calibrated: bool = True

    @property
    def spacing_ijk_mm(self) -> NDArray[np.float64]:
        """The length of one step along each index."""
        return np.linalg.norm(self.ijk_to_lps[:3, :3], axis=0)

    def with_array(self, array_kji: NDArray[Any]) -> "Volume":
        """Other values, such as labels, on the same grid."""
        return replace(self, array_kji=array_kji)
