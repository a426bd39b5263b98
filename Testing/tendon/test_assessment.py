import msgspec
import numpy as np
import pytest
from tendon.shapes import screenshot

from mskcad.errors import InputRefused
from mskcad.images.ultrasound import Region, Ultrasound
from mskcad.tendon.assessment import assess_outlines
from mskcad.tendon.overview import draw_overview
from mskcad.tendon.results import Site, TendonAssessment

SPECKLE = np.random.default_rng(0).integers(20, 120, (1, 200, 600), dtype=np.uint8)
HALVES = (Region(0, 0, 300, 200, (0.1, 0.1)), Region(300, 0, 600, 200, (0.05, 0.05)))


def bars(*spans, thickness=40):
    masks = np.zeros(SPECKLE.shape, np.uint8)
    for left, right in spans:
        masks[0, 80 : 80 + thickness, left:right] = 1
    return masks


def codes(assessment):
    return [flag.code for flag in assessment.flags]


def test_without_a_scale_there_are_no_millimetres_and_no_norms():
    result = assess_outlines(Ultrasound(SPECKLE), bars((50, 550)), site=Site(point_xy=(200, 100)))
    figures = result.views[0].measurements
    assert (result.pixel_mm, result.thickness_mm, figures.visible_area_mm2, figures.norms) == (None, None, None, ())
    assert (figures.median.length_px, codes(result)) == (40, ["no_scale"])


def test_each_pane_takes_its_own_regions_scale_and_the_users_never_overrides_it():
    result = assess_outlines(Ultrasound(SPECKLE, HALVES, pixel_xy_mm=(1, 1)), bars((20, 280), (320, 580)))
    assert [view.measurements.median.length_mm for view in result.views] == [4, 2]
    assert (result.thickness_mm, codes(result)) == (None, ["several_panes"])


def test_an_outline_outside_the_calibrated_region_gets_no_scale():
    result = assess_outlines(Ultrasound(SPECKLE, HALVES[:1], pixel_xy_mm=(1, 1)), bars((200, 500)))
    assert (result.pixel_mm, result.thickness_mm) == (None, None)


def test_norms_apply_only_at_a_site_on_the_tendon():
    ultrasound, masks = Ultrasound(SPECKLE, pixel_xy_mm=(0.15, 0.15)), bars((50, 550))
    unplaced, on, off = (
        assess_outlines(ultrasound, masks, site=site)
        for site in (None, Site(point_xy=(200, 100)), Site(point_xy=(200, 10), other_end_xy=(200, 50)))
    )
    assert [norm.difference_mm for norm in on.views[0].measurements.norms] == [0.4, 1.1]
    assert unplaced.views[0].measurements.norms == off.views[0].measurements.norms == ()
    assert codes(off) == ["site_off_tendon"]


def test_a_cine_has_a_view_for_each_frame_and_shows_the_middling_one():
    masks = np.concatenate([bars((50, 550), thickness=each) for each in (60, 0, 20, 30)])
    result = assess_outlines(Ultrasound(SPECKLE.repeat(4, axis=0), pixel_xy_mm=(0.1, 0.1)), masks)
    assert [view.measurements and view.measurements.median.length_mm for view in result.views] == [6, None, 2, 3]
    assert (result.shown, result.thickness_mm, codes(result)) == (3, 3, ["no_tendon"])
    assert msgspec.json.decode(msgspec.json.encode(result), type=TendonAssessment) == result


def test_an_edited_outline_in_pieces_is_flagged():
    masks = bars((20, 100), thickness=70) | bars((200, 580))
    result = assess_outlines(Ultrasound(SPECKLE, pixel_xy_mm=(0.1, 0.1)), masks, edited=True)
    assert (result.edited, result.thickness_mm, codes(result)) == (True, 4, ["several_pieces"])


@pytest.mark.parametrize(
    ("masks", "site", "cause"),
    [
        (bars(), None, "empty"),
        (bars((0, 99))[:, :150], None, "150"),
        (bars((0, 99)), Site(point_xy=(5, 90), frame=1), "frame 1"),
        (bars((0, 99)), Site(point_xy=(5, 900)), "inside the image"),
        (bars((0, 99)), Site(point_xy=(5, float("nan"))), "inside the image"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_its_cause(masks, site, cause):
    with pytest.raises(InputRefused, match=cause):
        assess_outlines(Ultrasound(SPECKLE), masks, site=site)


def test_an_outline_outside_every_pane_is_refused():
    grey, _ = screenshot([SPECKLE[0, :, :300], SPECKLE[0, :, 300:]])
    masks = np.zeros_like(grey[None])
    masks[0, :20] = 1
    with pytest.raises(InputRefused, match="outside"):
        assess_outlines(Ultrasound(grey[None]), masks)


def test_the_overview_shows_the_calipers_and_leaves_out_the_banner():
    grey, (place,) = screenshot([SPECKLE[0]])
    masks = np.zeros_like(grey[None])
    masks[0][place] = bars((50, 550))[0]
    renamed = grey.copy()
    renamed[:52] = renamed[:52, ::-1]
    one, other = (
        np.asarray(draw_overview(each, masks, assess_outlines(each, masks)))
        for each in (Ultrasound(grey[None]), Ultrasound(renamed[None]))
    )
    assert np.array_equal(one, other)
    assert (one[:190] == (255, 221, 64)).all(axis=2).sum() > 30
