"""Times prediction from the shell and from Python, on small and large inputs.

Run it from the checkout: python -m Testing.benchmarks.predict
"""

import argparse
import json
import platform
import shutil
import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import psutil
from pydicom.data import get_testdata_file

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.finding import find_cases
from mskcad.cohort.settings import Settings
from Testing.benchmarks.inputs import KITS, write_cine, write_shoulders, write_thin_series
from Testing.benchmarks.watching import watch
from Testing.cohort.interrupting import shell


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=("auto", "cpu", "cuda"))
    parser.add_argument("--ct", type=Path, default=KITS, help="a real lumbar CT series (default: %(default)s)")
    parser.add_argument("--slices", type=int, nargs="*", default=[600], help="also time it with this many slices")
    parser.add_argument("--spine-model", help="default: the starter")
    parser.add_argument("--tendon-model", help="default: the starter")
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    parser.add_argument("--only", default="", help="time only the inputs whose name holds this text")
    parser.add_argument("--warm", nargs=2, help=argparse.SUPPRESS)
    return parser.parse_args()


def workloads(options, scratch):
    """Each has a name, a task, a function that makes its input, and more arguments for the shell."""
    yield "CT, 1 slice", "spine", lambda: get_testdata_file("CT_small.dcm", download=False), ()
    if options.ct.exists():
        yield f"CT, {options.ct.name}", "spine", lambda: options.ct, ()
        for slices in options.slices:
            yield (
                f"CT, {slices} slices",
                "spine",
                lambda n=slices: write_thin_series(options.ct, scratch / str(n), n),
                (),
            )
    else:
        print(f"{options.ct} is missing, so whole scans are not timed. Name one with --ct.", file=sys.stderr)
    yield "Ultrasound, 1 image", "tendon", lambda: write_shoulders(scratch / "one", 1), ("--pixel-mm", 0.06)
    yield "Ultrasound, 100-frame cine", "tendon", lambda: write_cine(scratch / "cine.dcm", 100), ()
    many = cache(lambda: write_shoulders(scratch / "many", 250))
    for jobs in (1, 2):
        yield f"Ultrasound, 250 images, --jobs {jobs}", "tendon", many, ("--pixel-mm", 0.06, "--jobs", jobs)


def time_warm(options):
    """In a process of its own: segment and measure an image that is in memory, with the network open."""
    task, path = options.warm
    analyser = open_analyser(Settings(task=task, model=getattr(options, f"{task}_model"), device=options.device))
    image = analyser.read(find_cases([path], task)[0])
    seconds = []
    while len(seconds) <= options.repeats or sum(seconds[1:]) < 1:
        start = time.perf_counter()
        analyser.analyse(image)
        seconds.append(time.perf_counter() - start)
    print(json.dumps([statistics.median(seconds[1:]), analyser.device]))


def print_row(name, way, runs, seconds=None):
    seconds = seconds or statistics.median(run.seconds for run in runs)
    print(f"| {name} | {way} | {seconds:.3g} | {max(run.peak_mb for run in runs):.0f} |", flush=True)


def main():
    options = parse_options()
    if options.warm:
        time_warm(options)
        return
    print(f"{platform.platform()}, {psutil.cpu_count()} cores, load {psutil.getloadavg()[0]:.1f} before the run\n")
    print("| Input | Way in | Seconds | Peak MB |\n|---|---|--:|--:|")
    print_row("none", "`mskcad --help`", [watch(shell("--help")) for _ in range(options.repeats)])
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        for name, task, make_input, more in workloads(options, Path(scratch)):
            if options.only not in name:
                continue
            path, model = make_input(), getattr(options, f"{task}_model")
            command = shell(
                task, path, "-o", out, "--device", options.device, *more, *(("--model", model) if model else ())
            )
            runs = []
            for _ in range(options.repeats):
                shutil.rmtree(out, ignore_errors=True)
                runs.append(watch(command))
            print_row(name, "shell, with process start, pictures and report", runs)
            if "--jobs" in more:
                print_row(name, "shell, run again with nothing changed", [watch(command)])
            else:
                run = watch([sys.executable, "-m", __spec__.name, *sys.argv[1:], "--warm", task, path])
                seconds, device = json.loads(run.printed.splitlines()[-1])
                print_row(name, f"Python, warm, in memory, on {device}", [run], seconds)


if __name__ == "__main__":
    main()
