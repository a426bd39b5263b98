"""What measuring a spine gives. These records go into result.json as they are.

A value is None when its structure is not outlined on that plane, or is cut off there.
"""

from typing import Literal

from msgspec import Struct

from mskcad.flags import Flag

Vector = tuple[float, float, float]
Kind = Literal["pedicle", "disc"]
Naming = Literal["sacrum", "user", "unnamed"]

# A section's numbers, in the order of a table's columns, with their headings.
MEASURES = {
    "canal_area_mm2": "Canal area (mm²)",
    "canal_ap_mm": "Canal AP (mm)",
    "canal_transverse_mm": "Canal transverse (mm)",
    "sac_area_mm2": "Sac area (mm²)",
    "sac_ap_mm": "Sac AP (mm)",
    "body_ap_mm": "Body AP (mm)",
    "canal_body_ratio": "Canal / body",
}


class Finding(Struct, frozen=True, kw_only=True):
    """One measurement held against one rule of a threshold set."""

    measure: str
    narrowing: Literal["developmental", "degenerative"]
    grade: str
    # 0 when no limit is crossed, 1 for the mildest grade, and so on.
    severity: int
    # One line for a table, such as "relative narrowing (canal AP under 12 mm)".
    text: str
    source: str


class Section(Struct, frozen=True, kw_only=True):
    """Measurements on one plane perpendicular to the canal."""

    # "L4" or "L4-L5"; "V3" or "V3-V4", counted from the top, where names are withheld.
    name: str
    position_lps_mm: Vector
    # Along the centreline, from its upper end.
    distance_mm: float
    # Between this plane and the patient's axial plane.
    tilt_deg: float
    canal_area_mm2: float | None = None
    canal_ap_mm: float | None = None
    canal_transverse_mm: float | None = None
    sac_area_mm2: float | None = None
    sac_ap_mm: float | None = None
    body_ap_mm: float | None = None
    canal_body_ratio: float | None = None
    # The plane's unit axes. Left, posterior and superior (its normal) are right-handed.
    left_lps: Vector
    posterior_lps: Vector
    superior_lps: Vector
    # The two ends of each diameter, by the name of its field.
    calipers_lps_mm: dict[str, tuple[Vector, Vector]] = {}


class Level(Section, frozen=True, kw_only=True):
    """The section through a vertebra's pedicles or through a disc."""

    kind: Kind
    findings: tuple[Finding, ...] = ()
    # Codes of those of the scan's flags that concern this level.
    flags: tuple[str, ...] = ()


class Profile(Struct, frozen=True, kw_only=True):
    """Columns of equal length, from head to foot."""

    distance_mm: tuple[float, ...] = ()
    position_lps_mm: tuple[Vector, ...] = ()
    canal_area_mm2: tuple[float | None, ...] = ()
    canal_ap_mm: tuple[float | None, ...] = ()
    sac_area_mm2: tuple[float | None, ...] = ()
    sac_ap_mm: tuple[float | None, ...] = ()


class SpineMeasurements(Struct, frozen=True, kw_only=True):
    levels: tuple[Level, ...] = ()
    # Where the names come from.
    naming: Naming = "unnamed"
    # The sections of least area, each named after the nearest level.
    narrowest_canal: Section | None = None
    narrowest_sac: Section | None = None
    # The name of the threshold set.
    thresholds: str
    sac_graded: bool = False
    profile: Profile = Profile()
    flags: tuple[Flag, ...] = ()
