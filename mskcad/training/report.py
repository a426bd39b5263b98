"""The HTML report and the tables of an evaluation."""

from pathlib import Path

from mskcad.documents.pages import page_bytes
from mskcad.documents.tables import Row, table_bytes
from mskcad.errors import InputRefused
from mskcad.files import atomic_path
from mskcad.models.card import ModelCard, Score
from mskcad.tendon.classify import decide
from mskcad.training import pictures
from mskcad.training.scoring import CaseResult
from mskcad.training.summary import DIAGNOSIS, Evaluation, headline

REPORT, SCORES, CASE_SCORES, LOSSES = "report.html", "scores.csv", "case_scores.csv", "losses.csv"
PICTURED = 8

_TEMPLATE = Path(__file__).with_name("evaluation.html")


def check_report_folder(folder: Path) -> None:
    """Refuse a folder in which the report would replace anything but an earlier one."""
    present = [name for name in (REPORT, SCORES, LOSSES) if (folder / name).exists()]
    if folder.is_file() or (present and not (folder / CASE_SCORES).exists()):
        raise InputRefused(f"The report would replace {folder.joinpath(*present[:1])}. Name another folder.")


def write_report(folder: Path, card: ModelCard, evaluation: Evaluation) -> Path:
    """Write the full report, which names and pictures cases, and return its page."""
    check_report_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rows = [_case_row(result, evaluation) for result in evaluation.results]
    for name, data in {CASE_SCORES: table_bytes(rows), **report_files(card, evaluation, with_cases=True)}.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_bytes(data)
    return folder / REPORT


def report_files(card: ModelCard, evaluation: Evaluation, *, with_cases: bool) -> dict[str, bytes]:
    """The files by name. Without cases they show no patient, and can travel with the model."""
    plots, classes = [], evaluation.classifier.classes if evaluation.classifier else ()
    if evaluation.diagnosed:
        plots = [draw(*evaluation.diagnoses(), classes) for draw in (pictures.roc_plot, pictures.calibration_plot)]
    plots += [pictures.loss_plot(part.capitalize(), runs) for part, runs in evaluation.histories.items() if runs]
    scores = evaluation.scores
    page = page_bytes(
        _TEMPLATE,
        card=card,
        evaluation=evaluation,
        headline=headline(scores),
        tables={
            "Segmentation": [score for score in scores if not score.metric.startswith(DIAGNOSIS)],
            "Diagnosis": [score for score in scores if score.metric.startswith(DIAGNOSIS)],
        },
        classes=classes,
        plots=plots,
        galleries=_galleries(evaluation) if with_cases else None,
    )
    files = {REPORT: page, SCORES: table_bytes(map(score_row, scores))}
    losses = [
        {"network": part, "run": run, "on": on, "step": step, "loss": loss}
        for part, runs in evaluation.histories.items()
        for run, history in runs.items()
        for on, curve in (("training", history.loss), ("held out", history.held_out_loss))
        for step, loss in curve
    ]
    return files | ({LOSSES: table_bytes(losses)} if losses else {})


def score_row(score: Score) -> Row:
    """A score as a table's row."""
    low, high = score.interval or (None, None)
    return {
        "metric": score.metric,
        "value": score.value,
        "low_95": low,
        "high_95": high,
        "n": score.n,
        "unit": score.unit,
        "on": score.on,
    }


def _case_row(result: CaseResult, evaluation: Evaluation) -> Row:
    row = result.case.row
    cells = {"image": str(row.image), "patient": result.case.patient, "fold": result.fold, **result.scores}
    if evaluation.classifier and result.probabilities is not None:
        answer = decide(result.probabilities, evaluation.classifier)
        cells |= {"diagnosis": row.diagnosis, "answer": None if result.evidence is None else answer.label}
        cells |= {f"p({name})": value for name, value in answer.probabilities.items()}
    return cells


def _galleries(evaluation: Evaluation) -> dict[str, list[tuple[CaseResult, str]]]:
    outlined = sorted((result for result in evaluation.results if result.dice >= 0), key=lambda result: result.dice)
    galleries = {"Worst outlines": [(result, f"Dice {result.dice:.2f}") for result in outlined[:PICTURED]]}
    if evaluation.diagnosed:
        chances = [each[true] for true, each in zip(*evaluation.diagnoses(), strict=True)]
        ranked = sorted(zip(chances, evaluation.diagnosed, strict=True), key=lambda pair: pair[0])
        galleries["Worst diagnoses"] = [
            (result, f"{result.case.row.diagnosis}, given {chance:.0%}") for chance, result in ranked[:PICTURED]
        ]
    return galleries
