"""Where batches come from: tiles in memory, or a simulator."""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

GPU_RESIDENT_BYTES = 2**31


@dataclass
class Batch:
    """`images` is float (N, 1, H, W) in raw units, `labels` is uint8 (N, H, W), and `classes` (N,) are diagnoses."""

    images: Tensor
    labels: Tensor
    classes: Tensor | None = None


@dataclass(frozen=True)
class Draw:
    """One process's share of a source's endless sequence of examples, from step `start` on."""

    size: int
    device: torch.device
    seed: int = 0
    start: int = 0
    rank: int = 0
    processes: int = 1

    def positions(self) -> Iterator[range]:
        """Each batch's places in that sequence. A resumed run thus sees what an unbroken one would have."""
        for step in itertools.count(self.start):
            first = (step * self.processes + self.rank) * self.size
            yield range(first, first + self.size)


class Source(Protocol):
    """Endless training batches."""

    epoch_size: int | None

    def fingerprint(self) -> str:
        """Changes with the data, so that a checkpoint is never resumed on other data."""
        ...

    def batches(self, draw: Draw) -> Iterator[Batch]:
        """Batches on `draw.device`, which the caller may alter."""
        ...


class Tiles:
    """Images and labels of one size, (n, H, W). They are shuffled by epoch, or drawn in proportion to `weights`."""

    def __init__(
        self,
        images: NDArray[Any],
        labels: NDArray[np.uint8],
        *,
        weights: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> None:
        if images.ndim != 3 or images.shape != labels.shape or not len(images):
            raise ValueError(f"Images {images.shape} and labels {labels.shape} must share a shape (n, H, W), n > 0.")
        self.images, self.labels = np.ascontiguousarray(images), np.ascontiguousarray(labels, np.uint8)
        self.weights = None if weights is None else np.asarray(weights, float) / np.sum(weights)
        self.classes = None if classes is None else np.asarray(classes, np.int64)
        self.epoch_size: int | None = len(images)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.images, self.labels, self.weights, self.classes):
            digest.update(b"" if array is None else array.data)
        return digest.hexdigest()

    def batches(self, draw: Draw) -> Iterator[Batch]:
        count = len(self.images)
        home = draw.device if self.images.nbytes + self.labels.nbytes < GPU_RESIDENT_BYTES else torch.device("cpu")
        arrays = [torch.as_tensor(a, device=home) for a in (self.images, self.labels, self.classes) if a is not None]
        epoch, order = -1, np.empty(0, int)
        for positions in draw.positions():
            chosen = []
            for position in positions:
                if position // count != epoch:
                    epoch = position // count
                    random = np.random.default_rng([draw.seed, epoch])
                    order = random.choice(count, count, replace=self.weights is not None, p=self.weights)
                chosen.append(order[position % count])
            index = torch.tensor(chosen).to(home, non_blocking=True)
            images, *rest = (array[index].to(draw.device) for array in arrays)
            yield Batch(images[:, None].float(), *rest)


Simulator = Callable[[np.random.Generator], tuple[NDArray[Any], NDArray[np.uint8]]]


class Simulated(Dataset[tuple[Tensor, Tensor]]):
    """Fresh examples from `simulate(rng) -> (image, labels)`, all of one size, made in `workers` processes.

    `simulate` must be a module-level function, or a `partial` of one. Where it is slower than training, `reuse`
    shows each example that many times on average, drawn at random from the latest `pool`.
    """

    epoch_size: int | None = None

    def __init__(self, simulate: Simulator, *, workers: int = 0, reuse: int = 1, pool: int = 4096) -> None:
        self.simulate, self.workers, self.reuse, self.pool = simulate, workers, reuse, pool

    def fingerprint(self) -> str:
        image, _ = self[0, 0]
        return hashlib.sha256(image.numpy().data).hexdigest()

    def __getitem__(self, seed_and_position: tuple[int, int]) -> tuple[Tensor, Tensor]:
        # Three numbers, so that no plain seed that a test set is drawn with gives a training image.
        image, labels = self.simulate(np.random.default_rng([*seed_and_position, 1]))
        return torch.from_numpy(np.array(image, np.float32)[None]), torch.from_numpy(np.array(labels, np.uint8))

    def batches(self, draw: Draw) -> Iterator[Batch]:
        keys = ([(draw.seed, position) for position in positions] for positions in draw.positions())
        loader = DataLoader(
            self,
            batch_sampler=keys,
            num_workers=self.workers,
            pin_memory=draw.device.type == "cuda",
            generator=torch.Generator(),
        )
        slots = max(1, self.pool // draw.size)
        recent: list[Tensor] = []
        for index, fresh in enumerate(loader):
            fresh = [each.to(draw.device, non_blocking=True) for each in fresh]
            if self.reuse == 1:
                yield Batch(*fresh)
                continue
            recent = recent or [each.new_empty(slots, *each.shape) for each in fresh]
            for kept, each in zip(recent, fresh, strict=True):
                kept[index % slots] = each
            for _ in range(self.reuse):
                chosen = torch.randint(min(index + 1, slots) * draw.size, (draw.size,), device=draw.device)
                yield Batch(*(kept.flatten(0, 1)[chosen] for kept in recent))
