"""What Slicer's Teach tab can ask of the worker."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.mailbox import Message
from mskcad.cohort.settings import Settings
from mskcad.cohort.study.folder import Details, StudyFolder
from mskcad.cohort.study.index import update_index
from mskcad.cohort.study.labelling import accept_case, open_case, rank_cases
from mskcad.images.crops import Crop
from mskcad.models.folder import load_model
from mskcad.models.sharing import pack_model, unpack_model
from mskcad.progress import Progress

# Long enough for 100 ultrasound images. The rest are ranked while the user works.
_FIRST_RANKING_S = 8


def _study(request: Message, settings: Settings) -> StudyFolder:
    return StudyFolder(Path(request["folder"]), settings.task)


def _open(request: Message, settings: Settings, progress: Progress) -> Message:
    progress(0, "Finding the images")
    study = _study(request, settings)
    names = {case_id: entry.name for case_id, entry in update_index(study).items()}
    # A study that is being taken up again opens where it was left, and need not wait.
    seconds = 0 if study.notes()["shown"] in names else _FIRST_RANKING_S
    return {"names": names, "ranked": seconds > 0 and rank_cases(study, open_analyser(settings), progress, seconds)}


def _rank(request: Message, settings: Settings, progress: Progress) -> bool:
    return rank_cases(_study(request, settings), open_analyser(settings), progress)


def _show(request: Message, settings: Settings, progress: Progress) -> Message:
    return open_case(_study(request, settings), request["case"], open_analyser(settings), progress)


def _accept(request: Message, settings: Settings, progress: Progress) -> None:
    progress(0.5, "Saving")
    labels, details = Crop(*request["labels"]).whole(), Details(**request["details"])
    accept_case(_study(request, settings), request["case"], open_analyser(settings), labels, details)


def _teach(request: Message, settings: Settings, progress: Progress) -> Message:
    started = time.monotonic()  # Importing torch is part of the time allowed.
    progress(0, "Starting PyTorch")
    from mskcad.cohort.study.teaching import teach

    return teach(
        _study(request, settings),
        load_model(settings.model, settings.task),
        minutes=request["minutes"],
        cross_validate=request["cross_validate"],
        device=settings.device,
        started=started,
        progress=progress,
    )


def _pack(request: Message, settings: Settings, _progress: Progress) -> str:
    pack_model(load_model(settings.model, settings.task), Path(request["zip"]))
    return str(request["zip"])


def _unpack(request: Message, settings: Settings, _progress: Progress) -> str:
    return str(unpack_model(Path(request["zip"]), Path(request["into"]), settings.task).folder)


ACTIONS: dict[str, Callable[[Message, Settings, Progress], Any]] = {
    "open": _open,
    "rank": _rank,
    "show": _show,
    "accept": _accept,
    "teach": _teach,
    "pack": _pack,
    "unpack": _unpack,
}
