"""Messages between Slicer and its worker, through files that only grow.

Pipes would need reader threads, which stall inside Slicer, and a text encoding that both sides agree on. Slicer's own
process imports this file, so it uses only the standard library and numpy.
"""

import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Message = dict[str, Any]

REQUESTS, REPLIES = "requests.jsonl", "replies.jsonl"
LOG = "log.txt"
WANTED = "wanted"
"""The worker ends as soon as this file is gone."""
_STEP_BYTES = 2**23


class Mailbox:
    """One direction of the exchange. A message is JSON that may hold numpy arrays, which travel in their own files."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0

    def send(self, message: Message) -> None:
        for _ in self.sending(message):
            pass

    def sending(self, message: Message) -> Iterator[None]:
        """Send in steps, each a few milliseconds long, between which a window can be redrawn."""
        arrays: dict[str, NDArray[Any]] = {}

        def name_of(value: object) -> Message:
            if not isinstance(value, np.ndarray) or value.dtype.hasobject:
                raise TypeError(f"A message cannot hold {value!r}.")
            arrays[name := f"{secrets.token_hex(8)}.raw"] = value
            return {"$array": name, "dtype": value.dtype.str, "shape": value.shape}

        line = json.dumps(message, default=name_of) + "\n"
        for name, array in arrays.items():
            for part in np.array_split(array, 1 + array.nbytes // _STEP_BYTES):
                # It is closed between steps, so that Windows lets a cancelled job's folder be deleted.
                with self._path.with_name(name).open("ab") as file:
                    file.write(np.ascontiguousarray(part).ravel().data)
                yield
        with self._path.open("ab") as file:
            file.write(line.encode("ascii"))

    def receive(self) -> list[Message]:
        """The messages that have arrived in full since the last call."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._position)
                whole, end, _ = file.read().rpartition(b"\n")
        except FileNotFoundError:
            return []
        self._position += len(whole + end)
        return [json.loads(line, object_hook=self._fetch) for line in whole.splitlines()]

    def _fetch(self, fields: Message) -> Any:
        if "$array" not in fields:
            return fields
        path = self._path.with_name(fields["$array"])
        # Mapping spares a scan its second copy. Windows cannot delete a file that is mapped.
        mapped = os.name == "posix" and path.stat().st_size > _STEP_BYTES
        array = np.memmap(path, fields["dtype"], "c") if mapped else np.fromfile(path, fields["dtype"])
        path.unlink()
        return np.asarray(array).reshape(fields["shape"])
