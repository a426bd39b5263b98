"""Case lists as spreadsheets save them."""

from dataclasses import replace

import openpyxl
import pytest

from mskcad.datasets.case_list import CaseRow, read_case_list
from mskcad.errors import InputRefused

CLEAN = "image,mask,patient,diagnosis,pixel_mm\nin/Müller 1.png,m/1.png,7,full tear,0.08\nin/2.png,,,normal,\n"
FORMS = {
    "clean": CLEAN,
    "German Excel": "\ufeff" + CLEAN.replace(",", ";").replace("0.08", "0,08").replace("\n", "\r\n"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "quoted decimal comma": CLEAN.replace("0.08", '"0,08"'),
    "typed by hand": CLEAN.replace(",", " , ").replace("full tear", "Full\u00a0 TEAR").replace("0.08", "0.08 mm"),
    "headings": CLEAN.replace("image,mask,patient,diagnosis,pixel_mm", " Image ,MASK,Patient ID,Diagnosis,Pixel (mm)"),
    "title and empty rows": "Shoulders, 2024\n\n,,,,\n" + CLEAN.replace("\nin/2", "\n,,,,\n\nin/2") + ",,,,\n",
    "a title like a heading": "Images,,,,\n" + CLEAN,
    "longer headings": CLEAN.replace("image,mask,patient", "Image file,mask_path,Patient no.").replace(
        "l_m", "l size m"
    ),
    "backslashes": CLEAN.replace("/", "\\"),
    "no value": CLEAN.replace(",,,normal,", ",NA,n/a,normal,-"),
    "index and notes": "".join(f"{index or ''},{line},notes\n" for index, line in enumerate(CLEAN.splitlines())),
    "pandas' numbers": CLEAN.replace(",7,", ",7.0,"),
}


def expected(folder):
    return [
        CaseRow(folder / "in" / "Müller 1.png", folder / "m" / "1.png", "7", "full tear", 0.08),
        CaseRow(folder / "in" / "2.png", diagnosis="normal"),
    ]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, form):
    (path := tmp_path / "cases.csv").write_bytes(FORMS[form].encode())
    assert [replace(row, line=0) for row in read_case_list(path)] == expected(tmp_path)


def test_a_workbook_with_notes_on_its_first_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Shoulders"],
        [],
        ["Image", "Mask", "Patient", "Diagnosis", "Pixel mm"],
        ["in\\Müller 1.png", "m/1.png", 7.0, "Full tear", 0.08],
        ["in/2.png", None, None, "normal", None, None, "a remark"],
    ):
        sheet.append(row)
    book.save(path := tmp_path / "cases.xlsx")
    assert read_case_list(path) == [replace(row, line=line) for line, row in enumerate(expected(tmp_path), start=4)]


@pytest.mark.parametrize("text", ["image;;\na.png;;checked\n", ";image\n0;a.png\n", "Images\nimage\na.png\n"])
def test_a_lone_image_column_among_unnamed_ones(tmp_path, text):
    (path := tmp_path / "cases.csv").write_text(text)
    assert [row.image.name for row in read_case_list(path)] == ["a.png"]


def test_a_workbook_with_two_lists_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet()):
        sheet["A1"], sheet["A2"] = "image", "a.png"
    book.save(path := tmp_path / "cases.xlsx")
    with pytest.raises(InputRefused, match="several sheets"):
        read_case_list(path)


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Images"], ["patient", "image", "pixel_mm"], [7, "a", 0.1], [None, "b"], [], [None, "c"], [8, "d"]):
        book.active.append(row)
    for cells in ("A1:C1", "A3:A6", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "cases.xlsx")
    read = [(row.patient, row.image.name, row.pixel_mm) for row in read_case_list(path)]
    assert read == [("7", "a", 0.1), ("7", "b", 0.1), ("7", "c", None), ("8", "d", None)]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "no 'image' column"),
        (b"file,mask\na,b\n", "no 'image' column"),
        (b"image,mask\n", "lists no cases"),
        (b"image,mask,Mask\na,b,c\n", "more than one 'mask'"),
        (b"image,mask\na,b\n,c\n", "line 3 names no image"),
        (b"image,pixel_mm\na,0,08\n", "line 2 has more cells"),
        (b"image,pixel_mm\na,78\n", "line 2: pixel_mm is '78'"),
        (b"image,pixel_mm\na,small\n", "line 2: pixel_mm is 'small'"),
        (b'image,mask\n"a,b\nc,d\n', "line 3.* quote"),
        (b"image\na\x00b\n", "line 2.* not a path"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, reason):
    (path := tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(InputRefused, match=reason):
        read_case_list(path)
