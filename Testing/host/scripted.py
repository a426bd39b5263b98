"""Slicer's scripted-module base classes, and its way of loading a module folder."""

import importlib.util
import sys
import unittest
from pathlib import Path

import slicer
from PySide6 import QtCore, QtGui, QtWidgets

from host.pythonqt import stand_in, wrap
from host.widgets import qMRMLWidget, release_scene


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__
        icon = Path(parent.path).parent / "Resources" / "Icons" / f"{self.moduleName}.png"
        parent.icon = wrap(QtGui.QIcon(str(icon)))

    def runTest(self):
        getattr(sys.modules[self.moduleName], f"{self.moduleName}Test")().runTest()


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        super().__init__()
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.parent, self.layout = parent, parent.layout()

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)

    def setup(self):
        """Slicer adds its developer buttons here."""

    def cleanup(self):
        """A hook."""


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node.SetModuleName(self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        if node.GetAttribute("ModuleName") != self.moduleName:
            node.SetAttribute("ModuleName", self.moduleName)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.app.processEvents()


def load_source(name, path):
    """Execute a file as the module `name`, replacing any that has the name."""
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@stand_in
class qSlicerScriptedLoadableModuleWidget(qMRMLWidget):
    def __init__(self, make):
        super().__init__()
        QtWidgets.QVBoxLayout(self)
        self._python = make(wrap(self))

    def self(self):
        return self._python

    def enter(self):
        self.show()
        self._call("enter")

    def exit(self):
        self._call("exit")
        self.hide()

    def _call(self, hook):
        if hasattr(self._python, hook):
            getattr(self._python, hook)()


@stand_in
class qSlicerScriptedLoadableModule(QtCore.QObject):
    def __init__(self, name, path, make_widget):
        super().__init__()
        self.name, self.path, self._make_widget, self._widget = name, str(path), make_widget, None
        self.title = self.helpText = self.acknowledgementText = self.icon = ""
        self.categories = self.dependencies = self.contributors = ()

    def widgetRepresentation(self):
        if self._widget is None:
            self._widget = qSlicerScriptedLoadableModuleWidget(self._make_widget)
            self._widget._call("setup")
        return self._widget

    def discard_widget(self):
        if self._widget is not None:
            self._widget._call("cleanup")
            self._widget.hide()
            release_scene(self._widget)
            self._widget = None


def load_folder(folder):
    """Load every `.py` file directly in `folder` as a module, as Slicer does; yield each with its Python instance."""
    sys.path.append(str(folder))
    for path in sorted(folder.glob("*.py")):
        source = load_source(path.stem, path)
        module = qSlicerScriptedLoadableModule(path.stem, path, getattr(source, f"{path.stem}Widget"))
        yield module, getattr(source, path.stem)(wrap(module))
