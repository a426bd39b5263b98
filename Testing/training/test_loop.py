import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from training.made_cases import blob, blob_arrays, tiny_recipe

from mskcad.errors import Cancelled, InputRefused, ModelError, MskcadError
from mskcad.training import budget, loop
from mskcad.training.hardware import Hardware
from mskcad.training.live import LiveRuntime
from mskcad.training.loop import fit, new_network
from mskcad.training.sources import Draw, Simulated, Tiles

CPU = Hardware(torch.device("cpu"), torch.float32)


def trained(recipe, source=None, **options):
    network = new_network(recipe.segmenter_card().network)
    return network, fit(network, source or Tiles(*blob_arrays()), recipe.segmenter, **{"hardware": CPU} | options)


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.state_dict().values(), other.state_dict().values(), strict=True))


def stop_half_way(fraction, message):
    if fraction >= 0.5:
        raise Cancelled


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_a_network_learns_from_a_simulator(precision):
    source = Simulated(lambda rng: blob(rng, size_yx=(32, 32)), reuse=2)
    network, history = trained(tiny_recipe(steps=40, average=0.8), source, hardware=Hardware(CPU.device, precision))
    images, masks = blob_arrays(seed=5)
    assert history.steps == 40 and history.loss[-1][1] < history.loss[0][1] / 2
    assert np.mean((LiveRuntime(network)(images[:, None].astype(np.float32))[:, 0] > 0.5) == masks) > 0.95


@pytest.mark.parametrize("optimiser", ["adamw", "muon", "sgd"])
def test_a_stopped_run_resumes_to_the_very_weights_of_an_unbroken_one(optimiser, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    recipe = tiny_recipe(steps=6, average=0.9, optimiser=optimiser, augmentation={"noise": [0, 9]})
    unbroken, _ = trained(recipe)
    with pytest.raises(Cancelled):
        trained(recipe, checkpoints=tmp_path, progress=stop_half_way)
    fractions = []

    resumed, _ = trained(recipe, checkpoints=tmp_path, progress=lambda fraction, _: fractions.append(fraction))

    assert len(fractions) == 3 and same_weights(resumed, unbroken)
    finished, _ = trained(recipe, checkpoints=tmp_path, progress=stop_half_way)
    assert same_weights(finished, unbroken)


def test_a_checkpoint_serves_only_its_own_data_and_is_refused_when_damaged(tmp_path):
    recipe = tiny_recipe(steps=1)
    first, _ = trained(recipe, checkpoints=tmp_path)
    (checkpoint,) = tmp_path.iterdir()
    other, _ = trained(recipe, Tiles(*blob_arrays(seed=1)), checkpoints=tmp_path)
    assert not same_weights(first, other)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(ModelError, match=f"{checkpoint.name} is damaged"):
        trained(recipe, checkpoints=tmp_path)


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the test moves."""
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(budget, "time", clock)
    return clock


def test_the_time_allowed_ends_a_run(clock):
    def slow(batch):
        clock.now += 15
        return batch

    assert trained(tiny_recipe(steps=1000), minutes=1, alter=slow)[1].steps == 4


@pytest.mark.parametrize("overheads", [[10] * 6, [150, 20, 20, 20, 20, 20], [20, 40, 60, 80, 100, 100]])
def test_the_budget_is_used_and_kept_however_long_scoring_takes(clock, overheads):
    plan = budget.Budget(40, [1, 1, 1, 1, 1, 0.4], started=0)
    for overhead in overheads:
        seconds = 60 * plan.next_round()
        plan.count_training(seconds)
        clock.now += seconds + overhead
    assert 37 * 60 < clock.now < 39.5 * 60


def test_a_run_needs_an_end_and_says_when_it_diverges():
    with pytest.raises(InputRefused, match="never end"):
        trained(tiny_recipe())
    images, masks = blob_arrays()
    with pytest.raises(MskcadError, match="diverged"):
        trained(tiny_recipe(steps=2), Tiles(images * np.float32("nan"), masks))


def test_the_encoder_has_a_learning_rate_of_its_own():
    recipe = tiny_recipe(steps=1, optimiser="adam", learning_rate=0.003, encoder_learning_rate=0.001, warm_up=0)
    start, (end, _) = new_network(recipe.segmenter_card().network), trained(recipe)
    # Adam's first step is its learning rate.
    for name, rate in (("branches.upper.features.conv0.weight", 0.001), ("branches.upper.head.weight", 0.003)):
        assert (end.get_parameter(name) - start.get_parameter(name)).abs().max().item() == pytest.approx(rate, rel=0.01)


def numbers_drawn(tiles, draw, steps):
    batches = tiles.batches(draw)
    return torch.cat([next(batches).images.flatten() for _ in range(steps)]).int().tolist()


def test_processes_share_each_epoch_and_weights_set_the_odds():
    images = np.arange(12, dtype=np.uint8).reshape(12, 1, 1)
    shares = [numbers_drawn(Tiles(images, images), Draw(3, CPU.device, rank=r, processes=2), 2) for r in (0, 1)]
    assert sorted(shares[0] + shares[1]) == list(range(12))
    drawn = numbers_drawn(Tiles(images, images, weights=[3, 1] + [0] * 10), Draw(100, CPU.device), 10)
    assert np.bincount(drawn) / 1000 == pytest.approx([0.75, 0.25], abs=0.05)


TWO_PROCESSES = """
import sys, safetensors.torch
from mskcad.training.checkpoint import plain_tensors
from mskcad.training.hardware import find_hardware
from mskcad.training.loop import fit, new_network
from mskcad.training.sources import Tiles
from pathlib import Path
from training.made_cases import blob_arrays, tiny_recipe

hardware, recipe, folder = find_hardware("cpu"), tiny_recipe(steps=20), Path(sys.argv[1])
assert hardware.processes == 2
for attempt in ("trained", "resumed"):
    network = new_network(recipe.segmenter_card().network)
    # Each process has a disk of its own, as on two machines.
    checkpoints = folder / str(hardware.rank)
    tiles = Tiles(*blob_arrays())
    history = fit(network, tiles, recipe.segmenter, minutes=9, hardware=hardware, checkpoints=checkpoints)
    assert history.loss[-1][1] < history.loss[0][1] / 2
    weights = plain_tensors(network.state_dict())
    safetensors.torch.save_file(weights, folder / f"{attempt}-{hardware.rank}.safetensors")
"""


def test_two_cpu_processes_train_one_network_under_torchrun(tmp_path):
    (tmp_path / "script.py").write_text(TWO_PROCESSES)
    paths = os.pathsep.join(str(folder) for folder in Path(__file__).parents[1:3])
    command = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run(
        [sys.executable, *command, tmp_path / "script.py", tmp_path], env=os.environ | {"PYTHONPATH": paths}, check=True
    )
    first, *others = map(safetensors.torch.load_file, tmp_path.glob("*.safetensors"))
    assert len(others) == 3 and not (tmp_path / "1").exists()
    assert all(torch.equal(first[name], other[name]) for other in others for name in first)
