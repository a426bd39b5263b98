"""Random scans that are not shoulders: layers of muscle or gland, with vessels, masses, ribs or a flat bone.

They are painted by the same code as the shoulders, so that only anatomy tells the two apart.
"""

import numpy as np

from mskcad.datasets.shoulder.fields import Field, chance, log_uniform, wobble
from mskcad.datasets.shoulder.scene import X_MM, Ledge, Oval, Scene, Window


def draw_other(rng: np.random.Generator) -> tuple[Scene, Window]:
    """A scene with nothing labelled, and a window on it."""
    width_mm = rng.uniform(22, 52)
    top_mm = 0.0 if chance(rng, 0.6) else rng.uniform(0, 6)
    window = Window(-width_mm / 2, top_mm, width_mm, width_mm / log_uniform(rng, 0.8, 2.4))
    deepest_mm = top_mm + window.height_mm

    def surface(above: Field | float, gap_mm: float) -> Field:
        wavy = (
            np.mean(above)
            + gap_mm
            + rng.normal(0, 0.1) * X_MM
            + rng.uniform(0, 1) * wobble(rng, X_MM, rng.uniform(8, 30))
        )
        return np.asarray(np.maximum(wavy, above + 0.8))

    fascia = surface(0.0, log_uniform(rng, 1.5, 9))
    bursa = surface(fascia, rng.uniform(0.1, 0.5) * deepest_mm)
    if chance(rng, 0.3):
        # A long bone or the pleura: straight, under a thick muscle.
        bone = np.maximum(bursa.mean() + rng.uniform(9, 22) + rng.normal(0, 0.08) * X_MM, bursa + 4)
    else:
        bone = bursa + deepest_mm + 5
    ovals = tuple(_oval(rng, window) for _ in range(rng.choice(4, p=[0.3, 0.4, 0.2, 0.1])))
    ledges = tuple(_rib(rng, window) for _ in range(rng.choice(3, p=[0.7, 0.2, 0.1])))
    return Scene("other", X_MM, fascia, bursa, bursa + 0.4, bone, bone, 0 * X_MM, (), ovals, ledges), window


def _oval(rng: np.random.Generator, window: Window) -> Oval:
    radius_mm = log_uniform(rng, 1.5, 10)
    return Oval(
        x_mm=rng.uniform(-0.35, 0.35) * window.width_mm,
        y_mm=window.top_mm + rng.uniform(0.2, 0.7) * window.height_mm,
        radii_xy_mm=(radius_mm, radius_mm * rng.uniform(0.45, 1.1)),
        echo=rng.uniform(0, 0.6) if chance(rng, 0.85) else rng.uniform(1.2, 1.8),
        behind=rng.uniform(0.2, 1.6),
        rim_echo=rng.uniform(1, 1.8) if chance(rng, 0.5) else None,
        raggedness=rng.uniform(0.02, 0.35),
    )


def _rib(rng: np.random.Generator, window: Window) -> Ledge:
    y_mm = window.top_mm + rng.uniform(0.4, 0.85) * window.height_mm
    return Ledge(
        rng.uniform(-0.5, 0.5) * window.width_mm, y_mm, rng.uniform(0.08, 0.18) * window.width_mm, rng.uniform(0.5, 3)
    )
