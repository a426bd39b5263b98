"""Finding and naming cases."""

import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from images import dicom_writers as dicom
from images.scans import assert_same_in_patient, noise_scan
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file

from mskcad.cohort.finding import find_cases
from mskcad.errors import InputRefused
from mskcad.images import sources
from mskcad.images.reading import read_ct, read_ultrasound


def picture(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)).save(path, "PNG")
    return path


def names(inputs, task="tendon"):
    return [case.name for case in find_cases(inputs, task)]


@pytest.mark.parametrize("zipped", [False, True])
def test_a_disc_with_patients_scouts_reports_and_stray_files(tmp_path, zipped):
    disc, scans = tmp_path / "Müller 腰椎", [noise_scan(seed=seed) for seed in range(3)]
    slices = dicom.ct_slices(scans[0], SeriesNumber=2, SeriesDescription=dicom.PATIENT_NAME)
    slices += dicom.ct_slices(scans[1], SeriesNumber=3)
    slices += dicom.ct_slices(scans[2], SeriesNumber=3, PatientID="P2")
    slices += dicom.ct_slices(noise_scan((1, 9, 9), angle_deg=90), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    slices.append(dicom.dataset(np.eye(9, dtype=np.uint8), uid.SecondaryCaptureImageStorage, "CT"))
    slices.append(private := dicom.dataset(np.eye(9, dtype=np.uint8), "1.3.12.2.1107.5.9.1", "CT"))
    del private["Rows":]
    dicom.save_series(slices, disc)
    for name in ("reportsi.dcm", "rtstruct.dcm", "rtdose.dcm", "liver_1frame.dcm", "DICOMDIR"):
        shutil.copy(get_testdata_file(name), disc)
    for name in ("README.txt", "viewer.exe", "._IM0.dcm", "Thumbs.db"):
        (disc / name).write_text("not an image")
    (disc / "lock").touch()
    zipfile.ZipFile(disc / "letter.docx", "w").close()
    picture(disc / "viewer" / "logo.png")

    cases = find_cases([shutil.make_archive(str(disc), "zip", disc) if zipped else disc / "DICOMDIR"], "spine")
    assert [case.name for case in cases] == [f"Müller 腰椎_series{end}" for end in ("2", "3", "3_2")]
    volumes = [read_ct(case.source) for case in pickle.loads(pickle.dumps(cases))]
    for volume, scan in zip(sorted(volumes, key=lambda one: one.patient_id), scans, strict=True):
        assert_same_in_patient(volume, scan)


def test_copies_of_a_series_are_cases_of_their_own(tmp_path):
    slices = dicom.ct_slices(noise_scan())
    for name in ("a", "b"):
        shutil.make_archive(str(tmp_path / f"{name}z"), "zip", dicom.save_series(slices, tmp_path / name))
    assert names([tmp_path], "spine") == ["a", "az", "b", "bz"]


def test_a_series_stays_whole_over_several_folders_or_arguments(tmp_path):
    slices = dicom.ct_slices(scan := noise_scan())
    dicom.save_series(slices[:4], tmp_path / "disc" / "0001")
    dicom.save_series(slices[4:], tmp_path / "disc" / "0002")
    files = list(dicom.save_series(slices, tmp_path / "flat").iterdir())
    for inputs, name in (([tmp_path / "disc"], "disc"), (files, "flat"), ([*files, tmp_path / "flat"], "flat")):
        (case,) = find_cases(inputs, "spine")
        assert case.name == name
        assert_same_in_patient(read_ct(case.source), scan)


def test_names(tmp_path):
    expected = {
        "scan.v2.PNG": "scan.v2",
        "1.2.840.5": "1.2.840.5",
        "ann/left/img.png": "ann_img",
        "bob/left/img.png": "bob_img",
        "same.jpg": "same",
        "Same.png": "Same_2",
        "results.csv.png": "results.csv_2",
        "=1+1.png": "=1+1",
        "腰" * 70 + ".png": "腰" * 33,
    }
    cases = find_cases([picture(tmp_path / name) for name in expected], "tendon")
    found = {case.location.relative_to(tmp_path).as_posix(): case.name for case in cases}
    assert {found.pop("same.jpg").lower(), found.pop("Same.png").lower()} == {"same", "same_2"}
    assert found == {path: name for path, name in expected.items() if path.lower()[:4] != "same"}


def test_a_zip_cannot_name_a_folder_outside_the_output(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for member in ("../../up.png", "/root.png", "C:\\back\\slash.png", "nul.png", "__MACOSX/._up.png"):
            archive.writestr(member, picture(tmp_path / "a.png").read_bytes())
    cases = find_cases([tmp_path / "in.zip"], "tendon")
    assert sorted(case.name for case in cases) == ["_nul", "root", "slash", "up"]
    assert all(read_ultrasound(case.source).frames.shape == (1, 8, 8) for case in cases)


def test_earlier_results_are_passed_over(tmp_path):
    for name in ("a.png", "out/a/overview.png", "out/a/mask.png", "out/killed/mask.png", "mine/mask.png"):
        picture(tmp_path / name)
    for name in ("out/a/result.json", "out/killed/.mskcad.json", "out/results.csv", "out/report.html"):
        (tmp_path / name).write_text("{}")
    assert names([tmp_path]) == ["a", "mask"]


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_a_loop_of_links_and_a_pipe_do_not_hang(tmp_path):
    picture(tmp_path / "a.png")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.png")
    assert names([tmp_path]) == ["a"]


def test_bad_inputs_are_cases_that_give_their_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_ZIP_BYTES", 10_000)
    (tmp_path / "nothing").mkdir()
    (tmp_path / "text.png").write_text("not a picture")
    for name, member, content in (("bomb", "a.png", bytes(20_000)), ("outer", "inner.zip", b"PK\x03\x04")):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, content)
    (tmp_path / "cut.zip").write_bytes((tmp_path / "bomb.zip").read_bytes()[:-30])
    reasons = {"nothing": "no image", "text": "not DICOM", "bomb": "too large", "outer": "inside a zip"}
    reasons |= {"cut": "cut-off zip", "gone": "cannot be read"}
    cases = find_cases([tmp_path, tmp_path / "nothing", tmp_path / "gone.dcm"], "tendon")
    assert {case.name for case in cases} == set(reasons)
    assert len({case.fingerprint() for case in cases}) == len(cases)
    for case in cases:
        with pytest.raises(InputRefused, match=reasons[case.name]):
            read_ultrasound(case.source)


def test_scans_in_formats_that_are_not_read_are_refused_and_not_passed_over(tmp_path):
    reasons = {"clip.MP4": "is a video", "a.gif": "as PNG", "b.hdr": "as .nii.gz", "c.tar.gz": "Unpack"}
    reasons |= {"d.dcm.gz": "Unpack", "e.7z": "Unpack"}
    for name in [*reasons, "notes.txt"]:
        (tmp_path / name).write_bytes(b"contents")
    with zipfile.ZipFile(tmp_path / "f.zip", "w") as archive:
        archive.writestr("f.mhd", "ObjectType = Image")
    reasons["f.mhd"] = "Unpack f.zip"
    cases = find_cases([tmp_path], "tendon")
    assert {case.location.name for case in cases} == set(reasons)
    for case in cases:
        with pytest.raises(InputRefused, match=reasons[case.location.name]):
            read_ultrasound(case.source)


def test_a_viewers_icons_and_films_beside_a_ct_are_no_cases(tmp_path):
    dicom.save_series(dicom.ct_slices(noise_scan()), tmp_path / "series")
    for name in ("logo.gif", "tour.avi"):
        (tmp_path / name).write_bytes(b"contents")
    assert names([tmp_path], "spine") == ["series"]


def test_a_faulty_series_is_refused_once(tmp_path):
    dicom.save_series(dicom.ct_slices(noise_scan(), PixelSpacing=None), tmp_path / "series")
    for task, problem in (("spine", "series has no usable PixelSpacing"), ("tendon", "series is CT, not ultrasound")):
        (case,) = find_cases([tmp_path], task)
        assert (case.name, case.source.problem[: len(problem)]) == ("series", problem)


def test_a_case_list_gives_each_image_its_scale(tmp_path):
    for name in ("b.png", "a.png"):
        picture(tmp_path / name)
    (tmp_path / "list.csv").write_text("image;pixel_mm\nb.png;0,08\na.png;\n")
    assert [(c.name, c.pixel_mm) for c in find_cases([tmp_path / "list.csv"], "tendon")] == [("b", 0.08), ("a", None)]
    (tmp_path / "list.csv").write_text("image,pixel_mm\nb.png,0.08\nb.png,0.1\n")
    with pytest.raises(InputRefused, match=r"line 3 gives b\.png a second scale"):
        find_cases([tmp_path / "list.csv"], "tendon")


def test_a_fingerprint_follows_the_contents(tmp_path):
    def fingerprint(path):
        return find_cases([path], "tendon")[0].fingerprint()

    first = fingerprint(picture(tmp_path / "a.png"))
    assert fingerprint(picture(tmp_path / "moved" / "b.png")) == first != fingerprint(picture(tmp_path / "a.png", 1))
