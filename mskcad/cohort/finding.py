"""From what the user points at to a list of named cases."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mskcad.cohort.folder import LEDGER_FILE
from mskcad.cohort.result import CASE_FILES, REPORT_FILE, RESULT_FILE, TABLE_FILE
from mskcad.cohort.study.folder import is_study
from mskcad.datasets.case_list import CASE_LIST_SUFFIXES, read_case_list
from mskcad.errors import InputRefused
from mskcad.images.formats import without_suffixes
from mskcad.images.scanning import Found, scan
from mskcad.images.sources import Source

# Surrogates are bytes that the file system's encoding could not read.
_UNSAFE = r"[\x00-\x1f\x7f/\\\ud800-\udfff]" + (r'|[<>:"|?*]' if os.name == "nt" else "")
_WINDOWS_DEVICE = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
_LONGEST_NAME_BYTES = 100


@dataclass(frozen=True)
class Case:
    """One image. `name` is safe as a folder's name, and no other case of the run has it in any letter case.

    `location` is the file, folder or zip that it came from; inside a zip, the path goes on as if that were a folder.
    """

    name: str
    source: Source
    location: Path
    pixel_mm: float | None = None

    def fingerprint(self) -> str:
        """Changes when the image's bytes or its scale do. It never raises, also for a missing file."""
        return hashlib.sha256(f"{self.source.fingerprint()} {self.pixel_mm}".encode()).hexdigest()


def find_cases(inputs: Iterable[Path | str], task: str) -> list[Case]:
    """The cases in files, folders, zips and case lists, for the task `spine` or `tendon`.

    An input that is missing, damaged or of the wrong kind is still a case, and reading it gives the reason.
    Only a case list that cannot be read raises `InputRefused`. Earlier results are passed over.
    """
    paths = [Path(one) for one in inputs]
    lists = [path for path in paths if path.suffix.lower() in CASE_LIST_SUFFIXES and not path.is_dir()]
    ultrasound = task == "tendon"
    scales: dict[Found, float | None] = dict.fromkeys(
        scan((path for path in paths if path not in lists), ultrasound=ultrasound, ignore=is_our_output)
    )
    for path, row in ((one, row) for one in lists for row in read_case_list(one)):
        for one in scan([row.image], ultrasound=ultrasound, ignore=is_our_output):
            if row.pixel_mm and scales.get(one) not in (None, row.pixel_mm):
                raise InputRefused(f"{path.name}, line {row.line} gives {row.image.name} a second scale.")
            scales[one] = row.pixel_mm or scales.get(one)
    names = _unique_names(list(scales))
    return [Case(name, one.source, one.location, scales[one]) for name, one in zip(names, scales, strict=True)]


def is_our_output(path: Path) -> bool:
    """Whether this is an earlier result or a study's folder, whose pictures are not scans."""
    if path.name in CASE_FILES:
        return any((path.parent / name).exists() for name in (LEDGER_FILE, RESULT_FILE))
    return is_study(path)


def _unique_names(found: list[Found]) -> list[str]:
    """Where names clash, put the parent folders in front, as many as tell them apart; failing that, count."""
    per_zip = Counter(one.source.files[0].path for one in found)
    places = []
    for one in found:
        file = one.source.files[0]
        # The only image of a zip is named after the zip, whatever its folders are called.
        places.append(file.path if file.member is not None and per_zip[file.path] == 1 else one.location)
    names = [_folder_safe(without_suffixes(p.name)) + one.part for p, one in zip(places, found, strict=True)]
    clashes: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        clashes.setdefault(name_key(name), []).append(index)
    for indices in clashes.values():
        for depth in range(max(len(places[index].parents) for index in indices) if len(indices) > 1 else 0):
            folders = [places[i].parents[min(depth, len(places[i].parents) - 1)].name for i in indices]
            if len(set(folders)) > 1:
                for index, folder in zip(indices, folders, strict=True):
                    names[index] = _folder_safe(f"{without_suffixes(folder)}_{names[index]}")
            if len({name_key(names[index]) for index in indices}) == len(indices):
                break
    taken = {TABLE_FILE, REPORT_FILE}
    counts: Counter[str] = Counter()
    for index, name in enumerate(names):
        while name_key(names[index]) in taken:
            counts[name] += 1
            names[index] = f"{name}_{counts[name] + 1}"
        taken.add(name_key(names[index]))
    return names


def _folder_safe(name: str) -> str:
    name = re.sub(_UNSAFE, "_", name).encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").strip(". ") or "case"
    return f"_{name}" if re.fullmatch(_WINDOWS_DEVICE, name) else name


def name_key(name: str) -> str:
    """Windows and macOS take names that differ only in case, or in how an accent is encoded, for one name."""
    return unicodedata.normalize("NFC", name).casefold()
