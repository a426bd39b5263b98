"""Finding the scan, or each of its side-by-side panes, among a screenshot's borders, banners and text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from mskcad.images.ultrasound import Ultrasound

SMALLEST_SIDE_PX = 24
# The image is judged in cells, this many along its shorter side. Text and grey bars are under CORE_CELLS thick.
CELLS = 64
CORE_CELLS = 7
LINE_PX = 4
# How much the noise of a video grabber changes a flat background from pixel to pixel.
NOISE_GREY = 4


class Box(NamedTuple):
    """A rectangle of pixels. Its ends are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns, to index a frame with."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape_yx(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return self.shape_yx[0] * self.shape_yx[1]

    def overlap(self, other: "Box") -> int:
        """How many pixels lie in both boxes."""
        width = min(self.right, other.right) - max(self.left, other.left)
        return max(width, 0) * max(min(self.bottom, other.bottom) - max(self.top, other.top), 0)

    def moved(self, x: int, y: int) -> "Box":
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)


def find_panes(ultrasound: Ultrasound) -> tuple[Box, ...]:
    """The scan areas from left to right: one for most images, and the same for every frame of a cine."""
    frames = ultrasound.frames
    grey = frames[:: max(1, len(frames) // 8)].max(axis=0)
    rows, columns = grey.shape
    regions = [
        Box(max(r.left, 0), max(r.top, 0), min(r.right, columns), min(r.bottom, rows)) for r in ultrasound.regions
    ]
    windows = _apart([box for box in regions if min(box.shape_yx) >= SMALLEST_SIDE_PX]) or [Box(0, 0, columns, rows)]
    panes = [pane.moved(w.left, w.top) for w in windows for pane in _panes(grey[w.slices])]
    return tuple(sorted(panes))


def _panes(grey: NDArray[np.uint8]) -> list[Box]:
    rows, columns = grey.shape
    panes = _scan_areas(grey, noise=0)
    if sum(pane.area for pane in panes) == grey.size:
        # Noise makes a frame look speckled. Smooth tissue looks like such a frame, but not on three sides at once.
        inner = _scan_areas(grey, noise=NOISE_GREY)
        if all(min(box.left, columns - box.right) > 0.03 * columns and box.top > 0.03 * rows for box in inner):
            panes = inner
    return [pane._replace(top=pane.top + _banner_rows(grey[pane.slices])) for pane in panes]


def _banner_rows(grey: NDArray[np.uint8]) -> int:
    """How many rows at the top are lettering on a plain ground: a banner that touches the scan, and may hold a name."""
    top = grey[: len(grey) // 5].astype(np.int16)
    ink = np.abs(top - np.median(top, axis=1, keepdims=True).astype(np.int16))
    # From one pixel to the next but one, a stroke leaps from the ground to full ink. Speckle is wider.
    leaps = np.count_nonzero((ink[:, 2:] > 110) & (ink[:, :-2] < 25), axis=1)
    plain = np.logical_and.accumulate((ink < 25).mean(axis=1) > 0.4)
    lettered = np.flatnonzero(plain & (leaps >= 8))
    if len(lettered) < 5:
        return 0
    return int(lettered[-1]) + 1


def _scan_areas(grey: NDArray[np.uint8], noise: int) -> list[Box]:
    """Tissue is speckled, while what a scanner draws around it is flat or thin."""
    whole = Box(0, 0, grey.shape[1], grey.shape[0])
    if min(grey.shape) < 2 * SMALLEST_SIDE_PX:
        return [whole]
    step = max(1, min(grey.shape) // 200)
    along_rows = noise < _change(grey.T, step).T
    # JPEG ripples must not bridge the gap between two panes. Tissue changes far more with depth than they do.
    ripple = noise + 2
    along_columns = _change(grey, step) > ripple
    boxes: list[Box] = []
    for core in _cores(along_rows):
        if not any(core.overlap(box) for box in boxes):
            boxes = _apart([*boxes, _grown(core, grey, along_rows, along_columns, ripple)])
    if not boxes or boxes[0].area < 0.04 * whole.area:
        return [whole]
    largest = boxes[0]
    if largest.shape_yx[1] > 0.97 * whole.right and largest.top < 0.03 * whole.bottom:
        # No frame: what is flat at the bottom is the bone's shadow.
        return _split_at_seam(grey, whole)
    panes = [box for box in boxes if _is_partner(box, largest)]
    if len(panes) == 1:
        return _split_at_seam(grey, largest)
    return panes


def _change(grey: NDArray[np.uint8], step: int) -> NDArray[np.uint8]:
    """How much each pixel differs from the one `step` rows below."""
    change = np.zeros_like(grey)
    change[:-step] = np.maximum(grey[step:], grey[:-step]) - np.minimum(grey[step:], grey[:-step])
    return change


def _cores(speckled: NDArray[np.bool_]) -> list[Box]:
    """A small box in the thick of each of the largest speckled patches."""
    cell = max(2, min(speckled.shape) // CELLS)
    share = np.asarray(Image.fromarray(np.ascontiguousarray(speckled).view(np.uint8) * np.uint8(255)).reduce(cell))
    thick = ndimage.minimum_filter(share > 64, CORE_CELLS, mode="constant")
    patches, _ = ndimage.label(thick)
    cores = []
    for label in np.argsort(np.bincount(patches.ravel())[1:])[::-1][:4] + 1:
        rows, columns = np.nonzero(patches == label)
        # The patch may span two panes, so each of its halves gets a core.
        for index in np.argsort(columns, kind="stable")[[len(columns) // 4, 3 * len(columns) // 4]]:
            x, half = int(columns[index]), CORE_CELLS // 2
            y = int(np.median(rows[columns == x]))
            cores.append(Box(max(x - half, 0) * cell, max(y - half, 0) * cell, (x + half) * cell, (y + half) * cell))
    return cores


def _grown(
    core: Box, grey: NDArray[np.uint8], along_rows: NDArray[np.bool_], along_columns: NDArray[np.bool_], ripple: int
) -> Box:
    """Extend a core to the first row or column of background on each side."""
    box = core
    for attempt in range(2):
        busy = along_rows[:, box.left : box.right].mean(axis=1, dtype=np.float32) > 0.15
        if attempt:
            busy |= _unlike_margins(grey, box, ripple)
        top, bottom = _run(busy, box.top, box.bottom)
        left, right = _run(along_columns[top:bottom].mean(axis=0, dtype=np.float32) > 0.05, box.left, box.right)
        box = Box(left, top, right, bottom)
    return box


def _unlike_margins(grey: NDArray[np.uint8], box: Box, ripple: int) -> NDArray[np.bool_]:
    """Rows whose level is not the background's beside the box: flat as they may be, they are part of the scan."""
    margins = [x for x in (box.left - 3, box.right + 2) if 0 <= x < grey.shape[1]]
    if not margins:
        return np.zeros(len(grey), bool)
    level = grey[:, box.left : box.right : 8].mean(axis=1, keepdims=True)
    return np.asarray((np.abs(level - grey[:, margins]) > ripple).all(axis=1))


def _run(busy: NDArray[np.bool_], start: int, end: int) -> tuple[int, int]:
    """The run of `busy` that covers most of `start` to `end`. A drawn line, such as a Doppler box's, is no break."""
    busy = ndimage.grey_closing(busy, LINE_PX + 1)
    edges = np.flatnonzero(np.diff(busy, prepend=False, append=False)).reshape(-1, 2)
    if not len(edges):
        return start, min(end, len(busy))
    first, last = edges[np.argmax(np.minimum(edges[:, 1], end) - np.maximum(edges[:, 0], start))]
    return int(first), int(last)


def _apart(boxes: list[Box]) -> list[Box]:
    """Largest first, without those that lie mostly in a larger one."""
    kept: list[Box] = []
    for box in sorted(boxes, key=lambda box: -box.area):
        if all(box.overlap(other) < 0.5 * box.area for other in kept):
            kept.append(box)
    return kept


def _is_partner(box: Box, largest: Box) -> bool:
    """Panes are about equally wide and start level; blocks of text and thumbnails are not."""
    height, width = largest.shape_yx
    return box.shape_yx[1] > 0.7 * width and box.area > 0.4 * largest.area and abs(box.top - largest.top) < 0.2 * height


def _split_at_seam(grey: NDArray[np.uint8], box: Box) -> list[Box]:
    """Split two panes that touch, or have only a line between them: the tissue breaks off in the middle."""
    width = box.shape_yx[1]
    if width < 4 * SMALLEST_SIDE_PX:
        return [box]
    start = box.left + round(0.35 * width)
    middle = grey[box.top : box.bottom, start : box.right - round(0.35 * width)]
    changes = np.mean(_change(middle, 1) > 2, axis=0)
    line = start + np.flatnonzero(changes < 0.1 * np.median(changes))
    if 0 < len(line) <= LINE_PX and np.all(np.abs(line - (box.left + width / 2)) <= 0.03 * width):
        return [box._replace(right=int(line[0])), box._replace(left=int(line[-1]) + 1)]
    strength = _change(middle.T, 1)[:-1].mean(axis=1)
    seam = int(np.argmax(strength))
    if abs(start + seam + 1 - (box.left + width / 2)) > 0.03 * width or strength[seam] < 2 * np.median(strength) + 1:
        return [box]
    # Layers run on across a caliper line, or the join that some probes leave in the middle of every image.
    # The skin and the frame's edge are left out, since two panes have those in common too.
    sides = middle[len(middle) // 8 : -len(middle) // 16, [seam - 2, seam + 3]].astype(np.float32)
    left, right = (sides - ndimage.uniform_filter1d(sides, max(3, len(sides) // 8), axis=0)).T
    if left @ right > 0.3 * np.linalg.norm(left) * np.linalg.norm(right):
        return [box]
    return [box._replace(right=start + seam + 1), box._replace(left=start + seam + 1)]
