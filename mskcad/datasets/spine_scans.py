"""The spine starter's scans, and the array file that lets training run without the image readers."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mskcad.datasets.identity import image_hash, patient_hash
from mskcad.datasets.spine_rules import derive_body_and_canal, with_bodies_beyond_rings
from mskcad.datasets.spine_slices import at_one_mm
from mskcad.errors import InputRefused
from mskcad.files import atomic_path
from mskcad.images.volume import Volume
from mskcad.spine.labels import UNLABELLED
from mskcad.spine.prepare import AxialStack

Kind = Literal["verse", "native", "full-field"]

# The JPEG 2000 series beside these has no stated origin, so it is not trained on.
FULL_FIELD = ("KiTS-00000_siemens_5mm.zip", "CMB-CRC_ge_thoracic.zip")
# Steps this small are far below the scans' noise, and make the array file a third smaller.
_STEP_HU = 4
_AIR_BELOW_HU = -900


@dataclass(frozen=True, eq=False)
class Scan:
    """An axial stack with 1 mm pixels. `rings` lists the slices on which a VerSe vertebra closes around the canal."""

    name: str
    kind: Kind
    ct_zyx: NDArray[np.int16]
    labels_zyx: NDArray[np.uint8]
    slice_mm: float
    rings: tuple[int, ...] = ()
    hashes: tuple[str, ...] = ()

    def volume(self, *, labels: bool = False) -> Volume:
        """The scan, or its labels, as the pipeline takes it."""
        return Volume(self.labels_zyx if labels else self.ct_zyx, np.diag([1, 1, self.slice_mm, 1.0]))


def verse_pairs(folder: Path) -> list[tuple[str, Path, Path]]:
    """The name, CT and vertebra labels of each scan anywhere under `folder`, by VerSe's file names."""
    masks = {path.name.split("_seg-vert")[0]: path for path in folder.rglob("sub-*_seg-vert_msk.nii.gz")}
    scans = {path.name.removesuffix("_ct.nii.gz"): path for path in folder.rglob("sub-*_ct.nii.gz")}
    pairs = [(name, scans[name], masks[name]) for name in sorted(scans.keys() & masks.keys())]
    if not pairs:
        raise InputRefused(f"{folder} holds no pair of sub-*_ct.nii.gz and sub-*_seg-vert_msk.nii.gz files.")
    return pairs


def label_verse(ct: Volume, vertebrae: Volume) -> tuple[Volume, Volume, list[int]]:
    """The CT with 1 mm pixels, its rule-derived labels, and the slices with a closed ring."""
    if ct.array_kji.shape != vertebrae.array_kji.shape:
        raise InputRefused("The vertebra labels and the CT differ in size.")
    ct, vertebrae = at_one_mm(ct), at_one_mm(vertebrae, labels=True)
    labels, rings = derive_body_and_canal(vertebrae.array_kji, AxialStack(ct).slice_mm)
    if not rings:
        raise InputRefused("No vertebra closes around the canal on any axial slice.")
    return ct, ct.with_array(labels), rings


def read_scans(data: Path) -> list[Scan]:
    """Read `verse19`, `unlabelled` and `dicom` under `data/ct`."""
    return [
        *read_verse(data, beyond_rings=True),
        *map(read_native, sorted((data / "ct" / "unlabelled").glob("*.nii.gz"))),
        *(read_native(data / "ct" / "dicom" / name, "full-field") for name in FULL_FIELD),
    ]


def read_verse(data: Path, *, beyond_rings: bool = False) -> list[Scan]:
    """The scans of `data/ct/verse19`, with their rule-derived labels. `beyond_rings` adds partly labelled slices."""
    from mskcad.images.reading import read_ct, read_labels

    scans = []
    for name, ct_path, vertebrae_path in verse_pairs(data / "ct" / "verse19"):
        source, vertebrae = read_ct(ct_path), read_labels(vertebrae_path)
        ct, labels, rings = label_verse(source, vertebrae)
        scan = _scan(name.removeprefix("sub-"), "verse", source, ct)
        labels_zyx = labels.array_kji
        if beyond_rings:
            vertebrae_zyx = at_one_mm(vertebrae, labels=True).array_kji
            labels_zyx = with_bodies_beyond_rings(labels_zyx, vertebrae_zyx, scan.slice_mm)
        scans.append(replace(scan, labels_zyx=labels_zyx, rings=tuple(rings)))
    return scans


def read_native(path: Path, kind: Kind = "native") -> Scan:
    """A scan without labels."""
    from mskcad.images.reading import read_ct

    source = read_ct(path)
    return _scan(path.name.split(".")[0], kind, source, at_one_mm(source))


def _scan(name: str, kind: Kind, source: Volume, ct: Volume) -> Scan:
    values = np.where(ct.array_kji < _AIR_BELOW_HU, -1000, (ct.array_kji + _STEP_HU // 2) // _STEP_HU * _STEP_HU)
    hashes = [image_hash(source.array_kji), image_hash(ct.array_kji)]
    hashes += [patient_hash(source.patient_id)] if source.patient_id else []
    labels = np.full(values.shape, UNLABELLED, np.uint8)
    return Scan(name, kind, values.astype(np.int16), labels, AxialStack(ct).slice_mm, hashes=tuple(hashes))


def save_scans(scans: list[Scan], path: Path) -> None:
    """Write the array file."""
    arrays = {f"{scan.name}/{field}": value for scan in scans for field, value in vars(scan).items()}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_scans(path: Path) -> list[Scan]:
    """Read what `save_scans` wrote."""
    with np.load(path) as arrays:
        return [
            Scan(
                name,
                arrays[f"{name}/kind"].item(),
                arrays[f"{name}/ct_zyx"],
                arrays[f"{name}/labels_zyx"],
                arrays[f"{name}/slice_mm"].item(),
                tuple(arrays[f"{name}/rings"].tolist()),
                tuple(arrays[f"{name}/hashes"].tolist()),
            )
            for name in dict.fromkeys(key.split("/")[0] for key in arrays)
        ]
