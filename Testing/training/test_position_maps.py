import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mskcad.models.card import Calibration, ClassifierCard, NetworkCard
from mskcad.tendon.classify import calibrated, decide
from mskcad.tendon.position_maps import classifier_input, position_maps, square_view
from mskcad.training.classifying import fit_calibration

# Places in an egg-shaped tendon: along its long axis, and up across it.
PLACES = np.array([(20, 0), (0, 8), (-15, 5), (-15, -5), (10, -6)])


def egg(centre_xy=(100, 100), scale=1.0, degrees=0.0, pixel_xy=(1, 1)):
    """A mask, and the (rows, columns) of PLACES in it."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    to_screen = scale * np.array([[cos, -sin], [-sin, -cos]]) / np.array(pixel_xy)[:, None]
    y, x = np.indices((200, 200))
    along, across = np.tensordot(np.linalg.inv(to_screen), [x - centre_xy[0], y - centre_xy[1]], 1)
    mask = (along / 30) ** 2 + (across / 12) ** 2 * np.exp(along / 60) < 1
    return mask, tuple(np.rint(centre_xy + PLACES @ to_screen.T).astype(int).T[::-1])


@given(st.tuples(*[st.floats(80, 120)] * 2), st.floats(1.3, 2.4), st.floats(-85, 85))
def test_the_maps_follow_a_moved_scaled_and_rotated_mask(centre_xy, scale, degrees):
    (plain, there), (moved, here) = egg(scale=2), egg(centre_xy, scale, degrees)
    for before, after in zip(position_maps(plain), position_maps(moved), strict=True):
        assert after[here] == pytest.approx(before[there], abs=0.03)
        assert (after[moved].min(), after[moved].max()) == (0, 1)
        assert (after[~moved] == -1).all()


def test_the_angle_runs_anticlockwise_and_tells_opposite_points_apart():
    radius, angle = position_maps(np.ones((21, 61)))
    right, above, left, below = angle[10, 50], angle[0, 30], angle[10, 10], angle[20, 30]
    assert (below, right, above, left) == pytest.approx((0.25, 0.5, 0.75, 1), abs=0.01)
    assert (radius[10, 30], radius[0, 0]) == (0, 1)


def test_oblong_pixels_give_the_maps_of_square_ones():
    (square, there), (oblong, here) = egg(scale=2, degrees=30), egg(scale=2, degrees=30, pixel_xy=(1, 2))
    for before, after in zip(position_maps(square), position_maps(oblong, (1, 2)), strict=True):
        assert after[here] == pytest.approx(before[there], abs=0.03)


def test_an_empty_mask_and_a_single_pixel_have_finite_maps():
    mask = np.zeros((5, 5), np.uint8)
    assert np.all(np.array(position_maps(mask)) == -1)
    mask[2, 2] = 1
    assert np.isfinite(position_maps(mask)).all()


@pytest.mark.parametrize(("context", "diameter"), [(None, 16), (2, 32)])
def test_the_view_has_square_pixels(context, diameter):
    y, x = np.indices((100, 400))
    disc = (np.hypot((y - 30) * 0.2, (x - 60) * 0.1) < 5).astype(np.uint8)
    image, mask = square_view(200 * disc, disc, (0.1, 0.2), (64, 64), context)
    assert np.ptp(np.argwhere(mask), axis=0) + 1 == pytest.approx([diameter] * 2, abs=1)
    assert np.mean((image > 100) != mask) < 0.005


def test_the_three_inputs():
    mask = egg()[0].astype(np.uint8)
    image = np.full(mask.shape, 51, np.uint8)
    alone, with_mask, with_maps = (classifier_input(image, mask, name) for name in ("OI", "WM", "PI"))
    assert np.allclose([*alone, *with_mask[:2], with_maps[0]], 0.2)
    assert np.array_equal(with_mask[2], mask) and np.array_equal(with_maps[1:], position_maps(mask))


@pytest.mark.parametrize(
    ("probabilities", "label"),
    [
        ((0.7, 0.3), "a"),
        ((0.55, 0.45), "unsure"),
        ((0.45, 0.55), "unsure"),
        ((0.3, 0.7), "b"),
        ((0.2, 0.25, 0.55), "c"),
        ((0.1, 0.42, 0.48), "unsure"),
    ],
)
def test_the_answer_is_unsure_near_the_threshold(probabilities, label):
    classes = tuple("abc"[: len(probabilities)])
    card = ClassifierCard(network=NetworkCard(name="classifier"), size_yx=(32, 32), inputs="PI", classes=classes)
    diagnosis = decide(np.array(probabilities), card)
    assert (diagnosis.label, diagnosis.probabilities) == (label, dict(zip(classes, probabilities, strict=True)))


@pytest.mark.parametrize("kinds", [2, 3])
def test_calibration_undoes_overconfidence_and_never_reverses_the_ranking(kinds):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(4000, kinds))
    chances = calibrated(logits, Calibration())
    classes = rng.multinomial(1, chances).argmax(1)
    skewed = 4 * logits + np.arange(kinds)
    assert np.abs(calibrated(skewed, fit_calibration(skewed, classes)) - chances).max() < 0.05
    assert fit_calibration(-skewed, classes).scale == 0
