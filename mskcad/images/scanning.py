"""Finding the images among files, folders and zips."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mskcad.errors import InputRefused
from mskcad.images.formats import Format, has_image_suffix, has_picture_suffix, known_format
from mskcad.images.sources import InputFile, Opener, Source, refusing

if TYPE_CHECKING:
    from mskcad.images.dicom_slices import Slice

_SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information")


@dataclass(frozen=True)
class Found:
    """An image, and the file, folder or zip that it is named after. `part` tells apart the stacks of one folder."""

    source: Source
    location: Path
    part: str = ""


def scan(paths: Iterable[Path], *, ultrasound: bool, ignore: Callable[[Path], bool] = lambda _: False) -> list[Found]:
    """Every image under `paths`, with those that cannot be read; a path that gives none is listed as such too.

    Slices are gathered into stacks unless `ultrasound` is set. Scouts, reports and stray files are passed over.
    """
    found: list[Found] = []
    slices: list[Slice] = []
    with Opener() as opener:
        for path in dict.fromkeys(Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100 (links keep their names)
            search = _Search(opener, ultrasound, ignore)
            search.visit(path.parent if path.name.upper() == "DICOMDIR" else path)
            found += search.images()
            slices += _by_copy(search.slices)
    found += _stacks(slices) if slices else []
    return sorted(dict.fromkeys(found), key=lambda one: one.location)


class _Search:
    """What lies under one path."""

    def __init__(self, opener: Opener, ultrasound: bool, ignore: Callable[[Path], bool]) -> None:
        self.slices: list[Slice] = []
        self._opener, self._ultrasound, self._ignore = opener, ultrasound, ignore
        self._found: list[Found] = []
        self._pictures: list[Found] = []
        self._wrong_series: dict[tuple[str, Path, str], list[InputFile]] = defaultdict(list)

    def visit(self, path: Path) -> None:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on names that are too long)
            for file in self._walk(path, set()):
                self._visit_file(InputFile(file), named=False)
        else:
            self._visit_file(InputFile(path), named=True)
        # One refusal for a series, not one for each of its slices.
        for (_, _, fault), files in self._wrong_series.items():
            location = _common_location(files)
            self._found.append(Found(Source((files[0],), problem=location.name + fault), location))
        if not (self._found or self._pictures or self.slices):
            self._refuse(InputFile(path), f"{path.name} holds no image to work on. Scouts and reports are not used.")

    def images(self) -> list[Found]:
        """Pictures and videos that come with DICOM slices are a viewer's previews and icons."""
        return self._found + ([] if self.slices else self._pictures)

    def _walk(self, folder: Path, visited: set[Path]) -> Iterator[Path]:
        if (real := folder.resolve()) in visited:
            return
        visited.add(real)
        try:
            with refusing(folder.name):
                entries = sorted((entry, entry.is_dir(), entry.is_file()) for entry in folder.iterdir())
        except InputRefused as refusal:
            self._refuse(InputFile(folder), str(refusal))
            return
        for entry, is_folder, is_file in entries:
            if _is_hidden(entry.name) or self._ignore(entry):
                continue
            if is_folder:
                yield from self._walk(entry, visited)
            elif is_file or (entry.is_symlink() and not entry.exists()):
                yield entry

    def _visit_file(self, file: InputFile, *, named: bool) -> None:
        expected = named or has_image_suffix(file.location)
        try:
            kind = known_format(file, self._opener)
            # Office documents are zips too.
            if kind is Format.ZIP and not expected:
                return
            expected = True
            with refusing(file.name, kind.value):
                self._visit_image(file, kind)
        except InputRefused as refusal:
            if expected:
                self._refuse(file, str(refusal))
        except MemoryError:
            self._refuse(file, f"{file.name} is damaged: its header asks for more memory than there is.")

    def _visit_image(self, file: InputFile, kind: Format) -> None:
        if kind is Format.ZIP:
            if file.member is not None:
                raise InputRefused(f"{file.name} is a zip inside a zip. Unpack {file.path.name} first.")
            for member in self._opener.members(file.path):
                if not any(map(_is_hidden, member.location.relative_to(file.path).parts)):
                    self._visit_file(member, named=False)
        elif kind is Format.DICOM:
            self._visit_dicom(file)
        else:
            (self._pictures if kind is Format.PICTURE else self._found).append(Found(Source((file,)), file.location))

    def _visit_dicom(self, file: InputFile) -> None:
        from mskcad.images import dicom_files, dicom_slices, dicom_ultrasound

        header = dicom_files.read_header(file, self._opener)
        if dicom_slices.is_paperwork(header) or dicom_slices.is_scout(header):
            return
        try:
            if "Rows" not in header:
                raise InputRefused(f"{file.name} is a damaged or cut-off {Format.DICOM.value}.")
            if self._ultrasound:
                dicom_ultrasound.check_is_ultrasound(header, file.name)
                self._found.append(Found(Source((file,)), file.location))
            elif not dicom_slices.is_screen_capture(header):
                self.slices += dicom_slices.slices_of(header, file)
        except InputRefused as refusal:
            fault = str(refusal).removeprefix(file.name)
            self._wrong_series[str(header.get("SeriesInstanceUID")), file.location.parent, fault].append(file)

    def _refuse(self, file: InputFile, problem: str) -> None:
        found = Found(Source((file,), problem=problem), file.location)
        (self._pictures if has_picture_suffix(file.location) else self._found).append(found)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def _by_copy(slices: "list[Slice]") -> "list[Slice]":
    """Make each copy of a series a series of its own, yet keep one whole that a disc spreads over sibling folders."""
    folders: dict[tuple[str, Path], list[Slice]] = defaultdict(list)
    for one in slices:
        folders[one.series, one.file.location.parent].append(one)
    copies: dict[tuple[str, Path], tuple[Path, set[int]]] = {}
    renamed = []
    for (series, folder), members in folders.items():
        numbers, is_zip = {one.instance_number for one in members}, folder == members[0].file.path
        siblings = series, folder if is_zip else folder.parent
        if siblings not in copies or numbers & copies[siblings][1]:
            copies[siblings] = folder, set()
        copies[siblings][1].update(numbers)
        renamed += [replace(one, series=f"{series} {copies[siblings][0]}") for one in members]
    return renamed


def _stacks(slices: "list[Slice]") -> list[Found]:
    from mskcad.images.dicom_stacks import find_stacks

    stacks = find_stacks(slices)
    locations = [_common_location(one.file for one in stack) for stack in stacks]
    in_series = Counter((location, stack[0].series) for location, stack in zip(locations, stacks, strict=True))
    in_location = Counter(location for location, _ in in_series)
    seen: Counter[tuple[Path, str]] = Counter()
    found = []
    for location, stack in zip(locations, stacks, strict=True):
        key = location, stack[0].series
        seen[key] += 1
        # Numbers only: a series' description is free text, and may name the patient.
        part = f"_series{stack[0].series_number or 0}" if in_location[location] > 1 else ""
        part += f"_stack{seen[key]}" if in_series[key] > 1 else ""
        found.append(Found(Source(tuple(s.file for s in stack), tuple(s.frame for s in stack)), location, part))
    return found


def _common_location(files: Iterable[InputFile]) -> Path:
    return Path(os.path.commonpath([file.location for file in files]))
