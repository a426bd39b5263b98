"""From a case list to a model that the pipelines load, through the commands and scripts that users run."""

import csv
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from cohort.toys import spine_scan
from PIL import Image
from training.made_cases import TINY_DDUNET, blob, write_tendon_cases, write_tiny_recipe

from mskcad.cli.main import main
from mskcad.datasets.case_list import read_case_list
from mskcad.errors import Cancelled
from mskcad.images.reading import read_ct, read_labels
from mskcad.images.writing import write_labels
from mskcad.models.folder import load_model
from mskcad.spine.labels import BODY, SAC
from mskcad.spine.pipeline import SpinePipeline
from mskcad.training import loop
from mskcad.training.evaluating import evaluate_model
from mskcad.training.recipe import load_recipe
from mskcad.training.run import train_model

SCRIPTS = Path(__file__).resolve().parents[2] / "Training"


def call(command, *arguments):
    """The exit status of `mskcad` or of a script in Training/, run in this process."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", [command, *map(str, arguments)])
        main() if command == "mskcad" else runpy.run_path(str(SCRIPTS / command), run_name="__main__")
    return stop.value.code


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def scores(card_or_evaluation):
    return {score.metric: score for score in card_or_evaluation.scores}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder with 12 patients' cases, a tiny recipe, and the model of a 3-fold run."""
    folder = tmp_path_factory.mktemp("Müller 腰椎")
    cases, recipe = write_tendon_cases(folder / "cases"), write_tiny_recipe(folder)
    assert call("mskcad", "train", "tendon", cases, "-o", folder / "model", "--recipe", recipe, "--folds", 3) == 0
    return folder


def test_each_patient_is_scored_once_in_one_fold_with_every_metric(study):
    rows = table(study / "model-report" / "case_scores.csv")
    assert len(rows) == 24 and len({(row["patient"], row["fold"]) for row in rows}) == 12
    found = scores(load_model(study / "model").card)
    names = ["DSC", "JSI", "ACC", "SEN", "SPC", "PPV", "AUC", "PA", "MPA", "mIoU", "fwIoU", "ASSD mm", "diagnosis AUC"]
    assert all(found[name].interval and (found[name].n, found[name].unit) == (12, "patients") for name in names)
    assert found["DSC"].value > 0.85 and found["diagnosis AUC"].value > 0.9
    assert "Worst outlines" in (study / "model-report" / "report.html").read_text(encoding="utf-8")


def test_the_model_folder_names_no_patient_and_leaves_no_checkpoint(study):
    assert [path.name for path in (study / "model").iterdir() if b"mrn0x" in path.read_bytes()] == []
    assert not (study / "model-checkpoints").exists()


def test_evaluate_and_the_shell_give_new_patients_the_same_diagnoses(study, tmp_path):
    cases = write_tendon_cases(tmp_path / "new", 6, images_each=1, seed=1)
    assert call("mskcad", "evaluate", study / "model", cases, "-o", tmp_path / "scored") == 0
    assert call("mskcad", "tendon", cases, "-o", tmp_path / "out", "--model", study / "model", "--jobs", 0) == 0
    rows = table(tmp_path / "scored" / "case_scores.csv")
    assert {row["answer"] for row in rows} >= {"normal", "torn"}
    for row in rows:
        result = json.loads((tmp_path / "out" / Path(row["image"]).stem / "result.json").read_bytes())
        assert result["diagnosis"]["label"] == row["answer"]
        assert result["diagnosis"]["probabilities"]["torn"] == pytest.approx(float(row["p(torn)"]), abs=1e-3)


def test_evaluate_leaves_out_patients_that_training_saw(study, tmp_path, capsys):
    old = study / "cases" / "cases.csv"
    assert call("mskcad", "evaluate", study / "model", old, "-o", tmp_path / "scored") == 2
    assert "trained on every patient" in capsys.readouterr().err
    rows = [*read_case_list(old)[:4], *read_case_list(write_tendon_cases(tmp_path / "new", 3, seed=1))]
    assert scores(evaluate_model(load_model(study / "model"), rows, tmp_path / "scored"))["DSC"].n == 3


def test_shuffled_diagnoses_give_chance_and_the_model_says_so(study, tmp_path):
    cases = write_tendon_cases(tmp_path, 60, shuffle_diagnoses=True)
    recipe = load_recipe(study / "tiny.toml", changes={"folds": 3, "segmenter": {"steps": 25}})
    card = train_model(read_case_list(cases), recipe, tmp_path / "model").model.card
    assert scores(card)["DSC"].value > 0.8
    assert 0.3 < scores(card)["diagnosis AUC"].value < 0.66
    assert "not shown to beat chance" in card.caveat


def test_a_stopped_run_goes_on_and_saves_the_networks_that_it_scored(study, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    rows = read_case_list(write_tendon_cases(tmp_path, 16, images_each=1))
    recipe, steps = load_recipe(study / "tiny.toml", changes={"split": [0.7, 0.1, 0.2]}), []

    def stop_once(fraction, message):
        if "step" in message:
            steps.append(message)
            if len(steps) == 15:
                raise Cancelled

    with pytest.raises(Cancelled):
        train_model(rows, recipe, tmp_path / "model", progress=stop_once)
    assert not (tmp_path / "model").exists()
    outcome = train_model(rows, recipe, tmp_path / "model", progress=stop_once)
    assert len(steps) == 40
    tested = [result.case.row for result in outcome.evaluation.results]
    saved = evaluate_model(load_model(tmp_path / "model"), tested, tmp_path / "scored")
    for during, after in zip(outcome.evaluation.results, saved.results, strict=True):
        assert during.dice == pytest.approx(after.dice, abs=0.002) and after.dice > 0.8
        assert during.probabilities == pytest.approx(after.probabilities, abs=0.002)


def test_every_problem_of_a_case_list_is_told_at_once(tmp_path, capsys):
    cases = write_tendon_cases(tmp_path, 8, images_each=1)
    (tmp_path / "scan0-0.png").unlink()
    Image.new("L", (10, 10), 255).save(tmp_path / "scan1-0-mask.png")
    Image.new("L", (64, 48)).save(tmp_path / "scan2-0-mask.png")
    (tmp_path / "scan4-0.png").write_bytes((tmp_path / "scan3-0.png").read_bytes())
    assert call("mskcad", "train", "tendon", cases, "-o", tmp_path / "model") == 2
    told = capsys.readouterr().err
    problems = ["does not exist", "10 x 10", "mask is empty", "under different patients", "'torn' has 4 of the 5"]
    assert [problem for problem in problems if problem not in told] == []
    assert not (tmp_path / "model").exists()


@pytest.fixture(scope="module")
def pretrained(study):
    """A model from a folder in the layout of Kaggle's UNS, in which half of the masks are empty."""
    (train := study / "uns" / "train").mkdir(parents=True)
    rng = np.random.default_rng(5)
    for subject, number in np.ndindex(6, 4):
        image, mask = blob(rng)
        if number % 2:
            image, mask = rng.normal(50, 12, image.shape).clip(0).astype(np.uint8), 0 * mask
        Image.fromarray(image).save(train / f"{subject + 1}_{number + 1}.tif")
        Image.fromarray(255 * mask).save(train / f"{subject + 1}_{number + 1}_mask.tif")
    assert call("pretrain.py", study / "uns", "-o", study / "pretrained", "--recipe", study / "tiny.toml") == 0
    return study / "pretrained"


def test_pretraining_on_uns_gives_both_networks_a_start(study, pretrained, tmp_path):
    card = load_model(pretrained).card
    assert card.trained_on == "24 images of 6 patients" and card.classifier.classes == ("absent", "present")
    (brief := tmp_path / "brief.toml").write_text(
        f"based_on = '{study / 'tiny.toml'}'\nsegmenter.steps = 2\nsegmenter.learning_rate = 1e-4", encoding="utf-8"
    )
    cases = study / "cases" / "cases.csv"
    options = ("--from", pretrained, "--recipe", brief, "--folds", 1)
    assert call("finetune.py", cases, "-o", tmp_path / "model", *options) == 0
    tuned = load_model(tmp_path / "model").card
    assert tuned.classifier.classes == ("normal", "torn") and set(tuned.training_cases) > set(card.training_cases)

    assert call("tables.py", "tendon", "transfer", cases, "-o", tmp_path / "table", *options) == 0
    dice = {r["row"]: float(r["value"]) for r in table(tmp_path / "table" / "transfer.csv") if r["metric"] == "DSC"}
    assert len(dice) == 4 and dice["pretraining-only"] > dice["neither"] + 0.2


@pytest.mark.parametrize("script", sorted(path.name for path in SCRIPTS.glob("*.py")))
def test_every_script_has_help(script, capsys):
    assert call(script, "--help") == 0
    assert "usage" in capsys.readouterr().out.lower()


@pytest.mark.parametrize("windowed", [False, True])
def test_a_spine_model_from_volumes_or_windowed_slices_predicts_as_it_was_scored(windowed, tmp_path):
    lines = ["image,mask,patient"]
    for patient in range(5):
        ct, labels = spine_scan(vertebrae=1, canal_mm=(20 + patient, 28), sac_mm=(15, 18 + patient))
        names = [f"{kind}{patient}.{'png' if windowed else 'nii.gz'}" for kind in ("ct", "labels")]
        if windowed:
            middle = (labels.array_kji == BODY).sum((1, 2)).argmax()
            Image.fromarray(((ct.array_kji[middle] + 100) // 2).astype(np.uint8)).save(tmp_path / names[0])
            Image.fromarray(labels.array_kji[middle]).save(tmp_path / names[1])
        else:
            write_labels(ct, tmp_path / names[0])
            write_labels(labels, tmp_path / names[1])
        lines.append(",".join([*names, str(patient)]))
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    stage = {"network": {"name": "ddunet", "settings": TINY_DDUNET}, "imagenet": False, "augmentation": {}}
    stage |= {"loss": "ce_dice", "optimiser": "adam", "learning_rate": 0.03, "decay": 0.5, "epochs": 999, "steps": 70}
    reading = {"size_yx": [64, 64]}
    reading |= {"intensity": "grey", "windows_hu": []} if windowed else {"windows_hu": [[-99, 200]]}
    recipe = load_recipe("spine-paper", changes={"segmenter": stage, "preprocessing": reading})

    outcome = train_model(read_case_list(tmp_path / "cases.csv"), recipe, tmp_path / "model")
    result = outcome.evaluation.results[0]
    found = SpinePipeline(load_model(tmp_path / "model")).segment(read_ct(result.case.row.image)).labels.array_kji
    true = read_labels(result.case.row.mask).array_kji
    for name, label in (("sac", SAC), ("body", BODY)):
        dice = 2 * np.sum((found == label) & (true == label)) / (np.sum(found == label) + np.sum(true == label))
        assert dice > 0.75 and dice == pytest.approx(result.scores[f"{name} DSC"], abs=0.005)
