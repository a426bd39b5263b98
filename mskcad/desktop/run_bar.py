"""A start button, with the progress, Cancel and status of the job that it starts."""

from collections.abc import Callable
from typing import Any

import slicer

from mskcad.desktop.job import Job
from mskcad.desktop.structures import RESOURCES
from mskcad.desktop.wording import ERROR, paragraphs
from mskcad.errors import Cancelled, MskcadError
from mskcad.progress import Progress, silent

Start = Callable[[], Job]
Done = Callable[[Any], None]


def load_ui(path: object) -> tuple[Any, Any]:
    """A `.ui` file's widget, and its children by name."""
    widget = slicer.util.loadUI(str(path))
    return widget, slicer.util.childWidgetVariables(widget)


class RunBar:
    """Errors appear here in plain words, with no dialog to dismiss. `onChanged` is called when a job starts or ends."""

    def __init__(self, text: str, onClicked: Callable[[], None], onChanged: Callable[[], None]) -> None:
        self.widget, self.ui = load_ui(RESOURCES / "RunBar.ui")
        self.job: Job | None = None
        self.busy = False
        self._onChanged = onChanged
        self._next: tuple[Start, Done, Progress] | None = None
        self.ui.startButton.text = text
        self.ui.startButton.connect("clicked()", onClicked)
        self.ui.cancelButton.connect("clicked()", self.cancel)
        self.ui.progressRow.visible = False
        self.say("")

    def allow(self, obstacle: str = "") -> None:
        """Enable the button, unless a job runs or there is an `obstacle`, which becomes its tooltip."""
        self.ui.startButton.enabled = not obstacle and not self.busy
        self.ui.startButton.toolTip = obstacle

    def run(self, start: Start, done: Done = lambda _result: None, watch: Progress = silent) -> None:
        """Start a job; if one is running, start the latest that was asked for when it ends."""
        if self.busy:
            self._next = start, done, watch
            return
        self.say("")
        self._setBusy(True)
        try:
            job = self.job = start()
        except Exception as error:
            self.fail(error)
            if isinstance(error, MskcadError):
                return
            raise  # The console gets the traceback too.
        finally:
            if self.job is None:
                self._setBusy(False)

        def onProgress(fraction: float, text: str) -> None:
            self._showProgress(fraction, text)
            watch(fraction, text)

        job.onProgress = onProgress
        job.onEnded = lambda: self._onEnded(job, done)

    def attempt(self, action: Callable[[], None]) -> None:
        """Do something that needs no worker, and show what is wrong here."""
        try:
            action()
        except MskcadError as error:
            self.fail(error)

    def cancel(self) -> None:
        self._next = None
        if self.job is not None:
            self.job.cancel()

    def say(self, richText: str) -> None:
        self.ui.statusLabel.text = richText
        self.ui.statusLabel.visible = bool(richText)

    def fail(self, error: Exception) -> None:
        self.say(paragraphs([str(error) or type(error).__name__], None if isinstance(error, Cancelled) else ERROR))

    def _setBusy(self, busy: bool) -> None:
        self.busy = self.ui.progressRow.visible = busy
        self._showProgress(0, "Starting")
        self._onChanged()

    def _showProgress(self, fraction: float, text: str) -> None:
        self.ui.progressBar.value = round(100 * fraction)
        self.ui.progressBar.format = f"{text}  %p%"

    def _onEnded(self, job: Job, done: Done) -> None:
        self.job, waiting, self._next = None, self._next, None
        self._setBusy(False)
        if job.error is not None:
            self.fail(job.error)
            return
        self.attempt(lambda: done(job.result))
        if waiting is not None:
            self.run(*waiting)
