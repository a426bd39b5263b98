import numpy as np
import pytest
import torch
from torch.nn import functional

from mskcad.spine.labels import CANAL, CANAL_OR_SAC, SAC, UNLABELLED
from mskcad.training.losses import LOSSES, balanced_ce, ce_dice, cross_entropy, dice_bce


def example(classes):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(3, classes, 9, 7, generator=generator)
    return logits, torch.randint(max(classes, 2), (3, 9, 7), generator=generator, dtype=torch.uint8)


def test_dice_bce_is_monais_squared_dice_plus_binary_cross_entropy():
    from monai.losses import DiceLoss

    logits, labels = example(1)
    target = labels[:, None].float()
    dice = DiceLoss(sigmoid=True, squared_pred=True, smooth_nr=1, smooth_dr=1)(logits, target)
    expected = dice + functional.binary_cross_entropy_with_logits(logits, target)
    torch.testing.assert_close(dice_bce(logits, labels), expected)


def test_ce_dice_is_monais_where_labels_are_whole():
    from monai.losses import DiceCELoss

    logits, labels = example(2)
    theirs = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True, smooth_nr=1, smooth_dr=1)
    torch.testing.assert_close(ce_dice(logits, labels), theirs(logits, labels[:, None].long()))


def test_balanced_ce_weighs_each_image_by_its_own_classes_and_sums_its_pixels():
    logits, labels = example(4)
    labels[0, :6] = 0
    expected = [
        functional.cross_entropy(one[None], own[None], 1 - own.flatten().bincount() / own.numel(), reduction="sum")
        for one, own in zip(logits, labels.long(), strict=True)
    ]
    assert balanced_ce(logits, labels).item() == pytest.approx(np.mean(expected), rel=1e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_unlabelled_pixels_get_no_gradient(name):
    logits, labels = example(1 if name == "dice_bce" else 4)
    labels[:, :4] = labels[2] = UNLABELLED
    LOSSES[name](logits.requires_grad_(), labels).backward()
    assert not logits.grad[:, :, :4].any() and not logits.grad[2].any()
    assert logits.grad[0, :, 4:].all() and logits.grad.isfinite().all()


@pytest.mark.parametrize("loss", [cross_entropy, balanced_ce, ce_dice])
def test_where_the_sac_was_not_outlined_either_class_is_right(loss):
    labels = torch.zeros(1, 8, 8, dtype=torch.uint8)
    labels[:, :4] = CANAL_OR_SAC

    def answering(label):
        logits = 20 * functional.one_hot(torch.where(labels > 0, label, 0), 4).movedim(-1, 1).float()
        return loss(logits, labels).item()

    assert answering(CANAL) == pytest.approx(0, abs=1e-4) == answering(SAC)
    assert answering(3) > 5
