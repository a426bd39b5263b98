"""Values in a parameter node, and the widgets that show them."""

import json
from collections.abc import Callable
from typing import Any

import qt
import slicer

from mskcad.desktop.grid import Node


def read_setting(parameterNode: Node, name: str, default: Any) -> Any:
    text = parameterNode.GetParameter(name)
    return json.loads(text) if text else default


def write_setting(parameterNode: Node, name: str, value: Any) -> None:
    parameterNode.SetParameter(name, "" if value is None else json.dumps(value))


_SIGNALS = {
    "checked": "toggled(bool)",
    "currentIndex": "currentIndexChanged(int)",
    "currentPath": "currentPathChanged(QString)",
    "currentText": "currentIndexChanged(int)",
}


class StoredWidgets(slicer.util.VTKObservationMixin):
    """Keeps widgets in a module's parameter node, so that they are saved with the scene.

    What a scene does not hold keeps its value, so closing a scene does not forget the model.
    """

    def __init__(self, parameterNode: Callable[[], Node], onLoaded: Callable[[], None]) -> None:
        super().__init__()
        self._parameterNode, self._onLoaded = parameterNode, onLoaded
        self._values: dict[str, tuple[Any, str]] = {}
        self._selectors: dict[str, Any] = {}
        self._released = False
        self.settling = True
        """True while the scene changes wholesale. Selectors then jump about, and the user has chosen nothing."""
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartBatchProcessEvent, self._onSceneStarts)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._onSceneEnds)

    def add(self, name: str, widget: Any, propertyName: str) -> None:
        self._values[name] = widget, propertyName
        widget.connect(_SIGNALS[propertyName], self._store)

    def addSelector(self, name: str, selector: Any) -> None:
        self._selectors[name] = selector
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", self._store)

    def load(self) -> None:
        if self._released or slicer.mrmlScene.IsBatchProcessing():
            return
        self.settling, node = True, self._parameterNode()
        for name, (widget, propertyName) in self._values.items():
            setattr(widget, propertyName, read_setting(node, name, getattr(widget, propertyName)))
        for name, selector in self._selectors.items():
            selector.setCurrentNode(node.GetNodeReference(name) or selector.currentNode())
        self.settling = False
        self._store()
        self._onLoaded()

    def release(self) -> None:
        self.removeObservers()
        self._released = self.settling = True

    def _store(self) -> None:
        if self.settling:
            return
        node = self._parameterNode()
        for name, (widget, propertyName) in self._values.items():
            write_setting(node, name, getattr(widget, propertyName))
        for name, selector in self._selectors.items():
            chosen = selector.currentNode()
            node.SetNodeReferenceID(name, chosen.GetID() if chosen else None)

    def _onSceneStarts(self, *_event: object) -> None:
        self.settling = True

    def _onSceneEnds(self, *_event: object) -> None:
        qt.QTimer.singleShot(0, self.load)
