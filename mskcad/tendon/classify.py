"""A diagnosis from an image and any outline of it."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mskcad.models.card import Calibration, ClassifierCard
from mskcad.models.runtime import Runtime
from mskcad.tendon.position_maps import classifier_input, square_view

UNSURE = "unsure"
NO_CLASSIFIER = (
    "This model has no classifier, so it gives no diagnosis. To train one, add a `diagnosis` column to your case list "
    "and run `mskcad train tendon CASES.csv -o MODEL`."
)


class Diagnosis(Struct, frozen=True, kw_only=True):
    """`label` is a class name, or "unsure" near the threshold. `probabilities` are calibrated, by class name."""

    label: str
    probabilities: dict[str, float]


def diagnose(
    runtime: Runtime,
    card: ClassifierCard,
    pane_yx: NDArray[np.uint8],
    mask_yx: NDArray[np.uint8],
    pixel_xy_mm: tuple[float, float] | None,
) -> Diagnosis:
    """Classify one scan area from its outline."""
    view = square_view(pane_yx, mask_yx, pixel_xy_mm, card.size_yx, card.context)
    return decide(calibrated(evidence(runtime, card, *view), card.calibration), card)


def evidence(
    runtime: Runtime, card: ClassifierCard, image_yx: NDArray[np.uint8], mask_yx: NDArray[np.uint8]
) -> NDArray[np.float64]:
    """The network's log probabilities for a `square_view`, averaged with those for its mirror image."""
    probabilities = runtime(mirrored_inputs(image_yx, mask_yx, card))
    return np.asarray(np.log(np.maximum(probabilities, 1e-30), dtype=float).mean(axis=0))


def mirrored_inputs(
    image_yx: NDArray[np.uint8], mask_yx: NDArray[np.uint8], card: ClassifierCard
) -> NDArray[np.float32]:
    """A batch of two: a left shoulder is a right one's mirror image, and must get the same diagnosis."""
    return np.stack([classifier_input(image_yx[:, ::step], mask_yx[:, ::step], card.inputs) for step in (1, -1)])


def calibrated(log_probabilities: NDArray[np.float64], calibration: Calibration) -> NDArray[np.float64]:
    """Probabilities along the last axis."""
    scores = calibration.scale * log_probabilities + (np.array(calibration.shifts) if calibration.shifts else 0)
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def decide(probabilities: NDArray[np.float64], card: ClassifierCard) -> Diagnosis:
    """Of two classes the second is chosen above the threshold; of more, the likeliest."""
    if len(card.classes) == 2:
        chosen, margin = int(probabilities[1] >= card.threshold), abs(probabilities[1] - card.threshold)
    else:
        chosen, margin = int(probabilities.argmax()), np.ptp(np.sort(probabilities)[-2:]) / 2
    return Diagnosis(
        label=UNSURE if margin < card.unsure_margin else card.classes[chosen],
        probabilities={name: round(float(p), 4) for name, p in zip(card.classes, probabilities, strict=True)},
    )
