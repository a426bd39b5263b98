"""A study's case in the scene. Whatever the user changes is kept as a draft until the case is accepted."""

import time
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import Any

import qt
import slicer
import vtk

from mskcad.cohort.mailbox import Message
from mskcad.cohort.study.folder import Details, StudyFolder
from mskcad.desktop import segments
from mskcad.desktop.grid import Grid, Node
from mskcad.desktop.logic import ModuleLogic
from mskcad.desktop.scan import Scan
from mskcad.desktop.structures import load_terminology
from mskcad.errors import InputRefused, MskcadError
from mskcad.images.crops import Crop

State = tuple[Any, ...]

_QUIET_S = 1.0


class StudyCase(slicer.util.VTKObservationMixin):
    """`onLost` is called if the scene is closed or the case's nodes are deleted."""

    def __init__(
        self,
        logic: ModuleLogic,
        folder: StudyFolder,
        caseId: str,
        reply: Message,
        model: str,
        onLost: Callable[[], None],
    ) -> None:
        super().__init__()
        self._logic, self._folder, self._onLost = logic, folder, onLost
        self.id, self.remark, self.fromDicom = caseId, reply["remark"], bool(reply.get("regions"))
        self.details = Details(**reply["details"])
        self.volumeNode = logic.addImage(reply)
        scan = Scan(self.volumeNode)
        self._grid, self.opened = scan.grid, Crop(*reply["labels"])
        self.segmentationNode = logic.newSegmentation(scan)
        self.segmentationNode.SetReferenceImageGeometryParameterFromVolumeNode(self.volumeNode)
        load_terminology()
        scan.write(self.segmentationNode, logic.structures, self.opened, model if reply["proposed"] else None)
        logic.findings(self.segmentationNode).link("volume", self.volumeNode)
        logic.findings(self.segmentationNode).update(replaceable=reply["proposed"])
        self._saved, self._changedAt, self._open = self._state(), 0.0, True

        scene = slicer.mrmlScene
        self.addObserver(self.segmentationNode, slicer.vtkSegmentation.SourceRepresentationModified, self.keepSoon)
        self.addObserver(scene, scene.StartCloseEvent, self._lose)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._onNodeRemoved)

    @property
    def grid(self) -> Grid:
        """That of the image's file, whatever has been done to the volume's spacing since."""
        return replace(self._grid, transformNode=self.segmentationNode.GetParentTransformNode())

    def labels(self) -> Crop:
        """Where two structures overlap, the one that the user painted there wins."""
        masks, strokes, grid = [], [], self.grid
        for structure in self._logic.structures:
            if segmentId := segments.find(self.segmentationNode, structure):
                mask, value = segments.read_labels(self.segmentationNode, [(segmentId, 1)], grid), structure.labels[0]
                masks.append((mask, value))
                added = Crop.merged(grid.shape_kji, [(mask, 1), (self.opened.among(structure.labels), 0)])
                strokes.append((added, value))
        return Crop.merged(grid.shape_kji, masks + strokes)

    def checkSegments(self) -> None:
        """Raises `InputRefused` if accepting would save something else than what is on show."""
        if self._otherSegments():
            names = " or ".join(structure.name for structure in self._logic.structures)
            raise InputRefused(f"“{self._otherSegments()[0]}” would not be saved. Add it to {names}, or delete it.")
        if not (Grid.ofVolume(self.volumeNode).ijkToRas == self._grid.ijkToRas).all():
            raise InputRefused("The image's spacing or position was changed in Slicer. Open the case again.")

    def keep(self) -> State:
        """Save a draft, if anything has changed."""
        state = self._state()
        if state != self._saved:
            self._folder.keep_draft(self.id, self.labels(), self.details)
            self._saved = state
        return state

    def keepSoon(self, *_event: object) -> None:
        """Save once the user has paused, so that a crash costs a second's work."""
        self._changedAt = changedAt = time.monotonic()

        def keepIfQuiet() -> None:
            if self._open and self._changedAt == changedAt:
                self._keepOrTell()

        qt.QTimer.singleShot(round(1000 * _QUIET_S), keepIfQuiet)

    def settle(self, accepted: State) -> None:
        """Drop the draft, unless it has moved on from what was accepted."""
        if (self.keep() if self._open else self._saved) == accepted:
            self._folder.drop_draft(self.id)

    def close(self) -> None:
        self.keep()
        self._release()
        if self._otherSegments():  # A draft cannot hold them.
            self.segmentationNode.SetDisplayVisibility(False)
            return
        findings = self._logic.findings(self.segmentationNode)
        for node in (findings.node(), self.segmentationNode, self.volumeNode):
            slicer.mrmlScene.RemoveNode(node)

    def _state(self) -> State:
        self.details.pixel_mm = self._logic.scaleOf(self.volumeNode)
        own = self._logic.ownSegments(self.segmentationNode)
        return *astuple(self.details), *(segments.digest(self.segmentationNode, each) for each in own)

    def _otherSegments(self) -> list[str]:
        own = self._logic.ownSegments(self.segmentationNode)
        return [name for each, name in segments.names(self.segmentationNode).items() if each not in own]

    def _keepOrTell(self) -> None:
        try:
            self.keep()
        except MskcadError as error:
            slicer.util.errorDisplay(f"Your latest changes to this case are not saved. {error}")

    def _release(self) -> None:
        self._open = False
        self.removeObservers()

    def _lose(self, *_event: object) -> None:
        self._keepOrTell()
        self._release()
        self._onLost()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeRemoved(self, _scene: Any, _event: str, node: Node) -> None:
        if node is self.volumeNode or node is self.segmentationNode:
            self._lose()
