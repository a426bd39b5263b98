import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from tendon.shapes import screenshot

from mskcad.datasets.shoulder.acoustic import acoustic_shoulder
from mskcad.images.reading import read_ultrasound
from mskcad.images.ultrasound import Region, Ultrasound
from mskcad.tendon.prepare import labelled_panes
from mskcad.tendon.scan_area import Box, find_panes


@pytest.fixture(scope="module")
def scans():
    frames = (acoustic_shoulder(np.random.default_rng(seed)).ultrasound.frames[0] for seed in (0, 2))
    return [np.array(Image.fromarray(frame).resize((400, 300))) for frame in frames]


def panes_of(grey, **fields):
    return find_panes(Ultrasound(grey[None], **fields))


def corners(places):
    return np.array([(columns.start, rows.start, columns.stop, rows.stop) for rows, columns in places])


def through_jpeg(grey):
    buffer = io.BytesIO()
    Image.fromarray(grey).save(buffer, "JPEG", quality=85)
    return np.array(Image.open(buffer))


def test_a_bare_scan_keeps_its_black_shadow(scans):
    grey = np.pad(scans[0], ((0, 150), (0, 0)))
    assert panes_of(grey) == (Box(0, 0, 400, 450),)


@pytest.mark.parametrize("background", [0, 45, 255])
@pytest.mark.parametrize(("count", "gap"), [(1, 0), (2, 0), (2, 2), (2, 14)])
def test_panes_are_found_in_a_screenshot(scans, count, gap, background):
    grey, places = screenshot(scans[:count], gap=gap, background=background)
    assert np.array(panes_of(grey)) == pytest.approx(corners(places), abs=2)


@pytest.mark.parametrize(("count", "gap"), [(1, 0), (2, 0), (2, 14)])
def test_jpeg_ripples_move_the_edges_but_little(scans, count, gap):
    grey, places = screenshot(scans[:count], gap=gap)
    # The ripples join the ruler, 19 pixels wide, to the scan, and reach to the end of their 8-pixel block.
    assert np.array(panes_of(through_jpeg(grey))) == pytest.approx(corners(places), abs=19 + 7)


@pytest.mark.parametrize("save", [np.array, through_jpeg])
def test_a_name_that_touches_the_scan_is_cropped_away(scans, save):
    picture = Image.fromarray(np.pad(scans[0], ((22, 0), (0, 0))))
    ImageDraw.Draw(picture).text((4, 2), "DOE, JANE  ID 12345678  02/04/1931  Shoulder R", 255, font_size=17)
    assert np.array(panes_of(save(np.array(picture)))) == pytest.approx(np.array([(0, 21, 400, 322)]), abs=3)


def test_a_frame_with_a_video_grabbers_noise_is_still_a_frame(scans):
    grey, places = screenshot(scans[:1], background=12)
    noisy = np.uint8(np.clip(grey + np.random.default_rng(0).normal(0, 1.2, grey.shape), 0, 255))
    assert np.array(panes_of(noisy)) == pytest.approx(corners(places), abs=4)


def test_a_doppler_box_and_a_central_caliper_line_do_not_cut_the_scan(scans):
    grey = scans[0].copy()
    grey[[60, 61, 240, 241], 20:380] = grey[60:240, [20, 21, 380, 381]] = grey[20:280, 200] = 255
    shot, places = screenshot([grey])
    assert np.array(panes_of(shot)) == pytest.approx(corners(places), abs=2)


def test_dicom_regions_are_panes_unless_one_lies_in_another(scans):
    regions = tuple(Region(left, 0, right, 301, (0.1, 0.1)) for left, right in [(400, 800), (0, 400), (50, 200)])
    assert panes_of(np.hstack([scans[0]] * 2), regions=regions) == (Box(0, 0, 400, 300), Box(400, 0, 800, 300))


def test_training_gets_each_pane_with_its_own_mask(scans):
    grey, places = screenshot(scans)
    mask = np.zeros_like(grey)
    mask[places[1]][150:] = 255
    images, masks = labelled_panes(Ultrasound(grey[None]), mask, (64, 96))
    assert images.shape == masks.shape == (2, 64, 96)
    assert masks.mean(axis=(1, 2)) == pytest.approx([0, 0.5], abs=0.02)


def test_real_scans_are_never_split_and_real_screenshots_lose_their_frames(shared_data):
    muscle = shared_data / "ultrasound" / "muscle"
    found = {path.name: find_panes(read_ultrasound(path)) for path in muscle.glob("*.png")}
    assert {len(panes) for panes in found.values()} == {1}
    # This probe leaves a sharp join down the middle of its images.
    assert found["img_00049.png"] == (Box(0, 0, 512, 512),)
    (lymph_node,) = find_panes(read_ultrasound(shared_data / "ultrasound" / "dicom" / "US1_UNCR.dcm"))
    assert lymph_node.top > 90
    assert lymph_node.bottom < 360
    assert lymph_node.shape_yx[0] > 200
