"""Runs us beside nnU-Net 2D, one after the other on the same cores.

Run it from the checkout: python -m Testing.benchmarks.versus speed|spine|breast WORK

`speed` times both from file to results. `spine` trains both on the same patients, labels and minutes, and scores them
on other patients. `breast` does so for nnU-Net, as `few_cases` does for us. Models that are already in WORK are not
trained again.
"""

import argparse
import platform
import shutil
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from mskcad.datasets import metrics
from mskcad.datasets.checking import load_cases
from mskcad.datasets.labelled import read_outlined_scan
from mskcad.datasets.spine_scans import read_verse
from mskcad.datasets.spine_scores import agreement
from mskcad.documents.tables import write_table
from mskcad.images.reading import read_ct, read_labels
from mskcad.images.volume import Volume
from mskcad.images.writing import write_labels
from mskcad.models.folder import load_model
from mskcad.spine.labels import BACKGROUND, BODY, CANAL, CANAL_OR_SAC, LABEL_NAMES, UNLABELLED
from mskcad.spine.pipeline import SpinePipeline
from mskcad.spine.prepare import AxialStack
from mskcad.tendon.outline import outline
from mskcad.training.recipe import load_recipe
from Testing.benchmarks import few_cases, nnunet
from Testing.benchmarks.inputs import DATA, KITS, write_thin_series
from Testing.benchmarks.watching import watch
from Testing.cohort.interrupting import shell

UNSEEN_SPINES = ("verse008", "verse012")


def save_for_nnunet(volume, path):
    """With its slices along the last axis, since it cuts a volume across the coarsest, or else the last."""
    stack = AxialStack(volume)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_labels(Volume(stack.array_zyx, np.diag([*stack.pixel_yx_mm[::-1], stack.slice_mm, 1])), path)


def our_crop(scan):
    """What our network is shown of each slice."""
    stack, pipeline = AxialStack(scan), SpinePipeline(load_model(None, "spine"), "cpu")
    crops = [stack.sample(window) for window in pipeline.windows(stack)]
    return Volume(np.int16(crops), np.diag([1, 1, stack.slice_mm, 1]))


def time_nnunet(work, scan):
    """It is planned for the first scan that it gets, and not trained, since its weights do not change its speed.

    It is given NIfTI, which spares it the reading of DICOM.
    """
    if not nnunet.is_trained(work):
        raw = nnunet.raw_folder(work, 1, LABEL_NAMES, "CT", ".nii.gz")
        save_for_nnunet(scan, raw / "imagesTr/a_0000.nii.gz")
        save_for_nnunet(
            scan.with_array(np.uint8(np.digitize(scan.array_kji, (100, 200, 300)))), raw / "labelsTr/a.nii.gz"
        )
        watch(nnunet.command("train", work, 0))
    save_for_nnunet(scan, work / "in/scan_0000.nii.gz")
    return watch(nnunet.command("predict", work, work / "in", work / "out"))


def speed(options):
    print("| Slices | Program | Seconds | Ours is faster by |\n|--:|---|--:|--:|")
    for slices in (None, *options.slices):
        path = options.ct
        if slices and not (path := options.work / f"{slices} slices").exists():
            write_thin_series(options.ct, path, slices)
        runs = []
        for _ in range(3):
            shutil.rmtree(options.work / "out", ignore_errors=True)
            runs.append(watch(shell("spine", path, "-o", options.work / "out", "--device", options.device)))
        ours, scan = statistics.median(run.seconds for run in runs), read_ct(path)
        count = len(scan.array_kji)
        print(f"| {count} | Ours, on {options.device} | {ours:.1f} | |", flush=True)
        for name, given in (("nnU-Net", scan), ("nnU-Net on our crop", our_crop(scan))):
            run = time_nnunet(options.work / name, given)
            print(f"| {count} | {name} | {run.seconds:.1f} | {run.seconds / ours:.1f}x |", flush=True)


def spine(options):
    scans, work, peer = read_verse(DATA), options.work, options.work / "nnunet"
    training, unseen = ([scan for scan in scans if (scan.name in UNSEEN_SPINES) == wanted] for wanted in (False, True))
    values = np.array([BACKGROUND, CANAL_OR_SAC, BODY, UNLABELLED], np.uint8)
    raw = nnunet.raw_folder(peer, len(training), ("background", "canal", "body", "ignore"), "CT", ".nii.gz")
    rows = []
    for scan in training:
        rows.append({"image": raw / f"imagesTr/{scan.name}_0000.nii.gz", "mask": work / f"{scan.name}.nii.gz"})
        save_for_nnunet(scan.volume(), rows[-1]["image"])
        save_for_nnunet(scan.volume(labels=True), rows[-1]["mask"])
        renumbered = replace(scan, labels_zyx=np.uint8((scan.labels_zyx[..., None] == values).argmax(axis=3)))
        save_for_nnunet(renumbered.volume(labels=True), raw / f"labelsTr/{scan.name}.nii.gz")
    write_table(work / "cases.csv", rows)
    if not (work / "ours").exists():
        more = ("--folds", 0, "--minutes", options.minutes, "--device", "cpu")
        watch(shell("train", "spine", work / "cases.csv", "-o", work / "ours", *more))
    for scan in unseen:
        save_for_nnunet(scan.volume(), peer / f"in/{scan.name}_0000.nii.gz")
    train_and_predict(peer, options.minutes)

    pipeline = SpinePipeline(load_model(work / "ours"), "cpu")
    for scan in unseen:
        theirs = np.uint8([BACKGROUND, CANAL, BODY])[read_labels(peer / f"out/{scan.name}.nii.gz").array_kji]
        for name, labels in (("Ours", pipeline.segment(scan.volume()).labels.array_kji), ("nnU-Net", theirs)):
            print(scan.name, name, {metric: round(value, 3) for metric, value in agreement(scan, labels).items()})


def breast(options):
    """Its side of the largest run of `few_cases`. It gets the images at our size, a tenth of their pixels."""
    pool, unseen = few_cases.split(few_cases.BREAST)
    peer, preprocessing = options.work / "nnunet", load_recipe("tendon-default").preprocessing
    training, unseen = (load_cases(rows, "tendon", preprocessing) for rows in (pool, unseen))
    raw = nnunet.raw_folder(peer, len(training), ("background", "lesion"), "US", ".png")
    (peer / "in").mkdir(exist_ok=True)
    for case in (*training, *unseen):
        for pane, (image, labels) in enumerate(zip(case.images, case.labels, strict=True)):
            name = f"{case.patient}-{pane}"
            Image.fromarray(image).save((raw / "imagesTr" if case in training else peer / "in") / f"{name}_0000.png")
            if case in training:
                Image.fromarray(labels).save(raw / f"labelsTr/{name}.png")
    train_and_predict(peer, options.minutes)

    dice = []
    for case in unseen:
        scan = read_outlined_scan(case.row)
        found = np.zeros_like(scan.mask_yx)
        for index, pane in enumerate(scan.panes):
            # It too gets our clean-up to one smooth piece.
            theirs = np.float32(Image.open(peer / f"out/{case.patient}-{index}.png"))
            found[pane.slices] = outline(theirs, pane.shape_yx, 0.5)
        dice.append(metrics.overlap_scores(metrics.confusion(scan.mask_yx, found, 2))["DSC"])
    low, high = metrics.intervals(lambda chosen: {"": np.take(dice, chosen).mean()}, [c.group for c in unseen])[""]
    print(f"nnU-Net: Dice {np.mean(dice):.3f} ({low:.3f} to {high:.3f}), n = {len(dice)}")


def train_and_predict(peer, minutes):
    if not nnunet.is_trained(peer):
        print("nnU-Net:", watch(nnunet.command("train", peer, minutes)).printed.splitlines()[-1], flush=True)
    watch(nnunet.command("predict", peer, peer / "in", peer / "out", "mirror"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("contest", choices=("speed", "spine", "breast"))
    parser.add_argument("work", type=lambda text: Path(text).absolute())
    parser.add_argument("--ct", type=Path, default=KITS, help="for speed; default: %(default)s")
    parser.add_argument("--slices", type=int, nargs="*", default=[600], help="also time it with this many slices")
    parser.add_argument(
        "--device", default="cpu", choices=("cpu", "cuda"), help="ours, for speed; nnU-Net keeps the CPU"
    )
    parser.add_argument("--minutes", type=float, default=5, help="of training, for each")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    print(platform.platform())
    {"speed": speed, "spine": spine, "breast": breast}[options.contest](options)


if __name__ == "__main__":
    main()
