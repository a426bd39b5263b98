import subprocess
import sys

import numpy as np
import pytest

from mskcad.errors import DeviceError
from mskcad.models import runtime
from mskcad.models.folder import load_model


@pytest.fixture
def model():
    return load_model(None, "spine")


@pytest.fixture(params=["no driver", "no torch", "torch without CUDA", "no kernels for the card"])
def reason(request, monkeypatch):
    """Sets up one way for a GPU to be unusable, and gives the words that name it."""
    monkeypatch.setattr(runtime, "has_nvidia_driver", lambda: request.param != "no driver")
    if request.param == "no driver":
        return "no NVIDIA driver"
    if request.param == "no torch":
        monkeypatch.setattr(runtime, "find_spec", lambda name: None)
        return "not installed"
    import torch

    def fail(*arguments, **options):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: request.param == "no kernels for the card")
    monkeypatch.setattr(torch, "ones", fail)
    return "sees no GPU" if request.param == "torch without CUDA" else "no kernel image"


def test_auto_takes_the_cpu_and_cuda_says_why_not(model, reason):
    opened = model.runtime(device="auto")
    assert opened.device == "cpu"
    assert np.allclose(opened(np.zeros((2, 1, 40, 50), np.float32)).sum(axis=1), np.ones((2, 40, 50)), atol=1e-5)
    with pytest.raises(DeviceError, match=reason):
        model.runtime(device="cuda")


def test_an_unknown_device_is_named(model):
    with pytest.raises(DeviceError, match="'gpu'"):
        model.runtime(device="gpu")


def test_the_cpu_never_loads_torch():
    code = (
        "import sys; from mskcad.cohort import analysis; from mskcad.models.folder import load_model;"
        "load_model(None, 'spine').runtime(device='cpu'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.gpu
def test_auto_takes_a_working_gpu(model):
    assert model.runtime(device="auto").device.startswith("cuda (")
