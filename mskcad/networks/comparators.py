"""The networks that the papers compare with, and a U-Net on any timm encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.segmentation.deeplabv3 import DeepLabHead

from mskcad.networks.base import (
    Count,
    Segmenter,
    SegmenterSettings,
    conv_norm_relu,
    enlarge,
    imagenet_weights,
    timm_model,
)


class UNetSettings(SegmenterSettings, frozen=True, kw_only=True):
    """`width` is that of the first level; each further level doubles it."""

    width: Count = 64


class UNet(Segmenter):
    """U-Net (Ronneberger et al., 2015), from MONAI."""

    stride = 16

    def __init__(self, settings: UNetSettings) -> None:
        from monai.networks.nets import BasicUNet  # Takes seconds to import, and only this network needs it.

        super().__init__(settings)
        widths = [settings.width * factor for factor in (1, 2, 4, 8, 16, 1)]
        self.body = BasicUNet(2, 3, settings.classes, widths, act="relu", norm="batch")
        for module in self.body.modules():
            if hasattr(module, "is_pad"):
                module.is_pad = False

    def segment(self, channels: Tensor) -> Tensor:
        return self.body(channels)


class SegNet(Segmenter):
    """SegNet (Badrinarayanan et al., 2017): VGG-16's layers, mirrored, unpooling to where each maximum was."""

    def __init__(self, settings: UNetSettings) -> None:
        super().__init__(settings)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        inputs = 3
        for factor, layers in ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3)):
            width = settings.width * factor
            self.down.append(nn.Sequential(*(conv_norm_relu(width if i else inputs, width) for i in range(layers))))
            outputs = [width] * (layers - 1) + [inputs if self.up else width]
            self.up.append(nn.Sequential(*(conv_norm_relu(width, each) for each in outputs)))
            inputs = width
        self.head = nn.Conv2d(settings.width, settings.classes, 1)

    def segment(self, channels: Tensor) -> Tensor:
        x, places = channels, []
        for stage in self.down:
            unpooled = stage(x)
            x, indices = functional.max_pool2d(unpooled, 2, return_indices=True)
            places.append((unpooled, indices))
        for stage, (unpooled, indices) in zip(self.up[::-1], reversed(places), strict=True):
            # `max_unpool2d` does the same, but has no ONNX export.
            flat = torch.zeros_like(unpooled.flatten(2)).scatter(2, indices.flatten(2), x.flatten(2))
            x = stage(flat.reshape_as(unpooled))
        return self.head(x)


class EncoderSettings(SegmenterSettings, frozen=True, kw_only=True):
    """`encoder` is a timm name."""

    encoder: str


class DecoderSettings(EncoderSettings, frozen=True, kw_only=True):
    """`width` is that of the decoder's narrowest layer."""

    width: Count


class TimmSegmenter(Segmenter):
    """A decoder on the feature maps of a timm model."""

    def __init__(self, settings: EncoderSettings, **options: Any) -> None:
        super().__init__(settings)
        self._name, self._options = settings.encoder, {"features_only": True, **options}
        self.encoder = timm_model(self._name, **self._options)
        self.widths: list[int] = self.encoder.feature_info.channels()

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())

    def load_imagenet(self) -> None:
        self.encoder.load_state_dict(imagenet_weights(self._name, **self._options))


class TimmUNet(TimmSegmenter):
    """A U-Net with a light decoder, which learns fastest from ImageNet weights on a CPU."""

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__(settings)
        self.first_stride, *_, self.stride = self.encoder.feature_info.reduction()
        widths = [settings.width * 2 ** min(level, 2) for level in range(len(self.widths))]
        self.lateral = nn.ModuleList(conv_norm_relu(a, b, 1) for a, b in zip(self.widths, widths, strict=True))
        self.decoder = nn.ModuleList(conv_norm_relu(b, widths[max(i - 1, 0)]) for i, b in enumerate(widths))
        self.head = nn.Conv2d(widths[0], settings.classes, 1)
        if settings.classes == 1 and self.head.bias is not None:
            # Most pixels are background, and a run of a hundred steps would spend them on learning that.
            nn.init.constant_(self.head.bias, -2.5)

    def segment(self, channels: Tensor) -> Tensor:
        x = None
        for level, lateral, stage in [*zip(self.encoder(channels), self.lateral, self.decoder, strict=True)][::-1]:
            x = stage(lateral(level) if x is None else lateral(level) + enlarge(x))
        return enlarge(self.head(x), self.first_stride)


class Fcn8s(TimmSegmenter):
    """FCN-8s (Long et al., 2015): scores at 1/32, 1/16 and 1/8 of the size, summed. `width` is that of fc6 and fc7."""

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__(settings)
        self.top = nn.Sequential(
            nn.Conv2d(self.widths[-1], settings.width, 7, padding=3),
            nn.ReLU(inplace=True),
            nn.Dropout(),
            nn.Conv2d(settings.width, settings.width, 1),
            nn.ReLU(inplace=True),
            nn.Dropout(),
        )
        self.score_8, self.score_16, self.score_32 = (
            nn.Conv2d(width, settings.classes, 1) for width in (*self.widths[-3:-1], settings.width)
        )

    def segment(self, channels: Tensor) -> Tensor:
        *_, at_8, at_16, at_32 = self.encoder(channels)
        return enlarge(self.score_8(at_8) + enlarge(self.score_16(at_16) + enlarge(self.score_32(self.top(at_32)))), 8)


class DeepLabV3(TimmSegmenter):
    """DeepLab v3 (Chen et al., 2017), with torchvision's atrous pyramid."""

    stride = 16

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings, output_stride=16)
        self.head = DeepLabHead(self.widths[-1], settings.classes)

    def segment(self, channels: Tensor) -> Tensor:
        return enlarge(self.head(self.encoder(channels)[-1]), 16)
