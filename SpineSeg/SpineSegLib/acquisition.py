"""Where a CT's voxels lay in the scanner.

Slicer's DICOM module puts every series on a square, even grid. It keeps a gantry tilt or uneven spacing in a parent
"acquisition transform", which is therefore part of the scan, unlike a transform from a registration.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mskcad.desktop.grid import RAS_TO_LPS, Grid, Node
from mskcad.errors import InputRefused

_MOST_MISPLACED_MM = 0.5


def ijk_to_lps(volumeNode: Node) -> NDArray[np.float64]:
    """The matrix to the millimetres that results are given in. It is sheared for a tilted gantry."""
    return RAS_TO_LPS @ _fit(Grid.ofVolume(volumeNode))[0]


def check_is_even(volumeNode: Node) -> None:
    """Raises `InputRefused` if no one matrix places every slice."""
    misplaced_mm = _fit(Grid.ofVolume(volumeNode))[1]
    if misplaced_mm > _MOST_MISPLACED_MM:
        raise InputRefused(
            f"{volumeNode.GetName()} has missing or uneven slices, which the non-linear transform "
            f"“{volumeNode.GetParentTransformNode().GetName()}” moves by up to {misplaced_mm:.1f} mm. "
            "Harden that transform in the Data module, or give the DICOM folder to Batch."
        )


def _fit(grid: Grid) -> tuple[NDArray[np.float64], float]:
    """The matrix to RAS that best places the corners of the slices, and the worst distance that it leaves, in mm."""
    node = grid.transformNode
    transform: Any = node and node.GetTransformToParentAs("vtkOrientedGridTransform", False)
    field = transform and transform.GetDisplacementGrid()
    # Its name may be changed. It is known by having one vector at each corner of each slice.
    if not field or field.GetDimensions()[:2] != (2, 2):
        return grid.ijkToRas, 0.0
    slices, rows, columns = grid.shape_kji
    corners_ijk = np.array(list(product((0, columns - 1), (0, rows - 1), range(slices), (1,))), float)
    corners_ras = corners_ijk @ grid.ijkToRas[:3].T
    shifts = np.array([transform.TransformPoint(corner) for corner in corners_ras]) - corners_ras
    correction = np.linalg.lstsq(corners_ijk, shifts, rcond=None)[0]
    left_mm = np.linalg.norm(shifts - corners_ijk @ correction, axis=1)
    return grid.ijkToRas + np.vstack([correction.T, np.zeros(4)]), float(left_mm.max())
