"""The losses of both papers, and cross-entropy plus Dice. Each takes logits (N, C, H, W) and labels (N, H, W).

They are written out because MONAI's cannot take partial labels: `UNLABELLED` pixels count for nothing, and on
`CANAL_OR_SAC` pixels the two classes count as one.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from mskcad.spine.labels import CANAL, CANAL_OR_SAC, SAC, UNLABELLED

Loss = Callable[[Tensor, Tensor], Tensor]


def _log_probabilities(logits: Tensor) -> Tensor:
    """One channel is the foreground's logit against a background of zero."""
    if logits.shape[1] == 1:
        return torch.cat([functional.logsigmoid(-logits), functional.logsigmoid(logits)], 1)
    return logits.log_softmax(1)


def _surprise(log_p: Tensor, labels: Tensor) -> Tensor:
    """Each pixel's cross-entropy."""
    exact = labels < CANAL_OR_SAC
    likelihood = log_p.gather(1, (labels * exact).long()[:, None])[:, 0] * exact
    if log_p.shape[1] > SAC:
        likelihood = torch.where(labels == CANAL_OR_SAC, torch.logaddexp(log_p[:, CANAL], log_p[:, SAC]), likelihood)
    return -likelihood


def _mean_surprise(log_p: Tensor, labels: Tensor) -> Tensor:
    return _surprise(log_p, labels).sum() / (labels != UNLABELLED).sum().clamp(min=1)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over labelled pixels. It also takes a classifier's logits (N, C) and classes (N,)."""
    return _mean_surprise(_log_probabilities(logits), labels)


def dice_bce(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 1 of the tendon paper, image by image, with both terms of the binary cross-entropy."""
    log_p = _log_probabilities(logits)
    known = labels != UNLABELLED
    p, g = (1 - log_p[:, 0].exp()) * known, ((labels > 0) & known).float()
    dice = (2 * (p * g).sum((1, 2)) + 1) / ((p * p + g).sum((1, 2)) + 1)
    return 1 - dice.mean() + _mean_surprise(log_p, labels)


def balanced_ce(logits: Tensor, labels: Tensor) -> Tensor:
    """The spine paper's loss: weights w_c = 1 - N_c / N for each image, and a sum over its pixels."""
    values = labels.flatten(1).long()
    counts = torch.zeros(len(labels), 256, device=labels.device).scatter_add_(1, values, (values != UNLABELLED).float())
    weights = 1 - counts / counts.sum(1, keepdim=True).clamp(min=1)
    return (weights.gather(1, values) * _surprise(_log_probabilities(logits), labels).flatten(1)).sum(1).mean()


def ce_dice(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus Dice over the whole batch, for each class and, in the spine, for the whole canal."""
    log_p = _log_probabilities(logits)
    p, known, either = log_p.exp(), labels != UNLABELLED, labels == CANAL_OR_SAC
    parts = [(p[:, c] * (known & ~either if c in (CANAL, SAC) else known), labels == c) for c in range(1, p.shape[1])]
    if p.shape[1] > SAC:
        parts.append(((p[:, CANAL] + p[:, SAC]) * known, either | (labels == CANAL) | (labels == SAC)))
    dice = [(2 * (found * true).sum() + 1) / (found.sum() + true.sum() + 1) for found, true in parts]
    return _mean_surprise(log_p, labels) + 1 - torch.stack(dice).mean()


LOSSES: dict[str, Loss] = {"dice_bce": dice_bce, "balanced_ce": balanced_ce, "ce_dice": ce_dice, "ce": cross_entropy}
