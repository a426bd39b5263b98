"""Sorting DICOM slices into stacks: runs of parallel slices that each fit one grid."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mskcad.images.dicom_slices import Slice

SAME_PLACE_MM = 0.05
# A gap of about a disc's height could hide a whole level, so nothing is interpolated across it.
_WIDEST_GAP_MM = 12.0
_SIDESTEP_MM = 0.5


def find_stacks(slices: Iterable[Slice]) -> list[list[Slice]]:
    """Stacks in the order of series and scanning; the slices of each are in order along their normal."""
    series: dict[str, list[Slice]] = defaultdict(list)
    for one in sorted(slices, key=lambda s: (s.series_number or 0, s.instance_number, s.frame)):
        series[one.series].append(one)
    stacks = []
    for members in series.values():
        found = [
            stack for group in _parallel_groups(members) for sweep in _sweeps(group) for stack in _straight_runs(sweep)
        ]
        # Reformats often begin with one picture in another plane, which shows where the slices lie.
        if len(found) == 2 and min(map(len, found)) == 1 and max(map(len, found)) >= 10:
            first, second = found
            if abs(first[0].normal_lps @ second[0].normal_lps) < 0.5:
                found = [max(found, key=len)]
        stacks += sorted(found, key=lambda stack: min((s.instance_number, s.frame) for s in stack))
    return stacks


def depths_mm(slices: Sequence[Slice]) -> NDArray[np.float64]:
    """How far along the first slice's normal each slice lies."""
    return np.asarray(np.array([s.origin_lps for s in slices]) @ slices[0].normal_lps)


def _parallel_groups(slices: list[Slice]) -> list[list[Slice]]:
    """Slices of one size whose pixel grids agree to a quarter of a millimetre at the far corner."""
    groups: list[list[Slice]] = []
    for one in slices:
        for group in reversed(groups):
            drift_mm = np.abs(group[0].axes_ij_lps - one.axes_ij_lps).max() * max(one.size_ij)
            if group[0].size_ij == one.size_ij and drift_mm < 0.25:
                group.append(one)
                break
        else:
            groups.append([one])
    return groups


def _sweeps(slices: list[Slice]) -> list[list[Slice]]:
    """Part scans that cover the same ground, such as contrast phases, and drop copies and overlaps at joins."""
    unique = list({(s.instance, s.frame, s.origin_lps.tobytes()): s for s in reversed(slices)}.values())[::-1]
    acquisitions: dict[int, list[Slice]] = defaultdict(list)
    for one in unique:
        acquisitions[one.acquisition].append(one)
    normal = unique[0].normal_lps
    # Step-and-shoot scans number each turn of the gantry, so only acquisitions that overlap are parted.
    chains: list[tuple[list[Slice], list[tuple[float, float]]]] = []
    for members in acquisitions.values():
        depths = [float(s.origin_lps @ normal) for s in members]
        low, high = min(depths), max(depths)
        for chain, spans in chains:
            if not any(_overlap((low, high), span) for span in spans):
                chain += members
                spans.append((low, high))
                break
        else:
            chains.append((members, [(low, high)]))
    return [layer for chain, _ in chains for layer in _layers(chain)]


def _overlap(one: tuple[float, float], other: tuple[float, float]) -> bool:
    """Whether two ranges of depth share more than the slice or two of a join."""
    shared_mm = min(one[1], other[1]) - max(one[0], other[0])
    return shared_mm > min((one[1] - one[0]) / 2, (other[1] - other[0]) / 2, _WIDEST_GAP_MM) + SAME_PLACE_MM


def _layers(slices: list[Slice]) -> list[list[Slice]]:
    """The first slice at each position, then the second, and so on. A few repeats alone are no scan of their own."""
    depths = depths_mm(slices)
    order = np.argsort(depths, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_PLACE_MM) + 1)
    layers = [
        [slices[np.sort(place)[visit]] for place in places if len(place) > visit]
        for visit in range(max(map(len, places)))
    ]
    return [layer for layer in layers if 2 * len(layer) >= len(layers[0])]


def _straight_runs(slices: list[Slice]) -> Iterator[list[Slice]]:
    """Cut sorted slices at wide gaps, and where the field of view steps sideways. A gantry tilt drifts evenly."""
    if len(slices) == 1:
        yield slices
        return
    steps_lps = np.diff([s.origin_lps for s in slices], axis=0)
    gaps_mm = np.diff(depths_mm(slices))
    # One missing slice is bridged however thick the slices are, but single slices from several levels are no stack.
    usual_mm = np.percentile(gaps_mm, 50, method="lower")
    cuts = np.flatnonzero(gaps_mm > max(_WIDEST_GAP_MM, 2.2 * usual_mm * (usual_mm <= _WIDEST_GAP_MM)))
    if len(cuts) == 0:
        course = np.median(steps_lps / gaps_mm[:, None], axis=0)
        cuts = np.flatnonzero(np.linalg.norm(steps_lps - gaps_mm[:, None] * course, axis=1) > _SIDESTEP_MM)
    if len(cuts) == 0:
        yield slices
        return
    for run in np.split(np.arange(len(slices)), cuts + 1):
        yield from _straight_runs([slices[index] for index in run])
