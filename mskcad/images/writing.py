"""Writing label maps and masks. A file appears whole or not at all."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mskcad.files import atomic_path
from mskcad.images.ultrasound import Ultrasound
from mskcad.images.volume import Volume


def write_labels(volume: Volume, path: Path) -> None:
    """Write a volume as `.nii.gz` or `.nii`, with its own grid and data type."""
    from mskcad.images.nifti import write_nifti

    if not path.name.endswith((".nii", ".nii.gz")):
        raise ValueError(f"Labels are written as .nii or .nii.gz, not as {path.name!r}.")
    write_nifti(volume.array_kji, volume.ijk_to_lps, path)


def write_mask(masks: NDArray[np.uint8], ultrasound: Ultrasound, folder: Path) -> Path:
    """Write `mask.png`, or `mask.nii.gz` for a cine, as 0 and 255. Returns the file's path."""
    if masks.shape != ultrasound.frames.shape:
        raise ValueError(f"The masks have shape {masks.shape}, but the frames have {ultrasound.frames.shape}.")
    white = (masks > 0) * np.uint8(255)
    if len(masks) == 1:
        with atomic_path(path := folder / "mask.png") as scratch:
            Image.fromarray(white[0]).save(scratch, compress_level=1)
        return path
    ijk_to_lps = ultrasound.ijk_to_lps
    if ijk_to_lps is None:
        # The spacing that Slicer's DICOM module gives the cine, so that the two overlay.
        pixel_xy_mm = ultrasound.regions[0].pixel_xy_mm if len(ultrasound.regions) == 1 else (1.0, 1.0)
        ijk_to_lps = np.diag([*pixel_xy_mm, 1.0, 1.0])
    write_labels(Volume(white, ijk_to_lps), path := folder / "mask.nii.gz")
    return path
