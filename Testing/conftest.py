"""Fixtures and settings for the whole suite."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from mskcad.models.runtime import has_nvidia_driver

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# With a process on each core, torch's threads would only spin while they wait for each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real scans beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return SHARED_DATA


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (
        has_nvidia_driver() and pytest.importorskip("torch").cuda.is_available()
    ):
        pytest.skip("needs a CUDA device")
