"""How good a tendon model is after a few cases and minutes, shown on the breast set.

Run it from the checkout: python -m Testing.benchmarks.few_cases WORK

Half of the patients are tested on, and never trained on. A finished run in WORK is not repeated.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np

from mskcad.datasets.case_list import FEWEST_OF_A_CLASS, read_case_list
from mskcad.documents.tables import write_table
from Testing.benchmarks.inputs import DATA
from Testing.benchmarks.watching import watch
from Testing.cohort.interrupting import shell

BREAST = DATA / "ultrasound/breast/cases.csv"
POOL = 100


def split(cases):
    """The rows to train on, in the order in which they are taken, and those to test on."""
    rows = read_case_list(cases)
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    return rows[:POOL], rows[POOL:]


def write_cases(path, rows):
    """As a study does, it gives diagnoses only if there are enough for a classifier."""
    counts = Counter(row.diagnosis for row in rows)
    columns = ["image", "mask", "patient", "pixel_mm"]
    columns += ["diagnosis"] if len(counts) > 1 and min(counts.values()) >= FEWEST_OF_A_CLASS else []
    path.parent.mkdir(parents=True, exist_ok=True)
    write_table(path, [{column: getattr(row, column) for column in columns} for row in rows])
    return path


def train(model, rows, minutes, start=None):
    """Returns the minutes that it took, as text."""
    if model.exists():
        return ""
    cases = write_cases(model.with_name(f"{len(rows)}.csv"), rows)
    more = ["--minutes", minutes, "--device", "cpu", *(["--from", start] if start else [])]
    return f"{watch(shell('train', 'tendon', cases, '-o', model, *more)).seconds / 60:.1f}"


def scores(model, cases):
    """What `mskcad evaluate` finds, by metric."""
    report = model.with_name(f"{model.name}-unseen")
    if not report.exists():
        watch(shell("evaluate", model, cases, "-o", report, "--device", "cpu"))
    with (report / "scores.csv").open(encoding="utf-8-sig") as file:
        return {row["metric"]: row for row in csv.DictReader(file)}


def with_interval(score):
    return "{:.3f} ({:.3f} to {:.3f})".format(*(float(score[key]) for key in ("value", "low_95", "high_95")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cases", type=Path, default=BREAST, help="default: %(default)s")
    parser.add_argument("--counts", type=int, nargs="+", default=[5, 10, 20, 50, 100])
    parser.add_argument("--minutes", default="5")
    parser.add_argument("--from", dest="start", help="a model, or starter; default: ImageNet's weights")
    options = parser.parse_args()
    pool, unseen = split(options.cases)
    tested = write_cases(options.work / "unseen.csv", unseen)
    print(f"| Cases | Minutes | Dice (n = {len(unseen)}) | AUC |\n|--:|--:|---|---|")
    for count in options.counts:
        model = options.work / f"{count}-from-{Path(options.start or 'imagenet').name}"
        minutes = train(model, pool[:count], options.minutes, options.start)
        found = scores(model, tested)
        auc = with_interval(found["diagnosis AUC"]) if "diagnosis AUC" in found else ""
        print(f"| {count} | {minutes} | {with_interval(found['DSC'])} | {auc} |", flush=True)


if __name__ == "__main__":
    main()
