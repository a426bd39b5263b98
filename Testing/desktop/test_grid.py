"""Moving masks between grids."""

import numpy as np
import pytest
import slicer
from desktop import scenes


@pytest.mark.parametrize("warp", [False, True])
@pytest.mark.parametrize("shift_mm", [0, 45, 400])
def test_resampling_near_the_mask_loses_none_of_it(warp, shift_mm):
    from mskcad.desktop.grid import Grid, resample

    holder = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode")
    transform = scenes.move(holder, warp=warp)
    source_to_ras, target_to_ras = np.diag([9.0, 7, 11, 1]), np.diag([5.0, 5, 5, 1])
    source_to_ras[:3, 3], target_to_ras[:3, 3] = -40.3, (shift_mm - 60.1, -60.1, -60.1)
    mask_kji = np.zeros((9, 12, 10), bool)
    mask_kji[2:7, 3:9, 1:8] = True
    source = Grid(mask_kji.shape, source_to_ras, holder.GetParentTransformNode())

    moved = resample(mask_kji, source, Grid((24, 24, 30), target_to_ras, None)).whole()

    back = transform.GetInverse()
    target_ras = np.argwhere(np.ones(moved.shape))[:, ::-1] * 5 + target_to_ras[:3, 3]
    source_ijk = np.rint((np.array([back.TransformPoint(each) for each in target_ras]) + 40.3) / (9, 7, 11))
    expected = ((source_ijk >= (1, 3, 2)) & (source_ijk < (8, 9, 7))).all(axis=1).reshape(moved.shape)
    assert np.array_equal(moved, expected) and expected.any() == (shift_mm < 400)
