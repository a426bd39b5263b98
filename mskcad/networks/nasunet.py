"""NASUNet (Jahanifar et al., arXiv 2011.11777): a NASNet-A encoder and a decoder of Enlarging and Normal cells."""

from typing import Any

import torch
from timm.models.nasnet import ActConvBn, NormalCell
from torch import Tensor, nn
from torch.nn import functional

from mskcad.networks.base import Count, Segmenter, SegmenterSettings, conv_norm_relu
from mskcad.networks.nasnet import COMPACT, NasNet, NasNetSettings


class NasUNetSettings(SegmenterSettings, frozen=True, kw_only=True):
    """`decoder` holds the cells' widths at 1/16 to 1/2 of the input's size, and `head` that of the last layers."""

    encoder: NasNetSettings = NasNetSettings()
    decoder: tuple[Count, Count, Count, Count] = (168, 84, 42, 21)
    head: Count = 32


SIZES: dict[str, dict[str, Any]] = {
    "paper": {},
    "compact": {"encoder": COMPACT, "decoder": (32, 24, 16, 8), "head": 16},
}


def _transposed(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.ReLU(),
        nn.ConvTranspose2d(inputs, outputs, kernel, 2, (kernel - 1) // 2, output_padding=kernel % 2, bias=False),
        nn.BatchNorm2d(outputs, eps=0.001),
    )


def _nearest(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="nearest")


class EnlargingCell(nn.Module):
    """Doubles the size of two streams by several kernels at once. Its one output has 3 x `width` channels."""

    def __init__(self, before_width: int, last_width: int, width: int) -> None:
        super().__init__()
        self.conv_prev_1x1 = ActConvBn(before_width, width, 1)
        self.conv_1x1 = ActConvBn(last_width, width, 1)
        self.transposed_2, self.transposed_3, self.transposed_5 = (_transposed(width, width, k) for k in (2, 3, 5))
        self.pool = nn.AvgPool2d(3, 1, 1, count_include_pad=False)

    def forward(self, last: Tensor, before: Tensor) -> Tensor:
        last, before = self.conv_1x1(last), self.conv_prev_1x1(before)
        repeated = _nearest(last)
        pairs = [
            self.transposed_5(last) + _nearest(before),
            self.transposed_3(before) + self.pool(repeated),
            self.transposed_2(before) + repeated,
        ]
        return torch.cat(pairs, 1)


class NasUNet(Segmenter):
    """At each level an Enlarging cell feeds a Normal cell, whose stream h_(i-1) is the encoder's at that level."""

    def __init__(self, settings: NasUNetSettings) -> None:
        super().__init__(settings)
        self.encoder = NasNet(settings.encoder)
        *skips, last = self.encoder.level_widths
        before = self.encoder.before_last_width
        self.enlarging, self.normal = nn.ModuleList(), nn.ModuleList()
        for width, skip in zip(settings.decoder, reversed(skips), strict=True):
            self.enlarging.append(EnlargingCell(before, last, width))
            self.normal.append(NormalCell(skip, width, 3 * width, width))
            before, last = 3 * width, 6 * width
        self.head = nn.Sequential(
            _transposed(last, settings.head, 2),
            nn.ReLU(inplace=True),
            conv_norm_relu(settings.head, settings.head),
            nn.Conv2d(settings.head, settings.classes, 1),
        )

    def segment(self, channels: Tensor) -> Tensor:
        streams = self.encoder.streams(channels)
        *skips, last = streams.levels
        before = streams.before_last
        for enlarging, normal, skip in zip(self.enlarging, self.normal, reversed(skips), strict=True):
            before = enlarging(last, before)
            last = normal(before, skip)
        return self.head(last)

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())

    def load_imagenet(self) -> None:
        self.encoder.load_imagenet()
