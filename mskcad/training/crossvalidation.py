"""Training and scoring fold by fold, then the final networks."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mskcad.datasets.checking import class_names
from mskcad.datasets.labelled import LabelledCase, read_outlined_scan
from mskcad.models.card import Calibration, ModelCard, Part
from mskcad.models.folder import Model
from mskcad.networks.base import Network
from mskcad.progress import Progress, portion
from mskcad.training.budget import Budget
from mskcad.training.checkpoint import History
from mskcad.training.classifying import ClassifierTrainer, Examples, fit_calibration
from mskcad.training.hardware import Hardware
from mskcad.training.live import LiveModel
from mskcad.training.loop import fit
from mskcad.training.recipe import Recipe
from mskcad.training.rounds import Round
from mskcad.training.scoring import CaseResult, Scorer, View, classifier_view
from mskcad.training.sources import Tiles
from mskcad.training.spine_disease import paint_disease
from mskcad.training.starting import first_classifier, first_segmenter
from mskcad.training.summary import Evaluation

FEW_STEPS = 50


class CrossValidation:
    """Runs rounds in turn, and gathers their results and loss curves. `card` gives the name and origin."""

    def __init__(
        self,
        recipe: Recipe,
        cases: Sequence[LabelledCase],
        card: ModelCard,
        *,
        start: Model | None,
        hardware: Hardware,
        checkpoints: Path | None,
    ) -> None:
        self._recipe, self._hardware, self._checkpoints = recipe, hardware, checkpoints
        self._first = first_segmenter(recipe, start)
        self._card = card
        self._trainer = None
        classes = class_names(cases)
        self._classifier = recipe.classifier.card(classes) if recipe.classifier and classes else None
        if recipe.classifier and self._classifier:
            network = first_classifier(recipe, self._classifier, start)
            self._trainer = ClassifierTrainer(network, recipe.classifier, self._classifier, hardware, self._fit)
        self._true_views: dict[LabelledCase, View] = {}
        self._results: list[CaseResult] = []
        self._histories: dict[str, dict[str, History]] = {"segmenter": {}, "classifier": {}}

    def run(self, rounds: Sequence[Round], started: float, progress: Progress) -> LiveModel:
        """Return the last round's model. The recipe's minutes count from `started`."""
        if self._trainer and self._recipe.classifier and self._recipe.classifier.masks == "true":
            # All rounds share this work, so it is done before the time that is left is shared out.
            cases = [case for case in dict.fromkeys(c for each in rounds for c in each.training) if case.row.diagnosis]
            model = LiveModel(Path(), self._card, {"segmenter": self._first})
            self._trainer.prepare(self._examples(cases, model), titled(portion(progress, 0, 0), "classifier"))
        weights = [each.weight for each in rounds]
        self._budget = Budget(self._recipe.minutes, weights, started)
        ends = np.cumsum([0, *weights]) / sum(weights)
        segmenter = self._first
        for each, begin, end in zip(rounds, ends[:-1], ends[1:], strict=True):
            segmenter = segmenter if each.continues else copy.deepcopy(self._first)
            model = self._round(each, segmenter, titled(portion(progress, begin, end), each.name))
        return model

    def evaluation(self, method: str, notes: Sequence[str] = ()) -> Evaluation:
        """What the rounds have shown."""
        if self._recipe.minutes:
            notes = [*notes, *too_few_steps(self._histories)]
        return Evaluation(self._results, method, self._classifier, self._histories, notes)

    def _round(self, round_: Round, segmenter: Network, progress: Progress) -> LiveModel:
        stage = self._recipe.classifier if self._classifier else None
        minutes = self._budget.next_round(predicts=bool(round_.testing or (stage and stage.masks == "predicted")))
        share = 0.5 if stage and not stage.probe else 1
        self._histories["segmenter"][round_.name] = self._fit(
            segmenter,
            _tiles(round_.training),
            self._recipe.segmenter,
            minutes=minutes and minutes * share,
            alter=paint_disease if _can_be_painted(self._recipe) else lambda batch: batch,
            held_out=_tiles(round_.watched) if round_.watched else None,
            progress=titled(portion(progress, 0, 0.9 * share), "segmenter"),
        )
        model = LiveModel(Path(), self._card, {"segmenter": segmenter})
        if stage:
            step = titled(portion(progress, 0.9 * share, 0.95), "classifier")
            model = self._with_classifier(model, round_, minutes and minutes * (1 - share), step)
        scorer = Scorer(model)
        for done, case in enumerate(round_.testing):
            progress(0.95 + 0.05 * done / len(round_.testing), "scoring")
            self._results.append(replace(scorer(case), fold=round_.name))
        return model

    def _with_classifier(self, model: LiveModel, round_: Round, minutes: float | None, progress: Progress) -> LiveModel:
        assert self._trainer is not None and self._classifier is not None
        examples = self._examples([case for case in round_.training if case.row.diagnosis], model)
        calibration = None if round_.testing else self._calibration_from_folds(len(examples.classes))
        share = 1 if calibration else 0.5
        network, history = self._trainer.train(examples, minutes and minutes * share, portion(progress, 0, share))
        if history:
            self._histories["classifier"][round_.name] = history
        if calibration is None:
            calibration = self._trainer.calibrate(examples, minutes and minutes / 2, portion(progress, share, 1))
        classifier = msgspec.structs.replace(self._classifier, calibration=calibration)
        networks: dict[Part, Network] = {**model.networks, "classifier": network}
        return LiveModel(Path(), msgspec.structs.replace(model.card, classifier=classifier), networks)

    def _calibration_from_folds(self, cases: int) -> Calibration | None:
        """For the final model, the folds' own answers are the best guide, if they cover most of the cases."""
        assert self._classifier is not None
        known = [(r.evidence, r.case.row.diagnosis) for r in self._results if r.evidence is not None]
        pairs = [(each, self._classifier.classes.index(name)) for each, name in known if name]
        return fit_calibration(*map(np.array, zip(*pairs, strict=True))) if len(pairs) > 0.6 * cases else None

    def _examples(self, cases: list[LabelledCase], model: Model) -> Examples:
        assert self._recipe.classifier is not None and self._classifier is not None
        scorer, views = Scorer(model), []
        for case in cases:
            if self._recipe.classifier.masks == "predicted":
                scan = read_outlined_scan(case.row)
                views.append(classifier_view(scan, scorer.tendon_mask(case, scan)[0], self._classifier))
                continue
            if case not in self._true_views:
                scan = read_outlined_scan(case.row)
                self._true_views[case] = classifier_view(scan, scan.mask_yx, self._classifier)
            views.append(self._true_views[case])
        images, masks = map(np.stack, zip(*views, strict=True))
        classes = np.array([self._classifier.classes.index(case.row.diagnosis or "") for case in cases])
        return Examples(images, masks, classes, np.array([case.group for case in cases]))

    def _fit(self, *arguments: Any, **options: Any) -> History:
        started = time.monotonic()
        history = fit(
            *arguments, hardware=self._hardware, checkpoints=self._checkpoints, seed=self._recipe.seed, **options
        )
        seconds = time.monotonic() - started
        self._budget.count_training(seconds, max(history.seconds - seconds, 0))
        return history


def too_few_steps(histories: Mapping[str, dict[str, History]]) -> list[str]:
    """A note, if time ran out before a network could learn."""
    steps = min(history.steps for runs in histories.values() for history in runs.values())
    return [f"A network was trained for only {steps} steps. Allow more minutes or fewer folds."] * (steps < FEW_STEPS)


def _can_be_painted(recipe: Recipe) -> bool:
    inputs = recipe.preprocessing
    return recipe.paint_disease and (inputs.field, inputs.intensity, inputs.pixel_mm) == ("spine", "hu", 1)


def _tiles(cases: Sequence[LabelledCase]) -> Tiles:
    return Tiles(np.concatenate([case.images for case in cases]), np.concatenate([case.labels for case in cases]))


def titled(progress: Progress, title: str) -> Progress:
    """A callback that puts `title` before each message."""
    return lambda fraction, message: progress(fraction, f"{title}, {message}")
