"""Scores the spine's measurements: against phantoms, between two scans of one patient, and against labelled levels.

Run it from the checkout: python -m Testing.benchmarks.spine_accuracy CHECK [--model DIR]
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mskcad.datasets.metrics import confusion, overlap_scores
from mskcad.datasets.spine_scans import read_native
from mskcad.datasets.spine_scores import disease_scores
from mskcad.images.reading import read_ct
from mskcad.models.folder import load_model
from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.spine.measuring import measure_spine
from mskcad.spine.naming import spine_names
from mskcad.spine.pipeline import SpinePipeline
from mskcad.spine.planes import Planes, steps
from Testing.images.scans import resampled
from Testing.spine.phantoms import SpinePhantom

CT = Path(__file__).resolve().parents[3] / "shared/data/ct"
VOXELS = [(0.3, 0.3, 0.3), (0.5, 0.5, 3), (0.7, 0.7, 1), (1, 1, 1), (1, 1, 3), (2, 2, 2), (3, 3, 3)]
POSES = [
    {},
    {"tilt_deg": 20},
    {"tilt_deg": 40},
    {"lean_deg": 40},
    {"tilt_deg": -25, "lean_deg": 20, "twist_deg": 20},
    {"radius_mm": 120},
]
# VerSe numbers the vertebrae from C1.
T12, L5 = 19, 24


def phantom_errors(phantom, labels):
    """Area errors in percent and diameter errors in millimetres, at every level."""
    areas, diameters = [], []
    for level in measure_spine(labels).levels:
        share = phantom.squeeze(phantom.from_lps(level.position_lps_mm)[0])
        areas += [
            100 * (level.canal_area_mm2 / (share * phantom.canal_area_mm2) - 1),
            100 * (level.sac_area_mm2 / (share * phantom.sac_area_mm2) - 1),
        ]
        diameters += [
            level.canal_ap_mm - share * phantom.canal_mm[0],
            level.canal_transverse_mm - phantom.canal_mm[1],
            level.sac_ap_mm - share * phantom.sac_mm[0],
            *([level.body_ap_mm - phantom.body_mm[0]] if level.kind == "pedicle" else []),
        ]
    return np.abs(areas), np.abs(diameters)


def score_phantoms(_model):
    random = np.random.default_rng(1)
    print("| Voxel (mm) | Area error, mean / worst | Within 3% | Diameter error, mean / worst | Within 0.5 mm |")
    for voxel in VOXELS:
        errors = []
        for pose, _ in product(POSES, range(2)):
            canal_mm, sac_mm = random.uniform((14, 20), (19, 27)), random.uniform((10, 14), (13, 18))
            phantom = SpinePhantom(3, canal_mm=canal_mm, sac_mm=sac_mm, narrow_disc=1, narrow_to=0.55, **pose)
            errors.append(phantom_errors(phantom, phantom.scan(voxel, offset_mm=random.uniform(0, 3, 3))[1]))
        areas, diameters = map(np.concatenate, zip(*errors, strict=True))
        print(
            f"| {' x '.join(map(str, voxel))} | {areas.mean():.1f} / {areas.max():.1f}% "
            f"| {np.sum(areas <= 3)} of {len(areas)} | {diameters.mean():.2f} / {diameters.max():.2f} mm "
            f"| {np.sum(diameters <= 0.5)} of {len(diameters)} |"
        )


def turned(ct, axis, degrees):
    """The patient, turned about the middle of the scan, on an axial grid with the same voxels."""
    size_ijk = np.array(ct.array_kji.shape[::-1])
    middle = ct.ijk_to_lps[:3] @ [*(size_ijk - 1) / 2, 1]
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    turn[:3, 3] = middle - turn[:3, :3] @ middle
    margin = np.ceil(np.array([60, 60, 30]) / ct.spacing_ijk_mm).astype(int)
    grid = ct.ijk_to_lps.copy()
    grid[:3, 3] -= grid[:3, :3] @ margin
    moved = replace(ct, ijk_to_lps=turn @ ct.ijk_to_lps)
    return resampled(moved, grid, tuple(size_ijk + 2 * margin)[::-1], order=1, outside=-1000)


def compare(title, one, other):
    """Lumbar levels of the same name."""
    by_name = {level.name: level for level in other.levels}
    pairs = [(level, by_name[level.name]) for level in one.levels if "L" in level.name and level.name in by_name]
    canal = np.array([(a.canal_area_mm2, b.canal_area_mm2) for a, b in pairs if a.kind == "pedicle"], float)
    sac = np.array([(a.sac_area_mm2, b.sac_area_mm2) for a, b in pairs], float)
    if not pairs:
        print(f"{title}: the levels are unnamed")
        return

    def percent(areas):
        return 100 * np.mean(np.abs(areas[:, 1] - areas[:, 0]) / areas.mean(axis=1))

    print(
        f"{title}: canal at {len(canal)} pedicles {percent(canal):.1f}%; "
        f"sac at {len(sac)} levels {np.abs(np.diff(sac)).mean():.1f} mm², {percent(sac):.1f}%"
    )


def score_repeatability(model):
    measure = measurer(model)
    ct = read_ct(CT / "unlabelled/KiTS-00000.nii.gz")
    straight = measure(ct)
    compare("2 mm against 5 mm series", straight, measure(read_ct(CT / "dicom/KiTS-00000_siemens_5mm.zip")))
    for axis, degrees in product("xyz", (20, -20)):
        compare(f"turned {degrees} degrees about {axis}", straight, measure(turned(ct, axis, degrees)))


def labelled_scans():
    for path in sorted(CT.glob("verse19/*_ct.nii.gz")):
        yield path, read_ct(path.with_name(path.name.replace("_ct.", "_seg-vert_msk.")))
    # TotalSegmentator numbers them upwards, from 26 for S1.
    vertebrae = read_ct(CT / "totalsegmentator-example/vertebrae.nii.gz")
    numbers = vertebrae.array_kji
    yield CT / "totalsegmentator-example/ct.nii.gz", vertebrae.with_array(np.where(numbers >= 26, 51 - numbers, 0))


def vertebra_at(vertebrae, level, down_mm):
    """The number of the labelled body in front of the canal, a little above or below a level; 0 if there is none."""
    plane = Planes(np.zeros(1), *np.array([[level.position_lps_mm], [level.superior_lps], [level.posterior_lps]]))
    grid = plane.at(down_mm + steps(-2, 2, 2)).grid(vertebrae, steps(-26, -12, 2), steps(-8, 8, 2))
    numbers = grid.nearest()[grid.inside()].astype(int)
    return np.bincount(numbers[numbers > 0]).argmax() if np.count_nonzero(numbers) > 20 else 0


def score_levels(model):
    measure = measurer(model)
    for path, vertebrae in labelled_scans():
        labelled = set(np.unique(vertebrae.array_kji).astype(int).tolist())
        # Each disc is known by the vertebra above it. VerSe leaves the sacrum unlabelled.
        due = {
            number for number in range(T12, L5 + 1) if number in labelled and (number + 1 in labelled or number == L5)
        }
        found, count = set(), Counter()
        for level in measure(read_ct(path)).levels:
            above, here, below = (vertebra_at(vertebrae, level, down_mm) for down_mm in (-11, 0, 11))
            if level.kind == "disc" and T12 <= above <= L5:
                count["extra discs"] += int(above == below or above in found)
                found |= {above} - {below}
            elif level.kind == "pedicle" and here:
                is_right = level.name == spine_names()[here - 1]
                count["names " + ("withheld" if level.name[0] == "V" else "right" if is_right else "wrong")] += 1
        print(f"{path.relative_to(CT)}: {len(found & due)} of {len(due)} lumbar discs, {dict(count)}")


def score_disease(model):
    """On the one native scan that the starter has not seen."""
    pipeline, scan = SpinePipeline(load_model(model, "spine")), read_native(CT / "unlabelled/HCC_007.nii.gz")
    for score in disease_scores(pipeline, scan, scan.name):
        print(f"{score.metric}: {score.value}")


def score_sacrum(model):
    """Against TotalSegmentator's model-labelled bodies and discs, on its example, which the starter has not seen."""
    ct, vertebrae, parts = (
        read_ct(CT / f"totalsegmentator-example/{name}.nii.gz") for name in ("ct", "vertebrae", "body_disc")
    )
    labels = SpinePipeline(load_model(model, "spine")).segment(ct).labels.array_kji
    body, disc = parts.array_kji == 1, parts.array_kji == 2
    l5, s1 = vertebrae.array_kji == 27, vertebrae.array_kji == 26
    discs = ndimage.label(disc)[0]
    l5_s1 = discs == np.bincount(discs[disc & ndimage.binary_dilation(s1)]).argmax()
    # The reference ends with S1, so any of S2 in the outline counts as wrong.
    nearest = ndimage.distance_transform_edt(vertebrae.array_kji == 0, return_distances=False, return_indices=True)
    for name, part in (("everywhere", ...), ("down to L5", ~s1[tuple(nearest)])):
        print(f"Body Dice {name}: {overlap_scores(confusion(body[part], labels[part] == BODY, 2))['DSC']:.3f}")
    for name, part in (("L5's body", l5 & body), ("S1's body", s1 & body), ("the L5-S1 disc", l5_s1)):
        print(f"Of {name}, labelled as body: {np.mean(labels[part] == BODY):.1%}")
    print(f"Of S1, labelled as canal: {np.isin(labels[s1], (CANAL, SAC)).mean():.1%}")


def measurer(model):
    pipeline = SpinePipeline(load_model(model, "spine"))
    return lambda ct: measure_spine(pipeline.segment(ct).labels, ct)


if __name__ == "__main__":
    checks = {
        "phantoms": score_phantoms,
        "repeat": score_repeatability,
        "levels": score_levels,
        "disease": score_disease,
        "sacrum": score_sacrum,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--model", type=Path, help="default: the starter")
    options = parser.parse_args()
    checks[options.check](options.model)
