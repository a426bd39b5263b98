"""Training the classifier, and calibrating it on patients that it did not learn from."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize
from sklearn.linear_model import LogisticRegression

from mskcad.datasets.folds import assign_folds
from mskcad.errors import InputRefused
from mskcad.models.card import Calibration, ClassifierCard
from mskcad.networks.classifier import Classifier
from mskcad.progress import Progress, portion
from mskcad.tendon.classify import calibrated, evidence, mirrored_inputs
from mskcad.tendon.position_maps import classifier_input
from mskcad.training.checkpoint import History
from mskcad.training.hardware import Hardware
from mskcad.training.live import LiveRuntime
from mskcad.training.recipe import ClassifierStage
from mskcad.training.sources import Batch, Tiles

Evidence = NDArray[np.float64]


@dataclass(frozen=True)
class Examples:
    """Square views (n, H, W) with their masks, class numbers and patients."""

    images: NDArray[np.uint8]
    masks: NDArray[np.uint8]
    classes: NDArray[np.int64]
    patients: NDArray[np.str_]

    def where(self, chosen: NDArray[np.bool_]) -> "Examples":
        return Examples(self.images[chosen], self.masks[chosen], self.classes[chosen], self.patients[chosen])


def fit_calibration(log_probabilities: Evidence, classes: NDArray[np.int64]) -> Calibration:
    """Platt scaling for any number of classes. The scale stays positive, so that the ranking is never reversed."""
    count, kinds = log_probabilities.shape
    # Platt's softened targets keep a few well-separated cases from giving certainty.
    doubt = 1 / (np.bincount(classes, minlength=kinds)[classes] + 2)
    targets = np.tile(doubt[:, None] / (kinds - 1), kinds)
    targets[np.arange(count), classes] = 1 - doubt

    def calibration(values: NDArray[np.float64]) -> Calibration:
        return Calibration(scale=float(values[0]), shifts=(0.0, *values[1:].tolist()))

    def cost(values: NDArray[np.float64]) -> float:
        return float(-(targets * np.log(calibrated(log_probabilities, calibration(values)) + 1e-300)).sum())

    return calibration(optimize.minimize(cost, np.zeros(kinds), bounds=[(0, 10)] + [(None, None)] * (kinds - 1)).x)


class ClassifierTrainer:
    """Trains copies of `start`. `fit` is the training loop, with the hardware and checkpoints already bound."""

    def __init__(
        self,
        start: Classifier,
        stage: ClassifierStage,
        card: ClassifierCard,
        hardware: Hardware,
        fit: Callable[..., History],
    ) -> None:
        self._start = start.to(hardware.device).eval()
        self._stage, self._card, self._hardware, self._fit = stage, card, hardware, fit
        self._features: dict[bytes, NDArray[np.float32]] = {}

    def prepare(self, examples: Examples, progress: Progress) -> None:
        """Do beforehand what `train` would do only once."""
        if self._stage.probe:
            self._frozen_features(examples, progress)

    def train(self, examples: Examples, minutes: float | None, progress: Progress) -> tuple[Classifier, History | None]:
        """A network that has learnt from all the examples. A probe has no loss curve."""
        for index, name in enumerate(self._card.classes):
            if index not in examples.classes:
                raise InputRefused(
                    f"One fold has no {name!r} patient left to learn from. Use other folds or more cases."
                )
        network = copy.deepcopy(self._start)
        if self._stage.probe:
            self._fit_probe(network, examples, self._stage.probe, progress)
            return network, None
        tiles = Tiles(examples.images, examples.masks, classes=examples.classes)
        return network, self._fit(network, tiles, self._stage, minutes=minutes, finish=self._inputs, progress=progress)

    def calibrate(self, examples: Examples, minutes: float | None, progress: Progress) -> Calibration:
        """A calibration from inner folds of the examples."""
        count = min(self._stage.inner_folds, len(set(examples.patients)))
        folds = assign_folds(examples.patients.tolist(), count, classes=examples.classes.tolist())
        unseen = np.empty((len(folds), len(self._card.classes)))
        for fold in range(count):
            step = portion(progress, fold / count, (fold + 1) / count)
            network, _ = self.train(examples.where(folds != fold), minutes and minutes / count, step)
            unseen[folds == fold] = self._evidence(network, examples.where(folds == fold), step)
        return fit_calibration(unseen, examples.classes)

    def _inputs(self, batch: Batch) -> Batch:
        """The maps are made after augmentation, so that they belong to the mask that the network is shown."""
        pairs = zip(batch.images[:, 0].cpu().numpy(), batch.labels.cpu().numpy(), strict=True)
        channels = np.stack([classifier_input(image, mask, self._card.inputs) for image, mask in pairs])
        return replace(batch, images=torch.as_tensor(channels, device=batch.images.device))

    def _evidence(self, network: Classifier, examples: Examples, progress: Progress) -> Evidence:
        if self._stage.probe:
            with torch.no_grad():
                features = torch.as_tensor(self._frozen_features(examples, progress), device=self._hardware.device)
                return np.asarray(network.decision(features).log_softmax(1).cpu(), float)
        runtime = LiveRuntime(network)
        views = zip(examples.images, examples.masks, strict=True)
        return np.stack([evidence(runtime, self._card, image, mask) for image, mask in views])

    @torch.no_grad()
    def _frozen_features(self, examples: Examples, progress: Progress) -> NDArray[np.float32]:
        """They owe nothing to any label, so all folds can share them."""
        rows: list[NDArray[np.float32]] = []
        with self._hardware.autocast():
            for image, mask in zip(examples.images, examples.masks, strict=True):
                key = hashlib.sha256(image.tobytes() + mask.tobytes()).digest()
                if key not in self._features:
                    progress(len(rows) / len(examples.images), "features")
                    both = torch.as_tensor(mirrored_inputs(image, mask, self._card), device=self._hardware.device)
                    self._features[key] = self._start.features(both).float().mean(0).cpu().numpy()
                rows.append(self._features[key])
        return np.stack(rows)

    def _fit_probe(self, network: Classifier, examples: Examples, inverse_penalty: float, progress: Progress) -> None:
        features = self._frozen_features(examples, progress).astype(float)
        mean, spread = features.mean(0), features.std(0)
        # The floor keeps a feature that hardly varies from magnifying rounding errors.
        spread = (spread + 0.01 * spread.mean() + 1e-6) * np.sqrt(len(spread))
        fitted = LogisticRegression(C=inverse_penalty, max_iter=1000).fit((features - mean) / spread, examples.classes)
        weights = fitted.coef_ / spread
        bias = fitted.intercept_ - weights @ mean
        if len(weights) == 1:
            weights, bias = np.vstack([0 * weights, weights]), np.r_[0, bias]
        network.decision.load_state_dict({"weight": torch.as_tensor(weights), "bias": torch.as_tensor(bias)})
