"""Case lists, as spreadsheets save them: CSV or `.xlsx`."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mskcad.errors import InputRefused
from mskcad.images.limits import PIXEL_RANGE_MM
from mskcad.images.sources import refusing

CASE_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 2**26
MAX_ROWS = 1_100_000

_COLUMNS = ("image", "mask", "patient", "diagnosis", "pixel_mm", "label")
_OTHER_HEADINGS = {"patient_id": "patient", "patientid": "patient", "images": "image", "masks": "mask"}
_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null")
_HEADER_WITHIN_ROWS = 50

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class CaseRow:
    """`patient` and `diagnosis` are in lower case, so that one value typed in two ways is one value.

    `label` is the value to take from a mask that has several. `line` counts from 1, as a spreadsheet does.
    """

    image: Path
    mask: Path | None = None
    patient: str | None = None
    diagnosis: str | None = None
    pixel_mm: float | None = None
    line: int = 0
    label: int | None = None


def read_case_list(path: Path) -> list[CaseRow]:
    """The rows, with paths made absolute. Whether the files exist is left to whoever reads them."""
    with refusing(path.name, "case list"):
        if path.stat().st_size > MAX_BYTES:
            raise InputRefused(f"{path.name} is too large for a case list: the limit is {MAX_BYTES >> 20} MiB.")
        if path.suffix.lower() in (".xls", ".ods"):
            raise InputRefused(f"{path.name} cannot be read in this format. Save it as .xlsx or as 'CSV UTF-8'.")
        for table in _sheets(path) if zipfile.is_zipfile(path) else _delimited(path):
            rows = ((line, [cell.strip() for cell in cells]) for line, cells in table)
            for _, cells in islice(rows, _HEADER_WITHIN_ROWS):
                if "image" in (headings := [_heading(cell) for cell in cells]):
                    return _cases(headings, rows, path)
    raise InputRefused(f"{path.name} has no 'image' column. Its header row can name: {', '.join(_COLUMNS)}.")


def _delimited(path: Path) -> Iterator[Iterable[_Row]]:
    """The file read with each delimiter in turn. The right one is that which shows an `image` column."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputRefused(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None

    def rows(delimiter: str) -> Iterator[_Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            yield reader.line_num, cells

    return (rows(delimiter) for delimiter in ",;\t|")


def _sheets(path: Path) -> Iterator[Iterable[_Row]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > 8 * MAX_BYTES:
            raise InputRefused(f"{path.name} is too large for a case list: it unpacks to over {MAX_BYTES >> 17} MiB.")
    for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()
        values = islice(sheet.iter_rows(values_only=True), MAX_ROWS)
        yield enumerate((["" if value is None else str(value) for value in row] for row in values), start=1)


def _heading(cell: str) -> str:
    words = "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).casefold()))
    return _OTHER_HEADINGS.get(words, words)


def _cases(headings: list[str], rows: Iterable[_Row], path: Path) -> list[CaseRow]:
    if twice := [column for column in _COLUMNS if headings.count(column) > 1]:
        raise InputRefused(f"{path.name} has more than one '{twice[0]}' column.")
    cases = []
    for line, cells in rows:
        if not any(cells) or [_heading(cell) for cell in cells] == headings:
            continue
        place = f"{path.name}, line {line}"
        if any(cells[len(headings) :]) and path.suffix.lower() != ".xlsx":
            raise InputRefused(f"{place} has more cells than the header. Put quotes around a value with a comma in it.")
        row = {key: cell for key, cell in zip(headings, cells, strict=False) if cell.casefold() not in _NO_VALUE}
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
            )
        )
    if not cases:
        raise InputRefused(f"{path.name} lists no cases.")
    return cases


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
