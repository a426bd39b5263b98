"""What keeps scores and comparisons honest, with little or no training."""

import types
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from training.made_cases import card_for, tiny_recipe, write_tendon_cases

from mskcad.datasets.case_list import CaseRow, read_case_list
from mskcad.datasets.labelled import LabelledCase
from mskcad.errors import Cancelled, InputRefused
from mskcad.models.folder import Model
from mskcad.training import budget, crossvalidation, experiments
from mskcad.training.checkpoint import History
from mskcad.training.recipe import load_recipe
from mskcad.training.rounds import plan_rounds
from mskcad.training.run import _doubt
from mskcad.training.scoring import CaseResult
from mskcad.training.summary import Evaluation

CLASSES = ("normal", "torn")
COMPACT = load_recipe("tendon-compact")


def case(patient):
    row, tiles = CaseRow(Path("scan.png"), diagnosis=CLASSES[patient % 2]), np.zeros((1, 16, 16), np.uint8)
    return LabelledCase(row, str(patient), "", tiles, tiles)


def evaluation(patients, *, outlined=True):
    """Every diagnosis is right, or no case has an outline."""
    results = [CaseResult(case(patient), np.eye(2, dtype=int), {}, "") for patient in range(patients)]
    for patient, result in enumerate(results):
        result.probabilities = np.roll([0.9, 0.1], patient) if outlined else np.full(2, 0.5)
        result.evidence = np.log(result.probabilities) if outlined else None
    return Evaluation(results, "made", COMPACT.classifier.card(CLASSES))


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("mskcad.datasets.metrics.RESAMPLES", 20)


@pytest.mark.parametrize("changes", [{"folds": 1}, {"folds": 5}, {"split": (0.5, 0.2, 0.3)}])
def test_no_round_tests_a_patient_that_it_or_the_starting_model_learnt_from(changes):
    rounds, _ = plan_rounds([case(number // 3) for number in range(60)], replace(COMPACT, **changes), {"0", "1"})
    assert rounds[0].testing
    for each in rounds:
        learnt = {one.patient for one in each.training}
        assert learnt >= {"0", "1"} and not learnt & {one.patient for one in each.testing + each.watched}


def test_too_few_new_patients_are_put_down_to_the_starting_model():
    with pytest.raises(InputRefused, match="trained on all but 1"):
        plan_rounds([case(0), case(1)], replace(COMPACT, folds=5), {"0"})
    assert len(plan_rounds([case(0)], replace(COMPACT, folds=1), {"0"})[0]) == 1


def test_a_model_that_outlines_nothing_diagnoses_nothing():
    scores = {score.metric: score.value for score in evaluation(10, outlined=False).scores}
    assert [scores[f"diagnosis {name}"] for name in ("AUC", "ACC", "SEN", "SPC")] == [0.5, 0, 0, 0]


def test_a_perfect_auc_of_two_patients_does_not_beat_chance():
    assert "not shown to beat chance" in _doubt(evaluation(2))
    assert _doubt(evaluation(10)) is None


def test_restored_folds_leave_no_extra_time_to_the_others(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (budget, crossvalidation):
        monkeypatch.setattr(module, "time", clock)
    recipe, cases, given = replace(tiny_recipe(), minutes=10, folds=3), [case(n) for n in range(6)], []

    def fit(*arguments, minutes, **options):
        given.append(minutes)
        # The first four calls are one whole run. The next finds its first two folds in the checkpoints.
        clock.now += 0 if len(given) in (5, 6) else 60 * minutes
        return History(seconds=60 * minutes)

    monkeypatch.setattr(crossvalidation, "fit", fit)
    monkeypatch.setattr(crossvalidation, "Scorer", lambda model: lambda one: evaluation(1).results[0])
    for _ in range(2):
        run = crossvalidation.CrossValidation(recipe, cases, None, start=None, hardware=None, checkpoints=None)
        run.run(plan_rounds(cases, recipe, set())[0], clock.now, lambda *_: None)
    assert given[4:] == pytest.approx(given[:4])


def test_rows_of_a_classifier_table_start_alike_and_keep_their_own_checkpoints(tmp_path, monkeypatch):
    rows, asked = read_case_list(write_tendon_cases(tmp_path, 10, images_each=1)), []
    start = Model(tmp_path, replace(card_for(COMPACT), classifier=COMPACT.classifier.card(CLASSES)))

    def stop(*arguments, start, hardware, checkpoints):
        asked.append((start.card.classifier, checkpoints))
        raise Cancelled

    monkeypatch.setattr(experiments, "CrossValidation", stop)
    for row in ("OI", "PI"):
        with pytest.raises(Cancelled):
            experiments.run_table("inputs", rows, COMPACT, tmp_path / "out", start=start, only=[row])
    classifiers, checkpoints = zip(*asked, strict=True)
    assert classifiers == (None, None) and len(set(checkpoints)) == 2
