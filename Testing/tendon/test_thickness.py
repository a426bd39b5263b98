import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tendon.shapes import arc_band

from mskcad.tendon.measuring import measure_tendon
from mskcad.tendon.results import Site


def measured(mask, pixel_xy=(1.0, 1.0), **options):
    return measure_tendon(np.zeros(mask.shape, np.uint8), mask, pixel_xy, **options)


@given(
    thickness=st.floats(6, 80),
    radius=st.floats(90, 3000),
    tilt_deg=st.floats(-35, 35),
    pixel_xy=st.sampled_from([(1.0, 1.0), (1.0, 0.6), (0.5, 1.0)]),
)
def test_a_curved_band_is_right_within_a_pixel_all_along(thickness, radius, tilt_deg, pixel_xy):
    mask = arc_band(thickness, radius, tilt_deg=tilt_deg, pixel_xy=pixel_xy)
    result = measured(mask, pixel_xy, site=Site(point_xy=(170 / pixel_xy[0], 150 / pixel_xy[1])))
    assert len(result.profile.thickness_mm) > 15
    for length_mm in (*result.profile.thickness_mm, result.site.length_mm):
        assert length_mm == pytest.approx(thickness, abs=1)


def test_a_sloping_band_cut_by_the_image_edges_is_not_thinner_at_its_ends():
    y, x = np.mgrid[:300, :200]
    mask = np.abs((y - 80) * np.cos(0.6) - x * np.sin(0.6)) < 20
    assert measured(mask).profile.thickness_px == pytest.approx([40] * len(measured(mask).profile.ends_xy), abs=1)


def test_the_profile_follows_a_taper_and_the_site_caliper_stands_where_asked():
    y, x = np.mgrid[:120, :400]
    result = measured(np.abs(y - 60.2) < 10 + 0.05 * x, site=Site(point_xy=(301, 45)))
    middles_x = np.mean(result.profile.ends_xy, axis=1)[:, 0]
    assert result.profile.thickness_px == pytest.approx(20 + 0.1 * middles_x, abs=1)
    assert result.profile.position_px[-1] == pytest.approx(np.ptp(middles_x), rel=0.01)
    assert result.median.length_px == pytest.approx(40, abs=1.5)
    assert result.maximum.length_px == max(result.profile.thickness_px)
    assert result.site.length_px == pytest.approx(50.1, abs=1)
    assert np.mean(result.site.ends_xy, axis=0) == pytest.approx((301, 60), abs=3)


@pytest.mark.parametrize("column", [80, 150, 220])
def test_a_site_on_a_steep_taper_does_not_slide_to_the_thin_side(column):
    y, x = np.mgrid[:200, :400]
    site = measured(np.abs(y - 100.2) < 0.2 * x, site=Site(point_xy=(column, 100))).site
    assert site.length_px == pytest.approx(0.4 * column, abs=1)


def test_a_site_near_a_cut_end_or_in_a_tip_has_the_thickness_there():
    y, x = np.mgrid[:120, :600]
    bar, wedge = (np.abs(y - 59.5) < 20) & (x >= 50) & (x < 550), np.abs(y - 60.2) < 0.06 * x
    for column in range(52, 78, 3):
        assert measured(bar, site=Site(point_xy=(column, 60))).site.length_px == pytest.approx(40, abs=1)
    assert measured(wedge, site=Site(point_xy=(50, 60))).site.length_px == pytest.approx(6, abs=1)


def test_the_profile_is_of_the_piece_of_most_area_and_a_site_is_of_its_own_piece():
    mask = np.zeros((200, 600), bool)
    mask[80:150, 20:200] = mask[80:100, 230:580] = True
    result = measured(mask, site=Site(point_xy=(400, 90)))
    assert (result.median.length_px, result.site.length_px) == pytest.approx((70, 20), abs=0.5)


def test_a_caliper_with_two_ends_is_measured_as_drawn():
    result = measured(arc_band(30, 500), (0.1, 0.2), site=Site(point_xy=(100, 140), other_end_xy=(130, 160)))
    assert (result.site.ends_xy, result.site.length_mm) == (((100, 140), (130, 160)), 5.0)


@pytest.mark.parametrize(
    ("mask", "thickness"),
    [
        (np.ones((1, 1), bool), 1),
        (np.ones((1, 9), bool), 1),
        (np.ones((40, 40), bool), 40),
        (np.ones((200, 20), bool), 20),
        (np.hypot(*np.mgrid[-40:41, -40:41]) < 39.5, 79),
        (np.indices((300, 300)).sum(axis=0) % 2 > 0, 1),
    ],
)
def test_outlines_that_are_no_band_are_measured_too(mask, thickness):
    assert measured(mask).maximum.length_px == pytest.approx(thickness, abs=1.01)


def test_area_and_grey_statistics():
    mask = arc_band(30, 200)
    frame = np.random.default_rng(0).gamma(3, 18, mask.shape).clip(0, 255).astype(np.uint8)
    result, greys = measure_tendon(frame, mask, (0.1, 0.05)), frame[mask].astype(float)
    assert result.visible_area_mm2 == pytest.approx(30 * 220 * 0.005, rel=0.01)
    echo = result.echo
    expected = (greys.mean(), greys.var(), stats.skew(greys), stats.kurtosis(greys))
    assert (echo.mean, echo.variance, echo.skewness, echo.kurtosis) == pytest.approx(expected, abs=0.01)
    assert echo.entropy_bits == pytest.approx(stats.entropy(np.bincount(frame[mask]), base=2), abs=0.001)
