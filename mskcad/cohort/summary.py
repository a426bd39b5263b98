"""A result in one line."""

from typing import TYPE_CHECKING

from mskcad.cohort.result import Result
from mskcad.spine.results import SpineMeasurements

if TYPE_CHECKING:
    from mskcad.tendon.results import TendonAssessment, TendonView


def summary_line(result: Result) -> str:
    """The chief figures of a result whose status is "ok", and its flags."""
    figures = _spine(result.measurements) if result.task == "spine" else _tendon(result.measurements)
    return f"{figures} [{', '.join(result.flags)}]" if result.flags else figures


def _spine(spine: SpineMeasurements) -> str:
    parts = [" to ".join(dict.fromkeys([spine.levels[0].name, spine.levels[-1].name]))] if spine.levels else []
    if canal := spine.narrowest_canal:
        parts.append(f"narrowest canal {canal.canal_area_mm2:.0f} mm² near {canal.name}")
    if sac := spine.narrowest_sac:
        parts.append(f"narrowest sac {sac.sac_area_mm2:.0f} mm² near {sac.name}")
    return ", ".join(parts) or "outlined, but not measured"


def _tendon(tendon: "TendonAssessment") -> str:
    frame = tendon.views[tendon.shown].frame
    return " | ".join(_view(view) for view in tendon.views if view.frame == frame)


def _view(view: "TendonView") -> str:
    if view.measurements is None:
        return "not measured"
    median = view.measurements.median
    length = f"{median.length_px:.0f} px" if median.length_mm is None else f"{median.length_mm:.1f} mm"
    return f"median thickness {length}" + (f", classified as {view.diagnosis.label}" if view.diagnosis else "")
