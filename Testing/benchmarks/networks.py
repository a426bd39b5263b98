"""The paper-size networks against plain eager PyTorch, and the share of training that goes on getting data.

Run it from the checkout: python -m Testing.benchmarks.networks [--device cuda]

Weights are random, which does not change the time. It needs none of the image readers.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace

from mskcad.lanes import in_lanes
from mskcad.models.card import ModelCard
from mskcad.training.hardware import find_hardware
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import load_recipe
from mskcad.training.saving import save_model
from mskcad.training.sources import Tiles
from mskcad.training.spine_disease import paint_disease


def images_per_second(predict, batch, lanes=1, seconds=4):
    """From arrays in memory to probabilities in memory, once warm."""
    list(in_lanes(predict, [batch] * 2 * lanes, lanes))
    started = time.perf_counter()
    batches = iter(lambda: time.perf_counter() - started < seconds, False)
    count = sum(map(len, in_lanes(lambda _: predict(batch), batches, lanes)))
    return count / (time.perf_counter() - started)


def prediction(name, device):
    recipe = load_recipe(name)
    card = ModelCard(
        name=name, task=recipe.task, segmenter=recipe.segmenter_card(), trained_on="", labelled_by="", licence=""
    )
    network, size_yx = new_network(card.segmenter.network).eval(), recipe.preprocessing.size_yx
    with tempfile.TemporaryDirectory() as folder:
        runtime = save_model(Path(folder, "model"), card, {"segmenter": network}).runtime(device=device)
    shape = (max(runtime.batch_pixels // int(np.prod(size_yx)), 1), 1, *size_yx)
    batch = np.random.default_rng(0).uniform(0, 250, shape).astype(np.float32)
    network.to(device)

    @torch.inference_mode()
    def eager(images):
        return network(torch.as_tensor(images, device=device)).sigmoid().cpu().numpy()

    plain, ours = images_per_second(eager, batch), images_per_second(runtime, batch, runtime.lanes)
    print(f"{name}, {size_yx}: eager {plain:.3g} images/s, ours {ours:.3g} on {runtime.device}: {ours / plain:.2f}x")


def waiting(name, device, steps):
    """The wait runs from the end of one step until the next has its batch, with all its augmentation."""
    recipe, hardware, ends, readies = load_recipe(name), find_hardware(device), [], []
    labels = np.zeros(
        (64, *np.add(recipe.preprocessing.size_yx, 32 * (recipe.preprocessing.field == "spine"))), np.uint8
    )
    labels[:, 60:80, 60:80] = 2 if recipe.task == "spine" else 1
    images = np.random.default_rng(0).integers(0, 250, labels.shape, np.int16)

    def stamp(times, batch=None):
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter())
        return batch

    fit(
        new_network(recipe.segmenter_card().network),
        Tiles(images, labels),
        replace(recipe.segmenter, steps=steps),
        hardware=hardware,
        alter=paint_disease if recipe.paint_disease else lambda batch: batch,
        finish=lambda batch: stamp(readies, batch),
        progress=lambda *_: stamp(ends),
    )
    share = np.sum(np.subtract(readies[2:], ends[1:-1])) / (ends[-1] - ends[1])
    print(f"{name}: {share:.1%} of {(ends[-1] - ends[1]) / (steps - 2):.3f} s a step goes on data, on {hardware}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    device = parser.parse_args().device
    for name in ("spine-paper", "tendon-paper"):
        prediction(name, device)
    for name, steps in (("spine-default", 40), ("tendon-compact", 10), ("tendon-default", 6)):
        waiting(name, device, steps * (5 if device == "cuda" else 1))


if __name__ == "__main__":
    main()
