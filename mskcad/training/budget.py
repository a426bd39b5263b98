"""Sharing a run's time among its folds."""

import time
from collections.abc import Sequence

# Kept back for exporting the model and writing the report.
_CLOSING_SHARE, _CLOSING_SECONDS = 0.035, 5
# Until one round has been timed, this much of a round is taken to go on scoring.
_FIRST_OVERHEAD_SHARE = 0.15
_LEAST_TRAINING_SHARE = 0.25


class Budget:
    """Gives each round its share of the time that is left when it starts, so that delays do not add up.

    `started` is a reading of `time.monotonic`. Without `minutes` there is no limit.
    """

    def __init__(self, minutes: float | None, weights: Sequence[float], started: float) -> None:
        self._deadline = None if minutes is None else started + 60 * minutes * (1 - _CLOSING_SHARE) - _CLOSING_SECONDS
        self._weights = list(weights)
        self._round_started: float | None = None
        self._training_seconds = 0.0

    def next_round(self, *, predicts: bool = True) -> float | None:
        """The minutes for which the next round may train. If it `predicts` too, time is kept back for that."""
        if self._deadline is None:
            return None
        now = time.monotonic()
        seconds = max(self._deadline - now, 0) * self._weights[0] / sum(self._weights)
        if self._round_started is None:
            overhead = _FIRST_OVERHEAD_SHARE * seconds
        else:
            overhead = now - self._round_started - self._training_seconds
        del self._weights[0]
        self._round_started, self._training_seconds = now, 0
        return max(seconds - overhead * predicts, _LEAST_TRAINING_SHARE * seconds) / 60

    def count_training(self, seconds: float, restored_seconds: float = 0) -> None:
        """Note time that went on training, which is the part of a round that can be cut short.

        What a checkpoint restored counts as spent, or a table's later rows would train for longer than its first.
        """
        self._training_seconds += seconds
        if self._deadline is not None:
            self._deadline -= restored_seconds
