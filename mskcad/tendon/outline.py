"""From the network's probabilities to one smooth piece without holes, on the input's grid."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from mskcad.images.crops import bounding_box
from mskcad.images.pieces import largest_piece

PAPER_THRESHOLD = 0.4
SMOOTHING_PX = 1.0
# A piece below this share of the pane is a speck of noise.
SMALLEST_SHARE = 0.001
# What a piece gains in mean probability by being e times as large.
_WORTH_OF_SIZE = 0.03


def solid_piece(mask_yx: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The largest connected piece, with its holes filled. An empty mask stays empty."""
    outside, _ = ndimage.label(np.pad(~largest_piece(mask_yx), 1, constant_values=True))
    return np.asarray(outside[1:-1, 1:-1] != outside[0, 0])


def outline(probabilities_yx: NDArray[np.float32], shape_yx: tuple[int, int], threshold: float) -> NDArray[np.bool_]:
    """The tendon in a pane of `shape_yx`; empty if there is none.

    The probabilities are enlarged before the threshold, so that the edge has no steps of the network's coarse pixels.
    """
    smooth = ndimage.gaussian_filter(probabilities_yx, SMOOTHING_PX, mode="nearest")
    piece = solid_piece(_surest_piece(smooth, threshold))
    mask = np.zeros(shape_yx, bool)
    if piece.mean() < SMALLEST_SHARE:
        return mask
    # Other pieces are lowered, and holes raised, across the threshold.
    smooth[piece != (smooth >= threshold)] = 0
    smooth[piece & (smooth < threshold)] = 1
    levels = Image.fromarray(np.rint(255 * smooth).astype(np.uint8)).resize(shape_yx[::-1], Image.Resampling.BILINEAR)
    enlarged = np.asarray(levels) >= round(255 * threshold)
    # Resampling can still pinch off a thin tip.
    if enlarged.any():
        bounds = bounding_box(enlarged)
        mask[bounds] = solid_piece(enlarged[bounds])
    return mask


def _surest_piece(probabilities_yx: NDArray[np.float32], threshold: float) -> NDArray[np.bool_]:
    """A model that has seen few cases often finds a wide, faint patch of shadow beside the right piece."""
    pieces, count = ndimage.label(probabilities_yx >= threshold)
    if count < 2:
        return np.asarray(pieces > 0)
    areas, sums = (np.bincount(pieces.ravel(), weights)[1:] for weights in (None, probabilities_yx.ravel()))
    return np.asarray(pieces == 1 + np.argmax(sums / areas + _WORTH_OF_SIZE * np.log(areas)))
