import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mskcad.training.augmentation import augment
from mskcad.training.recipe import Augmentation
from mskcad.training.sources import Batch


def disc_batch(count=8, size_yx=(48, 80)):
    y, x = np.indices(size_yx)
    labels = torch.tensor(np.hypot(y - 20, x - 45) < 9, dtype=torch.uint8).repeat(count, 1, 1)
    return Batch(200 * labels[:, None].float(), labels)


@given(st.integers(0, 10**6))
def test_labels_move_with_the_image(seed):
    torch.manual_seed(seed)
    settings = Augmentation(
        mirror=True, upside_down=True, rotation_deg=180, zoom=(0.8, 1.2), shear=0.15, shift_px=6, elastic_px=1.5
    )
    before = disc_batch()
    after = augment(before, settings)
    assert (after.labels != before.labels).sum() > 500
    assert ((after.images[:, 0] > 100) != after.labels.bool()).sum() < 0.06 * after.labels.sum()


def test_a_turn_keeps_a_disc_round_in_an_image_that_is_not_square():
    torch.manual_seed(0)
    for labels in augment(disc_batch(), Augmentation(rotation_deg=180)).labels:
        assert np.ptp(np.argwhere(labels.numpy()), axis=0) == pytest.approx([16.5, 16.5], abs=1.5)


@pytest.mark.parametrize("side", [40, 41])
def test_a_crop_takes_whole_pixels_from_anywhere_in_reach(side):
    torch.manual_seed(0)
    ramp = torch.arange(side).float().expand(200, 1, side, side)
    crops = augment(Batch(ramp, ramp[:, 0].byte()), Augmentation(crop_yx=(32, 32), shift_px=4))
    torch.testing.assert_close(crops.images[:, 0], crops.labels.float(), atol=1e-3, rtol=0)
    assert len(crops.labels[:, 0, 0].unique()) == 9


def test_what_comes_in_from_outside_is_the_given_value_and_background():
    torch.manual_seed(0)
    inside = Batch(torch.zeros(1, 1, 32, 32), torch.ones(1, 32, 32, dtype=torch.uint8))
    after = augment(inside, Augmentation(zoom=(0.5, 0.5), outside=-1024))
    assert (after.images[0, 0, 0, 0], after.labels[0, 0, 0], after.labels.sum()) == (-1024, 0, 256)


@pytest.mark.parametrize(
    "change",
    [
        {"gamma": (0.5, 2)},
        {"gain": (0.7, 1.3)},
        {"bright_gain": (0.6, 1.5)},
        {"offset": 20},
        {"contrast": 20},
        {"gradient": 20},
        {"blur": 1},
        {"sharpen": 1},
        {"noise": (5, 9)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_intensity_changes_differ_by_image_and_leave_the_labels(change):
    torch.manual_seed(0)
    before = disc_batch()
    after = augment(before, Augmentation(limits=(0, 255), **change))
    assert torch.equal(after.labels, before.labels)
    assert after.images.std(0).max() > 3
    assert 0 <= after.images.min() <= after.images.max() <= 255
