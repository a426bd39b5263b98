"""What each of the starter's two networks learns from."""

import numpy as np
from numpy.typing import NDArray

from mskcad.datasets.shoulder.fields import chance
from mskcad.datasets.shoulder.simulator import Simulator

Example = tuple[NDArray[np.uint8], NDArray[np.uint8]]


def outline_example(simulator: Simulator, rng: np.random.Generator) -> Example:
    """A shoulder, or now and then a picture with no anatomy at all.

    Other anatomy is left out on purpose: the segmenter would learn that whatever looks real has no tendon.
    """
    simulated = simulator.featureless(rng) if chance(rng, 0.03) else simulator.shoulder(rng)
    return simulated.image, simulated.mask


def view_example(simulator: Simulator, rng: np.random.Generator) -> Example:
    """A shoulder half of the time; otherwise other anatomy, simulated or real, with an empty mask."""
    kind = rng.choice(["shoulder", "other", "real"], p=[0.5, 0.25, 0.25])
    if kind == "real" and simulator.scans is not None:
        image = simulator.rescanned(rng, simulator.scans[rng.integers(len(simulator.scans))])
        return image, np.zeros_like(image)
    simulated = simulator.shoulder(rng) if kind == "shoulder" else simulator.other(rng)
    return simulated.image, simulated.mask
