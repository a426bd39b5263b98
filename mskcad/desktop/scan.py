"""A volume as it was when a job started, and its outlines."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import slicer

from mskcad.cohort.mailbox import Message
from mskcad.desktop import segments
from mskcad.desktop.grid import Grid, Node
from mskcad.desktop.segments import Mask
from mskcad.desktop.structures import Structure
from mskcad.errors import InputRefused, MskcadError
from mskcad.images.crops import Crop


class Discarded(MskcadError):
    """The result no longer belongs to what is in the scene."""

    def __init__(self, change: str) -> None:
        super().__init__(f"The result was discarded, because {change} during the run.")


class Scan:
    """The volume is analysed as it was scanned, below any parent transform; its outlines go under that transform too.

    Subclasses say how it travels to the worker.
    """

    isWhole = True
    """False if only a part of the volume is sent, so that outlines elsewhere must be kept."""

    def __init__(self, volumeNode: Node) -> None:
        if not isinstance(volumeNode, slicer.vtkMRMLScalarVolumeNode):
            raise InputRefused(f"Choose a volume; {type(volumeNode).__name__} is not one.")
        self.volumeNode, self.name = volumeNode, volumeNode.GetName()
        if volumeNode.IsA("vtkMRMLLabelMapVolumeNode"):
            raise InputRefused(f"{self.name} was loaded as a label map. Load it again with LabelMap unticked.")
        image = volumeNode.GetImageData()
        if image is None or image.GetPointData().GetScalars() is None:
            raise InputRefused(f"{self.name} holds no image.")
        self.browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(volumeNode)
        self.frame = self.frameOnShow
        self._imageTime = image.GetMTime()

    @property
    def grid(self) -> Grid:
        return Grid.ofVolume(self.volumeNode)

    @property
    def frameOnShow(self) -> int | None:
        """A sequence's current item. A browser that nobody has touched says -1, and shows the first."""
        return max(self.browser.GetSelectedItemNumber(), 0) if self.browser else None

    @property
    def fileName(self) -> str:
        """The file that the volume was read from or last saved to; "" if there is none."""
        storage = self.volumeNode.GetStorageNode()
        return (storage and storage.GetFileName()) or ""

    def message(self) -> Message:
        """The image, for the worker."""
        raise NotImplementedError

    def notes(self) -> dict[str, Any]:
        """What the findings must keep in order to find this part of the volume again."""
        return {}

    def checkUnchanged(self, *, sameFrame: bool = True) -> None:
        """Raises `Discarded`."""
        if not slicer.mrmlScene.IsNodePresent(self.volumeNode):
            raise Discarded("the volume was deleted")
        if self.browser is None:
            image = self.volumeNode.GetImageData()
            if image is None or image.GetMTime() != self._imageTime:
                raise Discarded("the volume was changed")
        elif sameFrame and self.frameOnShow != self.frame:
            raise Discarded("the frame was switched")

    def outlined(self, segmentationNode: Node) -> Iterator[tuple[Node, Grid]]:
        """For each frame that was sent, the node with its outlines and the grid that they are wanted on."""
        yield segmentationNode, self.grid

    def read(self, segmentationNode: Node, segmentId: str) -> Mask:
        """A segment in the shape of the image that was sent."""
        masks = [segments.read(node, segmentId, grid) for node, grid in self.outlined(segmentationNode)]
        return masks[0] if len(masks) == 1 else np.concatenate(masks)

    def digest(self, segmentationNode: Node, segmentIds: Iterable[str]) -> str:
        nodes = [node for node, _ in self.outlined(segmentationNode)]
        return "".join(segments.digest(node, each) for each in segmentIds for node in nodes)

    def edits(self, segmentationNode: Node, structure: Structure) -> list[bool]:
        """For each frame on which a model drew the structure, whether it was edited since."""
        found = ((node, segments.find(node, structure)) for node, _ in self.outlined(segmentationNode))
        return [segments.is_edited(node, segmentId) for node, segmentId in found if segmentId is not None]

    def write(self, segmentationNode: Node, structures: Iterable[Structure], labels: Crop, model: str | None) -> None:
        for structure in structures:
            segments.write(segmentationNode, structure, labels.among(structure.labels), self.grid, model)
