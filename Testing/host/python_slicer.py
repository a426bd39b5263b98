"""A PythonSlicer that has only what a user's would: Slicer's own packages, and those that the extension installs."""

import os
import shlex
import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

BUNDLED = ("highdicom", "numpy", "packaging", "pillow", "pip", "pydicom", "scipy", "SimpleITK")


def with_dependencies(requirements):
    """The installed distributions that `requirements` lead to, by name."""
    found, waiting = {}, [Requirement(text) for text in requirements]
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        if name not in found and (wanted.marker is None or wanted.marker.evaluate({"extra": ""})):
            found[name] = metadata.distribution(name)
            waiting += map(Requirement, found[name].requires or ())
    return found


def link_packages(folder, requirements):
    """Make a folder that holds these packages and what they need."""
    folder.mkdir(parents=True)
    for distribution in with_dependencies(requirements).values():
        tops = {line.partition(",")[0].partition("/")[0] for line in distribution.read_text("RECORD").splitlines()}
        for top in tops - {"..", "__pycache__"}:
            if not (folder / top).is_symlink():  # NVIDIA's libraries share one.
                (folder / top).symlink_to(distribution.locate_file(top))


def add_to_path(folder, requirements):
    """Like the real launcher, it is a parent of the interpreter, and that has no `mskcad` installed."""
    packages = folder / "site-packages"
    link_packages(packages, [*BUNDLED, *requirements])
    launcher = folder / "PythonSlicer"
    python = shlex.quote(sys.executable)
    launcher.write_text(f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(packages))} {python} -S "$@"\nexit $?\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
