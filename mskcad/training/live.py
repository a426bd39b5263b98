"""Networks that are still in memory, behind the interfaces that prediction uses."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from mskcad.models.card import Part
from mskcad.models.folder import Model
from mskcad.models.runtime import Device, Runtime
from mskcad.networks.base import Network
from mskcad.networks.catalog import WithProbabilities


class LiveRuntime:
    """Predicts in full precision, on the device that holds the network."""

    batch_pixels, lanes = 2**18, 1

    def __init__(self, network: Network) -> None:
        self._module = WithProbabilities(network).eval()
        self.device = str(next(network.parameters()).device)

    @torch.no_grad()
    def __call__(self, batch_ncyx: NDArray[np.float32]) -> NDArray[np.float32]:
        batch = torch.as_tensor(np.ascontiguousarray(batch_ncyx), device=self.device)
        return np.asarray(self._module(batch).cpu())


@dataclass(frozen=True)
class LiveModel(Model):
    """A model that has not been saved, so that each fold is scored by the code that users run."""

    networks: Mapping[Part, Network]

    def runtime(self, part: Part = "segmenter", device: Device = "auto", *, threads: int | None = None) -> Runtime:
        return LiveRuntime(self.networks[part])
