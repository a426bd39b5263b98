"""Starting the host. It can start only once in a process, as Slicer can."""

import os
import sys
import types
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from host import editor, faults, python_slicer, pythonqt, scripted
from host.application import qSlicerApplication
from host.pythonqt import unwrap, wrap

SITE_PACKAGES = str(Path(slicer.__file__).parents[1])
"""With this as its path, `python -S` has every package but not the editable install of the checkout."""

# slicer-core ships no colour files, and Slicer logs the last whenever it loads a scene with an oblique view.
_NOT_OURS = ("ColorTableStorageNode", "GenericColors", "GenericAnatomyColors", "preset name: Reformat")
_LOGICS = {
    "Colors": "Color",
    "Volumes": "Volumes",
    "Terminologies": "TerminologiesModule",
    "Markups": "Markups",
    "Segmentations": "SegmentationsModule",
    "Sequences": "Sequences",
    "Tables": "Tables",
    "Plots": "Plots",
}


def start_qt():
    """Make `qt` and `ctk` importable."""
    if "qt" not in sys.modules:
        sys.modules.update(qt=pythonqt.namespace("qt", "Q"), ctk=pythonqt.namespace("ctk", "ctk"))
        QtCore.qInstallMessageHandler(lambda _kind, _context, text: "propagateSizeHints" in text or print(text))
        QtWidgets.QApplication([]).setStyle("Fusion")


def start(home, module_folders, *, main_window=True):
    """Start Slicer with the modules in `module_folders`. Its settings and temporary files go under `home`."""
    start_qt()
    # slicer-core copies these to the top level, and desktop Slicer does not.
    for name in dir(slicer.util):
        if not name.startswith("_") and vars(slicer).get(name) is getattr(slicer.util, name):
            delattr(slicer, name)
    vars(slicer).update({k: v for k, v in vars(pythonqt.namespace("", "q")).items() if k.startswith("q")})
    _add_python_modules()
    application = qSlicerApplication(home, _start_mrml(home), main_window=main_window)
    slicer.app = wrap(application)
    _record_vtk_errors()

    modules = application.moduleManager()
    modules.add(scripted.qSlicerScriptedLoadableModule("SegmentEditor", "", editor.SegmentEditorWidget))
    for folder in module_folders:
        for module, instance in scripted.load_folder(folder):
            modules.add(module)
            setattr(slicer.modules, f"{module.name}Instance", instance)
    python_slicer.add_to_path(home / "bin", sys.modules["mskcad.desktop.packages"].FOR_CPU)
    application.startupCompleted.emit()
    return application


def reset():
    """Leave the state of a fresh start, but for a warm worker: no panel, no data, no dialog answers."""
    application = unwrap(slicer.app)
    for window in application.topLevelWidgets():
        window.selected = None
    for module in application.moduleManager().modules.values():
        module.discard_widget()
    slicer.mrmlScene.Clear(0)
    box = pythonqt.STAND_INS["ctkMessageBox"]
    for record in (box.shown, box.answers, pythonqt.STAND_INS["QDesktopServices"].opened):
        record.clear()
    QtCore.QCoreApplication.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)


def _start_mrml(home):
    vtk.vtkObject.GlobalWarningDisplayOff()  # slicer-core ships no colour or terminology files, and says so at length.
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application_logic = slicer.vtkSlicerApplicationLogic()
    application_logic.SetMRMLScene(scene)
    application_logic.SetTemporaryPath(str(home / "temporary"))
    cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(home / "cache"))
    manager.SetCacheManager(cache)
    scene.SetDataIOManager(manager)
    slicer.modules = types.ModuleType("slicer.modules")
    for name, stem in _LOGICS.items():
        logic = getattr(slicer, f"vtkSlicer{stem}Logic")()
        logic.SetMRMLApplicationLogic(application_logic)
        application_logic.SetModuleLogic(name, logic)
        if name == "Colors":
            application_logic.SetColorLogic(logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
    return application_logic


def _record_vtk_errors():
    @vtk.calldata_type(vtk.VTK_STRING)
    def record(_window, _event, text):
        if not any(words in text for words in _NOT_OURS):
            faults.record(text)

    window = vtk.vtkOutputWindow()
    window.SetDisplayModeToNever()
    window.AddObserver("ErrorEvent", record)
    vtk.vtkOutputWindow.SetInstance(window)
    vtk.vtkLogger.SetStderrVerbosity(vtk.vtkLogger.VERBOSITY_OFF)
    vtk.vtkObject.GlobalWarningDisplayOn()


def _pip_install(requirements, constraints=None, requester=None):
    arguments = ["install", *requirements, *(["-c", str(constraints)] if constraints else [])]
    slicer.util.executePythonModule("pip", arguments)


def _add_python_modules():
    contents = {
        "slicer.ScriptedLoadableModule": {k: v for k, v in vars(scripted).items() if k.startswith("Scripted")},
        "slicer.packaging": {"pip_install": _pip_install},
        "SegmentEditorEffects": {"AbstractScriptedSegmentEditorEffect": editor.AbstractScriptedSegmentEditorEffect},
        "qSlicerSegmentationsEditorEffectsPythonQt": {
            "qSlicerSegmentEditorScriptedEffect": slicer.qSlicerSegmentEditorScriptedEffect
        },
    }
    for name, members in contents.items():
        sys.modules[name] = types.ModuleType(name)
        vars(sys.modules[name]).update(members)
