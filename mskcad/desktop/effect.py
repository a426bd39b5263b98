"""What both Segment Editor effects share."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import qt
import slicer

from mskcad.cohort.mailbox import Message
from mskcad.desktop import segments
from mskcad.desktop.grid import Grid, Node, resample, voxels
from mskcad.desktop.job import Job
from mskcad.desktop.logic import ModuleLogic, Record, absolute
from mskcad.desktop.model_section import model_name
from mskcad.desktop.run_bar import RunBar
from mskcad.desktop.scan import Discarded, Scan
from mskcad.desktop.segments import Mask
from mskcad.desktop.structures import load_terminology
from mskcad.desktop.wording import QUIET, paragraphs, result_text
from mskcad.errors import InputRefused
from mskcad.images.crops import Crop


def _new_effect(moduleName: str) -> Any:
    import qSlicerSegmentationsEditorEffectsPythonQt as effects

    # Slicer runs the file as a module named after its folder, so each effect has a folder of its own.
    source = Path(slicer.util.modulePath(moduleName)).with_name(f"{moduleName}Effect")
    effect = effects.qSlicerSegmentEditorScriptedEffect(None)
    effect.setPythonSource((source / f"SegmentEditor{moduleName}Effect.py").as_posix())
    return effect


_registered: set[str] = set()


def register_effect(moduleName: str) -> None:
    if moduleName not in _registered:
        _new_effect(moduleName).self().register()
        _registered.add(moduleName)


class ModelEffect:
    """A mixin for Slicer's `AbstractScriptedSegmentEditorEffect`, which cannot be imported this early."""

    moduleName: ClassVar[str]
    logicClass: ClassVar[type[ModuleLogic]]
    scriptedEffect: Any

    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = scriptedEffect.title = self.moduleName
        scriptedEffect.perSegment = scriptedEffect.requireSegments = False
        super().__init__(scriptedEffect)  # type: ignore[call-arg]
        self.logic = self.logicClass()
        self.runBar: Any = None

    def scanOf(self, volumeNode: Node) -> Scan:
        """The part of the source volume to segment."""
        raise NotImplementedError

    def clone(self) -> Any:
        return _new_effect(self.moduleName)

    def icon(self) -> Any:
        folder = Path(slicer.util.modulePath(self.moduleName)).parent
        return qt.QIcon(str(folder / "Resources" / "Icons" / f"{self.moduleName}.png"))

    def createCursor(self, _viewWidget: Any) -> Any:
        """Nothing is drawn by hand, so the views keep the ordinary cursor."""
        return qt.QCursor(qt.Qt.ArrowCursor)

    def setupOptionsFrame(self) -> None:
        self.modelLabel = qt.QLabel()
        self.modelLabel.wordWrap = True
        self.runBar = RunBar("Apply", self.onApply, self.updateGUIFromMRML)
        self.scriptedEffect.addOptionsWidget(self.modelLabel)
        self.scriptedEffect.addOptionsWidget(self.runBar.widget)

    def activate(self) -> None:
        name = model_name(self.logic.chosen()["model"], self.logic.task)
        self.modelLabel.text = paragraphs([f"Model: {name}. Choose another in the {self.moduleName} module."], QUIET)
        self.runBar.say("")

    def deactivate(self) -> None:
        if self.runBar is not None:
            self.runBar.cancel()

    def cleanup(self) -> None:
        self.deactivate()

    def updateGUIFromMRML(self) -> None:
        if self.runBar is not None:
            self.runBar.allow()

    def onApply(self) -> None:
        """Start a run, whose `runBar.job` a script can wait for."""
        self.runBar.run(self._start, self._onWritten)

    def _start(self) -> Job:
        editorNode = self.scriptedEffect.parameterSetNode()
        segmentationNode, chosen = editorNode.GetSegmentationNode(), self.logic.chosen()
        if segmentationNode is None or editorNode.GetSourceVolumeNode() is None:
            raise InputRefused("Choose a segmentation and a source volume.")
        scan = self.scanOf(editorNode.GetSourceVolumeNode())

        def finish(reply: Message) -> tuple[Node, Record | None]:
            current = self.scriptedEffect.parameterSetNode()
            if current is None or current.GetSegmentationNode() is not segmentationNode:
                raise Discarded("the segmentation was switched")
            if current.GetSourceVolumeNode() is not scan.volumeNode:
                raise Discarded("the source volume was switched")
            scan.checkUnchanged()
            asPredicted = self._write(segmentationNode, scan, Crop(*reply["labels"]), absolute(chosen["model"]))
            self.logic.findings(segmentationNode).clear()
            record = reply["record"] if asPredicted and scan.isWhole else None
            own = self.logic.ownSegments(segmentationNode)
            self.logic.keep(scan, segmentationNode, own, record=record, doubts=reply["doubts"])
            return segmentationNode, reply["record"] if asPredicted else None

        return self.logic.startPrediction(scan, finish, **chosen)

    def _onWritten(self, written: tuple[Node, Record | None]) -> None:
        segmentationNode, record = written
        if record is None:
            # Masking changed the outline, so the figures must come from what was really written.
            self.runBar.run(lambda: self.logic.startMeasuring(segmentationNode), self._show)
        else:
            self._show(record)

    def _show(self, record: Record) -> None:
        self.runBar.say(result_text(record, self.logic.summary(record)))

    def _write(self, segmentationNode: Node, scan: Scan, labels: Crop, model: str) -> bool:
        """Write every structure as one undo step. Returns False if masking held any of the prediction back."""
        grid = Grid.ofLabelmap(self.scriptedEffect.referenceGeometryImage(), segmentationNode)
        structures = self.logic.structures
        source = scan.grid.part(labels.start_kji, labels.array_kji.shape)
        predicted = [resample(labels.among(structure.labels).array_kji, source, grid) for structure in structures]
        if not any(mask.array_kji.any() for mask in predicted):
            raise InputRefused("The outline lies outside the segmentation's grid. Use a new segmentation.")
        allowed = self._editableArea(segmentationNode, grid)
        asPredicted = allowed is None
        if not scan.isWhole:
            covered = resample(np.ones(scan.grid.shape_kji, bool), scan.grid, grid).whole().view(bool)
            allowed = covered if allowed is None else allowed & covered
        if allowed is not None and not any((mask.whole() & allowed).any() for mask in predicted):
            raise InputRefused("The masking settings allow none of the outline, so nothing was changed.")
        load_terminology()
        self.scriptedEffect.saveStateForUndo()
        for structure, mask in zip(structures, predicted, strict=True):
            if allowed is not None:
                existing = segments.find(segmentationNode, structure)
                earlier = segments.read(segmentationNode, existing, grid) if existing else False
                mask = Crop.of(np.where(allowed, mask.whole(), earlier))
            segmentId = segments.write(segmentationNode, structure, mask, grid, model)
        self.scriptedEffect.parameterSetNode().SetSelectedSegmentID(segmentId)
        return asPredicted

    def _editableArea(self, segmentationNode: Node, grid: Grid) -> Mask | None:
        """Where the editor's masking lets the effect write; None for everywhere.

        The editor's own mask exempts one segment, so with "outside all segments" the canal would shut out the sac.
        """
        editorNode, modes = self.scriptedEffect.parameterSetNode(), slicer.vtkMRMLSegmentationNode
        mode, allowed = editorNode.GetMaskMode(), None
        if mode != modes.EditAllowedEverywhere:
            ids = list(segmentationNode.GetSegmentation().GetSegmentIDs())
            if mode in (modes.EditAllowedInsideVisibleSegments, modes.EditAllowedOutsideVisibleSegments):
                ids = [each for each in ids if segmentationNode.GetDisplayNode().GetSegmentVisibility(each)]
            if mode == modes.EditAllowedInsideSingleSegment:
                ids = [each for each in ids if each == editorNode.GetMaskSegmentID()]
            outside = mode in (modes.EditAllowedOutsideAllSegments, modes.EditAllowedOutsideVisibleSegments)
            covered = np.zeros(grid.shape_kji, bool)
            for each in set(ids) - set(self.logic.ownSegments(segmentationNode) if outside else ()):
                covered |= segments.read(segmentationNode, each, grid)
            allowed = ~covered if outside else covered
        if editorNode.GetSourceVolumeIntensityMask():
            low, high = editorNode.GetSourceVolumeIntensityMaskRange()
            values = voxels(self.scriptedEffect.sourceVolumeImageData())
            inRange = (values >= low) & (values <= high)
            allowed = inRange if allowed is None else allowed & inRange
        return allowed
