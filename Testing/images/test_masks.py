"""Masks and label maps as drawing programs and Slicer save them."""

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from mskcad.errors import InputRefused
from mskcad.images.masks import spine_label_of
from mskcad.images.reading import read_labels, read_mask
from mskcad.spine.labels import BODY, CANAL, LABEL_NAMES, SAC

ROWS, COLUMNS = np.mgrid[:60, :80]
SHAPE = (np.hypot(ROWS - 25, (COLUMNS - 30) / 2) < 12).astype(np.uint8)
OTHER = (np.hypot(ROWS - 48, COLUMNS - 65) < 8).astype(np.uint8)
SOFT = ndimage.gaussian_filter(255 * SHAPE, 1)


def painted(*colours, indices=SHAPE):
    return Image.fromarray(np.array(colours, np.uint8)[indices])


def with_palette(indices, *colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.ravel(colours).tolist())
    return picture


def save_segments(path, layers, *segments):
    """`segments` are (name, layer, value)."""
    image = sitk.GetImageFromArray(np.stack(layers, axis=-1).astype(np.uint8), isVector=True)
    for index, (name, layer, value) in enumerate(segments):
        for key, text in {"ID": f"id{index}", "Name": name, "Layer": layer, "LabelValue": value}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    sitk.WriteImage(image, path)
    return path


CLEAR = {
    "0-1.png": Image.fromarray(SHAPE),
    "0-255.png": Image.fromarray(255 * SHAPE),
    "one-bit.png": Image.fromarray(SHAPE > 0),
    "16-bit.png": Image.fromarray(SHAPE.astype(np.uint16) * 65535),
    "soft.png": Image.fromarray(SOFT),
    "soft-float.tif": Image.fromarray(SOFT.astype(np.float32) / 255),
    "soft-palette.png": Image.fromarray(SOFT).convert("RGB").quantize(),
    "lossy.jpg": Image.fromarray(255 * SHAPE),
    "blue.png": painted((0, 0, 0), (0, 0, 255)),
    "opaque.png": painted((0, 0, 0, 255), (255, 255, 255, 255)),
    "red-on-clear-white.png": painted((255, 255, 255, 0), (255, 0, 0, 128)),
    "alpha-only.png": painted((0, 0, 0, 0), (0, 0, 0, 255)),
    "palette.png": with_palette(SHAPE, (0, 0, 0), (128, 0, 0)),
    "viridis.png": with_palette(SHAPE, (68, 1, 84), (253, 231, 37)),
    "reordered-palette.png": with_palette(1 - SHAPE, (255, 0, 0), (0, 0, 0)),
}
AMBIGUOUS = {
    "several labels .1, 2.": Image.fromarray(SHAPE + 2 * OTHER),
    "several labels .128, 255.": Image.fromarray(255 * SHAPE + 128 * OTHER),
    "several labels .0/255/0, 255/0/0.": painted((0, 0, 0), (255, 0, 0), (0, 255, 0), indices=SHAPE + 2 * OTHER),
    "several labels .1, 2.. Keep": with_palette(SHAPE + 2 * OTHER, (0, 0, 0), (128, 0, 0), (0, 128, 0)),
    "inverted": Image.fromarray(255 - 255 * SHAPE),
    "looks like an image": Image.fromarray(np.random.default_rng(0).integers(0, 256, SHAPE.shape, np.uint8)),
}


@pytest.mark.parametrize("name", CLEAR)
def test_every_form_gives_the_same_mask(tmp_path, name):
    CLEAR[name].save(tmp_path / name)
    mask = read_mask(tmp_path / name)
    assert mask.dtype == np.uint8
    np.testing.assert_array_equal(mask, SOFT.max() / 2 < SOFT if "soft" in name else SHAPE)


@pytest.mark.parametrize("reason", AMBIGUOUS)
def test_an_ambiguous_mask_is_refused(tmp_path, reason):
    AMBIGUOUS[reason].save(tmp_path / "mask.png")
    with pytest.raises(InputRefused, match=reason):
        read_mask(tmp_path / "mask.png")


def test_one_label_can_be_chosen_and_an_empty_mask_is_valid(tmp_path):
    with_palette(SHAPE + 2 * OTHER, (0, 0, 0), (128, 0, 0), (0, 128, 0)).save(path := tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(path, label=2), OTHER)
    np.testing.assert_array_equal(read_labels(path).array_kji[0], SHAPE + 2 * OTHER)
    Image.new("RGBA", (80, 60), "black").save(path)
    np.testing.assert_array_equal(read_mask(path), 0 * SHAPE)


def test_a_tendon_segment_is_found_by_its_name(tmp_path):
    path, layers = tmp_path / "mask.seg.nrrd", [(SHAPE * 2 + OTHER)[None]]
    np.testing.assert_array_equal(read_mask(save_segments(path, layers, ("Bursa", 0, 1), ("Tendon", 0, 2))), SHAPE)
    np.testing.assert_array_equal(read_mask(save_segments(path, [SHAPE[None]], ("Segment_1", 0, 1))), SHAPE)
    with pytest.raises(InputRefused, match="none is named 'tendon': 'A', 'B'"):
        read_mask(save_segments(path, layers, ("A", 0, 1), ("B", 0, 2)))


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_spine_segments_in_any_order(tmp_path, order):
    sac = ndimage.binary_erosion(SHAPE, iterations=4)
    segments = [("Dural sac", 1, 1), ("Vertebral body", 0, 1), ("Spinal canal", 0, 2), ("Disc", 1, 2)][::order]
    layers = [np.stack([plane] * 2) for plane in (2 * SHAPE + OTHER, sac + 2 * (ROWS < 3))]
    labels = read_labels(save_segments(tmp_path / "spine.seg.nrrd", layers, *segments))
    np.testing.assert_array_equal(labels.array_kji[1], np.select([sac, SHAPE > 0, OTHER > 0], [SAC, CANAL, BODY]))


def test_segment_names_stand_for_the_spine_labels():
    assert [spine_label_of(name) for name in LABEL_NAMES] == [None, CANAL, SAC, BODY]
    names = ("ThecalSac_1", "L4 body", "canal outside the sac", "sacrum", "vertebra")
    assert [spine_label_of(name) for name in names] == [SAC, BODY, CANAL, None, None]


def test_what_is_no_label_map_is_refused(tmp_path):
    with pytest.raises(InputRefused, match=r"No segment .* 'Segment_1'"):
        read_labels(save_segments(tmp_path / "a.seg.nrrd", [SHAPE[None]], ("Segment_1", 0, 1)))
    for values in (0.5 * SHAPE, -1000.0 * SHAPE):
        sitk.WriteImage(sitk.GetImageFromArray(values[None]), tmp_path / "b.nii.gz")
        with pytest.raises(InputRefused, match="not a label map"):
            read_labels(tmp_path / "b.nii.gz")
