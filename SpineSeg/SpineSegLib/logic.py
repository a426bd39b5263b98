"""SpineSeg for scripts and for its panel."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mskcad.cohort.mailbox import Message
from mskcad.desktop import segments, views
from mskcad.desktop.grid import Grid, Node
from mskcad.desktop.job import Job
from mskcad.desktop.logic import ModuleLogic, PathLike, Record, absolute
from mskcad.desktop.structures import Structure
from mskcad.errors import InputRefused
from mskcad.images.masks import spine_label_of
from mskcad.spine.labels import BODY, CANAL, SAC
from SpineSegLib import acquisition, presentation
from SpineSegLib.scans import CtScan

# In the order of painting. A structure's first label is its own, and the canal includes the sac.
STRUCTURES = {
    "body": Structure("body", "Vertebral body", (BODY,), opacity3D=0.6),
    "canal": Structure("canal", "Spinal canal", (CANAL, SAC), opacity3D=0.35),
    "sac": Structure("sac", "Dural sac", (SAC,)),
}
_PLANE_HEIGHT_MM = 110
_SAC_WINDOW_AND_LEVEL_HU = 500, 100


class SpineSegLogic(ModuleLogic):
    """Options are those of the shell: `model` (a folder), `device`, `levelNames` and `thresholds`.

    >>> segmentationNode = SpineSegLogic().process(volumeNode, levelNames="L5")
    """

    task = "spine"
    structures = tuple(STRUCTURES.values())

    def process(self, volumeNode: Node, segmentationNode: Node | None = None, **options: Any) -> Node:
        """Segment and measure a CT, and return the segmentation. `results` then gives its numbers.

        The segments go into `segmentationNode`, but into a new node if that would overwrite edits.
        """
        return self.startSegmenting(volumeNode, segmentationNode, **options).wait()

    def measure(self, segmentationNode: Node, volumeNode: Node | None = None, **choices: Any) -> Record:
        """Measure any segmentation as it is now. See `startMeasuring` for the choices."""
        record: Record = self.startMeasuring(segmentationNode, volumeNode, **choices).wait()
        return record

    def processBatch(
        self, inputs: PathLike | Iterable[PathLike], outputDirectory: PathLike, *, dicom: bool = False, **options: Any
    ) -> list[Record]:
        """Do what `mskcad spine` does, and return each case's result. The scene is left alone."""
        records: list[Record] = self.startBatch(inputs, outputDirectory, dicom=dicom, **options).wait()
        return records

    def startSegmenting(self, volumeNode: Node, segmentationNode: Node | None = None, **options: Any) -> Job:
        scan = CtScan(volumeNode)

        def finish(reply: Message) -> Node:
            scan.checkUnchanged()
            choices = {"levelNames": options.get("levelNames"), "thresholds": _thresholds(options.get("thresholds"))}
            return self._place(scan, reply, segmentationNode, options.get("model"), **choices)

        return self.startPrediction(scan, finish, **options)

    def startMeasuring(self, segmentationNode: Node, volumeNode: Node | None = None, **choices: Any) -> Job:
        """Choices stay with the segmentation: `levelNames`, `thresholds`, `accept`, and `canal`, `sac` and `body`.

        Each of the last three is a segment's name or ID, or a list of them; None picks by name.
        """
        scan, findings = CtScan(self._volumeOf(segmentationNode, volumeNode)), self.findings(segmentationNode)
        choices = self._remembered(findings, choices, ("levelNames", "thresholds", "accept", *STRUCTURES))
        choices["thresholds"] = _thresholds(choices["thresholds"])
        ids = {key: self.segmentsFor(segmentationNode, key, choices[key]) for key in STRUCTURES}
        if not ids["canal"] + ids["sac"]:
            raise InputRefused(f"Say which segment of {segmentationNode.GetName()} is the canal or the sac.")
        values = [(segmentId, STRUCTURES[key].labels[0]) for key in STRUCTURES for segmentId in ids[key]]
        labels = segments.read_labels(segmentationNode, values, scan.grid)
        everyId = [segmentId for each in ids.values() for segmentId in each]
        edited = {segmentId for segmentId in everyId if segments.is_edited(segmentationNode, segmentId)}
        model = self._usable(segments.model_of(segmentationNode, (ids["sac"] or ids["canal"])[0]))
        settings = {name: choices[name] for name in ("levelNames", "thresholds")}
        return self._startMeasuring(
            scan,
            segmentationNode,
            everyId,
            choices,
            settings=settings | {"model": model, "accept": bool(choices["accept"])},
            labels=labels,
            foreign=model is None,
            edited=bool(edited),
            # Mending a vertebra says nothing about the sac.
            reviewed=bool(edited.intersection(ids["sac"])),
        )

    def segmentsFor(self, segmentationNode: Node, key: str, choice: str | Sequence[str] | None = None) -> list[str]:
        """The IDs of the segments that make up "body", "canal" or "sac"."""
        if choice is not None:
            return segments.named(segmentationNode, [choice] if isinstance(choice, str) else choice)
        if own := segments.find(segmentationNode, STRUCTURES[key]):
            return [own]
        names = segments.names(segmentationNode)
        return [each for each, name in names.items() if spine_label_of(name) == STRUCTURES[key].labels[0]]

    def addImage(self, image: Message) -> Node:
        volumeNode = super().addImage(image)
        volumeNode.GetDisplayNode().SetAutoWindowLevel(False)
        volumeNode.GetDisplayNode().SetWindowLevel(*_SAC_WINDOW_AND_LEVEL_HU)
        return volumeNode

    def summary(self, record: Record) -> list[str]:
        return presentation.summary(record)

    def columns(self, record: Record) -> dict[str, list[views.Cell]]:
        return presentation.columns(record)

    def chartNode(self, segmentationNode: Node) -> Node:
        """Make or update a chart of the canal's and the sac's area along the spine."""
        profile = self._record(segmentationNode)["profile"]
        lines = {
            "Canal": (profile["canal_area_mm2"], views.CYAN),
            "Sac": (profile["sac_area_mm2"], views.MAGENTA),
        }
        x = ("Distance from the upper end (mm)", profile["distance_mm"])
        return views.fill_chart(self.findings(segmentationNode), x, "Area (mm²)", lines)

    def showSection(self, segmentationNode: Node, section: presentation.Section, *, moveViews: bool = True) -> None:
        """Show a level's calipers, and turn the Red view to the plane that they were measured on."""
        grid, lpsToIjk = self._geometry(segmentationNode)
        calipers = views.Calipers(self.getParameterNode())
        calipers.hide(*presentation.DIAMETERS)
        for field, ends_lps in section["calipers_lps_mm"].items():
            # So that the labels stay apart, each goes to another end: left, back or front.
            outwards = np.subtract(section["left_lps"], section["posterior_lps"])
            order = sorted(ends_lps, key=outwards.dot, reverse=field == "canal_ap_mm")
            ends_ijk = [lpsToIjk[:3] @ (*end, 1) for end in order]
            text = f"{presentation.DIAMETERS[field]} {section[field]:.1f} mm"
            calipers.show(field, grid, ends_ijk, text, views.MAGENTA if field.startswith("sac") else views.YELLOW)
        if moveViews:
            centre_ijk = lpsToIjk[:3] @ (*section["position_lps_mm"], 1)
            left_ijk, back_ijk = (lpsToIjk[:3, :3] @ section[axis] for axis in ("left_lps", "posterior_lps"))
            views.centre_on(grid, centre_ijk)
            views.show_plane(grid, centre_ijk, left_ijk, -back_ijk, height_mm=_PLANE_HEIGHT_MM)

    def showMiddle(self, segmentationNode: Node) -> None:
        """Bring the middle of the canal into the slice views."""
        if line_lps := self._record(segmentationNode)["profile"]["position_lps_mm"]:
            grid, lpsToIjk = self._geometry(segmentationNode)
            views.centre_on(grid, lpsToIjk[:3] @ (*line_lps[len(line_lps) // 2], 1))

    def _geometry(self, segmentationNode: Node) -> tuple[Grid, NDArray[np.floating]]:
        """The volume's grid, and the matrix that takes a result's positions onto it."""
        volumeNode = self._volumeOf(segmentationNode, None)
        return Grid.ofVolume(volumeNode), np.linalg.inv(acquisition.ijk_to_lps(volumeNode))

    def _settings(
        self, *, levelNames: str | None = None, thresholds: PathLike | None = None, **common: Any
    ) -> dict[str, Any]:
        names = "auto" if levelNames is None else str(levelNames)
        return super()._settings(**common) | {"level_names": names, "thresholds": _thresholds(thresholds)}


def _thresholds(nameOrPath: PathLike | None) -> str | None:
    """A built-in set's name as it is, and a file's path in full."""
    if nameOrPath is None:
        return None
    return absolute(nameOrPath) if Path(nameOrPath).suffix else str(nameOrPath)
