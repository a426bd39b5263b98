"""Installing what the worker needs into a folder of its own, so that none of Slicer's packages ever changes."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable
from importlib import invalidate_caches, metadata
from pathlib import Path
from subprocess import CalledProcessError

import slicer

from mskcad.desktop import worker_process
from mskcad.desktop.worker_process import packages_folder
from mskcad.errors import MskcadError
from mskcad.models.runtime import has_nvidia_driver

# A built extension has no pyproject.toml. A test holds these against it.
FOR_CPU = (
    "highdicom>=0.27",
    "jinja2>=3.1",
    "loky>=3.4",
    "msgspec>=0.19",
    "nibabel>=5.2",
    "numpy>=1.26",
    "onnxruntime>=1.23",
    "openpyxl>=3.1",
    "pillow>=10.1",
    "psutil>=5.9",
    "pydicom>=3.0.1",
    "scikit-image>=0.24",
    "scipy>=1.13",
    "SimpleITK>=2.4",
)
FOR_GPU = ("monai>=1.4", "safetensors>=0.4", "timm>=1.0.9")
FOR_TRAINING = (*FOR_GPU, "matplotlib>=3.8", "onnx>=1.16", "scikit-learn>=1.4", "torchvision>=0.17")
TORCH = "torch>=2.2"

# pip should rather take an older release of a small library than a second copy of one of these.
_LARGE = ("numpy", "scipy", "SimpleITK", "torch", "torchvision")
_REQUESTER = "TendonCAD"


class PackagesMissing(MskcadError):
    """The user declined an install, or it failed."""


def installed_version(name: str) -> str | None:
    """The version that the worker would import, found without importing it."""
    found = metadata.distributions(name=name, path=[str(packages_folder()), *sys.path])
    return next((distribution.version for distribution in found), None)


def missing(requirements: Iterable[str]) -> list[str]:
    """Those of `requirements` that the worker cannot meet."""
    from packaging.requirements import Requirement

    def met(requirement: Requirement) -> bool:
        version = installed_version(requirement.name)
        return version is not None and requirement.specifier.contains(version, prereleases=True)

    return [text for text in requirements if not met(Requirement(text))]


def ensure(*, ask: bool = True) -> None:
    """Install what prediction on the CPU lacks, after asking. Raises `PackagesMissing`."""
    lacking = missing(FOR_CPU)
    if not lacking:
        return
    names = ", ".join(_name(text) for text in lacking)
    if ask:
        _check_can_ask(names, "installPackages()")
    question = (
        f"TendonCAD and SpineSeg need these Python packages: {names}.\n\nDownload and install them now? They take "
        "under 200 MB, in a folder of their own. Slicer's packages stay as they are, and no restart is needed."
    )
    if ask and not slicer.util.confirmOkCancelDisplay(question, _REQUESTER):
        raise PackagesMissing(f"Nothing was run, because these Python packages are not installed: {names}.")
    _install(_with_installed(FOR_CPU))


def ensure_training(*, ask: bool = True) -> None:
    """Install torch and what else training lacks, after asking. Raises `PackagesMissing`."""
    lacking = missing((TORCH, *FOR_TRAINING))
    if not lacking:
        return
    names = ", ".join(_name(text) for text in lacking)
    if TORCH in lacking:
        _check_torch_is_absent("too old")
    if ask:
        _check_can_ask(names, "installPackages(training=True)")
    question = (
        f"Training needs these Python packages: {names}.\n\nDownload and install them now? They take about 1 GB, "
        "or up to 5 GB with an NVIDIA graphics card."
    )
    if ask and not slicer.util.confirmOkCancelDisplay(question, _REQUESTER):
        raise PackagesMissing(f"Nothing was trained, because these Python packages are not installed: {names}.")
    if TORCH in lacking:
        _install_torch()
    _install(FOR_CPU + FOR_TRAINING)


def gpu_needs_setup() -> bool:
    """Whether this computer has an NVIDIA driver that the worker cannot use yet."""
    return has_nvidia_driver() and not (_torch_is_usable() and not missing(FOR_GPU))


def set_up_gpu() -> None:
    """Get torch through the PyTorch extension, and the network libraries that run on it. Raises `PackagesMissing`."""
    if not _torch_is_usable():
        _check_torch_is_absent("too old or built for the CPU only")
    question = "Download PyTorch and its network libraries, to predict on the GPU? They take up to 5 GB."
    if not slicer.util.confirmOkCancelDisplay(question, _REQUESTER):
        raise PackagesMissing("The GPU was not set up. Prediction still works on the CPU.")
    if not _torch_is_usable():
        _install_torch()
    if not _torch_is_usable():
        raise PackagesMissing("No PyTorch was found for this graphics driver. Update the driver, or use the CPU.")
    _install(_with_installed(FOR_CPU + FOR_GPU))


def _with_installed(requirements: tuple[str, ...]) -> tuple[str, ...]:
    """The folder is filled anew each time, and must not lose what the GPU or training had."""
    kept = next((group for group in (FOR_TRAINING, FOR_GPU) if not missing((TORCH, *group))), ())
    return tuple(dict.fromkeys(requirements + kept))


def _check_can_ask(names: str, call: str) -> None:
    if slicer.util.mainWindow() is None or slicer.app.testingEnabled():
        raise PackagesMissing(f"These Python packages are missing: {names}. Call the logic's {call} once.")


def _check_torch_is_absent(fault: str) -> None:
    if (version := installed_version("torch")) is not None:
        raise PackagesMissing(
            f"Slicer's PyTorch ({version}) is {fault}, and other extensions may rely on it. "
            "Replace it in the PyTorch Utils module, then try again."
        )


def _name(requirement: str) -> str:
    return requirement.partition(">=")[0]


def _torch_is_usable() -> bool:
    return not missing([TORCH]) and not str(installed_version("torch")).endswith("+cpu")


def _install_torch() -> None:
    try:
        import PyTorchUtils
    except ImportError:
        slicer.app.extensionsManagerModel().installExtensionFromServer("PyTorch")
        raise PackagesMissing(
            "This needs Slicer's PyTorch extension. Once it is installed, restart Slicer and press the button again."
        ) from None
    try:
        PyTorchUtils.PyTorchUtilsLogic().installTorch(torchVersionRequirement=TORCH.removeprefix("torch"))
    except CalledProcessError as error:
        raise PackagesMissing("PyTorch could not be installed. The Python console has pip's messages.") from error
    invalidate_caches()
    if missing([TORCH]):
        raise PackagesMissing("PyTorch was not installed. Install it in the PyTorch Utils module, then try again.")


def _install(requirements: Iterable[str]) -> None:
    """Fill a new folder with what Slicer's own packages leave unmet, and only then put it in the old one's place."""
    try:
        from slicer.packaging import pip_install
    except ImportError:
        raise PackagesMissing("TendonCAD and SpineSeg need Slicer 5.12 or later.") from None

    target, requirements = packages_folder(), list(requirements)
    unmet = [_name(text) for text in missing(requirements)]
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, ignore_cleanup_errors=True) as scratch:
            pins, report, staged = (Path(scratch, name) for name in ("pins.txt", "report.json", "new"))
            versions = {name: installed_version(name) for name in _LARGE if name not in unmet}
            pins.write_text("".join(f"{name}=={version}\n" for name, version in versions.items() if version), "utf-8")
            # `--target` alone would fetch numpy and the rest again, so a dry run first lists what is really lacking.
            dry_run = ["--dry-run", "--only-binary=:all:", "--report", str(report)]
            pip_install([*dry_run, *requirements], constraints=pins, requester=_REQUESTER)
            found = [item["metadata"] for item in json.loads(report.read_bytes())["install"]]
            staged.mkdir()
            if found:
                options = ["--no-deps", "--only-binary=:all:", "--target", str(staged)]
                pip_install([*options, *(f"{each['name']}=={each['version']}" for each in found)], requester=_REQUESTER)
            worker_process.stop_idle()
            if target.exists():
                target.rename(Path(scratch, "old"))
            shutil.move(staged, target)
    except CalledProcessError as error:
        raise PackagesMissing(
            "The Python packages could not be installed, and nothing was changed. Check the network connection; "
            "the Python console has pip's messages."
        ) from error
    except OSError as error:
        raise PackagesMissing(f"The Python packages could not be written to {target}: {error}") from error
    invalidate_caches()
