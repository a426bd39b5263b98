"""Opening a study's case with its outline, accepting it, and finding the cases that are most worth labelling."""

import math
import secrets
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mskcad.cohort.analysis import AnyAnalyser
from mskcad.cohort.finding import Case
from mskcad.cohort.mailbox import Message
from mskcad.cohort.study.folder import DOUBTS_FILE, UNREADABLE, Details, StudyFolder
from mskcad.cohort.study.index import Entry, read_index
from mskcad.datasets.case_list import NO_VALUE, CaseRow
from mskcad.datasets.identity import image_hash
from mskcad.datasets.labelled import read_outlined_scan
from mskcad.errors import InputRefused
from mskcad.files import atomic_path
from mskcad.images.crops import Crop
from mskcad.images.limits import check_pixel_mm
from mskcad.images.reading import read_labels, read_mask
from mskcad.images.ultrasound import Ultrasound
from mskcad.images.volume import Volume
from mskcad.images.writing import write_labels
from mskcad.progress import Progress
from mskcad.spine.prepare import AxialStack
from mskcad.tendon.classify import UNSURE
from mskcad.tendon.measuring import scale_of

Labels = NDArray[np.uint8]
Scan = Volume | Ultrasound

_SAVE_DOUBTS_EVERY_S = 1


def open_case(study: StudyFolder, case_id: str, analyser: AnyAnalyser, progress: Progress) -> Message:
    """The image, with the user's latest outline or else the model's. A CT comes as a stack of its axial slices."""
    progress(0, "Reading")
    entry = _entry(study, case_id)
    image = analyser.read(entry.case(study.images))
    pixels, message = _shown(image)
    details, proposed, remark = Details(patient=image.patient_id or ""), False, None
    if (row := study.last_row(case_id)) and row.cells.get("image_hash") not in (
        None,
        "",
        _hash(pixels, Details.of(row), image),
    ):
        remark = "The image has changed since it was accepted. Check the outline, and accept it again."
    if draft := study.draft(case_id):
        labels, details = draft[0].whole(), draft[1]
    elif row:
        labels, details = _accepted_labels(study, row, image), Details.of(row)
    else:
        try:
            labels, proposed = _as_shown(analyser.propose(image, progress)[0]), True
        except InputRefused as refusal:
            labels, remark = np.zeros(pixels.shape, np.uint8), f"The model has no proposal. {refusal}"
    _check_size(labels, pixels, entry)
    outline = {"labels": Crop.of(labels), "details": asdict(details), "proposed": proposed, "remark": remark}
    return message | outline | {"name": entry.name, "pixels": pixels, "pixel_mm": details.pixel_mm}


def accept_case(study: StudyFolder, case_id: str, analyser: AnyAnalyser, labels: Labels, details: Details) -> None:
    """Save a case for training. Its files get new names, so an earlier version stays whole until the list changes."""
    _check_details(details)
    entry = _entry(study, case_id)
    image = analyser.read(entry.case(study.images))
    _check_size(labels, pixels := _shown(image)[0], entry)
    slices = sorted(set(details.slices))
    if not set(slices) <= set(range(len(labels))):
        raise InputRefused(f"{entry.name} has only {len(labels)} slices.")
    if isinstance(image, Ultrasound) and len(labels) > 1 and len(slices) != 1:
        raise InputRefused(f"{entry.name} is a cine. Mark the one frame whose outline you have checked.")
    if not labels[slices or slice(None)].any():
        raise InputRefused(f"Nothing is outlined{' on what is marked' * bool(slices)}. Draw an outline, or skip it.")

    stem = f"{case_id}_{secrets.token_hex(4)}"
    with study.writing("masks") as masks:
        write = _write_ct if isinstance(image, Volume) else _write_ultrasound
        cells = write(study, entry, image, labels, details, masks / stem)
        cells |= {"slices": " ".join(str(index + 1) for index in slices), "whole_outline": None}
        cells["image_hash"] = _hash(pixels, details, image)
        if slices:
            # The work on the other slices does not train, but is there when the case is opened again.
            cells["whole_outline"] = masks / f"{stem}_whole.nii.gz"
            _write_like(image, labels, cells["whole_outline"])
    for column in ("image", "mask", "whole_outline"):
        cells[column] = cells[column] and cells[column].relative_to(study.path).as_posix()
    study.decide(case_id, {"patient": details.patient.strip(), **cells})


def rank_cases(study: StudyFolder, analyser: AnyAnalyser, progress: Progress, seconds: float = math.inf) -> bool:
    """Note how unsure the model is of each undecided case, for at most so long. Returns whether all are done."""
    doubts, model, entries = study.doubts(), analyser.model.fingerprint, read_index(study)
    decided = {*study.notes()["decided"], *study.accepted()}
    waiting = [each for each in entries if each not in decided and doubts.get(each, (0, None))[1] != model]
    started = saved = time.monotonic()
    for done, case_id in enumerate(waiting, 1):
        progress(done / len(waiting), "Finding the doubtful cases")
        doubt = _doubt(analyser, entries[case_id].case(study.images))
        doubts[case_id] = (doubt, "" if doubt == UNREADABLE else model)  # A file may be mended.
        now = time.monotonic()
        if done == len(waiting) or now - saved > _SAVE_DOUBTS_EVERY_S or now - started > seconds:
            study.write(DOUBTS_FILE, doubts)
            saved = now
        if now - started > seconds:
            return done == len(waiting)
    return True


def _entry(study: StudyFolder, case_id: str) -> Entry:
    if (entry := read_index(study).get(case_id)) is None:
        raise InputRefused(
            "This case's image was removed or renamed, or shares its folder with a new series. "
            "Undo that and open the study again, or skip the case."
        )
    return entry


def _hash(pixels: NDArray[Any], details: Details, image: Scan) -> str:
    """Of what training will read: a CT, or one frame."""
    return image_hash(
        pixels.take(details.slices[:1] or [0], axis=0, mode="clip") if isinstance(image, Ultrasound) else pixels
    )


def _doubt(analyser: AnyAnalyser, case: Case) -> float:
    try:
        image = analyser.read(case)
    except InputRefused:
        return UNREADABLE
    try:
        return round(analyser.propose(image)[1], 4)
    except InputRefused:
        return 1.0


def _shown(image: Scan) -> tuple[NDArray[Any], Message]:
    """The pixels, and what else Slicer needs to show them."""
    if isinstance(image, Volume):
        stack = AxialStack(image)
        return stack.array_zyx, {"ijk_to_lps": stack.xyz_to_lps}
    doubts = {flag.code: flag.meaning for flag in image.flags}
    return image.frames, {"ijk_to_lps": np.eye(4), "regions": list(map(asdict, image.regions)), "doubts": doubts}


def _as_shown(labels: Volume | Labels) -> Labels:
    return AxialStack(labels).array_zyx if isinstance(labels, Volume) else labels


def _accepted_labels(study: StudyFolder, row: CaseRow, image: Scan) -> Labels:
    whole = row.cells.get("whole_outline")
    if (path := study.path / whole if whole else row.mask) is None:
        raise InputRefused(f"Line {row.line} of the study's case list names no mask.")
    if isinstance(image, Volume):
        return _as_shown(read_labels(path))
    return read_labels(path).array_kji if whole else read_mask(path)[None]


def _check_size(labels: Labels, pixels: NDArray[Any], entry: Entry) -> None:
    if labels.shape != pixels.shape:
        raise InputRefused(
            f"{entry.name} has changed since it was outlined: its size is {pixels.shape[::-1]}, and was "
            f"{labels.shape[::-1]}. Put the earlier image back, and give the new one another name."
        )


def _check_details(details: Details) -> None:
    check_pixel_mm(details.pixel_mm)
    if details.patient.strip().casefold() in NO_VALUE:
        raise InputRefused(
            "Give the patient: any code but “NA” or the like, the same for all of one person's images. "
            "It keeps a person from being both learnt from and tested on."
        )
    if details.diagnosis.strip().casefold() == UNSURE:
        raise InputRefused(f"“{UNSURE}” is the model's own answer. Leave the diagnosis empty.")


def _write_ct(study: StudyFolder, entry: Entry, ct: Any, labels: Labels, details: Details, stem: Path) -> Message:
    if not ct.calibrated:
        raise InputRefused(f"{entry.name} is a picture without a scale. A spine study needs DICOM, NIfTI or NRRD.")
    kept = np.zeros_like(labels)
    kept[details.slices or slice(None)] = labels[details.slices or slice(None)]
    _write_like(ct, kept, mask := stem.with_suffix(".nii.gz"))
    if entry.image:
        return {"image": study.path / ".." / entry.image, "mask": mask}
    with study.writing("images") as copies:
        write_labels(ct, image := copies / f"{stem.name.rpartition('_')[0]}.nii.gz")
    return {"image": image, "mask": mask}


def _write_ultrasound(
    study: StudyFolder, entry: Entry, ultrasound: Any, labels: Labels, details: Details, stem: Path
) -> Message:
    (frame,) = set(details.slices) or (0,)
    _write_picture((labels[frame] > 0) * np.uint8(255), mask := stem.with_suffix(".png"))
    pixel_mm = None if ultrasound.regions else details.pixel_mm
    if entry.image and len(labels) == 1:
        image = study.path / ".." / entry.image
    else:
        with study.writing("images") as copies:
            _write_picture(ultrasound.frames[frame], image := copies / mask.name)
        if (scale := scale_of(ultrasound, labels[frame] > 0)) and math.isclose(*scale, rel_tol=0.01):
            pixel_mm = scale[0]
    read_outlined_scan(CaseRow(image, mask))  # What training would refuse is refused now.
    return {"image": image, "mask": mask, "diagnosis": details.diagnosis, "side": details.side, "pixel_mm": pixel_mm}


def _write_like(image: Scan, labels: Labels, path: Path) -> None:
    """Write labels that are as shown onto the image's own grid."""
    if isinstance(image, Volume):
        volume = image.with_array(np.empty(image.array_kji.shape, np.uint8))
        AxialStack(volume).array_zyx[...] = labels
    else:
        volume = Volume(labels, np.eye(4))
    write_labels(volume, path)


def _write_picture(grey_yx: NDArray[np.uint8], path: Path) -> None:
    with atomic_path(path) as scratch:
        Image.fromarray(grey_yx).save(scratch)
