"""The analysis of an ultrasound image or cine."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from PIL import Image

from mskcad.cohort.analysis import Analyser, Analysis
from mskcad.cohort.finding import Case
from mskcad.flags import Flag
from mskcad.images.reading import read_ultrasound
from mskcad.images.ultrasound import Ultrasound
from mskcad.images.writing import write_mask
from mskcad.progress import Progress, portion, silent
from mskcad.tendon.assessment import assess_outlines
from mskcad.tendon.overview import draw_overview
from mskcad.tendon.pipeline import TendonPipeline
from mskcad.tendon.results import Site

Masks = NDArray[np.uint8]


class TendonAnalyser(Analyser[Ultrasound, Masks, TendonPipeline]):
    """`measure` also takes the `site` where the user wants the thickness."""

    _pipeline_type = TendonPipeline

    def read(self, case: Case) -> Ultrasound:
        return read_ultrasound(case.source, pixel_mm=case.pixel_mm)

    def analyse(self, image: Ultrasound, progress: Progress = silent) -> Analysis[Masks]:
        image = self._with_scale(image)
        found = self._pipeline.segment(image, portion(progress, 0, 0.8))
        progress(0.8, "Measuring")
        assessment = self._pipeline.assess(image, found.masks, accepted=self.settings.accept, found=found)
        result = self._result(assessment, image.flags, edited=False, foreign=False)
        return Analysis(found.masks, structs.replace(result, device=self.device))

    def propose(self, image: Ultrasound, progress: Progress = silent) -> tuple[Masks, float]:
        segmentation = self._pipeline.segment(image, progress)
        return segmentation.masks, segmentation.doubt

    def measure(
        self,
        image: Ultrasound,
        labels: Masks,
        *,
        edited: bool = False,
        foreign: bool = False,
        flags: Iterable[Flag] = (),
        site: Site | None = None,
    ) -> Analysis[Masks]:
        assess = assess_outlines if foreign else self._pipeline.assess
        assessment = assess(self._with_scale(image), labels, site=site, edited=edited, accepted=self.settings.accept)
        return Analysis(labels, self._result(assessment, (*image.flags, *flags), edited=edited, foreign=foreign))

    def draw(self, image: Ultrasound, analysis: Analysis[Masks]) -> Image.Image:
        return draw_overview(image, analysis.labels, analysis.result.measurements, notes=self._notes(analysis.result))

    def write_labels(self, image: Ultrasound, analysis: Analysis[Masks], folder: Path) -> None:
        write_mask(analysis.labels, self._with_scale(image), folder)

    def _with_scale(self, image: Ultrasound) -> Ultrasound:
        pixel_mm = self.settings.pixel_mm
        return image if pixel_mm is None or image.pixel_xy_mm else replace(image, pixel_xy_mm=(pixel_mm, pixel_mm))
