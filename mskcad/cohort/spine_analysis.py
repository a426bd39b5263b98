"""The analysis of a CT scan."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import structs
from PIL import Image

from mskcad.cohort.analysis import Analyser, Analysis
from mskcad.cohort.finding import Case
from mskcad.cohort.result import LABELS_FILE
from mskcad.flags import Flag
from mskcad.images.reading import read_ct
from mskcad.images.volume import Volume
from mskcad.images.writing import write_labels
from mskcad.progress import Progress, portion, silent
from mskcad.spine.measuring import measure_spine
from mskcad.spine.overview import draw_overview
from mskcad.spine.pipeline import SpinePipeline


class SpineAnalyser(Analyser[Volume, Volume, SpinePipeline]):
    """Labels hold the values of `mskcad.spine.labels`."""

    _pipeline_type = SpinePipeline

    def read(self, case: Case) -> Volume:
        return read_ct(case.source, pixel_mm=case.pixel_mm or self.settings.pixel_mm)

    def analyse(self, image: Volume, progress: Progress = silent) -> Analysis[Volume]:
        segmentation = self._pipeline.segment(image, portion(progress, 0, 0.85))
        progress(0.85, "Measuring")
        result = self.measure(image, segmentation.labels, flags=segmentation.flags).result
        return Analysis(segmentation.labels, structs.replace(result, device=self.device))

    def propose(self, image: Volume, progress: Progress = silent) -> tuple[Volume, float]:
        segmentation = self._pipeline.segment(image, progress)
        return segmentation.labels, segmentation.doubt

    def measure(
        self,
        image: Volume | None,
        labels: Volume,
        *,
        edited: bool = False,
        foreign: bool = False,
        flags: Iterable[Flag] = (),
    ) -> Analysis[Volume]:
        # A starter's sac has never seen real stenosis, so it is graded only once somebody vouches for it.
        options = self.settings.spine
        trusted = options.grade_sac or edited or foreign or self.settings.accept or not self.model.card.starter
        measurements = measure_spine(labels, image, structs.replace(options, grade_sac=trusted))
        flags = (*(image.flags if image else ()), *flags)
        return Analysis(labels, self._result(measurements, flags, edited=edited, foreign=foreign))

    def draw(self, image: Volume | None, analysis: Analysis[Volume]) -> Image.Image:
        return draw_overview(image, analysis.labels, analysis.result.measurements, notes=self._notes(analysis.result))

    def write_labels(self, image: Volume, analysis: Analysis[Volume], folder: Path) -> None:
        write_labels(analysis.labels, folder / LABELS_FILE)
