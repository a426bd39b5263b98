"""An ultrasound image, a cine held as one volume, or chosen frames of a sequence."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import slicer

from mskcad.cohort.mailbox import Message
from mskcad.desktop import segments
from mskcad.desktop.grid import Grid, Node
from mskcad.desktop.scan import Discarded, Scan
from mskcad.desktop.structures import Structure
from mskcad.errors import InputRefused
from mskcad.images.crops import Crop
from TendonCADLib.calibration import dicom_calibration, given_scale


class Clip(Scan):
    """`frames` are a sequence's item numbers, by default the current one. For a plain volume it is None.

    A sequence's outlines are a sequence too, which plays with it.
    """

    def __init__(self, volumeNode: Node, frames: Sequence[int] | None = None) -> None:
        super().__init__(volumeNode)
        self.sequence = self.browser.GetSequenceNode(volumeNode) if self.browser else None
        present = [frame for frame in frames or () if frame < self.frameCount]
        self.frames = None if self.frame is None else present or [self.frame]
        self._times = [self._time(frame) for frame in self.frames or ()]

    @property
    def frameCount(self) -> int:
        """How many items the sequence has."""
        return int(self.browser.GetNumberOfItems()) if self.browser else 0

    @property
    def holder(self) -> Node:
        """The node that keeps the scale. A proxy's attributes are replaced with every frame."""
        return self.sequence or self.volumeNode

    def message(self) -> Message:
        images = [slicer.util.arrayFromVolume(node) for node in self._volumes()]
        if len(images) > 1 and {image.shape for image in images} != {(1, *images[0].shape[1:])}:
            raise InputRefused(f"The frames of {self.name} are not 2-D pictures of one size. Do one frame at a time.")
        pixels = images[0] if len(images) == 1 else np.concatenate(images)
        return {"name": self.name, "pixels": pixels, **dicom_calibration(self)}

    def notes(self) -> dict[str, Any]:
        return {"frames": self.frames}

    def digest(self, segmentationNode: Node, segmentIds: Iterable[str]) -> str:
        return f"{super().digest(segmentationNode, segmentIds)} at {given_scale(self)}"

    def checkUnchanged(self, *, sameFrame: bool = True) -> None:
        super().checkUnchanged(sameFrame=sameFrame)
        if self._times != [self._time(frame) for frame in self.frames or ()]:
            raise Discarded("the sequence was changed")

    def outlineSequence(self, segmentationNode: Node) -> Node | None:
        """The sequence that feeds this segmentation, if it plays with the image."""
        return self.browser.GetSequenceNode(segmentationNode) if self.browser else None

    def outlined(self, segmentationNode: Node) -> Iterator[tuple[Node, Grid]]:
        outlines = self.outlineSequence(segmentationNode)
        if outlines is None:
            yield segmentationNode, self.grid
            return
        for frame, time, volumeNode in zip(self.frames or (), self._times, self._volumes(), strict=True):
            if frame == self.frameOnShow:
                yield segmentationNode, self.grid
            else:
                stored = outlines.GetDataNodeAtValue(time, True) or slicer.vtkMRMLSegmentationNode()
                yield stored, Grid.ofVolume(volumeNode)

    def write(self, segmentationNode: Node, structures: Iterable[Structure], labels: Crop, model: str | None) -> None:
        if self.browser is None:
            super().write(segmentationNode, structures, labels, model)
            return
        outlines = self.outlineSequence(segmentationNode) or self._playWith(segmentationNode)
        # Each frame first gets a node of its own, with the image's grid for the Segment Editor to work on.
        for time, volumeNode in zip(self._times, self._volumes(), strict=True):
            stored = outlines.GetDataNodeAtValue(time, True)
            stored = stored or outlines.SetDataNodeAtValue(slicer.vtkMRMLSegmentationNode(), time)
            stored.GetSegmentation().SetConversionParameter(*_geometry(volumeNode))
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(self.browser)
        parts = np.split(labels.whole(), len(self._times))
        for (node, grid), part in zip(self.outlined(segmentationNode), parts, strict=True):
            for structure in structures:
                segments.write(node, structure, Crop.of(part).among(structure.labels), grid, model)

    def _playWith(self, segmentationNode: Node) -> Node:
        outlines = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", segmentationNode.GetName())
        master = self.browser.GetMasterSequenceNode()
        outlines.SetIndexName(master.GetIndexName())
        outlines.SetIndexUnit(master.GetIndexUnit())
        outlines.SetIndexType(master.GetIndexType())
        # Whatever the node holds already belongs to the frame on show.
        outlines.SetDataNodeAtValue(segmentationNode, self._time(self.frameOnShow or 0))
        self.browser.AddProxyNode(segmentationNode, outlines, False)
        self.browser.SetOverwriteProxyName(outlines, False)
        self.browser.SetSaveChanges(outlines, True)
        # By default a frame without an outline would borrow the one before it.
        self.browser.SetMissingItemMode(outlines, self.browser.MissingItemCreateFromDefault)
        return outlines

    def _time(self, frame: int) -> str:
        master = self.browser.GetMasterSequenceNode()
        return str(master.GetNthIndexValue(frame)) if master and frame < master.GetNumberOfDataNodes() else ""

    def _volumes(self) -> list[Node]:
        if self.sequence is None:
            return [self.volumeNode]
        return [self.sequence.GetDataNodeAtValue(time, False) for time in self._times]


def _geometry(volumeNode: Node) -> tuple[str, str]:
    converter, matrix = (
        slicer.vtkSegmentationConverter,
        slicer.util.vtkMatrixFromArray(Grid.ofVolume(volumeNode).ijkToRas),
    )
    return converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(
        matrix, volumeNode.GetImageData()
    )
