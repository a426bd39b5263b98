"""Simulated scans with their true outlines."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mskcad.datasets.shoulder.anatomy import draw_shoulder
from mskcad.datasets.shoulder.fields import chance, log_uniform, resized
from mskcad.datasets.shoulder.other_anatomy import draw_other
from mskcad.datasets.shoulder.painting import Painter
from mskcad.datasets.shoulder.scanner import field_of_view, marked, scan
from mskcad.datasets.shoulder.scene import Scene, View, Window
from mskcad.datasets.shoulder.textures import Textures
from mskcad.images.ultrasound import Ultrasound

# A window that shows less of the tendon than this is drawn again.
SMALLEST_TENDON_SHARE = 0.04
EXAMPLE_SEED = 100


@dataclass(frozen=True, eq=False)
class Simulated:
    """A simulated image, its tendon (0 and 1; empty if it is no shoulder) and its true scale."""

    image: NDArray[np.uint8]
    mask: NDArray[np.uint8]
    pixel_xy_mm: tuple[float, float]

    @property
    def ultrasound(self) -> Ultrasound:
        return Ultrasound(self.image[None], pixel_xy_mm=self.pixel_xy_mm)


@dataclass(frozen=True, eq=False)
class Simulator:
    """Makes images of `shape_yx`, or with square pixels and as many columns if `square_pixels`.

    With `scans` (n, rows, columns) of any body part, tissue is cut from them: in a quarter of the images none, in a
    quarter some, and in the rest all. `real_share` fixes each layer's chance instead.

    >>> Simulator().shoulder(np.random.default_rng(0)).image.shape
    (128, 192)
    """

    shape_yx: tuple[int, int] = (128, 192)
    scans: NDArray[np.uint8] | None = None
    real_share: float | None = None
    square_pixels: bool = False
    marks: bool = True

    def shoulder(self, rng: np.random.Generator, view: View | None = None) -> Simulated:
        """A shoulder in the "long" or "short" axis; by default either."""
        view = view or ("long" if chance(rng, 0.65) else "short")
        while True:
            scene, window = draw_shoulder(rng, view)
            shown = scene.at(window.grid((1, 48))[1])
            visible_mm = np.minimum(shown.bottom, window.top_mm + window.height_mm) - np.maximum(
                shown.top, window.top_mm
            )
            if np.mean(visible_mm.clip(0) * shown.labelled) > SMALLEST_TENDON_SHARE * window.height_mm:
                return self.render(rng, scene, window)

    def other(self, rng: np.random.Generator) -> Simulated:
        """A scan of something that is not a shoulder."""
        return self.render(rng, *draw_other(rng))

    def featureless(self, rng: np.random.Generator) -> Simulated:
        """Gel, a plain phantom, or the bright lines of a probe in air."""
        window = Window(0, 0, 35, 25)
        y, x = window.grid(self.shape_yx)
        rings = np.exp(-y / rng.uniform(1, 5)) * np.cos(rng.uniform(1, 4) * y) ** 4 * chance(rng, 0.4)
        image = scan(rng, log_uniform(rng, 0.005, 0.5) * np.ones_like(x) + rings, window)
        if chance(rng, 0.3):
            image = np.clip(rng.normal(rng.uniform(0, 200), log_uniform(rng, 0.5, 60), image.shape), 0, 255).astype(
                np.uint8
            )
        return Simulated(marked(rng, image, (0.5, 0.5)), np.zeros_like(image), (35 / len(x), 25 / len(y)))

    def rescanned(self, rng: np.random.Generator, scan_yx: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Part of a real scan, given the speckle, grey map and marks that simulated images get."""
        rows, columns = (round(side * rng.uniform(0.6, 1)) for side in scan_yx.shape)
        top = rng.integers(len(scan_yx) - rows + 1) if chance(rng, 0.3) else 0
        left = rng.integers(scan_yx.shape[1] - columns + 1)
        echo = resized(scan_yx[top : top + rows, left : left + columns] / np.float32(255), self.shape_yx)
        grey = scan(rng, echo[:, :: rng.choice([-1, 1])], Window(0, 0, 35, 25), rawness=rng.random())
        return marked(rng, grey * field_of_view(rng, self.shape_yx) if chance(rng, 0.08) else grey, (0.5, 0.5))

    def render(self, rng: np.random.Generator, scene: Scene, window: Window) -> Simulated:
        rows, columns = self.shape_yx
        if self.square_pixels:
            rows = round(columns * window.height_mm / window.width_mm)
        real_share = rng.choice([0, 0.5, 1, 1]) if self.real_share is None else self.real_share
        textures = Textures(rng, self.scans, real_share)
        painter = Painter(rng, scene, window, (rows, columns), textures)
        image = scan(rng, painter.echo(), window, rawness=rng.uniform(0, 0.8) if textures.wants_real() else 1.0)
        mask = painter.mask()
        if chance(rng, 0.5):
            image, mask = image[:, ::-1].copy(), mask[:, ::-1].copy()
        if self.marks and chance(rng, 0.12):
            lit = field_of_view(rng, (rows, columns))
            image, mask = image * lit, mask * lit
        if self.marks:
            y, x = np.mean(np.nonzero(mask), axis=1) / mask.shape if mask.any() else (0.5, 0.5)
            image = marked(rng, image, (x, y))
        return Simulated(image, mask, (window.width_mm / columns, window.height_mm / rows))


def example() -> tuple[Ultrasound, NDArray[np.uint8]]:
    """The demo's simulated shoulder in the long axis, with its true scale, and its true outline."""
    simulator = Simulator((0, 560), square_pixels=True, marks=False)
    simulated = simulator.shoulder(np.random.default_rng(EXAMPLE_SEED), "long")
    return simulated.ultrasound, simulated.mask
