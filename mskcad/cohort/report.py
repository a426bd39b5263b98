"""`report.html`: every case on one page, the most doubtful first."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from msgspec import structs
from PIL import Image

from mskcad.cohort.job import NO_DICOM_RESULTS
from mskcad.cohort.output import Results
from mskcad.cohort.result import OVERVIEW_FILE, Result
from mskcad.documents.pages import page_bytes, picture_uri
from mskcad.progress import Progress, silent
from mskcad.spine.results import MEASURES

# More would make a page that browsers struggle with. The rest, which are the least doubtful, are listed without.
MOST_DETAILED_CASES = 400
_TEMPLATE = Path(__file__).with_name("templates") / "report.html"

# These limit what can be said, but cast no doubt on the outline. Every other flag does.
_REMARKS = frozenset({"no_scale", "several_panes", "levels_unnamed", "cut_off_vertebra", NO_DICOM_RESULTS})


@dataclass(frozen=True)
class Entry:
    """A case's place in the report. To save memory, `result` has lost its measurements but for `size`."""

    index: int
    result: Result
    size: tuple[str, float] | None

    @property
    def doubts(self) -> list[str]:
        return [code for code in self.result.flags if code not in _REMARKS]

    @property
    def standing(self) -> str:
        return "flagged" if self.result.status == "ok" and self.doubts else self.result.status


@dataclass(frozen=True)
class Detail:
    entry: Entry
    result: Result
    picture: str | None


def report_bytes(results: Results, progress: Progress = silent) -> bytes:
    """The page, with its pictures inside it."""
    entries = []
    sources: set[str] = set()
    diagnosed = False
    for index, result in enumerate(results):
        entries.append(Entry(index, structs.replace(result, measurements=None), _size(result)))
        if result.measurements and result.task == "spine":
            sources |= {finding.source for level in result.measurements.levels for finding in level.findings}
        elif result.measurements:
            diagnosed |= any(view.diagnosis for view in result.measurements.views)
    entries = _most_doubtful_first(entries)
    done = [entry for entry in entries if entry.result.status == "ok"]
    return page_bytes(
        _TEMPLATE,
        results=results,
        first=entries[0].result,
        devices=sorted({entry.result.device or "" for entry in done}),
        counts=Counter(entry.standing for entry in entries),
        flags=Counter(flag for entry in entries for flag in entry.result.flag_meanings.items()).most_common(),
        remarks=_REMARKS,
        undone=entries[: len(entries) - len(done)],
        done=done,
        detailed=MOST_DETAILED_CASES,
        details=_details(done[:MOST_DETAILED_CASES], results, progress),
        measures=MEASURES,
        sources=sorted(sources),
        diagnosed=diagnosed,
    )


def _most_doubtful_first(entries: list[Entry]) -> list[Entry]:
    """By status, then by flags, and then by how unusual the size is, since a wrong outline often has an odd one."""
    flag_counts = Counter(code for entry in entries for code in entry.doubts)
    sizes = [entry.size for entry in entries if entry.size]
    usual = {unit: median(value for each, value in sizes if each == unit) for unit in dict(sizes)}

    def doubt(entry: Entry) -> tuple[int, float, float]:
        return (
            ("ok", "refused", "failed").index(entry.result.status),
            # A flag that most cases share says less about one of them than a rare flag does.
            sum(1 / flag_counts[code] for code in entry.doubts),
            abs(math.log(entry.size[1] / usual[entry.size[0]])) if entry.size else math.inf,
        )

    return sorted(entries, key=doubt, reverse=True)


def _size(result: Result) -> tuple[str, float] | None:
    """The unit and value of the narrowest canal's area, or of the tendon's median thickness."""
    if result.measurements is None:
        return None
    if result.task == "spine":
        narrowest = result.measurements.narrowest_canal
        unit, value = "mm2", narrowest and narrowest.canal_area_mm2
    elif measured := result.measurements.views[result.measurements.shown].measurements:
        unit, value = (
            ("mm", measured.median.length_mm) if measured.median.length_mm else ("px", measured.median.length_px)
        )
    else:
        return None
    return (unit, value) if value else None


def _details(entries: list[Entry], results: Results, progress: Progress) -> Iterator[Detail]:
    for done, entry in enumerate(entries):
        progress(done / len(entries), "Writing the report")
        try:
            with Image.open(results.output / str(entry.result.case) / OVERVIEW_FILE) as overview:
                picture = picture_uri(overview)
        except OSError:
            picture = None
        yield Detail(entry, results[entry.index], picture)
