"""The spine starter's training tiles: slanted and thick slices of each scan, and tissue away from the spine."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.datasets.spine_scans import Scan
from mskcad.datasets.spine_slices import Tiles
from mskcad.spine.labels import BACKGROUND, BODY, CANAL, CANAL_OR_SAC, SAC, UNLABELLED
from mskcad.spine.locate import CROP_AHEAD_OF_CANAL_MM
from mskcad.spine.prepare import AIR_HU

TILE_PX = 192

_SLANT_DEG = {"forwards": 18, "sideways": 7}
_THICKEST_SLANTED_MM = 3.1
_BEYOND = -30000
_CANAL_BEHIND_BODY_MM = 26
# From L5 down the canal runs backwards at least this steeply.
_LOW_SLOPE = 0.3


def starter_tiles(scans: list[Scan], count: int, seed: int = 0) -> Tiles:
    """About `count` tiles: four in five around the spine, half of those from VerSe, and the rest anywhere."""
    random = np.random.default_rng(seed)
    outlined = [scan for scan in scans if _canal(scan.labels_zyx).any()]
    groups = [group for verse in (True, False) if (group := [s for s in outlined if (s.kind == "verse") == verse])]
    known = [scan for scan in scans if scan.kind != "verse" and (scan.labels_zyx == BACKGROUND).any()]
    # Only a full field shows the organs, ribs and pelvis that the search for the spine passes over.
    area = np.array([(scan.labels_zyx == BACKGROUND).mean() * scan.ct_zyx[0].size ** 1.5 for scan in known])
    area *= np.sqrt([len(scan.ct_zyx) for scan in known])

    chosen = random.choice(len(known), count // 5, p=area / area.sum())
    tiles = [_anywhere(known[index], random) for index in chosen]
    half = TILE_PX // 2
    corners = [
        (image[y : y + half, x : x + half], labels[y : y + half, x : x + half])
        for image, labels in tiles
        for y in (0, half)
        for x in (0, half)
    ]
    fillers = [
        np.pad(image, (0, half), "symmetric").clip(AIR_HU)
        for image, labels in corners
        if not labels.any() and (image > -300).mean() > 0.7
    ]
    for group in groups:
        canals = [_canal_centres(scan) for scan in group]
        length_mm = np.array([len(canal) * scan.slice_mm for scan, canal in zip(group, canals, strict=True)])
        chosen = random.choice(len(group), count * 4 // 5 // len(groups), p=length_mm / length_mm.sum())
        with ThreadPoolExecutor(4) as pool:
            tiles += pool.map(
                _at_spine,
                [group[i] for i in chosen],
                [random.choice(canals[i]) for i in chosen],
                random.spawn(len(chosen)),
            )

    for image, _ in tiles:
        # Most scans are crops. Without this, the edge of the field would tell the network where the spine is.
        beyond = image == _BEYOND
        image[beyond] = AIR_HU
        if fillers and random.random() < 0.75:
            image[beyond] = np.rot90(fillers[random.integers(len(fillers))], int(random.integers(4)))[beyond]
    images, labels = zip(*tiles, strict=True)
    return np.stack(images), np.stack(labels)


def _canal(labels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.isin(labels, (CANAL, SAC, CANAL_OR_SAC))


def _canal_centres(scan: Scan) -> NDArray[np.float64]:
    """A row for each labelled slice. Rows repeat at discs, where most errors lie, and from L5 down, which is rare."""
    canal, body = _canal(scan.labels_zyx), scan.labels_zyx == BODY
    slices = np.flatnonzero((canal | body).any(axis=(1, 2)))
    centres = np.array(
        [
            (z, *ndimage.center_of_mass(canal[z]))
            if canal[z].any()
            else np.add((z, *ndimage.center_of_mass(body[z])), (0, _CANAL_BEHIND_BODY_MM, 0))
            for z in slices
        ]
    )
    course_y = ndimage.gaussian_filter1d(centres[:, 1], 8 / scan.slice_mm, mode="nearest")
    low = (np.diff(course_y, append=course_y[-1]) / scan.slice_mm < -_LOW_SLOPE) & (slices < slices[course_y.argmin()])
    area = body[slices].sum(axis=(1, 2))
    at_disc = area < 0.8 * ndimage.maximum_filter1d(area, 1 + 2 * round(15 / scan.slice_mm))
    return np.repeat(centres, 1 + (2 * low + at_disc) * canal[slices].any(axis=(1, 2)), axis=0)


def _anywhere(scan: Scan, random: np.random.Generator) -> Tiles:
    centre = np.floor(scan.ct_zyx.shape * random.uniform((0, 0.15, 0.1), (1, 0.85, 0.9)))
    return _cut(scan, centre, np.zeros(2), 1)


def _at_spine(scan: Scan, canal_zyx: NDArray[np.float64], random: np.random.Generator) -> Tiles:
    """Slanted cuts stand in for steep discs, scoliosis and angled stacks."""
    slanted = scan.slice_mm <= _THICKEST_SLANTED_MM and random.random() < (0.7 if scan.kind == "verse" else 0.35)
    slant = np.radians(random.normal(0, list(_SLANT_DEG.values())).clip(-40, 40)) * slanted
    slices = 1 + 2 * int(random.uniform(0, 6.5) / scan.slice_mm / 2)
    return _cut(scan, np.round(canal_zyx), slant, slices, ahead_px=CROP_AHEAD_OF_CANAL_MM)


def _cut(
    scan: Scan, pivot_zyx: NDArray[np.float64], slant: NDArray[np.float64], slices: int, ahead_px: int = 0
) -> Tiles:
    y, x = np.mgrid[:TILE_PX, :TILE_PX] - np.reshape((TILE_PX // 2 + ahead_px, TILE_PX // 2), (2, 1, 1))
    z = (y * np.sin(slant[0]) + x * np.sin(slant[1])) / scan.slice_mm
    points = np.stack([z, y * np.cos(slant[0]), x * np.cos(slant[1])]) + pivot_zyx[:, None, None]
    inside = ((points[1:] >= 0) & (points[1:] <= np.reshape(scan.ct_zyx.shape[1:], (2, 1, 1)) - 1)).all(axis=0)
    points = points[:, inside]

    image = np.full(y.shape, _BEYOND, np.int16)
    layers = (points + np.reshape((offset - slices // 2, 0, 0), (3, 1)) for offset in range(slices))
    image[inside] = np.mean([ndimage.map_coordinates(scan.ct_zyx, p, order=1, mode="nearest") for p in layers], axis=0)
    labels = np.zeros(y.shape, np.uint8)
    labels[inside] = ndimage.map_coordinates(scan.labels_zyx, points, order=0, mode="grid-constant", cval=UNLABELLED)
    return image, labels
