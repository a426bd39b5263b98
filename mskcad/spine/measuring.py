"""From a spine's labels to its measurements."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from mskcad.flags import Flag
from mskcad.images.volume import Volume
from mskcad.spine import doubts
from mskcad.spine.centreline import Centreline, find_centreline
from mskcad.spine.levels import Layout, Site, lay_out
from mskcad.spine.naming import parse_level_names
from mskcad.spine.options import MeasureOptions
from mskcad.spine.planes import Floats, Planes
from mskcad.spine.results import Level, Profile, Section, SpineMeasurements, Vector
from mskcad.spine.sections import cut_body, cut_canal

_PROFILE_EVERY_MM = 2.0
_PROFILE_GRID_MM = 0.9
_SECTION_GRID_MM = 0.45


def measure_spine(labels: Volume, ct: Volume | None = None, options: MeasureOptions | None = None) -> SpineMeasurements:
    """Measure any segmentation that uses the values of `mskcad.spine.labels`. It may lack the sac or the bodies.

    The CT, on any grid, is further evidence for discs, the sacrum and metal. Raises `InputRefused` when the labels
    hold neither canal nor sac.
    """
    options = options or MeasureOptions()
    if not labels.calibrated:
        return SpineMeasurements(thresholds=options.thresholds.name, flags=(doubts.NO_SCALE,))
    line = find_centreline(labels)
    layout = lay_out(labels, ct, line, parse_level_names(options.level_names))

    along = line.planes.at(np.linspace(0, line.length_mm, round(line.length_mm / _PROFILE_EVERY_MM) + 1))
    canal, sac = cut_canal(labels, line, along, step_mm=_PROFILE_GRID_MM)
    profile = Profile(
        distance_mm=tuple(along.distance_mm.round(2).tolist()),
        position_lps_mm=tuple(_vector(centre) for centre in along.centre_lps),
        canal_area_mm2=_numbers(canal.area_mm2, 1),
        canal_ap_mm=_numbers(canal.ap_mm, 2),
        sac_area_mm2=_numbers(sac.area_mm2, 1),
        sac_ap_mm=_numbers(sac.ap_mm, 2),
    )
    levels, level_flags = _levels(labels, ct, line, layout, options)
    narrowest_canal, narrowest_sac = (
        _narrowest(labels, line, layout, levels, along.distance_mm, shapes.area_mm2, measure)
        for shapes, measure in ((canal, "canal_area_mm2"), (sac, "sac_area_mm2"))
    )
    flags = (*layout.flags, *level_flags, *doubts.about_outline(labels, line, canal, sac, layout.sacrum_mm))
    return SpineMeasurements(
        levels=levels,
        naming=layout.naming,
        narrowest_canal=narrowest_canal,
        narrowest_sac=narrowest_sac,
        thresholds=options.thresholds.name,
        sac_graded=options.grade_sac,
        profile=profile,
        flags=tuple(dict.fromkeys(flags)),
    )


def _levels(
    labels: Volume, ct: Volume | None, line: Centreline, layout: Layout, options: MeasureOptions
) -> tuple[tuple[Level, ...], list[Flag]]:
    levels, raised = [], []
    for site, fields in zip(layout.sites, _measure_sites(labels, line, layout.sites), strict=True):
        flags = list(site.flags)
        if fields["canal_area_mm2"] is None and fields["sac_area_mm2"] is None:
            flags.append(doubts.NOT_MEASURED)
        if ct is not None and doubts.has_metal(ct, line.planes.at(site.distance_mm)):
            flags.append(doubts.METAL)
        level = Level(**fields, kind=site.kind, flags=tuple(flag.code for flag in flags))
        findings = options.thresholds.findings(level, lumbar=site.lumbar, grade_sac=options.grade_sac)
        levels.append(replace(level, findings=tuple(findings)))
        raised += flags
    return tuple(levels), raised


def _narrowest(
    labels: Volume,
    line: Centreline,
    layout: Layout,
    levels: tuple[Level, ...],
    distance_mm: Floats,
    area_mm2: Floats,
    measure: str,
) -> Section | None:
    """The section of least area between the thorax and the sacrum, in both of which the canal is small in everyone."""
    top_mm, bottom_mm = layout.thorax_end_mm, layout.sacrum_mm
    eligible = np.isfinite(area_mm2) & (distance_mm >= top_mm) & (distance_mm <= bottom_mm)
    if not eligible.any():
        return None
    least_mm = distance_mm[eligible][area_mm2[eligible].argmin()]
    # The profile is coarser than a level, so look again around its minimum, and at the narrowest level.
    places = [least_mm + shift for shift in (0, -1, 1)]
    measured = [level for level in levels if getattr(level, measure) and top_mm <= level.distance_mm <= bottom_mm]
    places += [level.distance_mm for level in sorted(measured, key=lambda level: getattr(level, measure))[:1]]
    sites = [Site(layout.name_near(place), "disc", place) for place in np.clip(places, 0, line.length_mm).tolist()]
    sections = [fields for fields in _measure_sites(labels, line, sites) if fields[measure] is not None]
    return Section(**min(sections, key=lambda fields: fields[measure])) if sections else None


def _measure_sites(labels: Volume, line: Centreline, sites: list[Site]) -> list[dict[str, Any]]:
    """The fields of a `Section` for each site."""
    planes = line.planes.at([site.distance_mm for site in sites])
    canal, sac = cut_canal(labels, line, planes, step_mm=_SECTION_GRID_MM)
    at_pedicle = np.array([site.kind == "pedicle" for site in sites], bool)
    body = cut_body(labels, line, planes, at_pedicle)
    for below_mm in (6, 12):
        lower = cut_body(labels, line, line.planes.at(planes.distance_mm + below_mm), at_pedicle)
        # No body is so much shallower than its own lower half: the plane runs through a bite out of the outline.
        body.ap_ends_mm[body.ap_mm < 0.75 * lower.ap_mm] = np.nan
    diameters = {
        "canal_ap_mm": (canal.ap_mm, canal.ap_ends_mm),
        "canal_transverse_mm": (canal.transverse_mm, canal.transverse_ends_mm),
        "sac_ap_mm": (sac.ap_mm, sac.ap_ends_mm),
        "body_ap_mm": (body.ap_mm, body.ap_ends_mm),
    }
    columns = {
        "canal_area_mm2": _numbers(canal.area_mm2, 1),
        "sac_area_mm2": _numbers(sac.area_mm2, 1),
        "canal_body_ratio": _numbers(canal.ap_mm / body.ap_mm, 3),
        **{name: _numbers(lengths, 2) for name, (lengths, _) in diameters.items()},
    }
    return [
        {
            "name": site.name,
            **_placement(planes[index : index + 1], {name: ends[index] for name, (_, ends) in diameters.items()}),
            **{name: column[index] for name, column in columns.items()},
        }
        for index, site in enumerate(sites)
    ]


def _placement(plane: Planes, ends_mm: dict[str, Floats]) -> dict[str, Any]:
    centre, axes = plane.centre_lps[0], np.concatenate([plane.posterior, plane.left])
    return {
        "position_lps_mm": _vector(centre),
        "distance_mm": round(float(plane.distance_mm[0]), 2),
        "tilt_deg": round(float(np.degrees(np.arccos(plane.superior[0, 2].clip(-1, 1)))), 1),
        "posterior_lps": _vector(axes[0], 6),
        "left_lps": _vector(axes[1], 6),
        "superior_lps": _vector(plane.superior[0], 6),
        "calipers_lps_mm": {
            name: tuple(_vector(end) for end in centre + ends @ axes)
            for name, ends in ends_mm.items()
            if np.isfinite(ends).all()
        },
    }


def _numbers(values: Floats, digits: int) -> tuple[float | None, ...]:
    return tuple(round(value, digits) if np.isfinite(value) else None for value in values.tolist())


def _vector(values: Floats, digits: int = 3) -> Vector:
    x, y, z = values.round(digits).tolist()
    return x, y, z
