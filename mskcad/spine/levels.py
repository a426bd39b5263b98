"""Which planes are measured, and what they are called."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mskcad.errors import InputRefused
from mskcad.flags import Flag
from mskcad.images.volume import Volume
from mskcad.spine.centreline import Centreline
from mskcad.spine.column import Disc, Vertebra, find_levels, read_column
from mskcad.spine.naming import NameRequest, counted_from, numbered
from mskcad.spine.results import Kind, Naming
from mskcad.spine.sacrum import find_sacrum

UNNAMED = Flag(
    "levels_unnamed",
    "The levels are numbered from the top (V1, V2, ...), because they could not be counted from the sacrum with "
    "certainty. Set the level names to name them.",
)
NO_LEVELS = Flag("no_levels", "No vertebral body is outlined, so there is a profile but no levels.")
CUT_OFF = Flag("cut_off_vertebra", "A vertebra is cut off by the end of the scan or of the outline.")
DISC_UNSEEN = Flag(
    "disc_unseen", "A disc was placed by the spacing of its neighbours: the bodies are fused there, or not told apart."
)
UNUSUAL_COUNT = Flag(
    "unusual_count",
    "The vertebrae are unevenly spaced or unusual in number, as with a fused, collapsed or transitional one. "
    "Check the level names.",
)


@dataclass(frozen=True)
class Site:
    name: str
    kind: Kind
    distance_mm: float
    flags: tuple[Flag, ...] = ()


@dataclass(frozen=True)
class Layout:
    sites: list[Site]
    naming: Naming
    flags: tuple[Flag, ...]
    # Where the sacral canal begins along the centreline.
    sacrum_mm: float = np.inf

    def name_near(self, distance_mm: float) -> str:
        nearest = min(self.sites, key=lambda site: abs(site.distance_mm - distance_mm), default=None)
        return nearest.name if nearest else "no level"


def lay_out(labels: Volume, ct: Volume | None, line: Centreline, request: NameRequest) -> Layout:
    column = read_column(labels, line)
    vertebrae, discs = find_levels(column, line) if column else ([], [])
    if column is None or not vertebrae:
        return Layout([], "unnamed", (NO_LEVELS,))
    sacrum = find_sacrum(column, vertebrae, ct)
    names, naming = _names(request, vertebrae, discs, sacrum, line)
    sites = [site for site in _sites(vertebrae, discs, names, line) if site.name == "S1" or site.name[0] != "S"]
    flags = [UNNAMED] if naming == "unnamed" else []
    flags += [CUT_OFF] if any(vertebra.cut_off for vertebra in vertebrae) else []
    sacrum_mm = vertebrae[names.index("S1")].top_mm + 5 if "S1" in names else np.inf
    return Layout(sites, naming, tuple(flags), sacrum_mm)


def _names(
    request: NameRequest, vertebrae: list[Vertebra], discs: list[Disc], sacrum: int | None, line: Centreline
) -> tuple[Sequence[str], Naming]:
    count = len(vertebrae)
    if request.name:
        index = request.number - 1 if request.number else count - 1 - request.above_lowest_disc
        names = counted_from(request.name, index=index, count=count, lumbar_count=request.lumbar_count)
        if names is None:
            raise InputRefused(f"The {count} vertebrae in the scan cannot be counted from {request.name}.")
        return names, "user"
    if sacrum is not None and not request.withhold:
        names = counted_from("S1", index=sacrum - request.shift, count=count)
        if names:
            return names, "user" if request.shift else "sacrum"
    return numbered(count), "unnamed"


def _sites(vertebrae: list[Vertebra], discs: list[Disc], names: Sequence[str], line: Centreline) -> list[Site]:
    sites = []
    for index, vertebra in enumerate(vertebrae):
        if index:
            disc = discs[index - 1]
            flags = () if disc.dip else (DISC_UNSEEN,)
            sites.append(Site(f"{names[index - 1]}-{names[index]}", "disc", disc.distance_mm, flags))
        if vertebra.pedicle_mm is not None:
            sites.append(Site(names[index], "pedicle", vertebra.pedicle_mm, (CUT_OFF,) * vertebra.cut_off))
    reach_mm = line.slice_mm / 2 + 1
    return [
        replace(site, distance_mm=min(max(site.distance_mm, 0), line.length_mm))
        for site in sites
        if -reach_mm <= site.distance_mm <= line.length_mm + reach_mm
    ]
