"""Pillow drawing for the overview pictures: annotated grey panels, line plots and layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Point = tuple[float, float]

BACKGROUND: Colour = (16, 16, 20)
WHITE: Colour = (240, 240, 240)
GREY: Colour = (150, 150, 158)
GRID: Colour = (52, 52, 60)
YELLOW: Colour = (255, 221, 64)
ORANGE: Colour = (255, 150, 60)
CYAN: Colour = (64, 208, 224)
MAGENTA: Colour = (240, 110, 230)
GREEN: Colour = (110, 220, 120)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(256)
def _lettering(text: str, size: int, anchor: str) -> tuple[Image.Image, tuple[int, int]]:
    """A line's ink, and where its corner lies from the anchor. Most lines recur in every case, and are slow to set."""
    left, top, right, bottom = map(int, _font(size).getbbox(text, anchor=anchor))
    ink = Image.new("L", (right - left + 1, bottom - top + 1))
    ImageDraw.Draw(ink).text((-left, -top), text, 255, _font(size), anchor)
    return ink, (left, top)


class Canvas:
    """A picture to draw on in data coordinates.

    The point (x, y) lies at the screen pixel ``offset_xy + scale_xy * (x, y)``.
    """

    def __init__(self, image: Image.Image, *, scale_xy: Point = (1, 1), offset_xy: Point = (0, 0)) -> None:
        self.image = image
        self._draw = ImageDraw.Draw(image)
        self._scale_xy = np.asarray(scale_xy, float)
        self._offset_xy = np.asarray(offset_xy, float)

    def to_screen(self, points_xy: ArrayLike) -> NDArray[np.float64]:
        return self._offset_xy + self._scale_xy * np.asarray(points_xy, float)

    def line(self, points_xy: ArrayLike, colour: Colour, *, width: int = 1) -> None:
        """Join the points. A NaN leaves a gap, and a lone point becomes a dot."""
        screen = self.to_screen(np.reshape(points_xy, (-1, 2)))
        known = np.flatnonzero(np.isfinite(screen).all(axis=1))
        for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
            if len(run) > 1:
                self._draw.line(np.rint(screen[run]).ravel().tolist(), colour, width)
            elif len(run) == 1:
                self._disc(screen[run[0]], colour, width)

    def dot(self, point_xy: ArrayLike, colour: Colour, *, radius: int = 3) -> None:
        self._disc(self.to_screen(point_xy), colour, radius)

    def caliper(self, ends_xy: ArrayLike, colour: Colour = YELLOW, *, label: str = "") -> None:
        """Draw a line between two points, with a bar across each end."""
        start, end = self.to_screen(ends_xy)
        along = (end - start) / max(float(np.linalg.norm(end - start)), 1e-9)
        bar = 4 * np.array([-along[1], along[0]])
        for a, b in ((start, end), (start - bar, start + bar), (end - bar, end + bar)):
            self._draw.line(np.rint([*a, *b]).tolist(), colour)
        if label:
            self._text((start + end) / 2 + (8, 0), label, colour, 14, "lm")

    def text(
        self,
        point_xy: ArrayLike,
        text: str,
        colour: Colour = WHITE,
        *,
        size: int = 13,
        anchor: str = "lm",
        nudge_xy: Point = (0, 0),
    ) -> None:
        """Write one line. `anchor` is Pillow's, and `nudge_xy` is in screen pixels."""
        self._text(self.to_screen(point_xy) + nudge_xy, text, colour, size, anchor)

    def _text(self, screen_xy: NDArray[np.float64], text: str, colour: Colour, size: int, anchor: str) -> None:
        ink, offset_xy = _lettering(" ".join(text.splitlines()), size, anchor)
        x, y = np.rint(screen_xy + offset_xy).astype(int).tolist()
        self.image.paste(BACKGROUND, (x, y, x + ink.width, y + ink.height))
        self.image.paste(colour, (x, y), ink)

    def _disc(self, screen_xy: NDArray[np.float64], colour: Colour, radius: int) -> None:
        self._draw.ellipse(np.rint([*(screen_xy - radius), *(screen_xy + radius)]).tolist(), colour)


class Panel(Canvas):
    """A grey image shown at `size_xy` screen pixels. Points are its (column, row) indices.

    >>> panel = Panel(np.zeros((20, 30)), size_xy=(300, 200))
    >>> panel.caliper([(5, 2), (5, 17)], label="3.0 mm")
    """

    def __init__(self, grey_yx: ArrayLike, *, size_xy: tuple[int, int], window: Point = (0, 255)) -> None:
        low, high = window
        levels = (np.asarray(grey_yx, np.float32) - low) * (255 / (high - low))
        grey = Image.fromarray(np.clip(np.nan_to_num(levels), 0, 255).astype(np.uint8))
        scale_x, scale_y = size_xy[0] / grey.width, size_xy[1] / grey.height
        super().__init__(
            grey.resize(size_xy, Image.Resampling.BILINEAR).convert("RGB"),
            scale_xy=(scale_x, scale_y),
            offset_xy=((scale_x - 1) / 2, (scale_y - 1) / 2),
        )

    def outline(self, mask_yx: ArrayLike, colour: Colour, *, width: int = 1) -> None:
        """Draw the edge of a mask (0 to 1) that covers the same field as the grey image."""
        mask = Image.fromarray((np.clip(np.asarray(mask_yx), 0, 1) * 255.0).astype(np.uint8))
        inside = np.asarray(mask.resize(self.image.size, Image.Resampling.BILINEAR)) > 127
        core = inside
        for _ in range(width):
            p = np.pad(core, 1, mode="edge")
            core = core & p[:-2, 1:-1] & p[2:, 1:-1] & p[1:-1, :-2] & p[1:-1, 2:]
        self.image.paste(colour, mask=Image.fromarray(inside & ~core))


@dataclass(frozen=True)
class Axis:
    """A plot's axis. `start` is at the left or bottom, and may be greater than `end`."""

    start: float
    end: float
    title: str = ""
    ticks: bool = True

    def tick_values(self, most: int = 6) -> NDArray[np.float64]:
        low, high = sorted((self.start, self.end))
        if not self.ticks or low == high:
            return np.empty(0)
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / most))
        step = steps[np.argmax(steps >= (high - low) / most)]
        return np.asarray(np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step)


class Plot(Canvas):
    """Empty axes with a grid, to draw on with `line`, `dot` and `text`.

    `margins` are left, top, right and bottom, in screen pixels.
    """

    def __init__(
        self,
        x: Axis,
        y: Axis,
        *,
        size_xy: tuple[int, int],
        margins: tuple[int, int, int, int] = (40, 24, 14, 40),
    ) -> None:
        left, top, right, bottom = margins
        scale_x = (size_xy[0] - left - right) / (x.end - x.start or 1)
        scale_y = (size_xy[1] - top - bottom) / (y.start - y.end or 1)
        super().__init__(
            Image.new("RGB", size_xy, BACKGROUND),
            scale_xy=(scale_x, scale_y),
            offset_xy=(left - scale_x * x.start, top - scale_y * y.end),
        )
        for tick in x.tick_values():
            self.line([(tick, y.start), (tick, y.end)], GRID)
            self.text((tick, y.start), f"{tick:g}", GREY, anchor="mt", nudge_xy=(0, 5))
        for tick in y.tick_values():
            self.line([(x.start, tick), (x.end, tick)], GRID)
            self.text((x.start, tick), f"{tick:g}", GREY, anchor="rm", nudge_xy=(-5, 0))
        self.line([(x.start, y.end), (x.start, y.start), (x.end, y.start)], GREY)
        self.text(((x.start + x.end) / 2, y.start), x.title, anchor="mt", nudge_xy=(0, 22))
        self.text((x.start, y.end), y.title, anchor="ld", nudge_xy=(0, -4))


def caption(lines: Sequence[str | tuple[str, Colour]], *, width: int, size: int = 14) -> Image.Image:
    """A block of text, wrapped to `width`. The font has ASCII and the degree sign only."""
    font = _font(size)
    rows: list[tuple[str, Colour]] = []
    for line in lines:
        text, colour = (line, WHITE) if isinstance(line, str) else line
        row: list[str] = []
        used = 0.0
        for word in text.split():
            length = font.getlength(word + " ")
            if row and used + length > width:
                rows.append((" ".join(row), colour))
                row, used = [], 0.0
            row.append(word)
            used += length
        rows.append((" ".join(row), colour))
    pitch = round(1.35 * size)
    image = Image.new("RGB", (width, pitch * len(rows)), BACKGROUND)
    for index, (text, colour) in enumerate(rows):
        ink, (left, top) = _lettering(text, size, "la")
        image.paste(colour, (left, top + index * pitch), ink)
    return image


def side_by_side(images: Sequence[Image.Image], *, gap: int = 8, margin: int = 0) -> Image.Image:
    """Join pictures from left to right, with their tops level."""
    return _join(images, 0, gap, margin)


def stacked(images: Sequence[Image.Image], *, gap: int = 8, margin: int = 0) -> Image.Image:
    """Join pictures from top to bottom, with their left edges level."""
    return _join(images, 1, gap, margin)


def _join(images: Sequence[Image.Image], axis: int, gap: int, margin: int) -> Image.Image:
    size = [max(image.size[i] for image in images) for i in (0, 1)]
    size[axis] = sum(image.size[axis] + gap for image in images) - gap
    sheet = Image.new("RGB", (size[0] + 2 * margin, size[1] + 2 * margin), BACKGROUND)
    corner = [margin, margin]
    for image in images:
        sheet.paste(image, (corner[0], corner[1]))
        corner[axis] += image.size[axis] + gap
    return sheet
