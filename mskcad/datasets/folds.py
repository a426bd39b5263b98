"""Splitting cases so that no patient is on both sides."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from mskcad.errors import InputRefused


def assign_folds(
    patients: Sequence[str], count: int, *, classes: Sequence[str] | None = None, seed: int = 0
) -> NDArray[np.int64]:
    """Each case's fold, from 0. Folds are of like size, and hold like shares of each class."""
    names, groups = np.unique(patients, return_inverse=True)
    if not 2 <= count <= len(names):
        raise InputRefused(f"{count} folds need at least {max(count, 2)} patients, and there are {len(names)}.")
    # scikit-learn's own shuffle has changed between releases, and spoils the stratification in older ones.
    groups = np.random.default_rng(seed).permutation(len(names))[groups]
    strata = np.zeros(len(groups)) if classes is None else np.asarray(classes)
    if np.unique(strata, return_counts=True)[1].max() < count:
        strata = np.zeros(len(groups))
    folds = np.empty(len(groups), np.int64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, tested) in enumerate(StratifiedGroupKFold(count).split(groups, strata, groups)):
            folds[tested] = fold
    # With very uneven patients a fold can stay empty.
    return folds if len(np.unique(folds)) == count else groups % count


def assign_shares(patients: Sequence[str], shares: Sequence[float], *, seed: int = 0) -> NDArray[np.int64]:
    """Each case's part, from 0, of one split such as (0.5, 0.2, 0.3). Every part gets at least one patient."""
    names, groups = np.unique(patients, return_inverse=True)
    if len(names) < len(shares):
        raise InputRefused(f"This split needs at least {len(shares)} patients, and there are {len(names)}.")
    sizes = np.maximum(1, np.rint(np.array(shares) / sum(shares) * len(names))).astype(int)
    while surplus := sizes.sum() - len(names):
        sizes[sizes.argmax()] -= np.sign(surplus)
    return np.random.default_rng(seed).permutation(np.repeat(np.arange(len(shares)), sizes))[groups]
