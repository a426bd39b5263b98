"""DDU-Net (Tang et al., arXiv 1910.09198): two densely connected U-Nets at two scales, fused by a 1x1 convolution."""

from collections import OrderedDict
from typing import Annotated, Any, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from mskcad.errors import ModelError
from mskcad.networks.base import (
    Count,
    Segmenter,
    SegmenterSettings,
    conv_norm_relu,
    crop_like,
    enlarge,
    imagenet_weights,
    pad_to_multiple,
)

DENSENET = "densenet121.tv_in1k"


class DduNetSettings(SegmenterSettings, frozen=True, kw_only=True):
    """The defaults are the paper's. `skips`, `dense`, `branches` and `growth` are its ablations.

    Without `bottleneck` a dense layer is one 3x3 convolution. `transitions` are the widths after the first three
    blocks (by default half the block's). `detail` is the width of a thin path at the input's own resolution.
    """

    classes: Count = 4
    stem: Count = 64
    stem_kernel: Count = 7
    layers: tuple[Count, Count, Count, Count] = (6, 12, 24, 16)
    growth: Count = 32
    bottleneck: bool = True
    transitions: tuple[Count, Count, Count] | None = None
    decoder: tuple[Count, Count, Count] = (256, 128, 64)
    detail: Annotated[int, Meta(ge=0, le=256)] = 0
    skips: bool = True
    dense: bool = True
    branches: Literal["both", "upper", "lower"] = "both"


SIZES: dict[str, dict[str, Any]] = {
    "paper": {},
    # Widths are multiples of 16, which keeps ONNX Runtime in its blocked layout from end to end.
    "compact": {
        "stem": 32,
        "stem_kernel": 4,
        "layers": (2, 3, 4, 4),
        "growth": 16,
        "bottleneck": False,
        "transitions": (32, 48, 64),
        "decoder": (48, 32, 16),
        "detail": 16,
    },
}


def _layer(inputs: int, settings: DduNetSettings) -> nn.Module:
    if not settings.bottleneck:
        return conv_norm_relu(inputs, settings.growth)
    middle = 4 * settings.growth
    return nn.Sequential(
        OrderedDict(
            norm1=nn.BatchNorm2d(inputs),
            relu1=nn.ReLU(inplace=True),
            conv1=nn.Conv2d(inputs, middle, 1, bias=False),
            norm2=nn.BatchNorm2d(middle),
            relu2=nn.ReLU(inplace=True),
            conv2=nn.Conv2d(middle, settings.growth, 3, padding=1, bias=False),
        )
    )


def _transition(inputs: int, outputs: int, settings: DduNetSettings) -> nn.Module:
    if not settings.bottleneck:
        return nn.Sequential(conv_norm_relu(inputs, outputs, 1), nn.AvgPool2d(2))
    return nn.Sequential(
        OrderedDict(
            norm=nn.BatchNorm2d(inputs),
            relu=nn.ReLU(inplace=True),
            conv=nn.Conv2d(inputs, outputs, 1, bias=False),
            pool=nn.AvgPool2d(2),
        )
    )


class DenseBlock(nn.ModuleDict):
    """Each layer sees all the layers before it."""

    def __init__(self, inputs: int, layers: int, settings: DduNetSettings) -> None:
        super().__init__({f"denselayer{i + 1}": _layer(inputs + i * settings.growth, settings) for i in range(layers)})

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.values():
            x = torch.cat([x, layer(x)], 1)
        return x


class Branch(nn.Module):
    """One U-Net. The upper runs its blocks at 1/2 to 1/16 of the input's size, and the lower at half that.

    The encoder's parameters are named as in DenseNet-121.
    """

    def __init__(self, settings: DduNetSettings, *, lower: bool) -> None:
        super().__init__()
        self.lower, self.skips = lower, settings.skips
        kernel = settings.stem_kernel
        self.features = nn.ModuleDict(
            {
                "conv0": nn.Conv2d(3, settings.stem, kernel, 2, (kernel - 1) // 2, bias=False),
                "norm0": nn.BatchNorm2d(settings.stem),
                # The window's centre stays where the stem's kernel put it.
                "pool0": nn.MaxPool2d(2 + kernel % 2, 2, kernel % 2) if lower else nn.Identity(),
            }
        )
        width, block_widths = settings.stem, []
        for index, layers in enumerate(settings.layers):
            grown = width + layers * settings.growth
            block = DenseBlock(width, layers, settings) if settings.dense else conv_norm_relu(width, grown)
            self.features[f"denseblock{index + 1}"] = block
            block_widths.append(grown)
            if index < 3:
                width = settings.transitions[index] if settings.transitions else grown // 2
                self.features[f"transition{index + 1}"] = _transition(grown, width, settings)
        self.features["norm5"] = nn.BatchNorm2d(block_widths[-1])

        width = block_widths.pop()
        self.decoder = nn.ModuleList()
        for outputs, skip in zip(settings.decoder, reversed(block_widths), strict=True):
            self.decoder.append(conv_norm_relu(width + skip * settings.skips, outputs))
            width = outputs
        self.detail = None
        if settings.detail and not lower:
            self.detail = conv_norm_relu(3, settings.detail)
            self.narrow = nn.Conv2d(width, settings.detail, 1, bias=False)
            self.refine = conv_norm_relu(settings.detail, settings.detail)
            width = settings.detail
        self.head = nn.Conv2d(width, settings.classes, 1)

    def forward(self, channels: Tensor) -> Tensor:
        padded = pad_to_multiple(channels, 32 if self.lower else 16)
        features = self.features
        x = features["pool0"](functional.relu(features["norm0"](features["conv0"](padded))))
        skips = []
        for index in (1, 2, 3):
            skips.append(features[f"denseblock{index}"](x))
            x = features[f"transition{index}"](skips[-1])
        x = functional.relu(features["norm5"](features["denseblock4"](x)))
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            x = stage(torch.cat([enlarge(x), skip], 1) if self.skips else enlarge(x))
        if self.detail is None:
            logits = enlarge(self.head(x), 4 if self.lower else 2)
        else:
            logits = self.head(self.refine(enlarge(self.narrow(x)) + self.detail(padded)))
        return crop_like(logits, channels)


class DduNet(Segmenter):
    """Each branch scores the classes, and a 1x1 convolution weighs the two."""

    def __init__(self, settings: DduNetSettings) -> None:
        super().__init__(settings)
        names = ("upper", "lower") if settings.branches == "both" else (settings.branches,)
        self.branches = nn.ModuleDict({name: Branch(settings, lower=name == "lower") for name in names})
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight)
        self.fuse = nn.Conv2d(len(names) * settings.classes, settings.classes, 1)
        with torch.no_grad():
            self.fuse.weight.copy_(torch.eye(settings.classes).repeat(1, len(names))[:, :, None, None] / len(names))

    def training_logits(self, image: Tensor) -> list[Tensor]:
        channels = self.channels(image)
        branches = [branch(channels) for branch in self.branches.values()]
        return [self.fuse(torch.cat(branches, 1)), *branches]

    def forward(self, image: Tensor) -> Tensor:
        return self.training_logits(image)[0]

    def encoder_parameters(self) -> list[nn.Parameter]:
        return [parameter for name, parameter in self.branches.named_parameters() if ".features." in name]

    def load_imagenet(self) -> None:
        weights = imagenet_weights(DENSENET, num_classes=0)
        try:
            for name in self.branches:
                encoder = self.get_submodule(f"branches.{name}.features")
                encoder.load_state_dict({key.removeprefix("features."): value for key, value in weights.items()})
        except RuntimeError as error:
            raise ModelError(
                f"Only the paper's blocks, at growth 32, fit the weights of {DENSENET}; set `imagenet = false`."
            ) from error
