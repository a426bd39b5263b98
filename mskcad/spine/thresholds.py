"""Named, cited limits for a narrow lumbar canal. A set is a TOML file that users can copy and edit."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from mskcad.errors import InputRefused
from mskcad.spine.results import Finding, Kind, Level

SETS_FOLDER = Path(__file__).with_name("threshold_sets")
DEFAULT_SET = "standard"

Text = Annotated[str, Meta(min_length=1)]
Measure = Literal[
    "canal_area_mm2", "canal_ap_mm", "canal_transverse_mm", "sac_area_mm2", "sac_ap_mm", "canal_body_ratio"
]

_LUMBAR_LEVELS = {
    "pedicle": ("L1", "L2", "L3", "L4", "L5", "L6"),
    "disc": ("T12-L1", "L1-L2", "L2-L3", "L3-L4", "L4-L5", "L5-L6", "L4-S1", "L5-S1", "L6-S1"),
}
_WORDS = {
    "canal_area_mm2": ("canal area", " mm²"),
    "canal_ap_mm": ("canal AP", " mm"),
    "canal_transverse_mm": ("canal width", " mm"),
    "sac_area_mm2": ("sac area", " mm²"),
    "sac_ap_mm": ("sac AP", " mm"),
    "canal_body_ratio": ("canal-to-body ratio", ""),
}


class Rule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Limits for one measure, at pedicles (developmental narrowing) or at discs (degenerative)."""

    measure: Measure
    at: Kind
    # Each grade, and the value below which it applies.
    below: Annotated[dict[Text, Annotated[float, Meta(gt=0, lt=1e6)]], Meta(min_length=1)]
    source: Text
    # Empty for every lumbar level.
    levels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A rule that can never apply would read as a spine with no narrowing.
        known = _LUMBAR_LEVELS[self.at]
        if unknown := [name for name in self.levels if name not in known]:
            raise ValueError(f"{unknown[0]} is not a lumbar {self.at} level; list each of {', '.join(known)} you mean")
        if (self.measure, self.at) == ("canal_body_ratio", "disc"):
            raise ValueError("canal_body_ratio is measured at pedicles only")

    def judge(self, value: float, *, known_lumbar: bool) -> Finding:
        crossed = sorted((limit, grade) for grade, limit in self.below.items() if value < limit)
        limit, grade = crossed[0] if crossed else (max(self.below.values()), "within limit")
        measure, unit = _WORDS[self.measure]
        comparison = f"{measure} {'under' if crossed else 'at least'} {limit:g}{unit}"
        return Finding(
            measure=self.measure,
            narrowing="developmental" if self.at == "pedicle" else "degenerative",
            grade=grade,
            severity=len(crossed),
            text=f"{grade}{'' if known_lumbar else ', if lumbar'} ({comparison})",
            source=self.source,
        )


class ThresholdSet(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Text
    description: str = ""
    rules: Annotated[tuple[Rule, ...], Meta(min_length=1)]

    def findings(self, level: Level, *, lumbar: bool | None, grade_sac: bool) -> Iterator[Finding]:
        """Hold a level against each rule that applies to it. `lumbar` is None when that is not known."""
        if lumbar is False:
            return
        for rule in self.rules:
            value = getattr(level, rule.measure)
            applies = rule.at == level.kind and (not rule.levels or level.name in rule.levels)
            if applies and value is not None and (grade_sac or not rule.measure.startswith("sac")):
                yield rule.judge(value, known_lumbar=bool(lumbar))


def built_in_sets() -> list[str]:
    """The names that `load_thresholds` knows, the default first."""
    return sorted((path.stem for path in SETS_FOLDER.glob("*.toml")), key=lambda name: (name != DEFAULT_SET, name))


def load_thresholds(name_or_path: str | Path = DEFAULT_SET) -> ThresholdSet:
    """Read a built-in set by its name, or a user's TOML file."""
    known = built_in_sets()
    path = SETS_FOLDER / f"{name_or_path}.toml" if name_or_path in known else Path(name_or_path)
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=ThresholdSet)
    except OSError as error:
        raise InputRefused(
            f"The thresholds '{name_or_path}' are neither a built-in set ({', '.join(known)}) "
            f"nor a file that can be read: {error.strerror}."
        ) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputRefused(f"{path} is not a valid threshold set: {error}.") from error
