"""What the tendon pipeline gives back. Points are (column, row) of pixel centres, and millimetres need a scale."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mskcad.flags import Flag
from mskcad.tendon.classify import Diagnosis
from mskcad.tendon.scan_area import Box

Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class TendonSegmentation:
    """`masks` holds 0 and 1 and has the shape of the frames: (frames, rows, columns).

    `doubt` is 1 less the Dice that the model expects of its own outlines, by their probabilities.
    """

    masks: NDArray[np.uint8]
    panes: tuple[Box, ...]
    flags: tuple[Flag, ...]
    doubt: float
    not_shoulders: set[tuple[int, int]]
    """Each is a frame's index and a pane's."""


class Site(Struct, frozen=True, kw_only=True):
    """Where the user wants the thickness.

    With one point, the caliper crosses the outline there. With `other_end_xy` it joins the two points as they are.
    """

    point_xy: Point
    other_end_xy: Point | None = None
    frame: int = 0


class Caliper(Struct, frozen=True, kw_only=True):
    """A line across the tendon."""

    ends_xy: tuple[Point, Point]
    length_px: float
    length_mm: float | None


class Profile(Struct, frozen=True, kw_only=True):
    """Thickness from left to right. Positions run along the tendon's middle, from its first caliper."""

    position_px: tuple[float, ...]
    thickness_px: tuple[float, ...]
    position_mm: tuple[float, ...] | None
    thickness_mm: tuple[float, ...] | None
    ends_xy: tuple[tuple[Point, Point], ...]


class Echo(Struct, frozen=True, kw_only=True):
    """Grey levels (0 to 255) inside the outline. They depend on the scanner's settings.

    `mean` is the echogenicity. `kurtosis` is the excess over a normal distribution's.
    """

    mean: float
    variance: float
    skewness: float
    kurtosis: float
    entropy_bits: float


class NormComparison(Struct, frozen=True, kw_only=True):
    """The thickness at the user's site, less a published mean."""

    group: str
    mean_mm: float
    difference_mm: float
    source: str


class TendonMeasurements(Struct, frozen=True, kw_only=True):
    """One outline's figures. `median` and `maximum` are calipers of the profile; `site` is the user's."""

    median: Caliper
    maximum: Caliper
    site: Caliper | None
    norms: tuple[NormComparison, ...]
    visible_area_px: int
    visible_area_mm2: float | None
    echo: Echo
    profile: Profile


class TendonView(Struct, frozen=True, kw_only=True):
    """One pane of one frame, both counted from 0. `flags` holds codes, which say why `measurements` may be None."""

    frame: int
    pane: int
    box: Box
    flags: tuple[str, ...] = ()
    pixel_mm: Point | None = None
    measurements: TendonMeasurements | None = None
    diagnosis: Diagnosis | None = None


class TendonAssessment(Struct, frozen=True, kw_only=True):
    """A case's result. `flags` has those of every view, and `views[shown]` is the one that stands for the case.

    `pixel_mm`, `thickness_mm` (the median) and `diagnosis` are that view's. With several panes the last two are None,
    since the panes may show different shoulders.
    """

    pixel_mm: Point | None
    thickness_mm: float | None
    diagnosis: Diagnosis | None
    edited: bool
    accepted: bool
    shown: int
    views: tuple[TendonView, ...]
    flags: tuple[Flag, ...]
