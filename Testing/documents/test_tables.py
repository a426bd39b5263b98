import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from mskcad.documents.tables import table_bytes


def read(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_numbers_stay_numbers_and_unknowns_stay_empty():
    content = table_bytes([{"b": -1.5, "c": None}, {"a": -3, "c": float("nan"), "b": 0.1 + 0.2}], columns=["a"])
    assert read(content) == [["a", "b", "c"], ["", "-1.5", ""], ["-3", "0.3", ""]]


@given(st.text(st.sampled_from("=+-@ \t\r\n,;\"'1aü腰"), min_size=1))
def test_any_text_comes_back_as_one_cell_that_is_no_formula(text):
    (heading, _), (cell, _) = read(table_bytes([{text: text, "next": 1}]))
    assert heading == cell
    assert cell.replace("'", "") == text.replace("'", "")
    assert cell == text or set(text) & set("=+-@")
    assert not any(part.lstrip().startswith(("=", "+", "-", "@")) for part in cell.split(";"))
