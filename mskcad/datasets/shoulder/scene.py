"""What a simulated scan shows, before any grey level is chosen. Depth runs down from the skin, in mm."""

from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from mskcad.datasets.shoulder.fields import Field

X_MM = np.linspace(-50, 50, 501)
"""Where a scene's curves are given until it is framed."""

View = Literal["long", "short", "other"]


@dataclass(frozen=True)
class Tear:
    """A dark patch in the tendon. `span` is its extent from the bursal side (0) to the articular side (1)."""

    x_mm: float
    half_width_mm: float
    span: tuple[float, float]
    echo: float


@dataclass(frozen=True)
class Oval:
    """The biceps tendon, a calcification, a vessel or a mass. `behind` scales the echo of all that is deeper."""

    x_mm: float
    y_mm: float
    radii_xy_mm: tuple[float, float]
    echo: float
    behind: float = 1.0
    rim_echo: float | None = None
    raggedness: float = 0.1


@dataclass(frozen=True)
class Ledge:
    """A small bone that casts a shadow: the acromion, or a rib. `drop_mm` is how far its ends curve down."""

    x_mm: float
    y_mm: float
    half_width_mm: float
    drop_mm: float


@dataclass(frozen=True, eq=False)
class Scene:
    """The depth of each surface at `x_mm`, from the top down, and the things that lie among them.

    `bursa` is the fat line under the deltoid. The tendon lies between `top` and `bottom`, and counts as the
    supraspinatus where `labelled` is over a half. Cartilage fills the gap from `bottom` to `bone`.
    """

    view: View
    x_mm: Field
    fascia: Field
    bursa: Field
    top: Field
    bottom: Field
    bone: Field
    labelled: Field
    tears: tuple[Tear, ...] = ()
    ovals: tuple[Oval, ...] = ()
    ledges: tuple[Ledge, ...] = ()

    def at(self, x_mm: Field) -> "Scene":
        """The same scene with its curves given at other positions."""
        curves = {
            field.name: np.interp(x_mm, self.x_mm, curve).astype(np.float32)
            for field in fields(self)
            if isinstance(curve := getattr(self, field.name), np.ndarray)
        }
        return replace(self, **curves)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Window:
    """The part of a scene that the image shows."""

    left_mm: float
    top_mm: float
    width_mm: float
    height_mm: float

    def grid(self, shape_yx: tuple[int, int]) -> tuple[Field, Field]:
        """The pixel centres: depths as a column, and positions as a row."""
        down, across = ((np.arange(count, dtype=np.float32) + 0.5) / count for count in shape_yx)
        return float(self.top_mm) + float(self.height_mm) * down[:, None], float(self.left_mm) + float(
            self.width_mm
        ) * across
