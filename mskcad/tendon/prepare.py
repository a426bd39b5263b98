"""From a frame to the network's input. Training and prediction both go through here."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mskcad.images.ultrasound import Ultrasound
from mskcad.tendon.scan_area import Box, find_panes


def prepare(frame_yx: NDArray[np.uint8], pane: Box, size_yx: tuple[int, int]) -> NDArray[np.uint8]:
    """One pane of a frame, stretched to `size_yx`. Shrinking averages, so speckle does not alias."""
    return np.array(Image.fromarray(frame_yx[pane.slices]).resize(size_yx[::-1], Image.Resampling.BILINEAR))


def prepare_mask(mask_yx: NDArray[np.uint8], pane: Box, size_yx: tuple[int, int]) -> NDArray[np.uint8]:
    """The mask (0 and 1) that goes with `prepare`'s image."""
    return (prepare((mask_yx > 0) * np.uint8(255), pane, size_yx) > 127).astype(np.uint8)


def labelled_panes(
    ultrasound: Ultrasound, masks: NDArray[np.uint8], size_yx: tuple[int, int]
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Training images and masks, both of shape (n, rows, columns): one pair for each pane of each frame.

    `masks` has the shape of the frames, or of the only frame.
    """
    panes = find_panes(ultrasound)
    masks = masks.reshape(ultrasound.frames.shape)
    return (
        np.stack([prepare(frame, pane, size_yx) for frame in ultrasound.frames for pane in panes]),
        np.stack([prepare_mask(mask, pane, size_yx) for mask in masks for pane in panes]),
    )
