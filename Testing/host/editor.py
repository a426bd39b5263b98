"""The Segment Editor's C++ shell, around the real `vtkSlicerSegmentEditorLogic`."""

import sys
from pathlib import Path

import slicer
from PySide6 import QtCore, QtWidgets

from host.pythonqt import stand_in, unwrap, wrap
from host.scripted import load_source
from host.widgets import qMRMLWidget

Logic = slicer.vtkSlicerSegmentEditorLogic


class AbstractScriptedSegmentEditorEffect:
    def __init__(self, scriptedEffect):
        self.scriptedEffect = scriptedEffect

    def register(self):
        native = unwrap(self.scriptedEffect)
        qMRMLSegmentEditorWidget.registered.setdefault(native.name, native)

    def cleanup(self):
        """A hook."""


@stand_in
class qSlicerSegmentEditorScriptedEffect(QtCore.QObject):
    def __init__(self, parent):
        super().__init__(parent)
        self.name = self.title = ""
        self.perSegment = self.requireSegments = True
        self.editor = self._python = None
        self.frame = QtWidgets.QFrame()
        self._form = QtWidgets.QFormLayout(self.frame)

    def setPythonSource(self, path):
        if "\\" in path:
            return False
        self._source, path = path, Path(path)
        module_name, class_name = path.parent.name, f"{path.stem.removesuffix('Effect')}Effect"
        if not hasattr(sys.modules.get(module_name), class_name):
            load_source(module_name, path)
        self._python = getattr(sys.modules[module_name], class_name)(wrap(self))
        return True

    def pythonSource(self):
        return self._source

    def self(self):
        return self._python

    def call(self, hook):
        return getattr(self._python, hook)() if hasattr(self._python, hook) else None

    def addOptionsWidget(self, widget):
        self._form.addRow(widget)

    def addLabeledOptionsWidget(self, text, widget):
        self._form.addRow(text, widget)

    def parameterSetNode(self):
        return self.editor.mrmlSegmentEditorNode()

    def parameter(self, key):
        return self.parameterSetNode().GetAttribute(f"{self.name}.{key}") or ""

    def setParameter(self, key, value):
        # Slicer sends a custom event, which refreshes the effect and not the editor.
        node = self.parameterSetNode()
        node.DisableModifiedEventOn()
        node.SetAttribute(f"{self.name}.{key}", str(value))
        node.DisableModifiedEventOff()
        self.call("updateGUIFromMRML")

    def setParameterDefault(self, key, value):
        if self.parameterSetNode().GetAttribute(f"{self.name}.{key}") is None:
            self.setParameter(key, value)

    def saveStateForUndo(self):
        self.editor.logic.SaveStateForUndo()

    def referenceGeometryImage(self):
        logic = self.editor.logic
        return logic.GetReferenceGeometryImage() if logic.UpdateReferenceGeometryImage() else None

    def sourceVolumeImageData(self):
        return self.editor.logic.GetAlignedSourceVolume() if self.editor.logic.UpdateAlignedSourceVolume() else None


@stand_in
class qMRMLSegmentEditorWidget(qMRMLWidget):
    registered = {}

    def __init__(self, parent=None):
        super().__init__(parent)
        QtWidgets.QVBoxLayout(self)
        self.logic, self._effects, self._active = Logic(), {}, None
        self.logic.SetMaximumNumberOfUndoStates(10)
        self._node = self._observer = None
        self.segmentationNodeSelectorVisible = self.sourceVolumeNodeSelectorVisible = True
        self.addRemoveSegmentButtonsVisible = self.switchToSegmentationsButtonVisible = True
        self.specifyGeometryButtonVisible = self.unorderedEffectsVisible = True
        self.has_keys = self.has_mouse = False
        for name, effect in self.registered.items():
            self._effects[name] = clone = unwrap(effect.call("clone"))
            clone.editor = self
            clone.call("setupOptionsFrame")
            self.layout().addWidget(clone.frame)
            clone.frame.hide()

    def setMRMLScene(self, scene):
        self.logic.SetMRMLScene(scene)

    def setMRMLSegmentEditorNode(self, node):
        if node is self._node:
            return
        assert self._node is None, "The host's editor keeps its first settings node"
        self._node = node
        self.logic.SetSegmentEditorNode(node)
        self._observer = node.AddObserver("ModifiedEvent", self._refresh)
        for clone in self._effects.values():
            clone.call("setMRMLDefaults")

    def setEffectNameOrder(self, names):
        """The host has none of Slicer's own effects."""

    def installKeyboardShortcuts(self):
        self.has_keys = True

    def uninstallKeyboardShortcuts(self):
        self.has_keys = False

    def setupViewObservations(self):
        self.has_mouse = True

    def removeViewObservations(self):
        self.has_mouse = False

    def _refresh(self, *_event):
        if self._active and not self._node.GetSegmentationNode():
            self.setActiveEffectByName("")
        if self._active:
            self._active.call("updateGUIFromMRML")

    def mrmlSegmentEditorNode(self):
        return self._node

    def setSegmentationNode(self, node):
        self.logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)
        for effect in self._effects.values():
            effect.call("sourceVolumeNodeChanged")

    def setCurrentSegmentID(self, segment_id):
        self._node.SetSelectedSegmentID(segment_id)

    def activeEffect(self):
        return self._active

    def setActiveEffectByName(self, name):
        previous, self._active = self._active, None
        if previous:
            previous.frame.hide()
            previous.call("deactivate")
        if name:
            effect = self._effects[name]
            if effect.requireSegments and not self._node.GetSelectedSegmentID():
                raise RuntimeError(f"The editor disables {name} while there is no segment")
            self._active = effect
            effect.frame.show()
            effect.call("updateGUIFromMRML")
            effect.call("activate")

    def undo(self):
        self.logic.Undo()

    def redo(self):
        self.logic.Redo()

    def release(self):
        """What the C++ destructor does."""
        self.setActiveEffectByName("")
        self._node.RemoveObserver(self._observer)
        for effect in self._effects.values():
            effect.call("cleanup")
        self.logic.SetSegmentEditorNode(None)


class SegmentEditorWidget:
    """The Python widget of Slicer's Segment Editor module."""

    def __init__(self, parent):
        self.editor = wrap(qMRMLSegmentEditorWidget())
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag("SegmentEditor")
        self.editor.setMRMLScene(slicer.mrmlScene)
        self.editor.setMRMLSegmentEditorNode(slicer.mrmlScene.AddNode(node))
        parent.layout().addWidget(self.editor)

    def exit(self):
        self.editor.setActiveEffectByName("")
