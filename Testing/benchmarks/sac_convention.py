"""Whether minutes of training teach the spine starter another way to draw the sac: 1 mm larger all round.

Run it from the checkout: python -m Testing.benchmarks.sac_convention WORK

The labels are the starter's own, with the sac grown. The test patient is the one that the starter has never seen.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from mskcad.datasets.metrics import confusion, overlap_scores
from mskcad.datasets.spine_scans import read_native
from mskcad.datasets.spine_scores import bulge_areas_mm2
from mskcad.documents.tables import write_table
from mskcad.images.reading import read_ct, read_labels
from mskcad.images.writing import write_labels
from mskcad.models.folder import load_model
from mskcad.spine.labels import BODY, SAC
from mskcad.spine.pipeline import SpinePipeline
from Testing.benchmarks.inputs import DATA
from Testing.benchmarks.watching import watch
from Testing.cohort.interrupting import shell

TRAINING = ("HCC_002", "HCC_009", "KiTS-00000", "Pancreas-CT-CB_001", "QIN-LSC-0003", "ACRIN-FLT-Breast_001")
UNSEEN = "HCC_007"


def grown(labels_zyx):
    """On 1 mm pixels, a step to the side is 1 mm, and a step along a diagonal edge 0.7 mm."""
    return np.where(ndimage.binary_dilation(labels_zyx == SAC, axes=(1, 2)), np.uint8(SAC), labels_zyx)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda text: Path(text).absolute())
    parser.add_argument("--minutes", default="5")
    options = parser.parse_args()
    work, starter = options.work, SpinePipeline(load_model(None, "spine"), "cpu")
    *training, unseen = (read_native(DATA / f"ct/unlabelled/{name}.nii.gz") for name in (*TRAINING, UNSEEN))
    if not (work / "model").exists():
        work.mkdir(parents=True, exist_ok=True)
        rows = [{"image": f"{name}.nii.gz", "mask": f"{name}-labels.nii.gz", "patient": name} for name in TRAINING]
        for scan, row in zip(training, rows, strict=True):
            labels = starter.segment(scan.volume()).labels
            write_labels(scan.volume(), work / row["image"])
            write_labels(labels.with_array(grown(labels.array_kji)), work / row["mask"])
        write_table(work / "cases.csv", rows)
        more = ("--from", "starter", "--folds", 0, "--minutes", options.minutes, "--device", "cpu")
        watch(shell("train", "spine", work / "cases.csv", "-o", work / "model", *more))

    taught = SpinePipeline(load_model(work / "model"), "cpu")
    before, after = (each.segment(unseen.volume()).labels.array_kji for each in (starter, taught))
    wanted = grown(before)
    slices = (wanted == SAC).any(axis=(1, 2))
    areas = [(each[slices] == SAC).sum(axis=(1, 2)).mean() for each in (before, after, wanted)]
    print("Mean sac area in mm2: {:.1f} before, {:.1f} after, {:.1f} wanted".format(*areas))
    print(f"Share of the way: {(areas[1] - areas[0]) / (areas[2] - areas[0]):.2f}")
    for name, label in (("Sac", SAC), ("Body", BODY)):
        dice = (overlap_scores(confusion(wanted == label, each == label, 2))["DSC"] for each in (before, after))
        print("{} Dice against those labels: {:.3f} before, {:.3f} after".format(name, *dice))
    # Against the starter's own bodies any change is a loss, so the body is also held against another program's.
    ct, theirs = (DATA / "ct/totalsegmentator-example" / name for name in ("ct.nii.gz", "body_disc.nii.gz"))
    bodies = (each.segment(read_ct(ct)).labels.array_kji == BODY for each in (starter, taught))
    dice = (overlap_scores(confusion(read_labels(theirs).array_kji == 1, body, 2))["DSC"] for body in bodies)
    print("Body Dice against TotalSegmentator's, on its example: {:.3f} before, {:.3f} after".format(*dice))
    errors = (np.abs(np.diff(bulge_areas_mm2(each, unseen)[1:], axis=0)).mean() for each in (starter, taught))
    print("Error of the sac's area under a painted bulge, in mm2: {:.1f} before, {:.1f} after".format(*errors))


if __name__ == "__main__":
    main()
