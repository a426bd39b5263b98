"""The classifier of Jahanifar et al.: a backbone, average pooling, and dense layers."""

from itertools import pairwise
from typing import Annotated, Any, Literal

import timm
import torch
from msgspec import Meta, Struct
from torch import Tensor, nn
from torch.nn import functional

from mskcad.networks.base import Count, Network, imagenet_weights, timm_model
from mskcad.networks.nasnet import COMPACT, NasNet, NasNetSettings


class ClassifierSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`backbone` is "nasnet", which `nasnet` describes, or any timm name. `hidden` are the dense layers' widths.

    Naming timm models in `region_backbones` puts `RegionPooling` of each in the backbone's place.
    """

    classes: Count = 2
    size_yx: tuple[Count, Count] = (331, 331)
    inputs: Literal["OI", "WM", "PI"] = "PI"
    backbone: str = "nasnet"
    nasnet: NasNetSettings = NasNetSettings()
    region_backbones: tuple[str, ...] = ()
    hidden: tuple[Count, ...] = (1024, 64)
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.5


SIZES: dict[str, dict[str, Any]] = {"paper": {}, "compact": {"nasnet": COMPACT}}


class TimmBackbone(nn.Module):
    """A timm model without its top, fed the three channels as they are."""

    def __init__(self, name: str, settings: ClassifierSettings) -> None:
        super().__init__()
        self._name, self._options = name, dict[str, object](num_classes=0)
        if timm.is_model(name) and timm.get_pretrained_cfg(name).fixed_input_size:
            self._options["img_size"] = settings.size_yx
        self.model = timm_model(name, **self._options)

    def forward(self, channels: Tensor) -> Tensor:
        return self.model(channels)

    def load_imagenet(self) -> None:
        self.model.load_state_dict(imagenet_weights(self._name, **self._options))


class RegionPooling(TimmBackbone):
    """A timm model's feature maps at three depths, averaged over the view and over regions of the outline.

    Frozen weights know photographs only, and a mask in a colour channel spoils their features. So the model sees the
    image alone, and the other channels say where to pool: WM inside the outline, PI also towards its rim.
    """

    scaling: Tensor

    def __init__(self, name: str, settings: ClassifierSettings) -> None:
        super().__init__(name, settings)
        self._inputs = settings.inputs
        scaling = torch.tensor([self.model.pretrained_cfg[key] for key in ("mean", "std")])
        self.register_buffer("scaling", scaling[:, None, :, None, None], persistent=False)
        # The last three stages of a convolutional network, or three spread over a transformer's second half.
        depth = len(self.model.feature_info)
        self._depths = 3 if depth <= 6 else [depth // 2 - 1, 3 * depth // 4 - 1, depth - 1]

    def forward(self, channels: Tensor) -> Tensor:
        grey, radius, last = channels.split(1, 1)
        extra = {"OI": [], "WM": [last], "PI": [(radius >= 0).float(), radius.relu().square()]}[self._inputs]
        regions = torch.cat([torch.ones_like(grey), *extra], 1)
        maps = self.model.forward_intermediates(
            (grey - self.scaling[0]) / self.scaling[1], indices=self._depths, norm=True, intermediates_only=True
        )
        pooled = []
        for each in maps:
            rows, columns = map(int, each.shape[2:])
            cell = (int(grey.shape[2]) // rows, int(grey.shape[3]) // columns)
            weights = functional.avg_pool2d(regions, cell)[:, :, :rows, :columns].flatten(2)
            weights = weights / (weights.sum(2, keepdim=True) + 1e-6)
            pooled.append((weights @ each.flatten(2).transpose(1, 2)).flatten(1))
        return torch.cat(pooled, 1)


class Classifier(Network):
    """Three channels (N, 3, H, W) from `classifier_input` to logits (N, classes)."""

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        backbones: list[NasNet | TimmBackbone] = [RegionPooling(name, settings) for name in settings.region_backbones]
        if not backbones:
            name = settings.backbone
            backbones = [NasNet(settings.nasnet) if name == "nasnet" else TimmBackbone(name, settings)]
        self._backbones = backbones
        self.backbones = nn.ModuleList(backbones).eval()
        with torch.no_grad():
            widths = [self._pooled(torch.zeros(1, 3, *settings.size_yx)).shape[1], *settings.hidden]
        self.backbones.train()
        self.hidden = nn.Sequential(
            *(nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Dropout(settings.dropout)) for a, b in pairwise(widths))
        )
        self.decision = nn.Linear(widths[-1], settings.classes)

    def _pooled(self, channels: Tensor) -> Tensor:
        return torch.cat([backbone(channels) for backbone in self.backbones], 1)

    def features(self, channels: Tensor) -> Tensor:
        """What the decision layer sees."""
        return self.hidden(self._pooled(channels))

    def forward(self, channels: Tensor) -> Tensor:
        return self.decision(self.features(channels))

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.backbones.parameters())

    def load_imagenet(self) -> None:
        for backbone in self._backbones:
            backbone.load_imagenet()
