"""The contents of `model.json`."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

FORMAT_VERSION = 1

Task = Literal["spine", "tendon"]
Part = Literal["segmenter", "classifier", "view_check"]
Side = Annotated[int, Meta(ge=16, le=2048)]
Probability = Annotated[float, Meta(gt=0, lt=1)]


class NetworkCard(Struct, frozen=True, kw_only=True):
    """What `build_network` needs to make the network again."""

    name: str
    settings: dict[str, Any] = {}


class Preprocessing(Struct, frozen=True, kw_only=True):
    """How an image becomes the network's input.

    With `field="spine"` the input is a crop around the spine with pixels of `pixel_mm`. With `"whole"` it is the whole
    slice or scan area, resized. `intensity` says whether values are Hounsfield units or grey levels from 0 to 255.
    """

    field: Literal["spine", "whole"]
    size_yx: tuple[Side, Side]
    intensity: Literal["hu", "grey"]
    pixel_mm: Annotated[float, Meta(ge=0.1, le=5)] | None = None
    windows_hu: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        if self.field == "spine" and self.pixel_mm is None:
            raise ValueError("a spine crop needs `pixel_mm`")


class SegmenterCard(Struct, frozen=True, kw_only=True):
    """`labels` names the output channels in order. `threshold` applies to sigmoid outputs."""

    network: NetworkCard
    preprocessing: Preprocessing
    labels: Annotated[tuple[str, ...], Meta(min_length=1)]
    threshold: Probability | None = None


class Calibration(Struct, frozen=True, kw_only=True):
    """Log probabilities are multiplied by `scale`, and each class's is moved by its shift."""

    scale: Annotated[float, Meta(ge=0)] = 1
    shifts: tuple[float, ...] = ()


class ClassifierCard(Struct, frozen=True, kw_only=True):
    """`inputs` is the paper's OI (the image), WM (with the mask) or PI (with position maps).

    The network sees the whole scan area, or `context` times the outline's bounding box. Of two classes the second is
    the positive one. The answer is "unsure" within `unsure_margin` of the `threshold`.
    """

    network: NetworkCard
    size_yx: tuple[Side, Side]
    inputs: Literal["OI", "WM", "PI"]
    classes: Annotated[tuple[str, ...], Meta(min_length=2)]
    context: Annotated[float, Meta(ge=1, le=10)] | None = None
    calibration: Calibration = Calibration()
    threshold: Probability = 0.5
    unsure_margin: Annotated[float, Meta(ge=0, lt=0.5)] = 0.1

    def __post_init__(self) -> None:
        if len(self.calibration.shifts) not in (0, len(self.classes)):
            raise ValueError("the calibration needs one shift for each class")


class ViewCheckCard(Struct, frozen=True, kw_only=True):
    """A network that takes the segmenter's input and gives the probability that it shows the expected anatomy."""

    network: NetworkCard
    threshold: Probability


class Score(Struct, frozen=True, kw_only=True):
    """One figure, from `n` units (patients, images) that training never saw; `on` says which and how."""

    metric: str
    value: float
    n: int
    unit: str
    on: str
    interval: tuple[float, float] | None = None


class ModelCard(Struct, frozen=True, kw_only=True):
    """A model's description. `caveat` is one line that every result repeats.

    `starter` marks a model whose labels were rule-derived or simulated: its outlines are not held against norms.
    `training_cases` holds hashes of the training images and patients. `files` maps each file's name to its SHA-256.
    """

    format_version: int = FORMAT_VERSION
    name: str
    task: Task
    segmenter: SegmenterCard
    classifier: ClassifierCard | None = None
    view_check: ViewCheckCard | None = None
    trained_on: str
    labelled_by: str
    licence: str
    starter: bool = False
    caveat: str | None = None
    credits: tuple[str, ...] = ()
    scores: tuple[Score, ...] = ()
    known_failures: tuple[str, ...] = ()
    training_cases: tuple[str, ...] = ()
    files: dict[str, str] = {}

    @property
    def parts(self) -> tuple[Part, ...]:
        """The networks that the folder holds."""
        return tuple(part for part in get_args(Part) if getattr(self, part))

    def network(self, part: Part) -> NetworkCard:
        """The description of one of `parts`."""
        described: SegmenterCard | ClassifierCard | ViewCheckCard | None = getattr(self, part)
        if described is None:
            raise ValueError(f"The model {self.name!r} has no {part}.")
        return described.network
