import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn import metrics as sk

from mskcad.datasets import metrics
from mskcad.datasets.folds import assign_folds, assign_shares
from mskcad.errors import InputRefused

seeds = st.integers(0, 10**6)


def patches(seed):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 40, 50)), (0, 3, 3))
    return smooth > np.quantile(smooth, 0.7, axis=(1, 2), keepdims=True)


@given(seeds)
def test_overlap_equals_scikit_learns(seed):
    true, found = patches(seed).reshape(2, -1)
    assert metrics.overlap_scores(metrics.confusion(true, found, 2)) == pytest.approx(
        {
            "DSC": sk.f1_score(true, found),
            "JSI": sk.jaccard_score(true, found),
            "ACC": sk.accuracy_score(true, found),
            "SEN": sk.recall_score(true, found),
            "SPC": sk.recall_score(~true, ~found),
            "PPV": sk.precision_score(true, found),
        }
    )


@given(seeds)
def test_pixel_scores_equal_scikit_learns(seed):
    true, found = np.random.default_rng(seed).choice(4, (2, 900), p=[0.7, 0.1, 0.05, 0.15])
    assert metrics.pixel_scores(metrics.confusion(true, found, 4)) == pytest.approx(
        {
            "PA": sk.accuracy_score(true, found),
            "MPA": sk.balanced_accuracy_score(true, found),
            "mIoU": sk.jaccard_score(true, found, average="macro"),
            "fwIoU": sk.jaccard_score(true, found, average="weighted"),
        }
    )


@given(seeds)
def test_diagnosis_scores_equal_scikit_learns_also_with_ties(seed):
    rng = np.random.default_rng(seed)
    true, chance = np.arange(60) % 2, rng.random(60).round(1)
    scores = metrics.diagnosis_scores(true, np.c_[1 - chance, chance], 0.3)
    assert scores["AUC"] == pytest.approx(sk.roc_auc_score(true, chance))
    assert scores["SEN"] == pytest.approx(sk.recall_score(true, chance >= 0.3))
    assert scores["Brier"] == pytest.approx(sk.brier_score_loss(true, chance))
    true, chances = np.arange(60) % 3, rng.dirichlet([1, 1, 1], 60)
    scores = metrics.diagnosis_scores(true, chances, 0.5)
    assert scores["AUC"] == pytest.approx(sk.roc_auc_score(true, chances, multi_class="ovr"))
    assert scores["ACC"] == pytest.approx(sk.accuracy_score(true, chances.argmax(1)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(seeds)
def test_dice_and_surface_distances_equal_monais(seed):
    from monai import metrics as monai

    true, found = patches(seed)
    pair, spacing = [torch.tensor(mask[None, None]) for mask in (found, true)], (0.3, 0.7)
    mean = monai.compute_average_surface_distance(*pair, include_background=True, symmetric=True, spacing=spacing)
    hausdorff = monai.compute_hausdorff_distance(*pair, include_background=True, percentile=95, spacing=spacing)
    assert metrics.surface_distances(true, found, spacing) == pytest.approx((mean.item(), hausdorff.item()), rel=1e-4)
    dice = metrics.overlap_scores(metrics.confusion(true, found, 2))["DSC"]
    assert dice == pytest.approx(monai.compute_dice(*pair).item(), abs=1e-6)


def test_a_miss_has_dice_zero_and_no_distance():
    true, nothing = patches(0)[0], np.zeros((40, 50), bool)
    assert metrics.overlap_scores(metrics.confusion(true, nothing, 2))["DSC"] == 0
    assert np.isnan(metrics.surface_distances(true, nothing)).all()


def test_more_images_of_the_same_patients_do_not_narrow_an_interval():
    values, patients = np.random.default_rng(0).normal(size=100), np.arange(100).astype(str)

    def interval(repeats):
        repeated = np.repeat(values, repeats)
        return metrics.intervals(lambda chosen: {"mean": repeated[chosen].mean()}, np.repeat(patients, repeats))["mean"]

    assert interval(8) == pytest.approx(interval(1))
    assert np.ptp(interval(1)) == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)


@given(st.lists(st.integers(1, 30), min_size=5, max_size=25), st.integers(2, 5), seeds)
def test_no_patient_is_on_both_sides_of_a_fold_or_split(images_each, count, seed):
    patients = np.repeat(np.arange(len(images_each)), images_each)
    names, classes = patients.astype(str), (patients % 2).astype(str)
    for parts, expected in (
        (assign_folds(names, count, classes=classes, seed=seed), count),
        (assign_shares(names, (0.5, 0.2, 0.3), seed=seed), 3),
    ):
        assert set(parts) == set(range(expected))
        assert all(len(set(parts[patients == patient])) == 1 for patient in set(patients))


def test_folds_are_stratified_and_shares_are_kept():
    patients, torn = np.arange(100).astype(str), np.arange(100) < 30
    assert np.bincount(assign_folds(patients, 5, classes=torn)[torn]).tolist() == [6] * 5
    assert np.bincount(assign_shares(patients, (0.5, 0.2, 0.3))).tolist() == [50, 20, 30]
    with pytest.raises(InputRefused, match="5 folds need at least 5 patients, and there are 2"):
        assign_folds(["a", "b"] * 9, 5)
