from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from training.made_cases import write_tendon_cases

from mskcad.cohort.study.folder import StudyFolder
from mskcad.cohort.study.teaching import held_out_patients, teach
from mskcad.datasets.case_list import CaseRow
from mskcad.models.folder import load_model
from mskcad.progress import silent
from mskcad.training.comparing import AUC, Contest, Figure, judge, paired_gain


def dice(gain, low, n=10, name="Dice"):
    return Contest(name, n, Figure(0.7, None), Figure(0.7 + gain, None), Figure(gain, (low, 1)))


def first_classifier(low, n):
    return Contest(AUC, n, None, Figure(0.9, (low, 1)), None)


@pytest.mark.parametrize(
    ("contests", "better", "words"),
    [
        ([], False, "No patient"),
        ([dice(0.2, 0.1)], True, "better on Dice"),
        ([dice(0.2, -0.01)], False, "not shown"),
        ([dice(0.001, 0.001)], False, "not shown"),
        ([dice(0.2, 0.1, n=2)], False, "takes 3 patients"),
        ([dice(0.2, 0.1, name="Sac Dice"), dice(-0.02, -0.1, name="Body Dice")], False, "lower on Body Dice"),
        ([dice(0.2, 0.1, name="Sac Dice"), dice(-0.005, -0.1, name="Body Dice")], True, "better on Sac Dice"),
        ([dice(0, -0.1), first_classifier(0.6, 20)], True, "better on Diagnosis AUC"),
        ([dice(0, -0.1), first_classifier(0.45, 20)], False, "not shown"),
        ([dice(0, -0.1), first_classifier(1.0, 4)], False, "not shown"),
    ],
)
def test_a_model_is_better_only_if_it_surely_gains_and_loses_nothing(contests, better, words):
    assert judge(contests)[0] == better and words in judge(contests)[1]
    assert not judge(contests, has_classifier=True)[0], "a classifier must not be replaced untested"


@pytest.mark.parametrize("patients", [3, 4, 10])
def test_an_equal_model_is_seldom_taken_for_a_better_one(patients):
    gains = np.random.default_rng(0).normal(0, 0.1, (400, patients))
    figures = (paired_gain(each, list(map(str, range(patients)))) for each in gains)
    assert np.mean([judge([replace(dice(0, 0, patients), gain=each)])[0] for each in figures]) < 0.05


def rows(count):
    return [CaseRow(Path(), patient=f"p{n}", diagnosis="normal" if n % 4 else "torn") for n in range(count)] * 2


@pytest.mark.parametrize(("patients", "held"), [(1, 0), (2, 1), (6, 3), (20, 4), (100, 20)])
def test_a_fifth_is_held_out(patients, held):
    assert len(held_out_patients(rows(patients), {row.patient for row in rows(patients)})) == held


def test_the_held_out_are_of_both_classes_and_new_to_the_current_model():
    everyone = {row.patient for row in rows(100)}
    assert sum(int(each[1:]) % 4 == 0 for each in held_out_patients(rows(100), everyone)) == 5
    unseen = {f"p{n}" for n in range(50, 100)}
    assert len(held := held_out_patients(rows(100), unseen)) == 20 and held <= unseen


def test_offline_a_study_goes_on_from_the_starter_and_says_so(tmp_path, monkeypatch):
    def offline(*_names, **_options):
        raise OSError("no network")

    study = StudyFolder(tmp_path, "tendon")
    write_tendon_cases(study.path, patients=2, images_each=1).rename(study.path / "CASES.csv")
    monkeypatch.setattr("timm.models._builder.load_pretrained", offline)
    options = {"minutes": 0.01, "cross_validate": False, "device": "cpu", "started": 1, "progress": silent}
    answer = teach(study, load_model(None, "tendon"), **options)
    assert "could not be downloaded" in answer["notes"][0] and not answer["better"]
    assert "starting from 'tendon-starter'" in load_model(answer["model"]).card.trained_on
