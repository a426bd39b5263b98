"""From a case list to a model folder and its report. `mskcad train` and the scripts in `Training/` call this."""

import dataclasses
import hashlib
import shutil
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from mskcad.datasets.case_list import FEWEST_OF_A_CLASS, CaseRow
from mskcad.datasets.checking import class_names, load_cases
from mskcad.datasets.identity import patient_hash
from mskcad.datasets.labelled import LabelledCase
from mskcad.models.card import ModelCard
from mskcad.models.folder import Model
from mskcad.models.runtime import Device
from mskcad.progress import Progress, portion, silent
from mskcad.spine.labels import SAC
from mskcad.training.crossvalidation import CrossValidation
from mskcad.training.evaluating import seen_groups
from mskcad.training.hardware import find_hardware
from mskcad.training.recipe import Recipe
from mskcad.training.report import check_report_folder, report_files, write_report
from mskcad.training.rounds import plan_rounds
from mskcad.training.saving import check_destination, save_model
from mskcad.training.starting import RECIPE_FILE
from mskcad.training.summary import DIAGNOSIS, Evaluation


@dataclass(frozen=True)
class Origin:
    """What the model's card says of its data. `unvalidated` marks labels that a rule or a simulator made."""

    labelled_by: str = "the masks of the case list"
    licence: str | None = None
    unvalidated: bool = False
    caveat: str | None = None


@dataclass(frozen=True)
class Outcome:
    """`hardware` says in words what training ran on."""

    model: Model
    evaluation: Evaluation
    report: Path
    hardware: str


def read_cases(rows: Sequence[CaseRow], recipe: Recipe, progress: Progress = silent) -> list[LabelledCase]:
    """The checked cases, prepared for the recipe's segmenter.

    Where masks may be empty and there are no diagnoses, as in UNS, the class is whether a case has a mask.
    """
    cases = load_cases(
        rows,
        recipe.task,
        recipe.preprocessing,
        empty_masks=recipe.empty_masks,
        fewest_of_a_class=FEWEST_OF_A_CLASS if recipe.classifier else 0,
        progress=progress,
    )
    # Maps made from the true masks would give that class away.
    if not recipe.classifier or recipe.classifier.masks == "true" or class_names(cases):
        return cases
    kinds = {case: "present" if case.labels.any() else "absent" for case in cases}
    if min(len({c.group for c in cases if kinds[c] == kind}) for kind in ("present", "absent")) < FEWEST_OF_A_CLASS:
        return cases
    return [dataclasses.replace(case, row=dataclasses.replace(case.row, diagnosis=kinds[case])) for case in cases]


def train_model(
    rows: Sequence[CaseRow],
    recipe: Recipe,
    output: Path,
    *,
    start: Model | None = None,
    origin: Origin | None = None,
    device: Device = "auto",
    other_patients: bool = False,
    held_out: Collection[str] = (),
    started: float | None = None,
    progress: Progress = silent,
) -> Outcome | None:
    """Check, cross-validate, train and save. Under `torchrun`, only the first process writes and has an outcome.

    The recipe's minutes count from `started`, a reading of `time.monotonic`. The same call resumes a killed run.
    Patients who are `held_out` take the place of the recipe's folds: the saved model is scored on them.
    """
    started = started or time.monotonic()
    hardware, output = find_hardware(device), output.resolve()
    check_destination(output)
    report_folder = output.with_name(f"{output.name}-report")
    check_report_folder(report_folder)
    cases = read_cases(rows, recipe, portion(progress, 0, 0.02))
    seen = seen_groups(cases, start.card, other_patients=other_patients) if start else set()
    rounds, method = plan_rounds(cases, recipe, seen, held_out)
    card = describe(output.name, recipe, rounds[-1].training, start, origin or Origin())

    checkpoints = checkpoint_folder(output, recipe)
    validation = CrossValidation(recipe, cases, card, start=start, hardware=hardware, checkpoints=checkpoints)
    trained = validation.run(rounds, started, portion(progress, 0.02, 0.98))
    if not hardware.leads:
        return None

    progress(0.98, "Saving the model")
    notes = []
    if seen:
        notes.append(
            f"{len(seen)} patients were not scored, as the starting model was trained on them. If the list only reuses "
            "their IDs for other people, add --other-patients."
        )
    evaluation = validation.evaluation(method, notes)
    caveat = " ".join(filter(None, [card.caveat, _doubt(evaluation)])) or None
    card = replace(trained.card, scores=evaluation.scores, caveat=caveat)
    extras = report_files(card, evaluation, with_cases=False)
    extras[RECIPE_FILE] = msgspec.json.format(msgspec.json.encode(recipe))
    model = save_model(output, card, trained.networks, extras=extras)
    report = write_report(report_folder, card, evaluation)
    remove_checkpoints(checkpoints)
    return Outcome(model, evaluation, report, str(hardware))


def checkpoint_folder(output: Path, settings: object) -> Path:
    """Beside the output. Runs with other settings, such as more minutes, do not take up each other's work."""
    return (
        output.with_name(f"{output.name}-checkpoints") / hashlib.sha256(msgspec.json.encode(settings)).hexdigest()[:12]
    )


def remove_checkpoints(folder: Path) -> None:
    """Delete what `checkpoint_folder` named, and its parent if no other run is using that."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.parent.is_dir() and not any(folder.parent.iterdir()):
        folder.parent.rmdir()


def describe(
    name: str, recipe: Recipe, cases: Sequence[LabelledCase], start: Model | None, origin: Origin
) -> ModelCard:
    """The card of a model that learns from `cases`. It inherits the licence, credits and patients of `start`."""
    patients = {case.patient for case in cases if case.patient}
    hashes = {case.image_hash for case in cases} | set(map(patient_hash, patients))
    caveats = [origin.caveat, "Its labels were not drawn by a person." if origin.unvalidated else None]
    no_sac = recipe.task == "spine" and not any((case.labels == SAC).any() for case in cases)
    if no_sac:
        caveats.append("No dural sac was outlined in its training cases, so its sac is not to be relied on.")
    trained_on = f"{len(cases)} images" + (f" of {len(patients)} patients" if patients else "")
    if start:
        trained_on += f", starting from {start.card.name!r} ({start.card.trained_on})"
    return ModelCard(
        name=name,
        task=recipe.task,
        segmenter=recipe.segmenter_card(),
        trained_on=trained_on,
        labelled_by=origin.labelled_by,
        licence=origin.licence or (start.card.licence if start else "not stated"),
        starter=origin.unvalidated or no_sac,
        caveat=" ".join(filter(None, caveats)) or None,
        credits=start.card.credits if start else (),
        training_cases=tuple(sorted(hashes.union(start.card.training_cases if start else ()))),
    )


def _doubt(evaluation: Evaluation) -> str | None:
    """What every result of a weak or untested model should say."""
    if not evaluation.scores:
        return "It has not been scored on unseen patients."
    # A few patients are often ranked rightly by luck, and then so is every resample of them.
    for name in evaluation.classifier.classes if evaluation.classifier else ():
        tested = len({each.case.group for each in evaluation.diagnosed if each.case.row.diagnosis == name})
        if tested < FEWEST_OF_A_CLASS:
            return f"Its diagnoses were not shown to beat chance ({name!r} was tested on {tested} {evaluation.unit})."
    for score in evaluation.scores:
        if score.metric == DIAGNOSIS + "AUC" and (score.interval is None or score.interval[0] <= 0.5):
            return f"Its diagnoses were not shown to beat chance (AUC {score.value:.2f}, {score.n} {score.unit})."
    return None
