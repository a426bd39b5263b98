"""Real training steps for every recipe and every row of every table, at full size, with their speed.

    python Testing/benchmarks/training_steps.py [--recipe tendon-paper] [--batch 2] [--steps 3]

Weights start at random, so nothing is downloaded.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from pydicom.data import get_testdata_file

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.settings import Settings
from mskcad.datasets.shoulder.simulator import example
from mskcad.errors import InputRefused
from mskcad.images.reading import read_ct
from mskcad.models.folder import load_model
from mskcad.training.classifying import ClassifierTrainer, Examples
from mskcad.training.experiments import TABLES
from mskcad.training.hardware import find_hardware
from mskcad.training.live import LiveRuntime
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import load_recipe, recipe_names
from mskcad.training.run import Origin, describe
from mskcad.training.saving import save_model
from mskcad.training.sources import Tiles

TABLES_OF = {"tendon-paper": ("segmenters", "backbones"), "spine-paper": ("segmenters", "ablations", "growth")}


def variants(name):
    """The recipe's parts, then the part that each row of its tables varies."""
    recipe = load_recipe(name)
    yield name, recipe, "segmenter"
    if recipe.classifier:
        yield name, recipe, "classifier"
    for table in TABLES_OF.get(name, ()):
        for row in TABLES[table](recipe):
            yield f"{name} {table} {row.name}", row.recipe, "classifier" if table == "backbones" else "segmenter"


def take_steps(recipe, part, batch, steps, hardware):
    """The network, its last loss, and the images it trains on in a second."""
    stage = replace(getattr(recipe, part), steps=steps, batch_size=batch or getattr(recipe, part).batch_size)
    size_yx = recipe.preprocessing.size_yx if part == "segmenter" else stage.size_yx
    labels = np.zeros((8, *size_yx), np.uint8)
    labels[:, size_yx[0] // 3 : size_yx[0] // 2, size_yx[1] // 4 : size_yx[1] // 2] = 1
    images = (np.random.default_rng(0).uniform(0, 150, labels.shape) + 100 * labels).astype(np.uint8)
    times = []

    def tick(fraction, message):
        times.append(time.perf_counter())

    if part == "segmenter":
        network = new_network(recipe.segmenter_card().network)
        history = fit(network, Tiles(images, labels), stage, hardware=hardware, progress=tick)
    else:
        card = stage.card(("a", "b"))
        trainer = ClassifierTrainer(new_network(card.network), stage, card, hardware, fit)
        network, history = trainer.train(
            Examples(images, labels, np.arange(8) % 2, np.arange(8).astype(str)), None, tick
        )
    return (
        network,
        history.loss[-1][1] if history else np.nan,
        (stage.batch_size if history else 1) / np.diff(times).min(),
    )


def saved_difference(recipe, networks):
    """The most by which a saved model's probabilities differ from its networks', after one run of its pipeline."""
    card = describe("benchmark", recipe, [], None, Origin())
    card = replace(card, classifier=recipe.classifier and recipe.classifier.card(("a", "b")))
    differences = []
    with tempfile.TemporaryDirectory() as folder:
        model = load_model(save_model(Path(folder) / "model", card, networks).folder, recipe.task)
        for part, network in networks.items():
            shape = (3, *recipe.classifier.size_yx) if part == "classifier" else (1, *recipe.preprocessing.size_yx)
            batch = np.random.default_rng(1).uniform(0, 1 if part == "classifier" else 250, (1, *shape)).astype("f")
            differences.append(np.abs(model.runtime(part, "cpu")(batch) - LiveRuntime(network)(batch)).max())
        # A few steps may not be enough to find anything.
        with contextlib.suppress(InputRefused):
            image = read_ct(get_testdata_file("CT_small.dcm")) if recipe.task == "spine" else example()[0]
            open_analyser(Settings(task=recipe.task, model=model.folder)).analyse(image)
    return max(differences)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recipe", action="append", choices=recipe_names())
    parser.add_argument("--batch", type=int, help="in place of each recipe's own")
    parser.add_argument("--steps", type=int, default=3)
    arguments = parser.parse_args()
    hardware = find_hardware()
    print(hardware)
    for name in arguments.recipe or recipe_names():
        own = {}
        for title, recipe, part in variants(name):
            network, loss, rate = take_steps(recipe, part, arguments.batch, arguments.steps, hardware)
            millions = sum(parameter.numel() for parameter in network.parameters()) / 1e6
            print(f"{title:50} {part:10} {millions:6.1f} M  loss {loss:9.4g}  {rate:7.1f} images/s", flush=True)
            if title == name:
                own[part] = network
        difference = saved_difference(load_recipe(name), own)
        print(f"{name:50} saved and loaded: probabilities differ by {difference:.1g}", flush=True)
        assert difference < 0.001


if __name__ == "__main__":
    main()
