"""`slicer.app` and what hangs from it."""

import types

import slicer
import vtk
from PySide6 import QtCore, QtWidgets
from PySide6.QtCore import Signal

from host.pythonqt import stand_in, wrap


@stand_in
class qSlicerModuleManager(QtCore.QObject):
    def __init__(self):
        super().__init__()
        self.modules = {}

    def add(self, module):
        self.modules[module.name] = module
        setattr(slicer.modules, module.name.lower(), wrap(module))

    def module(self, name):
        return self.modules.get(name)


@stand_in
class qSlicerMainWindow(QtWidgets.QMainWindow):
    def __init__(self, manager):
        super().__init__()
        self.setObjectName("qSlicerMainWindow")
        self._manager, self.selected = manager, None

    def moduleSelector(self):
        return types.SimpleNamespace(selectModule=self._select)

    def _select(self, name):
        if self.selected:
            self._manager.module(self.selected).widgetRepresentation().exit()
        self.selected = name
        self._manager.module(name).widgetRepresentation().enter()


@stand_in
class qSlicerLayoutManager(QtCore.QObject):
    """The real layout, view and slice logics, without their widgets."""

    def __init__(self, application_logic):
        super().__init__()
        scene = slicer.mrmlScene
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(scene)
        self._logic.GetLayoutNode().SetViewArrangement(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self._slices = vtk.vtkCollection()
        application_logic.SetSliceLogics(self._slices)
        for name in ("Red", "Yellow", "Green"):
            logic = slicer.vtkMRMLSliceLogic()
            logic.SetMRMLApplicationLogic(application_logic)
            logic.SetMRMLScene(scene)
            logic.SetSliceNode(scene.GetSingletonNode(name, "vtkMRMLSliceNode"))
            logic.ResizeSliceNode(400, 400)
            self._slices.AddItem(logic)

    @property
    def layout(self):
        return self._logic.GetLayoutNode().GetViewArrangement()

    @layout.setter
    def layout(self, arrangement):
        self._logic.GetLayoutNode().SetViewArrangement(arrangement)

    def mrmlSliceLogics(self):
        return self._slices

    def resetThreeDViews(self):
        """No 3D widget exists here; `host.render` aims its own camera."""


@stand_in
class ctkDICOMDatabase(QtCore.QObject):
    def __init__(self):
        super().__init__()
        self.isOpen, self.files = True, {}

    def fileForInstance(self, uid):
        return self.files.get(uid, "")


@stand_in
class qSlicerExtensionsManagerModel(QtCore.QObject):
    """Notes the extensions that were asked for."""

    def __init__(self):
        super().__init__()
        self.requested = []

    def installExtensionFromServer(self, name, *_options):
        self.requested.append(name)
        return True


@stand_in
class qSlicerApplication(QtCore.QObject):
    startupCompleted = Signal()
    aboutToQuit = Signal()

    def __init__(self, home, application_logic, *, main_window):
        super().__init__()
        self.applicationName, self.revision, self.majorVersion, self.minorVersion = "Slicer", "34000", 5, 12
        self.temporaryPath = str(home / "temporary")
        self.slicerRevisionUserSettingsFilePath = str(home / "slicer.org" / f"Slicer-{self.revision}.ini")
        for name in ("temporary", "slicer.org"):
            (home / name).mkdir()
        self.exit_status, self.testing = None, False
        self._logic, self._modules = application_logic, qSlicerModuleManager()
        self._database, self._extensions = ctkDICOMDatabase(), qSlicerExtensionsManagerModel()
        self._window = qSlicerMainWindow(self._modules) if main_window else None
        self._layout = qSlicerLayoutManager(application_logic) if main_window else None

    def applicationLogic(self):
        return self._logic

    def moduleManager(self):
        return self._modules

    def layoutManager(self):
        return self._layout

    def dicomDatabase(self):
        return self._database

    def extensionsManagerModel(self):
        return self._extensions

    def topLevelWidgets(self):
        return [self._window] if self._window else []

    def testingEnabled(self):
        return self.testing

    def commandOptions(self):
        return types.SimpleNamespace()

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def setOverrideCursor(self, shape):
        QtWidgets.QApplication.setOverrideCursor(shape)

    def restoreOverrideCursor(self):
        QtWidgets.QApplication.restoreOverrideCursor()

    def exit(self, status):
        self.exit_status = status
