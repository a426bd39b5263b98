"""The label rules, and the tiles made from their labels."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from mskcad.datasets.case_list import read_case_list
from mskcad.datasets.spine_rules import derive_body_and_canal, with_bodies_beyond_rings
from mskcad.datasets.spine_sac import derive_sac
from mskcad.datasets.spine_scans import Scan, label_verse, load_scans, save_scans
from mskcad.datasets.spine_slices import at_one_mm, labelled_tiles
from mskcad.datasets.spine_starter_tiles import starter_tiles
from mskcad.errors import InputRefused
from mskcad.images.reading import read_ct, read_labels
from mskcad.images.volume import Volume
from mskcad.images.writing import write_labels
from mskcad.models.card import Preprocessing
from mskcad.spine.labels import BACKGROUND, BODY, CANAL_OR_SAC, UNLABELLED

Y, X = np.indices((90, 70))
SCRIPT = Path(__file__).parents[2] / "Training" / "derive_spine_labels.py"


def circle(y, radius):
    return np.hypot(Y - y, X - 35) < radius


def two_vertebrae():
    """On 2 mm slices. The upper lies 6 mm further back, and the lower has a cupped endplate."""
    vertebrae = np.zeros((34, *Y.shape), np.uint8)
    for value, start, back in ((21, 2, 0), (20, 18, 6)):
        vertebrae[start : start + 12, circle(25 + back, 19)] = value
        vertebrae[start + 4 : start + 8, circle(53 + back, 14) & ~circle(53 + back, 9)] = value
    vertebrae[13, circle(25, 9)] = 0
    return vertebrae


def test_the_canal_runs_from_ring_to_ring_and_not_into_an_endplate():
    labels, rings = derive_body_and_canal(two_vertebrae(), 2)
    assert rings == [6, 7, 8, 9, 22, 23, 24, 25]
    assert (labels[:6] == UNLABELLED).all()
    assert (labels[26:] == UNLABELLED).all()
    canal = labels[6:26] == CANAL_OR_SAC
    assert canal.sum(axis=(1, 2)) == pytest.approx(np.pi * 81, rel=0.08)
    assert [ndimage.center_of_mass(each)[0] for each in canal] == pytest.approx(
        np.interp(range(6, 26), (9, 22), (53, 59)), abs=0.6
    )


def test_the_body_leaves_out_the_arch():
    labels, _ = derive_body_and_canal(two_vertebrae(), 2)
    assert (labels[7][circle(25, 18)] == BODY).all()
    assert not (labels[7, 48:] == BODY).any()
    assert not (labels[15] == BODY).any()


def test_a_long_gap_is_left_unlabelled():
    labels, _ = derive_body_and_canal(two_vertebrae(), 3)
    assert (labels[10:22] == UNLABELLED).all()


def test_beyond_the_rings_only_the_front_of_a_body_and_its_rim_are_labelled():
    before, _ = derive_body_and_canal(two_vertebrae(), 2)
    vertebrae = two_vertebrae()
    vertebrae[2:8, 30:75, 16:28] = 21  # A pedicle and an arch, thick enough to pass as body.
    labels = with_bodies_beyond_rings(before, vertebrae, 2)
    assert np.array_equal(labels[6:26], before[6:26])
    assert (labels[3][circle(25, 17) & (Y < 31)] == BODY).all()
    assert (labels[1][circle(20, 9)] == BACKGROUND).all()
    assert (labels[3, 40:] == UNLABELLED).all() and (labels[0] == UNLABELLED).all()


def test_the_sac_takes_in_roots_and_leaves_out_fat_and_disc():
    ct = np.select([circle(52, 1.5), circle(52, 7) & (Y > 48), circle(40, 9), circle(52, 11)], [70, 20, 95, -80], 400)
    ct = (ct + np.random.default_rng(0).normal(0, 10, (5, *ct.shape))).astype(np.int16)
    sac = derive_sac(ct, np.broadcast_to(circle(52, 11), ct.shape), 2.5)[2]
    true = circle(52, 7) & (Y > 48)
    assert sac[52, 35]
    assert 2 * (sac & true).sum() / (sac.sum() + true.sum()) > 0.9


def test_only_outlined_slices_become_tiles():
    labels = np.zeros((6, *Y.shape), np.uint8)
    labels[2, circle(25, 19)] = BODY
    ct = Volume(np.where(labels, 300, 0).astype(np.int16), np.diag([0.5, 0.5, 3, 1]))
    crop = Preprocessing(field="spine", size_yx=(64, 64), intensity="hu", pixel_mm=1)
    images, tiles = labelled_tiles(ct, ct.with_array(labels), crop)
    assert images.shape == tiles.shape == (2, 96, 96)
    assert (tiles == BODY).sum(axis=(1, 2)) == pytest.approx(np.pi * 9.5**2, rel=0.05)
    assert images[tiles == BODY].mean() > 270
    with pytest.raises(InputRefused, match="empty"):
        labelled_tiles(ct, ct.with_array(0 * labels), crop)


def test_starter_tiles_keep_labels_on_their_tissue(tmp_path):
    labels, rings = derive_body_and_canal(two_vertebrae(), 2)
    ct = np.where(two_vertebrae(), 400, 0).astype(np.int16)
    plain = np.zeros((2, 300, 300), np.int16)
    save_scans(
        [Scan("a", "verse", ct, labels, 2, tuple(rings)), Scan("b", "full-field", plain, plain.astype(np.uint8), 5)],
        tmp_path / "s.npz",
    )
    scans = load_scans(tmp_path / "s.npz")
    assert scans[0].rings == tuple(rings)
    images, tiles = starter_tiles(scans, 40)
    assert len(images) == 40
    assert images[tiles == BODY].mean() > 340
    assert images[tiles == CANAL_OR_SAC].mean() < 30


def test_the_script_writes_a_case_list_and_goes_on_after_a_bad_scan(tmp_path):
    grid = np.diag([1, 1, 2, 1.0])
    for name, vertebrae in (("sub-a", 0 * two_vertebrae()), ("sub-b_split-c", two_vertebrae())):
        write_labels(Volume(np.where(two_vertebrae(), 400, -50).astype(np.int16), grid), tmp_path / f"{name}_ct.nii.gz")
        write_labels(Volume(vertebrae, grid), tmp_path / f"{name}_seg-vert_msk.nii.gz")
    command = [sys.executable, SCRIPT, tmp_path, "-o", tmp_path / "out"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr[:15]) == (1, "sub-a: left out")
    (row,) = read_case_list(tmp_path / "out" / "cases.csv")
    assert row.patient == "sub-b"
    assert np.array_equal(read_labels(row.mask).array_kji, derive_body_and_canal(two_vertebrae(), 2)[0])
    assert "is not empty" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_body_rule_agrees_with_a_published_split(shared_data):
    def path(part):
        return shared_data / "ct" / "verse19-subregions" / f"sub-ct_{part}.nii.gz"

    _, labels, _ = label_verse(read_ct(path("label-22_ct")), read_labels(path("seg-vert_label-22_msk")))
    known = labels.array_kji != UNLABELLED
    published = at_one_mm(read_labels(path("seg-subreg_label-22_msk")), labels=True).array_kji[known] >= 49
    body = labels.array_kji[known] == BODY
    assert 2 * (body & published).sum() / (body.sum() + published.sum()) > 0.98
