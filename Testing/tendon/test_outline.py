import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from tendon.shapes import dice

from mskcad.tendon.outline import outline


@given(seed=st.integers(0, 10**6), shape=st.tuples(st.integers(30, 400), st.integers(30, 400)))
def test_any_probabilities_give_one_piece_without_holes(seed, shape):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(48, 64)), 2)
    mask = outline((1 / (1 + np.exp(-20 * field))).astype(np.float32), shape, 0.4)
    assert mask.shape == shape
    assert ndimage.label(mask)[1] == 1
    assert np.array_equal(mask, ndimage.binary_fill_holes(mask))


def test_the_largest_piece_over_the_threshold_returns_to_its_place():
    chances = np.full((64, 96), 0.35, np.float32)
    chances[20:40, 10:60] = chances[50:60, 70:90] = 0.45
    chances[28:32, 30:36] = 0
    expected = np.zeros((320, 288), bool)
    expected[100:200, 30:180] = True
    mask = outline(chances, expected.shape, 0.4)
    assert dice(mask, expected) > 0.98
    assert np.allclose(ndimage.center_of_mass(mask), ndimage.center_of_mass(expected), atol=0.3)


def test_a_speck_is_no_tendon():
    chances = np.zeros((128, 192), np.float32)
    chances[60:64, 90:94] = 1
    assert not outline(chances, (300, 400), 0.4).any()


def test_a_sure_piece_wins_over_a_larger_faint_one_but_not_over_a_larger_sure_one():
    probabilities = np.zeros((100, 100), np.float32)
    probabilities[10:30, 10:40] = 0.99
    for larger, wins in ((0.6, False), (0.95, True)):
        probabilities[50:90, 10:90] = larger
        mask = outline(probabilities, (100, 100), 0.4)
        assert (mask[70, 50], mask[20, 25]) == (wins, not wins)
