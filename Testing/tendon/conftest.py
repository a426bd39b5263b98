import pytest

from mskcad.datasets.shoulder.simulator import example
from mskcad.models.folder import load_model
from mskcad.tendon.pipeline import TendonPipeline


@pytest.fixture(scope="session")
def starter():
    return TendonPipeline(load_model(None, "tendon"), "cpu", threads=1)


@pytest.fixture(scope="session")
def shoulder():
    """The demo's ultrasound and its true outline."""
    return example()
