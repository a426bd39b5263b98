"""Ultrasound as scanners and picture programs save it."""

import numpy as np
import pytest
import SimpleITK as sitk
from images import dicom_writers as dicom
from images.formats import LOSSLESS, LOSSY
from images.scans import noise_scan
from PIL import Image
from scipy import ndimage

from mskcad.errors import InputRefused
from mskcad.images.grey import ultrasound_from_array
from mskcad.images.reading import read_ct, read_labels, read_mask, read_ultrasound
from mskcad.images.ultrasound import Region
from mskcad.images.writing import write_labels, write_mask

GREY = ndimage.zoom(np.random.default_rng(0).integers(0, 256, (12, 16)), 5, order=1).astype(np.uint8)
CINE = np.stack([GREY, GREY[::-1], GREY // 2])


def codes(ultrasound):
    return [flag.code for flag in ultrasound.flags]


@pytest.mark.parametrize("name", [*LOSSLESS, *LOSSY])
def test_every_format_gives_the_same_grey_and_no_scale(tmp_path, name):
    (LOSSLESS | LOSSY)[name](GREY, tmp_path / name)
    ultrasound = read_ultrasound(tmp_path / name)
    assert (ultrasound.frames.shape, ultrasound.frames.dtype) == ((1, 60, 80), np.uint8)
    assert np.corrcoef(ultrasound.frames.ravel(), GREY.ravel())[0, 1] > 0.99
    assert name in LOSSY or np.array_equal(ultrasound.frames[0], GREY)
    assert (ultrasound.regions, ultrasound.pixel_xy_mm, ultrasound.flags) == ((), None, ())


@pytest.mark.parametrize("channels", [None, 1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_an_array_from_slicer_gives_the_same_as_its_file(channels, dtype):
    array = CINE if channels is None else np.stack([CINE, CINE, CINE, np.full_like(CINE, 255)][:channels], axis=-1)
    np.testing.assert_array_equal(ultrasound_from_array(array.astype(dtype)).frames, CINE)


@pytest.mark.parametrize("name", ["cine.dcm", "cine.tif", "cine.nii.gz", "cine.nrrd"])
def test_cines(tmp_path, name):
    path = tmp_path / name
    if path.suffix == ".dcm":
        dicom.save(dicom.ultrasound(np.stack([CINE] * 3, axis=-1), photometric="RGB"), path)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(CINE), path)
    np.testing.assert_array_equal(read_ultrasound(path).frames, CINE)


LEFT, RIGHT = Region(0, 5, 40, 60, (0.1, 0.1)), Region(40, 5, 80, 60, (0.2, 0.2))


@pytest.mark.parametrize(
    ("items", "regions", "flags"),
    [
        ([], (), []),
        ([dicom.region(0, 5, 39, 59, 0.1), dicom.region(40, 5, 80, 60, 0.2)], (LEFT, RIGHT), []),
        ([dicom.region(9, 9, 20, 20, 0.1, data_type=2), dicom.region(0, 5, 39, 59, 0.1)], (LEFT,), []),
        ([dicom.region(0, 5, 39, 59, 0.1), dicom.region(40, 5, 79, 59, 9, spatial_format=3, units=4)], (LEFT,), []),
        ([dicom.region(0, 5, 39, 59, 0.1), dicom.region(80, 5, 159, 119, 0.1)], (), ["calibration_ignored"]),
        ([dicom.region(0, 5, 39, 59, 0)], (), ["calibration_ignored"]),
        ([dicom.region(0, 5, 39, 59, 0.1, data_type=0)], (LEFT,), []),
        ([dicom.region(0, 0, 0, 0, 0, data_type=0), dicom.region(0, 5, 39, 59, 0.1)], (LEFT,), []),
    ],
    ids=["none", "two panes", "colour box", "spectrum", "shrunk picture", "no scale", "untyped", "unused slot"],
)
def test_calibrated_regions(tmp_path, items, regions, flags):
    path = dicom.save(dicom.ultrasound(GREY, *items, PixelSpacing=[1, 1]), tmp_path / "a.dcm")
    ultrasound = read_ultrasound(path)
    assert (ultrasound.regions, codes(ultrasound), ultrasound.pixel_xy_mm) == (regions, flags, None)


@pytest.mark.parametrize(
    ("name", "pixel_mm", "flags"),
    [
        ("JPGLosslessP14SV1_1s_1f_8b", [0.2548], []),
        ("OBXXXX1A", [0.2623], []),
        ("OBXXXX1A_rle_2frame", [0.2623], ["colour_overlay"]),  # Its second frame has the palette reversed.
        ("US1_UNCR", [], ["colour_overlay"]),
        ("US1_J2KR", [], ["colour_overlay"]),
        ("color-pl", [], ["colour_overlay"]),
        ("examples_ybr_color", [], ["calibration_ignored"]),
    ],
)
def test_real_scanner_files(shared_data, name, pixel_mm, flags):
    ultrasound = read_ultrasound(path := shared_data / "ultrasound" / "dicom" / f"{name}.dcm")
    assert [np.round(region.pixel_xy_mm, 4).tolist() for region in ultrasound.regions] == [[mm, mm] for mm in pixel_mm]
    assert codes(ultrasound) == flags
    expected = sitk.GetArrayFromImage(sitk.ReadImage(path))
    full_scale = np.iinfo(expected.dtype).max
    expected = (expected @ [0.299, 0.587, 0.114] if expected.ndim == 4 else expected) * 255.0 / full_scale
    assert ultrasound.frames.shape == expected.shape
    assert np.abs(ultrasound.frames - expected).mean() < 0.5


def test_doppler_is_flagged_and_a_coloured_banner_is_not():
    rgb = np.stack([GREY] * 3, axis=-1)[None]
    rgb[0, :10] = (20, 60, 200)
    assert codes(ultrasound_from_array(rgb)) == []
    rgb[0, 25:35, 30:40] = (220, 40, 0)
    assert codes(ultrasound_from_array(rgb)) == ["colour_overlay"]


@pytest.mark.parametrize("read", [read_ultrasound, read_ct])
@pytest.mark.parametrize("pixel_mm", [0, -0.1, 78, float("nan")])
def test_an_impossible_scale_is_refused(tmp_path, read, pixel_mm):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    with pytest.raises(InputRefused, match="pixel size must be"):
        read(tmp_path / "a.png", pixel_mm=pixel_mm)


def test_refusals(tmp_path):
    dicom.save_series(dicom.ct_slices(noise_scan()), tmp_path / "series")
    write_labels(noise_scan(), tmp_path / "ct.nii.gz")
    write_labels(noise_scan().with_array(noise_scan().array_kji.clip(-120)), tmp_path / "airless.nii")
    Image.new("RGB", (50, 50), "grey").save(tmp_path / "blank.png")
    Image.fromarray(GREY > 100).save(tmp_path / "mask.png")
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    Image.fromarray(np.where(GREY > 200, np.nan, GREY).astype(np.float32)).save(tmp_path / "nan.tif")
    for name in ("grey.png", "grey.jpg", "grey.dcm"):
        (LOSSLESS | LOSSY)[name](GREY, path := tmp_path / name)
        path.write_bytes(path.read_bytes()[:-300])
    for name, reason in {
        "mask.png": "looks like a mask",
        "series": "series is CT, not ultrasound",
        "ct.nii.gz": "looks like CT",
        "airless.nii": "looks like CT",
        "blank.png": "blank",
        "huge.png": "too large: 9000 x 9000",
        "nan.tif": "NaN",
        "missing.png": "missing.png cannot be read",
        **dict.fromkeys(("grey.png", "grey.jpg", "grey.dcm"), "cut-off"),
    }.items():
        with pytest.raises(InputRefused, match=reason):
            read_ultrasound(tmp_path / name)


def test_a_volume_file_gives_no_scale_but_its_masks_overlay_it(tmp_path):
    write_labels(cine := noise_scan(angle_deg=10).with_array(CINE), tmp_path / "cine.nii.gz")
    ultrasound = read_ultrasound(tmp_path / "cine.nii.gz")
    assert (ultrasound.regions, ultrasound.pixel_xy_mm) == ((), None)
    masks = read_labels(write_mask(CINE // 200, ultrasound, tmp_path))
    np.testing.assert_allclose(masks.ijk_to_lps, cine.ijk_to_lps, atol=1e-5)


def test_masks_are_written_as_0_and_255_at_full_size(tmp_path):
    masks = (CINE > 150).astype(np.uint8)
    still = write_mask(masks[:1], ultrasound_from_array(GREY), tmp_path)
    np.testing.assert_array_equal(Image.open(still), 255 * masks[0])
    np.testing.assert_array_equal(read_mask(still), masks[0])
    cine = write_mask(masks, ultrasound_from_array(CINE), tmp_path)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(cine)), 255 * masks)
    assert sorted(path.name for path in tmp_path.iterdir()) == [cine.name, still.name] == ["mask.nii.gz", "mask.png"]
