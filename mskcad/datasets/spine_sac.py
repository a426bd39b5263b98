"""The rule-derived dural sac: the rounded, water-dense core of a known canal."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats
from skimage.morphology import convex_hull_image
from skimage.transform import downscale_local_mean, rescale

from mskcad.datasets.spine_rules import Mask, opened
from mskcad.images.pieces import largest_piece

_FINE = 2
"""The rule works on 0.5 mm pixels."""
_FAT_BELOW_HU = -20
_SAC_HU = (10, 55)
_SAC_SPREAD_HU = 35
_HALF_WAY_TO_FAT_HU = 52
_TINY_HOLE_MM2 = 6
_SMALLEST_SAC_MM2 = 20
_SMOOTHING_MM = (0.7, 1.0, 1.3)
"""The first that tames the scan's noise is taken."""


def is_too_noisy(ct_zyx: NDArray[np.int16], canal_zyx: Mask) -> bool:
    """Whether noise hides the step from sac to fat, so that the rule would draw the sac too small."""
    core = ndimage.binary_erosion(canal_zyx, np.ones((1, 7, 7)))
    return bool(stats.median_abs_deviation(ct_zyx[core], scale="normal") > _HALF_WAY_TO_FAT_HU)


def derive_sac(ct_zyx: NDArray[np.int16], canal_zyx: Mask, slice_mm: float) -> Mask:
    """The sac inside `canal_zyx`, on a native axial stack with 1 mm pixels. Slices where the rule fails stay empty."""
    # Clipping first keeps the bone's glare from spreading into the canal.
    clipped = ct_zyx.clip(-150, 200).astype(np.float32)
    core = ndimage.binary_erosion(canal_zyx, np.ones((1, 7, 7)))
    for sigma_mm in _SMOOTHING_MM:
        soft = ndimage.gaussian_filter(clipped, (1.7 * sigma_mm / slice_mm, sigma_mm, sigma_mm))
        if stats.median_abs_deviation(soft[core], scale="normal") < _SAC_SPREAD_HU / 2:
            break
    share = np.zeros(canal_zyx.shape, np.float32)
    for index in np.flatnonzero(canal_zyx.any(axis=(1, 2))):
        (box,) = ndimage.find_objects(ndimage.binary_dilation(canal_zyx[index], iterations=2).view(np.uint8))
        image = rescale(soft[index][box], _FINE, order=1)
        canal = rescale(canal_zyx[index][box].astype(np.float32), _FINE, order=1) > 0.5
        share[index][box] = downscale_local_mean(_sac_on_slice(image, canal), _FINE)
    # The sac changes slowly along the spine, so a sudden drop in its area is the rule failing.
    area = share.sum(axis=(1, 2), keepdims=True)
    found = area > 0.7 * ndimage.median_filter(area, (1 + 2 * round(8 / slice_mm), 1, 1), mode="nearest")
    share *= found
    share, weight = (ndimage.gaussian_filter1d(a, 1.5 / slice_mm, axis=0) for a in (share, found.astype(np.float32)))
    return canal_zyx & found & (share >= 0.5 * weight)


def _sac_on_slice(image: NDArray[np.float32], canal: Mask) -> Mask:
    depth = ndimage.distance_transform_edt(canal)
    core = image[(depth > 0.5 * depth.max()) & (image > _FAT_BELOW_HU)]
    if not core.size:
        return np.zeros_like(canal)
    level = np.clip(np.median(core), *_SAC_HU)
    alike = canal & (np.abs(image - level) <= _SAC_SPREAD_HU)

    # Bright holes are nerve roots or the cord. Large dark ones are epidural fat, and must stay outside.
    holes, count = ndimage.label(ndimage.binary_fill_holes(alike) & ~alike)
    for hole in (holes == number for number in range(1, count + 1)):
        if hole.sum() < _TINY_HOLE_MM2 * _FINE**2 or image[hole].mean() > level:
            alike |= hole
    sac = largest_piece(opened(alike, 0.6 * ndimage.distance_transform_edt(alike).max()))
    if sac.sum() < _SMALLEST_SAC_MM2 * _FINE**2:
        return np.zeros_like(canal)
    # The band above stops short of a blurred edge's middle, which would make every sac too small.
    sac |= ndimage.binary_dilation(sac) & (np.abs(image - level) <= _HALF_WAY_TO_FAT_HU)
    return canal & convex_hull_image(sac, offset_coordinates=False)
