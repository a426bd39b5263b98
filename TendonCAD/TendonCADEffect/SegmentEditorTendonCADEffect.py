"""TendonCAD in the Segment Editor."""

from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect
from TendonCADLib.clip import Clip
from TendonCADLib.logic import TendonCADLogic

from mskcad.desktop.effect import ModelEffect
from mskcad.desktop.grid import Node


class SegmentEditorTendonCADEffect(ModelEffect, AbstractScriptedSegmentEditorEffect):
    moduleName = "TendonCAD"
    logicClass = TendonCADLogic

    def helpText(self) -> str:
        return (
            "<html>Outline the supraspinatus tendon on shoulder ultrasound<br>."
            "It adds or replaces its own segment, and leaves the others as they are. "
            "In a sequence it does the current frame.</html>"
        )

    def scanOf(self, volumeNode: Node) -> Clip:
        return Clip(volumeNode)
