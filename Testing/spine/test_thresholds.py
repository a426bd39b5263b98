"""Grades against threshold sets."""

import pytest
from spine.phantoms import SpinePhantom

from mskcad.errors import InputRefused
from mskcad.spine.measuring import measure_spine
from mskcad.spine.options import MeasureOptions
from mskcad.spine.thresholds import SETS_FOLDER, built_in_sets, load_thresholds

STANDARD = (SETS_FOLDER / "standard.toml").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def grades():
    """A canal 11 mm deep, with a sac of 113 mm² that is 57 mm² at the second disc."""
    labels = SpinePhantom(vertebrae=3, canal_mm=(11, 22), sac_mm=(9, 16), narrow_disc=1).scan((0.7, 0.7, 1.5))[1]

    def grade(**options):
        return {level.name: level.findings for level in measure_spine(labels, None, MeasureOptions(**options)).levels}

    return grade


def test_narrow_bone_and_narrowing_at_a_disc_are_told_apart(grades):
    found = grades(level_names="L5", grade_sac=True)
    summary = {name: [(each.narrowing, each.grade, each.severity) for each in found[name]] for name in found}
    assert summary["L4"] == [("developmental", "relative narrowing", 1)]
    assert summary["L3-L4"] == [("degenerative", "within limit", 0)]
    assert summary["L4-L5"] == [("degenerative", "severe narrowing", 2)]
    assert found["L4-L5"][0].text == "severe narrowing (sac area under 75 mm²)"


def test_the_sac_has_no_grade_by_default(grades):
    assert {each.measure for findings in grades(level_names="L5").values() for each in findings} == {"canal_ap_mm"}


def test_lumbar_limits_skip_thoracic_levels_and_are_conditional_on_unnamed_ones(grades):
    assert [name for name, found in grades(level_names="L1", grade_sac=True).items() if found] == ["T12-L1", "L1"]
    assert grades()["V2"][0].text == "relative narrowing, if lumbar (canal AP under 12 mm)"


def test_limits_for_single_levels_need_names(grades):
    ratio = load_thresholds("ratio")
    assert grades(thresholds=ratio, level_names="L5")["L4"][0].text.endswith("ratio under 0.38)")
    assert not any(grades(thresholds=ratio).values())


def test_an_edited_copy_is_used_as_notepad_saves_it(grades, tmp_path):
    path = tmp_path / "Müller.toml"
    path.write_text(STANDARD.replace("= 100", "= 120"), encoding="utf-8-sig", newline="\r\n")
    assert grades(thresholds=load_thresholds(path), grade_sac=True)["V1-V2"][0].severity == 1


def test_built_in_sets_bear_their_file_names():
    assert [load_thresholds(name).name for name in built_in_sets()] == ["standard", "early", "ratio"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("canal_ap_mm", "ap", "measure"),
        ("= 12", "= -12", "below"),
        ("source", "sorce", "sorce"),
        ("]]", "]", "line"),
        ('at = "disc"', 'at = "disc"\nlevels = ["L1-L5"]', "L1-L5 is not a lumbar disc"),
        ('at = "disc"', 'at = "disc"\nlevels = ["L4"]', "L4 is not a lumbar disc"),
        ("sac_area_mm2", "canal_body_ratio", "pedicles only"),
    ],
)
def test_a_faulty_set_is_refused_with_the_cause(tmp_path, old, new, cause):
    (tmp_path / "mine.toml").write_text(STANDARD.replace(old, new), encoding="utf-8")
    with pytest.raises(InputRefused, match=rf"mine\.toml is not a valid threshold set.*{cause}"):
        load_thresholds(tmp_path / "mine.toml")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputRefused, match="standard, early, ratio"):
        load_thresholds("standart")
