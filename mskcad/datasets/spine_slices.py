"""Labelled CT as the tiles that training draws from."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.errors import InputRefused
from mskcad.images.volume import Volume
from mskcad.models.card import Preprocessing
from mskcad.spine.labels import BODY, CANAL, CANAL_OR_SAC, SAC
from mskcad.spine.locate import CROP_AHEAD_OF_CANAL_MM
from mskcad.spine.prepare import AxialStack, Window

Tiles = tuple[NDArray[np.int16], NDArray[np.uint8]]

# Room for augmentation to shift and turn a crop without meeting the tile's edge.
TILE_MARGIN_PX = 16
# The search for the spine runs the same network over whole slices, so it must also learn what lies elsewhere.
_SPINE_TILES_PER_OTHER = 3


def at_one_mm(volume: Volume, *, labels: bool = False) -> Volume:
    """The volume's axial slices with 1 mm pixels, in the order of `AxialStack`."""
    stack = AxialStack(volume)
    rows, columns = np.maximum(np.floor(stack.extent_yx_mm + 1e-3), 1).astype(int)
    windows = [Window(index, (0, 0), (1, 1), (rows, columns)) for index in range(len(stack))]
    if labels:
        array = np.stack([stack.sample_labels(window) for window in windows])
    else:
        array = np.stack([stack.sample(window).round().astype(np.int16) for window in windows])
    step_xy = 1 / stack.pixel_yx_mm[::-1]
    to_stack = np.diag([*step_xy, 1, 1])
    to_stack[:2, 3] = (step_xy - 1) / 2
    return Volume(array, stack.xyz_to_lps @ to_stack, modality=volume.modality, patient_id=volume.patient_id)


def labelled_tiles(ct: Volume, labels: Volume, preprocessing: Preprocessing) -> Tiles:
    """Images and labels of every slice that has a label.

    For a spine crop, tiles are a little larger than the network's input, and some lie away from the spine. Slices with
    nothing outlined are left out, since people outline only part of a scan.
    """
    if ct.array_kji.shape != labels.array_kji.shape:
        raise InputRefused(f"The labels have size {labels.array_kji.shape[::-1]}, the scan {ct.array_kji.shape[::-1]}.")
    stack, label_stack = AxialStack(ct, preprocessing.intensity), AxialStack(ct.with_array(labels.array_kji))
    outlined = np.isin(label_stack.array_zyx, (CANAL, SAC, CANAL_OR_SAC, BODY))
    indices = np.flatnonzero(outlined.any(axis=(1, 2))).tolist()
    if not indices:
        raise InputRefused("The labels are empty: no slice has a vertebral body, spinal canal or dural sac.")
    if preprocessing.pixel_mm is None or preprocessing.field == "whole":
        return cut_tiles(stack, label_stack, [stack.whole(index, preprocessing.size_yx) for index in indices])

    size_yx = tile_size(preprocessing)
    centres = [(index, _crop_centre_mm(label_stack, index, outlined[index])) for index in indices]
    random = np.random.default_rng(0)
    centres += [
        (index, stack.extent_yx_mm * random.uniform(0.2, 0.8, 2)) for index in indices[::_SPINE_TILES_PER_OTHER]
    ]
    windows = [Window.around(index, centre, size_yx, preprocessing.pixel_mm) for index, centre in centres]
    return cut_tiles(stack, label_stack, windows)


def tile_size(preprocessing: Preprocessing) -> tuple[int, int]:
    """The size of the tiles for a spine crop."""
    rows, columns = preprocessing.size_yx
    return rows + 2 * TILE_MARGIN_PX, columns + 2 * TILE_MARGIN_PX


def cut_tiles(stack: AxialStack, label_stack: AxialStack, windows: list[Window]) -> Tiles:
    """The images and labels inside `windows`."""
    images = np.stack([stack.sample_slab(window).round().astype(np.int16) for window in windows])
    return images, np.stack([label_stack.sample_labels(window) for window in windows])


def _crop_centre_mm(label_stack: AxialStack, index: int, outlined: NDArray[np.bool_]) -> NDArray[np.float64]:
    canal = outlined & (label_stack.array_zyx[index] != BODY)
    centre_mm = (np.array(ndimage.center_of_mass(canal if canal.any() else outlined)) + 0.5) * label_stack.pixel_yx_mm
    return centre_mm - (CROP_AHEAD_OF_CANAL_MM * canal.any(), 0)
