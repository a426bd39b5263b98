"""The SpineSeg panel."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer

from mskcad.desktop import segments
from mskcad.desktop.grid import Node
from mskcad.desktop.job import Job
from mskcad.desktop.logic import Record
from mskcad.desktop.panel import ModulePanel
from mskcad.spine import naming
from SpineSegLib import presentation
from SpineSegLib.logic import STRUCTURES, SpineSegLogic

_SETS_FOLDER = Path(naming.__file__).with_name("threshold_sets")
_OWN_FILE = "my own file"


class SpineSegWidget(ModulePanel[SpineSegLogic]):
    logicClass = SpineSegLogic
    imageLabel = "CT scan:"
    caliperKeys = tuple(presentation.DIAMETERS)

    def setupControls(self) -> None:
        controls = self.controls
        self.ui.allFramesCheckBox.visible = False
        self.ui.acceptCheckBox.text = "I have checked the dural sac: grade it"
        self.downloadButton = qt.QPushButton("Download CT")
        self.downloadButton.toolTip = "Download an abdominal CT from Slicer's sample data."
        self.downloadButton.connect("clicked()", self._download)
        self.ui.sampleRow.layout().addWidget(self.downloadButton)

        controls.levelNamesEdit.toolTip = f"<p>Give {naming.LEVEL_NAMES_HELP}.</p>"
        controls.levelNamesEdit.connect("editingFinished()", self._onNamesTyped)
        sets = sorted((path.stem for path in _SETS_FOLDER.glob("*.toml")), key=lambda name: (name != "standard", name))
        controls.thresholdsBox.addItems([*sets, _OWN_FILE])
        controls.thresholdsBox.connect("currentIndexChanged(int)", self._showThresholdsFile)
        controls.thresholdsBox.connect("activated(int)", self._onThresholdsChosen)
        controls.thresholdsPathEdit.nameFilters = ["Threshold sets (*.toml)"]
        self.stored.add("thresholds", controls.thresholdsBox, "currentText")
        self.stored.add("thresholdsFile", controls.thresholdsPathEdit, "currentPath")
        self._showThresholdsFile()
        self._choices: dict[str, list[list[str]]] = {}
        for key in STRUCTURES:
            self._box(key).connect("activated(int)", partial(self._onSegmentChosen, key))

    def batchSettings(self) -> dict[str, Any]:
        return super().batchSettings() | {"thresholds": self._thresholds()}

    def startSegmenting(self) -> Job:
        return self.logic.startSegmenting(self.volumeNode, self.ownSegmentation(), **self.batchSettings())

    def startMeasuring(self, **changes: Any) -> Job:
        return self.logic.startMeasuring(
            self.segmentationNode, self.volumeNode, thresholds=self._thresholds(), **changes
        )

    def showSegmentation(self, segmentationNode: Node) -> None:
        super().showSegmentation(segmentationNode)
        self.showSurfaces(segmentationNode)
        self.logic.showMiddle(segmentationNode)

    def showSurfaces(self, segmentationNode: Node) -> None:
        segmentationNode.CreateClosedSurfaceRepresentation()
        slicer.util.resetThreeDViews()

    def showControls(self, segmentationNode: Node | None) -> None:
        self.controls.levelNamesEdit.enabled = segmentationNode is not None
        if segmentationNode is None:
            self.controls.levelNamesEdit.text, self.controls.segmentsRow.visible = "", False
            return
        findings, names = self.logic.findings(segmentationNode), segments.names(segmentationNode)
        self.controls.levelNamesEdit.text = findings.get("levelNames", "")
        # With only the model's segments there is nothing to choose, unless a choice has been made.
        chosen = any(findings.get(key) is not None for key in STRUCTURES)
        self.controls.segmentsRow.visible = chosen or len(names) > len(self.logic.ownSegments(segmentationNode))
        used = {}
        for key in STRUCTURES:
            kept = findings.get(key)
            gone = kept is not None and not segments.has_all(segmentationNode, kept)
            used[key] = [] if gone else self.logic.segmentsFor(segmentationNode, key, kept)
        for key in STRUCTURES:
            options: dict[tuple[str, ...], str] = {(): "none"} | {(each,): name for each, name in names.items()}
            if key == "body":
                # Other tools give each vertebra a segment of its own.
                others = tuple(each for each in names if each not in used["canal"] + used["sac"])
                options.setdefault(others, "all the others")
            options.setdefault(tuple(used[key]), f"{len(used[key])} segments")
            self._choices[key] = [list(ids) for ids in options]
            self._box(key).clear()
            self._box(key).addItems(list(options.values()))
            self._box(key).currentIndex = self._choices[key].index(used[key])

    def showRow(self, row: int, *, moveViews: bool) -> None:
        rows = presentation.sections(self.record) if self.record else []
        if 0 <= row < len(rows):
            self.logic.showSection(self.segmentationNode, rows[row], moveViews=moveViews)

    def doubtfulRows(self, record: Record) -> list[int]:
        rows = presentation.sections(record)
        return [index for index, row in enumerate(rows) if row.get("flags") or presentation.narrowings(row)]

    def chartNode(self) -> Node:
        return self.logic.chartNode(self.segmentationNode)

    def _box(self, key: str) -> Any:
        return getattr(self.controls, f"{key}Box")

    def _thresholds(self) -> str:
        name: str = self.controls.thresholdsBox.currentText
        return self.controls.thresholdsPathEdit.currentPath if name == _OWN_FILE else name

    def _showThresholdsFile(self) -> None:
        self.controls.thresholdsPathEdit.visible = self.controls.thresholdsBox.currentText == _OWN_FILE

    def _onThresholdsChosen(self) -> None:
        if self.record and self._thresholds():
            self.measure()

    def _onNamesTyped(self) -> None:
        text, node = self.controls.levelNamesEdit.text, self.segmentationNode
        # The signal also comes when the field merely loses the focus.
        if node and text != self.logic.findings(node).get("levelNames", ""):
            self.measure(levelNames=text)

    def _onSegmentChosen(self, key: str, index: int) -> None:
        # Acceptance was for the sac that the user had looked at.
        withdrawn = {"accept": False} if key == "sac" else {}
        self.logic.findings(self.segmentationNode).update(**{key: self._choices[key][index]}, **withdrawn)
        self.measure()

    def _download(self) -> None:
        import SampleData

        with slicer.util.tryWithErrorDisplay("The sample could not be downloaded.", waitCursor=True):
            self.showSample(SampleData.SampleDataLogic().downloadAbdominalCTVolume())
