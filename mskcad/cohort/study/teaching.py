"""Training a model on a study's accepted cases, and holding it against the one in use."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from mskcad.cohort.mailbox import Message
from mskcad.cohort.study.folder import COMPARISON_FILE, StudyFolder
from mskcad.datasets.case_list import CaseRow
from mskcad.datasets.identity import patient_hash
from mskcad.errors import InputRefused, WeightsUnavailable
from mskcad.files import atomic_path
from mskcad.models.folder import Model, load_model
from mskcad.models.runtime import Device
from mskcad.progress import Progress, portion
from mskcad.training.comparing import FEWEST_PATIENTS, compare
from mskcad.training.crossvalidation import too_few_steps
from mskcad.training.rounds import HOLD_OUT_FOLDS
from mskcad.training.run import Origin, Outcome, train_model
from mskcad.training.starting import choose_recipe

RECIPE_FILE = "recipe.toml"
ORIGIN = Origin(labelled_by="The study's user, who corrected or accepted each outline, mostly from a model's proposal")


def teach(
    study: StudyFolder,
    current: Model,
    *,
    minutes: float,
    cross_validate: bool,
    device: Device,
    started: float,
    progress: Progress,
) -> Message:
    """Write the study's next model, and return how it compares with `current`. The same call resumes a killed run."""
    classes = study.classes()[0]
    rows = [row if row.diagnosis in classes else replace(row, diagnosis=None) for row in study.rows()]
    if not rows:
        raise InputRefused("Accept some cases first.")
    patients = {row.patient for row in rows if row.patient}
    unseen = {each for each in patients if patient_hash(each) not in current.card.training_cases}
    if cross_validate and len(patients) < HOLD_OUT_FOLDS:
        raise InputRefused(f"Cross-validation needs {HOLD_OUT_FOLDS} patients, and {len(patients)} are accepted.")
    changes = {"minutes": minutes, "folds": HOLD_OUT_FOLDS if cross_validate else 0}
    own_recipe = path if (path := study.path / RECIPE_FILE).is_file() else None

    def train(start: Model | None, recipe: str | None = None) -> Outcome | None:
        return train_model(
            rows,
            choose_recipe(current.card.task, own_recipe or recipe, start, changes),
            study.next_model(),
            start=start,
            origin=ORIGIN,
            device=device,
            held_out=() if cross_validate else held_out_patients(rows, unseen),
            started=started,
            progress=portion(progress, 0, 0.97),
        )

    # Cross-validation can test only patients whom its start has never seen.
    start = load_model(None, current.card.task) if cross_validate and unseen != patients else current
    notes = []
    try:
        # ImageNet's weights learn real scans faster than the tendon starter does (docs/teaching.md).
        outcome = train(None if study.task == "tendon" and start.card.starter else start)
    except WeightsUnavailable:
        if not start.card.starter:
            raise
        notes.append("ImageNet's weights could not be downloaded, so it went on from the starter, which learns less.")
        outcome = train(start, "compact")
    assert outcome is not None
    notes += too_few_steps(outcome.evaluation.histories)
    comparison = compare(outcome.evaluation, current, device, portion(progress, 0.97, 1))
    answer: Message = msgspec.to_builtins(comparison) | {"notes": [*notes, outcome.model.card.caveat or ""]}
    with atomic_path(outcome.report.with_name(COMPARISON_FILE)) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(answer)))
    return answer | {"model": str(outcome.model.folder)}


def held_out_patients(rows: Sequence[CaseRow], unseen: set[str]) -> set[str]:
    """A fifth of the patients of each diagnosis, from those that are `unseen`.

    They are taken in the order of their hashes, so that mostly the same ones stay out as the study grows.
    """
    diagnoses = {row.patient: row.diagnosis for row in sorted(rows, key=lambda row: row.diagnosis or "") if row.patient}
    groups = defaultdict(list)
    for patient in sorted(diagnoses, key=patient_hash):
        groups[diagnoses[patient]].append(patient)
    ranks = {
        patient: index / len(group)
        for group in groups.values()
        for index, patient in enumerate(each for each in group if each in unseen)
    }
    count = min(max(math.ceil(len(diagnoses) / HOLD_OUT_FOLDS), FEWEST_PATIENTS), len(diagnoses) // 2)
    # Where the unseen are few, half of them still teach the new model something.
    return set(sorted(ranks, key=lambda each: ranks[each])[: min(count, max(len(ranks) // 2, FEWEST_PATIENTS))])
