"""Scoring a saved model on a case list."""

from collections.abc import Sequence
from pathlib import Path

from mskcad.datasets.case_list import CaseRow
from mskcad.datasets.checking import load_cases
from mskcad.datasets.identity import patient_hash
from mskcad.datasets.labelled import LabelledCase
from mskcad.errors import InputRefused
from mskcad.models.card import ModelCard
from mskcad.models.folder import Model
from mskcad.models.runtime import Device
from mskcad.progress import Progress, portion, silent
from mskcad.training.report import check_report_folder, write_report
from mskcad.training.scoring import Scorer
from mskcad.training.summary import Evaluation


def seen_groups(cases: Sequence[LabelledCase], card: ModelCard, *, other_patients: bool = False) -> set[str]:
    """The patients of whom a model has seen any image. With `other_patients`, a like ID alone is no match."""
    known = set(card.training_cases)
    return {
        case.group
        for case in cases
        if case.image_hash in known or (case.patient and not other_patients and patient_hash(case.patient) in known)
    }


def evaluate_model(
    model: Model,
    rows: Sequence[CaseRow],
    output: Path,
    *,
    device: Device = "auto",
    other_patients: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Score the patients that the model was not trained on, and write the report to `output`."""
    card = model.card
    check_report_folder(output)
    strange = {row.diagnosis for row in rows if row.diagnosis} - set(card.classifier.classes if card.classifier else ())
    if card.classifier and strange:
        known = ", ".join(card.classifier.classes)
        raise InputRefused(f"The model's classes are {known}; the list also has {', '.join(sorted(strange))}.")
    cases = load_cases(rows, card.task, card.segmenter.preprocessing, progress=portion(progress, 0, 0.2))
    seen = seen_groups(cases, card, other_patients=other_patients)
    unseen = [case for case in cases if case.group not in seen]
    hint = "" if other_patients else " If the list only reuses their IDs for other people, add --other-patients."
    if not unseen:
        raise InputRefused(f"The model was trained on every patient of this list, so none can be scored.{hint}")
    scorer, results = Scorer(model, device), []
    for done, case in enumerate(unseen):
        progress(0.2 + 0.8 * done / len(unseen), f"Scoring {case.row.image.name}")
        results.append(scorer(case))
    notes = [f"Left out {len(cases) - len(unseen)} cases of patients that the model was trained on.{hint}"]
    evaluation = Evaluation(results, "not seen in training", card.classifier, notes=notes if seen else ())
    write_report(output, card, evaluation)
    return evaluation
