"""The process that predicts for Slicer: `PythonSlicer worker.py FOLDER SLICER_PID PACKAGES`.

It answers the requests in FOLDER one at a time, and keeps its models open between them. PACKAGES is the folder of
libraries that were installed for it alone.
"""

import os
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

if __name__ == "__main__":
    # Python put this file's folder first, where its neighbours would hide other modules.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    sys.path[:0] = [str(Path(__file__).resolve().parents[2]), sys.argv[3]]

from mskcad.cohort.mailbox import LOG, REPLIES, REQUESTS, WANTED, Mailbox, Message
from mskcad.errors import MskcadError

_POLL_S = 0.02
_PROGRESS_EVERY_S = 0.05


def serve(folder: Path, slicer_pid: int) -> None:
    """Answer requests until Slicer ends or stops wanting this worker."""
    with (folder / LOG).open("ab") as log:
        # Slicer does not read the pipe while the worker lives, and a full pipe would block.
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.stdout = sys.stderr  # Only stderr escapes what the system's code page lacks.
    requests, replies = Mailbox(folder / REQUESTS), Mailbox(folder / REPLIES)
    replies.send({"pid": os.getpid()})
    _end_with_slicer(folder, slicer_pid)
    while True:
        for request in requests.receive():
            replies.send(_answer(request, replies))
            request.clear()  # An idle worker should not hold a scan.
        time.sleep(_POLL_S)


def _end_with_slicer(folder: Path, slicer_pid: int) -> None:
    import psutil

    slicer = psutil.Process(slicer_pid)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while (folder / WANTED).exists() and slicer.is_running() and slicer.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _answer(request: Message, replies: Mailbox) -> Message:
    last_s, last_text = 0.0, ""

    def progress(fraction: float, text: str) -> None:
        nonlocal last_s, last_text
        if text != last_text or time.monotonic() - last_s > _PROGRESS_EVERY_S:
            last_s, last_text = time.monotonic(), text
            replies.send({"progress": [float(fraction), text]})

    try:
        from mskcad.cohort.worker_actions import answer

        return {"result": answer(request, progress)}
    except MskcadError as error:
        return {"error": str(error), "kind": type(error).__name__}
    except Exception as error:
        return {"error": _explain(error), "kind": "unexpected", "details": traceback.format_exc()}


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "Failed to allocate" in str(error):
        return "There is not enough memory. Close other data or programs, or crop the image, and try again."
    if isinstance(error, ImportError):
        return f"A Python package that this needs cannot be loaded: {error}"
    return f"The work failed ({type(error).__name__}): {error}"


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
