"""Networks by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from torch import Tensor, nn

from mskcad.networks import classifier, comparators, ddunet, nasunet, view_check
from mskcad.networks.base import Network


@dataclass(frozen=True)
class Entry:
    """A network, the type of its settings, and the settings of each size."""

    build: Callable[[Any], Network]
    settings: type[msgspec.Struct]
    sizes: Mapping[str, Mapping[str, Any]]


NETWORKS = {
    "ddunet": Entry(ddunet.DduNet, ddunet.DduNetSettings, ddunet.SIZES),
    "nasunet": Entry(nasunet.NasUNet, nasunet.NasUNetSettings, nasunet.SIZES),
    "view-check": Entry(view_check.ViewCheck, view_check.ViewCheckSettings, {"compact": {}}),
    "classifier": Entry(classifier.Classifier, classifier.ClassifierSettings, classifier.SIZES),
    "unet": Entry(comparators.UNet, comparators.UNetSettings, {"paper": {}, "compact": {"width": 8}}),
    "segnet": Entry(comparators.SegNet, comparators.UNetSettings, {"paper": {}, "compact": {"width": 8}}),
    "fcn8s": Entry(
        comparators.Fcn8s,
        comparators.DecoderSettings,
        {
            "paper": {"encoder": "vgg16.tv_in1k", "width": 4096},
            "compact": {"encoder": "resnet18.tv_in1k", "width": 64},
        },
    ),
    "deeplabv3": Entry(
        comparators.DeepLabV3,
        comparators.EncoderSettings,
        {"paper": {"encoder": "resnet101.tv_in1k"}, "compact": {"encoder": "resnet18.tv_in1k"}},
    ),
    "timm-unet": Entry(
        comparators.TimmUNet, comparators.DecoderSettings, {"compact": {"encoder": "resnet18.tv_in1k", "width": 16}}
    ),
}


def full_settings(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check the settings and spell out their `size`, so that a saved model outlives changes to the sizes."""
    if name not in NETWORKS:
        raise ValueError(f"There is no network {name!r}. Choose from {', '.join(NETWORKS)}.")
    entry, given = NETWORKS[name], dict(settings)
    size = given.pop("size", None)
    if size is not None and size not in entry.sizes:
        raise ValueError(f"The network {name!r} has no size {size!r}. Choose from {', '.join(entry.sizes)}.")
    try:
        checked = msgspec.convert({**entry.sizes.get(size, {}), **given}, entry.settings)
    except msgspec.ValidationError as error:
        raise ValueError(f"The settings of the network {name!r} are wrong: {error}") from error
    return dict(msgspec.json.decode(msgspec.json.encode(checked)))


def build_network(name: str, settings: Mapping[str, Any]) -> Network:
    """A network with random weights, such as `build_network("nasunet", {"size": "compact"})`."""
    full = full_settings(name, settings)
    return NETWORKS[name].build(msgspec.convert(full, NETWORKS[name].settings))


class WithProbabilities(nn.Module):
    """Adds a sigmoid to a network with one output channel, and a softmax to any other."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        logits = self.network(image).float()
        return logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)
