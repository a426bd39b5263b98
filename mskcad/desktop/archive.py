"""Builds the zip for Slicer's "Install from file". In a checkout: `python -m mskcad.desktop.archive`.

It needs only the standard library, and no build of Slicer.
"""

import argparse
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from mskcad import __version__
from mskcad.files import atomic_path

NAME = "TendonCAD"
MODULES = ("TendonCAD", "SpineSeg")
SLICER = "Slicer-5.12"
CHECKOUT = Path(__file__).resolve().parents[2]


def installed_files(checkout: Path) -> Iterator[tuple[Path, str]]:
    """Each file of the extension, and its path in the one folder that Slicer loads both modules from."""
    for folder, base in ((checkout / "mskcad", checkout), *((checkout / name,) * 2 for name in MODULES)):
        for path in sorted(folder.rglob("*")):
            parts = path.relative_to(base).parts
            if path.is_file() and not any(
                part[0] == "." or part in ("__pycache__", "CMakeLists.txt") for part in parts
            ):
                yield path, "/".join(parts)


def description(checkout: Path) -> str:
    """The `.s4ext` file, from the same values that a CMake build would take."""
    cmake = (checkout / "CMakeLists.txt").read_text(encoding="utf-8")
    catalog = json.loads((checkout / f"{NAME}.json").read_bytes())
    fields = {key.lower(): value for key, value in re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', cmake)}
    fields |= {"scm": "git", "scmurl": catalog["scm_url"], "scmrevision": __version__, "enabled": 1}
    fields |= {key: catalog[key] for key in ("build_subdirectory", "category", "tier")}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def build(target: Path, *, macos_revision: int | None = None, checkout: Path = CHECKOUT) -> None:
    """On macOS, Slicer looks for the files under its own revision number."""
    top = f"{NAME}-{__version__}"
    if macos_revision is not None:
        top += f"/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}"
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        atomic_path(target) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        archive.writestr(f"{top}/share/{SLICER}/{NAME}.s4ext", description(checkout))
        archive.write(checkout / "LICENSE", f"{top}/share/{SLICER}/LICENSE")
        for path, name in installed_files(checkout):
            archive.write(path, f"{top}/lib/{SLICER}/qt-scripted-modules/{name}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m mskcad.desktop.archive", description="Build the extension's zip.")
    parser.add_argument("-o", "--output", type=Path, default=Path("dist", f"{NAME}-{__version__}.zip"))
    parser.add_argument("--macos-revision", type=int, help="for a Mac: the value of slicer.app.revision there")
    arguments = parser.parse_args()
    if not (CHECKOUT / "CMakeLists.txt").is_file():
        parser.error("run this in a source checkout; an installed mskcad lacks the Slicer modules")
    try:
        build(arguments.output, macos_revision=arguments.macos_revision)
    except OSError as error:
        parser.error(f"{arguments.output} could not be written: {error}")
    print(arguments.output)


if __name__ == "__main__":
    main()
