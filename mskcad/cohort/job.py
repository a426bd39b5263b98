"""One case from its input to the bytes of its files. This runs in a worker, which never touches the output folder."""

import hashlib
import logging
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from mskcad import __version__
from mskcad.cohort.analysis import Analysis, AnyAnalyser, new_result, open_analyser
from mskcad.cohort.finding import Case
from mskcad.cohort.result import OVERVIEW_FILE, RESULT_FILE, Result
from mskcad.cohort.settings import Settings
from mskcad.errors import Cancelled, InputRefused, InputUnreadable, ModelError
from mskcad.models.folder import Model
from mskcad.progress import Progress, portion, silent

NO_DICOM_RESULTS = "no_dicom_results"

logger = logging.getLogger(__name__)
_ready: dict[object, AnyAnalyser] = {}


@dataclass(frozen=True)
class Job:
    case: Case
    settings: Settings
    settings_fingerprint: str


@dataclass(frozen=True)
class Outcome:
    """`files` maps names to contents, with `result.json` last."""

    input_fingerprint: str
    files: dict[str, bytes]


def settings_fingerprint(settings: Settings, model: Model) -> str:
    """A hash of all that shapes a result besides its input. Where the model lies and what runs it are left out."""
    shaping = (__version__, model.fingerprint, structs.replace(settings, model=None, device="auto"))
    return hashlib.sha256(msgspec.json.encode(shaping, order="sorted")).hexdigest()


def run_job(job: Job, threads: int | None = None, progress: Progress = silent) -> Outcome:
    """Trouble with the case becomes its result. Trouble with the model or device, which all cases share, is raised."""
    analyser = _ready_analyser(job, threads)
    # Taken before reading, so that a file that changes meanwhile is done again by the next run.
    input_fingerprint = job.case.fingerprint()
    files: dict[str, bytes] = {}
    try:
        result, files = _analyse(analyser, job.case, progress)
    except Cancelled:
        raise
    except InputRefused as refusal:
        result = new_result(job.settings, analyser.model, status="refused", reason=_printable(str(refusal)))
        if isinstance(refusal, InputUnreadable):
            input_fingerprint = ""  # It matches no input, so the next run tries again.
    except Exception as error:
        logger.debug("%s failed", job.case.name, exc_info=True)
        result = new_result(job.settings, analyser.model, status="failed", reason=_explain(error))
    return Outcome(input_fingerprint, files | {RESULT_FILE: for_case(result, job.case).to_json()})


def for_case(result: Result, case: Case) -> Result:
    """The result with the case's name and origin."""
    return structs.replace(result, case=case.name, source=source_text(case))


def source_text(case: Case) -> str:
    """Where a case came from."""
    return _printable(str(case.location))


def _ready_analyser(job: Job, threads: int | None) -> AnyAnalyser:
    """Checking a model's files takes longer than many a case, so a worker does it once."""
    key = (job.settings_fingerprint, job.settings.model, job.settings.device, threads)
    if (analyser := _ready.get(key)) is None:
        analyser = open_analyser(job.settings, threads=threads)
        if settings_fingerprint(job.settings, analyser.model) != job.settings_fingerprint:
            raise ModelError(
                f"A worker has another model in {analyser.model.folder}, or another release of mskcad "
                f"({__version__}), than this run started with."
            )
        logger.info("The network runs on %s.", analyser.device)
        _ready.clear()
        _ready[key] = analyser
    return analyser


def _analyse(analyser: AnyAnalyser, case: Case, progress: Progress) -> tuple[Result, dict[str, bytes]]:
    progress(0, "Reading")
    image = analyser.read(case)
    analysis = analyser.analyse(image, portion(progress, 0.2, 0.9))
    progress(0.9, "Writing")
    with tempfile.TemporaryDirectory(prefix="mskcad-") as scratch:
        folder = Path(scratch)
        analyser.write_labels(image, analysis, folder)
        analyser.draw(image, analysis).save(folder / OVERVIEW_FILE, compress_level=1)
        result = _with_dicom(analysis, case, folder) if analyser.settings.dicom else analysis.result
        return result, {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def _with_dicom(analysis: Analysis[Any], case: Case, folder: Path) -> Result:
    """Write the DICOM objects. If that cannot be done, the other results are still good, and gain a flag."""
    from mskcad.cohort.dicom_export import export_dicom

    result = analysis.result
    labels = analysis.labels.array_kji if result.task == "spine" else analysis.labels
    try:
        if export_dicom(case.source, labels, result, folder):
            return result
        why = "The input is not DICOM."
    except InputRefused as refusal:
        why = _printable(str(refusal))
    meanings = result.flag_meanings | {NO_DICOM_RESULTS: f"No DICOM results were written. {why}"}
    return structs.replace(result, flags=tuple(meanings), flag_meanings=meanings)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this case."
    if isinstance(error, OSError) and error.strerror:
        return f"A file could not be read or written: {error.strerror}."
    return _printable(f"An unexpected error, which is worth reporting: {type(error).__name__}: {error}")


def _printable(text: str) -> str:
    """A file's name may hold codes that steer a terminal, or bytes outside its encoding, which JSON cannot carry."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)
