"""Accepts a study's cases over and over, until it is killed: `python accepting.py FOLDER MODEL`.

Each number on its input starts a process that saves from there on. Save n has the patient "pn" and `outline(n)`, and
is printed once it has returned.
"""

import itertools
import os
import sys
from pathlib import Path

import numpy as np

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.settings import Settings
from mskcad.cohort.study.folder import Details, StudyFolder
from mskcad.cohort.study.index import update_index
from mskcad.cohort.study.labelling import accept_case
from mskcad.images.crops import Crop


def outline(number):
    labels = np.zeros((1, 128, 192), np.uint8)
    labels[0, 30 : 40 + number % 50, 20 : 40 + number // 50 % 100] = 1
    return labels


def accept_for_ever(folder, model, first, say):
    study, analyser = StudyFolder(Path(folder), "tendon"), open_analyser(Settings(task="tendon", model=model))
    cases = sorted(update_index(study))
    for number in itertools.count(first):
        case, details = cases[number % len(cases)], Details(patient=f"p{number}")
        study.note(shown=case)
        study.keep_draft(case, Crop.of(outline(number)), details)
        accept_case(study, case, analyser, outline(number), details)
        say(number, case)
        study.drop_draft(case)


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        # A fork starts at once, where a new interpreter would take a second.
        if (child := os.fork()) == 0:
            print(os.getpid(), flush=True)
            accept_for_ever(*sys.argv[1:], int(line), lambda number, case: os.write(1, f"{number} {case}\n".encode()))
        print(f"ended {os.waitpid(child, 0)[1]}", flush=True)
