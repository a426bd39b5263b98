"""The pipeline with the starter model."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from PIL import Image, ImageDraw
from tendon.shapes import dice, screenshot

from mskcad.datasets.shoulder.acoustic import acoustic_shoulder
from mskcad.datasets.shoulder.real_scans import read_scans
from mskcad.datasets.shoulder.simulator import Simulator
from mskcad.datasets.shoulder.validation import FLAGGED, starter_scores
from mskcad.errors import Cancelled, InputRefused
from mskcad.images.ultrasound import Ultrasound
from mskcad.tendon.pipeline import TendonPipeline
from mskcad.tendon.results import Site


def codes(result):
    return [flag.code for flag in result.flags]


@pytest.fixture(scope="module")
def not_a_shoulder(starter):
    """A simulated scan of something else, in which the segmenter still outlines something."""
    for seed in range(20):
        ultrasound = Simulator((0, 300), square_pixels=True).other(np.random.default_rng(seed)).ultrasound
        try:
            return ultrasound, starter.segment(ultrasound)
        except InputRefused:
            continue
    pytest.fail("Every non-shoulder was refused, so the segmenter has learned to judge the anatomy.")


def test_the_demo_shoulder_is_outlined_and_measured(starter, shoulder):
    ultrasound, truth = shoulder
    segmentation = starter.segment(ultrasound)
    found, true = (starter.assess(ultrasound, masks) for masks in (segmentation.masks, truth[None]))
    assert dice(segmentation.masks[0], truth) > 0.9
    assert found.thickness_mm == pytest.approx(true.thickness_mm, rel=0.08)
    assert (codes(segmentation), codes(found), found.diagnosis) == ([], [], None)


def test_a_mirror_image_gets_the_mirrored_outline(starter, shoulder):
    frames = shoulder[0].frames
    plain, mirrored = (starter.segment(Ultrasound(each)).masks for each in (frames, frames[..., ::-1]))
    assert dice(plain, mirrored[..., ::-1]) > 0.999


@pytest.mark.parametrize("count", [1, 2])
def test_each_pane_of_a_screenshot_gets_the_bare_scans_outline(starter, shoulder, count):
    frame = shoulder[0].frames[0]
    grey, places = screenshot([frame] * count)
    masks, bare = starter.segment(Ultrasound(grey[None])).masks, starter.segment(shoulder[0]).masks[0]
    assert masks.shape == (1, *grey.shape)
    assert min(dice(masks[0][place], bare) for place in places) > 0.97
    assert masks.sum() == sum(masks[0][place].sum() for place in places)
    assert [view.pane for view in starter.assess(Ultrasound(grey[None]), masks).views] == list(range(count))


def test_a_cine_goes_on_past_a_blank_frame_and_can_be_cancelled(starter, shoulder):
    frame = shoulder[0].frames[0]
    cine = Ultrasound(np.stack([frame, 0 * frame, np.roll(frame, 12, axis=0)]))
    segmentation = starter.segment(cine)
    assert (codes(segmentation), segmentation.masks[1].any()) == (["no_tendon"], False)
    assert dice(np.roll(segmentation.masks[0], 12, axis=0), segmentation.masks[2]) > 0.95

    def cancel(fraction, message):
        raise Cancelled

    with pytest.raises(Cancelled):
        starter.segment(cine, cancel)


def text_page():
    page = Image.new("L", (400, 300))
    ImageDraw.Draw(page).text((60, 120), "PROBE NOT CONNECTED", 255, font_size=22)
    return np.array(page)


@pytest.mark.parametrize(
    ("grey", "cause"),
    [
        (np.full((200, 300), 90, np.uint8), "no tendon"),
        (np.random.default_rng(0).integers(0, 256, (200, 300), dtype=np.uint8), "no tendon"),
        (text_page(), "no tendon"),
        (np.zeros((8, 300), np.uint8), "300 x 8"),
    ],
)
def test_pictures_without_a_tendon_are_refused(starter, grey, cause):
    with pytest.raises(InputRefused, match=cause):
        starter.segment(Ultrasound(grey[None]))


def test_a_non_shoulder_keeps_its_outline_and_is_measured_only_once_accepted(starter, not_a_shoulder):
    ultrasound, segmentation = not_a_shoulder
    withheld = starter.assess(ultrasound, segmentation.masks)
    assert codes(segmentation) == codes(withheld) == ["not_a_shoulder"]
    assert (withheld.thickness_mm, withheld.views[0].measurements) == (None, None)
    accepted = starter.assess(ultrasound, segmentation.masks, accepted=True)
    assert (accepted.accepted, codes(accepted)) == (True, [])
    assert accepted.thickness_mm > 0


def test_a_model_without_the_check_never_raises_the_flag(starter, not_a_shoulder):
    model = replace(starter.model, card=structs.replace(starter.model.card, view_check=None))
    assert codes(TendonPipeline(model, "cpu", threads=1).segment(not_a_shoulder[0])) == []


@pytest.mark.parametrize(("review", "norms"), [({}, 0), ({"edited": True}, 2), ({"accepted": True}, 2)])
def test_the_starters_outline_meets_norms_only_after_review(starter, shoulder, review, norms):
    ultrasound, truth = shoulder
    middle = np.mean(starter.assess(ultrasound, truth[None]).views[0].measurements.median.ends_xy, axis=0)
    result = starter.assess(ultrasound, truth[None], site=Site(point_xy=tuple(middle)), **review)
    assert result.views[0].measurements.site.length_mm == pytest.approx(result.thickness_mm, abs=0.1)
    assert len(result.views[0].measurements.norms) == norms


def test_shoulders_of_the_second_simulation_pass_with_their_tears_inside(starter):
    shoulders = [acoustic_shoulder(np.random.default_rng(seed)) for seed in range(12)]
    results = [starter.segment(each.ultrasound) for each in shoulders]
    pairs = list(zip(results, shoulders, strict=True))
    assert [codes(result) for result in results] == [[]] * 12
    assert np.mean([dice(result.masks[0], each.tendon) for result, each in pairs]) > 0.9
    assert np.mean([result.masks[0][each.tear].mean() for result, each in pairs if each.tear.any()]) > 0.9


def test_the_check_goes_by_anatomy_on_real_scans_and_real_texture(starter, shared_data):
    scans = read_scans(shared_data, (128, 192))
    scores = starter_scores(starter.model, shared_data, scans, count=20)
    flagged = {score.on: score.value for score in scores if score.metric == FLAGGED}
    assert flagged["real non-shoulders left out of training and tuning"] >= 0.9
    assert flagged["unseen simulated non-shoulders, made texture"] >= 0.85
    assert flagged["unseen simulated shoulders, real texture of the test scans"] <= 0.05
