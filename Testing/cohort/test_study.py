"""A study's files, without Slicer."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from cohort import accepting
from cohort.toys import band, spine_scan, toy_model, write_band
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from images.dicom_writers import ct_slices, region, save, save_series, ultrasound
from PIL import Image

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.finding import find_cases
from mskcad.cohort.settings import Settings
from mskcad.cohort.study.folder import UNREADABLE, Details, StudyFolder
from mskcad.cohort.study.index import update_index
from mskcad.cohort.study.labelling import accept_case, open_case, rank_cases
from mskcad.datasets.case_list import read_case_list
from mskcad.datasets.checking import load_cases
from mskcad.datasets.labelled import read_labelled_ct
from mskcad.errors import InputRefused, MskcadError
from mskcad.images.crops import Crop
from mskcad.images.reading import read_mask
from mskcad.images.volume import Volume
from mskcad.images.writing import write_labels
from mskcad.progress import silent


@pytest.fixture(scope="module")
def analysers(tmp_path_factory):
    models = {task: toy_model(tmp_path_factory.mktemp(task), task) for task in ("spine", "tendon")}
    return {task: open_analyser(Settings(task=task, model=model)) for task, model in models.items()}


@pytest.fixture
def accept_all(tmp_path, analysers):
    """Accepts each proposal in `tmp_path`, and returns the study with what training reads of it."""

    def accept(task, **details):
        study, analyser = StudyFolder(tmp_path, task), analysers[task]
        for number, case in enumerate(update_index(study)):
            labels = open_case(study, case, analyser, silent)["labels"].whole()
            accept_case(study, case, analyser, labels, Details(**{"patient": f"P{number}"} | details))
        return study, load_cases(study.rows(), task, analyser.model.card.segmenter.preprocessing)

    return accept


@given(arrays(np.uint8, array_shapes(min_dims=3, max_dims=3), elements=st.integers(0, 3), fill=st.just(0)))
def test_a_crop_loses_nothing(labels):
    masks = [(Crop.of(labels >= value), value) for value in (1, 2, 3)]
    assert np.array_equal(Crop.of(labels).whole(), labels)
    assert np.array_equal(Crop.merged(labels.shape, masks).whole(), labels)
    assert np.array_equal(Crop.of(labels).among((1, 3)).whole(), labels % 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kills_at_random_moments_lose_no_accepted_case(tmp_path, analysers):
    for index in range(40):
        write_band(tmp_path / f"{index}.png", 20 + index)
    study, random, saved, number = StudyFolder(tmp_path, "tendon"), np.random.default_rng(0), {}, 0
    command = [sys.executable, accepting.__file__, tmp_path, analysers["tendon"].model.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as saver:
        assert saver.stdout.readline() == "ready\n"
        for _ in range(100):
            print(number, file=saver.stdin, flush=True)
            pid, lines = int(saver.stdout.readline()), [saver.stdout.readline()]
            time.sleep(random.uniform(0, 0.03))
            os.kill(pid, signal.SIGKILL)
            while not lines[-1].startswith("ended"):
                lines.append(saver.stdout.readline())
            assert lines.pop() == f"ended {signal.SIGKILL.value}\n"
            saved |= {case: int(text) for text, case in map(str.split, lines)}
            number = max(saved.values()) + 2

            accepted, cases = study.accepted(), update_index(study)
            assert set(saved) <= set(accepted) and study.notes()["shown"] in cases
            for case, row in accepted.items():
                assert (kept := int(row.patient[1:])) >= saved.get(case, 0)
                assert np.array_equal(read_mask(row.mask), accepting.outline(kept)[0])
            for labels, details in map(study.draft, study.drafted()):
                assert np.array_equal(labels.whole(), accepting.outline(int(details.patient[1:])))


@pytest.mark.parametrize("name", ["=1+1.png", "a;-b.png", "-x, “y”.png", "Müller 腱.PNG", "a\\b.png", "in/side.png"])
def test_any_file_name_trains_and_the_image_is_left_alone(name, tmp_path, accept_all):
    before = write_band(tmp_path / name).read_bytes()
    study, (case,) = accept_all("tendon", diagnosis="=SUM(1)", side="left", pixel_mm=0.07)
    assert (tmp_path / name).read_bytes() == before and case.labels.any() and case.row.pixel_mm == 0.07
    with (study.path / "CASES.csv").open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "-", "+", "@"))]
    assert len(find_cases([tmp_path], "tendon")) == 1, "a batch must not take the masks for scans"


def test_a_cine_trains_on_its_marked_frame(tmp_path, accept_all, analysers):
    save(ultrasound(np.stack([band(20), band(40)]), region(0, 0, 191, 127, 0.05)), tmp_path / "cine.dcm")
    with pytest.raises(InputRefused, match="Mark the one frame"):
        accept_all("tendon")
    study, (case,) = accept_all("tendon", slices=[1], pixel_mm=0.9)
    assert read_mask(case.row.mask)[:, 100].sum() == 40 and case.row.pixel_mm == pytest.approx(0.05)
    again = open_case(study, case.row.cells["case"], analysers["tendon"], silent)
    assert again["labels"].whole()[..., 100].sum(axis=1).tolist() == [20, 40] and again["details"]["slices"] == [1]


@pytest.mark.parametrize("form", ["sagittal file", "series", "two series in a zip", "the folder itself"])
def test_only_marked_slices_train_however_the_ct_is_stored(form, tmp_path, accept_all, analysers):
    ct, truth = spine_scan()
    if form == "sagittal file":
        order = np.eye(4)[:, [2, 0, 1, 3]]
        write_labels(Volume(ct.array_kji.transpose(1, 2, 0), ct.ijk_to_lps @ order), tmp_path / "scan.nii.gz")
    elif form == "two series in a zip":
        save_series(ct_slices(ct), tmp_path / "both" / "a")
        save_series(ct_slices(replace(ct, array_kji=ct.array_kji + np.int16(1))), tmp_path / "both" / "b")
        shutil.make_archive(tmp_path / "both", "zip", tmp_path / "both")
        shutil.rmtree(tmp_path / "both")
    else:
        save_series(ct_slices(ct), tmp_path / ("a" if form == "series" else ""))
    study, cases = accept_all("spine", slices=[12, 14])
    assert [len(case.images) for case in cases] == [2] * (2 if "two" in form else 1)
    assert (study.path / "images").exists() == (form in ("two series in a zip", "the folder itself"))
    scan, labels = read_labelled_ct(cases[0].row)
    inside = labels.array_kji > 0
    assert np.array_equal(np.array([-90, 0, 100, 400])[labels.array_kji[inside]], scan.array_kji[inside])
    assert inside.sum() == np.count_nonzero(truth.array_kji[[12, 14]])
    again = open_case(study, cases[0].row.cells["case"], analysers["spine"], silent)
    assert np.array_equal(again["labels"].whole(), truth.array_kji), "the other slices' outlines must come back"


def test_what_the_user_typed_into_the_list_is_kept(tmp_path, accept_all, analysers):
    write_band(tmp_path / "a.png"), write_band(tmp_path / "b.png", 40)
    study, _ = accept_all("tendon", pixel_mm=0.07)
    path = study.path / "CASES.csv"
    header, first, second = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
    first[header.index("diagnosis")], first[header.index("pixel_mm")] = "Torn", "0,08"
    rows = ([*header, "Pain", "Pain %", "", ""], [*first, "n/a", "-2,5", "x", "y"], [*second, "redo", "1", "", "z"])
    path.write_text("\n\n".join(";".join(row) for row in rows))
    a, b = study.accepted()
    accept_case(study, b, analysers["tendon"], accepting.outline(0), Details(patient="Q"))
    assert [(row.diagnosis, row.pixel_mm, *list(row.cells.values())[-4:]) for row in study.rows()] == [
        ("torn", 0.08, "n/a", "-2.5", "x", "y"),
        (None, None, "redo", "1", "", "z"),
    ]
    study.decide(a, None), study.decide(b, None)
    assert study.rows() == [] and len(list(study.path.glob("masks/*"))) == 3


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"patient": " "}, "Give the patient"), ({"patient": "NA"}, "Give the patient"), ({"diagnosis": "Unsure"}, "own")],
)
def test_what_would_spoil_training_is_refused_at_once(changes, words, tmp_path, accept_all):
    write_band(tmp_path / "a.png")
    with pytest.raises(InputRefused, match=words):
        accept_all("tendon", **changes)
    assert StudyFolder(tmp_path, "tendon").rows() == []


def test_a_faint_outline_is_more_doubtful_than_a_clear_one(tmp_path, analysers):
    write_band(tmp_path / "clear.png")
    Image.fromarray(np.minimum(band(30), 131)).save(tmp_path / "faint.png")
    Image.fromarray(band(30) // 2).save(tmp_path / "none.png")
    (tmp_path / "torn.png").write_bytes((tmp_path / "clear.png").read_bytes()[:200])
    study = StudyFolder(tmp_path, "tendon")
    names = {entry.name: case for case, entry in update_index(study).items()}
    assert not rank_cases(study, analysers["tendon"], silent, seconds=0) and len(study.doubts()) == 1
    assert rank_cases(study, analysers["tendon"], silent)
    torn, clear, faint, none = (study.doubts()[names[f"{name}.png"]][0] for name in ("torn", "clear", "faint", "none"))
    assert torn == UNREADABLE < clear < faint < none


def test_new_images_join_and_the_others_keep_their_ids(tmp_path, accept_all):
    write_band(tmp_path / "x" / "a.png")
    study, _ = accept_all("tendon")
    write_band(tmp_path / "y" / "a.png", 40)
    cases = update_index(StudyFolder(study.path, "tendon"))
    assert len(cases) == 2 and [cases[each].name for each in study.accepted()] == ["x/a.png"]


def test_a_study_that_cannot_be_used_says_why_and_is_left_alone(tmp_path):
    study = StudyFolder(tmp_path, "tendon")
    with pytest.raises(InputRefused, match="holds no image"):
        update_index(study)
    write_band(study.path / "mine.png")
    with pytest.raises(InputRefused, match="something other than a study"):
        update_index(study)
    for text, words in (('{"format_version": 2}', "later release"), ("{", "damaged")):
        (study.path / "study.json").write_text(text)
        with pytest.raises(InputRefused, match=words):
            study.note(shown="a")
        assert (study.path / "study.json").read_text() == text
    with pytest.raises(MskcadError, match="could not be saved"):
        StudyFolder(tmp_path / "gone", "tendon").note()


def test_a_model_travels_as_a_zip_without_what_lay_beside_it(tmp_path):
    from mskcad.models.folder import load_model
    from mskcad.models.sharing import pack_model, unpack_model

    model = load_model(toy_model(tmp_path / "model", "tendon"))
    (model.folder / "patients.txt").touch()
    pack_model(model, path := tmp_path / "mine.zip")
    with zipfile.ZipFile(path, "a") as archive:
        assert not [name for name in archive.namelist() if "patients" in name]
        archive.writestr("../outside.txt", "")
    assert unpack_model(path, tmp_path / "theirs", "tendon").fingerprint == model.fingerprint
    with pytest.raises(MskcadError, match=r"mine\.zip is a tendon model"):
        unpack_model(path, tmp_path / "theirs", "spine")
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(MskcadError, match="cut-off zip"):
        unpack_model(path, tmp_path / "theirs", "tendon")
    assert len(list((tmp_path / "theirs").iterdir())) == 1 and not list(tmp_path.rglob("outside.txt"))


def test_a_patient_whose_zeros_a_spreadsheet_dropped_stays_one_patient(tmp_path):
    (tmp_path / "cases.csv").write_text("image,patient\na.png,7\nb.png,007\nc.png,70")
    assert [row.patient for row in read_case_list(tmp_path / "cases.csv")] == ["007", "007", "70"]


def test_a_replaced_image_does_not_train_with_the_old_mask(tmp_path, accept_all, analysers):
    write_band(tmp_path / "a.png")
    study, (case,) = accept_all("tendon")
    write_band(tmp_path / "a.png", 50)
    with pytest.raises(InputRefused, match="has changed since it was outlined"):
        load_cases(study.rows(), "tendon", analysers["tendon"].model.card.segmenter.preprocessing)
    assert "has changed" in open_case(study, case.row.cells["case"], analysers["tendon"], silent)["remark"]
    accept_all("tendon")


def test_a_study_of_format_1_opens_whole(tmp_path, analysers):
    case, folder, labels = "left_img_1_1f5e32c1", tmp_path / "tendon-study", accepting.outline(3)
    write_band(tmp_path / "left/IMG 1.png")
    for name in ("masks", "drafts"):
        (folder / name).mkdir(parents=True)
    Image.fromarray(labels[0] * 255).save(folder / "masks/a.png")
    (folder / "study.json").write_text(
        f'{{"format_version": 1, "shown": "{case}", "decided": ["{case}"], "model": ""}}'
    )
    (folder / "CASES.csv").write_text(
        "image,mask,patient,diagnosis,side,pixel_mm,slices,case\n"
        f"../left/IMG 1.png,masks/a.png,P1,normal,left,0.07,,{case}"
    )
    study = StudyFolder(tmp_path, "tendon")
    opened = open_case(study, study.notes()["shown"], analysers["tendon"], silent)
    assert np.array_equal(opened["labels"].whole(), labels)
    assert Details(**opened["details"]) == Details("P1", "normal", "left", 0.07)

    draft = {"shape_kji": (1, 128, 192), "start_kji": (0, 5, 7), "array_kji": np.ones((1, 2, 1), np.uint8)}
    np.savez(folder / f"drafts/{case}.npz", details='{"patient": "P2", "slices": [0]}', **draft)
    opened = open_case(study, case, analysers["tendon"], silent)
    assert np.argwhere(opened["labels"].whole()).tolist() == [[0, 5, 7], [0, 6, 7]]
    assert Details(**opened["details"]) == Details("P2", slices=[0])
