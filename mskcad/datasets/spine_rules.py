"""Rule-derived body and canal labels, from whole-vertebra labels such as VerSe's.

Arrays are axial stacks with 1 mm pixels, as `spine_slices.at_one_mm` makes them.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.images.pieces import largest_piece
from mskcad.spine.labels import BACKGROUND, BODY, CANAL_OR_SAC, UNLABELLED

Mask = NDArray[np.bool_]

RING_AREA_MM2 = (120, 600)
# A cupped endplate also encloses a hole, but in the middle of the body.
RING_BEHIND_BODY_MM = 15
LONGEST_GAP_MM = 28
CUT_BEHIND_CANAL_FRONT_MM = 3
BODY_ERODE_MM, BODY_REGROW_MM = 4, 8
# A wider rim would reach well into the sacrum, which VerSe leaves unlabelled.
RIM_MM = 3
SURE_BEHIND_MIDDLE_MM, THINNEST_BODY_MM = 7, 13


def derive_body_and_canal(vertebrae_zyx: NDArray[np.uint8], slice_mm: float) -> tuple[NDArray[np.uint8], list[int]]:
    """Labels, and the slices on which bone closes around the canal.

    Slices beyond the end rings, or in a gap too long to bridge, are `UNLABELLED`.
    """
    spacing = (slice_mm, 1.0, 1.0)
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(vertebrae_zyx), 1) if box}
    rings: dict[int, Mask] = {}
    for value, box in boxes.items():
        rings |= _rings(vertebrae_zyx == value, box, spacing)

    canal: Mask = np.zeros(vertebrae_zyx.shape, bool)
    for index, ring in rings.items():
        canal[index] = ring
    for low, high in pairwise(sorted(rings)):
        if (high - low) * slice_mm <= LONGEST_GAP_MM:
            for index in range(low + 1, high):
                canal[index] = _blend(rings[low], rings[high], (index - low) / (high - low))
    canal &= vertebrae_zyx == 0

    known = canal.any(axis=(1, 2))
    front = np.where(known, canal.any(axis=2).argmax(axis=1) + CUT_BEHIND_CANAL_FRONT_MM, canal.shape[1])
    in_front = np.arange(canal.shape[1])[None, :, None] < front[:, None, None]
    cut = np.where(in_front, vertebrae_zyx, 0)
    labels = np.where(canal, np.uint8(CANAL_OR_SAC), np.uint8(0))
    for value, box in boxes.items():
        labels[box][_body(_depth_mm(cut[box] == value, spacing), spacing)] = BODY
    labels[~known] = UNLABELLED
    return labels, sorted(rings)


def with_bodies_beyond_rings(
    labels_zyx: NDArray[np.uint8], vertebrae_zyx: NDArray[np.uint8], slice_mm: float
) -> NDArray[np.uint8]:
    """On slices without a canal, label the bodies and a rim around them. Most of L5 lies below its ring.

    The back of each body stays `UNLABELLED`, since the canal decides where it is cut.
    """
    spacing, rows = (slice_mm, 1.0, 1.0), np.arange(labels_zyx.shape[1])[:, None]
    labels, unknown = labels_zyx.copy(), labels_zyx == UNLABELLED
    for value in np.unique(vertebrae_zyx)[1:]:
        depth = _depth_mm(vertebrae_zyx == value, spacing)
        # Of a vertebra at the end of the labels, only the arch may be there.
        if depth.max() < THINNEST_BODY_MM / 2:
            continue
        # Without the cut, thick pedicles would join the arch to the body.
        front = rows < _middle_y(depth) + SURE_BEHIND_MIDDLE_MM
        body = _body(depth, spacing)
        rim = (ndimage.distance_transform_edt(~body, sampling=spacing) <= RIM_MM) & (vertebrae_zyx == 0)
        labels[unknown & front & rim] = BACKGROUND
        labels[unknown & front & body] = BODY
    return labels


def opened(mask: Mask, radius_px: float) -> Mask:
    """What a disc of that radius can reach from inside."""
    core = ndimage.distance_transform_edt(mask) > radius_px
    return mask & (ndimage.distance_transform_edt(~core) <= radius_px + 0.5) if core.any() else core


def _depth_mm(mask: Mask, spacing: tuple[float, ...]) -> NDArray[np.float64]:
    return ndimage.distance_transform_edt(np.pad(mask, 1), sampling=spacing)[1:-1, 1:-1, 1:-1]


def _middle_y(depth_mm: NDArray[np.float64]) -> float:
    """The row of a vertebra's thickest part, which is the middle of its body."""
    return float(ndimage.center_of_mass(depth_mm > 0.7 * depth_mm.max())[1])


def _rings(vertebra: Mask, box: tuple[slice, ...], spacing: tuple[float, ...]) -> dict[int, Mask]:
    body_y = box[1].start + _middle_y(_depth_mm(vertebra[box], spacing))
    rings = {}
    for index in range(box[0].start, box[0].stop):
        holes, count = ndimage.label(ndimage.binary_fill_holes(vertebra[index]) & ~vertebra[index])
        for hole in (holes == number for number in range(1, count + 1)):
            if not RING_AREA_MM2[0] <= hole.sum() <= RING_AREA_MM2[1]:
                continue
            ring = largest_piece(opened(hole, 2))
            if ring.any() and ndimage.center_of_mass(ring)[0] >= body_y + RING_BEHIND_BODY_MM:
                rings[index] = ring
    return rings


def _blend(low: Mask, high: Mask, share: float) -> Mask:
    """A shape between two rings. Aligning their centres first stops it from shrinking where the canal slants."""
    centres = np.array([ndimage.center_of_mass(ring) for ring in (low, high)])
    weights = np.array([1 - share, share])
    distance = np.zeros(low.shape)
    for ring, centre, weight in zip((low, high), centres, weights, strict=True):
        signed = ndimage.distance_transform_edt(ring) - ndimage.distance_transform_edt(~ring)
        distance += weight * ndimage.shift(signed, weights @ centres - centre, order=1, mode="nearest")
    return distance > 0


def _body(depth_mm: NDArray[np.float64], spacing: tuple[float, ...]) -> Mask:
    """The thick part of a vertebra, without the stubs of its pedicles and processes."""
    core = largest_piece(depth_mm > BODY_ERODE_MM)
    if not core.any():
        return core
    return (depth_mm > 0) & (ndimage.distance_transform_edt(~core, sampling=spacing) <= BODY_REGROW_MM)
