"""Work that releases the GIL, such as decoding or a network, on several threads and a little ahead of its use."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST_LANES = 8


def cores() -> int:
    """How many lanes are worth having on this computer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, _MOST_LANES)


def in_lanes(work: Callable[[Item], Answer], items: Iterable[Item], lanes: int) -> Iterator[Answer]:
    """Like `map`. At most two answers for each lane wait in memory. `work` must not use lanes itself."""
    if lanes == 1:
        yield from map(work, items)
        return
    waiting: deque[Future[Answer]] = deque()
    try:
        for item in items:
            waiting.append(_pool(lanes, os.getpid()).submit(work, item))
            if len(waiting) == 2 * lanes:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        wait([future for future in waiting if not future.cancel()])


@cache
def _pool(lanes: int, _process: int) -> ThreadPoolExecutor:
    """Its threads are kept, since cuDNN plans each convolution anew in every thread. A forked process has none."""
    return ThreadPoolExecutor(lanes)
