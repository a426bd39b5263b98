"""From the results of single cases to scores with confidence intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mskcad.datasets import metrics
from mskcad.models.card import ClassifierCard, Score
from mskcad.tendon.classify import UNSURE, decide
from mskcad.training.checkpoint import History
from mskcad.training.scoring import CaseResult

DIAGNOSIS = "diagnosis "


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Results on cases that the scored networks never saw; `method` says how that was arranged.

    `histories` holds the loss curves by part, then by fold.
    """

    results: Sequence[CaseResult]
    method: str
    classifier: ClassifierCard | None = None
    histories: Mapping[str, dict[str, History]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def unit(self) -> str:
        """What the cases were grouped by."""
        return "patients" if all(result.case.patient for result in self.results) else "images"

    @property
    def on(self) -> str:
        """`method`, with the warning that every score must carry if patients are unknown."""
        unknown = "; split by image, as patients are unknown, so scores may be too high"
        return self.method + ("" if self.unit == "patients" else unknown)

    @cached_property
    def diagnosed(self) -> list[CaseResult]:
        """The results that have both a true diagnosis and the classifier's."""
        return [each for each in self.results if each.case.row.diagnosis and each.probabilities is not None]

    def diagnoses(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The true classes of `diagnosed`, and the probabilities."""
        assert self.classifier is not None
        true = np.array([self.classifier.classes.index(each.case.row.diagnosis or "") for each in self.diagnosed])
        return true, np.array([each.probabilities for each in self.diagnosed])

    @cached_property
    def scores(self) -> tuple[Score, ...]:
        """As in the papers: overlap is the mean over cases, and PA to fwIoU come from all pixels together."""
        if not self.results:
            return ()
        scores = []
        for name in dict.fromkeys(name for result in self.results for name in result.scores):
            known = [result for result in self.results if np.isfinite(result.scores.get(name, np.nan))]
            scores += self._mean(name, known) if known else []
        counts = np.array([result.counts for result in self.results])
        scores += self._with_intervals(lambda chosen: metrics.pixel_scores(counts[chosen].sum(0)), self.results)
        if self.classifier and self.diagnosed:
            scores += self._diagnosis_scores(self.classifier)
        return tuple(scores)

    def _mean(self, name: str, results: Sequence[CaseResult]) -> list[Score]:
        values = np.array([result.scores[name] for result in results])
        return self._with_intervals(lambda chosen: {name: values[chosen].mean()}, results)

    def _diagnosis_scores(self, card: ClassifierCard) -> list[Score]:
        true, probabilities = self.diagnoses()
        answers = np.array([decide(each, card).label for each in probabilities])
        answered = np.array([each.evidence is not None for each in self.diagnosed])
        sure, right = answered & (answers != UNSURE), answers == np.array(card.classes)[true]

        def score(chosen: NDArray[np.intp]) -> metrics.Scores:
            scores = metrics.diagnosis_scores(true[chosen], probabilities[chosen], card.threshold, answered[chosen])
            scores["share unsure"] = 1 - sure[chosen].mean()
            scores["ACC when sure"] = metrics.mean_of_known(right[chosen][sure[chosen]])
            return {DIAGNOSIS + name: value for name, value in scores.items()}

        return self._with_intervals(score, self.diagnosed)

    def _with_intervals(
        self, score: Callable[[NDArray[np.intp]], Mapping[str, float]], results: Sequence[CaseResult]
    ) -> list[Score]:
        groups = [result.case.group for result in results]
        intervals = {name: (round(a, 4), round(b, 4)) for name, (a, b) in metrics.intervals(score, groups).items()}
        count, unit, on = len(set(groups)), self.unit, self.on
        return [
            Score(metric=name, value=round(float(value), 4), n=count, unit=unit, on=on, interval=intervals.get(name))
            for name, value in score(np.arange(len(results))).items()
            if np.isfinite(value)
        ]


def headline(scores: Sequence[Score]) -> list[Score]:
    """The few scores that a reader wants first."""
    return [score for score in scores if score.metric.endswith(("DSC", DIAGNOSIS + "AUC", DIAGNOSIS + "ACC"))]
