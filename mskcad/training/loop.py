"""The one training loop."""

import hashlib
import math
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from mskcad.errors import InputRefused, MskcadError
from mskcad.models.card import NetworkCard
from mskcad.networks.base import Network
from mskcad.networks.catalog import build_network
from mskcad.progress import Progress, silent
from mskcad.training.augmentation import augment
from mskcad.training.checkpoint import Checkpoint, History, plain_tensors
from mskcad.training.depthwise import fast_depthwise, wide_depthwise_layers
from mskcad.training.hardware import Hardware, find_hardware
from mskcad.training.losses import LOSSES, cross_entropy
from mskcad.training.muon import Muon
from mskcad.training.recipe import Stage
from mskcad.training.sources import Batch, Draw, Source

Hook = Callable[[Batch], Batch]

CURVE_POINTS = 100
HELD_OUT_POINTS = 10
SECONDS_BETWEEN_CHECKPOINTS = 60


def new_network(card: NetworkCard, *, imagenet: bool = False, seed: int = 0) -> Network:
    """A network to train. The same seed gives the same weights, which is how a run finds its checkpoint."""
    torch.manual_seed(seed)
    try:
        network = build_network(card.name, card.settings)
    except (ValueError, RuntimeError) as error:  # timm reports an unknown name as a RuntimeError.
        raise InputRefused(str(error)) from error
    if imagenet:
        network.load_imagenet()
    return network


class Objective(nn.Module):
    """A batch's loss. It is a module so that DDP sees the auxiliary outputs too."""

    def __init__(self, network: Network, stage: Stage, hardware: Hardware) -> None:
        super().__init__()
        self.network, self.stage, self.hardware = network, stage, hardware

    def forward(self, batch: Batch) -> Tensor:
        with self.hardware.autocast():
            logits, *auxiliary = self.network.training_logits(batch.images)
        truth = batch.labels if batch.classes is None else batch.classes
        loss = LOSSES[self.stage.loss](logits.float(), truth)
        for each in auxiliary if self.stage.auxiliary_weight else ():
            loss = loss + self.stage.auxiliary_weight * cross_entropy(each.float(), truth)
        return loss


def fit(
    network: Network,
    source: Source,
    stage: Stage,
    *,
    minutes: float | None = None,
    hardware: Hardware | None = None,
    checkpoints: Path | None = None,
    seed: int = 0,
    alter: Hook = lambda batch: batch,
    finish: Hook = lambda batch: batch,
    held_out: Source | None = None,
    progress: Progress = silent,
) -> History:
    """Train `network` in place, and leave it on the training device, ready to predict.

    Each batch passes `alter`, the stage's augmentation, then `finish`; torch's generator is seeded for each step. The
    learning rate follows steps or time, whichever runs out first, so a slow machine still ends on a settled network.
    With a `checkpoints` folder, the same call goes on from where it was killed. `held_out` only gives a loss curve.
    """
    started = time.monotonic()
    hardware = hardware or find_hardware()
    size = math.ceil(stage.batch_size / hardware.processes)
    steps = _step_limit(stage, source, size * hardware.processes, minutes)
    path = checkpoints / f"{_fingerprint(network, source, stage, seed)}.safetensors" if checkpoints else None

    network.to(hardware.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = _optimiser(network, stage, hardware)
    # Older GPUs lack bfloat16, and need their gradients scaled. torch 2.2 has the scaler only under `cuda`.
    scaled = hardware.precision == torch.float16
    scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)(enabled=scaled)
    live = {name: each for name, each in network.state_dict().items() if stage.average and each.is_floating_point()}
    average = {name: each.clone() for name, each in live.items()}
    checkpoint = Checkpoint(path, network, average, optimiser, hardware)
    history = checkpoint.restore()
    objective = Objective(network, stage, hardware)
    parallel = DistributedDataParallel(objective) if hardware.processes > 1 else objective

    done_before, seconds_before, saved = history.done, history.seconds, started
    losses: list[Tensor] = []
    layers = wide_depthwise_layers(network)
    batches = source.batches(Draw(size, hardware.device, seed, history.steps, hardware.rank, hardware.processes))
    while history.done < 1:
        torch.manual_seed(hash((seed, history.steps, hardware.rank)))
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * _schedule(stage, history.done)
        with fast_depthwise(layers):
            loss = parallel(finish(augment(alter(next(batches)), stage.augmentation)))
        scaler.scale(loss).backward()
        if stage.clip_norm:
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(network.parameters(), stage.clip_norm, foreach=True)
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        losses.append(loss.detach())
        history.steps += 1
        if average:
            # Early on the average forgets faster, or a short run would keep its random start.
            share = max(1 - stage.average, 9 / (9 + history.steps))
            torch._foreach_lerp_(list(average.values()), list(live.values()), share)

        now, before = time.monotonic(), history.done
        by_time = 0 if minutes is None else done_before + (now - started) / max(60 * minutes, 1e-9)
        history.done = hardware.agree(min(1, max(history.steps / steps, by_time)))
        history.seconds = seconds_before + now - started
        # Reading a loss makes the CPU wait for the GPU, so it is done seldom.
        if int(before * CURVE_POINTS) < int(history.done * CURVE_POINTS) or not history.loss:
            history.loss.append((history.steps, _finite_mean(losses, history.steps)))
            losses.clear()
        if held_out and int(before * HELD_OUT_POINTS) < int(history.done * HELD_OUT_POINTS):
            history.held_out_loss.append((history.steps, _held_out_loss(objective, held_out, size, finish)))
        if history.done == 1 or now - saved > SECONDS_BETWEEN_CHECKPOINTS:
            checkpoint.save(history)
            saved = now
        progress(history.done, f"step {history.steps}, loss {history.loss[-1][1]:.4g}")

    network.load_state_dict(average, strict=False)
    network.eval()
    # Batch statistics differ between processes, which must all draw the same conclusions from the network.
    for buffer in network.buffers() if hardware.processes > 1 else ():
        torch.distributed.broadcast(buffer, 0)
    return history


def _step_limit(stage: Stage, source: Source, batch_size: int, minutes: float | None) -> float:
    limits = [stage.steps] if stage.steps else []
    if stage.epochs and source.epoch_size:
        limits.append(math.ceil(stage.epochs * source.epoch_size / batch_size))
    if not limits and minutes is None:
        raise InputRefused("Training would never end: give the recipe `steps` or `epochs`, or give minutes.")
    return min(limits, default=math.inf)


def _fingerprint(network: Network, source: Source, stage: Stage, seed: int) -> str:
    digest = hashlib.sha256(msgspec.json.encode([stage, seed, source.fingerprint()]))
    for tensor in plain_tensors(network.state_dict()).values():
        digest.update(tensor.numpy().data)
    return digest.hexdigest()[:24]


def _optimiser(network: Network, stage: Stage, hardware: Hardware) -> torch.optim.Optimizer:
    encoder = dict.fromkeys(network.encoder_parameters())
    groups = [
        {"params": [each for each in network.parameters() if each not in encoder], "peak": stage.learning_rate},
        {"params": list(encoder), "peak": stage.encoder_learning_rate or stage.learning_rate},
    ]
    if stage.optimiser == "sgd":
        return torch.optim.SGD(groups, stage.learning_rate, stage.momentum, weight_decay=stage.weight_decay)
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}[stage.optimiser]
    fused = hardware.device.type == "cuda" or torch.__version__ >= "2.4"
    # The gradient scaler leaves it to a fused optimiser to skip an overflow, which Muon's own steps would not do.
    fused &= kind is not Muon or hardware.precision != torch.float16
    return kind(groups, stage.learning_rate, (stage.momentum, 0.999), weight_decay=stage.weight_decay, fused=fused)


def _schedule(stage: Stage, done: float) -> float:
    rising = 0.05 + done / stage.warm_up if stage.warm_up else 1
    return min(1, rising, (1 - done) / stage.decay if stage.decay else 1)


def _finite_mean(losses: list[Tensor], step: int) -> float:
    mean = torch.stack(losses).mean().item()
    if not math.isfinite(mean):
        raise MskcadError(f"Training diverged by step {step}: the loss is {mean}. Lower the recipe's learning rate.")
    return mean


@torch.no_grad()
def _held_out_loss(objective: Objective, source: Source, size: int, finish: Hook) -> float:
    """On the same few batches each time."""
    batches = source.batches(Draw(size, objective.hardware.device))
    objective.eval()
    losses = [objective(finish(next(batches))) for _ in range(min(4, math.ceil((source.epoch_size or 99) / size)))]
    objective.train()
    return torch.stack(losses).mean().item()
