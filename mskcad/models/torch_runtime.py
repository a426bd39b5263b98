"""Prediction with torch: in half precision on CUDA, and in full precision on the CPU as a reference."""

from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from mskcad.errors import DeviceError, ModelError
from mskcad.models.card import NetworkCard
from mskcad.networks.catalog import WithProbabilities, build_network

_GPU_LANES = 2


def check_cuda() -> None:
    """Raise unless a convolution runs: torch also reports GPUs that its build has no kernels for."""
    if not torch.cuda.is_available():
        raise DeviceError(f"CUDA cannot be used: PyTorch {torch.__version__} sees no GPU.")
    try:
        ones = torch.ones(1, 1, 3, 3, device="cuda", dtype=torch.float16)
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        raise DeviceError(f"CUDA cannot be used: PyTorch {torch.__version__} fails on this GPU: {error}") from error


class TorchRuntime:
    """Runs a network rebuilt from its card and safetensors weights.

    On CUDA each lane has a stream of its own, so one batch is copied while another is computed.
    """

    batch_pixels = 2**20

    def __init__(self, network: NetworkCard, weights: Path, *, device: str) -> None:
        try:
            module = build_network(network.name, network.settings)
            module.load_state_dict(load_file(weights))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ModelError(f"{weights} does not fit the network {network.name!r} of its card: {error}") from error
        self._device = torch.device(device)
        self._half = self._on_gpu = self._device.type == "cuda"
        self.lanes = _GPU_LANES if self._on_gpu else 1
        self._module = WithProbabilities(module).eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = f"cuda ({torch.cuda.get_device_name(self._device)})" if self._half else "cpu"
        if self._on_gpu:
            self._streams = cycle([torch.cuda.Stream(self._device) for _ in range(self.lanes)])
            torch.cuda.synchronize(self._device)  # The lanes' streams do not wait for the weights.

    @torch.inference_mode()
    def __call__(self, batch_ncyx: NDArray[np.float32]) -> NDArray[np.float32]:
        """Probabilities for a batch of inputs."""
        batch = torch.tensor(np.ascontiguousarray(batch_ncyx), dtype=torch.float32)
        if not self._on_gpu:
            return np.asarray(self._module(batch))
        with torch.cuda.stream(stream := next(self._streams)):
            probabilities = self._on_cuda(batch.pin_memory().to(self._device, non_blocking=True))
            pinned = torch.empty(probabilities.shape, pin_memory=True).copy_(probabilities, non_blocking=True)
        stream.synchronize()
        return np.asarray(pinned)

    def _on_cuda(self, batch: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", dtype=torch.float16, enabled=(half := self._half)):
            probabilities: torch.Tensor = self._module(batch)
        # Half precision overflows at 65504, which a network trained in bfloat16 may pass.
        if half and not probabilities.isfinite().all():
            self._half = False
            probabilities = self._module(batch)
        return probabilities.float().contiguous()
