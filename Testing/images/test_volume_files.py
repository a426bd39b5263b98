"""CT and labels as NIfTI, NRRD, MetaImage and pictures."""

import gzip
import tracemalloc
import zipfile

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from images import dicom_writers as dicom
from images.scans import AXIS_ORDERS, assert_same_in_patient, noise_scan, reordered
from PIL import Image

from mskcad.errors import InputRefused
from mskcad.images.reading import read_ct, read_labels
from mskcad.images.writing import write_labels

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".mha", ".mhd", ".nhdr"]
TO_RAS = np.diag([-1, -1, 1, 1])


def save_with_itk(volume, path, compress=False):
    image = sitk.GetImageFromArray(volume.array_kji)
    image.SetSpacing(volume.spacing_ijk_mm.tolist())
    image.SetOrigin(volume.ijk_to_lps[:3, 3].tolist())
    image.SetDirection((volume.ijk_to_lps[:3, :3] / volume.spacing_ijk_mm).ravel().tolist())
    sitk.WriteImage(image, path, compress)
    return path


def itk_grid(path):
    image = sitk.ReadImage(path)
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return np.column_stack([axes, image.GetOrigin()])


def nifti(volume, array_kji=None):
    return nibabel.Nifti1Image((volume.array_kji if array_kji is None else array_kji).T, TO_RAS @ volume.ijk_to_lps)


@given(st.sampled_from(AXIS_ORDERS), st.integers(-40, 40), st.sampled_from(SUFFIXES))
def test_labels_open_in_itk_on_the_input_grid(tmp_path_factory, axes, angle_deg, suffix):
    folder = tmp_path_factory.mktemp("ct")
    scan = reordered(noise_scan((5, 7, 9), angle_deg=angle_deg), *axes)
    volume = read_ct(path := save_with_itk(scan, folder / f"ct{suffix}"))
    assert_same_in_patient(volume, scan)
    labels = (volume.array_kji % 4).astype(np.uint8)
    write_labels(volume.with_array(labels), folder / "labels.nii.gz")
    np.testing.assert_allclose(itk_grid(folder / "labels.nii.gz"), itk_grid(path), atol=1e-4)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(folder / "labels.nii.gz")), labels)


@pytest.mark.parametrize("tilt_deg", [0.02, 0.5, 15, -30])
def test_shear_is_kept_and_itk_still_opens_the_labels(tmp_path, tilt_deg):
    scan = noise_scan(tilt_deg=tilt_deg)
    nifti(scan).to_filename(tmp_path / "ct.nii.gz")
    volume = read_ct(tmp_path / "ct.nii.gz")
    np.testing.assert_allclose(volume.ijk_to_lps, scan.ijk_to_lps, atol=1e-5)
    write_labels(volume.with_array(np.ones_like(scan.array_kji, np.uint8)), path := tmp_path / "labels.nii.gz")
    np.testing.assert_allclose(read_labels(path).ijk_to_lps, scan.ijk_to_lps, atol=1e-5)

    # ITK has no shear. It must put the labels on the grid that it gives the same scan as DICOM.
    files = [str(dicom.save(one, tmp_path / f"{k}.dcm")) for k, one in enumerate(dicom.ct_slices(scan))]
    np.testing.assert_allclose(itk_grid(path), itk_grid(files), atol=2e-3)


@pytest.mark.parametrize(("sform_code", "qform_code"), [(1, 1), (2, 1), (0, 1), (2, 0)])
def test_of_two_transforms_the_one_that_slicer_shows_is_taken(tmp_path, sform_code, qform_code):
    image = nifti(noise_scan())
    image.set_sform(image.affine, sform_code)
    image.set_qform(TO_RAS @ noise_scan(origin=(5, 5, 5), angle_deg=10).ijk_to_lps, qform_code, update_affine=False)
    nibabel.Nifti1Image(image.dataobj, None, image.header).to_filename(path := tmp_path / "ct.nii")
    np.testing.assert_allclose(read_ct(path).ijk_to_lps[:3], itk_grid(path), atol=1e-4)


@pytest.mark.parametrize("way", ["float", "scaled", "big-endian", "4-D", "metres", "NIfTI-2", "padded"])
def test_ways_to_store_a_nifti(tmp_path, way):
    scan = noise_scan()
    scan.array_kji[:, 0] = -1024
    image = nifti(scan)
    if way == "float":
        image = nifti(scan, scan.array_kji.astype(np.float64))
    elif way == "scaled":
        image = nifti(scan, (2 * (scan.array_kji + 1024)).astype(np.uint16))
        image.header.set_slope_inter(0.5, -1024)
    elif way == "big-endian":
        image = nibabel.Nifti1Image(image.dataobj, image.affine, image.header.as_byteswapped(">"))
    elif way == "4-D":
        image = nifti(scan, scan.array_kji[None])
    elif way == "metres":
        image = nibabel.Nifti1Image(image.dataobj, np.diag([0.001, 0.001, 0.001, 1]) @ image.affine)
        image.header.set_xyzt_units("meter")
    elif way == "NIfTI-2":
        image = nibabel.Nifti2Image(image.dataobj, image.affine)
    else:
        image = nifti(scan, np.where(scan.array_kji == -1024, -3024, scan.array_kji))
    image.to_filename(tmp_path / "ct.nii.gz")
    assert_same_in_patient(volume := read_ct(tmp_path / "ct.nii.gz"), scan)
    assert volume.array_kji.dtype == np.int16


@pytest.mark.parametrize("suffix", SUFFIXES[:4])
@pytest.mark.parametrize("name", ["ct.png", "Müller 腰椎/scan", "ct.zip"])
def test_names_do_not_matter(tmp_path, suffix, name):
    saved, path = save_with_itk(scan := noise_scan(), tmp_path / f"ct{suffix}"), tmp_path / name
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(saved, f"../../escaped{suffix}")
    else:
        saved.rename(path)
    assert_same_in_patient(volume := read_ct(path), scan)
    write_labels(volume, path.parent / "腰椎.nii.gz")
    assert_same_in_patient(read_ct(path.parent / "腰椎.nii.gz"), scan)
    assert not list(tmp_path.parent.parent.glob("escaped*"))


@pytest.mark.parametrize("suffix", SUFFIXES[:4])
@pytest.mark.parametrize("compress", [False, True])
def test_cut_off_and_nan_data_are_refused(tmp_path, suffix, compress):
    scan = noise_scan((6, 30, 30))
    path = save_with_itk(scan, tmp_path / f"ct{suffix}", compress)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputRefused, match="cut-off"):
        read_ct(path)
    with pytest.raises(InputRefused, match="NaN"):
        read_ct(save_with_itk(scan.with_array(np.where(scan.array_kji > 1490, np.nan, 1)), path, compress))


def test_other_refusals(tmp_path):
    scan, path = noise_scan(), tmp_path / "ct.nii"
    for image, reason in [
        (nifti(scan, np.zeros_like(scan.array_kji)), "blank"),
        (nifti(scan, np.stack([scan.array_kji] * 2)), "2 values in each voxel"),
        (nifti(scan, np.stack([scan.array_kji] * 9)), "9 volumes"),
        (nibabel.Nifti1Image(scan.array_kji, None), "no orientation"),
        (nibabel.Nifti1Image(scan.array_kji, np.diag([1000, 1000, 1000, 1])), "cannot be right"),
    ]:
        image.to_filename(path)
        with pytest.raises(InputRefused, match=reason):
            read_ct(path)
    for content, reason in [(b"", "0 bytes"), (b"<html>Not found</html>", "is not DICOM")]:
        path.write_bytes(content)
        with pytest.raises(InputRefused, match=reason):
            read_ct(path)


@pytest.mark.parametrize("kind", ["nii.gz", "nrrd", "mha"])
def test_a_huge_size_is_refused_from_the_header(tmp_path, kind):
    header = nifti(noise_scan()).header
    header.set_data_shape((4000, 4000, 4000))
    (path := tmp_path / f"ct.{kind}").write_bytes(
        {
            "nii.gz": gzip.compress(header.binaryblock + bytes(1000)),
            "nrrd": b"NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nendian: little\nencoding: raw\n\n00",
            "mha": b"NDims = 3\nDimSize = 4000 4000 4000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n00",
        }[kind]
    )
    tracemalloc.start()
    try:
        with pytest.raises(InputRefused, match="too large: 4000 x 4000 x 4000"):
            read_ct(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_windowed_slice_has_a_scale_only_if_the_user_gives_one(tmp_path):
    grey = np.arange(48, dtype=np.uint8).reshape(6, 8)
    Image.fromarray(grey).convert("RGB").save(path := tmp_path / "slice.png", dpi=(96, 96))
    np.testing.assert_array_equal(read_ct(path).array_kji, grey[None])
    assert not read_ct(path).calibrated
    scaled = read_ct(path, pixel_mm=0.4)
    assert (scaled.calibrated, scaled.spacing_ijk_mm[:2].tolist()) == (True, [0.4, 0.4])
