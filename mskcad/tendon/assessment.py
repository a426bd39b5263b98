"""From outlines, whoever drew them, to a case's result. No network is needed here."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.errors import InputRefused
from mskcad.flags import Flag
from mskcad.images.crops import bounding_box
from mskcad.images.ultrasound import Ultrasound
from mskcad.tendon.classify import Diagnosis
from mskcad.tendon.measuring import measure_tendon, scale_of
from mskcad.tendon.results import Point, Site, TendonAssessment, TendonView
from mskcad.tendon.scan_area import Box, find_panes

NOT_A_SHOULDER = Flag(
    "not_a_shoulder", "This does not look like a shoulder. The outline is not measured until you accept it."
)
NO_TENDON = Flag("no_tendon", "Some frames or panes have no outline.")
NO_SCALE = Flag("no_scale", "No calibration covers the tendon, so sizes are in pixels only.")
SEVERAL_PANES = Flag("several_panes", "The image has several panes, and each has its own result.")
SEVERAL_PIECES = Flag("several_pieces", "The outline has several pieces. Thickness is that of the largest.")
SITE_OFF_TENDON = Flag("site_off_tendon", "The caliper is not on the outline, so it is not held against norms.")
FLAGS = (NOT_A_SHOULDER, NO_TENDON, NO_SCALE, SEVERAL_PANES, SEVERAL_PIECES, SITE_OFF_TENDON)

Diagnose = Callable[[NDArray[np.uint8], NDArray[np.uint8], Point | None], Diagnosis]
"""Takes a pane, its mask and its pixel size."""


def assess_outlines(
    ultrasound: Ultrasound,
    masks: NDArray[np.uint8],
    *,
    site: Site | None = None,
    edited: bool = False,
    accepted: bool = False,
    with_norms: bool = True,
    panes: tuple[Box, ...] | None = None,
    not_shoulders: Collection[tuple[int, int]] = (),
    diagnose: Diagnose | None = None,
) -> TendonAssessment:
    """Measure each pane of each frame. `masks` has the shape of the frames.

    `not_shoulders` lists the (frame, pane) pairs to flag and leave unmeasured.
    """
    _check(ultrasound, masks, site)
    panes = panes or find_panes(ultrasound)
    site_pane = _nearest_pane(panes, site.point_xy) if site else None
    views = []
    for frame, (grey, frame_mask) in enumerate(zip(ultrasound.frames, masks, strict=True)):
        for pane, box in enumerate(panes):
            mask = frame_mask > 0 if len(panes) == 1 else _within(frame_mask, box)
            if not mask.any():
                views.append(TendonView(frame=frame, pane=pane, box=box, flags=(NO_TENDON.code,)))
                continue
            pixel_mm = scale_of(ultrasound, mask)
            if (frame, pane) in not_shoulders:
                views.append(
                    TendonView(frame=frame, pane=pane, box=box, flags=(NOT_A_SHOULDER.code,), pixel_mm=pixel_mm)
                )
                continue
            here = site if site and (site.frame, site_pane) == (frame, pane) else None
            flags = _doubts(mask, pixel_mm, here)
            norms = with_norms and SITE_OFF_TENDON not in flags
            views.append(
                TendonView(
                    frame=frame,
                    pane=pane,
                    box=box,
                    flags=tuple(flag.code for flag in flags),
                    pixel_mm=pixel_mm,
                    measurements=measure_tendon(grey, mask, pixel_mm, site=here, with_norms=norms),
                    diagnosis=diagnose(grey[box.slices], mask[box.slices].view(np.uint8), pixel_mm)
                    if diagnose
                    else None,
                )
            )
    if all(NO_TENDON.code in view.flags for view in views):
        raise InputRefused("The outline lies outside the image's panes, so there is nothing to measure.")
    return _summary(tuple(views), single=len(panes) == 1, edited=edited, accepted=accepted)


def _check(ultrasound: Ultrasound, masks: NDArray[np.uint8], site: Site | None) -> None:
    if masks.shape != ultrasound.frames.shape:
        raise InputRefused(
            f"The outline has {masks.shape} frames, rows and columns, and the image {ultrasound.frames.shape}."
        )
    if not masks.any():
        raise InputRefused("The outline is empty, so there is nothing to measure.")
    if site is None:
        return
    if not 0 <= site.frame < len(masks) or not masks[site.frame].any():
        raise InputRefused(f"The caliper is on frame {site.frame}, which has no outline.")
    points = np.array([site.point_xy, site.other_end_xy or site.point_xy])
    if not np.all((points >= -0.5) & (points <= np.array(masks.shape[:0:-1]) - 0.5)):
        raise InputRefused(f"The caliper at {site.point_xy} does not lie inside the image.")


def _within(mask_yx: NDArray[np.uint8], box: Box) -> NDArray[np.bool_]:
    inside = np.zeros(mask_yx.shape, bool)
    inside[box.slices] = mask_yx[box.slices] > 0
    return inside


def _nearest_pane(panes: tuple[Box, ...], point_xy: Point) -> int:
    x, y = point_xy
    return int(np.argmin([max(box.left - x, x - box.right, box.top - y, y - box.bottom) for box in panes]))


def _doubts(mask_yx: NDArray[np.bool_], pixel_mm: Point | None, site: Site | None) -> list[Flag]:
    flags = [NO_SCALE] if pixel_mm is None else []
    if ndimage.label(mask_yx[bounding_box(mask_yx)])[1] > 1:
        flags.append(SEVERAL_PIECES)
    if site is not None:
        x, y = np.mean([site.point_xy, site.other_end_xy or site.point_xy], axis=0)
        if not mask_yx[min(round(y), mask_yx.shape[0] - 1), min(round(x), mask_yx.shape[1] - 1)]:
            flags.append(SITE_OFF_TENDON)
    return flags


def _summary(views: tuple[TendonView, ...], *, single: bool, edited: bool, accepted: bool) -> TendonAssessment:
    shown = _typical(views)
    view = views[shown]
    codes = {code for each in views for code in each.flags} | (set() if single else {SEVERAL_PANES.code})
    return TendonAssessment(
        pixel_mm=view.pixel_mm,
        thickness_mm=view.measurements.median.length_mm if single and view.measurements else None,
        diagnosis=view.diagnosis if single else None,
        edited=edited,
        accepted=accepted,
        shown=shown,
        views=views,
        flags=tuple(flag for flag in FLAGS if flag.code in codes),
    )


def _typical(views: tuple[TendonView, ...]) -> int:
    """The view with the user's caliper, else the one of middling thickness, else the first with an outline."""
    measured = [(index, view.measurements) for index, view in enumerate(views) if view.measurements]
    if not measured:
        return next((index for index, view in enumerate(views) if NO_TENDON.code not in view.flags), 0)
    by_thickness = sorted(measured, key=lambda pair: pair[1].median.length_px)
    return next((index for index, each in measured if each.site), by_thickness[len(measured) // 2][0])
