"""The figures of one outline: thickness, visible area and grey levels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.images.ultrasound import Ultrasound
from mskcad.tendon.results import Caliper, Echo, NormComparison, Point, Profile, Site, TendonMeasurements
from mskcad.tendon.thickness import Walls

NORM_SOURCE = "http://wrap.warwick.ac.uk/59952/"
NORMAL_THICKNESS_MM = {"men aged 18 to 40": 5.6, "women aged 18 to 40": 4.9}
# Editing can push a few pixels over a region's edge.
SHARE_IN_REGION = 0.95


def scale_of(ultrasound: Ultrasound, mask_yx: NDArray[np.bool_]) -> Point | None:
    """A pixel's width and height in mm: from the DICOM region that holds the mask, else as the user gave it."""
    if not ultrasound.regions:
        return ultrasound.pixel_xy_mm
    needed = SHARE_IN_REGION * np.count_nonzero(mask_yx)
    scales = [
        region.pixel_xy_mm
        for region in ultrasound.regions
        if np.count_nonzero(mask_yx[max(region.top, 0) : region.bottom, max(region.left, 0) : region.right]) >= needed
    ]
    return scales[0] if scales and np.allclose(scales, scales[0], rtol=0.01) else None


def measure_tendon(
    frame_yx: NDArray[np.uint8],
    mask_yx: NDArray[np.bool_],
    pixel_xy_mm: Point | None,
    *,
    site: Site | None = None,
    with_norms: bool = False,
) -> TendonMeasurements:
    """Measure a mask that is not empty. The profile is that of its largest piece.

    Norms hold at a protocol site only, so `with_norms` has no effect without a `site` and a scale.
    """
    pixel_xy = pixel_xy_mm or (1.0, 1.0)
    ends_xy = Walls(mask_yx, pixel_xy).profile()
    by_length = np.argsort(_lengths(ends_xy, pixel_xy), kind="stable")
    at_site = _caliper(_site_ends(mask_yx, pixel_xy, site), pixel_xy_mm) if site else None
    area_px = int(np.count_nonzero(mask_yx))
    return TendonMeasurements(
        median=_caliper(ends_xy[by_length[len(by_length) // 2]], pixel_xy_mm),
        maximum=_caliper(ends_xy[by_length[-1]], pixel_xy_mm),
        site=at_site,
        norms=_norms(at_site.length_mm) if with_norms and at_site and at_site.length_mm else (),
        visible_area_px=area_px,
        visible_area_mm2=round(area_px * pixel_xy_mm[0] * pixel_xy_mm[1], 2) if pixel_xy_mm else None,
        echo=_echo(frame_yx[mask_yx]),
        profile=_profile(ends_xy, pixel_xy_mm),
    )


def _site_ends(mask_yx: NDArray[np.bool_], pixel_xy: Point, site: Site) -> NDArray[np.float64]:
    if site.other_end_xy is not None:
        return np.array([site.point_xy, site.other_end_xy])
    pieces, _ = ndimage.label(mask_yx)
    (piece,) = ndimage.map_coordinates(pieces, np.reshape(site.point_xy[::-1], (2, 1)), order=0, mode="nearest")
    return Walls(pieces == piece if piece else mask_yx, pixel_xy).across(site.point_xy)


def _lengths(ends_xy: NDArray[np.float64], pixel_xy: Point) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm((ends_xy[..., 1, :] - ends_xy[..., 0, :]) * pixel_xy, axis=-1))


def _rounded(values: NDArray[np.float64]) -> tuple[float, ...]:
    return tuple(values.round(2).tolist())


def _ends(ends_xy: NDArray[np.float64]) -> tuple[Point, Point]:
    (x0, y0), (x1, y1) = ends_xy.round(2).tolist()
    return (x0, y0), (x1, y1)


def _caliper(ends_xy: NDArray[np.float64], pixel_xy_mm: Point | None) -> Caliper:
    return Caliper(
        ends_xy=_ends(ends_xy),
        length_px=float(_lengths(ends_xy, (1.0, 1.0)).round(2)),
        length_mm=float(_lengths(ends_xy, pixel_xy_mm).round(2)) if pixel_xy_mm else None,
    )


def _profile(ends_xy: NDArray[np.float64], pixel_xy_mm: Point | None) -> Profile:
    middles_xy = ends_xy.mean(axis=1)
    steps_xy = np.diff(middles_xy, axis=0, prepend=middles_xy[:1])
    return Profile(
        position_px=_rounded(np.cumsum(np.linalg.norm(steps_xy, axis=1))),
        thickness_px=_rounded(_lengths(ends_xy, (1.0, 1.0))),
        position_mm=_rounded(np.cumsum(np.linalg.norm(steps_xy * pixel_xy_mm, axis=1))) if pixel_xy_mm else None,
        thickness_mm=_rounded(_lengths(ends_xy, pixel_xy_mm)) if pixel_xy_mm else None,
        ends_xy=tuple(_ends(ends) for ends in ends_xy),
    )


def _echo(greys: NDArray[np.uint8]) -> Echo:
    shares = np.bincount(greys, minlength=256) / len(greys)
    mean = shares @ np.arange(256)
    variance, third, fourth = (shares @ (np.arange(256) - mean) ** power for power in (2, 3, 4))
    present = shares[shares > 0]
    return Echo(
        mean=round(float(mean), 2),
        variance=round(float(variance), 2),
        skewness=round(float(third / variance**1.5), 3) if variance else 0.0,
        kurtosis=round(float(fourth / variance**2 - 3), 3) if variance else 0.0,
        entropy_bits=round(float(present @ np.log2(1 / present)), 3),
    )


def _norms(thickness_mm: float) -> tuple[NormComparison, ...]:
    return tuple(
        NormComparison(group=group, mean_mm=mean, difference_mm=round(thickness_mm - mean, 2), source=NORM_SOURCE)
        for group, mean in NORMAL_THICKNESS_MM.items()
    )
