"""One interface over ONNX Runtime on the CPU and torch on CUDA."""

from __future__ import annotations

import ctypes
import logging
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from mskcad.errors import DeviceError

# Slicer's own process imports this module, and has no msgspec.
if TYPE_CHECKING:
    from mskcad.models.card import NetworkCard

Device = Literal["auto", "cpu", "cuda"]

logger = logging.getLogger(__name__)


class Runtime(Protocol):
    """A network that is ready to predict."""

    device: str
    """What runs it, for the user: "cpu", or "cuda" and the GPU's name."""
    batch_pixels: int
    """How many pixels a batch should hold to run fastest."""
    lanes: int
    """How many threads should call it at once."""

    def __call__(self, batch_ncyx: NDArray[np.float32]) -> NDArray[np.float32]:
        """Probabilities for a batch of inputs."""
        ...


def has_nvidia_driver() -> bool:
    """Whether CUDA could work at all. Asking torch instead would cost every CPU run seconds of import."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def open_runtime(network: NetworkCard, *, graph: Path, weights: Path, device: Device, threads: int | None) -> Runtime:
    """Open a network on `device`. "auto" takes the GPU only if a trial operation works on it."""
    if device not in ("auto", "cpu", "cuda"):
        raise DeviceError(f"The device must be auto, cpu or cuda, not {device!r}.")
    if device != "cpu":
        try:
            return _open_cuda(network, weights)
        except DeviceError as error:
            if device == "cuda":
                raise
            logger.info("Running on the CPU. %s", error)

    from mskcad.models.onnx_runtime import OnnxRuntime

    return OnnxRuntime(graph, threads=threads)


def _open_cuda(network: NetworkCard, weights: Path) -> Runtime:
    if not has_nvidia_driver():
        raise DeviceError("CUDA cannot be used: this computer has no NVIDIA driver.")
    if find_spec("torch") is None:
        raise DeviceError("CUDA cannot be used: PyTorch is not installed. It comes with the `train` extra.")
    try:
        from mskcad.models.torch_runtime import TorchRuntime, check_cuda

        check_cuda()
        return TorchRuntime(network, weights, device="cuda")
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(f"CUDA cannot be used: {error}") from error
