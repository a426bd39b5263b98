"""Scoring the starter model through the pipeline that users run, on images that training never saw."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from mskcad.datasets.metrics import confusion, overlap_scores
from mskcad.datasets.shoulder.acoustic import acoustic_shoulder
from mskcad.datasets.shoulder.real_scans import FOLDERS, RealScans
from mskcad.datasets.shoulder.simulator import Simulated, Simulator
from mskcad.errors import InputRefused
from mskcad.images.reading import read_ultrasound
from mskcad.images.ultrasound import Ultrasound
from mskcad.models.card import Score
from mskcad.models.folder import Model
from mskcad.progress import Progress, silent
from mskcad.tendon.assessment import NOT_A_SHOULDER
from mskcad.tendon.pipeline import TendonPipeline, mirror_averaged

TEST_SEED = 2024
TEST_COLUMNS = 384
# The check is made as lenient as this allows, since real shoulders must pass and none is at hand to try.
TUNING_SHARE_FLAGGED = 0.93
FLAGGED = "share refused or flagged not_a_shoulder"


@dataclass(frozen=True, eq=False)
class _Outcome:
    mask: NDArray[np.uint8]
    flagged: bool

    def dice(self, truth: NDArray[np.generic]) -> float:
        return overlap_scores(confusion(truth, self.mask, 2))["DSC"]


def with_tuned_threshold(model: Model, scans: RealScans) -> Model:
    """The model with the lowest threshold that flags nearly all tuning scans, none of which is a shoulder."""
    assert model.card.view_check is not None
    chances = mirror_averaged(model.runtime("view_check", "cpu"), scans.images_to("tune"))
    threshold = float(np.clip(np.quantile(chances, TUNING_SHARE_FLAGGED, method="higher") * 1.001, 1e-3, 0.5))
    check = structs.replace(model.card.view_check, threshold=round(threshold, 6))
    return replace(model, card=structs.replace(model.card, view_check=check))


def starter_scores(
    model: Model, data: Path, scans: RealScans, progress: Progress = silent, *, count: int = 300
) -> tuple[Score, ...]:
    """Outline and flag scores on `count` images of each simulated kind, and on the real test scans under `data`."""
    pipeline = TendonPipeline(model, "cpu", threads=1)
    plain = Simulator((0, TEST_COLUMNS), square_pixels=True)
    textured = replace(plain, scans=scans.images_to("test"), real_share=1.0)

    def drawn(make: Callable[[np.random.Generator], Simulated]) -> list[Simulated]:
        return [make(np.random.default_rng([TEST_SEED, index])) for index in range(count)]

    scores = []
    for done, (on, simulator) in enumerate([("made texture", plain), ("real texture of the test scans", textured)]):
        progress(done / 3, f"Simulated, with {on}")
        shoulders = drawn(simulator.shoulder)
        outcomes = [_run(pipeline, each.ultrasound) for each in shoulders]
        dice = (outcome.dice(each.mask) for outcome, each in zip(outcomes, shoulders, strict=True))
        others = (_run(pipeline, each.ultrasound).flagged for each in drawn(simulator.other))
        scores += [
            _mean("Dice", dice, f"unseen simulated shoulders, {on}"),
            _mean(FLAGGED, (each.flagged for each in outcomes), f"unseen simulated shoulders, {on}"),
            _mean(FLAGGED, others, f"unseen simulated non-shoulders, {on}"),
        ]
    progress(2 / 3, "The second simulation, and real scans")
    scores += _acoustic_scores(pipeline, count)
    tested = scans.files[scans.uses == "test"]
    flagged = {file: _run(pipeline, read_ultrasound(data / file)).flagged for file in tested}
    scores.append(_mean(FLAGGED, flagged.values(), "real non-shoulders left out of training and tuning"))
    for name, folder in FOLDERS.items():
        if some := [value for file, value in flagged.items() if folder in file]:
            scores.append(_mean(FLAGGED, some, f"of those, the {name} scans"))
    return tuple(scores)


def _acoustic_scores(pipeline: TendonPipeline, count: int) -> list[Score]:
    on = "shoulders of a second, acoustic simulation that training never used"
    dice, flagged, covered, tears_inside = [], [], [], []
    for index in range(count):
        shoulder = acoustic_shoulder(np.random.default_rng([TEST_SEED, index]))
        outcome = _run(pipeline, shoulder.ultrasound)
        dice.append(outcome.dice(shoulder.tendon))
        flagged.append(outcome.flagged)
        covered.append(outcome.mask.mean())
        if shoulder.tear.any():
            tears_inside.append(outcome.mask[shoulder.tear].mean())
    return [
        _mean("Dice", dice, on),
        _mean(FLAGGED, flagged, on),
        _mean("share of tear pixels inside the outline", tears_inside, on),
        _mean("outline's share of the image", covered, on),
    ]


def _run(pipeline: TendonPipeline, ultrasound: Ultrasound) -> _Outcome:
    try:
        segmentation = pipeline.segment(ultrasound)
    except InputRefused:
        return _Outcome(np.zeros_like(ultrasound.frames[0]), flagged=True)
    return _Outcome(segmentation.masks[0], NOT_A_SHOULDER in segmentation.flags)


def _mean(metric: str, values: Iterable[float], on: str) -> Score:
    each = list(values)
    return Score(metric=metric, value=round(float(np.mean(each)), 4), n=len(each), unit="images", on=on)
