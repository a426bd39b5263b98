"""Output folders that know which files in them are ours, so that nobody else's is ever overwritten."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from mskcad.errors import MskcadError
from mskcad.files import atomic_path, sha256

LEDGER_FILE = ".mskcad.json"
_PARTIAL_FILES = ".partial-*"

# No path separator or drive, so that a damaged ledger cannot name a file outside its folder.
FileName = Annotated[str, Meta(pattern=r"^[^/\\:\x00.][^/\\:\x00]*$")]


class InTheWay(MskcadError):
    """A file that we would have to replace is not the one that we wrote."""


class Ledger(Struct, frozen=True, kw_only=True):
    """What we last wrote in a folder, and from what. `files` maps each name to its SHA-256."""

    task: str = ""
    source: str = ""
    input_fingerprint: str = ""
    settings_fingerprint: str = ""
    files: dict[FileName, str] = {}


class OwnedFolder:
    """A folder whose files are replaced together.

    The ledger is written before the files that it lists. So whenever a run is killed, every file of ours is listed, and
    the folder is whole exactly if every listed file is there.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def ledger(self) -> Ledger | None:
        """None if we have not written here."""
        try:
            return msgspec.json.decode((self.path / LEDGER_FILE).read_bytes(), type=Ledger)
        except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
            return None

    def has_room_for(self, names: Iterable[str]) -> bool:
        """Whether the folder is yet to be made, or has no file of these names."""
        if not self.path.is_dir():
            return not _present(self.path)
        return not any(_present(self.path / name) for name in names)

    def is_whole(self) -> bool:
        ledger = self.ledger()
        return ledger is not None and all((self.path / name).is_file() for name in ledger.files)

    def check_writable(self, names: Iterable[str] = ()) -> None:
        """Find out now, not after hours of work, that `replace` would fail."""
        try:
            nearest = next(path for path in (self.path, *self.path.parents) if _present(path))
            if not nearest.is_dir():
                raise MskcadError(f"The output folder cannot be made: {nearest} is a file.")
            tempfile.TemporaryFile(dir=nearest).close()
            self._check_replaceable(names)
        except OSError as error:
            raise MskcadError(f"The output folder {self.path} cannot be written: {error.strerror}.") from error

    def _check_replaceable(self, names: Iterable[str] = ()) -> None:
        """Raise `InTheWay` if a file of ours has been changed, or somebody else's has one of these names."""
        ours = (self.ledger() or Ledger()).files
        for name in dict.fromkeys([*ours, *names]):
            path = self.path / name
            if _present(path) and not (path.is_file() and sha256(path) == ours.get(name)):
                how = "has been changed since it was written" if name in ours else "was not written by mskcad"
                raise InTheWay(f"{path} {how}, so it is left alone. Move it, or choose another output folder.")

    def clear(self, names: Iterable[str] = ()) -> None:
        """Remove our files, the last written first. If one of them or of `names` is `InTheWay`, remove none."""
        self._check_replaceable(names)
        ours = [self.path / name for name in reversed((self.ledger() or Ledger()).files)]
        for path in [*ours, *self.path.glob(_PARTIAL_FILES)]:
            path.unlink(missing_ok=True)

    def replace(self, files: Mapping[str, bytes], origin: Ledger | None = None) -> None:
        """Put `files` in place of ours, in their order. Give the one that marks the folder as finished last."""
        self.clear(files)
        self.path.mkdir(parents=True, exist_ok=True)
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        ledger = msgspec.structs.replace(origin or Ledger(), files=digests)
        for name, content in {LEDGER_FILE: msgspec.json.encode(ledger), **files}.items():
            with atomic_path(self.path / name) as scratch:
                scratch.write_bytes(content)


def _present(path: Path) -> bool:
    return path.exists() or path.is_symlink()
