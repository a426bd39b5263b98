import os

import pytest
from cohort.outputs import Page, rows
from cohort.toys import CAVEAT, band, spine_scan, write_band
from images.dicom_writers import region, save, ultrasound
from msgspec import structs

from mskcad.cohort import report
from mskcad.cohort.output import Results
from mskcad.cohort.result import Result
from mskcad.cohort.run import run_cohort
from mskcad.cohort.settings import Settings
from mskcad.cohort.table import results_table
from mskcad.images.writing import write_labels
from mskcad.spine.results import Level, SpineMeasurements
from mskcad.spine.thresholds import load_thresholds


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file names")
def test_users_text_stays_text(images, out, settings):
    names = ["<b>x", "=1+1", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }}"]
    for name in names:
        write_band(images / f"{name}.png")
    (images / "@<i>bad.png").write_bytes(b"not a picture")
    run_cohort(images, out, settings, jobs=0)

    page = Page(out / "report.html")
    assert set(page.text_of("h3")) == {*names, "a", "b", "c"}
    assert not any(tag == "i" or "onerror" in attributes for tag, attributes in page.elements)
    assert {"<b>x", "'=1+1", "'@<i>bad"} < {row["case"] for row in rows(out)}
    assert next(row["reason"] for row in rows(out) if row["reason"]).startswith("'@")


def test_the_page_is_self_contained_and_has_the_doubtful_cases_first(images, out, settings, monkeypatch):
    save(ultrasound(band(30), region(0, 0, 900, 900, 0.2)), images / "y.dcm")
    (images / "z.png").write_bytes(b"not a picture")
    monkeypatch.setattr(report, "MOST_DETAILED_CASES", 2)
    results = run_cohort(images, out, structs.replace(settings, pixel_mm=None), jobs=0)
    assert {each.case: set(each.flags) for each in results}["y"] > {"no_scale"}

    page = Page(out / "report.html")
    assert [text for text in page.text_of("td", "a") if text in set("abcyz")] == list("zyacb")
    assert page.text_of("h3") == ["y", "a"]
    assert CAVEAT in page.text_of("p")
    assert "20 px" in page.text_of("td") and not any(text.endswith("mm") for _, text in page.texts)
    addresses = [
        value for _, attributes in page.elements for key, value in attributes.items() if key in ("src", "href")
    ]
    assert sum(address.startswith("data:image/") for address in addresses) == 2
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_a_narrow_spine_shows_its_grade_and_the_source(tmp_path, out, spine_model):
    write_labels(spine_scan(canal_mm=(11, 20), sac_mm=(8, 12))[0], tmp_path / "narrow.nii")
    (only,) = run_cohort(tmp_path / "narrow.nii", out, Settings(task="spine", model=spine_model))

    page, (finding,) = Page(out / "report.html"), only.measurements.levels[0].findings
    assert finding.severity == 1
    assert f"Developmental: {finding.text}" in page.text_of("div")
    assert finding.source in page.text_of("p")
    assert (rows(out)[0]["developmental"], rows(out)[1]["degenerative"]) == (finding.text, "")


@pytest.fixture
def spines(tmp_path):
    """A starter's results: one with a canal just under a limit, and one with no levels."""
    axes = dict.fromkeys(("position_lps_mm", "left_lps", "posterior_lps", "superior_lps"), (0, 0, 0))
    level = Level(name="V1", kind="pedicle", distance_mm=0, tilt_deg=0, canal_ap_mm=11.98, sac_area_mm2=80.5, **axes)
    level = structs.replace(level, findings=tuple(load_thresholds().findings(level, lumbar=None, grade_sac=False)))
    results = {
        case: Result(
            task="spine",
            case=case,
            model_sha256="0",
            measurements=SpineMeasurements(levels=levels, naming="sacrum", narrowest_sac=level, thresholds="standard"),
        )
        for case, levels in (("a", (level,)), ("b", ()))
    }
    return Results(tmp_path, list(results), results, 0)


def test_the_list_says_what_was_not_graded_and_no_figure_is_rounded_up_to_its_limit(spines, tmp_path):
    (tmp_path / "report.html").write_bytes(report.report_bytes(spines))
    texts = Page(tmp_path / "report.html").text_of("td", "div", "span")
    assert {"V1 (if lumbar)", "sac not graded", "not graded", "11.98"} <= set(texts)


def test_the_table_has_the_narrowest_place_even_without_levels(spines, tmp_path):
    (tmp_path / "results.csv").write_bytes(results_table(spines))
    cells = [(row["level"], row["narrowest_sac_mm2"], row["sac_graded"]) for row in rows(tmp_path)]
    assert cells == [("V1", "80.5", "False"), ("", "80.5", "False")]
