"""`results.csv`: a row for each level of a spine, or each frame and pane of an ultrasound."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from mskcad.cohort.result import Result
from mskcad.documents.tables import Row, table_bytes
from mskcad.spine.results import MEASURES, SpineMeasurements

if TYPE_CHECKING:
    from mskcad.tendon.results import TendonAssessment, TendonView

_LEADING_COLUMNS = {
    "spine": (
        *("level", "kind", *MEASURES, "developmental", "degenerative", "level_flags"),
        *("position_l_mm", "position_p_mm", "position_s_mm", "tilt_deg", "naming", "thresholds", "sac_graded"),
        *("narrowest_canal_mm2", "narrowest_canal_near", "narrowest_sac_mm2", "narrowest_sac_near"),
    ),
    "tendon": (
        *("frame", "pane", "thickness_mm", "max_thickness_mm", "visible_area_mm2"),
        *("thickness_px", "max_thickness_px", "visible_area_px", "pixel_x_mm", "pixel_y_mm", "diagnosis"),
        *("grey_mean", "grey_variance", "grey_skewness", "grey_kurtosis", "grey_entropy_bits", "view_flags"),
    ),
}
_TRAILING_COLUMNS = ("reason", "accepted", "model", "caveat", "version", "source")


def results_table(results: Sequence[Result]) -> bytes:
    """Every case has at least one row, and the columns are the same whatever became of the cases."""
    columns = ("case", "status", "flags", *_LEADING_COLUMNS[results[0].task], *_TRAILING_COLUMNS)
    return table_bytes((row for result in results for row in result_rows(result)), columns)


def result_rows(result: Result) -> list[Row]:
    """One case's rows."""
    case = {"case": result.case, "status": result.status, "flags": _listed(result.flags)}
    case |= {name: getattr(result, name) for name in _TRAILING_COLUMNS}
    rows_of = _level_rows if result.task == "spine" else _view_rows
    rows = list(rows_of(result.measurements)) if result.measurements else []
    return [{**case, **row} for row in rows] or [case]


def _level_rows(spine: SpineMeasurements) -> Iterator[Row]:
    whole: dict[str, object] = {"naming": spine.naming, "thresholds": spine.thresholds, "sac_graded": spine.sac_graded}
    for part, section in (("canal", spine.narrowest_canal), ("sac", spine.narrowest_sac)):
        if section:
            whole[f"narrowest_{part}_mm2"] = getattr(section, f"{part}_area_mm2")
            whole[f"narrowest_{part}_near"] = section.name
    if not spine.levels:
        yield whole
    for level in spine.levels:
        yield {
            "level": level.name,
            "kind": level.kind,
            **{name: getattr(level, name) for name in MEASURES},
            **{
                narrowing: _listed(finding.text for finding in level.findings if finding.narrowing == narrowing)
                for narrowing in ("developmental", "degenerative")
            },
            "level_flags": _listed(level.flags),
            **{f"position_{axis}_mm": value for axis, value in zip("lps", level.position_lps_mm, strict=True)},
            "tilt_deg": level.tilt_deg,
            **whole,
        }


def _view_rows(tendon: "TendonAssessment") -> Iterator[Row]:
    return map(_view_row, tendon.views)


def _view_row(view: "TendonView") -> Row:
    row: dict[str, object] = {"frame": view.frame, "pane": view.pane, "view_flags": _listed(view.flags)}
    row["pixel_x_mm"], row["pixel_y_mm"] = view.pixel_mm or (None, None)
    if measured := view.measurements:
        row |= {
            "thickness_mm": measured.median.length_mm,
            "max_thickness_mm": measured.maximum.length_mm,
            "visible_area_mm2": measured.visible_area_mm2,
            "thickness_px": measured.median.length_px,
            "max_thickness_px": measured.maximum.length_px,
            "visible_area_px": measured.visible_area_px,
            **{f"grey_{name}": value for name, value in structs.asdict(measured.echo).items()},
        }
    if view.diagnosis:
        row["diagnosis"] = view.diagnosis.label
        row |= {f"probability_{name}": chance for name, chance in view.diagnosis.probabilities.items()}
    return row


def _listed(texts: Iterable[str]) -> str:
    return "; ".join(texts)
