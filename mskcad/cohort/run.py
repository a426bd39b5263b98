"""Many cases, from the user's inputs to an output folder."""

import errno
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from mskcad.cohort.analysis import new_result
from mskcad.cohort.finding import Case, find_cases
from mskcad.cohort.folder import InTheWay, Ledger, OwnedFolder
from mskcad.cohort.job import Job, Outcome, for_case, run_job, settings_fingerprint, source_text
from mskcad.cohort.output import Results, assign_folders, is_finished
from mskcad.cohort.report import report_bytes
from mskcad.cohort.result import REPORT_FILE, RESULT_FILE, TABLE_FILE, Result
from mskcad.cohort.settings import Settings
from mskcad.cohort.table import results_table
from mskcad.cohort.workers import ClusterWorkers, LocalWorkers, run_on
from mskcad.errors import InputRefused, MskcadError
from mskcad.models.folder import load_model
from mskcad.progress import Progress, portion, silent

CRASHED = "The process working on this case died. It may have run out of memory, or crashed on a damaged file."
_CASES_SHARE = 0.97


def run_cohort(
    inputs: Iterable[Path | str] | Path | str,
    output: Path | str,
    settings: Settings,
    progress: Progress = silent,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Results:
    """Analyse every case that `output` does not already hold, then write the table and the report.

    Cases run in `jobs` worker processes, or on the Dask cluster at `scheduler`. With `jobs=0`, or a single case, they
    run in this process. A bad case becomes a result with a reason; a wrong call raises `MskcadError`.

    >>> results = run_cohort(["scans"], "out", Settings(task="spine"), jobs=2)
    """
    if jobs < 0:
        raise MskcadError(f"The number of jobs cannot be {jobs}.")
    model = load_model(settings.model, settings.task)
    top = OwnedFolder(Path(output).absolute())
    top.check_writable((TABLE_FILE, REPORT_FILE))
    if (earlier := top.ledger()) and TABLE_FILE not in earlier.files:
        raise MskcadError(f"{top.path} is a part of an earlier run's results. Choose another output folder.")
    progress(0, "Finding the cases")
    cases = assign_folders(_find(inputs, settings.task), top.path, settings.task)
    fingerprint = settings_fingerprint(settings, model)
    pending = []
    for case in cases:
        progress(0, "Looking for earlier results")
        if not is_finished(OwnedFolder(top.path / case.name), case, fingerprint):
            pending.append(Job(case, settings, fingerprint))

    def failure(case: Case, reason: str) -> Result:
        return for_case(new_result(settings, model, status="failed", reason=reason), case)

    unsaved: dict[str, Result] = {}
    # A lone case has no others to protect from its crash, and is spared the start of a process.
    outcomes = _outcomes(pending, jobs if len(cases) > 1 else 0, scheduler, portion(progress, 0, _CASES_SHARE))
    with closing(outcomes):
        for done, (job, outcome) in enumerate(outcomes):
            if done == 0:
                # Were this run killed, an earlier one's table and report would pass for its own.
                top.clear()
            outcome = outcome or Outcome("", {RESULT_FILE: failure(job.case, CRASHED).to_json()})
            if trouble := _save(job, outcome, top.path):
                unsaved[job.case.name] = failure(job.case, trouble)

    results = Results(top.path, [case.name for case in cases], unsaved, len(cases) - len(pending))
    report = report_bytes(results, portion(progress, _CASES_SHARE, 1))
    top.replace({TABLE_FILE: results_table(results), REPORT_FILE: report})
    return results


def _find(inputs: Iterable[Path | str] | Path | str, task: str) -> list[Case]:
    paths = [Path(one).absolute() for one in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not paths:
        raise InputRefused("No input was given.")
    if not any(path.exists() for path in paths):
        raise InputRefused(f"{paths[0]} does not exist.")
    cases = find_cases(paths, task)
    if not cases:
        raise InputRefused(f"No images were found in {paths[0]}.")
    return cases


def _outcomes(
    pending: Sequence[Job], jobs: int, scheduler: str | None, progress: Progress
) -> Generator[tuple[Job, Outcome | None], None, None]:
    total = len(pending)
    if total == 0 or (scheduler is None and jobs == 0):
        for done, job in enumerate(pending):
            yield job, run_job(job, progress=portion(progress, done / total, (done + 1) / total))
        return
    done = 0
    workers = ClusterWorkers(scheduler) if scheduler else LocalWorkers(min(jobs, total))
    with closing(run_on(workers, pending, lambda: progress(done / total, f"{done} of {total} cases"))) as ended:
        for pair in ended:
            done += 1
            yield pair


def _save(job: Job, outcome: Outcome, output: Path) -> str | None:
    """Write a case's files, or say why that cannot be done. A full disk stops the run, since no case would fit."""
    folder = OwnedFolder(output / job.case.name)
    if folder.is_whole() and not job.case.source.files[0].path.exists():
        return f"{source_text(job.case)} is no longer there. Its earlier results are kept, but not listed."
    origin = Ledger(
        task=job.settings.task,
        source=source_text(job.case),
        input_fingerprint=outcome.input_fingerprint,
        settings_fingerprint=job.settings_fingerprint,
    )
    try:
        folder.replace(outcome.files, origin)
    except InTheWay as error:
        return str(error)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return f"The results could not be written: {error.strerror}."
    return None
