"""Finding and naming vertebrae and discs. A name is right or withheld."""

from dataclasses import replace

import numpy as np
import pytest
from spine.phantoms import SpinePhantom

from mskcad.errors import InputRefused
from mskcad.spine.labels import BODY
from mskcad.spine.measuring import measure_spine
from mskcad.spine.options import MeasureOptions

VOXELS = (1.5, 1.5, 2)
LUMBAR = SpinePhantom(sacrum=True, radius_mm=250)
NAMES = ["L1", "L1-L2", "L2", "L2-L3", "L3", "L3-L4", "L4", "L4-L5", "L5", "L5-S1", "S1"]


def names(measurements):
    return [level.name for level in measurements.levels]


def codes(measurements):
    return {flag.code for flag in measurements.flags}


def discs_down_mm(phantom, measurements):
    return [phantom.from_lps(level.position_lps_mm)[0] for level in measurements.levels if level.kind == "disc"]


def measure(scan, level_names="auto"):
    return measure_spine(scan[1], scan[0], MeasureOptions(level_names=level_names))


@pytest.fixture(scope="module")
def lumbar():
    return LUMBAR.scan(VOXELS)


@pytest.fixture(scope="module")
def no_sacrum():
    return SpinePhantom(vertebrae=3, radius_mm=250).scan(VOXELS)


@pytest.mark.parametrize("with_ct", [True, False])
def test_levels_are_counted_from_the_sacrum(lumbar, with_ct):
    measured = measure_spine(lumbar[1], lumbar[0] if with_ct else None)
    assert (names(measured), measured.naming, measured.flags) == (NAMES, "sacrum", ())
    assert discs_down_mm(LUMBAR, measured) == pytest.approx([36, 72, 108, 144, 180], abs=1.5)


@pytest.mark.parametrize("with_ct", [True, False])
@pytest.mark.parametrize("scan_ends", [True, False])
def test_no_name_is_wrong_wherever_the_scan_or_the_outline_ends(lumbar, with_ct, scan_ends):
    ct, labels = lumbar
    for start in range(4, 70, 5):
        to_lps = labels.ijk_to_lps.copy()
        to_lps[:, 3] += start * to_lps[:, 2]
        scan = [replace(each, array_kji=each.array_kji[start:], ijk_to_lps=to_lps) for each in lumbar]
        if not scan_ends:
            scan = [ct, labels.with_array(np.pad(labels.array_kji[start:], ((start, 0), (0, 0), (0, 0))))]
        found = names(measure_spine(scan[1], scan[0] if with_ct else None))
        assert found[0] == "V1" or found == NAMES[: len(found)]


def test_a_small_thoracic_canal_is_not_the_narrowest_place_of_a_lumbar_spine():
    scan = SpinePhantom(vertebrae=4, narrow_disc=0).scan(VOXELS)
    assert measure(scan, "L4").narrowest_canal.name == "L1-L2"
    assert measure(scan, "L1").narrowest_canal.name in ("T12", "T12-L1", "L1")
    assert measure(scan, "T9").narrowest_canal.name == "T6-T7"


def test_without_the_sacrum_levels_are_numbered(no_sacrum):
    measured = measure(no_sacrum)
    assert names(measured) == ["V1", "V1-V2", "V2", "V2-V3", "V3"]
    assert (measured.naming, codes(measured)) == ("unnamed", {"levels_unnamed"})


def test_bright_kidneys_beside_the_spine_are_not_wings():
    ct, labels = SpinePhantom(radius_mm=200).scan(VOXELS, half_width_mm=60)
    ct.array_kji[:30, :, :20] = ct.array_kji[:30, :, -20:] = 260
    assert measure_spine(labels, ct).naming == "unnamed"


def test_a_segmentation_that_leaves_out_the_sacrum_is_named_from_the_ct(lumbar):
    ct, labels = lumbar
    sacral = LUMBAR.down_mm(labels) > 180
    assert (
        names(measure_spine(labels.with_array(labels.array_kji * ~(sacral & (labels.array_kji == BODY))), ct))
        == NAMES[:-1]
    )


def test_without_bodies_the_levels_come_from_the_ct_or_not_at_all(lumbar):
    ct, labels = lumbar
    canal = labels.with_array(labels.array_kji * (labels.array_kji != BODY))
    measured = measure_spine(canal, ct)
    assert discs_down_mm(LUMBAR, measured)[:4] == pytest.approx([36, 72, 108, 144], abs=3)
    assert "disc_unseen" in codes(measured)
    alone = measure_spine(canal)
    assert (alone.levels, codes(alone)) == ((), {"no_levels"})
    assert alone.narrowest_canal.canal_area_mm2 == pytest.approx(LUMBAR.canal_area_mm2, rel=0.06)


@pytest.mark.parametrize("slice_mm", [5, 8])
def test_discs_thinner_than_the_slices_are_found_by_the_pedicles(slice_mm):
    phantom = replace(LUMBAR, disc_mm=3, radius_mm=1e6, pitch_mm=35)
    measured = measure(phantom.scan((1.5, 1.5, slice_mm)))
    assert discs_down_mm(phantom, measured)[:4] == pytest.approx([35, 70, 105, 140], abs=5)
    assert names(measured) == NAMES or measured.naming == "unnamed"
    assert ("thick_slices" in codes(measured)) == (slice_mm > 5)


def test_a_fused_pair_counts_as_two_and_is_flagged():
    ct, labels = replace(LUMBAR, fused=(2,)).scan(VOXELS)
    for measured in (measure_spine(labels, ct), measure_spine(labels)):
        assert names(measured) == NAMES
        assert [level.name for level in measured.levels if "disc_unseen" in level.flags] == ["L3-L4"]
    assert "unusual_count" in codes(measured)


def test_names_stop_at_a_block_that_cannot_be_counted():
    measured = measure_spine(replace(LUMBAR, vertebrae=7, fused=(1, 2)).scan(VOXELS)[1])
    assert names(measured)[-7:] == ["L3", *NAMES[-6:]]
    assert all(name.startswith("V") for name in names(measured)[:-7])
    assert {"unusual_count", "levels_unnamed"} <= codes(measured)


def test_a_hole_in_a_body_is_not_a_disc(lumbar):
    ct, labels = lumbar
    cleft = (np.abs(LUMBAR.down_mm(labels) - 90) < 1.5) & (labels.array_kji == BODY)
    assert names(measure_spine(labels.with_array(labels.array_kji * ~cleft), ct)) == NAMES


@pytest.mark.parametrize(("ribbed", "usual"), [(3, True), (2, False), (4, False)])
def test_four_or_six_lumbar_vertebrae_are_flagged_and_left_unnamed(ribbed, usual):
    measured = measure(replace(LUMBAR, vertebrae=8, ribbed=ribbed, radius_mm=400).scan((2, 2, 2), half_width_mm=72))
    assert (measured.naming, "unusual_count" in codes(measured)) == (("sacrum", False) if usual else ("unnamed", True))


def test_a_whole_spine_is_named_up_to_the_neck():
    measured = measure(replace(LUMBAR, vertebrae=22, radius_mm=4000).scan((2, 2, 3)))
    assert (names(measured)[0], len(measured.levels)) == ("C3", 45)


def test_a_vertebra_that_the_scan_cuts_is_flagged():
    measured = measure(SpinePhantom(vertebrae=4).scan(VOXELS, z_mm=(-56, 72)))
    assert {level.name for level in measured.levels if "cut_off_vertebra" in level.flags} == {"V4"}
    assert "cut_off_vertebra" in codes(measured)


def test_metal_is_flagged_at_its_level(lumbar):
    ct, labels = lumbar
    screw = (np.abs(LUMBAR.down_mm(ct) - 121) < 3) & (np.abs(np.arange(ct.array_kji.shape[2]) - 50) < 2)
    measured = measure_spine(labels, ct.with_array(np.where(screw, 3071, ct.array_kji)))
    assert "metal" in codes(measured)
    assert "L4" in {level.name for level in measured.levels if "metal" in level.flags} <= {"L3-L4", "L4"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("L3", "L1 L1-L2 L2 L2-L3 L3"),
        (" l1 ", "T11 T11-T12 T12 T12-L1 L1"),
        ("L4/5", "L3 L3-L4 L4 L4-L5 L5"),
        ("V1=T12", "T12 T12-L1 L1 L1-L2 L2"),
        ("L6-S1", "L5 L5-L6 L6 L6-S1 S1"),
        ("L4-S1", "L3 L3-L4 L4 L4-S1 S1"),
    ],
)
def test_the_user_sets_the_names(no_sacrum, text, expected):
    measured = measure(no_sacrum, text)
    assert (names(measured), measured.naming, measured.flags) == (expected.split(), "user", ())


def test_the_user_shifts_or_withholds_the_names(lumbar):
    assert names(measure(lumbar, "+1"))[::2] == ["L2", "L3", "L4", "L5", "S1", "S2"]
    assert names(measure(lumbar, "-1"))[::2] == ["T12", "L1", "L2", "L3", "L4", "L5"]
    assert names(measure(lumbar, "none"))[::2] == ["V1", "V2", "V3", "V4", "V5", "V6"]


@pytest.mark.parametrize("text", ["+1", "C1", "V9=L1"])
def test_names_that_do_not_fit_are_flagged(no_sacrum, text):
    measured = measure(no_sacrum, text)
    assert (measured.naming, codes(measured)) == ("unnamed", {"levels_unnamed", "names_not_applied"})


@pytest.mark.parametrize("text", ["L7", "T13", "L2-L4", "V2", "lumbar", "V1=L4-L5", "+"])
def test_names_that_make_no_sense_are_refused_before_any_work(text):
    with pytest.raises(InputRefused, match="not understood"):
        MeasureOptions(level_names=text)
