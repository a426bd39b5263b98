"""Areas and diameters against analytic phantoms."""

import tracemalloc
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from images.scans import AXIS_ORDERS, reordered
from spine.phantoms import SpinePhantom

from mskcad.errors import InputRefused
from mskcad.images.volume import Volume
from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.spine.measuring import measure_spine
from mskcad.spine.results import MEASURES, SpineMeasurements

THREE = SpinePhantom(vertebrae=3)


def codes(measurements):
    return {flag.code for flag in measurements.flags}


def assert_true_to(phantom, level, share=1.0):
    assert level.canal_area_mm2 == pytest.approx(phantom.canal_area_mm2 * share, rel=0.03)
    assert level.sac_area_mm2 == pytest.approx(phantom.sac_area_mm2 * share, rel=0.03)
    assert level.canal_ap_mm == pytest.approx(phantom.canal_mm[0] * share, abs=0.5)
    assert level.sac_ap_mm == pytest.approx(phantom.sac_mm[0] * share, abs=0.5)
    assert level.canal_transverse_mm == pytest.approx(phantom.canal_mm[1], abs=0.5)


@pytest.fixture(scope="module")
def labels():
    return THREE.scan((0.7, 0.7, 2))[1]


@pytest.mark.parametrize("spacing", [(0.3, 0.3, 1.5), (0.7, 0.7, 1), (0.5, 0.5, 3)])
@pytest.mark.parametrize(
    "pose",
    [{}, {"tilt_deg": 40}, {"lean_deg": 40}, {"radius_mm": 120}, {"tilt_deg": -25, "lean_deg": 20, "twist_deg": 25}],
    ids=str,
)
def test_areas_are_within_3_percent_and_diameters_within_half_a_millimetre(spacing, pose):
    phantom = replace(THREE, **pose)
    levels = measure_spine(phantom.scan(spacing)[1]).levels
    assert [level.name for level in levels] == ["V1", "V1-V2", "V2", "V2-V3", "V3"]
    for level in levels[1:]:
        assert_true_to(phantom, level)
    assert levels[2].body_ap_mm == pytest.approx(33, abs=0.5)
    assert levels[2].canal_body_ratio == pytest.approx(16 / 33, abs=0.02)
    assert levels[1].body_ap_mm is None


@pytest.mark.parametrize("pose", [{}, {"tilt_deg": 40}, {"radius_mm": 150}], ids=str)
def test_a_known_narrowing_is_the_narrowest_point(pose):
    phantom = replace(THREE, narrow_disc=1, narrow_to=0.55, **pose)
    measured = measure_spine(phantom.scan((0.5, 0.5, 1))[1])
    for section in (measured.narrowest_canal, measured.narrowest_sac, measured.levels[3]):
        assert section.name == "V2-V3"
        assert phantom.from_lps(section.position_lps_mm)[0] == pytest.approx(phantom.disc_down_mm(1), abs=1.5)
        assert_true_to(phantom, section, 0.55)
    least = min(area for area in measured.profile.sac_area_mm2 if area)
    assert least == pytest.approx(0.55 * phantom.sac_area_mm2, rel=0.04)


@settings(max_examples=12)
@given(tilt=st.floats(-30, 30), lean=st.floats(-25, 25), twist=st.floats(-40, 40), gantry=st.floats(-25, 25))
def test_calipers_end_on_the_walls_in_any_pose_and_on_a_tilted_gantry(tilt, lean, twist, gantry):
    phantom = replace(THREE, tilt_deg=tilt, lean_deg=lean, twist_deg=twist)
    level = measure_spine(phantom.scan((0.8, 0.8, 2), gantry_deg=gantry)[1]).levels[2]
    assert level.canal_area_mm2 == pytest.approx(phantom.canal_area_mm2, rel=0.03)
    walls = {"canal_ap_mm": [(-8, 8), (0, 0)], "canal_transverse_mm": [(0, 0), (-11.5, 11.5)]}
    for name, back_and_left in {**walls, "body_ap_mm": [(-42, -9), (0, 0)]}.items():
        ends = np.array(level.calipers_lps_mm[name])
        assert np.linalg.norm(ends[1] - ends[0]) == pytest.approx(getattr(level, name), abs=0.02)
        assert np.allclose(phantom.from_lps(ends)[1:], back_and_left, atol=1)
    assert np.allclose(np.cross(level.left_lps, level.posterior_lps), level.superior_lps, atol=1e-4)
    assert np.allclose(level.superior_lps, phantom.to_lps(0) / np.linalg.norm(phantom.to_lps(0)), atol=0.03)


def test_pixels_too_coarse_for_that_accuracy_are_flagged(labels):
    assert codes(measure_spine(THREE.scan((2, 2, 2))[1])) - codes(measure_spine(labels)) == {"coarse_pixels"}


def test_all_48_voxel_orders_agree():
    labels = replace(THREE, vertebrae=2, tilt_deg=15).scan((1, 1, 3))[1]
    expected = measure_spine(labels).levels
    for order, flips in AXIS_ORDERS:
        levels = measure_spine(reordered(labels, order, flips)).levels
        assert [level.name for level in levels] == ["V1", "V1-V2", "V2"]
        for level, same in zip(levels, expected, strict=True):
            assert level.position_lps_mm == pytest.approx(same.position_lps_mm, abs=0.1)
            assert [getattr(level, name) or 0 for name in MEASURES] == pytest.approx(
                [getattr(same, name) or 0 for name in MEASURES], rel=0.005
            )


def test_a_notch_in_the_midline_is_not_smoothed_away(labels):
    array = labels.array_kji.copy()
    j, i = np.indices(array.shape[1:])
    x, y = 0.7 * i + labels.ijk_to_lps[0, 3], 0.7 * j + labels.ijk_to_lps[1, 3]
    array[(array != BODY) & (np.hypot(x, y + 9) < 6)] = 0
    assert measure_spine(labels.with_array(array)).levels[2].canal_ap_mm == pytest.approx(11, abs=0.6)


@pytest.mark.parametrize(
    ("dropped", "becomes", "unknown"),
    [(SAC, CANAL, {"sac_area_mm2", "sac_ap_mm"}), (CANAL, 0, {name for name in MEASURES if "canal" in name})],
)
def test_a_structure_that_is_not_outlined_has_no_numbers(labels, dropped, becomes, unknown):
    level = measure_spine(labels.with_array(np.where(labels.array_kji == dropped, becomes, labels.array_kji))).levels[2]
    assert {name for name in MEASURES if getattr(level, name) is None} == unknown


@pytest.mark.parametrize(("slices", "canal_ap_mm"), [(4, 12), (12, None)])
def test_a_sac_stands_for_the_canal_only_where_it_fills_it_briefly(labels, slices, canal_ap_mm):
    array = labels.array_kji.copy()
    stretch = array[29 - slices // 2 : 29 + slices // 2]
    stretch[stretch == CANAL] = 0
    level = measure_spine(labels.with_array(array)).levels[2]
    assert (level.canal_ap_mm, level.sac_ap_mm) == pytest.approx((canal_ap_mm, 12), abs=0.5)


def test_a_bite_out_of_a_body_gives_no_ratio(labels):
    array = labels.array_kji.copy()
    array[28:32, :30] = 0
    level = measure_spine(labels.with_array(array)).levels[2]
    assert (level.name, level.body_ap_mm, level.canal_body_ratio) == ("V2", None, None)
    assert "body_ap_mm" not in level.calipers_lps_mm


def test_labels_without_a_canal_are_refused(labels):
    for array in (labels.array_kji * (labels.array_kji == BODY), np.zeros_like(labels.array_kji)):
        with pytest.raises(InputRefused, match="neither a spinal canal nor a dural sac"):
            measure_spine(labels.with_array(array))


def test_no_millimetres_without_a_scale(labels):
    measured = measure_spine(replace(labels, calibrated=False))
    assert (codes(measured), measured.levels, measured.profile.canal_area_mm2) == ({"no_scale"}, (), ())


@pytest.mark.parametrize(("lost", "flag"), [((SAC,), "sac_gap"), ((SAC, CANAL), "canal_gap")])
def test_skipped_slices_are_flagged_and_are_no_narrowing(lost, flag):
    labels = replace(THREE, tilt_deg=25).scan((0.7, 0.7, 2))[1]
    skipped = labels.array_kji[30:32]
    skipped[np.isin(skipped, lost)] = CANAL if lost == (SAC,) else 0
    measured = measure_spine(labels)
    assert flag in codes(measured)
    assert None in measured.profile.sac_area_mm2[15:-15]
    assert measured.narrowest_sac.sac_area_mm2 == pytest.approx(THREE.sac_area_mm2, rel=0.05)


@pytest.mark.parametrize("head_first", [False, True])
@pytest.mark.parametrize(("below_disc_mm", "flagged"), [(0, True), (25, False)])
def test_a_gap_in_the_sac_is_flagged_at_l5_s1_and_not_in_the_sacrum(below_disc_mm, flagged, head_first):
    phantom = replace(THREE, sacrum=True)
    labels = phantom.scan((1, 1, 2))[1]
    if head_first:
        labels = Volume(labels.array_kji[::-1], labels.ijk_to_lps @ np.diag([1, 1, -1, 1]))
        labels.ijk_to_lps[2, 3] += 2 * (len(labels.array_kji) - 1)
    place_lps = phantom.to_lps(phantom.disc_down_mm(2) + below_disc_mm)
    index = round((np.linalg.inv(labels.ijk_to_lps) @ (*place_lps, 1))[2])
    assert SAC in labels.array_kji[index - 1] and SAC in labels.array_kji[index + 1]
    labels.array_kji[index][labels.array_kji[index] == SAC] = CANAL
    assert ("sac_gap" in codes(measure_spine(labels))) == flagged


def test_a_canal_that_leaves_the_field_is_not_measured(labels):
    measured = measure_spine(labels.with_array(labels.array_kji[:, :, :50]))
    assert {"nothing_measured", "not_measured"} <= codes(measured)
    assert measured.narrowest_canal is None


def test_stray_labels_change_nothing_and_a_wide_field_needs_no_memory(labels):
    array = np.pad(labels.array_kji, ((60, 0), (0, 400), (0, 400)))
    array[5:20, 400:420, 400:420] = CANAL
    array[80:84, 300:330, 300:330] = SAC
    to_lps = labels.ijk_to_lps.copy()
    to_lps[2, 3] -= 120
    tracemalloc.start()
    measured = measure_spine(Volume(array, to_lps))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes
    assert "stray_canal" in codes(measured)
    assert len(measured.levels) == 5
    for level in measured.levels:
        assert_true_to(THREE, level)


@pytest.mark.parametrize(
    ("z_mm", "slice_mm", "kind"),
    [
        ((3, 3), 1, "pedicle"),
        ((18, 18), 1, "disc"),
        ((15, 21), 3, "disc"),
        ((10, 26), 4, "disc"),
        ((15, 24), 3, "disc"),
    ],
)
def test_a_single_slice_or_a_stack_through_one_disc_gives_one_level(z_mm, slice_mm, kind):
    ct, labels = THREE.scan((0.5, 0.5, slice_mm), z_mm=z_mm)
    measured = measure_spine(labels, ct)
    (level,) = measured.levels
    assert level.kind == kind
    assert level.position_lps_mm[2] == pytest.approx(18 if kind == "disc" else 3, abs=1)
    assert_true_to(THREE, level)
    assert ("short_stack" in codes(measured)) == (z_mm[1] - z_mm[0] < 12)


def test_a_short_stack_angled_to_the_disc_is_measured_in_its_own_plane():
    phantom = replace(THREE, tilt_deg=20)
    middle = phantom.to_lps(phantom.disc_down_mm(0))
    z_mm = middle[2] - middle[1] * np.tan(np.radians(20))
    (level,) = measure_spine(phantom.scan((0.5, 0.5, 3), gantry_deg=20, z_mm=(z_mm - 3, z_mm + 3))[1]).levels
    assert level.tilt_deg == pytest.approx(20)
    assert_true_to(phantom, level)


@settings(max_examples=40)
@given(seed=st.integers(0, 2**16), shape=st.tuples(*[st.integers(1, 14)] * 3), voxel_mm=st.sampled_from([0.2, 1, 4, 9]))
def test_any_labels_give_a_result_that_survives_json(seed, shape, voxel_mm):
    random = np.random.default_rng(seed)
    array = (random.integers(0, 4, shape) * (random.random(shape) < random.random())).astype(np.uint8)
    array.flat[0] = random.choice([CANAL, SAC])
    labels = Volume(array, np.diag([voxel_mm, voxel_mm, random.uniform(0.3, 10), 1]))
    measured = measure_spine(labels, labels.with_array(random.normal(0, 400, shape)))
    assert msgspec.json.decode(msgspec.json.encode(measured), type=SpineMeasurements) == measured
