"""Loading a list of labelled cases, with all of its problems reported at once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mskcad.datasets.case_list import CaseRow
from mskcad.datasets.labelled import LabelledCase, load_case
from mskcad.errors import InputRefused
from mskcad.models.card import Preprocessing, Task
from mskcad.progress import Progress, silent
from mskcad.tendon.classify import UNSURE

_NEGATIVE = re.compile(r"(normal|healthy|benign|negative|control|intact|absent|no|non|not|none|false|0)(\b|_)")


def load_cases(
    rows: Sequence[CaseRow],
    task: Task,
    preprocessing: Preprocessing,
    *,
    empty_masks: bool = False,
    fewest_of_a_class: int = 0,
    progress: Progress = silent,
) -> list[LabelledCase]:
    """Read every case, or raise one `InputRefused` that lists everything that is wrong."""
    cases, problems = [], []
    for done, row in enumerate(rows):
        progress(done / len(rows), "Checking the cases")
        found = list(_missing_files(row))
        if not found:
            try:
                cases.append(load_case(row, task, preprocessing))
                if not (empty_masks or cases[-1].labels.any()):
                    found.append("The mask is empty." + (f" No pixel has the label {row.label}." if row.label else ""))
            except InputRefused as error:
                found.append(str(error))
        problems += [f"{_place(row)}: {problem}" for problem in found]
    problems += [*_unknown_patients(cases), *_duplicates(cases)]
    if fewest_of_a_class:
        loaded = {case.row: case.group for case in cases}
        problems += _class_problems(
            [replace(row, patient=loaded.get(row, row.patient)) for row in rows], fewest_of_a_class
        )
    if problems:
        count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise InputRefused(f"The cases have {count}:\n" + "\n".join(f"- {problem}" for problem in problems))
    return cases


def class_names(cases: Sequence[LabelledCase]) -> tuple[str, ...]:
    """The diagnoses, the negative one first: that named "normal" or the like, or else the commonest."""
    counts = Counter(case.row.diagnosis for case in cases if case.row.diagnosis)
    return tuple(sorted(counts, key=lambda name: (not _NEGATIVE.match(name), -counts[name], name)))


def _place(row: CaseRow) -> str:
    return f"line {row.line}" if row.line else row.image.name


def _places(rows: Sequence[CaseRow]) -> str:
    return ", ".join(map(_place, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")


def _missing_files(row: CaseRow) -> Iterator[str]:
    for kind, path in (("image", row.image), ("mask", row.mask)):
        if path is None:
            yield "No mask is named."
        elif not path.exists():
            yield f"The {kind} {path} does not exist."


def _unknown_patients(cases: Sequence[LabelledCase]) -> Iterator[str]:
    unknown = [case.row for case in cases if case.patient is None]
    if 0 < len(unknown) < len(cases):
        yield f"{_places(unknown)}: The patient is unknown, while others are known. Fill in the `patient` column."


def _duplicates(cases: Sequence[LabelledCase]) -> Iterator[str]:
    copies = defaultdict(list)
    for case in cases:
        copies[case.image_hash].append(case)
    for same in copies.values():
        places = _places([case.row for case in same])
        if len({case.patient for case in same if case.patient}) > 1:
            yield f"{places}: The same image is listed under different patients."
        elif len({case.row.diagnosis for case in same if case.row.diagnosis}) > 1:
            yield f"{places}: The same image has different diagnoses."


def _class_problems(rows: Sequence[CaseRow], fewest: int) -> Iterator[str]:
    classes = defaultdict(list)
    for row in rows:
        if row.diagnosis:
            classes[row.diagnosis].append(row)
    if len(classes) == 1:
        yield f"Every diagnosis is {next(iter(classes))!r}. Add another class, or remove the `diagnosis` column."
    for name, members in classes.items():
        patients = len({row.patient or row.image for row in members})
        if name == UNSURE:
            yield f"{_places(members)}: {UNSURE!r} is the model's own answer, not a class. Leave those cells empty."
        elif patients < fewest:
            yield f"{_places(members)}: The diagnosis {name!r} has {patients} of the {fewest} patients that it needs."
