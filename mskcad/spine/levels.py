"""Which planes are measured, and what they are called."""

from dataclasses import dataclass

import numpy as np

from mskcad.flags import Flag
from mskcad.images.volume import Volume
from mskcad.spine.bone import find_pedicles
from mskcad.spine.centreline import Centreline
from mskcad.spine.column import Column, Disc
from mskcad.spine.naming import NameRequest, counted_from, numbered
from mskcad.spine.results import Kind, Naming
from mskcad.spine.sacrum import find_sacrum, ribs_disagree
from mskcad.spine.vertebrae import Vertebra, between, find_discs, with_unseen_discs

UNNAMED = Flag(
    "levels_unnamed",
    "Levels that could not be counted from the sacrum with certainty are unnamed, and numbered from the top "
    "(V1, V2, ...). Set the level names to name them.",
)
NAMES_NOT_APPLIED = Flag(
    "names_not_applied", "The level names that were asked for do not fit the levels found, or there were none to shift."
)
NO_LEVELS = Flag("no_levels", "No vertebra or disc was found along the canal, so there is a profile but no levels.")
CUT_OFF = Flag("cut_off_vertebra", "A vertebra is cut off by the end of the scan or of the outline.")
DISC_UNSEEN = Flag(
    "disc_unseen",
    "The outline shows no gap at a disc, so it was placed by the pedicles or by its neighbours. It may be fused, or a "
    "few millimetres away.",
)
UNUSUAL_COUNT = Flag(
    "unusual_count",
    "The count of vertebrae is in doubt: one may be fused, collapsed or transitional, or there may be four or six "
    "lumbar ones. Check the level names.",
)


@dataclass(frozen=True)
class Site:
    name: str
    kind: Kind
    distance_mm: float
    flags: tuple[Flag, ...] = ()
    # None when that is not known.
    lumbar: bool | None = None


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

    @property
    def thorax_end_mm(self) -> float:
        """The lowest level that is known to lie above the lumbar spine, if that is in view."""
        first_lumbar_mm = min((site.distance_mm for site in self.sites if site.lumbar), default=-np.inf)
        above = (site for site in self.sites if site.lumbar is False and site.distance_mm < first_lumbar_mm)
        return max((site.distance_mm for site in above), default=-np.inf)


@dataclass(frozen=True)
class _Count:
    """The vertebrae down to S1. Disc n lies below vertebra n."""

    vertebrae: list[Vertebra]
    discs: list[Disc]
    # Where the sacrum was seen to begin, and whether the last vertebra is certainly S1.
    sacrum_mm: float
    ends_at_s1: bool
    # The first vertebra that the count from the foot reaches without a doubt.
    sure_from: int
    unusual: bool


def lay_out(labels: Volume, ct: Volume | None, line: Centreline, request: NameRequest) -> Layout:
    count = _count(labels, ct, line)
    if not count.vertebrae:
        return Layout([], "unnamed", (NO_LEVELS,))
    names, naming = _names(count, request, line)
    sacrum_mm = count.sacrum_mm
    if naming == "user":
        sacral = [each.top_mm for each, name in zip(count.vertebrae, names, strict=True) if name[0] == "S"]
        sacrum_mm = min(sacral, default=np.inf)
    raised = {
        UNNAMED: names[0][0] == "V",
        NAMES_NOT_APPLIED: bool(request.name or request.shift) and naming != "user",
        UNUSUAL_COUNT: count.unusual,
        CUT_OFF: not line.is_short and any(each.cut_off and each.top_mm < sacrum_mm for each in count.vertebrae),
    }
    flags = tuple(flag for flag, holds in raised.items() if holds)
    return Layout(_sites(count, names, sacrum_mm, line), naming, flags, sacrum_mm + 4)


def _count(labels: Volume, ct: Volume | None, line: Centreline) -> _Count:
    column = Column.read(labels, line)
    pedicles_mm = np.empty(0) if ct is None else find_pedicles(ct, column, line.length_mm)
    seen, spacing = find_discs(column, pedicles_mm, line.length_mm)
    sacrum = None if line.is_short else find_sacrum(ct, column, seen, spacing, line)
    if sacrum:
        seen = [disc for disc in seen if disc.distance_mm < sacrum.top_mm]
        seen += [sacrum.disc] if sacrum.disc else []
    ends_at_s1 = bool(sacrum and sacrum.certain)
    discs, doubts_mm = with_unseen_discs(seen, spacing, ends_at_s1=ends_at_s1)
    vertebrae = between(discs, column, spacing, line.length_mm)

    sure_from = sum(disc.distance_mm <= max(doubts_mm) for disc in discs) if doubts_mm else 0
    if vertebrae and not vertebrae[0].is_one:
        sure_from = max(sure_from, 1)
    ribs = ends_at_s1 and ct is not None and ribs_disagree(ct, column, vertebrae[sure_from:-1])
    unusual = ribs or bool(doubts_mm) or len(discs) > len(seen) or bool(sacrum and sacrum.transitional)
    return _Count(vertebrae, discs, sacrum.top_mm if sacrum else np.inf, ends_at_s1 and not ribs, sure_from, unusual)


def _names(count: _Count, request: NameRequest, line: Centreline) -> tuple[list[str], Naming]:
    total = len(count.vertebrae)
    numbers = numbered(total)
    if request.name:
        index = request.number - 1 if request.number else _lowest(count, request.above_lowest_disc, line)
        names = counted_from(request.name, index=index, count=total, lumbar_count=request.lumbar_count)
        if names and 0 <= index < total:
            return names, "user"
    elif count.ends_at_s1 and not request.withhold:
        sure = total - count.sure_from
        if names := counted_from("S1", index=sure - 1 - request.shift, count=sure):
            return numbers[: count.sure_from] + names, "user" if request.shift else "sacrum"
    return numbers, "unnamed"


def _lowest(count: _Count, above_disc: bool, line: Centreline) -> int:
    """The vertebra of the lowest pedicle level, or the one above the lowest disc level; -1 if there is none."""
    places = [disc.distance_mm for disc in count.discs] if above_disc else [v.pedicle_mm for v in count.vertebrae]
    return max((index for index, place in enumerate(places) if _on_line(place, line) is not None), default=-1)


def _on_line(distance_mm: float | None, line: Centreline) -> float | None:
    """The end slices reach half a slice beyond the centreline."""
    if distance_mm is None:
        return None
    nearest_mm = min(max(distance_mm, 0.0), line.length_mm)
    return nearest_mm if abs(nearest_mm - distance_mm) <= line.slice_mm / 2 + 1 else None


def _sites(count: _Count, names: list[str], sacrum_mm: float, line: Centreline) -> list[Site]:
    # Unnamed vertebrae above L1 are known not to be lumbar.
    unnamed_are_lumbar = False if "L1" in names else None

    def lumbar(name: str, distance_mm: float) -> bool | None:
        if "V" not in name or "L" in name:
            return "L" in name
        return unnamed_are_lumbar if distance_mm <= sacrum_mm else False

    sites = []
    for index, vertebra in enumerate(count.vertebrae):
        name = names[index]
        if (place := _on_line(vertebra.pedicle_mm, line)) is not None:
            cut_off = vertebra.cut_off and vertebra.top_mm < sacrum_mm and not line.is_short
            sites.append(Site(name, "pedicle", place, (CUT_OFF,) * cut_off, lumbar(name, place)))
        if index < len(count.discs) and (place := _on_line(count.discs[index].distance_mm, line)) is not None:
            name = f"{name}-{names[index + 1]}"
            sites.append(
                Site(name, "disc", place, () if count.discs[index].dip else (DISC_UNSEEN,), lumbar(name, place))
            )
    return sites
