"""A new model against the current one, on the same patients, whom neither has learnt from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mskcad.datasets import metrics
from mskcad.datasets.case_list import FEWEST_OF_A_CLASS
from mskcad.models.folder import Model
from mskcad.models.runtime import Device
from mskcad.progress import Progress, silent
from mskcad.training.evaluating import seen_groups
from mskcad.training.scoring import CaseResult, Scorer
from mskcad.training.summary import Evaluation

FEWEST_PATIENTS = 3
LEAST_CHANGE = 0.01
AUC = "Diagnosis AUC"

Measure = Callable[[NDArray[np.intp]], float]
"""A figure from the cases with these indices."""


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval, which one patient does not give."""

    value: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Contest:
    """One measure on `n` patients. `gain` is paired, so it can be sure where the two intervals overlap."""

    measure: str
    n: int
    current: Figure | None
    new: Figure
    gain: Figure | None


@dataclass(frozen=True)
class Comparison:
    against: str
    method: str
    contests: list[Contest]
    better: bool
    verdict: str


def compare(new: Evaluation, current: Model, device: Device = "auto", progress: Progress = silent) -> Comparison:
    """Score `current` on those of the new model's test patients that it has not seen either."""
    seen = seen_groups([result.case for result in new.results], current.card)
    ours = [result for result in new.results if result.case.group not in seen]
    scorer, theirs = Scorer(current, device), []
    for done, result in enumerate(ours):
        progress(done / len(ours), "Scoring the current model")
        theirs.append(scorer(result.case))
    contests = list(_outline_contests(ours, theirs))
    classes, known = (card.classes if card else () for card in (new.classifier, current.card.classifier))
    if classes:
        contests += _diagnosis_contest(ours, classes, theirs if set(known) >= set(classes) else None, known)
    better, verdict = judge(contests, has_classifier=bool(known))
    return Comparison(current.card.name, new.on, contests, better, verdict)


def judge(contests: Sequence[Contest], *, has_classifier: bool = False) -> tuple[bool, str]:
    """A model is better if it surely gains on one measure, and loses on none. Also gives that in words.

    `has_classifier` is said of the current model.
    """
    if not contests:
        return False, "No patient is new to both models, so they cannot be compared. Accept cases of new patients."
    if (most := max(each.n for each in contests)) < FEWEST_PATIENTS:
        return False, f"Telling which is better takes {FEWEST_PATIENTS} patients that are new to both, not {most}."
    if has_classifier and not any(each.measure == AUC and each.gain for each in contests):
        return False, "The new model's diagnoses could not be held against the current one's on these patients."
    if worse := [each.measure for each in contests if each.gain and each.gain.value < -LEAST_CHANGE]:
        return False, f"The new model scores lower on {' and '.join(worse)}."
    if gains := [each.measure for each in contests if _gains(each)]:
        return True, f"The new model is better on {' and '.join(gains)}."
    return False, "The new model was not shown to be better."


def _gains(contest: Contest) -> bool:
    # A first classifier has only chance to beat. A few patients are often ranked rightly by luck.
    figure, level = (contest.gain, 0) if contest.gain else (contest.new, 0.5)
    fewest = 2 * FEWEST_OF_A_CLASS if contest.measure == AUC else FEWEST_PATIENTS
    sure = contest.n >= fewest and figure.interval is not None and figure.interval[0] > level
    return sure and figure.value >= level + LEAST_CHANGE


def _outline_contests(ours: list[CaseResult], theirs: list[CaseResult]) -> Iterator[Contest]:
    for name in dict.fromkeys(name for result in ours for name in result.scores if name.endswith("DSC")):
        dice = np.array([[result.scores.get(name, np.nan) for result in each] for each in (ours, theirs)])
        known = np.isfinite(dice).all(axis=0)
        patients = [result.case.group for result, scored in zip(ours, known, strict=True) if scored]
        new, current = (lambda chosen, values=values: float(values[chosen].mean()) for values in dice[:, known])
        if patients:
            contest = _contest(f"{name.removesuffix('DSC').capitalize()}Dice", patients, new, current)
            yield replace(contest, gain=paired_gain(np.subtract(*dice[:, known]), patients))


def paired_gain(gains: NDArray[np.float64], patients: Sequence[str]) -> Figure:
    """The mean gain of a patient, with Student's interval. On a few patients a bootstrap's is far too narrow."""
    groups = np.unique(patients, return_inverse=True)[1]
    means = np.bincount(groups, gains) / np.bincount(groups)
    if len(means) < 2:
        return Figure(float(means[0]), None)
    mean, reach = float(means.mean()), float(stats.t.ppf(0.975, len(means) - 1) * stats.sem(means))
    return Figure(mean, (mean - reach, mean + reach))


def _diagnosis_contest(
    ours: list[CaseResult], classes: Sequence[str], theirs: list[CaseResult] | None, their_classes: Sequence[str]
) -> Iterator[Contest]:
    diagnosed = [index for index, result in enumerate(ours) if result.case.row.diagnosis]
    true = np.array([classes.index(ours[index].case.row.diagnosis or "") for index in diagnosed])

    def auc(results: list[CaseResult], order: Sequence[str]) -> Measure:
        chances = np.array([results[index].probabilities for index in diagnosed])[:, list(map(order.index, classes))]
        return lambda chosen: metrics.diagnosis_scores(true[chosen], chances[chosen], 0.5)["AUC"]

    if len(set(true)) > 1:
        patients = [ours[index].case.group for index in diagnosed]
        yield _contest(AUC, patients, auc(ours, classes), auc(theirs, their_classes) if theirs else None)


def _contest(name: str, patients: list[str], new: Measure, current: Measure | None) -> Contest:
    def score(chosen: NDArray[np.intp]) -> metrics.Scores:
        ours = new(chosen)
        return {"new": ours} | ({"current": (theirs := current(chosen)), "gain": ours - theirs} if current else {})

    intervals = metrics.intervals(score, patients)
    figures = {key: Figure(value, intervals.get(key)) for key, value in score(np.arange(len(patients))).items()}
    return Contest(name, len(set(patients)), figures.get("current"), figures["new"], figures.get("gain"))
