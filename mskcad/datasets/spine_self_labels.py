"""Labels for scans that have none: a first model's body and canal, and the sac by rule."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.datasets.spine_rules import CUT_BEHIND_CANAL_FRONT_MM, Mask
from mskcad.datasets.spine_sac import derive_sac, is_too_noisy
from mskcad.datasets.spine_scans import Scan
from mskcad.errors import InputRefused
from mskcad.images.pieces import largest_piece
from mskcad.models.runtime import Runtime
from mskcad.spine.labels import BACKGROUND, BODY, CANAL, CANAL_OR_SAC, SAC, UNLABELLED

_BONE_HU, _MARROW_HU = 200, 130
_SMALLEST_CANAL_MM2, _LARGEST_ROOTS_MM2 = 70, 80
_BODY_HALF_WIDTH_MM = 32
_SACRUM_HALF_WIDTH_MM = 16
_SACRAL_SLOPE = 0.6
# Where bone reaches further ahead of the canal, the slice may cut the L5-S1 disc, which must stay open.
_BELOW_PROMONTORY_MM = 45
_DOUBTFUL_END_MM = 12


def mark_far_from_spine(scan: Scan) -> Scan:
    """Label as background what is far from any spine: all of a full-field scan but a band down the back's midline."""
    labels = np.full(scan.ct_zyx.shape, BACKGROUND, np.uint8)
    for ct, labelled in zip(scan.ct_zyx, labels, strict=True):
        y, x = np.rint(ndimage.center_of_mass(ndimage.binary_opening(ct > -300, iterations=5))).astype(int)
        labelled[max(y - 45, 0) :, max(x - 60, 0) : x + 60] = UNLABELLED
    return replace(scan, labels_zyx=labels)


def label_with_model(scan: Scan, runtime: Runtime) -> Scan:
    """Label a scan that runs along the spine. The spine ends where its canal does, usually in S2."""
    canal_share, body_share = _canal_and_body(scan.ct_zyx, runtime)
    smooth_hu = ndimage.gaussian_filter(scan.ct_zyx, (0, 1, 1))
    canal = _one_canal(canal_share * (smooth_hu < _BONE_HU + 100), scan.slice_mm)
    found = np.flatnonzero(canal.any(axis=(1, 2)))
    if not len(found):
        raise InputRefused(f"The first model finds no spine in {scan.name}. Train it for longer.")
    centres = np.array([ndimage.center_of_mass(canal[z]) for z in found])
    course_y = ndimage.gaussian_filter1d(centres[:, 0], 8 / scan.slice_mm, mode="nearest")
    foremost = course_y.argmin()
    sacral = (np.arange(len(found)) < foremost) & (np.gradient(course_y, found * scan.slice_mm) < -_SACRAL_SLOPE)

    labels = np.zeros(canal.shape, np.uint8)
    beyond = round(_DOUBTFUL_END_MM / scan.slice_mm)
    labels[max(found[0] - beyond, 0) :] = UNLABELLED
    y, x = np.indices(canal.shape[1:])
    for z, (centre_y, centre_x), in_sacrum in zip(found, centres, sacral, strict=True):
        ahead = (y < centre_y) & (y > centre_y - 75)
        body = (
            (body_share[z] > 0.5)
            & ahead
            & (np.abs(x - centre_x) < _BODY_HALF_WIDTH_MM + 0.2 * (centre_y - y) * ~in_sacrum)
        )
        if not in_sacrum:
            body[canal[z].any(axis=1).argmax() + CUT_BEHIND_CANAL_FRONT_MM :] = False
        else:
            # VerSe leaves the sacrum unlabelled, so the first model misses parts of it: take the bone near the midline.
            body |= (
                (smooth_hu[z] > _BONE_HU) & ahead & (np.abs(x - centre_x) < _SACRUM_HALF_WIDTH_MM) & (y > centre_y - 40)
            )
            if not (body & (y < centre_y - _BELOW_PROMONTORY_MM)).any():
                body |= (smooth_hu[z] > _MARROW_HU) & _between(body)
            body = ndimage.binary_fill_holes(ndimage.gaussian_filter(body.astype(np.float32), 1.5) > 0.5)
        labels[z] = np.where(canal[z], CANAL_OR_SAC, BODY * body)
    labels[(labels == BODY) & ~_beside_canal(labels == BODY, canal)] = BACKGROUND
    near_body = ndimage.maximum_filter(labels == BODY, (3, 9, 9))
    labels[near_body & ~canal & _doubtful(body_share, found[~sacral])] = UNLABELLED

    if not is_too_noisy(scan.ct_zyx, canal):
        sac = derive_sac(scan.ct_zyx, canal, scan.slice_mm)
        end = sac_end(sac.sum(axis=(1, 2))[: found[sacral].max(initial=0)])
        sac[:end] = False
        labels[canal & sac.any(axis=(1, 2), keepdims=True)] = CANAL
        labels[:end][canal[:end]] = CANAL
        labels[sac] = SAC
    return replace(scan, labels_zyx=labels)


def sac_end(sacral_areas_mm2: NDArray[np.intp]) -> int:
    """The slice below which the rule finds only nerve roots. An empty slice above a full sac is the rule failing."""
    ended = (sacral_areas_mm2 == 0) & (np.maximum.accumulate(sacral_areas_mm2) < _LARGEST_ROOTS_MM2)
    return int(np.flatnonzero(ended).max(initial=0))


def _between(mask_yx: Mask) -> Mask:
    """What has some of the mask both in front of it and behind it."""
    return np.maximum.accumulate(mask_yx) & np.maximum.accumulate(mask_yx[::-1])[::-1]


def _beside_canal(body: Mask, canal: Mask) -> Mask:
    """The parts of `body` that reach the canal, without those that hang on by a thread, such as a bright aorta."""
    cross = ndimage.generate_binary_structure(2, 1)[None]
    pieces, _ = ndimage.label(ndimage.binary_erosion(body, cross, iterations=2))
    near = np.unique(pieces[ndimage.binary_dilation(canal, cross, iterations=8)])
    return ndimage.binary_dilation(np.isin(pieces, near[near > 0]), cross, iterations=4)


def _doubtful(share_zyx: NDArray[np.float32], slices: NDArray[np.intp]) -> Mask:
    """Patches on those slices, wider than an edge, where the model could not decide."""
    doubtful = np.zeros(share_zyx.shape, bool)
    doubtful[slices] = ndimage.binary_opening(np.abs(share_zyx[slices] - 0.5) < 0.3, np.ones((1, 4, 4)))
    return doubtful


def _one_canal(share_zyx: NDArray[np.float32], slice_mm: float) -> Mask:
    """The longest canal, smoothed along the scan, as one piece on each slice."""
    along = ndimage.gaussian_filter1d(share_zyx, 1.5 / slice_mm, axis=0, mode="nearest") > 0.5
    # A steep canal steps aside from one thick slice to the next.
    canal = along & largest_piece(ndimage.maximum_filter(along, (3, 5, 1)))
    canal = np.stack([ndimage.binary_fill_holes(largest_piece(each)) for each in canal])
    return canal & (canal.sum(axis=(1, 2), keepdims=True) >= _SMALLEST_CANAL_MM2)


def _canal_and_body(ct_zyx: NDArray[np.int16], runtime: Runtime) -> NDArray[np.float32]:
    """The two probabilities, (2, z, y, x), averaged with those of the mirror image."""
    slices = []
    for image in ct_zyx.astype(np.float32):
        plain, mirrored = runtime(np.stack([image, image[:, ::-1]])[:, None])
        mean = (plain + mirrored[:, :, ::-1]) / 2
        slices.append((mean[CANAL] + mean[SAC], mean[BODY]))
    return np.stack(slices, axis=1)
