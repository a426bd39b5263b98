"""The TendonCAD panel."""

from typing import Any

import numpy as np
import slicer

from mskcad.desktop import segments, views
from mskcad.desktop.grid import Grid, Node
from mskcad.desktop.job import Job
from mskcad.desktop.logic import Record
from mskcad.desktop.panel import ModulePanel
from mskcad.errors import InputRefused, MskcadError
from TendonCADLib import overlay, presentation
from TendonCADLib.calibration import dicom_calibration, given_scale
from TendonCADLib.clip import Clip
from TendonCADLib.logic import TendonCADLogic

_SHORTEST_RULER_PX = 10


class TendonCADWidget(ModulePanel[TendonCADLogic]):
    logicClass = TendonCADLogic
    imageLabel = "Ultrasound:"
    caliperKeys = ("site", "maximum")

    def setupControls(self) -> None:
        controls = self.controls
        self.ui.acceptCheckBox.text = "I have checked the outline: accept it"
        self.stored.add("allFrames", self.ui.allFramesCheckBox, "checked")
        self._segmentIds: list[str] = []
        controls.segmentBox.connect("activated(int)", self._onSegmentChosen)
        controls.scaleSpinBox.connect("editingFinished()", self._onScaleTyped)
        controls.rulerButton.connect("clicked()", self._placeRuler)
        controls.rulerLengthSpinBox.connect("editingFinished()", self._onRulerChanged)
        controls.mapBox.addItems(["None", *overlay.MAPS])
        controls.mapBox.connect("activated(int)", lambda: self.refresh())

    def startSegmenting(self) -> Job:
        options = self.logic.chosen() | {"allFrames": self.ui.allFramesCheckBox.checked}
        return self.logic.startSegmenting(self.volumeNode, self.ownSegmentation(), **options)

    def startMeasuring(self, **changes: Any) -> Job:
        return self.logic.startMeasuring(self.segmentationNode, self.volumeNode, **self.logic.chosen(), **changes)

    def showSample(self, volumeNode: Node) -> None:
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
        super().showSample(volumeNode)

    def showControls(self, segmentationNode: Node | None) -> None:
        controls, clip = self.controls, self._clip()
        self.ui.allFramesCheckBox.visible = bool(clip and clip.browser)
        try:
            regions = dicom_calibration(clip)["regions"] if clip else []
        except MskcadError:
            regions = []  # Apply says what is wrong with the image.
        controls.scaleSpinBox.enabled = controls.rulerRow.enabled = clip is not None and not regions
        controls.scaleSpinBox.specialValueText = "from DICOM" if regions else "unknown: pixels only"
        controls.scaleSpinBox.value = (clip and not regions and given_scale(clip)) or 0
        names = segments.names(segmentationNode) if segmentationNode else {}
        self._segmentIds = list(names)
        controls.segmentBox.clear()
        controls.segmentBox.addItems(list(names.values()))
        segmentId = self.logic.segmentOf(segmentationNode) if segmentationNode else None
        controls.segmentBox.currentIndex = self._segmentIds.index(segmentId) if segmentId else -1
        controls.segmentBox.visible = controls.segmentLabel.visible = len(names) > 1
        controls.mapBox.enabled = controls.caliperLabel.visible = self.record is not None
        overlay.hide_map(self.logic.getParameterNode())
        self.removeObservers(self._onRulerChanged)
        if ruler := self._ruler():
            self._observeRuler(ruler)
        else:
            self.calipers.hide("ruler")

    def showRow(self, row: int, *, moveViews: bool) -> None:
        record, clip = self.record, self._clip()
        if record is None or clip is None:
            return
        if moveViews and clip.browser and "sequence_items" in record:
            clip.browser.SetSelectedItemNumber(record["sequence_items"][record["views"][row]["frame"]])
            clip = Clip(self.volumeNode)
        view = self._currentView()
        self.calipers.hide(*self.caliperKeys)
        if view is None or view["measurements"] is None:
            return
        measured, k = view["measurements"], 0 if clip.browser else view["frame"]
        site = "site" if measured["site"] else "median"
        for key, name, colour in (("maximum", "maximum", views.CYAN), ("site", site, views.YELLOW)):
            ends_ijk = [(*end, k) for end in measured[name]["ends_xy"]]
            ends_ijk.sort(key=lambda end: end[1], reverse=key == "site")  # One label goes above, and one below.
            text = f"{presentation.CALIPERS[name]} {presentation.length_text(measured[name])}"
            node = self.calipers.show(key, clip.grid, ends_ijk, text, colour, locked=key != "site")
        self.removeObservers(self._onCaliperDragged)
        self.addObserver(node, node.PointEndInteractionEvent, self._onCaliperDragged)
        if moveViews:
            views.centre_on(clip.grid, np.mean(ends_ijk, axis=0), pan=False)
        if (index := self.controls.mapBox.currentIndex) > 0 and (
            segmentId := self.logic.segmentOf(self.segmentationNode)
        ):
            overlay.show_map(self.logic.getParameterNode(), clip, self.segmentationNode, segmentId, view, index - 1)

    def doubtfulRows(self, record: Record) -> list[int]:
        return [index for index, view in enumerate(record["views"]) if set(view["flags"]) - {"no_scale"}]

    def chartNode(self) -> Node | None:
        return self.logic.chartNode(self.segmentationNode, self._currentView())

    def _clip(self) -> Clip | None:
        try:
            return Clip(self.volumeNode)
        except InputRefused:
            return None

    def _currentView(self) -> presentation.View | None:
        """The selected row, or else the one that stands for the case; in a sequence, only of the frame on show."""
        record, clip = self.record, self._clip()
        if record is None or clip is None:
            return None
        every, items = record["views"], record.get("sequence_items")
        preferred = [*every[max(row := self.ui.resultTable.currentRow(), 0) : row + 1], every[record["shown"]], *every]
        return next((view for view in preferred if not items or items[view["frame"]] == clip.frame), None)

    def _pixelsOf(self, lineNode: Node) -> Any:
        """A line's two ends as (column, row, slice)."""
        fromWorld = Grid.ofVolume(self.volumeNode).toWorld().GetInverse()
        ends = slicer.util.arrayFromMarkupsControlPoints(lineNode, world=True)
        return np.array([fromWorld.TransformPoint(end) for end in ends])

    def _onCaliperDragged(self, lineNode: Node, _event: object) -> None:
        clip = self._clip()
        if clip is not None and lineNode.GetNumberOfControlPoints() == 2:
            ends = self._pixelsOf(lineNode)
            frame = round(ends[:, 2].mean()) if clip.frame is None else clip.frame
            self.measure(site={"ends_xy": ends[:, :2].tolist(), "frame": frame})

    def _onSegmentChosen(self, index: int) -> None:
        self.measure(segment=self._segmentIds[index], accept=False, site=None)

    def _onScaleTyped(self) -> None:
        clip, box = self._clip(), self.controls.scaleSpinBox
        # The signal also comes when the field merely loses the focus.
        if clip is not None and box.value != round(given_scale(clip) or 0, box.decimals):
            self._setScale(box.value)

    def _setScale(self, pixel_mm: float) -> None:
        self.logic.setScale(self.volumeNode, pixel_mm)
        if self.record is not None:
            self.measure()
        self.refresh()

    def _ruler(self) -> Node | None:
        """The ruler line, if it was drawn on this image."""
        owner = self.logic.getParameterNode().GetNodeReference("rulerVolume")
        return self.calipers.node("ruler", views.ORANGE, locked=False) if owner and owner is self.volumeNode else None

    def _observeRuler(self, ruler: Node) -> None:
        for event in (ruler.PointPositionDefinedEvent, ruler.PointEndInteractionEvent):
            self.addObserver(ruler, event, self._onRulerChanged)

    def _placeRuler(self) -> None:
        self.logic.getParameterNode().SetNodeReferenceID("rulerVolume", self.ui.volumeSelector.currentNode().GetID())
        ruler: Node = self._ruler()
        ruler.RemoveAllControlPoints()
        ruler.SetName("Ruler")
        ruler.SetDisplayVisibility(True)
        self.removeObservers(self._onRulerChanged)
        self._observeRuler(ruler)
        views.start_placing(ruler)

    def _onRulerChanged(self, *_event: object) -> None:
        ruler = self._ruler()
        if ruler is None or ruler.GetNumberOfDefinedControlPoints() < 2:
            return
        first, second = self._pixelsOf(ruler)[:, :2]
        length_px, box = float(np.linalg.norm(second - first)), self.controls.scaleSpinBox
        length_mm = self.controls.rulerLengthSpinBox.value
        if length_px < _SHORTEST_RULER_PX or length_mm / length_px > box.maximum:
            self.runBar.fail(
                InputRefused(f"The line is only {length_px:.0f} pixels long. Draw it between wider marks.")
            )
            return
        ruler.SetName(f"Ruler {length_mm:g} mm")
        self._setScale(length_mm / length_px)
