"""A run's output folder: which case goes where, which are finished, and their results."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import overload

import msgspec

from mskcad.cohort.finding import Case, name_key
from mskcad.cohort.folder import OwnedFolder
from mskcad.cohort.job import source_text
from mskcad.cohort.result import CASE_FILES, RESULT_FILE, Result


class Results(Sequence[Result]):
    """A run's results, in the order of its inputs. Each is read when asked for, so any number fit in memory."""

    def __init__(self, output: Path, names: Sequence[str], unsaved: dict[str, Result], skipped: int) -> None:
        self.output = output
        self.skipped = skipped
        """How many were finished by an earlier run."""
        self._names = names
        self._unsaved = unsaved

    @property
    def left_out(self) -> int:
        """How many other cases the output folder holds, from earlier runs."""
        return len({path.parent.name for path in self.output.glob(f"*/{RESULT_FILE}")} - set(self._names))

    def __len__(self) -> int:
        return len(self._names)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        name = self._names[index]
        return self._unsaved.get(name) or _read_result(self.output / name)


def assign_folders(cases: Sequence[Case], output: Path, task: str) -> list[Case]:
    """Rename each case whose folder holds another case's results, somebody else's files in our way, or its input."""
    taken = {name_key(case.name) for case in cases}
    assigned = []
    for case in cases:
        numbered = (f"{case.name}_{number}" for number in count(2))
        name = case.name
        while not _suits(OwnedFolder(output / name), case, task):
            name = next(each for each in numbered if name_key(each) not in taken)
        taken.add(name_key(name))
        assigned.append(replace(case, name=name))
    return assigned


def is_finished(folder: OwnedFolder, case: Case, settings_fingerprint: str) -> bool:
    """Whether an earlier run left a whole result for this input, model and settings. A failure is tried again."""
    ledger = folder.ledger()
    if ledger is None or ledger.settings_fingerprint != settings_fingerprint or not folder.is_whole():
        return False
    try:
        status = _read_result(folder.path).status
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
        return False
    return status != "failed" and ledger.input_fingerprint == case.fingerprint()


def _suits(folder: OwnedFolder, case: Case, task: str) -> bool:
    ledger = folder.ledger()
    if ledger is None:
        return folder.has_room_for(CASE_FILES) and not case.location.resolve().is_relative_to(folder.path.resolve())
    # The same place with other contents is a changed input; the same contents elsewhere, a moved one.
    same_input = ledger.source == source_text(case) or ledger.input_fingerprint == case.fingerprint()
    return same_input and ledger.task == task


def _read_result(folder: Path) -> Result:
    return Result.from_json((folder / RESULT_FILE).read_bytes())
