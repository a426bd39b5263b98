"""What CMake and the zip deliver."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import slicer
from host.boot import SITE_PACKAGES
from PIL import Image

from mskcad.desktop import archive

CHECKOUT = Path(__file__).resolve().parents[2]
CANCEL_KILL_AND_CLOSE = "test_cancel_a_kill_and_a_closed_scene_leave_nothing_and_the_next_apply_works"

# Slicer's macro, reduced to noting what it would install.
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(name ${MY_SCRIPTS} ${MY_RESOURCES})
    file(APPEND ${CMAKE_BINARY_DIR}/installed.txt "${CMAKE_CURRENT_SOURCE_DIR}/${name}|${name}\\n")
  endforeach()
endmacro()
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "extension.zip"
    subprocess.run([sys.executable, "-S", "-m", "mskcad.desktop.archive", "-o", path], cwd=CHECKOUT, check=True)
    return path


def test_cmake_and_the_zip_hold_every_file_of_the_tree(built, tmp_path):
    if shutil.which("cmake") is None:
        pytest.skip("needs cmake")
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    command = ["cmake", "-S", CHECKOUT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"]
    subprocess.run(command, check=True, capture_output=True)
    lines = (tmp_path / "build" / "installed.txt").read_text(encoding="utf-8").splitlines()
    sources, targets = zip(*(line.split("|") for line in lines), strict=True)

    tree = [path for name in ("mskcad", "TendonCAD", "SpineSeg") for path in (CHECKOUT / name).rglob("[!.]*")]
    wanted = [path for path in tree if path.is_file() and path.suffix != ".pyc" and path.name != "CMakeLists.txt"]
    assert sorted(map(Path, sources)) == sorted(wanted)
    assert len(set(targets)) == len(targets), "Slicer merges the folders, so names must not clash"
    assert sorted(name for name in targets if "/" not in name) == ["SpineSeg.py", "TendonCAD.py"]
    with zipfile.ZipFile(built) as zipped:
        names = [name.partition("/lib/Slicer-5.12/qt-scripted-modules/")[2] for name in zipped.namelist()]
    assert sorted(filter(None, names)) == sorted(targets)


def test_slicer_can_read_the_zip(built, tmp_path):
    listed = []
    assert slicer.vtkArchive.ListArchive(str(built), listed)
    (top,) = {name.partition("/")[0] for name in listed}
    with zipfile.ZipFile(built) as zipped:
        lines = zipped.read(f"{top}/share/Slicer-5.12/TendonCAD.s4ext").decode().splitlines()
    fields = dict(line.split(" ", 1) for line in lines)
    assert (fields["category"], fields["depends"], fields["enabled"]) == ("Segmentation", "NA", "1")
    assert "supraspinatus" in fields["description"]

    archive.build(tmp_path / "mac.zip", macos_revision=34000)
    with zipfile.ZipFile(tmp_path / "mac.zip") as zipped:
        assert (
            f"{top}/Slicer.app/Contents/Extensions-34000/TendonCAD/share/Slicer-5.12/TendonCAD.s4ext"
            in zipped.namelist()
        )


def test_the_tests_on_real_images_pass_from_the_unpacked_zip(built, tmp_path):
    shutil.unpack_archive(built, tmp_path)
    (modules,) = tmp_path.glob("*/lib/Slicer-5.12/qt-scripted-modules")
    path = os.pathsep.join([str(modules), SITE_PACKAGES])
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'run'}"]
    here = Path(__file__).parent
    tests = [here / "test_real_scans.py", f"{here / 'test_worker.py'}::{CANCEL_KILL_AND_CLOSE}"]
    ran = subprocess.run(
        [sys.executable, "-S", "-m", "pytest", *options, *tests],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "TENDONCAD_MODULES": str(modules)},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr[-2000:]


def test_the_installer_asks_for_what_the_engine_declares():
    from mskcad.desktop import packages

    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    shell_only = ("rich", "typer")
    assert sorted(packages.FOR_CPU) == sorted(
        each for each in project["dependencies"] if not each.startswith(shell_only)
    )
    assert {*packages.FOR_TRAINING, packages.TORCH} == set(project["optional-dependencies"]["train"])


def test_the_catalog_entry_and_the_icons_meet_the_indexs_rules():
    entry = json.loads((CHECKOUT / "TendonCAD.json").read_bytes())
    optional = {"scm_revision", "scm_type", "build_dependencies", "build_subdirectory", "enabled", "tier"}
    assert set(entry) - optional == {"$schema", "category", "scm_url"}
    assert re.fullmatch(r"https://.*/Slicer\w+\.git", entry["scm_url"])
    pictures = re.findall(r'URLS? "https://.*/main/(.*)"', (CHECKOUT / "CMakeLists.txt").read_text())
    assert len(pictures) == 2 and all((CHECKOUT / name).is_file() for name in pictures)
    with Image.open(CHECKOUT / "TendonCAD.png") as icon:
        assert icon.size == (128, 128)


@pytest.mark.parametrize("name", ["SpineSeg", "TendonCAD"])
def test_a_module_can_be_dropped_on_a_running_slicer(name, monkeypatch):
    from host import user
    from host.editor import qMRMLSegmentEditorWidget

    from mskcad.desktop import effect

    # Slicer's scanner looks for these very words, and such a module gets no start-up signal.
    assert f"class {name}(ScriptedLoadableModule):" in (CHECKOUT / name / f"{name}.py").read_text(encoding="utf-8")
    monkeypatch.setattr(effect, "_registered", set())
    monkeypatch.setattr(qMRMLSegmentEditorWidget, "registered", {})
    user.open_module(name)
    registered = qMRMLSegmentEditorWidget.registered[name].self()
    assert registered.icon().availableSizes() and slicer.util.getModule(name).icon.availableSizes()
    assert "<br>." in registered.helpText() and registered.createCursor(None).shape() == 0
