import json
import subprocess
import sysconfig
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from images import dicom_writers as dicom
from images.scans import noise_scan, reordered, resampled
from PIL import Image
from spine.phantoms import SpinePhantom

from mskcad.cohort.dicom_export import export_dicom
from mskcad.cohort.finding import find_cases
from mskcad.cohort.result import Result
from mskcad.errors import InputRefused
from mskcad.images.reading import read_ct, read_labels, read_ultrasound
from mskcad.spine.measuring import measure_spine
from mskcad.tendon.assessment import assess_outlines


@pytest.fixture(scope="module")
def spine():
    """A leaning spine, so that any mirroring shows."""
    ct, labels = SpinePhantom(vertebrae=3, lean_deg=8, tilt_deg=10).scan(spacing_xyz=(1, 1.2, 3))
    result = Result(
        task="spine",
        model="model\\one",
        caveat="Learned from rules.",
        flag_meanings={"a_rather_long_flag_code": "A doubt."},
        measurements=measure_spine(labels, ct),
    )
    return ct, labels, result


def dcmqi(tool, **options):
    arguments = [str(part) for key, value in options.items() for part in (f"--{key}", value)]
    subprocess.run([Path(sysconfig.get_path("scripts")) / tool, *arguments], check=True, capture_output=True)


def export(folder, labels, result, out):
    """As a run does it: the labels are put on the grid that reading gives."""
    case = find_cases([folder], "spine")[0]
    ct = read_ct(case.source)
    out.mkdir()
    return export_dicom(case.source, resampled(labels, ct.ijk_to_lps, ct.array_kji.shape).array_kji, result, out)


def values_in(group):
    return {measurement.name.meaning: measurement.value for measurement in group.get_measurements()}


@pytest.mark.parametrize(
    ("order", "flips", "multi_frame"),
    [
        pytest.param((0, 1, 2), (False, False, True), False, id="head first"),
        pytest.param((0, 1, 2), (True, False, False), False, id="feet first"),
        pytest.param((0, 1, 2), (False, True, False), False, id="columns towards the front"),
        pytest.param((1, 2, 0), (False, True, False), False, id="sagittal"),
        pytest.param((0, 1, 2), (True, True, True), True, id="prone and enhanced"),
    ],
)
def test_dcmqi_reads_back_every_voxel_in_its_place(spine, tmp_path, order, flips, multi_frame):
    ct, labels, result = spine
    slices = dicom.ct_slices(reordered(ct, order, flips))
    dicom.save_series([dicom.enhanced(slices)] if multi_frame else slices, tmp_path / "in")
    segmentation, _ = export(tmp_path / "in", labels, result, tmp_path / "out")

    dcmqi("segimage2itkimage", inputDICOM=segmentation, outputDirectory=tmp_path, outputType="nrrd")
    for label in (1, 2, 3):
        path = tmp_path / f"{label}.nrrd"
        back = resampled(read_labels(path), labels.ijk_to_lps, labels.array_kji.shape)
        np.testing.assert_array_equal(back.array_kji > 0, labels.array_kji == label)
        assert np.count_nonzero(sitk.GetArrayFromImage(sitk.ReadImage(path))) == np.sum(labels.array_kji == label)


@pytest.mark.parametrize("multi_frame", [False, True])
def test_each_frame_refers_to_the_slice_that_it_lies_on(spine, tmp_path, multi_frame):
    ct, labels, result = spine
    slices = dicom.ct_slices(ct)[::-1]
    del slices[9]
    # A second stack in the same series, or the same file, which the result must leave out.
    slices += dicom.ct_slices(noise_scan((2, *ct.array_kji.shape[1:]), angle_deg=20), first_number=100, SeriesNumber=3)
    files = [dicom.enhanced(slices)] if multi_frame else slices
    dicom.save_series(files, tmp_path / "in")
    segmentation = pydicom.dcmread(export(tmp_path / "in", labels, result, tmp_path / "out")[0])

    by_uid = {one.SOPInstanceUID: one for one in files}
    for groups, frame in zip(segmentation.PerFrameFunctionalGroupsSequence, segmentation.pixel_array, strict=True):
        (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
        image = by_uid[reference.ReferencedSOPInstanceUID]
        assert reference.ReferencedSOPClassUID == image.SOPClassUID
        position = (slices[reference.ReferencedFrameNumber - 1] if multi_frame else image).ImagePositionPatient
        np.testing.assert_allclose(groups.PlanePositionSequence[0].ImagePositionPatient, position, atol=1e-4)
        k = round((np.linalg.inv(ct.ijk_to_lps) @ [*position, 1])[2])
        label = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        np.testing.assert_array_equal(frame, labels.array_kji[k] == label)
    listed = [
        one.ReferencedSOPInstanceUID for one in segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    ]
    assert sorted(listed) == sorted(one.SOPInstanceUID for one in (files if multi_frame else files[:-2]))


def test_the_report_reads_back_with_the_same_numbers(spine, tmp_path):
    ct, labels, result = spine
    slices = dicom.ct_slices(ct, SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    paths = export(dicom.save_series(slices, tmp_path / "in"), labels, result, tmp_path / "out")

    report = hd.sr.srread(paths[1])
    groups = {group.tracking_identifier: group for group in report.content.get_image_measurement_groups()}
    assert len(result.measurements.levels) == 5
    for level in result.measurements.levels:
        canal = values_in(groups[f"{level.name} spinal canal"])
        assert (canal["Area"], canal["Anteroposterior diameter"]) == (level.canal_area_mm2, level.canal_ap_mm)
        assert canal.get("Canal to body ratio") == level.canal_body_ratio
        assert values_in(groups[f"{level.name} dural sac"])["Area"] == level.sac_area_mm2
    assert {"Learned from rules.", "A doubt."} <= {one.value for one in report.iterall() if one.keyword == "TextValue"}
    assert [pydicom.dcmread(path).PatientName for path in paths] == ["Müller^Jörg"] * 2
    segments = pydicom.dcmread(paths[0]).SegmentSequence
    assert [segment.SegmentDescription for segment in segments] == ["Learned from rules. A doubt."] * 3
    assert report.StudyInstanceUID == slices[0].StudyInstanceUID

    dcmqi("tid1500reader", inputDICOM=paths[1], outputMetadata=tmp_path / "report.json")
    for group in (read := json.loads((tmp_path / "report.json").read_text())["Measurements"]):
        values = {one["quantity"]["CodeMeaning"]: float(one["value"]) for one in group["measurementItems"]}
        assert values == pytest.approx(values_in(groups[group["TrackingIdentifier"]]))
    assert len(read) == len(groups)


@pytest.mark.parametrize(("frames", "pixel_mm"), [(1, 0.1), (3, 0.1), (1, None)])
def test_ultrasound_results_read_back(tmp_path, frames, pixel_mm):
    pixels = np.random.default_rng(0).integers(30, 200, (frames, 90, 121), np.uint8)
    regions = [dicom.region(0, 0, 120, 89, pixel_mm)] if pixel_mm else []
    image = dicom.ultrasound(pixels.squeeze(), *regions)
    case = find_cases([dicom.save(image, tmp_path / "shoulder.dcm")], "tendon")[0]
    masks = np.zeros_like(pixels)
    for frame, mask in enumerate(masks):
        mask[20 : 40 + frame, 10:100] = 1
    result = Result(task="tendon", model="m", measurements=assess_outlines(read_ultrasound(case.source), masks))
    segmentation, report = export_dicom(case.source, masks, result, tmp_path)

    reader = hd.seg.segread(segmentation)
    if frames == 1:
        back = reader.get_pixels_by_source_instance([image.SOPInstanceUID])
    else:
        back = reader.get_pixels_by_source_frame(image.SOPInstanceUID, [1, 2, 3])
    np.testing.assert_array_equal(back[..., 0], masks)
    groups = hd.sr.srread(report).content.get_image_measurement_groups()
    thickness = [values_in(group)["Median thickness"] for group in groups]
    assert thickness == pytest.approx((20 + np.arange(frames)) * (pixel_mm or 1), rel=0.02)
    assert groups[0].get_measurements()[0].unit.value == ("mm" if pixel_mm else "{pixels}")


def test_other_input_gets_no_dicom(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    source = find_cases([tmp_path], "tendon")[0].source
    assert export_dicom(source, np.zeros((1, 8, 8), np.uint8), Result(task="tendon"), tmp_path) == []


def test_images_without_uids_cannot_be_referred_to(spine, tmp_path):
    ct, labels, result = spine
    dicom.save_series(dicom.ct_slices(ct, StudyInstanceUID=""), tmp_path / "in")
    with pytest.raises(InputRefused, match="no StudyInstanceUID"):
        export(tmp_path / "in", labels, result, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.filterwarnings("ignore:Invalid value", "ignore:The value length")
def test_an_anonymisers_invalid_values_are_left_empty_and_never_logged(spine, tmp_path, caplog):
    ct, labels, result = spine
    invalid = {"PatientBirthDate": "1931-04-02", "PatientSex": "Male", "StudyDate": "00000000", "StudyTime": "10:41"}
    dicom.save_series(dicom.ct_slices(ct, StudyInstanceUID="Miller.01", **invalid), tmp_path / "in")
    caplog.clear()
    for written in map(pydicom.dcmread, export(tmp_path / "in", labels, result, tmp_path / "out")):
        assert [keyword for keyword in invalid if written[keyword].value] == []
        assert written.PatientName == dicom.PATIENT_NAME
    assert "1931" not in caplog.text and "Miller" not in caplog.text


def test_a_retired_kind_of_image_is_refused_and_no_failure(tmp_path):
    pixels = np.random.default_rng(0).integers(30, 200, (1, 90, 121), np.uint8)
    image = dicom.ultrasound(pixels[0], SOPClassUID="1.2.840.10008.5.1.4.1.1.6")
    source = find_cases([dicom.save(image, tmp_path / "old.dcm")], "tendon")[0].source
    masks = np.pad(np.ones((1, 20, 101), np.uint8), [(0, 0), (20, 50), (10, 10)])
    result = Result(task="tendon", measurements=assess_outlines(read_ultrasound(source), masks))
    with pytest.raises(InputRefused, match="may not have"):
        export_dicom(source, masks, result, tmp_path)
