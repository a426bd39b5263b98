"""Small CT volumes, and ways to store the same one differently."""

import itertools

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mskcad.images.volume import Volume

AXIS_ORDERS = list(itertools.product(itertools.permutations(range(3)), itertools.product((False, True), repeat=3)))


def noise_scan(shape_kji=(6, 10, 12), *, origin=(-20, 30, -100), angle_deg=0, tilt_deg=0, step_mm=2.0, seed=0):
    """`angle_deg` turns the whole stack about the left-right axis. `tilt_deg` turns each slice, as a gantry does."""
    ijk_to_lps = np.diag([0.7, 0.8, step_mm, 1.0])
    ijk_to_lps[:3, :2] = about_x(tilt_deg) @ ijk_to_lps[:3, :2]
    ijk_to_lps[:3, :3] = about_x(angle_deg) @ ijk_to_lps[:3, :3]
    ijk_to_lps[:3, 3] = origin
    return Volume(np.random.default_rng(seed).integers(-1000, 1500, shape_kji, np.int16), ijk_to_lps)


def about_x(degrees):
    return Rotation.from_euler("x", degrees, degrees=True).as_matrix()


def reordered(volume, order, flips):
    """The same voxels at the same places, with the indices exchanged and reversed."""
    array_ijk = volume.array_kji.T.transpose(order)
    ijk_to_lps = volume.ijk_to_lps[:, [*order, 3]].copy()
    for axis in np.flatnonzero(flips):
        array_ijk = np.flip(array_ijk, axis)
        ijk_to_lps[:, 3] += ijk_to_lps[:, axis] * (array_ijk.shape[axis] - 1)
        ijk_to_lps[:, axis] *= -1
    return Volume(np.ascontiguousarray(array_ijk.T), ijk_to_lps)


def resampled(volume, ijk_to_lps, shape_kji, *, order=0, outside=0):
    """The values at the voxels of another grid."""
    matrix = np.linalg.inv(volume.ijk_to_lps) @ ijk_to_lps
    array_ijk = ndimage.affine_transform(
        volume.array_kji.T, matrix, output_shape=shape_kji[::-1], order=order, mode="grid-constant", cval=outside
    )
    return Volume(np.ascontiguousarray(array_ijk.T), ijk_to_lps)


def assert_same_in_patient(volume, expected):
    """Every voxel has the same value and place, whatever the order of the indices."""
    matrix = np.linalg.inv(volume.ijk_to_lps) @ expected.ijk_to_lps
    np.testing.assert_allclose(matrix, np.rint(matrix), atol=2e-3)
    assert volume.array_kji.size == expected.array_kji.size
    on_grid = resampled(volume, expected.ijk_to_lps, expected.array_kji.shape, outside=-99)
    np.testing.assert_array_equal(on_grid.array_kji, expected.array_kji)
