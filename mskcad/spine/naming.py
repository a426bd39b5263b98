"""Names for a column of vertebrae, counted from the sacrum or from one that the user names."""

import re
from dataclasses import dataclass

from mskcad.errors import InputRefused

LEVEL_NAMES_HELP = (
    "auto (count from the sacrum), none, the lowest pedicle level's name (L3), the lowest disc's name (L4-L5), "
    "a numbered vertebra's name (V3=L1), or a shift of the automatic names (+1 turns L4 into L5, -1 into L3)"
)


def spine_names(lumbar_count: int = 5) -> list[str]:
    """Every vertebra's name, from head to foot."""
    regions = {"C": 7, "T": 12, "L": lumbar_count, "S": 5}
    return [f"{region}{number + 1}" for region, count in regions.items() for number in range(count)]


@dataclass(frozen=True)
class NameRequest:
    """What the user asked for. With neither `name` nor `withhold`, names count from the sacrum."""

    withhold: bool = False
    shift: int = 0
    # The name of vertebra `number`, or else of the one above the lowest disc, or else of the lowest.
    name: str | None = None
    number: int | None = None
    above_lowest_disc: bool = False
    lumbar_count: int = 5


def parse_level_names(text: str) -> NameRequest:
    """Read the one option that sets or shifts the names."""
    compact = re.sub("[/–−]", "-", "".join(text.split()).upper())
    if compact in ("", "AUTO", "NONE"):
        return NameRequest(withhold=compact == "NONE")
    if re.fullmatch(r"[+-]?[0-9]", compact):
        return NameRequest(shift=int(compact))
    if match := re.fullmatch(r"(?:V([1-9][0-9]?)=)?([CTLS])([0-9]+)(?:-([CTLS]?)([0-9]+))?", compact):
        number, region, rank, next_region, next_rank = match.groups()
        name = region + rank
        below = next_rank and (next_region or region) + next_rank
        lumbar_count = 6 if "L6" in (name, below) else 4 if (name, below) == ("L4", "S1") else 5
        names = spine_names(lumbar_count)
        if name in names and (not below or (not number and below in names[names.index(name) + 1 :][:1])):
            return NameRequest(
                name=name,
                number=int(number) if number else None,
                above_lowest_disc=bool(below),
                lumbar_count=lumbar_count,
            )
    raise InputRefused(f"The level names '{text}' are not understood. Give {LEVEL_NAMES_HELP}.")


def numbered(count: int) -> list[str]:
    return [f"V{index + 1}" for index in range(count)]


def counted_from(name: str, *, index: int, count: int, lumbar_count: int = 5) -> list[str] | None:
    """Names for `count` vertebrae of which the one at `index` is `name`; None if the spine has too few."""
    names = spine_names(lumbar_count)
    first = names.index(name) - index
    return names[first : first + count] if first >= 0 and first + count <= len(names) else None
