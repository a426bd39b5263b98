"""TendonCAD for scripts and for its panel."""

from collections.abc import Iterable
from typing import Any

from mskcad.cohort.mailbox import Message
from mskcad.desktop import segments, views
from mskcad.desktop.findings import Findings
from mskcad.desktop.grid import Node
from mskcad.desktop.job import Job
from mskcad.desktop.logic import ModuleLogic, PathLike, Record
from mskcad.desktop.model_section import peek_card
from mskcad.desktop.scan import Scan
from mskcad.desktop.segments import STARTER
from mskcad.desktop.structures import Structure
from mskcad.errors import InputRefused
from mskcad.images.crops import Crop
from TendonCADLib import presentation
from TendonCADLib.calibration import give_scale, given_scale, keep_calibration
from TendonCADLib.clip import Clip

TENDON = Structure("tendon", "Supraspinatus tendon", (1,), region="SCT^6423006^Supraspinatus muscle")


class TendonCADLogic(ModuleLogic):
    """Options are those of the shell: `model` (a folder), `device` and `pixelMm`, which never overrides DICOM.

    >>> segmentationNode = TendonCADLogic().process(volumeNode, pixelMm=0.08)
    """

    task = "tendon"
    structures = (TENDON,)

    def process(self, volumeNode: Node, segmentationNode: Node | None = None, **options: Any) -> Node:
        """Outline, measure and, if the model can, classify; return the segmentation. `results` then has the numbers.

        In a sequence it does the current frame, or with `allFrames=True` every one. The outline goes into
        `segmentationNode`, but into a new node if that would overwrite edits.
        """
        return self.startSegmenting(volumeNode, segmentationNode, **options).wait()

    def measure(self, segmentationNode: Node, volumeNode: Node | None = None, **choices: Any) -> Record:
        """Measure and classify any outline as it is now. See `startMeasuring` for the choices."""
        record: Record = self.startMeasuring(segmentationNode, volumeNode, **choices).wait()
        return record

    def processBatch(
        self, inputs: PathLike | Iterable[PathLike], outputDirectory: PathLike, *, dicom: bool = False, **options: Any
    ) -> list[Record]:
        """Do what `mskcad tendon` does, and return each case's result. The scene is left alone."""
        records: list[Record] = self.startBatch(inputs, outputDirectory, dicom=dicom, **options).wait()
        return records

    def setScale(self, volumeNode: Node, pixelMm: float | None) -> None:
        """Give an image its pixel size. It stays with that image, and is saved with the scene."""
        give_scale(Clip(volumeNode), pixelMm)

    def scaleOf(self, volumeNode: Node) -> float | None:
        return given_scale(Clip(volumeNode))

    def addImage(self, image: Message) -> Node:
        volumeNode = super().addImage(image)
        self.setScale(volumeNode, image["pixel_mm"])
        keep_calibration(Clip(volumeNode), image.get("regions", []), image.get("doubts", {}))
        return volumeNode

    def startSegmenting(
        self, volumeNode: Node, segmentationNode: Node | None = None, *, allFrames: bool = False, **options: Any
    ) -> Job:
        clip = Clip(volumeNode, range(Clip(volumeNode).frameCount) if allFrames else None)

        def finish(reply: Message) -> Node:
            # The outline is stored under its own frame, so playing on does no harm.
            clip.checkUnchanged(sameFrame=False)
            if options.get("pixelMm"):
                give_scale(clip, options["pixelMm"])
            return self._place(clip, reply, segmentationNode, options.get("model"))

        return self.startPrediction(clip, finish, **options)

    def startPrediction(self, scan: Scan, finish: Any, **options: Any) -> Job:
        assert isinstance(scan, Clip)
        if options.get("pixelMm") is None:
            options["pixelMm"] = given_scale(scan)
        return super().startPrediction(scan, finish, **options)

    def startMeasuring(self, segmentationNode: Node, volumeNode: Node | None = None, **choices: Any) -> Job:
        """These choices stay with the segmentation: `accept`, `segment` (a name or ID) and `site`.

        `site` is {"ends_xy": two (column, row) points, "frame": 0}: where the thickness is held against norms.
        A `model` that has a classifier classifies an outline that is edited, accepted or from elsewhere.
        """
        volumeNode, findings = self._volumeOf(segmentationNode, volumeNode), self.findings(segmentationNode)
        chosen, device = choices.pop("model", None), choices.pop("device", "auto")
        choices = self._remembered(findings, choices, ("accept", "segment", "site"))
        clip, segmentId = self._outlinedPart(Clip(volumeNode, findings.get("frames")), segmentationNode, choices)
        nodes = [node for node, _ in clip.outlined(segmentationNode)]
        edits = [segments.is_edited(node, segmentId) for node in nodes]
        models = {self._usable(segments.model_of(node, segmentId)) for node in nodes}
        model = STARTER if STARTER in models else min(models, key=str)
        if chosen and (model is None or any(edits) or choices["accept"]):
            model = chosen if peek_card(chosen, self.task).get("classifier") else model
        return self._startMeasuring(
            clip,
            segmentationNode,
            [segmentId],
            choices,
            settings={
                "model": model,
                "device": device,
                "pixelMm": given_scale(clip),
                "accept": bool(choices["accept"]),
            },
            labels=Crop.of(clip.read(segmentationNode, segmentId)),
            foreign=model is None,
            edited=any(edits),
            reviewed=all(edits),
            site=_site(choices["site"], clip),
        )

    def segmentOf(self, segmentationNode: Node) -> str | None:
        """The ID of the segment to measure: the one that the user picked, the model's, or the only one."""
        names, picked = segments.names(segmentationNode), self.findings(segmentationNode).get("segment")
        if picked is not None and segments.has_all(segmentationNode, [picked]):
            return segments.named(segmentationNode, [picked])[0]
        return segments.find(segmentationNode, TENDON) or (next(iter(names)) if len(names) == 1 else None)

    def measuredScan(self, volumeNode: Node, findings: Findings) -> Clip:
        return Clip(volumeNode, findings.get("frames"))

    def results(self, segmentationNode: Node) -> Record | None:
        """For a sequence, `sequence_items` gives the item number of each frame that the `views` count."""
        record = super().results(segmentationNode)
        frames = self.findings(segmentationNode).get("frames")
        return record | {"sequence_items": frames} if record and frames else record

    def summary(self, record: Record) -> list[str]:
        return presentation.summary(record)

    def batchSummary(self, records: list[Record]) -> list[str]:
        return presentation.batch_summary(records)

    def columns(self, record: Record) -> dict[str, list[views.Cell]]:
        return presentation.columns(record)

    def chartNode(self, segmentationNode: Node, view: presentation.View | None = None) -> Node | None:
        """Make or update a chart of the thickness along the tendon; None if the view was not measured."""
        record = self._record(segmentationNode)
        view = view or record["views"][record["shown"]]
        if view["measurements"] is None:
            return None
        profile, unit = view["measurements"]["profile"], "mm" if view["pixel_mm"] else "px"
        x = (f"Position along the tendon ({unit})", profile[f"position_{unit}"])
        lines = {"Thickness": (profile[f"thickness_{unit}"], views.GREEN)}
        return views.fill_chart(self.findings(segmentationNode), x, f"Thickness ({unit})", lines)

    def _outlinedPart(self, clip: Clip, segmentationNode: Node, choices: dict[str, Any]) -> tuple[Clip, str]:
        """Every frame that has the segment, and its ID."""
        if clip.outlineSequence(segmentationNode):
            clip = Clip(clip.volumeNode, range(clip.frameCount))
        elif clip.frames and clip.frames != [clip.frame]:
            # The outline does not play with the image, and it may since have been drawn again on this frame.
            raise InputRefused(
                f"{segmentationNode.GetName()} was made on frame {clip.frames[0] + 1}. "
                "Go back to that frame, or use a new segmentation for this one."
            )
        nodes = [node for node, _ in clip.outlined(segmentationNode)]
        drawn = [node for node in nodes if segments.names(node)] or nodes
        if choices["segment"] is not None:
            segmentId: str | None = segments.named(drawn[0], [choices["segment"]])[0]
        else:
            segmentId = next(filter(None, map(self.segmentOf, drawn)), None)
        if segmentId is None:
            raise InputRefused(f"Say which segment of {segmentationNode.GetName()} is the tendon.")
        if clip.frames is None:
            return clip, segmentId
        frames = [frame for frame, node in zip(clip.frames, nodes, strict=True) if segmentId in segments.names(node)]
        return Clip(clip.volumeNode, frames), segmentId

    def _settings(self, *, pixelMm: float | None = None, **common: Any) -> dict[str, Any]:
        return super()._settings(**common) | {"pixel_mm": None if pixelMm is None else float(pixelMm)}


def _site(site: dict[str, Any] | None, clip: Clip) -> Message | None:
    """The worker counts only the frames that it is sent."""
    if site is None or (clip.frames is not None and site.get("frame", 0) not in clip.frames):
        return None
    frame = site.get("frame", 0)
    first, second = site["ends_xy"]
    return {"point_xy": first, "other_end_xy": second, "frame": clip.frames.index(frame) if clip.frames else frame}
