"""Outlines of known thickness, and scanner screenshots."""

import numpy as np
from PIL import Image, ImageDraw


def arc_band(thickness, radius, *, tilt_deg=0.0, pixel_xy=(1.0, 1.0), half_length=110):
    """A band with square ends that bends round a circle. Sizes are in the unit of `pixel_xy`."""
    y, x = np.mgrid[-150 : 150 : pixel_xy[1], -170 : 170 : pixel_xy[0]]
    tilt = np.radians(tilt_deg)
    along, down = x * np.cos(tilt) + y * np.sin(tilt), y * np.cos(tilt) - x * np.sin(tilt)
    inside = np.abs(np.hypot(along, radius - down - 0.3) - radius) < thickness / 2
    return inside & (np.abs(np.arctan2(along, radius - down)) < min(half_length / radius, 0.8))


def screenshot(panes, *, gap=12, background=0, left=130, top=84):
    """Panes of one size among a banner, text, a grey bar and a ruler. Returns the picture and each pane's slices."""
    rows, columns = panes[0].shape
    right = left + len(panes) * (columns + gap) - gap
    picture = Image.new("L", (right + 120, top + rows + 90), background)
    draw = ImageDraw.Draw(picture)
    draw.rectangle([0, 0, picture.width, 52], 70)
    draw.text((10, 6), "GENERAL HOSPITAL   DOE, JANE   01/02/2020   MSK SHOULDER", 255, font_size=17)
    draw.text((10, 28), "ID 123456   L12-5   MI 0.9   TIS 0.1", 255, font_size=17)
    for line, text in enumerate(["FR 32 Hz", "2D  58%", "Dyn R 60", "P Low", "Res", "Gain 52"]):
        draw.text((12, top + 18 * line), text, 230, font_size=15)
    draw.text((left + 30, top + rows + 25), "RT SUPRASPINATUS LONG", 255, font_size=20)
    for y in range(top, top + rows, 30):
        draw.line([right + 10, y, right + 18, y], 220, 2)
    picture.paste(Image.linear_gradient("L").resize((16, 140)), (right + 70, top + 10))
    grey, places = np.array(picture), []
    for index, pane in enumerate(panes):
        start = left + index * (columns + gap)
        places.append((slice(top, top + rows), slice(start, start + columns)))
        grey[places[-1]] = pane
    return grey, places


def dice(a, b):
    return 2 * np.count_nonzero((a > 0) & (b > 0)) / (np.count_nonzero(a) + np.count_nonzero(b))
