"""What both modules' logic classes share. None of it needs a panel."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from mskcad.cohort.mailbox import Message
from mskcad.desktop import packages, segments, worker_process
from mskcad.desktop.findings import Findings
from mskcad.desktop.grid import RAS_TO_LPS, Node
from mskcad.desktop.job import Job
from mskcad.desktop.scan import Discarded, Scan
from mskcad.desktop.segments import STARTER
from mskcad.desktop.settings import read_setting
from mskcad.desktop.structures import Structure, load_terminology
from mskcad.desktop.views import Cell, fill_table
from mskcad.errors import InputRefused
from mskcad.images.crops import Crop

PathLike = str | os.PathLike[str]
Record = dict[str, Any]
"""The contents of a `result.json`."""

DEVICES = ("auto", "cpu", "cuda")


def absolute(path: PathLike | None) -> str:
    """A path as the worker needs it, since that does not follow Slicer's working folder. None gives ""."""
    return str(Path(path).expanduser().absolute()) if path else ""


class ModuleLogic(ScriptedLoadableModuleLogic):
    """Each blocking method has a `start...` twin that returns a running `Job`. Errors are `MskcadError`."""

    task: ClassVar[str]
    structures: ClassVar[tuple[Structure, ...]]

    def installPackages(self, *, training: bool = False) -> None:
        """Install the missing Python packages without asking. For scripts; the panel asks and installs by itself."""
        packages.ensure(ask=False)
        if training:
            packages.ensure_training(ask=False)

    def results(self, segmentationNode: Node) -> Record | None:
        """The segmentation's latest measurements, as in `result.json`; None if it has not been measured."""
        record: Record | None = self.findings(segmentationNode).get("record")
        return record

    def isStale(self, segmentationNode: Node) -> bool:
        """Whether the outline has changed since `results` were measured."""
        findings = self.findings(segmentationNode)
        volumeNode = findings.linked("volume")
        if volumeNode is None or findings.get("record") is None:
            return False
        scan = self.measuredScan(volumeNode, findings)
        return bool(scan.digest(segmentationNode, findings.get("measured")) != findings.get("digest"))

    def findings(self, segmentationNode: Node) -> Findings:
        return Findings(segmentationNode, self.task)

    def measuredScan(self, volumeNode: Node, findings: Findings) -> Scan:
        """The part of the volume that the stored result covers."""
        return Scan(volumeNode)

    def startMeasuring(self, segmentationNode: Node, volumeNode: Node | None = None, **choices: Any) -> Job:
        raise NotImplementedError

    def summary(self, record: Record) -> list[str]:
        """A result in a few sentences."""
        raise NotImplementedError

    def batchSummary(self, records: list[Record]) -> list[str]:
        """What the module has to say of a batch, beyond how many cases were done."""
        return []

    def columns(self, record: Record) -> dict[str, list[Cell]]:
        """A result as a table, by heading."""
        raise NotImplementedError

    def tableNode(self, segmentationNode: Node) -> Node:
        """Make or update a table node of the results, which Slicer can save or copy to a spreadsheet."""
        return fill_table(self.findings(segmentationNode), "table", self.columns(self._record(segmentationNode)))

    def chosen(self) -> dict[str, Any]:
        """The `model` and `device` that are set in the module's panel."""
        node = self.getParameterNode()
        return {"model": read_setting(node, "model", STARTER), "device": DEVICES[read_setting(node, "device", 0)]}

    def loadSample(self) -> Node:
        """Add a small sample image to the scene, without a download."""
        return self.startSample().wait()

    def startSample(self) -> Job:
        return self.start("sample", self.addImage)

    def addImage(self, image: Message) -> Node:
        """Make a volume of an image that the worker has sent."""
        name = slicer.mrmlScene.GenerateUniqueName(image["name"])
        return slicer.util.addVolumeFromArray(image["pixels"], RAS_TO_LPS @ image["ijk_to_lps"], name)

    def setScale(self, volumeNode: Node, pixelMm: float | None) -> None:
        raise InputRefused("A CT has a scale of its own.")

    def scaleOf(self, volumeNode: Node) -> float | None:
        """The pixel size in mm that the user gave an image that has none of its own."""
        return None

    def startBatch(self, inputs: PathLike | Iterable[PathLike], outputDirectory: PathLike, **settings: Any) -> Job:
        """`settings` are those of `processBatch`."""
        paths = [absolute(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
        if not paths or not all(paths) or not outputDirectory:
            raise InputRefused("Choose an input and an output folder.")
        content = {"inputs": paths, "output": absolute(outputDirectory)}
        return self.start("batch", list, settings=settings, usesScene=False, **content)

    def startPrediction(self, scan: Scan, finish: Callable[[Message], Any], **settings: Any) -> Job:
        """`finish` gets the `labels`, their `record`, and the `doubts` that segmenting raised."""
        return self.start("segment", finish, settings=settings, image=scan.message())

    def keep(self, scan: Scan, segmentationNode: Node, segmentIds: list[str], **values: Any) -> None:
        """Store a `record` of these segments as they are now, and other `values` of the findings."""
        findings = self.findings(segmentationNode)
        findings.link("volume", scan.volumeNode)
        digest = scan.digest(segmentationNode, segmentIds)
        findings.update(**{"measured": segmentIds, "digest": digest} | scan.notes() | values)

    def ownSegments(self, segmentationNode: Node) -> list[str]:
        found = (segments.find(segmentationNode, structure) for structure in self.structures)
        return [segmentId for segmentId in found if segmentId is not None]

    def start(
        self,
        action: str,
        finish: Callable[[Any], Any],
        *,
        settings: dict[str, Any] | None = None,
        usesScene: bool = True,
        **content: Any,
    ) -> Job:
        """Ask the worker for an action, once the packages are there."""
        request = {"action": action, "settings": self._settings(**settings or {}), **content}
        if not worker_process.is_warm():
            packages.ensure()
        return Job(request, finish, usesScene=usesScene)

    def _settings(
        self, *, model: PathLike | None = None, device: str = "auto", accept: bool = False, dicom: bool = False
    ) -> dict[str, Any]:
        """The engine's settings for these options. A subclass adds its own."""
        return {"task": self.task, "model": absolute(model) or None, "device": device, "accept": accept, "dicom": dicom}

    @staticmethod
    def _remembered(findings: Findings, given: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
        """The choices of these names: as `given`, or else as they were last time."""
        if unknown := set(given) - set(names):
            raise TypeError(f"{unknown.pop()!r} is not one of the choices {', '.join(names)}.")
        return {name: given.get(name, findings.get(name)) for name in names}

    def _startMeasuring(
        self, scan: Scan, segmentationNode: Node, segmentIds: list[str], choices: dict[str, Any], **content: Any
    ) -> Job:
        """`choices` are remembered once they have worked."""
        measured = {"digest": scan.digest(segmentationNode, segmentIds), **choices}

        def finish(record: Record) -> Record:
            scan.checkUnchanged(sameFrame=False)
            if not slicer.mrmlScene.IsNodePresent(segmentationNode):
                raise Discarded("the segmentation was deleted")
            self.keep(scan, segmentationNode, segmentIds, record=record, **measured)
            return self._record(segmentationNode)

        # Doubts about the model's outline stand until the user has dealt with it.
        settled = content["reviewed"] or choices["accept"]
        doubts = {} if settled else self.findings(segmentationNode).get("doubts", {})
        return self.start("measure", finish, image=scan.message(), doubts=doubts, **content)

    def _record(self, segmentationNode: Node) -> Record:
        record = self.results(segmentationNode)
        if record is None:
            raise InputRefused(f"{segmentationNode.GetName()} has not been measured.")
        return record

    def _volumeOf(self, segmentationNode: Node, volumeNode: Node | None) -> Node:
        if not isinstance(segmentationNode, slicer.vtkMRMLSegmentationNode):
            raise InputRefused(f"Choose a segmentation; {type(segmentationNode).__name__} is not one.")
        own = self.findings(segmentationNode).linked("volume")
        if own is not None and volumeNode is not None and own is not volumeNode:
            raise InputRefused(f"{segmentationNode.GetName()} belongs to {own.GetName()}, not {volumeNode.GetName()}.")
        if own is None and volumeNode is None:
            raise InputRefused(f"Say which volume {segmentationNode.GetName()} belongs to.")
        return own or volumeNode

    @staticmethod
    def _usable(model: str | None) -> str | None:
        """A scene may come from a computer that had other models. Its outlines then count as anybody's."""
        return model if model == STARTER or (model and Path(model).is_dir()) else None

    def _place(self, scan: Scan, reply: Message, wanted: Node | None, model: PathLike | None, **choices: Any) -> Node:
        """Write a prediction into `wanted`, or into a new node if that would destroy the user's work."""
        load_terminology()
        node: Node = wanted if self._canTake(scan, wanted) else self.newSegmentation(scan)
        if not node.GetSegmentation().GetNumberOfSegments():
            # In the other order the grid would be turned by the transform, and saving would resample the outline.
            node.SetAndObserveTransformNodeID(scan.volumeNode.GetTransformNodeID())
            node.SetReferenceImageGeometryParameterFromVolumeNode(scan.volumeNode)
        node.CreateDefaultDisplayNodes()
        scan.write(node, self.structures, Crop(*reply["labels"]), absolute(model))
        self.findings(node).clear()
        segmentIds = self.ownSegments(next(scan.outlined(node))[0])
        choices["accept"] = reply["record"]["accepted"]
        self.keep(scan, node, segmentIds, record=reply["record"], doubts=reply["doubts"], replaceable=True, **choices)
        return node

    def _canTake(self, scan: Scan, node: Node | None) -> bool:
        if node is None or not slicer.mrmlScene.IsNodePresent(node):
            return False
        segmentation = node.GetSegmentation()
        fits = not segmentation.GetNumberOfSegments() or (
            node.GetParentTransformNode() is scan.volumeNode.GetParentTransformNode()
        )
        return (
            fits
            and segmentation.GetSourceRepresentationName() == segments.LABELMAP
            # An editor effect may have mixed a prediction with the user's own drawing.
            and (not self.ownSegments(node) or self.findings(node).get("replaceable", False))
            and not any(edited for structure in self.structures for edited in scan.edits(node, structure))
        )

    def newSegmentation(self, scan: Scan) -> Node:
        name = slicer.mrmlScene.GenerateUniqueName(f"{scan.name} {self.task}")
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetOpacity2DFill(0.12)  # An outline is judged by the anatomy beneath it.
        return node
