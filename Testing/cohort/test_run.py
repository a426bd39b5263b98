"""Cohorts in this process. `test_workers.py` has those that start others."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from cohort.outputs import contents, result, rows
from cohort.toys import band, spine_scan, toy_model, write_band
from images.dicom_writers import BIRTH_DATE, ct_slices, region, save, save_series, ultrasound
from msgspec import structs
from PIL import Image

from mskcad import __version__
from mskcad.cohort import tendon_analysis
from mskcad.cohort.run import run_cohort
from mskcad.cohort.settings import Settings
from mskcad.errors import Cancelled, MskcadError
from mskcad.images.reading import read_labels
from mskcad.spine.options import MeasureOptions


def run(inputs, out, settings, *progress):
    return run_cohort(inputs, out, settings, *progress, jobs=0)


def thicknesses(results):
    return {each.case: each.measurements and round(each.measurements.thickness_mm, 1) for each in results}


def test_a_bad_case_between_good_ones_gets_its_reason(images, out, settings):
    (images / "b.png").write_bytes((images / "b.png").read_bytes()[:300])
    assert thicknesses(run(images, out, settings)) == {"a": 2, "b": None, "c": 4}

    assert np.array_equal(Image.open(out / "a" / "mask.png"), 255 * (band(20) > 130))
    assert {path.name for path in (out / "b").glob("[!.]*")} == {"result.json"}
    expected = {"status": "refused", "flags": [], "model": "toy", "version": __version__}
    assert result(out, "b").items() >= (expected | dict.fromkeys(["pixel_mm", "thickness_mm", "diagnosis"])).items()
    assert "cut-off" in result(out, "b")["reason"]
    assert [(row["case"], row["status"], row["thickness_mm"]) for row in rows(out)] == [
        ("a", "ok", "2"),
        ("b", "refused", ""),
        ("c", "ok", "4"),
    ]


@pytest.mark.parametrize(("error", "reason"), [(MemoryError(), "not enough memory"), (KeyError("x"), "KeyError")])
def test_a_failure_stops_nothing_and_is_tried_again(images, out, settings, monkeypatch, error, reason):
    def fail_on_b(source, read=tendon_analysis.read_ultrasound, **options):
        if source.files[0].name == "b.png":
            raise error
        return read(source, **options)

    with monkeypatch.context() as patch:
        patch.setattr(tendon_analysis, "read_ultrasound", fail_on_b)
        assert [each.status for each in run(images, out, settings)] == ["ok", "failed", "ok"]
    assert reason in result(out, "b")["reason"]

    results = run(images, out, settings)
    assert (results.skipped, results[1].status) == (2, "ok")


def test_a_rerun_does_only_what_changed(images, out, settings, tmp_path):
    assert run(images, out, settings).skipped == 0
    first = contents(out)
    assert run(images, out, settings).skipped == 3
    assert contents(out) == first

    write_band(images / "a.png", 50)
    (out / "b" / "overview.png").unlink()
    results = run(images, out, settings)
    assert (results.skipped, thicknesses(results)) == (1, {"a": 5, "b": 3, "c": 4})
    assert (out / "b" / "overview.png").exists()

    moved_model = shutil.copytree(settings.model, tmp_path / "moved model")
    images = images.rename(tmp_path / "moved")
    assert run(images, out, structs.replace(settings, model=str(moved_model))).skipped == 3


def test_other_settings_or_another_model_redo_everything(images, out, settings, tmp_path):
    run(images, out, settings)
    settings = structs.replace(settings, pixel_mm=0.2)
    assert thicknesses(run(images, out, settings)) == {"a": 4, "b": 6, "c": 8}
    other = toy_model(tmp_path / "other", "tendon", name="other")
    assert {each.model for each in run(images, out, structs.replace(settings, model=str(other)))} == {"other"}


def test_a_case_that_turns_bad_keeps_no_stale_outline(images, out, settings):
    run(images, out, settings)
    (images / "a.png").write_bytes(b"no longer a picture")
    run(images, out, settings)
    assert {path.name for path in (out / "a").glob("[!.]*")} == {"result.json"}


def test_results_outlive_their_input(images, out, settings):
    paths = sorted(images.iterdir())
    run(paths, out, settings)
    before = contents(out / "a")
    paths[0].unlink()
    assert "no longer there" in run(paths, out, settings)[0].reason
    assert contents(out / "a") == before


def test_cases_of_one_name_get_separate_folders_also_across_runs(tmp_path, out, settings):
    left, right, later = (
        write_band(tmp_path / side / "scan.png", px) for side, px in zip("lrx", (20, 30, 40), strict=True)
    )
    assert thicknesses(run([left, right], tmp_path / "together", settings)) == {"l_scan": 2, "r_scan": 3}

    run(left, out, settings)
    results = run(later, out, settings)
    assert (thicknesses(results), results.left_out) == ({"scan_2": 4}, 1)
    assert result(out, "scan")["thickness_mm"] == pytest.approx(2, abs=0.05)
    assert run(later, out, settings).skipped == 1


def test_the_wrong_command_does_not_replace_good_results(images, out, settings, spine_model):
    run(images, out, settings)
    before = contents(out / "a")
    results = run(images, out, Settings(task="spine", model=spine_model))
    assert (results[0].status, result(out, results[0].case)["levels"]) == ("refused", [])
    assert contents(out / "a") == before


def test_other_peoples_files_are_left_alone(images, out, settings):
    theirs = {"a/mask.png": b"their outline", "b/notes.txt": b"their notes", "c": b"their file"}
    for name, content in theirs.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content)
    assert thicknesses(run(images, out, settings)) == {"a_2": 2, "b": 3, "c_2": 4}
    run(images, out, structs.replace(settings, pixel_mm=0.2))
    assert contents(out).items() >= theirs.items()


def test_an_edited_outline_is_never_replaced(images, out, settings):
    run(images, out, settings)
    write_band(out / "a" / "mask.png", 33)
    edited = contents(out / "a")
    assert run(images, out, settings).skipped == 3

    results = run(images, out, structs.replace(settings, pixel_mm=0.2))
    assert thicknesses(results) == {"a": None, "b": 6, "c": 8}
    assert "mask.png has been changed" in results[0].reason
    assert contents(out / "a") == edited


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_foreign_or_annotated_table_stops_the_run_before_any_work(images, out, settings, name, earlier_run):
    out.mkdir()
    if earlier_run:
        run(images, out, settings)
    (out / name).write_bytes(b"my notes")
    before = contents(out)
    with pytest.raises(MskcadError, match=name):
        run(images, out, structs.replace(settings, pixel_mm=0.2))
    assert contents(out) == before


@pytest.mark.parametrize("inside", [".", "results"])
def test_output_among_the_inputs_is_not_taken_for_input(images, settings, inside):
    run(images, images / inside, settings)
    results = run(images, images / inside, settings)
    assert (len(results), results.skipped) == (3, 3)


def test_a_disk_that_fills_at_any_write_leaves_nothing_that_looks_whole(images, tmp_path, settings, monkeypatch):
    image, newer = images / "a.png", structs.replace(settings, pixel_mm=0.2)
    run(image, tmp_path / "old", settings)
    run(image, tmp_path / "unbroken", newer)
    unbroken = contents(tmp_path / "unbroken")
    for writes_that_fit in range(len(unbroken)):
        out, fitting = shutil.copytree(tmp_path / "old", tmp_path / str(writes_that_fit)), iter(range(writes_that_fit))

        def write_half(path, content, out=out, fitting=fitting, write=Path.write_bytes):
            if path.is_relative_to(out) and next(fitting, None) is None:
                write(path, content[: len(content) // 2])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return write(path, content)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(Path, "write_bytes", write_half)
            run(image, out, newer)
        visible = {name: content for name, content in contents(out).items() if ".mskcad" not in name}
        assert visible.items() <= unbroken.items()
        assert "a/result.json" not in visible or {"a/mask.png", "a/overview.png"} <= visible.keys()
        run(image, out, newer)
        assert contents(out) == unbroken


def test_progress_rises_and_can_cancel(images, out, settings):
    def cancel_halfway(fraction, message):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        run(images, out, settings, cancel_halfway)
    assert not (out / "results.csv").exists()

    fractions = []
    assert run(images, out, settings, lambda fraction, message: fractions.append(fraction)).skipped == 1
    assert np.diff(fractions).min() > -1e-9
    assert 0.97 < fractions[-1] <= 1


def test_a_case_list_gives_each_image_its_scale_and_a_cine_has_a_row_for_each_frame(images, out, settings):
    save(ultrasound(np.stack([band(20), band(30)]), region(0, 0, 191, 127, 0.25)), images / "cine.dcm")
    (images / "list.csv").write_text("image,pixel_mm\na.png,0.3\nb.png,\ncine.dcm,0.9\n")
    run(images / "list.csv", out, settings)
    assert [(row["case"], row["frame"], row["thickness_mm"]) for row in rows(out)] == [
        ("a", "0", "6"),
        ("b", "0", "3"),
        ("cine", "0", "5"),
        ("cine", "1", "7.5"),
    ]
    assert (out / "cine" / "mask.nii.gz").exists()


def test_a_dicom_series_gives_labels_levels_and_dicom_results_but_no_name(tmp_path, out, spine_model, capfd, caplog):
    ct, labels = spine_scan()
    series = save_series(ct_slices(ct, PatientName="Zebedee"), tmp_path / "series")
    settings = Settings(task="spine", model=spine_model, spine=MeasureOptions(level_names="L4"), dicom=True)
    with caplog.at_level("INFO"):
        run(series, out, settings)

    assert np.array_equal(read_labels(out / "series" / "labels.nii.gz").array_kji, labels.array_kji)
    assert [row["level"] for row in rows(out)] == ["L2", "L2-L3", "L3", "L3-L4", "L4"]
    assert float(rows(out)[0]["canal_ap_mm"]) == pytest.approx(16, abs=0.5)
    files = contents(out)
    assert b"Zebedee" in files.pop("series/segmentation.dcm") and b"Zebedee" in files.pop("series/measurements.dcm")
    for content in (*files.values(), "".join([*capfd.readouterr(), caplog.text]).encode()):
        assert b"Zebedee" not in content and BIRTH_DATE.encode() not in content


def test_asking_dicom_results_of_a_png_says_so_and_keeps_the_rest(images, out, settings):
    (only,) = run(images / "a.png", out, structs.replace(settings, dicom=True))
    assert (only.status, only.flags) == ("ok", ("no_dicom_results",))


def test_a_ct_picture_gets_millimetres_only_with_a_scale(tmp_path, out):
    model = toy_model(tmp_path / "model", "spine", grey=True)
    ct, labels = spine_scan()
    Image.fromarray(np.uint8(labels.array_kji[len(ct.array_kji) // 2] * 80)).save(tmp_path / "slice.png")

    (unscaled,) = run(tmp_path / "slice.png", out, Settings(task="spine", model=model))
    assert (unscaled.status, unscaled.measurements.levels, unscaled.measurements.narrowest_canal) == ("ok", (), None)
    assert "no_scale" in unscaled.flags
    (scaled,) = run(tmp_path / "slice.png", out, Settings(task="spine", model=model, pixel_mm=0.5))
    assert scaled.measurements.narrowest_canal.canal_ap_mm == pytest.approx(8, abs=0.5)


@pytest.mark.skipif(os.name == "nt", reason="needs long paths switched on")
def test_a_path_of_over_260_characters(tmp_path, settings):
    deep = tmp_path.joinpath(*["a long folder name " * 3 + "end"] * 5)
    assert thicknesses(run(write_band(deep / "scan.png"), deep / "out", settings)) == {"scan": 3}
