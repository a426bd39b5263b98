"""One image in memory to its outline and result. The shell, batches and Slicer all come through here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from PIL import Image

from mskcad.cohort.result import Result
from mskcad.cohort.settings import Settings
from mskcad.flags import Flag
from mskcad.models.folder import Model, load_model
from mskcad.progress import Progress, silent

if TYPE_CHECKING:
    from mskcad.cohort.finding import Case
    from mskcad.spine.pipeline import SpinePipeline
    from mskcad.tendon.pipeline import TendonPipeline

Scan = TypeVar("Scan")
Labels = TypeVar("Labels")
Pipeline = TypeVar("Pipeline", bound="SpinePipeline | TendonPipeline")

# Only the latest is kept for each task, since a network may hold gigabytes.
_open_pipelines: dict[str, tuple[object, Any]] = {}


@dataclass(frozen=True, eq=False)
class Analysis(Generic[Labels]):
    """`labels` is a `Volume` on the scan's grid, or masks of 0 and 1 in the shape of an ultrasound's frames."""

    labels: Labels
    result: Result


class Analyser(ABC, Generic[Scan, Labels, Pipeline]):
    """Get one from `open_analyser`. Making another with other options is cheap: the network stays open."""

    _pipeline_type: Callable[..., Pipeline]

    def __init__(self, settings: Settings, *, threads: int | None = None) -> None:
        self.settings = settings
        self._threads = threads

    @cached_property
    def model(self) -> Model:
        """Raises `ModelError` if the folder cannot be used."""
        return load_model(self.settings.model, self.settings.task)

    @property
    def device(self) -> str:
        """Open the network and say what runs it. Raises `DeviceError` if the device asked for cannot."""
        return self._pipeline.device

    @abstractmethod
    def read(self, case: "Case") -> Scan:
        """Read a case's image."""

    @abstractmethod
    def analyse(self, image: Scan, progress: Progress = silent) -> Analysis[Labels]:
        """Segment and measure. Raises `InputRefused` for an image that the model cannot use."""

    @abstractmethod
    def propose(self, image: Scan, progress: Progress = silent) -> tuple[Labels, float]:
        """Only segment. Also gives the model's doubt of its outline, from 0 to 1."""

    @abstractmethod
    def measure(
        self, image: Scan, labels: Labels, *, edited: bool = False, foreign: bool = False, flags: Iterable[Flag] = ()
    ) -> Analysis[Labels]:
        """Measure a given outline: the model's, perhaps `edited` since, or a `foreign` one, which needs no model.

        `flags` are earlier doubts to keep, such as those from segmenting.
        """

    @abstractmethod
    def draw(self, image: Scan, analysis: Analysis[Labels]) -> Image.Image:
        """The picture for `overview.png`."""

    @abstractmethod
    def write_labels(self, image: Scan, analysis: Analysis[Labels], folder: Path) -> None:
        """Write the outline into a folder, under its usual name."""

    def _result(self, measurements: Any, flags: Iterable[Flag], *, edited: bool, foreign: bool) -> Result:
        meanings = {flag.code: flag.meaning for flag in (*flags, *measurements.flags)}
        return new_result(
            self.settings,
            None if foreign else self.model,
            measurements=measurements,
            flags=tuple(meanings),
            flag_meanings=meanings,
            edited=edited,
        )

    @cached_property
    def _pipeline(self) -> Pipeline:
        key = (self.model.folder, self.model.fingerprint, self.settings.device, self._threads)
        held = _open_pipelines.get(self.settings.task)
        if held is None or held[0] != key:
            held = key, self._pipeline_type(self.model, self.settings.device, threads=self._threads)
            _open_pipelines[self.settings.task] = held
        pipeline: Pipeline = held[1]
        return pipeline

    @staticmethod
    def _notes(result: Result) -> list[str]:
        """Lines for the foot of a picture: the doubts that it does not already show, and the model."""
        shown = {flag.code for flag in result.measurements.flags}
        doubts = [meaning for code, meaning in result.flag_meanings.items() if code not in shown]
        return [*doubts, f"Model: {result.model}. {result.caveat or ''}"] if result.model else doubts


AnyAnalyser = Analyser[Any, Any, Any]


def new_result(settings: Settings, model: Model | None, **fields: Any) -> Result:
    """A result that names its model."""
    if model is not None:
        fields |= {"model": model.card.name, "model_sha256": model.fingerprint, "caveat": model.card.caveat}
    return Result(task=settings.task, accepted=settings.accept, **fields)


def open_analyser(settings: Settings, *, threads: int | None = None) -> AnyAnalyser:
    """The analyser for the settings' task. The model is opened when it is first needed.

    >>> analysis = open_analyser(Settings(task="spine")).analyse(read_ct(Path("scan.nii.gz")))
    """
    # Imported here so that neither task pays for the other's libraries.
    if settings.task == "spine":
        from mskcad.cohort.spine_analysis import SpineAnalyser

        return SpineAnalyser(settings, threads=threads)
    from mskcad.cohort.tendon_analysis import TendonAnalyser

    return TendonAnalyser(settings, threads=threads)
