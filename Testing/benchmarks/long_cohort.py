"""Runs 300 cases, a tenth of them bad: unbroken, killed three times, and on two local Dask workers.

It fails unless all three write the same bytes and memory stays flat. Run it from the checkout:
python -m Testing.benchmarks.long_cohort
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from distributed import LocalCluster
from PIL import Image

from Testing.benchmarks.inputs import write_shoulders
from Testing.benchmarks.watching import watch
from Testing.cohort.interrupting import LOOPBACK_CLUSTER, kill_once_written, shell
from Testing.cohort.outputs import contents, rows

MOST_GROWTH = 0.1


def spoil_every_tenth(folder):
    spoilers = (
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(np.random.default_rng(0).bytes(9000)),
        lambda path: Image.new("L", (640, 480)).save(path),
        lambda path: Image.effect_noise((4, 3), 50).save(path),
    )
    for index, path in enumerate(sorted(folder.iterdir())[5::10]):
        spoilers[index % len(spoilers)](path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--model", help="default: the starter")
    options = parser.parse_args()
    model = ("--model", options.model) if options.model else ()
    with tempfile.TemporaryDirectory(suffix=" Müller 腰椎") as scratch:
        images, unbroken, killed, dask = (Path(scratch, name) for name in ("images", "unbroken", "killed", "dask"))
        spoil_every_tenth(write_shoulders(images, options.cases))

        def command(out, *more):
            return shell("tendon", images, "-o", out, "--pixel-mm", 0.06, "--device", "cpu", *model, *more)

        unbroken.mkdir()
        run = watch(command(unbroken), statuses=(1,), progress=lambda: len([*unbroken.iterdir()]) / options.cases)
        statuses = Counter({row["case"]: row["status"] for row in rows(unbroken)}.values())
        print(f"Unbroken: {dict(statuses)} in {run.seconds:.1f} s; peak {run.peak_mb:.0f} MB with the report")
        fifths = [max(mb for done, mb in run.memory if fifth <= 5 * done < fifth + 1) for fifth in range(5)]
        print("Peak MB in each fifth of the cases:", *(f"{mb:.0f}" for mb in fifths))
        checks = {"Memory stays flat after the first fifth": max(fifths) < (1 + MOST_GROWTH) * fifths[0]}

        survivors = [kill_once_written(command(killed), killed, share * options.cases) for share in (0.15, 0.45, 0.8)]
        checks["No worker outlives a kill"] = not any(survivors)
        print("After three kills:", watch(command(killed, "--jobs", 2), statuses=(1,)).printed.splitlines()[-1])
        checks["The killed run wrote the same bytes"] = contents(killed) == contents(unbroken)

        with LocalCluster(**LOOPBACK_CLUSTER) as cluster:
            run = watch(command(dask, "--scheduler", cluster.scheduler_address), statuses=(1,))
        print(f"Two Dask workers: {run.seconds:.1f} s")
        checks["Dask wrote the same bytes"] = contents(dask) == contents(unbroken)
    for check, holds in checks.items():
        print(f"{check}: {'yes' if holds else 'NO'}")
    raise SystemExit(not all(checks.values()))


if __name__ == "__main__":
    main()
