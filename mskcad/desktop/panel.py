"""What both modules' panels share: choose an image, apply, and look at the result."""

from typing import Any, ClassVar, Generic, TypeVar

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from mskcad.desktop import result_table, views
from mskcad.desktop.batch_section import BatchSection
from mskcad.desktop.effect import register_effect
from mskcad.desktop.grid import Node
from mskcad.desktop.job import Job
from mskcad.desktop.logic import ModuleLogic, Record
from mskcad.desktop.model_section import ModelSection
from mskcad.desktop.run_bar import RunBar, load_ui
from mskcad.desktop.settings import StoredWidgets
from mskcad.desktop.structures import RESOURCES
from mskcad.desktop.study_case import StudyCase
from mskcad.desktop.teach_tab import TeachTab
from mskcad.desktop.wording import WARNING, paragraphs, result_text

Logic = TypeVar("Logic", bound=ModuleLogic)

_REFRESH_MS = 150
_STALE = "The outline or its scale has changed since it was measured. Press Measure again."


class ModulePanel(ScriptedLoadableModuleWidget, slicer.util.VTKObservationMixin, Generic[Logic]):
    """A subclass fills in the methods that raise `NotImplementedError`. Its `.ui` file holds its own `controls`."""

    logicClass: type[Logic]
    imageLabel: ClassVar[str]
    caliperKeys: ClassVar[tuple[str, ...]]

    def __init__(self, parent: Any = None) -> None:
        # Without a parent the base class calls `setup` at once, which needs the mixin.
        slicer.util.VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setupControls(self) -> None:
        raise NotImplementedError

    def showControls(self, segmentationNode: Node | None) -> None:
        """Bring the module's own controls up to date."""
        raise NotImplementedError

    def startSegmenting(self) -> Job:
        raise NotImplementedError

    def startMeasuring(self, **changes: Any) -> Job:
        raise NotImplementedError

    def showRow(self, row: int, *, moveViews: bool) -> None:
        """Show the calipers of a row of the table."""
        raise NotImplementedError

    def doubtfulRows(self, record: Record) -> list[int]:
        raise NotImplementedError

    def chartNode(self) -> Node | None:
        """Make or update the chart of the current result's profile; None if it has none."""
        raise NotImplementedError

    def batchSettings(self) -> dict[str, Any]:
        return self.logic.chosen()

    @property
    def volumeNode(self) -> Node | None:
        return self.ui.volumeSelector.currentNode()

    @property
    def segmentationNode(self) -> Node | None:
        return self.ui.segmentationSelector.currentNode()

    @property
    def record(self) -> Record | None:
        node = self.segmentationNode
        return self.logic.results(node) if node and self._belongs(node) else None

    @property
    def calipers(self) -> views.Calipers:
        return views.Calipers(self.logic.getParameterNode())

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        # A module that was dropped on a running Slicer has missed the start-up signal.
        register_effect(self.moduleName)
        self.logic = self.logicClass()
        self._refreshDue = False
        widget, self.ui = load_ui(RESOURCES / "Panel.ui")
        self.tabs = qt.QTabWidget()
        self.tabs.addTab(widget, "Apply")
        self.layout.addWidget(self.tabs)
        controls, self.controls = load_ui(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.ui.controlsSlot.layout().addWidget(controls)
        self.ui.volumeLabel.text = self.imageLabel
        self.runBar = RunBar("Apply", self.apply, self.refresh)
        self.ui.runSlot.layout().addWidget(self.runBar.widget)

        self.stored = StoredWidgets(self.logic.getParameterNode, self._onLoaded)
        self.stored.addSelector("volume", self.ui.volumeSelector)
        self.stored.addSelector("segmentation", self.ui.segmentationSelector)
        self.modelSection = ModelSection(self.ui, self.logic.task, self.stored)
        self.batchSection = BatchSection(self.ui, self.logic, self.stored, self.batchSettings)
        self.teachTab = TeachTab(self.logic, self.stored, self.ui.modelPathEdit, self._onStudyCase)
        self.tabs.addTab(self.teachTab.widget, "Teach")
        self.tabs.connect("currentChanged(int)", self._onTabChosen)
        self.ui.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onVolumeChosen)
        self.ui.segmentationSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onSegmentationChosen)
        self.ui.sampleButton.connect("clicked()", lambda: self.runBar.run(self.logic.startSample, self.showSample))
        self.ui.editButton.connect("clicked()", self._edit)
        self.ui.measureButton.connect("clicked()", lambda: self.measure())
        self.ui.acceptCheckBox.connect("clicked(bool)", lambda checked: self.measure(accept=checked))
        self.ui.resultTable.connect("cellClicked(int,int)", lambda row: self.showRow(row, moveViews=True))
        self.ui.plotButton.connect("clicked()", self._plot)
        self.ui.tableButton.connect("clicked()", lambda: views.show_table(self.logic.tableNode(self.segmentationNode)))
        self.setupControls()
        self.stored.load()

    def enter(self) -> None:
        if not self.stored.settling and self.segmentationNode is None and (node := self._latestSegmentation()):
            self.ui.segmentationSelector.setCurrentNode(node)
        self._onTabChosen()

    def exit(self) -> None:
        self.teachTab.exit()

    def cleanup(self) -> None:
        self.stored.release()
        self.removeObservers()
        self.runBar.cancel()
        self.batchSection.runBar.cancel()
        self.teachTab.cleanup()

    def apply(self) -> None:
        self.runBar.run(self.startSegmenting, self.showSegmentation)

    def measure(self, **changes: Any) -> None:
        """Measure the chosen segmentation again, with `changes` to the choices that it keeps."""
        self.runBar.run(lambda: self.startMeasuring(**changes))

    def showSample(self, volumeNode: Node) -> None:
        self.ui.volumeSelector.setCurrentNode(volumeNode)
        views.show_volume(volumeNode)

    def showSegmentation(self, segmentationNode: Node) -> None:
        self.ui.resultTable.setCurrentCell(-1, -1)
        self.ui.segmentationSelector.setCurrentNode(segmentationNode)
        self._onSegmentationChosen()

    def ownSegmentation(self) -> Node | None:
        """The chosen segmentation if it was made for the chosen image, so that Apply may replace it."""
        node = self.segmentationNode
        own = node and self._volumeOf(node) is self.volumeNode and self.logic.findings(node).get("replaceable")
        return node if own else None

    def refresh(self) -> None:
        self._refreshDue = False
        ui, busy = self.ui, self.runBar.busy
        self.runBar.allow("" if self.volumeNode else "Load or choose an image.")
        ui.sampleRow.enabled = ui.volumeSelector.enabled = ui.segmentationSelector.enabled = not busy
        if self.stored.settling:
            return
        node, record = self.segmentationNode, self.record
        usable = bool(node and self.volumeNode and self._belongs(node))
        ui.editButton.enabled = ui.measureButton.enabled = ui.acceptCheckBox.enabled = usable and not busy
        ui.measureButton.text = "Measure again" if record else "Measure"
        ui.plotButton.enabled = ui.tableButton.enabled = record is not None
        if busy:
            return
        ui.acceptCheckBox.checked = bool(record and record["accepted"])
        self.showControls(node if usable else None)
        self.calipers.hide(*self.caliperKeys)
        if node is None or record is None:
            ui.summaryLabel.text = paragraphs(["Press Apply, or choose any segmentation of this image to measure it."])
            result_table.fill(ui.resultTable, {}, ())
            return
        stale = paragraphs([_STALE], WARNING) if self.logic.isStale(node) else ""
        ui.summaryLabel.text = stale + result_text(record, self.logic.summary(record))
        result_table.fill(ui.resultTable, self.logic.columns(record), self.doubtfulRows(record))
        ui.resultTable.enabled = not stale
        self.showRow(ui.resultTable.currentRow(), moveViews=False)
        if self.logic.findings(node).linked("table"):
            self.logic.tableNode(node)
        if self.logic.findings(node).linked("chart"):
            self.chartNode()

    def refreshSoon(self, *_event: object) -> None:
        """Painting and playback send events by the hundred. A hidden tab catches up when it is shown."""
        if not self._refreshDue and self.ui.resultSection.visible:
            self._refreshDue = True
            qt.QTimer.singleShot(_REFRESH_MS, self.refresh)

    def _onTabChosen(self) -> None:
        self.refresh()
        self.teachTab.refresh()

    def _onStudyCase(self, case: StudyCase) -> None:
        self.ui.volumeSelector.setCurrentNode(case.volumeNode)
        self.ui.segmentationSelector.setCurrentNode(case.segmentationNode)
        self._showInViews()

    def _volumeOf(self, segmentationNode: Node) -> Node | None:
        return self.logic.findings(segmentationNode).linked("volume")

    def _belongs(self, segmentationNode: Node) -> bool:
        return self._volumeOf(segmentationNode) in (None, self.volumeNode)

    def _latestSegmentation(self) -> Node | None:
        nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if self.volumeNode else []
        return next((node for node in reversed(nodes) if self._volumeOf(node) is self.volumeNode), None)

    def _onVolumeChosen(self) -> None:
        if self.stored.settling:
            return
        node = self.segmentationNode
        if node is None or self._volumeOf(node) is not self.volumeNode:
            self.ui.segmentationSelector.setCurrentNode(self._latestSegmentation())
        self.runBar.say("")
        if self.parent.visible:
            self._showInViews()
        self._onLoaded()

    def _onSegmentationChosen(self) -> None:
        if self.stored.settling:
            return
        node = self.segmentationNode
        if node and (volumeNode := self._volumeOf(node)):
            self.ui.volumeSelector.setCurrentNode(volumeNode)
        if node and self.parent.visible:
            self._showInViews()
        self._onLoaded()

    def _showInViews(self) -> None:
        """Two patients' scans lie in the same space, so the outlines of the others are hidden."""
        if self.volumeNode:
            views.show_volume(self.volumeNode)
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if node is self.segmentationNode or self._volumeOf(node):
                node.SetDisplayVisibility(node is self.segmentationNode)

    def _onLoaded(self) -> None:
        self.removeObservers(self.refreshSoon)
        if node := self.segmentationNode:
            for event in ("SourceRepresentationModified", "SegmentAdded", "SegmentRemoved", "SegmentModified"):
                self.addObserver(node, getattr(slicer.vtkSegmentation, event), self.refreshSoon)
        if self.volumeNode:
            self.addObserver(self.volumeNode, slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent, self.refreshSoon)
        self.refresh()

    def _plot(self) -> None:
        if (chart := self.chartNode()) is not None:
            views.show_chart(chart)

    def _edit(self) -> None:
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(self.segmentationNode)
        editor.setSourceVolumeNode(self.volumeNode)
        # The sac lies inside the canal, and by default painting one would erase the other.
        editor.mrmlSegmentEditorNode().SetOverwriteMode(slicer.vtkMRMLSegmentEditorNode.OverwriteNone)
