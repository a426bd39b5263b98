"""Which patients each round of training learns from, and which it is tested on."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mskcad.datasets.folds import assign_folds, assign_shares
from mskcad.datasets.labelled import LabelledCase
from mskcad.errors import InputRefused
from mskcad.training.recipe import Recipe

HOLD_OUT_FOLDS = 5
# The share of a fold's time for a final segmenter that goes on from the last fold's.
_CONTINUED_WEIGHT = 0.4


@dataclass(frozen=True)
class Round:
    """Networks learn from `training` and are scored on `testing`. `watched` cases only give a loss curve."""

    name: str
    training: list[LabelledCase]
    testing: list[LabelledCase]
    watched: list[LabelledCase]
    continues: bool = False

    @property
    def weight(self) -> float:
        """Its claim on the time."""
        return _CONTINUED_WEIGHT if self.continues else 1


def plan_rounds(
    cases: list[LabelledCase], recipe: Recipe, seen: set[str], held_out: Collection[str] = ()
) -> tuple[list[Round], str]:
    """The rounds, of which the last makes the model that is saved, and the method in words.

    Patients whom the starting model has `seen` are learnt from in every round, and never tested.
    """
    fresh, always = [c for c in cases if c.group not in seen], [c for c in cases if c.group in seen]
    if kept_out := [case for case in fresh if case.group in held_out]:
        return [Round("final", [case for case in cases if case not in kept_out], kept_out, [])], "held out of training"
    patients = [case.group for case in fresh]
    needed = len(recipe.split or ()) if recipe.folds is None else recipe.folds
    if seen and needed > max(len(set(patients)), 1):
        raise InputRefused(
            f"Scoring needs {needed} new patients, and the starting model was trained on all but {len(set(patients))}. "
            "Give --folds 1, or --other-patients if the list only reuses their IDs for other people."
        )

    def where(chosen: NDArray[np.bool_]) -> list[LabelledCase]:
        return [case for case, wanted in zip(fresh, chosen, strict=True) if wanted]

    if recipe.split and recipe.folds is None:
        parts = assign_shares(patients, recipe.split, seed=recipe.seed)
        split = Round("split", always + where(parts == 0), where(parts == 2), where(parts == 1))
        shares = "/".join(f"{100 * share / sum(recipe.split):.0f}" for share in recipe.split)
        return [split], f"the test part of a {shares} split"
    asked = 1 if recipe.folds is None else recipe.folds
    count = min(HOLD_OUT_FOLDS, len(set(patients))) if asked == 1 else asked
    if count < 2:
        return [Round("final", cases, [], [])], "none held out"
    folds = assign_folds(patients, count, classes=[case.row.diagnosis or "" for case in fresh], seed=recipe.seed)
    tested = [where(folds == k) for k in range(asked)]
    rounds = [Round(f"fold {k + 1}", always + where(folds != k), each, each) for k, each in enumerate(tested)]
    method = f"out of fold, in {count}-fold cross-validation" if asked > 1 else "held out before the final training"
    return [*rounds, Round("final", cases, [], [], recipe.final_continues)], method
