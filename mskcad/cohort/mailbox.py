"""Messages between Slicer and its worker, through files that only grow.

Pipes would need reader threads, which stall inside Slicer, and a text encoding that both sides agree on. Slicer's own
process imports this file, so it uses only the standard library and numpy.
"""

import json
import secrets
from pathlib import Path
from typing import Any

import numpy as np

Message = dict[str, Any]

REQUESTS, REPLIES = "requests.jsonl", "replies.jsonl"
LOG = "log.txt"
WANTED = "wanted"
"""The worker ends as soon as this file is gone."""


class Mailbox:
    """One direction of the exchange. A message is JSON that may hold numpy arrays, which travel in their own files."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0

    def send(self, message: Message) -> None:
        line = json.dumps(message, default=self._store) + "\n"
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

    def _store(self, value: object) -> Message:
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A message cannot hold {value!r}.")
        name = f"{secrets.token_hex(8)}.npy"
        np.save(self._path.with_name(name), value, allow_pickle=False)
        return {"$array": name}

    def _fetch(self, fields: Message) -> Any:
        if "$array" not in fields:
            return fields
        path = self._path.with_name(fields["$array"])
        array = np.load(path, allow_pickle=False)
        path.unlink()
        return array
