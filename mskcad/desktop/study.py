"""A study in Slicer: which case is on show, and what can be done next. It needs no panel."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mskcad.cohort.mailbox import Message
from mskcad.cohort.study.folder import DIAGNOSES, UNREADABLE, StudyFolder
from mskcad.desktop import packages, worker_process
from mskcad.desktop.job import Job
from mskcad.desktop.logic import ModuleLogic, PathLike, absolute
from mskcad.desktop.segments import STARTER
from mskcad.desktop.study_case import StudyCase
from mskcad.errors import InputRefused

_CHANGED = "accepted, then changed"


class Study:
    """Methods that start with `start` return a running `Job`, as the logic's do.

    >>> study = Study(TendonCADLogic(), "shoulders")
    >>> study.startOpening().wait()
    >>> case = study.startShowing(study.first()).wait()
    """

    def __init__(
        self, logic: ModuleLogic, folder: PathLike, *, model: PathLike | None = None, device: str = "auto"
    ) -> None:
        """`model` is used unless the study remembers one."""
        if not folder:
            raise InputRefused("Choose a folder of images.")
        self.logic, self.device = logic, device
        self.folder = StudyFolder(Path(absolute(folder)), logic.task)
        self.names: dict[str, str] = {}
        self.case: StudyCase | None = None
        self.onCaseLost: Callable[[], None] = lambda: None
        self.ranking: Job | None = None
        remembered = self.folder.notes()["model"]
        if remembered and (self.folder.path / remembered).is_dir():
            self.model = str(self.folder.path / remembered)
        else:
            self.model = STARTER if remembered == STARTER else absolute(model)

    @property
    def shown(self) -> str | None:
        """The case that was asked for last, even if it could not be read."""
        shown: str | None = self.folder.notes()["shown"]
        return shown if shown in self.names else None

    def order(self) -> list[str]:
        """The cases that were accepted or skipped, in that order, and then the others, the most doubtful first."""
        doubts = self.folder.doubts()
        decided = [each for each in self._decided() if each in self.names]
        waiting = self.names.keys() - set(decided)
        return decided + sorted(waiting, key=lambda each: (-doubts.get(each, [0])[0], self.names[each]))

    def states(self) -> dict[str, str]:
        """In a word or two, what has become of each case; "" if nothing has."""
        unreadable = {each for each, (doubt, _) in self.folder.doubts().items() if doubt == UNREADABLE}
        states = dict.fromkeys(self.names, "") | dict.fromkeys(unreadable, "unreadable")
        states |= dict.fromkeys(self._decided(), "skipped") | dict.fromkeys(self.folder.accepted(), "accepted")
        for each in self.folder.drafted() & self.names.keys():
            states[each] = _CHANGED if states[each] == "accepted" else states[each] or "begun"
        return {each: states[each] for each in self.names}

    def first(self) -> str:
        """Where the study was left."""
        return self.shown or self.waiting() or self.order()[0]

    def waiting(self) -> str | None:
        """The most doubtful case that is neither accepted nor skipped."""
        states = self.states()
        return next((each for each in self.order() if states[each] in ("", "begun")), None)

    def neighbour(self, step: int) -> str | None:
        order = self.order()
        index = order.index(self.shown) + step if self.shown else 0
        return order[index] if 0 <= index < len(order) else None

    def progress(self) -> str:
        """Such as "23 of 100, 7 tendinopathy"."""
        states, accepted = Counter(self.states().values()), self.folder.accepted()
        diagnoses = Counter(row.diagnosis for each, row in accepted.items() if each in self.names)
        parts = [f"{diagnoses.total()} of {len(self.names) - states['unreadable']}"]
        parts += [f"{count} {name}" for name, count in diagnoses.items() if name not in (None, DIAGNOSES[0])]
        others = [f"{states[name]} {name}" for name in ("skipped", "unreadable", _CHANGED) if states[name]]
        return ", ".join(parts) + (f" ({'; '.join(others)})" if others else "")

    def changedSinceAccepted(self) -> list[str]:
        """The names of the cases on which training would not see the latest changes."""
        if self.case is not None:
            self.case.keep()
        return [self.names[each] for each, state in self.states().items() if state == _CHANGED]

    def classifierNeeds(self) -> str:
        """Whether training will make a classifier, and how many more patients that takes."""
        ready, lacking = self.folder.classes()
        more = " and ".join(f"{count} more {name}" for name, count in lacking.items())
        if ready:
            left_out = f" Other diagnoses are left out until they have enough patients: {more}." if more else ""
            return f"The classifier will learn {' and '.join(ready)}.{left_out}"
        return f"A classifier needs more patients: {more}." if more else ""

    def useModel(self, model: PathLike | None) -> None:
        """Let this model make the proposals, and be the one that the next must beat. None is the starter."""
        self.model = absolute(model)
        inside = self.model and Path(self.model).is_relative_to(self.folder.path)
        self.folder.note(model=Path(self.model).relative_to(self.folder.path).as_posix() if inside else self.model)
        self._rank()

    def startOpening(self) -> Job:
        def finish(reply: Message) -> None:
            # A case whose image has gone is listed too, so that it can be skipped.
            gone = {each: f"{row.image.name}, which is gone" for each, row in self.folder.accepted().items()}
            self.names = gone | reply["names"]
            if not reply["ranked"]:
                self._rank()

        return self._start("open", finish)

    def startShowing(self, caseId: str) -> Job:
        """Put a case in the scene, in place of the last. Its result is the `StudyCase`."""
        self.putAway()
        self.folder.note(shown=caseId)

        def finish(reply: Message) -> StudyCase:
            self.putAway()
            self.case = StudyCase(self.logic, self.folder, caseId, reply, self.model, self._onCaseLost)
            return self.case

        return self._start("show", finish, usesScene=True, case=caseId)

    def startAccepting(self) -> Job:
        """Save the case on show for training, with its `details`."""
        if (case := self.case) is None:
            raise InputRefused("No case is on show.")
        case.checkSegments()
        state = case.keep()

        def finish(_reply: None) -> None:
            case.settle(state)

        return self._start("accept", finish, case=case.id, labels=case.labels(), details=asdict(case.details))

    def skip(self) -> None:
        """Leave the case out of training, also if it was accepted. Its outline is kept."""
        if (caseId := self.shown) is None:
            return
        if self.case is not None:
            self.case.keep()
        self.folder.decide(caseId, None)

    def startTraining(self, minutes: float, *, crossValidate: bool = False) -> Job:
        """Train the next model, and use it if it is better. The result is the comparison, with the `model` folder."""
        if not self.folder.rows():
            raise InputRefused("Accept some cases first.")
        self._stopRanking()
        packages.ensure_training()
        against = self.model

        def finish(comparison: Message) -> Message:
            worker_process.stop_idle()  # It holds a gigabyte or two.
            switched = comparison["better"] and self.model == against
            self.useModel(comparison["model"] if switched else self.model)
            return comparison | {"switched": switched}

        return self._start("teach", finish, minutes=float(minutes), cross_validate=crossValidate)

    def putAway(self) -> None:
        """Take the case out of the scene. If its changes cannot be saved it stays, and this raises."""
        if self.case is not None:
            self.case.close()
            self.case = None

    def close(self) -> None:
        self.putAway()
        self._stopRanking()

    def _decided(self) -> list[str]:
        return list(dict.fromkeys([*self.folder.notes()["decided"], *self.folder.accepted()]))

    def _onCaseLost(self) -> None:
        self.case = None
        self.onCaseLost()

    def _rank(self) -> None:
        self._stopRanking()
        self.ranking = self._start("rank", bool)

    def _stopRanking(self) -> None:
        if self.ranking is not None:
            self.ranking.cancel()

    def _start(self, action: str, finish: Callable[[Any], Any], *, usesScene: bool = False, **content: Any) -> Job:
        settings = {"model": self.model, "device": self.device}
        folder = str(self.folder.images)
        return self.logic.start(action, finish, settings=settings, usesScene=usesScene, folder=folder, **content)
