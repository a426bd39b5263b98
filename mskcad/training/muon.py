"""The Muon optimiser (Jordan et al., 2024) for convolutions, which learns more from each of a CPU's few steps.

torch's own takes only matrices, works in bfloat16, and is missing from the older releases that Slicer may have.
"""

import torch
from torch import Tensor

# The quintic iteration that brings a matrix's singular values near 1.
_LINEAR, _CUBIC, _QUINTIC, _ITERATIONS = 3.4445, -4.7750, 2.0315, 5
# About the size of AdamW's updates, so that one learning rate serves both.
_UPDATE_RMS = 0.2
_MOMENTUM = 0.95
_FEWEST_CHANNELS = 8


class Muon(torch.optim.AdamW):
    """Convolutions between feature maps step along their orthogonalised momentum. AdamW takes the rest."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None or weight.ndim != 4 or min(weight.shape[:2]) < _FEWEST_CHANNELS:
                    continue
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                ahead = weight.grad.lerp(state["momentum"], _MOMENTUM).flatten(1)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                step_size = group["lr"] * _UPDATE_RMS * max(ahead.shape) ** 0.5
                weight.sub_(orthogonalised(ahead).reshape(weight.shape), alpha=step_size)
                weight.grad = None
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with all singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x
