"""The starter model through the pipeline: on pydicom's real slice, and on real scans where there are any."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pydicom.data import get_testdata_file
from scipy import ndimage

from mskcad.datasets.spine_scans import Scan
from mskcad.datasets.spine_scores import bulge_areas_mm2
from mskcad.datasets.spine_slices import at_one_mm
from mskcad.errors import Cancelled, InputRefused
from mskcad.images.reading import read_ct, read_labels
from mskcad.images.volume import Volume
from mskcad.models.folder import load_model
from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.spine.pipeline import SpinePipeline


@pytest.fixture(scope="module")
def pipeline():
    return SpinePipeline(load_model(None, "spine"), "cpu")


@pytest.fixture(scope="module")
def vertebra():
    return at_one_mm(read_ct(Path(get_testdata_file("CT_small.dcm"))))


def torso(vertebra, slices, left_px=110):
    """A 5 mm scan of plain fat and muscle, with the vertebra on the given slices."""
    array = np.random.default_rng(0).normal(30, 12, (30, 200, 300)).astype(np.int16)
    array[:, :25] = -100
    side = vertebra.array_kji.shape[1]
    array[slices, 90 : 90 + side, left_px : left_px + side] = vertebra.array_kji
    return Volume(array, np.diag([1, 1, 5, 1.0]))


def canal_of(segmentation):
    return np.isin(segmentation.labels.array_kji, (CANAL, SAC))


def test_a_single_slice_gets_a_sac_in_a_canal_behind_a_body(pipeline, vertebra):
    result = pipeline.segment(vertebra)
    labels, canal = result.labels.array_kji[0], canal_of(result)[0]
    assert 150 < canal.sum() < 350
    assert 0.4 * canal.sum() < (labels == SAC).sum() < canal.sum()
    assert vertebra.array_kji[0][labels == SAC].mean() < 80
    assert vertebra.array_kji[0][labels == BODY].mean() > 150
    assert ndimage.center_of_mass(labels == BODY)[0] < ndimage.center_of_mass(canal)[0] - 12


@pytest.mark.parametrize("left_px", [110, 5])
def test_the_spine_is_found_in_a_wider_and_longer_scan(pipeline, vertebra, left_px):
    result = pipeline.segment(torso(vertebra, slice(8, 24), left_px))
    assert np.flatnonzero(result.labels.array_kji.any(axis=(1, 2))).tolist() == list(range(8, 24))
    alone = ndimage.center_of_mass(canal_of(pipeline.segment(vertebra))[0])
    assert ndimage.center_of_mass(canal_of(result))[1:] == pytest.approx(np.add(alone, (90, left_px)), abs=1)
    assert result.flags == ()


def test_a_break_in_the_canal_is_flagged_and_loses_neither_side(pipeline, vertebra):
    slices = [*range(2, 12), *range(16, 28)]
    result = pipeline.segment(torso(vertebra, slices))
    assert np.flatnonzero(canal_of(result).any(axis=(1, 2))).tolist() == slices
    assert [flag.code for flag in result.flags] == ["canal_lost"]


def test_a_scan_without_a_spine_is_refused(pipeline, vertebra):
    soft = torso(vertebra, [])
    soft.array_kji[:, 100:110, :9] = 400
    with pytest.raises(InputRefused, match="No spine"):
        pipeline.segment(soft)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda v: replace(v, modality="MR"), "modality is MR"),
        (lambda v: v.with_array(v.array_kji + 1024), "not CT in Hounsfield"),
        (lambda v: v.with_array((v.array_kji + 1024) / 3000), "not CT in Hounsfield"),
        (lambda v: v.with_array(v.array_kji / v.array_kji.std()), "not CT in Hounsfield"),
        (lambda v: v.with_array(0 * v.array_kji), "empty"),
        (lambda v: v.with_array(np.where(v.array_kji > 900, np.nan, v.array_kji)), "NaN"),
        (lambda v: replace(v, ijk_to_lps=np.diag([0.001, 0.001, 0.005, 1])), "wrong voxel size"),
        (lambda v: replace(v, ijk_to_lps=np.eye(4)[:, [1, 2, 0, 3]]), "sagittal or coronal"),
        (lambda v: v.with_array(v.array_kji[:, ::-1]), "front and back swapped"),
    ],
)
def test_a_wrong_scan_is_refused_with_its_reason(pipeline, vertebra, change, reason):
    with pytest.raises(InputRefused, match=reason):
        pipeline.segment(change(vertebra))


def test_the_sac_has_no_holes_or_clefts(vertebra):
    radius = np.hypot(*np.indices((112, 112)) - np.reshape((74, 56), (2, 1, 1)))
    rings = np.select([radius < 3, radius < 7, radius < 10], [CANAL, SAC, CANAL])
    rings[66:74, 56] = CANAL
    pipeline = SpinePipeline(load_model(None, "spine"), "cpu")
    pipeline._predict = lambda _stack, _windows: [np.eye(4, dtype=np.float32)[rings].transpose(2, 0, 1)]
    sac_mm2 = np.count_nonzero(pipeline.segment(vertebra).labels.array_kji == SAC)
    assert sac_mm2 == pytest.approx(np.count_nonzero(radius < 7), abs=1)


def test_progress_can_cancel(pipeline, vertebra):
    def cancel(fraction, message):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        pipeline.segment(torso(vertebra, slice(None)), cancel)


def test_a_full_field_scan_has_labels_only_at_the_spine(pipeline, shared_data):
    folder = shared_data / "ct" / "totalsegmentator-example"
    labels = pipeline.segment(read_ct(folder / "ct.nii.gz")).labels.array_kji
    vertebrae = read_labels(folder / "vertebrae.nii.gz").array_kji
    away_mm, nearest = ndimage.distance_transform_edt(vertebrae == 0, sampling=3, return_indices=True)
    # The reference ends at S1, and the outlines run on into S2 and S3, which are no wider.
    sacral = (labels > 0) & (vertebrae[tuple(nearest)] == 26)
    assert away_mm[(labels > 0) & ~sacral].max() < 13 and away_mm[sacral].max() < 50
    assert np.ptp(np.nonzero(sacral)[2]) <= np.ptp(np.nonzero(vertebrae == 26)[2]) + 4
    assert np.mean(labels[vertebrae == 26] == BODY) > 0.65
    for level in range(27, 33):  # L5 to T12
        assert np.mean(labels[vertebrae == level] == BODY) > 0.45


def test_a_painted_bulge_narrows_the_sac(pipeline, shared_data):
    ct = at_one_mm(read_ct(shared_data / "ct" / "unlabelled" / "HCC_007.nii.gz"))
    before, expected, after = bulge_areas_mm2(pipeline, Scan("HCC_007", "native", ct.array_kji, ct.array_kji * 0, 2.5))
    assert (before - expected).mean() > 70
    assert np.abs(after - expected).mean() < 25


def test_thin_slices_between_the_predicted_ones_follow_a_slanting_spine(pipeline, vertebra, monkeypatch):
    array = np.stack([np.roll(torso(vertebra, 0).array_kji[0], index, axis=1) for index in range(23)])
    thin = Volume(array, np.diag([1, 1, 1, 1.0]))
    seen, runtime = [], pipeline._runtime
    monkeypatch.setattr(type(runtime), "__call__", lambda _, x, call=runtime.__call__: seen.append(len(x)) or call(x))
    canal = canal_of(pipeline.segment(thin))
    assert sum(seen) < 0.8 * len(array)
    columns = np.array([ndimage.center_of_mass(each)[1] for each in canal]) - np.arange(len(array))
    assert np.ptp(columns[1:-1]) < 0.6 and np.ptp(canal.sum(axis=(1, 2))[1:-1]) < 0.1 * canal[1].sum()
