"""A tendon result in words and as a table."""

from collections import Counter
from typing import Any

from mskcad.desktop.logic import Record
from mskcad.desktop.views import Cell

View = dict[str, Any]
"""One pane of one frame."""

CALIPERS = {"median": "Median", "maximum": "Maximum", "site": "Caliper"}

_HOW_TO_TRAIN = (
    "No diagnosis: the model has no classifier. Train one on your own cases in the Teach tab, "
    "or with “mskcad train tendon CASES.csv -o MODEL”."
)


def length_text(caliper: dict[str, Any]) -> str:
    return f"{caliper['length_px']:.0f} px" if caliper["length_mm"] is None else f"{caliper['length_mm']:.1f} mm"


def columns(record: Record) -> dict[str, list[Cell]]:
    views = record["views"]
    numbers = record.get("sequence_items")

    def figures(*path: str) -> list[Cell]:
        cells = [view["measurements"] for view in views]
        for step in path:
            cells = [cell and cell[step] for cell in cells]
        return cells

    table: dict[str, list[Cell]] = {}
    if numbers or views[-1]["frame"]:
        table["Frame"] = [1 + (numbers[view["frame"]] if numbers else view["frame"]) for view in views]
    if views[-1]["pane"]:
        table["Pane"] = [1 + view["pane"] for view in views]
    units = {"mm" if view["pixel_mm"] else "px" for view in views if view["measurements"]}
    for unit in sorted(units):
        table |= {f"{name} ({unit})": figures(key, f"length_{unit}") for key, name in CALIPERS.items()}
        table[f"Area ({unit}²)"] = figures("visible_area_mm2" if unit == "mm" else "visible_area_px")
    return table | {
        "Echo (grey)": figures("echo", "mean"),
        "Diagnosis": [view["diagnosis"] and view["diagnosis"]["label"] for view in views],
        "Variance (grey²)": figures("echo", "variance"),
        "Skewness": figures("echo", "skewness"),
        "Kurtosis": figures("echo", "kurtosis"),
        "Entropy (bits)": figures("echo", "entropy_bits"),
        "Flags": [", ".join(view["flags"]) for view in views],
    }


def summary(record: Record) -> list[str]:
    """The view that stands for the case. The table has the others."""
    view = record["views"][record["shown"]]
    measured = view["measurements"]
    if measured is None:
        return ["Outlined, but not measured."]
    places = [
        f"{name.lower()} {cells[record['shown']]}"
        for name, cells in columns(record).items()
        if name in ("Frame", "Pane")
    ]
    lengths = ", ".join(
        f"{name.lower()} {length_text(measured[key])}" for key, name in CALIPERS.items() if measured[key]
    )
    lines = [f"Thickness{' in ' if places else ''}{', '.join(places)}: {lengths}."]
    lines += [
        f"The caliper is {norm['difference_mm']:+.1f} mm from the mean of {norm['group']} ({norm['mean_mm']} mm)."
        for norm in measured["norms"]
    ]
    if (diagnosis := view["diagnosis"]) is None:
        return [*lines, _HOW_TO_TRAIN]
    chances = ", ".join(f"{name} {chance:.0%}" for name, chance in diagnosis["probabilities"].items())
    return [*lines, f"Classified as {diagnosis['label']} ({chances})."]


def batch_summary(records: list[Record]) -> list[str]:
    """How many cases got each diagnosis, or why a measured one got none."""
    counts = Counter(record["diagnosis"]["label"] for record in records if record["diagnosis"])
    if counts:
        return ["Classified as " + ", ".join(f"{label}: {count}" for label, count in counts.items())]
    measured = any(view["measurements"] for record in records for view in record.get("views", ()))
    return [_HOW_TO_TRAIN] if measured else []
