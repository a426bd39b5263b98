"""Slicer's side of a worker process, and the one idle worker that is kept warm."""

import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import slicer

from mskcad.cohort import mailbox
from mskcad.cohort.mailbox import Mailbox, Message
from mskcad.errors import MskcadError

SCRIPT = Path(mailbox.__file__).with_name("worker.py")

_SENDING_S = 0.08
_KILLED = (-9, 137)
_idle: list["WorkerProcess"] = []


class WorkerFailed(MskcadError):
    """The worker died, or met an error that nobody foresaw."""


def packages_folder() -> Path:
    """Where the libraries that only the worker sees are installed. It outlasts an update of the extension."""
    return Path(slicer.app.slicerRevisionUserSettingsFilePath).with_name(f"mskcad-{slicer.app.revision}")


class WorkerProcess:
    """A running `worker.py`. Get one from `acquire`, then `release` or `stop` it."""

    def __init__(self) -> None:
        launcher = shutil.which("PythonSlicer")
        if launcher is None:
            raise WorkerFailed("PythonSlicer was not found, so nothing can run. Start Slicer through its launcher.")
        self._folder = Path(tempfile.mkdtemp(prefix="mskcad-", dir=slicer.app.temporaryPath))
        (self._folder / mailbox.WANTED).touch()
        self._requests = Mailbox(self._folder / mailbox.REQUESTS)
        self._replies = Mailbox(self._folder / mailbox.REPLIES)
        self._sending: Iterator[None] = iter(())
        self.pid: int | None = None
        command = [launcher, SCRIPT, self._folder, os.getpid(), packages_folder()]
        self._launcher = slicer.util.launchConsoleProcess([str(part) for part in command], useStartupEnvironment=False)

    @property
    def alive(self) -> bool:
        return self._launcher.poll() is None

    def send(self, request: Message) -> None:
        """Begin to send. What a large image leaves undone is done by `receive`, a little each time."""
        self._sending = self._requests.sending(request)
        self._send_some()

    def _send_some(self) -> None:
        deadline = time.monotonic() + _SENDING_S
        try:
            for _ in self._sending:
                if time.monotonic() > deadline:
                    break
        except OSError as error:
            raise WorkerFailed(f"Slicer's temporary folder {self._folder.parent} cannot be written: {error}") from error

    def receive(self) -> list[Message]:
        """The replies so far. Raises `WorkerFailed` once the process has died and none is left."""
        self._send_some()
        alive = self.alive
        replies = self._replies.receive()
        if not alive and not replies:
            raise WorkerFailed(self._cause_of_death())
        if replies and "pid" in replies[0]:
            self.pid = replies.pop(0)["pid"]
        return replies

    def release(self) -> None:
        """Keep the worker, with its open models, for the next job."""
        stop_idle()
        _idle.append(self)

    def stop(self) -> None:
        """End the worker now, and delete what it was sent."""
        self._sending = iter(())
        # The launcher is only the interpreter's parent, so killing the launcher would leave the work running.
        if self.pid is not None and self.alive:
            with suppress(OSError):
                os.kill(self.pid, signal.SIGTERM)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _cause_of_death(self) -> str:
        code = self._launcher.returncode
        if code in _KILLED:
            return (
                "The prediction process was killed, by a person or by the system when it ran short of memory. "
                "Your data is unchanged; try again."
            )
        log = self._folder / mailbox.LOG
        output = log.read_bytes() if log.exists() else self._launcher.stdout.buffer.read()
        last_words = output.decode(errors="replace").strip().rpartition("\n")[2]
        # Slicer's launcher reports any crash or kill as exit code 1, so silence is the only clue.
        cause = f"Its last words: {last_words}" if last_words else "It may have run short of memory. Try again."
        return f"The prediction process ended unexpectedly (exit code {code}). {cause}"


def is_warm() -> bool:
    """Whether a worker is waiting for its next job."""
    return bool(_idle) and _idle[-1].alive


def acquire() -> WorkerProcess:
    """The warm worker, or a new one if that is busy or gone."""
    if is_warm():
        return _idle.pop()
    stop_idle()
    return WorkerProcess()


def stop_idle() -> None:
    """End the warm worker, which frees its memory and its hold on the installed libraries."""
    while _idle:
        _idle.pop().stop()
