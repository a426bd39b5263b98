import pytest
import torch

from mskcad.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 144), (48, 20)])
def test_singular_values_come_near_one_and_the_vectors_stay(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix) @ right.T
    assert inner.diag().min() > 0.6 and inner.diag().max() < 1.3
    assert (inner - inner.diag().diag()).abs().max() < 1e-3


def test_wide_convolutions_take_a_fifth_of_the_learning_rate_and_the_rest_all_of_it():
    torch.manual_seed(0)
    weights = [torch.zeros(shape, requires_grad=True) for shape in ((16, 32, 3, 3), (16, 3, 3, 3), (16,))]
    for weight in weights:
        weight.grad = 1000 * torch.randn_like(weight)
    gradient = weights[0].grad
    Muon(weights, lr=0.01).step()
    assert [each.detach().square().mean().sqrt() for each in weights] == pytest.approx([0.002, 0.01, 0.01], rel=0.25)
    assert torch.cosine_similarity(weights[0].flatten(), gradient.flatten(), 0) < -0.9
