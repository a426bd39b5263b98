"""Fast gradients for wide depthwise convolutions on the CPU, where NASNet and ConvNeXt otherwise spend half a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# oneDNN has a vectorised weight gradient only for depthwise kernels up to this wide.
_STRIP = 3


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: nn.Conv2d) -> Tensor:
        y = functional.conv2d(x, weight, bias, layer.stride, layer.padding, 1, layer.groups)
        context.layer = layer
        context.save_for_backward(x.to(y.dtype), weight.to(y.dtype))
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        (x, weight), layer = context.saved_tensors, context.layer
        dy, stride, width = _packed(dy), layer.stride, weight.shape[3]
        # A strided input gradient is vectorised only in float32.
        kind = dy.dtype if stride == (1, 1) else torch.float32
        dx = _gradient(dy.to(kind), x.to(kind), weight.to(kind), stride, layer.padding, 0)

        rows, columns = layer.padding
        padded, reach = functional.pad(x, (columns, columns, rows, rows)), (dy.shape[3] - 1) * stride[1] + _STRIP
        strip, dweight = _packed(weight[..., :_STRIP]), torch.empty_like(weight)
        for left in (*range(0, width - _STRIP, _STRIP), width - _STRIP):
            seen = _packed(padded[..., left : left + reach])
            dweight[..., left : left + _STRIP] = _gradient(dy, seen, strip, stride, (0, 0), 1)
        return dx, dweight, None if layer.bias is None else dy.sum((0, 2, 3), dtype=torch.float32), None


def _packed(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _gradient(dy: Tensor, x: Tensor, weight: Tensor, stride: Any, padding: Any, of: int) -> Tensor:
    """The gradient of the input (`of` = 0) or of the weight (1)."""
    wanted = [of == 0, of == 1, False]
    return torch.ops.aten.convolution_backward(
        dy, x, weight, None, stride, padding, (1, 1), False, (0, 0), x.shape[1], wanted
    )[of]


def wide_depthwise_layers(network: nn.Module) -> list[nn.Conv2d]:
    """The layers that gain from `fast_depthwise`."""
    return [
        layer
        for layer in network.modules()
        if type(layer) is nn.Conv2d
        and layer.groups == layer.in_channels == layer.out_channels > 1
        and layer.kernel_size[1] > _STRIP
        and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
        and not isinstance(layer.padding, str)
        and layer.weight.device.type == "cpu"
    ]


def _convolve(layer: nn.Conv2d, x: Tensor) -> Tensor:
    return _Depthwise.apply(x, layer.weight, layer.bias, layer)


@contextmanager
def fast_depthwise(layers: list[Any]) -> Iterator[None]:
    """What these layers compute inside has the same value and gradient, sooner. Afterwards they are as they were."""
    for layer in layers:
        layer.forward = partial(_convolve, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
