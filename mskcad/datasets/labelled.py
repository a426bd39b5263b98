"""An image with its labels, read and checked as training and scoring need it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.datasets.case_list import CaseRow
from mskcad.datasets.identity import image_hash
from mskcad.datasets.spine_slices import labelled_tiles
from mskcad.errors import InputRefused
from mskcad.images.reading import read_ct, read_labels, read_mask, read_ultrasound
from mskcad.images.ultrasound import Ultrasound
from mskcad.images.volume import Volume
from mskcad.models.card import Preprocessing, Task
from mskcad.spine.checks import check_scan
from mskcad.spine.labels import CANAL_OR_SAC, LABEL_NAMES, UNLABELLED
from mskcad.spine.prepare import AxialStack
from mskcad.tendon.prepare import prepare, prepare_mask
from mskcad.tendon.scan_area import Box, find_panes


@dataclass(frozen=True, eq=False)
class LabelledCase:
    """A row of a case list with its network-sized tiles. The full images are read again when they are needed.

    `patient` is None if neither the list nor the file names one.
    """

    row: CaseRow
    patient: str | None
    image_hash: str
    images: NDArray[Any]
    labels: NDArray[np.uint8]

    @property
    def group(self) -> str:
        """What is never split between training and testing: the patient, or else the image and its copies."""
        return self.patient or self.image_hash


@dataclass(frozen=True, eq=False)
class OutlinedScan:
    """An ultrasound frame, its mask, and the panes in which the mask lies, the most outlined first."""

    ultrasound: Ultrasound
    mask_yx: NDArray[np.uint8]
    panes: list[Box]

    @property
    def frame_yx(self) -> NDArray[np.uint8]:
        return np.asarray(self.ultrasound.frames[0])


def read_outlined_scan(row: CaseRow) -> OutlinedScan:
    """A tendon case. A pane with no outline beside one that has one was skipped by whoever drew, and is left out."""
    assert row.mask is not None
    ultrasound, mask = read_ultrasound(row.image, pixel_mm=row.pixel_mm), read_mask(row.mask, label=row.label)
    frames, rows, columns = ultrasound.frames.shape
    if frames > 1:
        raise InputRefused(f"{row.image.name} has {frames} frames. Save the outlined one as an image of its own.")
    if mask.shape != (rows, columns):
        raise InputRefused(
            f"The mask {row.mask.name} is {mask.shape[1]} x {mask.shape[0]} pixels, the image {columns} x {rows}."
        )
    panes = sorted(find_panes(ultrasound), key=lambda pane: -np.count_nonzero(mask[pane.slices]))
    outlined = [pane for pane in panes if mask[pane.slices].any()]
    if mask.any() and not outlined:
        raise InputRefused(f"The mask {row.mask.name} lies outside the scan area of {row.image.name}.")
    return OutlinedScan(ultrasound, mask, outlined or panes)


def read_labelled_ct(row: CaseRow) -> tuple[Volume, Volume]:
    """A spine case: the scan, and its labels on the same grid."""
    assert row.mask is not None
    ct, labels = read_ct(row.image, pixel_mm=row.pixel_mm), read_labels(row.mask)
    values = np.unique(labels.array_kji[labels.array_kji >= len(LABEL_NAMES)])
    if strange := [str(value) for value in values if value not in (CANAL_OR_SAC, UNLABELLED)]:
        meanings = ", ".join(f"{value} {name}" for value, name in enumerate(LABEL_NAMES))
        raise InputRefused(f"{row.mask.name} has the values {', '.join(strange[:8])}. Labels are: {meanings}.")
    return ct, ct.with_array(_on_grid(labels, ct, row.mask.name))


def _on_grid(labels: Volume, ct: Volume, name: str) -> NDArray[np.uint8]:
    """Editors save labels with their axes in another order, or cut down to what was drawn. Neither needs resampling."""
    shape = ct.array_kji.shape
    if not (labels.calibrated and ct.calibrated):
        if labels.array_kji.shape != shape:
            raise InputRefused(f"{name} has size {labels.array_kji.shape[::-1]}, the scan {shape[::-1]}.")
        return labels.array_kji
    to_labels = np.linalg.solve(labels.ijk_to_lps, ct.ijk_to_lps)[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
    whole = np.rint(to_labels)
    drift_voxels = np.abs(to_labels - whole) @ [*np.subtract(shape, 1), 1]
    if drift_voxels.max() < 0.25 and np.abs(whole[:3, :3]).sum() == 3:
        if labels.array_kji.shape == shape and np.array_equal(whole, np.eye(4)):
            return labels.array_kji
        moved = ndimage.affine_transform(labels.array_kji, whole, output_shape=shape, order=0)
        if np.count_nonzero(moved) == np.count_nonzero(labels.array_kji):
            return np.asarray(moved)
    raise InputRefused(
        f"{name} is not on its scan's grid: it has size {labels.array_kji.shape[::-1]} and origin "
        f"{labels.ijk_to_lps[:3, 3].round(1)}, with voxels of {labels.spacing_ijk_mm.round(2)} mm; the scan has "
        f"{shape[::-1]}, {ct.ijk_to_lps[:3, 3].round(1)} and {ct.spacing_ijk_mm.round(2)} mm."
    )


def load_case(row: CaseRow, task: Task, preprocessing: Preprocessing) -> LabelledCase:
    """Read a row and prepare it as prediction would."""
    if task == "spine":
        ct, labels = read_labelled_ct(row)
        if preprocessing.field == "spine" and not ct.calibrated:
            raise InputRefused(f"{row.image.name} has no scale. Give it in a `pixel_mm` column.")
        check_scan(AxialStack(ct), ct.modality, preprocessing)
        patient, array = ct.patient_id, ct.array_kji
        images, masks = labelled_tiles(ct, labels, preprocessing)
    else:
        scan, size_yx = read_outlined_scan(row), preprocessing.size_yx
        patient, array = scan.ultrasound.patient_id, scan.ultrasound.frames
        images = np.stack([prepare(scan.frame_yx, pane, size_yx) for pane in scan.panes])
        masks = np.stack([prepare_mask(scan.mask_yx, pane, size_yx) for pane in scan.panes])
    case = LabelledCase(row, row.patient or (patient and patient.casefold()) or None, image_hash(array), images, masks)
    if row.cells.get("image_hash") not in (None, "", case.image_hash):
        raise InputRefused(f"{row.image.name} has changed since it was outlined. Accept it again, or skip it.")
    return case
