"""Running cohorts in other processes, and killing them part-way."""

import subprocess
import sys
import time

import psutil

# Arguments for `distributed.LocalCluster` that keep every socket on this computer.
LOOPBACK_CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def shell(*arguments):
    return [sys.executable, "-m", "mskcad", *map(str, arguments)]


def kill_once_written(command, out, cases):
    """Kill the command, and only it, once `out` holds that many results. Returns the processes that outlive it."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while len(list(out.glob("*/result.json"))) < cases:
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(0.002)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    deadline = time.monotonic() + 20
    while (children := [child for child in children if _is_working(child)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return children


def _is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
