"""Doubts about a result. Each flag is defined beside the check that raises it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    """`code` goes into `result.json` and tables; `meaning` is the sentence that users read."""

    code: str
    meaning: str
