"""Case lists, as spreadsheets save them: CSV or `.xlsx`."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mskcad.errors import InputRefused
from mskcad.images.limits import PIXEL_RANGE_MM
from mskcad.images.sources import refusing

CASE_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 2**26
MAX_ROWS = 1_100_000
FEWEST_OF_A_CLASS = 5

_COLUMNS = ("image", "mask", "patient", "diagnosis", "pixel_mm", "label")
_OTHER_HEADINGS = {
    **{f"{column}{end}": column for column in ("image", "mask") for end in ("s", "_file", "_path")},
    **dict.fromkeys(("patient_id", "patientid", "patient_no", "patient_number"), "patient"),
    **dict.fromkeys(("pixelmm", "pixel_size_mm", "pixel_spacing_mm"), "pixel_mm"),
}
NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null")
_HEADER_WITHIN_ROWS = 50

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class CaseRow:
    """`patient` and `diagnosis` are in lower case, so that one value typed in two ways is one value.

    `label` is the value to take from a mask that has several. `line` counts from 1, as a spreadsheet does.
    `cells` holds the text of every column as it was typed. Known columns go by their plain names there.
    """

    image: Path
    mask: Path | None = None
    patient: str | None = None
    diagnosis: str | None = None
    pixel_mm: float | None = None
    line: int = 0
    label: int | None = None
    cells: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)


def read_case_list(path: Path, *, may_be_empty: bool = False, more_columns: Sequence[str] = ()) -> list[CaseRow]:
    """The rows, with paths made absolute. Whether the files exist is left to whoever reads them.

    `more_columns` are those that the caller will look up in a row's `cells`.
    """
    with refusing(path.name, "case list"):
        if path.stat().st_size > MAX_BYTES:
            raise InputRefused(f"{path.name} is too large for a case list: the limit is {MAX_BYTES >> 20} MiB.")
        if path.suffix.lower() in (".xls", ".ods"):
            raise InputRefused(f"{path.name} cannot be read in this format. Save it as .xlsx or as 'CSV UTF-8'.")
        is_workbook = zipfile.is_zipfile(path)
        found = [list(_possible_headers(table)) for table in (_sheets(path) if is_workbook else _delimited(path))]
        if is_workbook and sum(map(bool, found)) > 1:
            raise InputRefused(f"{path.name} has several sheets with an 'image' column. Save one as its own file.")
        if headers := list(chain(*found)):
            # A title such as "Images" names fewer columns than the header does. A wrong delimiter gives fewer cells.
            header, rows = max(headers, key=lambda one: (len({*map(_heading, one[0])} & {*_COLUMNS}), len(one[0])))
            cases = _one_spelling(_cases(header, rows, path, (*_COLUMNS, *more_columns)))
            if not (cases or may_be_empty):
                raise InputRefused(f"{path.name} lists no cases.")
            return cases
    raise InputRefused(f"{path.name} has no 'image' column. Its header row can name: {', '.join(_COLUMNS)}.")


def _possible_headers(table: Iterator[_Row]) -> Iterator[tuple[list[str], Iterator[_Row]]]:
    """Each of the first rows that names an `image` column, with the rows below it."""
    top = list(islice(table, _HEADER_WITHIN_ROWS))
    for index, (_, cells) in enumerate(top):
        if "image" in map(_heading, cells):
            yield cells, chain(top[index + 1 :], table)


def _delimited(path: Path) -> Iterator[Iterator[_Row]]:
    """The file read with each delimiter in turn."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputRefused(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None

    def rows(delimiter: str) -> Iterator[_Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]

    return (rows(delimiter) for delimiter in ",;\t|" if delimiter == "," or delimiter in text)


def _sheets(path: Path) -> Iterator[Iterator[_Row]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > 8 * MAX_BYTES:
            raise InputRefused(f"{path.name} is too large for a case list: it unpacks to over {MAX_BYTES >> 17} MiB.")
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    return map(_sheet_rows, book.worksheets)


def _sheet_rows(sheet: Any) -> Iterator[_Row]:
    """A cell that is merged down several rows, such as one patient's, counts for each of them."""
    from openpyxl.utils import column_index_from_string

    # Read-only sheets do not list their merged cells, and other sheets take memory for every empty cell.
    with sheet._get_source() as xml:
        merges = re.findall(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"', xml.read())
    last_lines: dict[int, dict[int, int]] = {}
    for letters, first, last in merges:
        last_lines.setdefault(int(first), {})[column_index_from_string(letters.decode()) - 1] = int(last)
    merged: dict[int, tuple[int, str]] = {}
    sheet.reset_dimensions()
    for line, values in enumerate(islice(sheet.iter_rows(values_only=True), MAX_ROWS), start=1):
        cells = {column: "" if value is None else str(value).strip() for column, value in enumerate(values)}
        merged |= {column: (last, cells.get(column, "")) for column, last in last_lines.get(line, {}).items()}
        if any(cells.values()):
            cells |= {column: text for column, (last, text) in merged.items() if line <= last}
        yield line, [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _heading(cell: str) -> str:
    words = "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).casefold()))
    return _OTHER_HEADINGS.get(words, words)


def _cases(header: list[str], rows: Iterable[_Row], path: Path, known: Sequence[str]) -> list[CaseRow]:
    headings = [_heading(cell) for cell in header]
    keys = [
        heading
        if heading in known
        else cell
        if cell and header.count(cell) == 1
        else f"{cell} (column {number})".strip()
        for number, (cell, heading) in enumerate(zip(header, headings, strict=True), start=1)
    ]
    if twice := [column for column in known if headings.count(column) > 1]:
        raise InputRefused(f"{path.name} has more than one '{twice[0]}' column.")
    cases = []
    for line, cells in rows:
        if not any(cells) or [_heading(cell) for cell in cells] == headings:
            continue
        place = f"{path.name}, line {line}"
        if any(cells[len(headings) :]) and not path.suffix.lower().startswith(".xls"):
            raise InputRefused(f"{place} has more cells than the header. Put quotes around a value with a comma in it.")
        row = {key: cell for key, cell in zip(headings, cells, strict=False) if cell.casefold() not in NO_VALUE}
        if "image" not in row:
            if any(column in row for column in _COLUMNS):
                raise InputRefused(f"{place} names no image.")
            continue
        cases.append(
            CaseRow(
                image=_path(row["image"], path, place),
                mask=_path(row["mask"], path, place) if "mask" in row else None,
                patient=_normalised(row.get("patient")),
                diagnosis=_normalised(row.get("diagnosis")),
                pixel_mm=_number(row, "pixel_mm", PIXEL_RANGE_MM, place),
                line=line,
                label=None if (label := _number(row, "label", (1, 65535), place)) is None else round(label),
                cells=dict(zip(keys, cells, strict=False)),
            )
        )
    return cases


def _one_spelling(cases: list[CaseRow]) -> list[CaseRow]:
    """A spreadsheet saves the patient 007 as 7. Taken for two people, one could be both learnt from and tested on."""
    numbers = sorted({case.patient for case in cases if case.patient and case.patient.isdigit()}, key=len)
    longest = {number.lstrip("0"): number for number in numbers}
    spellings: dict[str | None, str] = {number: longest[number.lstrip("0")] for number in numbers}
    return [replace(case, patient=spellings[case.patient]) if case.patient in spellings else case for case in cases]


def _path(text: str, case_list: Path, place: str) -> Path:
    if re.search(r"[\x00-\x1f]", text):
        raise InputRefused(f"{place}: {text[:60]!r} is not a path. Is a quote left open?")
    # Windows' "Copy as path" adds quotes.
    return case_list.absolute().parent / text.strip('"').replace("\\", "/")


def _normalised(text: str | None) -> str | None:
    if text is None:
        return None
    # pandas writes 7 as 7.0 in a column with an empty cell.
    return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(unicodedata.normalize("NFKC", text).casefold().split()))


def _number(row: dict[str, str], column: str, limits: tuple[float, float], place: str) -> float | None:
    """A comma is a decimal comma: no value here reaches a thousand."""
    if column not in row:
        return None
    try:
        value = float(unicodedata.normalize("NFKC", row[column]).removeprefix("'").removesuffix("mm").replace(",", "."))
    except ValueError:
        value = float("nan")
    if not limits[0] <= value <= limits[1]:
        raise InputRefused(
            f"{place}: {column} is {row[column]!r}, but must be a number from {limits[0]} to {limits[1]}."
        )
    return value
