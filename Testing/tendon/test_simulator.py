import numpy as np
import pytest
from scipy import ndimage

from mskcad.datasets.shoulder.examples import outline_example, view_example
from mskcad.datasets.shoulder.real_scans import RealScans, load_scans, scenes
from mskcad.datasets.shoulder.simulator import Simulator
from mskcad.tendon.measuring import measure_tendon
from mskcad.tendon.outline import solid_piece


def drawn(make, count):
    return [make(np.random.default_rng(seed)) for seed in range(count)]


def test_a_seed_gives_the_same_image_and_real_texture_changes_it():
    scans = np.random.default_rng(0).integers(0, 255, (2, 128, 192), dtype=np.uint8)
    first, again, textured = (
        Simulator(scans=each, real_share=1).shoulder(np.random.default_rng(1)) for each in (None, None, scans)
    )
    assert np.array_equal(first.image, again.image)
    assert not np.array_equal(first.image, textured.image)


@pytest.mark.parametrize("view", ["long", "short"])
def test_tendons_are_as_thick_as_real_ones_and_lie_over_a_shadow(view):
    shoulders = drawn(lambda rng: Simulator(marks=False).shoulder(rng, view), 40)
    thickness_mm = [measure_tendon(s.image, s.mask > 0, s.pixel_xy_mm).maximum.length_mm for s in shoulders]
    assert 4.5 < np.median(thickness_mm) < 7.5
    assert min(solid_piece(s.mask > 0).sum() / s.mask.sum() for s in shoulders) > 0.98
    beneath = [np.maximum.accumulate(s.mask) > ndimage.maximum_filter(s.mask, (25, 1)) for s in shoulders]
    darker = [
        s.image[b].mean() < s.image[s.mask > 0].mean() for s, b in zip(shoulders, beneath, strict=True) if b.any()
    ]
    assert np.mean(darker) > 0.7


@pytest.mark.parametrize(("example", "low", "high"), [(outline_example, 0.9, 1), (view_example, 0.35, 0.65)])
@pytest.mark.filterwarnings("error")
def test_training_examples_survive_black_and_white_source_scans(example, low, high):
    scans = np.stack([np.zeros((32, 48), np.uint8), np.full((32, 48), 255, np.uint8)])
    examples = drawn(lambda rng: example(Simulator((32, 48), scans), rng), 100)
    assert {(each.shape, each.dtype.name) for pair in examples for each in pair} == {((32, 48), "uint8")}
    assert low <= np.mean([mask.any() for _, mask in examples]) <= high


def test_repeats_of_a_scene_are_grouped(tmp_path):
    rng = np.random.default_rng(0)
    first, second = (each.image for each in drawn(Simulator(marks=False).other, 2))
    repeat = np.clip(0.8 * np.roll(first, 2, axis=1) + rng.normal(0, 4, first.shape), 0, 255).astype(np.uint8)
    images = np.stack([first, second, repeat])
    assert scenes(images).tolist() == [0, 1, 0]
    RealScans(images, np.array(["a", "b", "c"]), np.array(["train", "test", "train"])).save(tmp_path / "scans.npz")
    assert np.array_equal(load_scans(tmp_path / "scans.npz").images_to("test"), second[None])
