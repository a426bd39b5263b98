"""The device and precision that training runs in, and its fellow processes under `torchrun`."""

import atexit
import os
from dataclasses import dataclass

import torch
from torch import distributed

from mskcad.errors import DeviceError
from mskcad.models.runtime import Device
from mskcad.models.torch_runtime import check_cuda


@dataclass(frozen=True)
class Hardware:
    """Get one from `find_hardware`."""

    device: torch.device
    precision: torch.dtype
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that prints and writes."""
        return self.rank == 0

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"
        each = f"{name}, {str(self.precision).removeprefix('torch.')}"
        return each if self.processes == 1 else f"{self.processes} processes ({each})"

    def autocast(self) -> torch.autocast:
        """Mixed precision, where the hardware gains by it."""
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else torch.bfloat16, enabled=mixed)

    def agree(self, value: float) -> float:
        """The leader's value. Clocks differ, and all processes must stop at the same step."""
        if self.processes == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def share(self, data: bytes) -> bytes:
        """The leader's bytes, so that the machines need no common disk."""
        if self.processes == 1 or not (size := int(self.agree(len(data)))):
            return data
        shared = torch.frombuffer(bytearray(data if self.leads else size), dtype=torch.uint8).to(self.device)
        distributed.broadcast(shared, 0)
        return shared.cpu().numpy().tobytes()


def find_hardware(device: Device = "auto") -> Hardware:
    """Take a GPU if one works, and join the other processes if `torchrun` started this one."""
    chosen = torch.device("cpu")
    if device != "cpu":
        try:
            check_cuda()
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
            torch.cuda.set_device(chosen)
        except DeviceError:
            if device == "cuda":
                raise
    if chosen.type == "cuda":
        precision = torch.bfloat16 if torch.cuda.get_device_capability(chosen)[0] >= 8 else torch.float16
    else:
        # Without these instructions bfloat16 is emulated, and slower than float32.
        precision = torch.bfloat16 if getattr(torch.cpu, "_is_avx512_bf16_supported", bool)() else torch.float32
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Hardware(chosen, precision)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if chosen.type == "cuda" and distributed.is_nccl_available() else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Hardware(chosen, precision, distributed.get_rank(), distributed.get_world_size())
