"""Time and memory of a command, counting the processes that it starts."""

import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

SAMPLE_S = 0.02


@dataclass(frozen=True)
class Watched:
    """`memory` pairs each sample's progress with the resident megabytes of all the processes together."""

    seconds: float
    memory: list[tuple[float, float]]
    printed: str

    @property
    def peak_mb(self):
        return max(megabytes for _, megabytes in self.memory)


def watch(command, *, statuses=(0,), progress=lambda: 0):
    """Run a command, which must end with one of `statuses`."""
    memory, family = [], []
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        start = time.perf_counter()
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                # Listing processes takes a while, and they come and go rarely.
                if len(memory) % 10 == 0:
                    family = [process, *process.children(recursive=True)]
                memory.append((progress(), sum(map(_resident_mb, family))))
            time.sleep(SAMPLE_S)
        seconds = time.perf_counter() - start
        log.seek(0)
        printed = log.read()
    if process.returncode not in statuses or "Traceback" in printed:
        raise SystemExit(f"{' '.join(map(str, command))} ended with status {process.returncode}:\n{printed}")
    return Watched(seconds, memory, printed)


def _resident_mb(process):
    try:
        return process.memory_info().rss / 1e6
    except psutil.NoSuchProcess:
        return 0
