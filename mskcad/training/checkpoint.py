"""The state of a run in one safetensors file, so that resuming never unpickles anything."""

from pathlib import Path

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from mskcad.errors import ModelError
from mskcad.files import atomic_path
from mskcad.training.hardware import Hardware


class History(msgspec.Struct):
    """How far a run has come. The curves are (step, mean loss) pairs."""

    steps: int = 0
    done: float = 0
    seconds: float = 0
    loss: list[tuple[int, float]] = []
    held_out_loss: list[tuple[int, float]] = []


def plain_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies in the layout that safetensors stores."""
    return {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }


class Checkpoint:
    """Saves and restores a network, its moving average and its optimiser. Without a path it does neither."""

    def __init__(
        self,
        path: Path | None,
        network: nn.Module,
        average: dict[str, Tensor],
        optimiser: torch.optim.Optimizer,
        hardware: Hardware,
    ) -> None:
        self._path = path if hardware.leads else None
        self._network, self._average, self._optimiser, self._hardware = network, average, optimiser, hardware

    def _weights(self) -> dict[str, Tensor]:
        groups = {"network": self._network.state_dict(), "average": self._average}
        return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}

    def save(self, history: History) -> None:
        """Replace the file. A finished run needs its optimiser no more."""
        if self._path is None:
            return
        tensors = self._weights()
        tensors["history"] = torch.frombuffer(bytearray(msgspec.json.encode(history)), dtype=torch.uint8)
        if history.done < 1:
            for index, state in self._optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{index}/{key}": value for key, value in state.items() if value is not None}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(self._path) as scratch:
            safetensors.torch.save_file(plain_tensors(tensors), scratch)

    def restore(self) -> History:
        """Go back to the saved state, if there is one."""
        data = self._hardware.share(self._path.read_bytes() if self._path and self._path.is_file() else b"")
        if not data:
            return History()
        try:
            saved = safetensors.torch.load(data)
            history = msgspec.json.decode(saved.pop("history").numpy().tobytes(), type=History)
            for name, tensor in self._weights().items():
                tensor.copy_(saved.pop(name))
        except (SafetensorError, KeyError, msgspec.MsgspecError) as error:
            raise ModelError(f"The checkpoint {self._path} is damaged ({error}). Delete it to start anew.") from error
        parameters = [parameter for group in self._optimiser.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in saved.items():
            _, index, key = name.split("/")
            parameter = parameters[int(index)]
            # Fused optimisers need each state in its parameter's memory layout.
            laid_out = torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor.clone()
            state.setdefault(int(index), {})[key] = laid_out
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": state})
        return history
