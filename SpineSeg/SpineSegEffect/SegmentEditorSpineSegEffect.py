"""SpineSeg in the Segment Editor."""

import qt
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect
from SpineSegLib.logic import SpineSegLogic
from SpineSegLib.scans import CtScan, CtSlice

from mskcad.desktop.effect import ModelEffect
from mskcad.desktop.grid import Node


class SegmentEditorSpineSegEffect(ModelEffect, AbstractScriptedSegmentEditorEffect):
    moduleName = "SpineSeg"
    logicClass = SpineSegLogic

    def helpText(self) -> str:
        return (
            "<html>Outline the spinal canal, dural sac and vertebral bodies on CT<br>."
            "It adds or replaces its own three segments, and leaves the others as they are.</html>"
        )

    def setupOptionsFrame(self) -> None:
        self.sliceCheckBox = qt.QCheckBox("Current slice only")
        self.sliceCheckBox.toolTip = "Segment only the axial slice in the middle of the Red view."
        self.sliceCheckBox.connect("clicked(bool)", self._onSliceClicked)
        self.scriptedEffect.addOptionsWidget(self.sliceCheckBox)
        super().setupOptionsFrame()

    def setMRMLDefaults(self) -> None:
        self.scriptedEffect.setParameterDefault("Extent", "volume")

    def updateGUIFromMRML(self) -> None:
        super().updateGUIFromMRML()
        if self.runBar is not None:
            self.sliceCheckBox.checked = self._oneSlice()

    def scanOf(self, volumeNode: Node) -> CtScan:
        return CtSlice(volumeNode) if self._oneSlice() else CtScan(volumeNode)

    def _oneSlice(self) -> bool:
        return bool(self.scriptedEffect.parameter("Extent") == "slice")

    def _onSliceClicked(self, checked: bool) -> None:
        self.scriptedEffect.setParameter("Extent", "slice" if checked else "volume")
