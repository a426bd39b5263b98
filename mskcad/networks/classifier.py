"""The classifier of Jahanifar et al.: a backbone, average pooling, and dense layers."""

from itertools import pairwise
from typing import Annotated, Any

import timm
import torch
from msgspec import Meta, Struct
from torch import Tensor, nn

from mskcad.networks.base import Count, Network, imagenet_weights, timm_model
from mskcad.networks.nasnet import COMPACT, NasNet, NasNetSettings


class ClassifierSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`backbone` is "nasnet", which `nasnet` describes, or any timm name. `hidden` are the dense layers' widths.

    The paper feeds its channels in as they are. With `normalise` they are scaled as a timm backbone's weights expect.
    """

    classes: Count = 2
    size_yx: tuple[Count, Count] = (331, 331)
    backbone: str = "nasnet"
    nasnet: NasNetSettings = NasNetSettings()
    normalise: bool = False
    hidden: tuple[Count, ...] = (1024, 64)
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.5


SIZES: dict[str, dict[str, Any]] = {"paper": {}, "compact": {"nasnet": COMPACT}}


class Classifier(Network):
    """Three channels (N, 3, H, W) from `classifier_input` to logits (N, classes)."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        self._name, self._options = settings.backbone, dict[str, object](num_classes=0)
        scaling = [(0.0,) * 3, (1.0,) * 3]
        self.backbone: Any
        if self._name == "nasnet":
            self.backbone = NasNet(settings.nasnet)
        else:
            if timm.is_model(self._name) and timm.get_pretrained_cfg(self._name).fixed_input_size:
                self._options["img_size"] = settings.size_yx
            self.backbone = timm_model(self._name, **self._options)
            if settings.normalise:
                scaling = [self.backbone.pretrained_cfg[key] for key in ("mean", "std")]
        for name, values in zip(("mean", "deviation"), scaling, strict=True):
            self.register_buffer(name, torch.tensor(values).reshape(1, 3, 1, 1), persistent=False)
        widths = [getattr(self.backbone, "head_hidden_size", self.backbone.num_features), *settings.hidden]
        self.hidden = nn.Sequential(
            *(nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Dropout(settings.dropout)) for a, b in pairwise(widths))
        )
        self.decision = nn.Linear(widths[-1], settings.classes)

    def features(self, channels: Tensor) -> Tensor:
        """What the decision layer sees."""
        return self.hidden(self.backbone((channels - self.mean) / self.deviation))

    def forward(self, channels: Tensor) -> Tensor:
        return self.decision(self.features(channels))

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.parameters())

    def load_imagenet(self) -> None:
        if isinstance(self.backbone, NasNet):
            self.backbone.load_imagenet()
        else:
            self.backbone.load_state_dict(imagenet_weights(self._name, **self._options))
