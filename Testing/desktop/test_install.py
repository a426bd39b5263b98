"""First use, with real pip on a folder of tiny wheels."""

import shutil
import sys
import types
import zipfile
from importlib import metadata

import pytest
from host import user
from host.widgets import ctkMessageBox


def write_wheel(folder, name, version, *requires):
    info = f"{name}-{version}.dist-info"
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        *(f"Requires-Dist: {each}" for each in requires),
    ]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", "\n".join(fields))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """The installer, wanting `tiny`, whose newest release would need a newer numpy and whose other a newer pluggy."""
    from mskcad.desktop import packages

    write_wheel(tmp_path, "tiny", "2.0", "numpy>=99")
    write_wheel(tmp_path, "tiny", "1.5", "numpy", "pluggy>=99")
    write_wheel(tmp_path, "numpy", "99.0")
    write_wheel(tmp_path, "pluggy", "99.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    monkeypatch.setattr(packages, "FOR_CPU", ("numpy>=1.26", "tiny>=1"))
    for group in ("FOR_GPU", "FOR_TRAINING"):
        monkeypatch.setattr(packages, group, ("not-installed>=1",))
    packages.worker_process.stop_idle()
    yield packages
    packages.worker_process.stop_idle()
    shutil.rmtree(packages.packages_folder(), ignore_errors=True)


def test_first_use_asks_once_and_changes_none_of_slicers_packages(packages, spine_panel, ct):
    before = metadata.version("pluggy")
    ctkMessageBox.answers.append(ctkMessageBox.StandardButton.Cancel)
    assert "not installed: tiny" in user.apply(spine_panel.runBar)
    assert not packages.packages_folder().exists()
    for _ in range(2):
        assert user.apply(spine_panel.runBar) == ""
    assert len(ctkMessageBox.shown) == 2 and "packages: tiny." in ctkMessageBox.shown[1]
    added = {path.name for path in packages.packages_folder().glob("*.dist-info")}
    assert added == {"tiny-1.5.dist-info", "pluggy-99.0.dist-info"}
    assert metadata.version("pluggy") == before


def test_a_warm_worker_spares_the_check_of_the_packages(packages, spine_logic, monkeypatch):
    checks = []
    monkeypatch.setattr(packages, "ensure", lambda: checks.append(1))
    for _ in range(2):
        spine_logic.loadSample()
    assert len(checks) == 1


def test_a_failed_install_leaves_the_earlier_one_whole(packages, spine_logic, tmp_path):
    packages.packages_folder().mkdir()
    (packages.packages_folder() / "earlier.py").touch()
    # pip can resolve this wheel, and fails only when it comes to unpack it.
    with zipfile.ZipFile(tmp_path / "tiny-1.5-py3-none-any.whl", "a") as wheel:
        wheel.writestr("tiny-1.5.data/no_such_scheme/file", "")
    with pytest.raises(packages.PackagesMissing, match="nothing was changed"):
        spine_logic.installPackages()
    assert list(packages.packages_folder().parent.rglob("*.py")) == [packages.packages_folder() / "earlier.py"]


def test_a_script_is_told_how_to_install_and_is_not_asked(packages, application, spine_logic, ct, monkeypatch):
    monkeypatch.setattr(application, "testing", True)
    with pytest.raises(packages.PackagesMissing, match="installPackages"):
        spine_logic.process(ct)
    assert ctkMessageBox.shown == []


def test_an_older_slicer_is_named(packages, spine_panel, ct, monkeypatch):
    monkeypatch.setitem(sys.modules, "slicer.packaging", None)
    assert "need Slicer 5.12" in user.apply(spine_panel.runBar)


@pytest.fixture
def gpu(monkeypatch):
    """A computer with an NVIDIA driver. The result holds its torch version, and what was installed."""
    from mskcad.desktop import packages

    state, real = types.SimpleNamespace(torch=None, installed=[]), packages.installed_version
    monkeypatch.setattr(packages, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(packages, "installed_version", lambda name: state.torch if name == "torch" else real(name))
    monkeypatch.setattr(packages, "_install", state.installed.extend)
    return state


def set_up_gpu():
    ui = user.open_module("SpineSeg").ui
    ui.modelSection.collapsed = False
    user.click(ui.gpuButton)
    return user.read(ui.gpuLabel), ui.gpuButton.visible


def test_the_gpu_comes_through_the_pytorch_extension(gpu, application, monkeypatch):
    assert "needs Slicer's PyTorch extension" in set_up_gpu()[0]
    assert application.extensionsManagerModel().requested == ["PyTorch"]

    def installTorch(askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        assert torchVersionRequirement == ">=2.2"
        gpu.torch = "2.7.0+cu128"

    logic = types.SimpleNamespace(installTorch=installTorch)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", types.SimpleNamespace(PyTorchUtilsLogic=lambda: logic))
    text, offered = set_up_gpu()
    assert "is set up" in text and not offered and any("timm" in each for each in gpu.installed)


@pytest.mark.parametrize("version", ["2.7.0+cpu", "1.13.1"])
def test_an_unfit_torch_is_named_and_left_alone(version, gpu):
    gpu.torch = version
    assert version in set_up_gpu()[0] and gpu.installed == []


def test_without_a_driver_no_gpu_is_offered(monkeypatch):
    from mskcad.desktop import packages

    monkeypatch.setattr(packages, "has_nvidia_driver", lambda: False)
    ui = user.open_module("SpineSeg").ui
    ui.modelSection.collapsed = False
    assert ui.deviceBox.visible and not ui.gpuButton.visible
