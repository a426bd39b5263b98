"""What is kept in the scene beside a segmentation: its result, and the user's choices about it."""

from typing import Any

import slicer

from mskcad.desktop.grid import Node
from mskcad.desktop.settings import read_setting, write_setting


class Findings:
    """A hidden parameter node, which the segmentation refers to. It is made when something is first stored.

    Choices such as level names or acceptance are kept here, and not in the panel, so they never carry over to the next
    patient.
    """

    def __init__(self, segmentationNode: Node, task: str) -> None:
        self.segmentationNode = segmentationNode
        self._role = f"mskcad.{task}"

    def get(self, name: str, default: Any = None) -> Any:
        node = self.segmentationNode.GetNodeReference(self._role)
        return read_setting(node, name, default) if node else default

    def update(self, **values: Any) -> None:
        node = self.node()
        for name, value in values.items():
            write_setting(node, name, value)

    def clear(self) -> None:
        """Forget the result and the choices. The linked nodes stay, to be filled again."""
        self.node().UnsetAllParameters()

    def linked(self, name: str) -> Node | None:
        """A node that belongs to the result: its "volume", "table" or "chart"."""
        node = self.segmentationNode.GetNodeReference(self._role)
        return node.GetNodeReference(name) if node else None

    def link(self, name: str, other: Node) -> None:
        self.node().SetNodeReferenceID(name, other.GetID())

    def node(self) -> Node:
        node = self.segmentationNode.GetNodeReference(self._role)
        if node is None:
            name = f"{self.segmentationNode.GetName()} findings"
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", name)
            self.segmentationNode.SetNodeReferenceID(self._role, node.GetID())
        return node
