"""The Segment Editor inside the Teach tab."""

from typing import Any

import slicer

from mskcad.desktop.study_case import StudyCase

# None of these has a preview, which would look like a part of the outline and not be saved.
_EFFECTS = ("Paint", "Erase", "Draw", "Scissors", "Smoothing", "Margin", "Islands")


class CaseEditor:
    """It has settings of its own, so those of the Segment Editor module stay as the user left them."""

    def __init__(self, moduleName: str, layout: Any) -> None:
        self._moduleName = moduleName
        self.widget = widget = slicer.qMRMLSegmentEditorWidget()
        widget.segmentationNodeSelectorVisible = widget.sourceVolumeNodeSelectorVisible = False
        widget.addRemoveSegmentButtonsVisible = widget.switchToSegmentationsButtonVisible = False
        widget.specifyGeometryButtonVisible = widget.unorderedEffectsVisible = False
        widget.setEffectNameOrder([*_EFFECTS, moduleName])
        widget.setMRMLScene(slicer.mrmlScene)
        layout.addWidget(widget)

    def edit(self, case: StudyCase) -> None:
        tag = f"{self._moduleName}.Teach"
        node = slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(tag)
            node = slicer.mrmlScene.AddNode(node)
        node.SetOverwriteMode(node.OverwriteNone)  # The sac lies inside the canal.
        self.widget.setMRMLSegmentEditorNode(node)
        self.widget.setSegmentationNode(case.segmentationNode)
        self.widget.setSourceVolumeNode(case.volumeNode)
        self.widget.setCurrentSegmentID(case.segmentationNode.GetSegmentation().GetSegmentIDs()[-1])

    def enter(self) -> None:
        self.widget.installKeyboardShortcuts()
        self.widget.setupViewObservations()

    def exit(self) -> None:
        """Give the keys and the mouse back."""
        self.widget.setActiveEffectByName("")
        self.widget.uninstallKeyboardShortcuts()
        self.widget.removeViewObservations()
