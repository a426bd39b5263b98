import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mskcad.datasets.spine_slices import at_one_mm, labelled_tiles
from mskcad.images.volume import Volume
from mskcad.models.card import Preprocessing
from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.spine.prepare import AIR_HU, AxialStack, Window, likeliest_class

pixels = st.floats(0.3, 2.5)


def stored_as(volume, order, flips):
    """The same scan with its array's axes in another order."""
    array, matrix = volume.array_kji, volume.ijk_to_lps.copy()
    for axis in np.flatnonzero(flips):
        array = np.flip(array, axis)
        matrix[:, 3] += matrix[:, 2 - axis] * (array.shape[axis] - 1)
        matrix[:, 2 - axis] *= -1
    return Volume(array.transpose(order), matrix[:, [*(2 - axis for axis in order[::-1]), 3]])


def centre_lps(volume):
    return (volume.ijk_to_lps @ [*ndimage.center_of_mass(volume.array_kji > 0)[::-1], 1])[:3]


def disc(pixel_y, pixel_x, radius_mm=11):
    y, x = (np.indices((round(90 / pixel_y), round(80 / pixel_x))) + 0.5) * np.reshape((pixel_y, pixel_x), (2, 1, 1))
    return Volume((np.hypot(y - 50, x - 33) < radius_mm)[None].astype(np.uint8), np.diag([pixel_x, pixel_y, 3, 1]))


@pytest.mark.parametrize("tilt_deg", [0, 25, -52])
def test_all_48_axis_orders_give_one_stack(tilt_deg):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("x", tilt_deg, degrees=True).as_matrix() * (0.5, 0.6, 3)
    matrix[:3, 3] = 10, -20, 300
    volume = Volume(np.arange(3 * 4 * 5).reshape(3, 4, 5), matrix)
    for order, flips in itertools.product(itertools.permutations(range(3)), itertools.product((0, 1), repeat=3)):
        stack = AxialStack(stored_as(volume, order, flips))
        assert np.array_equal(stack.array_zyx, volume.array_kji)
        assert np.allclose(stack.xyz_to_lps, matrix)


def test_slices_of_a_tilted_gantry_are_closer_than_the_table_step():
    matrix = np.eye(4)
    matrix[:3, 1], matrix[2, 2] = (0, np.cos(0.4), np.sin(0.4)), 5
    assert AxialStack(Volume(np.zeros((3, 9, 9)), matrix)).slice_mm == pytest.approx(5 * np.cos(0.4))


@given(pixels, pixels, st.floats(30, 70), st.floats(20, 50))
def test_a_shape_comes_back_where_it_was(pixel_y, pixel_x, centre_y, centre_x):
    volume = disc(pixel_y, pixel_x)
    window = Window.around(0, (centre_y, centre_x), (96, 112), 1.0)
    share = 1 + AxialStack(volume.with_array((volume.array_kji - 1.0) * 1024)).sample(window) / 1024
    back = volume.with_array(np.zeros_like(volume.array_kji))
    AxialStack(back).paint(window, np.stack([1 - share, 0 * share, 0 * share, share]), share > 0.01)
    assert set(np.unique(back.array_kji)) == {0, BODY}
    assert np.abs(centre_lps(back) - centre_lps(volume)).max() < 0.15
    assert np.count_nonzero(back.array_kji) == pytest.approx(volume.array_kji.sum(), rel=0.03)


@given(pixels, pixels)
def test_one_mm_labels_stay_in_place(pixel_y, pixel_x):
    volume = stored_as(disc(pixel_y, pixel_x), (2, 0, 1), (0, 1, 1))
    resampled = at_one_mm(volume, labels=True)
    assert np.allclose(resampled.spacing_ijk_mm, (1, 1, 3))
    assert np.abs(centre_lps(resampled) - centre_lps(volume)).max() < 0.25


def test_padding_and_what_lies_beyond_the_slice_are_air():
    stack = AxialStack(Volume(np.full((1, 20, 20), -3024, np.int16), np.eye(4)))
    assert np.allclose(stack.sample(Window.around(0, (0, 0), (32, 32), 1.0)), AIR_HU)


def test_an_oblong_windowed_picture_is_padded_with_black():
    picture = Volume(np.full((1, 16, 32), 200, np.uint8), np.eye(4))
    preprocessing = Preprocessing(field="whole", size_yx=(32, 32), intensity="grey")
    (image,), _ = labelled_tiles(picture, picture.with_array(picture.array_kji // 200), preprocessing)
    assert image[:, 0].tolist() == [0] * 8 + [200] * 16 + [0] * 8


@pytest.mark.parametrize(("slice_mm", "index", "expected"), [(0.5, 3, 30), (1, 3, 50), (1.25, 3, 150), (1, 0, 90)])
def test_thin_slices_are_averaged_evenly_on_both_sides(slice_mm, index, expected):
    array = np.tile(np.array([90, 0, 0, 150, 0, 0, 0])[:, None, None], (1, 20, 20))
    stack = AxialStack(Volume(array, np.diag([0.5, 0.5, slice_mm, 1])))
    assert np.allclose(stack.sample_slab(Window.around(index, (5, 5), (4, 4), 1.0)), expected)


def test_doubt_between_canal_and_sac_opens_no_hole():
    probabilities = np.array([[0.4, 0.31, 0.29, 0], [0.4, 0.29, 0.31, 0], [0.6, 0.2, 0.2, 0]], np.float32).T[:, None]
    assert likeliest_class(probabilities).tolist() == [[CANAL, SAC, 0]]
