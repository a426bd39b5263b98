"""Real scans of other body parts: texture for the simulator, and examples of what is not a shoulder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from mskcad.datasets.folds import assign_shares
from mskcad.errors import InputRefused
from mskcad.files import atomic_path
from mskcad.tendon.prepare import prepare
from mskcad.tendon.scan_area import find_panes

Use = Literal["train", "tune", "test"]
SHARES: dict[Use, float] = {"train": 0.55, "tune": 0.2, "test": 0.25}
FOLDERS = {"breast": "breast/images", "nerve": "nerve/images", "muscle": "muscle"}
# Unrelated scans correlate at about 0.1; a cut this low errs toward keeping look-alikes together.
SAME_SCENE_CORRELATION = 0.3


@dataclass(frozen=True, eq=False)
class RealScans:
    """Scan areas as the network sees them, each with its file (below the data folder) and its use."""

    images: NDArray[np.uint8]
    files: NDArray[np.str_]
    uses: NDArray[np.str_]

    def images_to(self, use: Use) -> NDArray[np.uint8]:
        return np.asarray(self.images[self.uses == use])

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, images=self.images, files=self.files, uses=self.uses)


def load_scans(path: Path) -> RealScans:
    """Read what `RealScans.save` wrote."""
    with np.load(path) as arrays:
        return RealScans(**arrays)


def read_scans(data: Path, size_yx: tuple[int, int]) -> RealScans:
    """Read the PNG files in the data folder's ultrasound/{breast/images, nerve/images, muscle}, and split them."""
    # Imported here, so that training from saved arrays needs no image readers.
    from mskcad.images.reading import read_ultrasound

    paths = [path for folder in FOLDERS.values() for path in sorted((data / "ultrasound" / folder).glob("*.png"))]
    if not paths:
        raise InputRefused(f"There are no PNG files in {', '.join(FOLDERS.values())} under {data / 'ultrasound'}.")
    images = np.stack([prepare(each.frames[0], find_panes(each)[0], size_yx) for each in map(read_ultrasound, paths)])
    parts = assign_shares([str(scene) for scene in scenes(images)], list(SHARES.values()))
    files = np.array([path.relative_to(data).as_posix() for path in paths])
    return RealScans(images, files, np.array(list(SHARES))[parts])


def scenes(images_nyx: NDArray[np.uint8]) -> NDArray[np.int32]:
    """A number that frames of one scene share. The nerve and muscle sets repeat scenes and name no subjects."""
    coarse = ndimage.uniform_filter(images_nyx.astype(np.float32), (1, 4, 4))[:, ::4, ::4]
    detail = coarse - ndimage.uniform_filter(coarse, (1, 7, 7))
    # Level layers, such as the skin, are in every scan.
    flat = (detail - detail.mean(axis=2, keepdims=True)).reshape(len(detail), -1)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6
    return np.asarray(connected_components(flat @ flat.T > SAME_SCENE_CORRELATION)[1])
