"""One picture of a measured spine: a sagittal view with its levels, the profile, and the measured planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mskcad.flags import Flag
from mskcad.images.drawing import (
    CYAN,
    GREEN,
    GREY,
    GRID,
    MAGENTA,
    ORANGE,
    WHITE,
    YELLOW,
    Axis,
    Colour,
    Panel,
    Plot,
    caption,
    side_by_side,
    stacked,
)
from mskcad.images.volume import Volume
from mskcad.spine.centreline import SHORTEST_MM, WHOLE_CANAL
from mskcad.spine.labels import BODY, SAC
from mskcad.spine.planes import Floats, Grid, Planes, is_any, steps
from mskcad.spine.results import Level, Section, SpineMeasurements

_HEIGHT = 720
_WINDOW_HU = (-200, 700)
_TILE, _LARGE_TILE = 176, 560
_TILE_ROWS, _MOST_TILES = 4, 12
_OUTLINES = (((BODY,), GREEN), (WHOLE_CANAL, CYAN), ((SAC,), MAGENTA))


@dataclass(frozen=True)
class _Case:
    ct: Volume | None
    labels: Volume
    measurements: SpineMeasurements

    def panel(self, planes: Planes, rows_mm: Floats, columns_mm: Floats, size_xy: tuple[int, int]) -> Panel:
        """The scan and its outlines on one plane, or on one row of each of several."""

        def grid(volume: Volume) -> tuple[Grid, Floats]:
            points = planes.grid(volume, rows_mm, columns_mm)
            return points, points.inside().astype(np.float32)

        points, inside = grid(self.labels)
        shape = (-1, len(columns_mm))
        values = (points.nearest() * inside).reshape(shape)
        grey = np.where(values > 0, 50.0, _WINDOW_HU[0])
        if self.ct is not None:
            points, inside = grid(self.ct)
            grey = np.where(inside, points.linear(), _WINDOW_HU[0]).reshape(shape)
        return _outlined(Panel(grey, size_xy=size_xy, window=self.window), values)

    @cached_property
    def window(self) -> tuple[float, float]:
        is_picture = self.ct is not None and self.ct.array_kji.dtype == np.uint8
        return (0, 255) if is_picture else _WINDOW_HU


def _outlined(panel: Panel, labels_yx: NDArray[Any]) -> Panel:
    for values, colour in _OUTLINES:
        panel.outline(is_any(labels_yx, values), colour)
    return panel


def draw_overview(
    ct: Volume | None,
    labels: Volume,
    measurements: SpineMeasurements,
    *,
    flags: Sequence[Flag] = (),
    notes: Sequence[str] = (),
) -> Image.Image:
    """Under the picture stand `flags`, with the measurements' own, and then `notes`."""
    case = _Case(ct, labels, measurements)
    picture = _measured(case) if measurements.profile.distance_mm else _unmeasured(case)
    legend = (
        "Cyan: canal. Magenta: dural sac. Green: body. Areas in mm2, diameters in mm, across the canal. "
        f"Orange: under a limit of the '{measurements.thresholds}' thresholds. * flagged."
        + ("" if measurements.sac_graded else " The sac is not graded.")
    )
    lines = dict.fromkeys((flag.meaning for flag in (*flags, *measurements.flags)), YELLOW)
    lines |= {line: GREY for line in (legend, *notes) if line not in lines}
    text = caption(list(lines.items()), width=picture.width, size=13)
    return stacked([picture, text], margin=8)


def _measured(case: _Case) -> Image.Image:
    line_lps = np.array(case.measurements.profile.position_lps_mm)
    if case.measurements.profile.distance_mm[-1] < SHORTEST_MM and (shown := _shown(case.measurements)):
        return side_by_side([_tile(case, section, title, _LARGE_TILE) for title, section in shown])
    margin_mm = max(25, (150 - np.ptp(line_lps[:, 2])) / 2)
    height = Axis(line_lps[:, 2].min() - margin_mm, line_lps[:, 2].max() + margin_mm, ticks=False)
    return side_by_side([_sagittal(case, line_lps, height), _profile(case.measurements, height), *_tiles(case)])


def _unmeasured(case: _Case) -> Image.Image:
    """The middle slice as it is stored, for a picture with no scale."""
    middle = len(case.labels.array_kji) // 2
    labels_yx = case.labels.array_kji[middle]
    grey = np.zeros(labels_yx.shape) if case.ct is None else case.ct.array_kji[middle]
    height, width = (max(round(size * _HEIGHT / max(labels_yx.shape)), 1) for size in labels_yx.shape)
    return _outlined(Panel(grey, size_xy=(width, height), window=case.window), labels_yx).image


def _colour(section: Section) -> Colour:
    if isinstance(section, Level) and any(finding.severity for finding in section.findings):
        return ORANGE
    return WHITE


def _title(section: Section) -> str:
    return section.name + ("*" if isinstance(section, Level) and section.flags else "")


def _sagittal(case: _Case, line_lps: Floats, height: Axis) -> Image.Image:
    """The view follows the canal from side to side, so that a scoliotic spine stays in it."""
    pixels_per_mm = _HEIGHT / (height.end - height.start)
    step_mm = max(0.7, 1.5 / pixels_per_mm)
    z_mm = np.arange(height.end - step_mm / 2, height.start, -step_mm)
    y_mm = np.arange(line_lps[:, 1].min() - 65, line_lps[:, 1].max() + 50, step_mm)
    rising = line_lps[np.argsort(line_lps[:, 2])]
    centres = np.column_stack([np.interp(z_mm, rising[:, 2], rising[:, 0]), np.zeros_like(z_mm), z_mm])
    # These planes face forwards, so that their "left" is the patient's back.
    rows = Planes.facing(z_mm, centres, np.tile([0.0, 0, 1], (len(z_mm), 1)), np.array([-1.0, 0, 0]))
    panel = case.panel(rows, np.zeros(1), y_mm, (round(len(y_mm) * step_mm * pixels_per_mm), _HEIGHT))
    for level in case.measurements.levels:
        ends = np.array(level.position_lps_mm) + np.outer((-12, 24), level.posterior_lps)
        ends_xy = np.column_stack([ends[:, 1] - y_mm[0], z_mm[0] - ends[:, 2]]) / step_mm
        panel.line(ends_xy, YELLOW if level.kind == "disc" else WHITE)
        if level.kind == "pedicle" or pixels_per_mm > 1.3:
            panel.text(ends_xy[1], _title(level), _colour(level), size=12, nudge_xy=(3, 0))
    return panel.image


def _profile(measurements: SpineMeasurements, height: Axis) -> Image.Image:
    """Areas against the same heights as the sagittal view."""
    profile = measurements.profile
    z_mm = np.array(profile.position_lps_mm)[:, 2]
    canal, sac = np.array([profile.canal_area_mm2, profile.sac_area_mm2], float)
    bottom = 40
    start = height.start + (height.end - height.start) * bottom / _HEIGHT
    area = Axis(0, 1.1 * np.nan_to_num([canal, sac]).max(initial=200), "Area (mm2)")
    # The axis's labels cover the lowest part of the view's margin.
    plot = Plot(area, Axis(start, height.end, ticks=False), size_xy=(250, _HEIGHT), margins=(8, 0, 12, bottom))
    for level in measurements.levels:
        if level.kind == "disc":
            plot.line([(0, level.position_lps_mm[2]), (area.end, level.position_lps_mm[2])], GRID)
    for values, colour in ((canal, CYAN), (sac, MAGENTA)):
        plot.line(np.column_stack([values, z_mm]), colour, width=2)
    for section, measure, colour, anchor in (
        (measurements.narrowest_canal, "canal_area_mm2", CYAN, "ld"),
        (measurements.narrowest_sac, "sac_area_mm2", MAGENTA, "rd"),
    ):
        if section:
            point = (getattr(section, measure), section.position_lps_mm[2])
            plot.dot(point, colour, radius=4)
            plot.text(point, f"{point[0]:.0f}", colour, anchor=anchor, nudge_xy=(8 if anchor == "ld" else -8, 0))
    return plot.image


def _shown(measurements: SpineMeasurements) -> list[tuple[str, Section]]:
    """The planes that fit, with their titles: the narrowest, any under a limit, and then the lowest."""
    levels = sorted(measurements.levels, key=lambda level: (_colour(level) != ORANGE, -level.distance_mm))
    shown: list[tuple[str, Section]] = [(_title(level), level) for level in levels[: _MOST_TILES - 1]]
    shown.sort(key=lambda pair: pair[1].distance_mm)
    narrowest = measurements.narrowest_sac or measurements.narrowest_canal
    if narrowest and all(abs(narrowest.distance_mm - level.distance_mm) > 0.1 for _, level in shown):
        shown.append((f"Narrowest, near {narrowest.name}", narrowest))
    return shown


def _tiles(case: _Case) -> list[Image.Image]:
    tiles = [_tile(case, section, title, _TILE) for title, section in _shown(case.measurements)]
    return [stacked(tiles[start : start + _TILE_ROWS], gap=5) for start in range(0, len(tiles), _TILE_ROWS)]


def _tile(case: _Case, section: Section, title: str, size: int) -> Image.Image:
    centre, superior, posterior = np.array([[section.position_lps_mm], [section.superior_lps], [section.posterior_lps]])
    step_mm, text_size = (0.6, 12) if size == _TILE else (0.3, 17)
    posterior_mm, left_mm = steps(-58, 20, step_mm), steps(-39, 39, step_mm)
    panel = case.panel(Planes(np.zeros(1), centre, superior, posterior), posterior_mm, left_mm, (size, size))
    axes = np.array([section.left_lps, section.posterior_lps]).T
    for name, ends in section.calipers_lps_mm.items():
        if name != "sac_ap_mm" or section.canal_ap_mm is None:
            panel.caliper(((ends - centre) @ axes - (left_mm[0], posterior_mm[0])) / step_mm)
    numbers = (("canal", section.canal_area_mm2, 0), ("sac", section.sac_area_mm2, 0), ("AP", section.canal_ap_mm, 1))
    line = "  ".join(f"{name} {value:.{digits}f}" for name, value, digits in numbers if value is not None)
    panel.text((0, 0), title, _colour(section), size=text_size + 1, anchor="la")
    panel.text((0, 0), line or "not measured", size=text_size, anchor="la", nudge_xy=(0, text_size + 4))
    return panel.image
