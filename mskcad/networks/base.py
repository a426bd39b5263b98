"""What every network offers to training, and what every segmenter does to its input."""

from collections.abc import Sequence
from typing import Annotated, Any

import timm
import torch
from msgspec import Meta, Struct
from torch import Tensor, nn
from torch.nn import functional

from mskcad.errors import ModelError, WeightsUnavailable

Count = Annotated[int, Meta(ge=1, le=8192)]


class Network(nn.Module):
    """A module whose `forward` gives logits."""

    def encoder_parameters(self) -> list[nn.Parameter]:
        """The parameters that ImageNet weights fill. The tendon paper gives them a learning rate of their own."""
        return []

    def load_imagenet(self) -> None:
        """Fill the encoder from timm's ImageNet weights, downloading them the first time."""
        raise ModelError(f"There are no ImageNet weights for this {type(self).__name__}; set `imagenet = false`.")

    def training_logits(self, image: Tensor) -> list[Tensor]:
        """The logits, followed by those of any auxiliary outputs."""
        return [self(image)]


def timm_model(name: str, **options: object) -> Any:
    """A timm model with random weights. Names that would make timm fetch a configuration are refused."""
    if not timm.is_model(name):
        raise ValueError(f"timm has no model {name!r}; `timm.list_models()` gives the names.")
    return timm.create_model(name, **options)


def imagenet_weights(name: str, **options: object) -> dict[str, Tensor]:
    """The published weights of a timm model."""
    try:
        return dict(timm.create_model(name, pretrained=True, **options).state_dict())
    except Exception as error:  # The hub client's errors share no narrower base class.
        raise WeightsUnavailable(
            f"The ImageNet weights of {name!r} could not be fetched: {error}\n"
            "Connect to the internet once, or use a recipe with `imagenet = false`, such as the tendon's `compact`."
        ) from error


class SegmenterSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`classes` counts the output channels. Without `windows_hu` the input is grey levels."""

    classes: Count = 1
    windows_hu: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        if len(self.windows_hu) not in (0, 1, 3) or any(low >= high for low, high in self.windows_hu):
            raise ValueError(f"`windows_hu` must be one or three (low, high) pairs, not {self.windows_hu}")


class InputChannels(nn.Module):
    """Raw values (N, 1, H, W) to three channels: CT windows from -1 to 1, or the standardised grey image."""

    bounds_hu: Tensor

    def __init__(self, windows_hu: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        self.windowed = bool(windows_hu)
        bounds = torch.tensor([*windows_hu] * (3 if len(windows_hu) == 1 else 1), dtype=torch.float32)
        self.register_buffer("bounds_hu", bounds.reshape(-1, 2).T.contiguous(), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        if self.windowed:
            low, high = self.bounds_hu.reshape(2, 1, 3, 1, 1).unbind()
            return ((image - (low + high) / 2) * (2 / (high - low))).clamp(-1, 1)
        centred = image - image.mean((2, 3), keepdim=True)
        # One grey level is added so that a blank frame stays finite.
        standard = centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 1)
        return torch.cat([standard] * 3, 1)


class Segmenter(Network):
    """Takes raw values of any size. Subclasses write `segment`, for sides that are a multiple of `stride`."""

    stride = 32

    def __init__(self, settings: SegmenterSettings) -> None:
        super().__init__()
        self.channels = InputChannels(settings.windows_hu)

    def segment(self, channels: Tensor) -> Tensor:
        """Logits of the same height and width as the three-channel input."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> Tensor:
        return crop_like(self.segment(pad_to_multiple(self.channels(image), self.stride)), image)


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Add zeros below and to the right, so that every halving is exact and skip connections stay aligned."""
    # Kept positive, because ONNX rounds negative quotients the other way.
    below, right = ((side + multiple - 1) // multiple * multiple - side for side in x.shape[2:])
    return functional.pad(x, (0, right, 0, below))


def crop_like(x: Tensor, like: Tensor) -> Tensor:
    """Undo `pad_to_multiple`."""
    return x[:, :, : like.shape[2], : like.shape[3]]


def enlarge(x: Tensor, factor: int = 2) -> Tensor:
    """Bilinear upsampling."""
    return functional.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=False)


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """The order in which ONNX Runtime folds all three into one operation."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
