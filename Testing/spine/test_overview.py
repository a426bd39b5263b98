"""The spine's overview picture."""

from dataclasses import replace

import numpy as np
import pytest
from images.scans import reordered
from spine.phantoms import SpinePhantom

from mskcad.images.drawing import CYAN, GREEN, MAGENTA, ORANGE
from mskcad.spine.measuring import measure_spine
from mskcad.spine.overview import draw_overview


def picture(ct, labels, **keywords):
    return np.asarray(draw_overview(ct, labels, measure_spine(labels, ct), **keywords))


def pixels_of(colour, image):
    return np.argwhere((image == colour).all(axis=-1))


@pytest.fixture(scope="module")
def scan():
    return SpinePhantom(vertebrae=3, sacrum=True, radius_mm=200).scan((1, 1, 2))


def test_the_sagittal_view_faces_left_with_the_sac_inside_the_canal(scan):
    view = picture(*scan)[300:340, :400]
    body, canal, sac = (pixels_of(colour, view)[:, 1] for colour in (GREEN, CYAN, MAGENTA))
    assert body.min() < canal.min() < sac.min() < sac.max() < canal.max()


def test_the_voxel_order_does_not_show(scan):
    other = picture(*(reordered(volume, (2, 0, 1), (True, False, True)) for volume in scan))
    assert np.mean(np.abs(other.astype(int) - picture(*scan)) > 30) < 0.005


def test_only_a_level_under_a_limit_is_orange(scan):
    narrow = SpinePhantom(vertebrae=2, canal_mm=(9, 20), sac_mm=(7, 12)).scan((1, 1, 2))

    def is_orange(image):
        return (np.abs(image - np.array(ORANGE)) < 25).all(axis=-1).any()

    assert is_orange(picture(*narrow))
    assert not is_orange(picture(*scan))


def test_notes_are_wrapped_under_the_picture(scan):
    plain, noted = picture(*scan), picture(*scan, notes=["A starter model. " * 40])
    assert noted.shape[1] == plain.shape[1]
    assert noted.shape[0] > plain.shape[0] + 40


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("with_ct", [True, False])
def test_a_single_slice_is_drawn(calibrated, with_ct):
    ct, labels = SpinePhantom(vertebrae=1).scan(z_mm=(0, 0))
    image = picture(ct if with_ct else None, replace(labels, calibrated=calibrated))
    assert len(pixels_of(MAGENTA, image)) > 50
