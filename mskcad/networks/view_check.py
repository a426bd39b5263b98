"""A small network that says whether an ultrasound shows the anatomy that a segmenter expects."""

from itertools import pairwise

import torch
from msgspec import Struct
from torch import Tensor, nn
from torch.nn import functional

from mskcad.networks.base import Count, InputChannels, Network, conv_norm_relu


class ViewCheckSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The image is first averaged over blocks of `shrink` pixels. Each width after the first halves it again."""

    shrink: Count = 4
    widths: tuple[Count, ...] = (16, 24, 40, 56)


class ViewCheck(Network):
    """Grey levels (N, 1, H, W) to one logit (N, 1). It sees too coarse an image to judge by speckle."""

    def __init__(self, settings: ViewCheckSettings) -> None:
        super().__init__()
        self.shrink = settings.shrink
        self.channels = InputChannels(())
        layers = [conv_norm_relu(3, settings.widths[0])]
        for before, width in pairwise(settings.widths):
            layers += [conv_norm_relu(before, width, stride=2), conv_norm_relu(width, width)]
        self.features = nn.Sequential(*layers)
        self.decision = nn.Linear(2 * settings.widths[-1], 1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.features(self.channels(functional.avg_pool2d(image, self.shrink)))
        return self.decision(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1))
