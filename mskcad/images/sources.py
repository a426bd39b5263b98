"""Where an image is stored. Files inside a zip are read in place, so a zip's paths are never written to."""

import hashlib
import logging
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from mskcad.errors import InputRefused, InputUnreadable, MskcadError
from mskcad.images.limits import MAX_FILE_BYTES, MAX_ZIP_BYTES, MAX_ZIP_FILES

DETACHED_HEADERS = (".mhd", ".nhdr")

_hushed = ContextVar("hushed", default=False)
logging.getLogger("pydicom").addFilter(lambda _record: not _hushed.get())


@dataclass(frozen=True)
class InputFile:
    """A file on disk, or the `member` of the zip at `path`."""

    path: Path
    member: str | None = None

    @property
    def location(self) -> Path:
        """Its path if a zip were a folder. For names and messages only."""
        parts = PurePosixPath((self.member or "").replace("\\", "/")).parts
        return self.path.joinpath(*(part.replace(":", "_") for part in parts if part.strip("./")))

    @property
    def name(self) -> str:
        return self.location.name


@dataclass(frozen=True)
class Source:
    """The files of one image: a single file, or the slices of one DICOM stack in their order.

    For a stack, `frames` tells which frame of each file is meant; a multi-frame file is listed once per slice.
    `problem` is set when finding the image already showed that it cannot be read.
    """

    files: tuple[InputFile, ...]
    frames: tuple[int, ...] = ()
    problem: str | None = None

    def fingerprint(self) -> str:
        """A digest of the contents, which stays the same when the files are moved, and changes when they do."""
        digest = hashlib.sha256(repr((self.frames, self.problem)).encode())
        with Opener() as opener:
            for file in dict.fromkeys(self.files):
                try:
                    with refusing(file.name):
                        digest.update(opener.checksum(file))
                except InputRefused as refusal:
                    digest.update(ascii(refusal).encode())
        return digest.hexdigest()


@contextmanager
def hushed() -> Iterator[None]:
    """Drop a parser's warnings and log lines. They quote the header values that it dislikes, such as a birth date."""
    token = _hushed.set(True)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        _hushed.reset(token)


@contextmanager
def refusing(name: str, kind: str = "file") -> Iterator[None]:
    """Turn whatever a parser raises on bad bytes into a refusal. Its own words may quote a patient's name."""
    try:
        with hushed():
            yield
    except (MskcadError, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputUnreadable(f"{name} cannot be read: {error.strerror}.") from None
        raise InputRefused(f"{name} is a damaged or cut-off {kind}.") from None


class Opener(ExitStack):
    """Opens input files, and keeps each zip open until the block ends: its index is slow to read."""

    def __init__(self) -> None:
        super().__init__()
        self._zips: dict[Path, zipfile.ZipFile] = {}

    def members(self, path: Path) -> list[InputFile]:
        """The files in a zip."""
        return [InputFile(path, entry.filename) for entry in self._zip(path).infolist() if not entry.is_dir()]

    def open(self, file: InputFile) -> IO[bytes]:
        size = file.path.stat().st_size if file.member is None else self._zip(file.path).getinfo(file.member).file_size
        if size == 0:
            raise InputRefused(f"{file.name} is empty: it has 0 bytes.")
        if size > MAX_FILE_BYTES and not (file.member is None and zipfile.is_zipfile(file.path)):
            raise InputRefused(f"{file.name} is too large: the limit for one file is {MAX_FILE_BYTES >> 30} GiB.")
        return file.path.open("rb") if file.member is None else self._zip(file.path).open(file.member)

    def on_disk(self, file: InputFile) -> Path:
        """A path for ITK, which reads neither zips nor, on Windows, paths outside ASCII."""
        is_detached = file.location.suffix.lower() in DETACHED_HEADERS
        if file.member is None and (str(file.path).isascii() or is_detached):
            return file.path
        if is_detached:
            raise InputRefused(f"{file.name} has its pixels in another file. Unpack {file.path.name} first.")
        copy = Path(self.enter_context(tempfile.TemporaryDirectory())) / "image"
        with self.open(file) as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        return copy

    def checksum(self, file: InputFile) -> bytes:
        if file.member is not None:
            entry = self._zip(file.path).getinfo(file.member)
            return f"{entry.CRC} {entry.file_size}".encode()
        paths = [file.path]
        if file.path.suffix.lower() in DETACHED_HEADERS:
            paths = sorted(p for p in file.path.parent.iterdir() if p.is_file() and p.name.startswith(file.path.stem))
        digest = b""
        for path in paths:
            with self.open(InputFile(path)) as stream:
                digest += hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]
        return digest

    def _zip(self, path: Path) -> zipfile.ZipFile:
        if path not in self._zips:
            archive = self.enter_context(zipfile.ZipFile(path))
            entries = archive.infolist()
            if len(entries) > MAX_ZIP_FILES or sum(entry.file_size for entry in entries) > MAX_ZIP_BYTES:
                raise InputRefused(
                    f"{path.name} is too large: a zip may hold {MAX_ZIP_FILES:,} files and {MAX_ZIP_BYTES >> 30} GiB."
                )
            if any(entry.flag_bits & 1 for entry in entries):
                raise InputRefused(f"{path.name} is protected by a password. Unpack it first.")
            self._zips[path] = archive
        return self._zips[path]
