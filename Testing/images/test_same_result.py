"""However an image is stored, the starter models give the same outline, all the way from file to file."""

import numpy as np
import pytest
from images import dicom_writers as dicom
from images.formats import LOSSLESS, LOSSY
from images.scans import AXIS_ORDERS, about_x, reordered, resampled
from PIL import Image, ImageDraw

from mskcad.cohort.run import run_cohort
from mskcad.cohort.settings import Settings
from mskcad.datasets.shoulder.simulator import example
from mskcad.images.reading import read_ct, read_labels, read_mask
from mskcad.images.volume import Volume
from mskcad.images.writing import write_labels
from mskcad.spine.labels import CANAL, SAC

SCREEN_CORNER = (70, 110)


def run(task, folder, out):
    """The folder of each case, by name."""
    results = run_cohort([folder], out, Settings(task=task, device="cpu"), jobs=0)
    assert [(result.case, result.reason) for result in results if result.status != "ok"] == []
    return {result.case: out / result.case for result in results}


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def slab(scan, centre_lps, shape_kji, *, tilt_deg=0, angle_deg=0):
    """The scan as it would be with a tilted gantry, or with a stack turned as a whole. Pixels 0.8 mm, slices 2 mm."""
    ijk_to_lps = np.diag([0.8, 0.8, 2.0, 1.0])
    ijk_to_lps[:3, :2] = about_x(tilt_deg) @ ijk_to_lps[:3, :2]
    ijk_to_lps[:3, :3] = about_x(angle_deg) @ ijk_to_lps[:3, :3]
    ijk_to_lps[:3, 3] = centre_lps - ijk_to_lps[:3, :3] @ np.divide(shape_kji[::-1], 2)
    return resampled(scan, ijk_to_lps, shape_kji, order=1, outside=-1024)


def canal_dice(labels, reference):
    """On the grid of `labels`, which lies within the reference."""
    expected = resampled(
        reference.with_array(np.isin(reference.array_kji, (CANAL, SAC)).astype(np.float32)),
        labels.ijk_to_lps,
        labels.array_kji.shape,
        order=1,
    )
    return dice(np.isin(labels.array_kji, (CANAL, SAC)), expected.array_kji > 0.5)


def in_screenshot(grey):
    """A scanner's screen: a banner, settings, a grey bar, a ruler and a caliper."""
    (top, left), (rows, columns) = SCREEN_CORNER, grey.shape
    screen = Image.new("RGB", (columns + 200, rows + 130))
    screen.paste(Image.fromarray(grey), (left, top))
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, screen.width, 40), (40, 55, 90))
    draw.text((10, 12), "GENERAL HOSPITAL   01/02/2024 10:41   L12-5   MSK Shoulder   MI 0.9", "white", font_size=14)
    draw.multiline_text((10, 80), "FR 32\nGn 54\nDR 66\nD 3.0 cm", "white", font_size=14)
    draw.text((left, top + rows + 20), "RT SSP LAX      + Dist 0.52 cm", "yellow", font_size=16)
    screen.paste(Image.linear_gradient("L").resize((14, 140)), (left + columns + 55, top))
    for y in range(top, top + rows, 40):
        draw.line((left + columns + 12, y, left + columns + 20, y), "white")
    for y in (top + rows // 3, top + rows // 2):
        draw.text((left + columns // 2, y), "+", "yellow", font_size=16, anchor="mm")
    return screen


@pytest.fixture(scope="module")
def abdomen(shared_data):
    """A real scan, and a point in its lumbar spine."""
    scan = read_ct(shared_data / "ct" / "unlabelled" / "KiTS-00000.nii.gz")
    return scan, (scan.ijk_to_lps @ [*np.multiply(scan.array_kji.shape[::-1], 0.5), 1])[:3]


def test_all_48_axis_orders_give_the_same_labels(abdomen, tmp_path):
    scan = slab(*abdomen, (5, 150, 131))
    (tmp_path / "in").mkdir()
    for index, axes in enumerate(AXIS_ORDERS):
        write_labels(reordered(scan, *axes), tmp_path / "in" / f"{index}.nii")
    folders = run("spine", tmp_path / "in", tmp_path / "out")
    first = read_labels(folders["0"] / "labels.nii.gz")
    assert np.isin(first.array_kji, (CANAL, SAC)).any(axis=(1, 2)).all()
    for index, axes in enumerate(AXIS_ORDERS):
        labels, expected = read_labels(folders[str(index)] / "labels.nii.gz"), reordered(first, *axes)
        np.testing.assert_allclose(labels.ijk_to_lps, expected.ijk_to_lps, atol=1e-3)
        np.testing.assert_array_equal(labels.array_kji, expected.array_kji)


def write_tilted_and_angled(scan: Volume, centre_lps, folder):
    dicom.save_series(dicom.ct_slices(slab(scan, centre_lps, (70, 170, 170))), folder / "straight")
    for tilt_deg in (-15, 20):
        tilted = slab(scan, centre_lps, (30, 170, 170), tilt_deg=tilt_deg)
        dicom.save_series(dicom.ct_slices(tilted), folder / f"tilt{tilt_deg}")
    slices = []
    for height_mm, angle_deg in ((32, -10), (0, 5), (-32, 18)):
        stack = slab(scan, np.add(centre_lps, (0, 0, height_mm)), (9, 170, 170), angle_deg=angle_deg)
        slices += dicom.ct_slices(stack, first_number=len(slices) + 1, SeriesInstanceUID="1.2.3")
    dicom.save_series(slices, folder / "angled")


def test_gantry_tilt_and_angled_stacks_agree_with_the_straight_scan(abdomen, tmp_path):
    write_tilted_and_angled(*abdomen, tmp_path / "in")
    folders = run("spine", tmp_path / "in", tmp_path / "out")
    labels = {name: read_labels(folder / "labels.nii.gz") for name, folder in folders.items()}
    straight = labels.pop("straight")
    assert list(labels) == ["angled_stack1", "angled_stack2", "angled_stack3", "tilt-15", "tilt20"]
    scores = {name: canal_dice(one, straight) for name, one in labels.items()}
    assert min(scores.values()) >= 0.9, scores


def format_scores(grey, folder):
    """The Dice of each format's mask with that of the plain PNG."""
    (inputs := folder / "in").mkdir(parents=True)
    for name, write in (LOSSLESS | LOSSY).items():
        write(grey, inputs / f"{name.replace('.', '_')}.{name.partition('.')[2]}")
    in_screenshot(grey).save(inputs / "screen_png.png")
    in_screenshot(grey).save(inputs / "screen_jpg.jpg", quality=85)
    masks = {name: read_mask(case / "mask.png") > 0 for name, case in run("tendon", inputs, folder / "out").items()}
    plain = masks.pop("grey_png")
    (top, left), scores = SCREEN_CORNER, {}
    for name, mask in masks.items():
        expected = np.pad(plain, [(top, 130 - top), (left, 200 - left)]) if name.startswith("screen") else plain
        scores[name] = dice(mask, expected)
    return scores


def test_every_format_and_a_screenshot_give_the_same_mask(tmp_path):
    scores = format_scores(example()[0].frames[0], tmp_path)
    assert len(scores) == len(LOSSLESS) + len(LOSSY) + 1
    assert {name: score for name, score in scores.items() if score < (0.95 if "screen" in name else 0.97)} == {}
