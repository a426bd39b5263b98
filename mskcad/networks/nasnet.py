"""NASNet-A from timm's cells, at any depth and width."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct
from timm.layers import create_conv2d
from timm.models.nasnet import CellStem0, CellStem1, FirstCell, NormalCell, ReductionCell0, ReductionCell1
from torch import Tensor, nn

from mskcad.errors import ModelError
from mskcad.networks.base import Count, imagenet_weights, pad_to_multiple

NASNET_LARGE = "nasnetalarge.tf_in1k"


class NasNetSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are NASNet-A (6 @ 4032). `cells` and `widths` are those of its three stages.

    The ImageNet weights were made with TensorFlow's lopsided `padding`; "even" is faster.
    """

    stem: Count = 96
    stem_width: Count = 42
    cells: tuple[Count, Count, Count] = (6, 6, 6)
    widths: tuple[Count, Count, Count] = (168, 336, 672)
    padding: Literal["same", "even"] = "same"

    @property
    def pad_type(self) -> str:
        """timm's name for the padding."""
        return "same" if self.padding == "same" else ""


COMPACT: dict[str, Any] = {"stem": 16, "stem_width": 8, "cells": (1, 1, 2), "widths": (32, 48, 64), "padding": "even"}


@dataclass
class Streams:
    """The encoder's outputs at 1/2 to 1/32 of the input's size, and the stream h_(i-1) of the last."""

    levels: list[Tensor]
    before_last: Tensor


class NasNet(nn.Module):
    """NASNet-A without its top. Parameters are named as in timm's `nasnetalarge`."""

    def __init__(self, settings: NasNetSettings) -> None:
        super().__init__()
        self.settings = settings
        pad = settings.pad_type
        # timm's first convolution is unpadded and loses a row. Padded, the same weights halve the size exactly.
        self.conv0 = nn.Sequential()
        self.conv0.add_module("conv", create_conv2d(3, settings.stem, 3, stride=2, padding=pad))
        self.conv0.add_module("bn", nn.BatchNorm2d(settings.stem, eps=0.001))
        self.cell_stem_0 = CellStem0(settings.stem, settings.stem_width, pad)
        self.cell_stem_1 = CellStem1(settings.stem, 2 * settings.stem_width, pad)

        before, last = 4 * settings.stem_width, 8 * settings.stem_width
        self.level_widths = [settings.stem, before]
        self.stages: list[list[str]] = []
        for stage, (cells, width) in enumerate(zip(settings.cells, settings.widths, strict=True)):
            if stage:
                reduction = (ReductionCell0, ReductionCell1)[stage - 1]
                self.add_module(f"reduction_cell_{stage - 1}", reduction(before, width, last, width, pad))
                last = 4 * width
            self.stages.append([f"cell_{sum(settings.cells[:stage]) + i}" for i in range(cells)])
            for index, name in enumerate(self.stages[-1]):
                kind, left = (NormalCell, width) if index else (FirstCell, width // 2)
                self.add_module(name, kind(before, left, last, width, pad))
                before, last = last, 6 * width
            self.level_widths.append(last)
        self.before_last_width = before
        self.num_features = last

    def streams(self, x: Tensor) -> Streams:
        """Run on an input whose sides are multiples of 32."""
        stem = self.conv0(x)
        before = self.cell_stem_0(stem)
        last = self.cell_stem_1(stem, before)
        levels = [stem, before]
        for stage, names in enumerate(self.stages):
            if stage:
                # As in the published model, the cell after a reduction takes the same h_(i-1) as the reduction.
                last = self.get_submodule(f"reduction_cell_{stage - 1}")(last, before)
            for name in names:
                before, last = last, self.get_submodule(name)(last, before)
            levels.append(last)
        return Streams(levels, before)

    def forward(self, x: Tensor) -> Tensor:
        """Pooled features, as a timm model without a classifier gives."""
        return self.streams(pad_to_multiple(x, 32)).levels[-1].relu().mean((2, 3))

    def load_imagenet(self) -> None:
        """Take timm's weights by name, unchanged."""
        if self.settings != NasNetSettings():
            raise ModelError(f"Only the paper's size fits the weights of {NASNET_LARGE}; set `imagenet = false`.")
        self.load_state_dict(imagenet_weights(NASNET_LARGE, num_classes=0))
