import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mskcad.training.depthwise import fast_depthwise, wide_depthwise_layers


@given(st.sampled_from([4, 5, 7]), st.integers(1, 2), st.integers(4, 13), st.integers(4, 13), st.booleans())
def test_outputs_and_gradients_are_torchs_own(kernel, stride, rows, columns, bias):
    torch.manual_seed(0)
    layer = nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=bias)
    x = torch.randn(3, 6, rows, columns, requires_grad=True)
    plain = layer(x)
    with fast_depthwise(wide_depthwise_layers(layer)):
        fast = layer(x)
    assert "Depthwise" in fast.grad_fn.name() and "Depthwise" not in layer(x).grad_fn.name()
    seen = [(y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])) for y in (plain, fast)]
    torch.testing.assert_close(*seen, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{"groups": 1}, {"dilation": 2}, {"padding_mode": "reflect"}, {"kernel_size": 3}])
def test_other_convolutions_are_left_alone(options):
    assert wide_depthwise_layers(nn.Conv2d(4, 4, **{"kernel_size": 5, "groups": 4} | options)) == []
