"""Every metric of the two papers, surface distance, and confidence intervals by patient. Undefined ones are NaN."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage, spatial

RESAMPLES = 1000

Scores = dict[str, float]


def _ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else np.nan


def mean_of_known(values: ArrayLike) -> float:
    """The mean of those that are not NaN."""
    return _ratio(np.nansum(values), np.isfinite(values).sum())


def confusion(true: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """Counts by true class (rows) and predicted class (columns)."""
    pairs = true.ravel().astype(np.intp) * classes + predicted.ravel()
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def overlap_scores(counts: NDArray[np.int64], positive: Sequence[int] = (1,)) -> Scores:
    """The tendon paper's metrics, for the `positive` classes together against the rest."""
    chosen = np.isin(np.arange(len(counts)), positive)
    tp, fn, fp, tn = (counts[np.ix_(t, p)].sum() for t in (chosen, ~chosen) for p in (chosen, ~chosen))
    return {
        "DSC": _ratio(2 * tp, 2 * tp + fp + fn),
        "JSI": _ratio(tp, tp + fp + fn),
        "ACC": _ratio(tp + tn, counts.sum()),
        "SEN": _ratio(tp, tp + fn),
        "SPC": _ratio(tn, tn + fp),
        "PPV": _ratio(tp, tp + fp),
    }


def pixel_scores(counts: NDArray[np.int64]) -> Scores:
    """The spine paper's metrics. Means are over the classes that the labels hold."""
    present = counts.sum(1) > 0
    right, true, predicted = np.diag(counts)[present], counts.sum(1)[present], counts.sum(0)[present]
    iou = right / (true + predicted - right)
    return {
        "PA": _ratio(right.sum(), true.sum()),
        "MPA": mean_of_known(right / true),
        "mIoU": mean_of_known(iou),
        "fwIoU": _ratio(true @ iou, true.sum()),
    }


def roc_curve(positive: NDArray[np.bool_], scores: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """False and true positive rates at every threshold, from (0, 0) to (1, 1)."""
    levels, ranks = np.unique(-scores, return_inverse=True)
    counts = [np.bincount(ranks.ravel()[side.ravel()], minlength=len(levels)) for side in (~positive, positive)]
    false, true = (np.r_[0, each.cumsum()] / (each.sum() or np.nan) for each in counts)
    return false, true


def auc(positive: NDArray[np.bool_], scores: NDArray[Any]) -> float:
    """The area under the ROC curve."""
    false, true = roc_curve(positive, scores)
    return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


def diagnosis_scores(
    true: NDArray[np.int64], probabilities: NDArray[np.float64], threshold: float, answered: ArrayLike = True
) -> Scores:
    """Of two classes the second is positive. With more, each is held against the rest, and the scores are averaged.

    A case that was not `answered` counts as answered wrongly.
    """
    classes = probabilities.shape[1]
    predicted = probabilities[:, 1] >= threshold if classes == 2 else probabilities.argmax(1)
    counts = confusion(true, np.where(answered, predicted, (true + 1) % classes), classes)
    each = [
        {
            "AUC": auc(true == c, probabilities[:, c]),
            **overlap_scores(counts, (c,)),
            "Brier": float(np.mean((probabilities[:, c] - (true == c)) ** 2)),
        }
        for c in ([1] if classes == 2 else range(classes))
    ]
    names = ("AUC", "ACC", "SEN", "SPC", "PPV", "Brier")
    return {name: mean_of_known([one[name] for one in each]) for name in names} | {"ACC": pixel_scores(counts)["PA"]}


def surface_distances(
    true: NDArray[np.bool_], predicted: NDArray[np.bool_], spacing: ArrayLike = 1
) -> tuple[float, float]:
    """The average symmetric surface distance and the 95th percentile Hausdorff distance, in units of `spacing`."""
    if not true.any() or not predicted.any():
        return np.nan, np.nan
    (box,) = ndimage.find_objects((true | predicted).view(np.uint8))
    step = np.asarray(spacing)
    one, other = (np.argwhere(m[box] & ~ndimage.binary_erosion(m[box])) * step for m in (true, predicted))
    there, back = spatial.KDTree(other).query(one)[0], spatial.KDTree(one).query(other)[0]
    return float(np.r_[there, back].mean()), float(max(np.percentile(there, 95), np.percentile(back, 95)))


def intervals(
    score: Callable[[NDArray[np.intp]], Mapping[str, float]], patients: Sequence[str]
) -> dict[str, tuple[float, float]]:
    """95% bootstrap intervals of `score(indices of cases)`. Whole patients are drawn, as their images are alike."""
    names, groups = np.unique(patients, return_inverse=True)
    if len(names) < 2:
        return {}
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    samples = [score(np.repeat(np.arange(len(groups)), times[groups])) for times in drawn]
    columns = {name: [each[name] for each in samples if np.isfinite(each[name])] for name in samples[0]}
    return {
        name: (float(np.percentile(values, 2.5)), float(np.percentile(values, 97.5)))
        for name, values in columns.items()
        if values
    }
