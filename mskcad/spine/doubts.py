"""Reasons to check a spine's outline before its measurements are used."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from mskcad.flags import Flag
from mskcad.images.volume import Volume
from mskcad.spine.centreline import Centreline
from mskcad.spine.planes import Planes, steps
from mskcad.spine.sections import Shapes, pixel_size_mm

NO_SCALE = Flag("no_scale", "The picture has no scale, so nothing was measured. Give its pixel size to measure it.")
METAL = Flag("metal", "Metal or cement lies near the canal. Its streaks can spoil the outline at the flagged levels.")
NOT_MEASURED = Flag("not_measured", "A level has no numbers, because its plane leaves the scan or the outline.")
NOTHING_MEASURED = Flag("nothing_measured", "No plane across the canal lies wholly within the scan and the outline.")
SHORT_STACK = Flag(
    "short_stack",
    "Too little of the canal is outlined to show its direction. It was measured in the scan's own plane, which "
    "overstates it if the slices are not square to the canal.",
)
THICK_SLICES = Flag("thick_slices", "The slices are over 5 mm apart, and can miss a short narrowing.")
COARSE_PIXELS = Flag(
    "coarse_pixels", "The pixels are over 1.5 mm wide, so diameters can be out by a millimetre or more."
)
CANAL_GAP = Flag("canal_gap", "The canal's outline is interrupted, and was not measured there.")
SAC_GAP = Flag(
    "sac_gap",
    "The dural sac's outline is interrupted, and was not measured there. A complete block looks like this: check it.",
)
STRAY_CANAL = Flag("stray_canal", "Part of the canal's label lies apart from the rest, and was left out.")

# Dense cortex under a sharp kernel reaches about 2000 HU; titanium passes 3000, where many scanners clip.
_METAL_HU = 2800


def has_metal(ct: Volume, plane: Planes) -> bool:
    """Whether metal lies in the vertebra or beside its arch, within 10 mm of this plane."""
    slab = plane.at(plane.distance_mm[0] + steps(-9, 9, 3))
    grid = slab.grid(ct, steps(-46, 40, 2), steps(-36, 36, 2))
    dense = grid.nearest() >= _METAL_HU
    return bool(dense.any() and np.count_nonzero(dense & grid.inside()) >= 3)


def about_outline(labels: Volume, line: Centreline, canal: Shapes, sac: Shapes, sacrum_mm: float) -> Iterator[Flag]:
    canal_gap = not np.trim_zeros(line.slices_with_canal).all()
    raised = {
        NOTHING_MEASURED: np.isnan(canal.area_mm2).all() and np.isnan(sac.area_mm2).all(),
        SHORT_STACK: line.is_short,
        THICK_SLICES: line.slice_mm > 5.1 and line.length_mm > 0,
        COARSE_PIXELS: pixel_size_mm(labels, line) > 1.55,
        CANAL_GAP: canal_gap,
        SAC_GAP: _has_sac_gap(labels, line, sacrum_mm),
        STRAY_CANAL: line.stray_share > 0.1,
    }
    return (flag for flag, holds in raised.items() if holds)


def _has_sac_gap(labels: Volume, line: Centreline, sacrum_mm: float) -> bool:
    """A gap within the sacrum does not count: the sac ends there, and nerve roots below it look the same."""
    gaps = np.flatnonzero(ndimage.binary_fill_holes(line.slices_with_sac) & ~line.slices_with_sac)
    if sacrum_mm < line.length_mm:
        points_lps = line.planes.at([0, sacrum_mm]).centre_lps - labels.ijk_to_lps[:3, 3]
        top, sacrum = points_lps @ np.linalg.inv(labels.ijk_to_lps)[2 - line.axis, :3]
        gaps = gaps[(gaps - sacrum) * (sacrum - top) <= 0]
    return bool(len(gaps))
