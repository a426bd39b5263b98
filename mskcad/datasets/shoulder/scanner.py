"""What the scanner and its operator do to the echo: gain, speckle, filters, grey map and marks."""

import io
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from mskcad.datasets.shoulder.fields import Field, bump, chance, log_uniform, noise, resized, step, wobble
from mskcad.datasets.shoulder.scene import Window

WORDS = ("SUPRA", "RT SHOULDER", "LT SSP LONG", "SST TRANS", "D", "H", "GT", "*", "*", "a", "B", "1 L 0.62 cm")


def scan(rng: np.random.Generator, echo: Field, window: Window, *, rawness: float = 1.0) -> NDArray[np.uint8]:
    """Grey levels for an echo map. `rawness` scales the blur and speckle, which real texture already has."""
    shape_yx = echo.shape[0], echo.shape[1]
    y, x = window.grid(shape_yx)
    pixel_yx_mm = np.array([window.height_mm, window.width_mm]) / shape_yx
    blur_yx_mm = (0.4 + 0.6 * rawness) * np.array([log_uniform(rng, 0.03, 0.16), log_uniform(rng, 0.08, 0.45)])
    image = ndimage.gaussian_filter(
        np.maximum(echo * _gain(rng, y, x), 0).astype(np.float32), blur_yx_mm / pixel_yx_mm, truncate=3
    )
    image += rawness * log_uniform(rng, 0.025, 0.12) * np.sqrt(image + 0.005) * _speckle(rng, shape_yx, window)
    if chance(rng, 0.45):
        image = _filtered(rng, image)
    return _grey_map(rng, image)


def _gain(rng: np.random.Generator, y: Field, x: Field) -> Field:
    """Depth gain, the focus, shadows of septa, and poor contact at the probe's ends."""
    depth = (y - y[0]) / (y[-1] - y[0])
    gain = np.exp(rng.normal(-0.15, 0.4) * (depth - 0.4) + rng.uniform(0, 0.2) * noise(rng, (len(y), len(x)), (2, 2)))
    gain = gain * np.exp(rng.uniform(0, 0.12) * wobble(rng, x, log_uniform(rng, 0.7, 5)) * np.sqrt(depth))
    if chance(rng, 0.2):
        shadow = bump(x - rng.choice(x), log_uniform(rng, 0.4, 2.5)) * step(depth - rng.uniform(0, 0.4), 0.2)
        gain = gain * (1 - rng.uniform(0.2, 0.65) * shadow)
    for end in (x[0], x[-1]):
        if chance(rng, 0.25):
            gain = gain * (1 - rng.uniform(0.3, 0.9) * bump(x - end, rng.uniform(1, 6)))
    return np.asarray(gain)


def _speckle(rng: np.random.Generator, shape_yx: tuple[int, int], window: Window) -> Field:
    """The compressed envelope of random scatterers, whose grains are wider than they are deep."""
    down_mm = log_uniform(rng, 0.13, 0.5)
    cells_yx = (min(window.height_mm / down_mm, shape_yx[0]), window.width_mm / (down_mm * rng.uniform(1.3, 4)))
    envelope = np.log(noise(rng, shape_yx, cells_yx) ** 2 + noise(rng, shape_yx, cells_yx) ** 2 + 0.15)
    return np.asarray((envelope - envelope.mean()) / envelope.std())


def _filtered(rng: np.random.Generator, image: Field) -> Field:
    """Speckle reduction that spares edges, edge enhancement, or the blur of an enlarged small picture."""
    kind = rng.choice(3, p=[0.25, 0.45, 0.3])
    if kind == 0:
        small_yx = np.maximum(np.array(image.shape) * rng.uniform(0.45, 0.9), 8).astype(int).tolist()
        return resized(resized(image, tuple(small_yx)), (image.shape[0], image.shape[1]))
    smooth = ndimage.gaussian_filter(image, (rng.uniform(0.6, 1.5), rng.uniform(1, 2.5)), truncate=3)
    detail = image - smooth
    if kind == 1:
        return np.asarray(image + rng.uniform(0.3, 1.3) * detail)
    return np.asarray(smooth + detail * (1 - 0.85 * bump(detail, rng.uniform(0.03, 0.12))))


def _grey_map(rng: np.random.Generator, image: Field) -> NDArray[np.uint8]:
    level = np.maximum(image / (np.percentile(image[::2, ::2], 99.5) + 1e-3), 0) ** log_uniform(rng, 0.65, 1.5)
    black = rng.uniform(-0.12, 0.1) if chance(rng, 0.6) else 0.0
    return np.asarray(255 * np.clip((level - black) / (1 - black) * rng.triangular(0.4, 0.92, 1.25), 0, 1), np.uint8)


def field_of_view(rng: np.random.Generator, shape_yx: tuple[int, int]) -> NDArray[np.bool_]:
    """What is lit, when the scan is a trapezoid or some of its black border is left."""
    y, x = Window(0, 0, 1, 1).grid(shape_yx)
    left, top, right, bottom = np.maximum(rng.uniform(-0.06, 0.08, 4), 0)
    slant = rng.uniform(0.05, 0.22) * chance(rng, 0.4) * (1 - y)
    return np.asarray((x > left + slant) & (x < 1 - right - slant) & (y > 0.6 * top) & (y < 1 - bottom))


def marked(rng: np.random.Generator, grey: NDArray[np.uint8], around_xy: tuple[float, float]) -> NDArray[np.uint8]:
    """Perhaps add calipers and arrows near a place (as shares of width and height), text, a box, and JPEG loss."""
    image = Image.fromarray(grey)
    size = np.array(image.size)
    # Drawn larger and shrunk, as the marks of a full-size picture are on their way to the network.
    ink = Image.new("L", (2 * image.width, 2 * image.height))
    draw = ImageDraw.Draw(ink)
    for _ in range(rng.choice(4, p=[0.55, 0.2, 0.15, 0.1])):
        start, end = 2 * size * (around_xy + rng.normal(0, 0.12, (2, 2)))
        (_caliper if chance(rng, 0.5) else _arrow)(rng, draw, start, end)
    for _ in range(rng.choice(4, p=[0.6, 0.2, 0.1, 0.1])):
        draw.text(
            (2 * size * rng.uniform(0, 0.9, 2)).tolist(), str(rng.choice(WORDS)), 255, _font(int(rng.integers(9, 24)))
        )
    if chance(rng, 0.05):
        draw.rectangle([*2 * size * rng.uniform(0.05, 0.35, 2), *2 * size * rng.uniform(0.6, 0.95, 2)], outline=200)
    if chance(rng, 0.15):
        for y in range(0, ink.height, int(rng.integers(15, 50))):
            draw.line([ink.width - 7, y, ink.width - 2, y], 255, 2)
    image.paste(int(rng.integers(170, 256)) if chance(rng, 0.93) else 0, mask=ink.reduce(2))
    if chance(rng, 0.25):
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=int(rng.integers(45, 95)))
        return np.array(Image.open(buffer))
    return np.array(image)


def _caliper(rng: np.random.Generator, draw: ImageDraw.ImageDraw, start: Field, end: Field) -> None:
    arm, width = rng.uniform(2.5, 6), int(rng.integers(1, 3))
    for x, y in (start, end):
        draw.line([x - arm, y, x + arm, y], 255, width)
        draw.line([x, y - arm, x, y + arm], 255, width)
    if chance(rng, 0.6):
        for x, y in np.linspace(start, end, int(np.linalg.norm(end - start) / 5) + 2):
            draw.rectangle([x, y, x + (width - 1), y + (width - 1)], 255)


def _arrow(rng: np.random.Generator, draw: ImageDraw.ImageDraw, tip: Field, toward: Field) -> None:
    back = (toward - tip) / (np.linalg.norm(toward - tip) + 1e-6) * rng.uniform(7, 16)
    side = 0.45 * back[::-1] * (1, -1)
    draw.polygon([*tip, *(tip + back + side), *(tip + back - side)], 255)
    draw.line([*(tip + back), *(tip + rng.uniform(1, 3.5) * back)], 255, int(rng.integers(2, 6)))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
