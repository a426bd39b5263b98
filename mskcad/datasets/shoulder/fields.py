"""Random numbers, curves and fields that every stage of the simulator draws on."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Field = NDArray[np.floating]


def chance(rng: np.random.Generator, probability: float) -> bool:
    return bool(rng.random() < probability)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """For sizes, where halving is as likely as doubling."""
    return float(low * (high / low) ** rng.random())


def step(distance: Field, width: float) -> Field:
    """A smooth rise from 0 to 1 over `width`, centred where `distance` is 0."""
    share = np.clip(distance / width + 0.5, 0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def bump(distance: Field, width: float | Field) -> Field:
    """A bell of height 1 that falls to 1/e at `width`."""
    # Capped, since arithmetic on the denormal numbers far out is very slow.
    return np.asarray(np.exp(-np.minimum((distance / width) ** 2, 30)))


def resized(field: Field, shape_yx: tuple[int, int]) -> Field:
    image = Image.fromarray(np.ascontiguousarray(field, np.float32))
    return np.asarray(image.resize(shape_yx[::-1], Image.Resampling.BICUBIC))


def noise(rng: np.random.Generator, shape_yx: tuple[int, int], cells_yx: tuple[float, float]) -> Field:
    """Smooth noise of about unit spread, with so many independent cells down and across."""
    return resized(rng.standard_normal([int(cells) + 2 for cells in cells_yx], np.float32), shape_yx)


def wobble(rng: np.random.Generator, x_mm: Field, length_mm: float) -> Field:
    """Smooth noise along evenly spaced `x_mm`, which changes over `length_mm`."""
    knots = rng.standard_normal((1, int(abs(x_mm[-1] - x_mm[0]) / length_mm) + 2))
    return np.asarray(resized(knots, (1, len(x_mm)))[0])
