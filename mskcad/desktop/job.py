"""One request to the worker, followed without blocking the window."""

import logging
import time
from collections.abc import Callable
from typing import Any

import qt
import slicer

from mskcad import errors
from mskcad.cohort.mailbox import Message
from mskcad.desktop import worker_process
from mskcad.desktop.worker_process import WorkerFailed
from mskcad.progress import Progress, silent

logger = logging.getLogger(__name__)

_POLL_MS = 25


class Job:
    """Sends `request`, and on the main thread turns the answer into `result` with `finish`.

    A panel sets `onProgress` and `onEnded`; a script calls `wait`. Closing the scene cancels a job that `usesScene`.
    """

    def __init__(self, request: Message, finish: Callable[[Any], Any], *, usesScene: bool = True) -> None:
        self.onProgress: Progress = silent
        self.onEnded: Callable[[], None] = lambda: None
        self.result: Any = None
        self.error: Exception | None = None
        self._finish = finish
        self.worker = worker_process.acquire()
        try:
            self.worker.send(request)
        except Exception:
            self.worker.stop()
            raise
        self.running = True
        scene = slicer.mrmlScene
        self._observer = scene.AddObserver(scene.StartCloseEvent, lambda *_: self.cancel()) if usesScene else None
        qt.QTimer.singleShot(_POLL_MS, self._tick)

    def cancel(self) -> None:
        """Stop the work at once. Nothing is written to the scene."""
        if self.running:
            self.worker.stop()
            self._end(errors.Cancelled("Cancelled."))

    def wait(self) -> Any:
        """Return the result or raise the error, keeping the window alive meanwhile."""
        try:
            while self.running:
                slicer.app.processEvents()
                time.sleep(0.01)
                self._poll()
        finally:
            self.cancel()
        if self.error is not None:
            raise self.error
        return self.result

    def _tick(self) -> None:
        self._poll()
        if self.running:
            qt.QTimer.singleShot(_POLL_MS, self._tick)

    def _poll(self) -> None:
        if not self.running:
            return
        try:
            replies = self.worker.receive()
        except (WorkerFailed, OSError, MemoryError) as error:
            self.worker.stop()
            self._end(error)
            return
        if replies and "progress" in replies[-1]:
            self.onProgress(*replies[-1]["progress"])
        elif replies:
            self.running = False
            self._end(self._conclude(replies[-1]))

    def _conclude(self, reply: Message) -> Exception | None:
        if "details" in reply:
            # Its memory or its GPU may be in a bad state.
            self.worker.stop()
            logger.error("The worker failed.\n%s", reply["details"])
        else:
            self.worker.release()
        if "error" in reply:
            failure: Exception = getattr(errors, reply["kind"], WorkerFailed)(reply["error"])
            return failure
        try:
            self.result = self._finish(reply["result"])
        except errors.MskcadError as error:
            return error
        except Exception as error:
            logger.exception("The result could not be shown.")
            return error
        return None

    def _end(self, error: Exception | None) -> None:
        self.running, self.error = False, error
        if self._observer is not None:
            slicer.mrmlScene.RemoveObserver(self._observer)
        self.onEnded()
