"""A spine result in words and as a table."""

from typing import Any

from mskcad.desktop.logic import Record
from mskcad.desktop.views import Cell

Section = dict[str, Any]

DIAMETERS = {
    "canal_ap_mm": "Canal AP",
    "sac_ap_mm": "Sac AP",
    "canal_transverse_mm": "Canal width",
    "body_ap_mm": "Body AP",
}
_HEADINGS = {
    "canal_area_mm2": "Canal (mm²)",
    "sac_area_mm2": "Sac (mm²)",
    **{field: f"{name} (mm)" for field, name in DIAMETERS.items()},
    "canal_body_ratio": "Canal / body",
}


def sections(record: Record) -> list[Section]:
    """The table's rows: the levels from head to foot, then the narrowest planes."""
    narrowest = [
        record[f"narrowest_{part}"] | {"name": f"Least {part}"}
        for part in ("canal", "sac")
        if record[f"narrowest_{part}"]
    ]
    return [*record["levels"], *narrowest]


def narrowings(section: Section) -> list[str]:
    return [f"{each['narrowing']}: {each['text']}" for each in section.get("findings", ()) if each["severity"]]


def columns(record: Record) -> dict[str, list[Cell]]:
    rows = sections(record)
    return {
        "Level": [row["name"] for row in rows],
        **{heading: [row[field] for row in rows] for field, heading in _HEADINGS.items()},
        "Findings": ["; ".join(narrowings(row)) or ("within limits" if row.get("findings") else "") for row in rows],
        "Flags": [", ".join(row.get("flags", ())) for row in rows],
    }


def summary(record: Record) -> list[str]:
    levels = record["levels"]
    narrowest = [
        f"{part} {section[f'{part}_area_mm2']:.0f} mm²" + (f" near {section['name']}" if levels else "")
        for part in ("canal", "sac")
        if (section := record[f"narrowest_{part}"])
    ]
    lines = [f"Least area: {', '.join(narrowest)}."] if narrowest else []
    lines += [f"{level['name']}, {text}." for level in levels for text in narrowings(level)]
    if levels:
        ungraded = record["narrowest_sac"] and not record["sac_graded"]
        note = " The sac is not graded until you edit or accept it." if ungraded else ""
        lines.append(f"Thresholds: {record['thresholds']}.{note}")
    return lines
