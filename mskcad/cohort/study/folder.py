"""A study's files. Each is replaced whole, and the line in `CASES.csv` is what makes a case accepted.

Slicer's own process imports this file, so it uses only the standard library and numpy.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from mskcad.datasets.case_list import FEWEST_OF_A_CLASS, CaseRow, read_case_list
from mskcad.documents.tables import Row, write_table
from mskcad.errors import InputRefused, MskcadError
from mskcad.files import atomic_path
from mskcad.images.crops import Crop
from mskcad.images.sources import refusing

FORMAT_VERSION = 1
STUDY_FILE, CASES_FILE, DOUBTS_FILE = "study.json", "CASES.csv", "doubts.json"
SKIPPED_FILE, COMPARISON_FILE = "skipped.csv", "comparison.json"
DIAGNOSES = ("normal", "tendinopathy")
UNREADABLE = -1.0
"""The doubt of a file that is no usable image, which puts it last."""

_OWN_COLUMNS = ("case", "side", "slices", "whole_outline", "image_hash")


@dataclass
class Details:
    """What the user says of a case. `slices` count from 0; with none, the whole image is meant."""

    patient: str = ""
    diagnosis: str = ""
    side: str = ""
    pixel_mm: float | None = None
    slices: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, row: CaseRow) -> "Details":
        slices = [int(number) - 1 for number in re.findall(r"\d+", row.cells.get("slices", ""))]
        patient = row.cells["patient"] if row.patient else ""
        return cls(patient, row.diagnosis or "", row.cells.get("side", "").lower(), row.pixel_mm, slices)


def is_study(path: Path) -> bool:
    return path.name.endswith("-study") and (path / STUDY_FILE).is_file()


class StudyFolder:
    """It lies among its `images`, and names them by relative paths, so the two can move together."""

    def __init__(self, images: Path, task: str) -> None:
        images = Path(os.path.abspath(images))  # noqa: PTH100 (links keep their names)
        self.images, self.task = images.parent if is_study(images) else images, task
        self.path = self.images / f"{task}-study"

    def notes(self) -> dict[str, Any]:
        """The case that was `shown` last, those `decided` on in their order, and the `model` in use."""
        stored = self._read(STUDY_FILE)
        if stored.get("format_version", 0) > FORMAT_VERSION:
            raise InputRefused(f"{self.path} was made by a later release. Update TendonCAD.")
        return {"format_version": FORMAT_VERSION, "shown": None, "decided": [], "model": None} | stored

    def note(self, **changes: Any) -> None:
        self.write(STUDY_FILE, self.notes() | changes)

    def doubts(self) -> dict[str, tuple[float, str]]:
        """By case: how unsure a model was, and that model's fingerprint."""
        return self._read(DOUBTS_FILE)

    def rows(self, name: str = CASES_FILE) -> list[CaseRow]:
        """Read afresh each time, so that what the user changes in a spreadsheet is kept."""
        path = self.path / name
        return read_case_list(path, may_be_empty=True, more_columns=_OWN_COLUMNS) if path.exists() else []

    def accepted(self, name: str = CASES_FILE) -> dict[str, CaseRow]:
        return {row.cells["case"]: row for row in self.rows(name) if row.cells.get("case")}

    def last_row(self, case_id: str) -> CaseRow | None:
        """As the case was accepted, also if it has been skipped since."""
        return self.accepted().get(case_id) or self.accepted(SKIPPED_FILE).get(case_id)

    def decide(self, case_id: str, cells: Row | None) -> None:
        """Accept a case with these cells, or with None skip it."""
        if cells is not None:
            earlier = self.last_row(case_id)
            self._replace_row(CASES_FILE, case_id, {**(earlier.cells if earlier else {}), **cells, "case": case_id})
        elif row := self.accepted().get(case_id):
            self._replace_row(SKIPPED_FILE, case_id, row.cells)
            self._replace_row(CASES_FILE, case_id, None)
        self.note(decided=[*(each for each in self.notes()["decided"] if each != case_id), case_id])

    def drafted(self) -> set[str]:
        """The cases with changes that have not been accepted."""
        return {path.stem for path in (self.path / "drafts").glob("[!.]*.npz")}

    def draft(self, case_id: str) -> tuple[Crop, Details] | None:
        if not (path := self._draft_path(case_id)).exists():
            return None
        with refusing(str(path), "draft"), np.load(path) as stored:
            shape, start = (tuple(stored[name].tolist()) for name in ("shape_kji", "start_kji"))
            return Crop(shape, start, stored["array_kji"]), Details(**json.loads(stored["details"].item()))

    def keep_draft(self, case_id: str, labels: Crop, details: Details) -> None:
        with self.writing("drafts"), atomic_path(self._draft_path(case_id)) as scratch:
            np.savez_compressed(scratch, details=json.dumps(asdict(details)), **labels._asdict())

    def drop_draft(self, case_id: str) -> None:
        with self.writing():
            self._draft_path(case_id).unlink(missing_ok=True)

    def models(self) -> list[Path]:
        """Those trained here, the earliest first."""
        numbered = (path for path in self.path.glob("models/*") if re.fullmatch(r"\w+-model-\d+", path.name))
        return sorted(numbered, key=_number)

    def next_model(self) -> Path:
        number = 1 + max(map(_number, self.models()), default=0)
        return self.path / "models" / f"{self.task}-model-{number}"

    def classes(self) -> tuple[list[str], dict[str, int]]:
        """The diagnoses that a classifier can learn, and how many more patients each of the others needs."""
        patients = defaultdict(set)
        for row in self.rows():
            if row.diagnosis:
                patients[row.diagnosis].add(row.patient or row.image)
        if len(patients) < 2 and set(patients) <= set(DIAGNOSES) and self.task == "tendon":
            patients.update({name: patients[name] for name in DIAGNOSES})
        lacking = {name: FEWEST_OF_A_CLASS - len(each) for name, each in patients.items()}
        ready = [name for name, count in lacking.items() if count <= 0]
        if len(patients) == 1:
            lacking["with another diagnosis"] = FEWEST_OF_A_CLASS
        return ready if len(ready) > 1 else [], {name: count for name, count in lacking.items() if count > 0}

    def write(self, name: str, value: object) -> None:
        with self.writing(), atomic_path(self.path / name) as scratch:
            scratch.write_text(json.dumps(value, indent=1), encoding="ascii")

    @contextmanager
    def writing(self, subfolder: str = "") -> Iterator[Path]:
        """Make a folder of the study, and put a failure to write into words."""
        try:
            for folder in (self.path, self.path / subfolder):
                folder.mkdir(exist_ok=True)
            yield folder
        except OSError as error:
            raise MskcadError(
                f"The study in {self.path} could not be saved: {error.strerror or error}. Check that the folder can be "
                f"written to, and that no other program has {CASES_FILE} open."
            ) from error

    def _replace_row(self, name: str, case_id: str, cells: Row | None) -> None:
        rows: list[Row] = [row.cells for row in self.rows(name)]
        place = next((index for index, row in enumerate(rows) if row.get("case") == case_id), len(rows))
        rows[place : place + 1] = [] if cells is None else [cells]
        rows = [{heading: _as_typed(cell) for heading, cell in row.items()} for row in rows]
        with self.writing():
            write_table(self.path / name, rows, ("image", "mask", "patient"))

    def _read(self, name: str) -> dict[str, Any]:
        path = self.path / name
        with refusing(str(path), "study file"):
            return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def _draft_path(self, case_id: str) -> Path:
        return self.path / "drafts" / f"{case_id}.npz"


def _number(model: Path) -> int:
    return int(model.name.rpartition("-")[2])


def _as_typed(cell: object) -> object:
    """A negative number of the user's stays a number. As text it would be marked as no formula."""
    negative = isinstance(cell, str) and re.fullmatch(r"-\d+([.,]\d+)?", cell)
    return Decimal(str(cell).replace(",", ".")) if negative else cell
