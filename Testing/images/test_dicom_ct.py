"""CT as DICOM, as scanners and archives write it."""

import re
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from images import dicom_writers as dicom
from images.scans import AXIS_ORDERS, assert_same_in_patient, noise_scan, reordered
from pydicom import uid
from pydicom.data import get_testdata_file

from mskcad.cohort.finding import find_cases
from mskcad.errors import InputRefused
from mskcad.images import dicom_files
from mskcad.images.reading import read_ct


def stacks_in(folder):
    return {case.name: read_ct(case.source) for case in find_cases([folder], "spine")}


def ramp(z_mm):
    """Slices at these heights, whose value is ten times their height."""
    slices = []
    for number, z in enumerate(z_mm, start=1):
        scan = noise_scan((1, 4, 4), origin=(0, 0, z))
        scan.array_kji[:] = round(10 * z)
        slices += dicom.ct_slices(scan, first_number=number, SeriesInstanceUID="1.2.3")
    return slices


@given(st.sampled_from(AXIS_ORDERS), st.integers(-40, 40), st.integers(-30, 30), st.booleans())
def test_any_pose_and_gantry_tilt_keeps_each_voxel_in_place(tmp_path_factory, axes, angle_deg, tilt_deg, multi_frame):
    # DICOM can hold a tilt between slices, but not within one.
    scan = noise_scan(angle_deg=angle_deg, tilt_deg=tilt_deg if axes[0][2] == 2 else 0)
    slices = dicom.ct_slices(reordered(scan, *axes))
    folder = dicom.save_series([dicom.enhanced(slices)] if multi_frame else slices, tmp_path_factory.mktemp("ct"))
    volume = read_ct(folder)
    assert_same_in_patient(volume, scan)
    assert (volume.modality, volume.patient_id, volume.flags, volume.array_kji.dtype) == ("CT", "P1", (), np.int16)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.RLELossless,
        uid.JPEGLSLossless,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        "no preamble",
    ],
)
def test_encodings(tmp_path, syntax):
    scan = noise_scan((3, 64, 64))
    scan.array_kji[:, 8:] = 40
    for index, one in enumerate(dicom.ct_slices(scan)):
        if syntax == "no preamble":
            del one.file_meta
            one.save_as(tmp_path / str(index), implicit_vr=True)
            continue
        if syntax.is_compressed:
            one.compress(syntax)
        one.file_meta.TransferSyntaxUID = syntax
        dicom.save(one, tmp_path / str(index))
    assert_same_in_patient(read_ct(tmp_path), scan)


def test_a_deflated_file_is_measured_before_it_is_inflated(monkeypatch):
    monkeypatch.setattr(dicom_files, "MAX_DEFLATED_BYTES", 100_000)
    with pytest.raises(InputRefused, match="too large"):
        read_ct(get_testdata_file("image_dfl.dcm"))


def test_lossless_jpeg_is_rescaled_once(tmp_path):
    scan = noise_scan((3, 32, 32))
    scan.array_kji[:, 8:] = 40
    for index, one in enumerate(dicom.ct_slices(scan)):
        writer = sitk.ImageFileWriter()
        writer.SetImageIO("GDCMImageIO")
        writer.SetCompressor("JPEG")
        writer.Execute(sitk.GetImageFromArray(one.pixel_array), str(tmp_path / "jpeg.dcm"), True, -1)
        packed = pydicom.dcmread(tmp_path / "jpeg.dcm")
        assert packed.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
        one["PixelData"], one.file_meta.TransferSyntaxUID = packed["PixelData"], uid.JPEGLosslessSV1
        dicom.save(one, tmp_path / "ct" / str(index))
    assert_same_in_patient(read_ct(tmp_path / "ct"), scan)

    path = tmp_path / "ct" / "1"
    path.write_bytes(re.sub(rb"(?s)(\xff\xc3...)....", lambda found: found[1] + b"\xff" * 4, path.read_bytes()))
    with pytest.raises(InputRefused, match="damaged"):
        read_ct(tmp_path / "ct")


@pytest.mark.parametrize("name", ["KiTS-00000_siemens_5mm", "CMB-CRC_ge_thoracic", "siemens_jpeg2000"])
def test_real_series_match_simpleitk(shared_data, tmp_path, name):
    archive = shared_data / "ct" / "dicom" / f"{name}.zip"
    shutil.unpack_archive(archive, tmp_path)
    files = sorted(
        tmp_path.iterdir(), key=lambda p: pydicom.dcmread(p, stop_before_pixels=True).ImagePositionPatient[2]
    )
    expected, volume = sitk.ReadImage(list(map(str, files))), read_ct(archive)
    assert np.array_equal(volume.array_kji, sitk.GetArrayViewFromImage(expected).clip(min=-1024))
    corner = np.subtract(expected.GetSize(), 1).tolist()
    np.testing.assert_allclose((volume.ijk_to_lps @ [*corner, 1])[:3], expected.TransformIndexToPhysicalPoint(corner))


def test_one_slice_is_as_thick_as_its_header_says():
    volume = read_ct(get_testdata_file("CT_small.dcm"))
    assert volume.array_kji.shape == (1, 128, 128)
    np.testing.assert_allclose(volume.spacing_ijk_mm, [0.661468, 0.661468, 5])


def test_each_slice_has_its_own_rescale(tmp_path):
    scan = noise_scan()
    slices = dicom.ct_slices(scan)
    slices[3].RescaleSlope, slices[3].RescaleIntercept = 0.5, 0
    expected = scan.array_kji.astype(float)
    expected[3] = (expected[3] + 1024) / 2
    np.testing.assert_array_equal(read_ct(dicom.save_series(slices, tmp_path)).array_kji, expected)


@pytest.mark.parametrize(("padding", "expected"), [(65535, -1024), (63536, -1024), (1024, 0)])
def test_padding_becomes_air_unless_it_is_a_tissue_value(tmp_path, padding, expected):
    scan = noise_scan((1, 4, 4))
    (one,) = dicom.ct_slices(scan)
    one.PixelData = np.where(np.eye(4), padding, one.pixel_array).astype(np.uint16).tobytes()
    one.add_new("PixelPaddingValue", "US", padding)
    values = read_ct(dicom.save(one, tmp_path / "a.dcm")).array_kji
    np.testing.assert_array_equal(values, np.where(np.eye(4), expected, scan.array_kji))


@pytest.mark.parametrize("z_mm", [[0, 2, 4, 8, 10, 12], [0, 1, 2, 3, 4, 7, 10, 13], [0, 8, 16, 32, 40]])
def test_uneven_slices_are_interpolated_at_their_true_heights(tmp_path, z_mm):
    volume = read_ct(dicom.save_series(ramp(z_mm), tmp_path))
    heights = np.arange(0, z_mm[-1] + 0.1, z_mm[1])
    np.testing.assert_allclose(volume.ijk_to_lps[2], [0, 0, z_mm[1], 0])
    np.testing.assert_array_equal(volume.array_kji[:, 0, 0], 10 * heights)
    assert [flag.code for flag in volume.flags] == ["uneven_slices"]


def test_rounded_positions_are_still_even(tmp_path):
    volume = read_ct(dicom.save_series(ramp(np.round(0.625 * np.arange(17), 1)), tmp_path))
    assert (len(volume.array_kji), volume.spacing_ijk_mm[2], volume.flags) == (17, 0.625, ())


def test_copies_and_a_repeated_position_are_dropped(tmp_path):
    slices = ramp([0, 2, 4, 4, 6, 8])
    volume = read_ct(dicom.save_series(slices + slices, tmp_path))
    assert (volume.array_kji[:, 0, 0].tolist(), volume.flags) == ([0, 20, 40, 60, 80], ())


@pytest.mark.parametrize(
    ("z_mm", "lengths"), [([0, 2, 4, 30, 32, 34, 36], [3, 4]), ([0, 35, 70], [1, 1, 1]), ([0, 40], [1, 1])]
)
def test_nothing_is_interpolated_across_a_wide_gap(tmp_path, z_mm, lengths):
    cases = find_cases([dicom.save_series(ramp(z_mm), tmp_path)], "spine")
    assert [len(case.source.files) for case in cases] == lengths


@pytest.mark.parametrize("multi_frame", [False, True])
def test_each_angled_stack_is_a_case_in_its_own_plane(tmp_path, multi_frame):
    # They overlap, two share an angle, and those two differ only in where the field of view is centred.
    poses = [(-5, (0, 0, 0)), (-5, (0, 9, -13)), (12, (0, 5, -20)), (25, (0, 15, -25))]
    scans = [noise_scan(angle_deg=angle, origin=origin, seed=seed) for seed, (angle, origin) in enumerate(poses)]
    slices = []
    for scan in scans:
        slices += dicom.ct_slices(scan, first_number=len(slices) + 1, SeriesInstanceUID="1.2.3")
    dicom.save_series([dicom.enhanced(slices)] if multi_frame else slices, tmp_path / "IM0")
    stacks = stacks_in(tmp_path)
    assert list(stacks) == [f"IM0_stack{number}" for number in (1, 2, 3, 4)]
    for volume, scan in zip(stacks.values(), scans, strict=True):
        assert_same_in_patient(volume, scan)
    with pytest.raises(InputRefused, match="4 separate"):
        read_ct(tmp_path)


@pytest.mark.parametrize(("acquisition", "shift_mm"), [(1, 0), (2, 0), (2, 0.7)])
def test_two_phases_in_one_series_are_not_mixed(tmp_path, acquisition, shift_mm):
    first, second = noise_scan(), noise_scan(origin=(-20, 30, -100 + shift_mm), seed=1)
    slices = dicom.ct_slices(first, SeriesInstanceUID="1.2.3", AcquisitionNumber=1)
    slices += dicom.ct_slices(second, first_number=7, SeriesInstanceUID="1.2.3", AcquisitionNumber=acquisition)
    for volume, scan in zip(stacks_in(dicom.save_series(slices, tmp_path)).values(), (first, second), strict=True):
        assert_same_in_patient(volume, scan)


@pytest.mark.parametrize("slices_per_turn", [1, 2, 3])
def test_a_step_and_shoot_scan_stays_whole(tmp_path, slices_per_turn):
    slices = dicom.ct_slices(scan := noise_scan())
    for index, one in enumerate(slices):
        one.AcquisitionNumber = index // slices_per_turn
    assert_same_in_patient(read_ct(dicom.save_series(slices, tmp_path)), scan)


def test_a_reformat_loses_its_reference_picture(tmp_path):
    scan = noise_scan((12, 4, 4))
    slices = dicom.ct_slices(noise_scan((1, 4, 4), angle_deg=90), SeriesInstanceUID="1.2.3")
    slices += dicom.ct_slices(scan, first_number=2, SeriesInstanceUID="1.2.3")
    assert_same_in_patient(read_ct(dicom.save_series(slices, tmp_path)), scan)


def test_a_cut_off_slice_is_named(tmp_path):
    path = dicom.save_series(dicom.ct_slices(noise_scan()), tmp_path) / "IM3"
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputRefused, match="IM3 is a damaged or cut-off"):
        read_ct(tmp_path)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"PixelSpacing": None}, "no usable PixelSpacing"),
        ({"PixelSpacing": [0, 1]}, "impossible"),
        ({"PixelSpacing": [900, 900]}, "cannot be right"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "impossible"),
        ({"Rows": 60000, "Columns": 60000}, "too large"),
        ({"NumberOfFrames": 2}, "where each lies"),
        ({"Modality": "US"}, "is ultrasound, not CT"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "Scouts"),
    ],
)
def test_refusals(tmp_path, fields, reason):
    with pytest.raises(InputRefused, match=reason):
        read_ct(dicom.save_series(dicom.ct_slices(noise_scan((1, 8, 8)), **fields), tmp_path))


def test_mri_is_read_as_mri_for_the_model_to_judge():
    assert read_ct(get_testdata_file("MR_small.dcm")).modality == "MR"
