import pytest
from cohort.toys import toy_model, write_band

from mskcad.cohort.settings import Settings


@pytest.fixture(scope="session")
def tendon_model(tmp_path_factory):
    return toy_model(tmp_path_factory.mktemp("models") / "Müller 腰椎 tendon", "tendon")


@pytest.fixture(scope="session")
def spine_model(tmp_path_factory):
    return toy_model(tmp_path_factory.mktemp("models") / "Müller 腰椎 spine", "spine")


@pytest.fixture
def settings(tendon_model):
    return Settings(task="tendon", model=tendon_model, device="cpu", pixel_mm=0.1)


@pytest.fixture
def images(tmp_path):
    """Bands that are 2, 3 and 4 mm thick under `settings`."""
    folder = tmp_path / "Müller 腰椎"
    for name, thickness_px in {"a": 20, "b": 30, "c": 40}.items():
        write_band(folder / f"{name}.png", thickness_px)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out 腰椎"
