"""Disease for testing only, on slices with 1 mm pixels. It shares no code or shape with what training paints.

Each painter changes a slice and its labels in place. The slice has a sac.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.transform import iradon, radon

from mskcad.datasets.spine_rules import Mask
from mskcad.spine.labels import BACKGROUND, BODY, CANAL, SAC

Image = NDArray[np.float32]
Labels = NDArray[np.uint8]
Painter = Callable[[Image, Labels], None]


def _from_middle(mask: Mask) -> tuple[NDArray[np.float64], NDArray[np.float64], float, float]:
    """Millimetres behind and to the left of the middle of a mask's box, and half the box's depth and width."""
    ((rows, columns),) = ndimage.find_objects(mask.view(np.uint8))
    y, x = np.indices(mask.shape) + 0.5
    half_depth, half_width = (rows.stop - rows.start) / 2, (columns.stop - columns.start) / 2
    return y - rows.start - half_depth, x - columns.start - half_width, half_depth, half_width


def _canal(labels: Labels) -> Mask:
    return (labels == CANAL) | (labels == SAC)


def _fill(image: Image, where: Mask, hu: float) -> None:
    image[where] = np.random.default_rng(np.count_nonzero(where)).normal(hu, 10, np.count_nonzero(where))


def _press(image: Image, labels: Labels, where: Mask, hu: float) -> None:
    where = where & (image < 150)
    _fill(image, where, hu)
    labels[where & (labels == SAC)] = CANAL


def bulge(image: Image, labels: Labels) -> None:
    """A parabola of even density over 55% of the sac's depth."""
    y, x, half_depth, _ = _from_middle(labels == SAC)
    _press(image, labels, (y < 0.1 * half_depth - x**2 / 45) & (y > -half_depth - 7.5), 90)


def thick_ligaments(image: Image, labels: Labels) -> None:
    """A straight V from behind, which leaves a triangular sac."""
    y, x, half_depth, _ = _from_middle(labels == SAC)
    near = ndimage.binary_dilation(_canal(labels), iterations=3)
    _press(image, labels, near & (y > 0.7 * half_depth - 1.3 * np.abs(x)) & (y > -half_depth), 85)


def facet_overgrowth(image: Image, labels: Labels) -> None:
    """Bone with straight walls grows into the back half of the canal from both sides."""
    y, x, half_depth, half_width = _from_middle(_canal(labels))
    bone = (np.abs(x) > 0.45 * half_width - 0.25 * y) & (y > -0.3 * half_depth)
    bone &= ndimage.binary_dilation(_canal(labels), iterations=5)
    image += ndimage.gaussian_filter(bone.astype(np.float32), 0.6) * np.maximum(480 - image, 0)
    labels[bone & _canal(labels)] = BACKGROUND


def narrow_bone(image: Image, labels: Labels) -> None:
    """The rows through the canal are squeezed to two thirds, and all that lies behind moves forwards."""
    y, _, half_depth, _ = _from_middle(_canal(labels))
    rows, columns = np.indices(image.shape)
    points = [rows + np.clip((y + half_depth) / 2, 0, 2 * half_depth / 3), columns]
    image[:] = ndimage.map_coordinates(image, points, order=1, mode="nearest")
    labels[:] = ndimage.map_coordinates(labels, points, order=0, mode="nearest")


def metal(image: Image, labels: Labels) -> None:
    """Two screws, whose streaks come from the filtered back-projection of hardened rays."""
    y, x, _, half_width = _from_middle(_canal(labels))
    screws = (np.abs(np.abs(x) - half_width - 6 - 0.15 * y) < 2.5) & (np.abs(y + 5) < 25)
    side, angles = max(image.shape), np.arange(0, 180, 2)
    square = np.pad(screws, [(0, side - each) for each in image.shape]).astype(float)
    lost = np.minimum(radon(square, angles, circle=False) ** 2, 900)
    image -= 25 * iradon(lost, angles, side, circle=False)[: image.shape[0], : image.shape[1]]
    image[screws] = 3000


def sac_contrast(image: Image, labels: Labels) -> None:
    """A myelogram in which the contrast has sunk to the back, around a few dark nerve roots."""
    y, x, half_depth, _ = _from_middle(labels == SAC)
    roots = (np.sin(1.3 * y) * np.sin(1.3 * x) > 0.6) & (y > 0)
    image += ndimage.gaussian_filter((labels == SAC) * ~roots * (300 + 150 * y / half_depth), 0.6)


def osteoporosis(image: Image, labels: Labels) -> None:
    """The inside of the body sinks to about 40 HU, and all cortex loses a third."""
    inside = ndimage.gaussian_filter(ndimage.binary_erosion(labels == BODY, iterations=2).astype(np.float32), 0.7)
    image -= inside * (ndimage.gaussian_filter(image, 2) - 40)
    image -= np.maximum(image - 100, 0) / 3


DISEASES: dict[str, Painter] = {
    "a disc bulge": bulge,
    "thick ligaments": thick_ligaments,
    "facet overgrowth": facet_overgrowth,
    "a narrow bony canal": narrow_bone,
    "metal": metal,
    "contrast in the sac": sac_contrast,
    "osteoporosis": osteoporosis,
}
