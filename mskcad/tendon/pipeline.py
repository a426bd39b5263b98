"""The tendon pipeline, which Slicer, the shell and batches all call."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from mskcad.errors import InputRefused
from mskcad.images.ultrasound import Ultrasound
from mskcad.lanes import in_lanes
from mskcad.models.folder import Model
from mskcad.models.runtime import Device, Runtime
from mskcad.progress import Progress, silent
from mskcad.tendon.assessment import NO_TENDON, NOT_A_SHOULDER, assess_outlines
from mskcad.tendon.classify import Diagnosis, diagnose
from mskcad.tendon.outline import PAPER_THRESHOLD, outline
from mskcad.tendon.prepare import prepare
from mskcad.tendon.results import Point, Site, TendonAssessment, TendonSegmentation
from mskcad.tendon.scan_area import SMALLEST_SIDE_PX, Box, find_panes

View = tuple[int, int]
"""A frame's index and a pane's."""


def mirror_averaged(runtime: Runtime, images_nyx: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The first output channel, averaged over each image and its mirror image, since a probe is held either way."""
    batch = images_nyx[:, None].astype(np.float32)
    plain, mirrored = (each[:, 0] for each in in_lanes(runtime, (batch, batch[..., ::-1]), min(runtime.lanes, 2)))
    return np.asarray((plain + (mirrored[..., ::-1] if mirrored.ndim > 1 else mirrored)) / 2)


class TendonPipeline:
    """Outlines and measures the tendon. Make one and use it for many images; networks open when first needed.

    >>> pipeline = TendonPipeline(load_model(None, "tendon"))
    >>> segmentation = pipeline.segment(ultrasound)
    >>> pipeline.assess(ultrasound, segmentation.masks).thickness_mm
    """

    def __init__(self, model: Model, device: Device = "auto", *, threads: int | None = None) -> None:
        self.model = model
        self._asked_device = device
        self._threads = threads

    @property
    def device(self) -> str:
        """What runs the segmenter. Raises `DeviceError` if the device that was asked for cannot."""
        return self._segmenter.device

    def segment(self, ultrasound: Ultrasound, progress: Progress = silent) -> TendonSegmentation:
        """Outline every pane of every frame. Raises `InputRefused` if none has a tendon."""
        frames = ultrasound.frames
        if min(frames.shape[1:]) < SMALLEST_SIDE_PX:
            raise InputRefused(
                f"The image is {frames.shape[2]} x {frames.shape[1]} pixels; a side needs at least {SMALLEST_SIDE_PX}."
            )
        panes = find_panes(ultrasound)
        threshold = self.model.card.segmenter.threshold or PAPER_THRESHOLD
        masks = np.zeros(frames.shape, np.uint8)
        found: set[View] = set()
        expected_dice = 0.0
        not_shoulders: set[View] = set()
        for views, images in self._batches(ultrasound, panes, self._segmenter):
            progress(views[0][0] / len(frames), "Outlining the tendon")
            for (frame, pane), image, chances in zip(
                views, images, mirror_averaged(self._segmenter, images), strict=True
            ):
                # A blank frame has no contrast for the network to standardise.
                if np.ptp(image) and (mask := outline(chances, panes[pane].shape_yx, threshold)).any():
                    masks[frame][panes[pane].slices] = mask
                    found.add((frame, pane))
                    inside = chances[chances >= threshold]
                    expected_dice += float(2 * inside.sum() / (inside.size + chances.sum()))
            not_shoulders |= self._not_shoulders(views, images)
        if not found:
            raise InputRefused("The model finds no tendon in this image.")
        progress(1.0, "Outlined the tendon")
        raised = {NOT_A_SHOULDER: bool(found & not_shoulders), NO_TENDON: len(found) < len(frames) * len(panes)}
        flags = tuple(flag for flag, applies in raised.items() if applies)
        return TendonSegmentation(masks, panes, flags, 1 - expected_dice / (len(frames) * len(panes)), not_shoulders)

    def assess(
        self,
        ultrasound: Ultrasound,
        masks: NDArray[np.uint8],
        *,
        site: Site | None = None,
        edited: bool = False,
        accepted: bool = False,
        found: TendonSegmentation | None = None,
    ) -> TendonAssessment:
        """Measure an outline, and classify it if the model has a classifier.

        Until the user has `edited` or `accepted` the outline, a view that is not a shoulder gets no figures, and a
        starter's thickness is not held against norms. What `segment` has `found` of this image is not sought again.
        """
        panes = found.panes if found else find_panes(ultrasound)
        reviewed = edited or accepted
        not_shoulders: set[View] = set()
        if found and not reviewed:
            not_shoulders |= found.not_shoulders
        elif self.model.card.view_check and not reviewed:
            for views, images in self._batches(ultrasound, panes, self._view_check):
                not_shoulders |= self._not_shoulders(views, images)
        return assess_outlines(
            ultrasound,
            masks,
            site=site,
            edited=edited,
            accepted=accepted,
            with_norms=reviewed or not self.model.card.starter,
            panes=panes,
            not_shoulders=not_shoulders,
            diagnose=self._diagnose if self.model.card.classifier else None,
        )

    @cached_property
    def _segmenter(self) -> Runtime:
        return self.model.runtime("segmenter", self._asked_device, threads=self._threads)

    @cached_property
    def _view_check(self) -> Runtime:
        # It is so small that a second thread, or a GPU, costs more than it saves.
        return self.model.runtime("view_check", "cpu", threads=1)

    @cached_property
    def _classifier(self) -> Runtime:
        return self.model.runtime("classifier", self._asked_device, threads=self._threads)

    def _batches(
        self, ultrasound: Ultrasound, panes: tuple[Box, ...], runtime: Runtime
    ) -> Iterator[tuple[list[View], NDArray[np.uint8]]]:
        size_yx = self.model.card.segmenter.preprocessing.size_yx
        length = max(1, runtime.batch_pixels // (2 * size_yx[0] * size_yx[1]))
        remaining = product(range(len(ultrasound.frames)), range(len(panes)))
        while views := list(islice(remaining, length)):
            yield views, np.stack([prepare(ultrasound.frames[frame], panes[pane], size_yx) for frame, pane in views])

    def _not_shoulders(self, views: list[View], images_nyx: NDArray[np.uint8]) -> set[View]:
        check = self.model.card.view_check
        if check is None:
            return set()
        chances = mirror_averaged(self._view_check, images_nyx)
        return {view for view, chance in zip(views, chances, strict=True) if chance < check.threshold}

    def _diagnose(self, pane_yx: NDArray[np.uint8], mask_yx: NDArray[np.uint8], pixel_xy_mm: Point | None) -> Diagnosis:
        assert self.model.card.classifier is not None
        return diagnose(self._classifier, self.model.card.classifier, pane_yx, mask_yx, pixel_xy_mm)
