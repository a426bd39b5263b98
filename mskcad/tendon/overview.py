"""`overview.png`: the tendon with its calipers, its thickness profile and its figures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mskcad.images import drawing
from mskcad.images.drawing import CYAN, GREEN, GREY, MAGENTA, ORANGE, YELLOW, Axis, Colour, Panel, Plot
from mskcad.images.ultrasound import Ultrasound
from mskcad.tendon.results import Caliper, TendonAssessment, TendonMeasurements, TendonView

WIDTH = 560
TALLEST = 480
Line = str | tuple[str, Colour]


def draw_overview(
    ultrasound: Ultrasound, masks: NDArray[np.uint8], assessment: TendonAssessment, *, notes: Sequence[str] = ()
) -> Image.Image:
    """Draw each pane of the frame that stands for the case. `notes` (the model's caveat) go underneath.

    Only the scan areas are drawn, so a name in a screenshot's banner stays out of the picture.
    """
    frame = assessment.views[assessment.shown].frame
    views = [view for view in assessment.views if view.frame == frame]
    panes = drawing.side_by_side([_pane(ultrasound.frames[frame], masks[frame], view) for view in views])
    lines: list[Line] = [f"Frame {frame}, of frames 0 to {len(masks) - 1}"] if len(masks) > 1 else []
    lines += [(flag.meaning, ORANGE) for flag in assessment.flags]
    lines += [(note, GREY) for note in notes]
    return drawing.stacked([panes, drawing.caption(lines, width=panes.width)] if lines else [panes], margin=8)


def _pane(frame_yx: NDArray[np.uint8], mask_yx: NDArray[np.uint8], view: TendonView) -> Image.Image:
    size_xy = np.multiply(view.box.shape_yx[::-1], view.pixel_mm or (1, 1))
    width, height = np.ceil(size_xy * min(WIDTH / size_xy[0], TALLEST / size_xy[1]) - 1e-6).astype(int).tolist()
    panel = Panel(frame_yx[view.box.slices], size_xy=(width, height))
    measured = view.measurements
    panel.outline(mask_yx[view.box.slices], GREEN if measured else ORANGE)
    if measured is None:
        return panel.image
    lines: list[Line] = []
    for name, caliper, colour in _calipers(measured):
        panel.caliper(np.subtract(caliper.ends_xy, view.box[:2]), colour)
        lines.append((f"{name}: {_length(caliper)}", colour))
    area = f"{measured.visible_area_mm2:.0f} sq mm" if measured.visible_area_mm2 else f"{measured.visible_area_px} px"
    lines += [f"{norm.difference_mm:+.1f} mm from the mean of {norm.group}" for norm in measured.norms]
    lines.append(f"Visible area {area}; mean grey level {measured.echo.mean:.0f}")
    if view.diagnosis:
        lines.append(f"Classifier: {view.diagnosis.label}")
    return drawing.stacked([panel.image, _plot(measured), drawing.caption(lines, width=WIDTH)], gap=4)


def _calipers(measured: TendonMeasurements) -> list[tuple[str, Caliper, Colour]]:
    calipers = [("Median thickness", measured.median, YELLOW), ("Maximum", measured.maximum, CYAN)]
    return [*calipers, ("At the chosen site", measured.site, MAGENTA)] if measured.site else calipers


def _length(caliper: Caliper) -> str:
    return f"{caliper.length_px:.0f} px" if caliper.length_mm is None else f"{caliper.length_mm:.1f} mm"


def _plot(measured: TendonMeasurements) -> Image.Image:
    profile = measured.profile
    unit = "mm" if profile.thickness_mm else "px"
    positions, thicknesses = profile.position_mm or profile.position_px, profile.thickness_mm or profile.thickness_px
    plot = Plot(
        Axis(0, positions[-1], f"Along the tendon ({unit})"),
        Axis(0, 1.15 * max(thicknesses), f"Thickness ({unit})"),
        size_xy=(WIDTH, 150),
    )
    plot.line(np.column_stack([positions, thicknesses]), GREEN, width=2)
    for _, caliper, colour in _calipers(measured)[:2]:
        index = profile.ends_xy.index(caliper.ends_xy)
        plot.dot((positions[index], thicknesses[index]), colour)
    return plot.image
