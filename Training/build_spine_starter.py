"""Rebuild the spine starter model from a data folder.

The folder holds ct/verse19, ct/unlabelled and ct/dicom, as docs/spine-starter.md describes. A killed run goes on from
where it was, so take a new work folder after any change. The steps after `read` need only that folder, and can run on
another machine.
"""

import argparse
from pathlib import Path

from mskcad.cli.console import progress_bar
from mskcad.datasets.spine_scans import load_scans, read_scans, save_scans
from mskcad.models.folder import STARTERS
from mskcad.training.recipe import load_recipe
from mskcad.training.spine_starter import Build

STEPS = ("read", "starter", "folds", "publish")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=STARTERS / "spine", help="default: the package's starter")
    parser.add_argument("--work", type=Path, default=Path("build/spine-starter"), help="default: %(default)s")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--minutes", type=float, default=125, help="of training the starter; default: %(default)s")
    parser.add_argument("--fold-minutes", type=float, default=20, help="for each VerSe patient; default: %(default)s")
    parser.add_argument("--recipe", default="spine-starter-cpu", help="take spine-starter with a GPU")
    parser.add_argument("--tiles", type=int, default=12_000, help="110 kB of memory each; default: %(default)s")
    arguments = parser.parse_args()

    arrays = arguments.work / "scans.npz"
    if "read" in arguments.steps and not arrays.exists():
        arguments.work.mkdir(parents=True, exist_ok=True)
        save_scans(read_scans(arguments.data), arrays)
    recipe = load_recipe(arguments.recipe, "spine")
    build = Build(load_scans(arrays), recipe, arguments.work, arguments.tiles)
    if "starter" in arguments.steps:
        with progress_bar() as progress:
            build.train_starter(arguments.minutes, progress)
    if "folds" in arguments.steps:
        with progress_bar() as progress:
            build.train_folds(arguments.fold_minutes, progress)
    if "publish" in arguments.steps:
        for score in build.publish(arguments.output).card.scores:
            print(f"{score.metric}: {score.value} (n = {score.n} {score.unit})")


if __name__ == "__main__":
    main()
