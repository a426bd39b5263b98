"""Running jobs in local worker processes or on a Dask cluster, where a crash costs only the case that caused it."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Protocol

from mskcad.cohort.job import Job, Outcome, run_job
from mskcad.errors import MskcadError

_HEARTBEAT_S = 0.2
_CLUSTER_PATIENCE_S = 20


class Workers(Protocol):
    """`lanes` jobs may be under way at once. A job whose process died raises `crash`."""

    lanes: int
    crash: type[Exception]

    def submit(self, lane: int, job: Job) -> Future[Outcome]: ...

    def close(self) -> None: ...


class LocalWorkers:
    """A process for each lane, so that a crash points at one case.

    Unlike multiprocessing, loky does not import the caller's script again, so that needs no main guard.
    """

    crash: type[Exception] = BrokenExecutor

    def __init__(self, count: int) -> None:
        import loky

        self.lanes = count
        self._threads = max(1, loky.cpu_count() // count) if count > 1 else None
        self._start = lambda: loky.ProcessPoolExecutor(1, initializer=_follow_parent, initargs=(os.getpid(),))
        self._executors = [self._start() for _ in range(count)]

    def submit(self, lane: int, job: Job) -> Future[Outcome]:
        try:
            future: Future[Outcome] = self._executors[lane].submit(run_job, job, self._threads)
        except BrokenExecutor:
            self._executors[lane] = self._start()
            future = self._executors[lane].submit(run_job, job, self._threads)
        return future

    def close(self) -> None:
        for executor in self._executors:
            executor.shutdown(kill_workers=True)


class ClusterWorkers:
    """The workers of a Dask cluster, which must see the inputs and the model at the same paths as this process."""

    def __init__(self, scheduler: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise MskcadError('A cluster needs Dask. Install the `cluster` extra: pip install ".[cluster]"') from error
        try:
            self._client: Any = distributed.Client(scheduler, timeout=_CLUSTER_PATIENCE_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MskcadError(f"The Dask scheduler at {scheduler} cannot be reached: {error}") from error
        try:
            self._client.wait_for_workers(1, timeout=_CLUSTER_PATIENCE_S)
        except TimeoutError as error:
            self.close()
            raise MskcadError(f"The Dask scheduler at {scheduler} has no workers.") from error
        self._executor = self._client.get_executor(pure=False)
        self.crash: type[Exception] = distributed.KilledWorker
        # Enough to keep workers busy that join later, yet bounded, since each outcome is held in memory.
        self.lanes = max(2 * sum(self._client.nthreads().values()), 32)

    def submit(self, lane: int, job: Job) -> Future[Outcome]:
        future: Future[Outcome] = self._executor.submit(run_job, job, 1)
        return future

    def close(self) -> None:
        self._client.close()


def run_on(
    workers: Workers, jobs: Iterable[Job], heartbeat: Callable[[], None]
) -> Generator[tuple[Job, Outcome | None], None, None]:
    """Yield jobs as they end, with None for one whose process died. `heartbeat` is called while waiting."""
    waiting = deque(jobs)
    running: dict[Future[Outcome], tuple[int, Job]] = {}

    def fill(lane: int) -> None:
        if waiting:
            job = waiting.popleft()
            running[workers.submit(lane, job)] = lane, job

    try:
        for lane in range(workers.lanes):
            fill(lane)
        while running:
            heartbeat()
            for future in wait(running, _HEARTBEAT_S, FIRST_COMPLETED).done:
                lane, job = running.pop(future)
                outcome = None if isinstance(future.exception(), workers.crash) else future.result()
                fill(lane)
                yield job, outcome
    finally:
        workers.close()


def _follow_parent(parent_id: int) -> None:
    """Leave Ctrl+C to the parent, and end when it does, even if it was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        import psutil

        try:
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_HEARTBEAT_S)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
