"""The host as a program: `python -m host.launch HOME SCRIPT MODULE_FOLDER... [--no-main-window]`.

Here only the packages that Slicer 5.12 bundles can be imported, except in the worker.
"""

import runpy
import sys
from pathlib import Path

from host import boot, faults

BUNDLED = {"numpy", "scipy", "pydicom", "PIL", "SimpleITK", "highdicom", "requests", "packaging", "vtk", "vtkmodules"}
_OURS = ("mskcad", "SpineSeg", "TendonCAD", "host", "desktop", "PySide6", "shiboken", "slicer", "_sysconfigdata")


class OnlyBundled:
    @staticmethod
    def find_spec(name, *_where):
        top = name.partition(".")[0]
        if top not in BUNDLED | sys.stdlib_module_names and not top.startswith(_OURS):
            raise ModuleNotFoundError(f"Slicer does not bundle {name}", name=name)


if __name__ == "__main__":
    home, script, *folders = (Path(each) for each in sys.argv[1:] if each != "--no-main-window")
    sys.meta_path.insert(0, OnlyBundled)
    application = boot.start(home, folders, main_window="--no-main-window" not in sys.argv)
    usual, sys.excepthook = sys.excepthook, faults.record_exception
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        sys.excepthook = usual
    sys.exit("\n".join(faults.take()) or application.exit_status)
