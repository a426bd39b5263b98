"""The images of a study. Reading the headers of 300 CTs takes minutes, so the list is kept until a file changes."""

import hashlib
import os
import re
import unicodedata
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path

import msgspec

from mskcad.cohort.finding import Case, is_our_output, name_key
from mskcad.cohort.study.folder import StudyFolder, is_study
from mskcad.errors import InputRefused
from mskcad.images.formats import without_suffixes
from mskcad.images.scanning import Found, scan
from mskcad.images.sources import InputFile, Source

INDEX_FILE = "index.json"


class Entry(msgspec.Struct, frozen=True):
    """`image` is the path that a case list can name it by, if it has one. Paths start at the folder of images."""

    name: str
    image: str | None
    files: list[tuple[str, str | None]]
    frames: tuple[int, ...]
    problem: str | None

    def case(self, images: Path) -> Case:
        source = Source(
            tuple(InputFile(images / path, member) for path, member in self.files), self.frames, self.problem
        )
        return Case(self.name, source, images / self.name)


class _Index(msgspec.Struct):
    listing: str
    entries: dict[str, Entry]


def update_index(study: StudyFolder) -> dict[str, Entry]:
    """The images by their IDs. An ID depends only on the image's place in the folder."""
    if not study.images.is_dir():
        raise InputRefused(f"{study.images} is not a folder.")
    if study.path.exists() and not is_study(study.path) and any(study.path.glob("[!.]*")):
        raise InputRefused(f"{study.path} holds something other than a study. Rename it.")
    listing = _listing(study.images)
    if (index := _stored(study)) and index.listing == listing:
        return index.entries
    found = scan([study.images], ultrasound=study.task == "tendon", ignore=is_our_output)
    if all(one.source.problem for one in found):
        raise InputRefused(found[0].source.problem or "")
    for path in (str(file.location) for one in found for file in one.source.files):
        if re.search("[\ud800-\udfff]", path):
            raise InputRefused(f"The name {path!a} is not valid text. Rename it.")
    places = sorted(one.location.parts for one in found)
    entries = [_entry(one, study.images, places) for one in found]
    study.note()
    index = _Index(listing, {_identifier(entry.name): entry for entry in entries})
    study.write(INDEX_FILE, msgspec.to_builtins(index))
    return index.entries


def read_index(study: StudyFolder) -> dict[str, Entry]:
    """The images as they were when the study was opened."""
    return index.entries if (index := _stored(study)) else update_index(study)


def _stored(study: StudyFolder) -> _Index | None:
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode((study.path / INDEX_FILE).read_bytes(), type=_Index)
    return None


def _listing(images: Path) -> str:
    digest, visited = hashlib.sha256(), set()
    for top, folders, names in os.walk(images, followlinks=True):
        visited.add(Path(top).resolve())
        below = (Path(top, name) for name in sorted(folders))
        folders[:] = [path.name for path in below if not is_study(path) and path.resolve() not in visited]
        for path in (Path(top, name) for name in sorted(names)):
            with suppress(OSError):
                digest.update(ascii((path.relative_to(images).as_posix(), path.stat().st_size)).encode())
    return digest.hexdigest()


def _entry(one: Found, images: Path, places: list[tuple[str, ...]]) -> Entry:
    first = one.source.files[0]
    holder = one.location if first.member is None else first.path
    start = bisect_left(places, holder.parts)
    alone = sum(place[: len(holder.parts)] == holder.parts for place in places[start : start + 2]) == 1
    path = holder.relative_to(images).as_posix()
    # These do not come back from a case list as they went in.
    named = alone and holder != images and not re.search(r'[\x00-\x1f;\\"]|\s$', path)
    files = [(file.path.relative_to(images).as_posix(), file.member) for file in one.source.files]
    name = "series" if one.location == images else one.location.relative_to(images).as_posix()
    return Entry(name + one.part, path if named else None, files, one.source.frames, one.source.problem)


def _identifier(name: str) -> str:
    """Safe as a file's name, and as text in a spreadsheet."""
    stem = "_".join(re.findall("[a-z0-9]+", name_key(without_suffixes(name))))[-40:]
    return f"{stem}_{hashlib.sha256(unicodedata.normalize('NFC', name).encode()).hexdigest()[:8]}"
