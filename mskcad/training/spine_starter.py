"""Making the spine starter: a first model learns VerSe and labels the other scans, and later ones learn from all."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from scipy import ndimage

from mskcad.datasets.spine_scans import Scan
from mskcad.datasets.spine_scores import verse_scores
from mskcad.datasets.spine_self_labels import label_with_model, mark_far_from_spine
from mskcad.datasets.spine_starter_tiles import starter_tiles
from mskcad.models.folder import CARD_FILE, Model, load_model
from mskcad.networks.base import Network
from mskcad.progress import Progress, portion, silent
from mskcad.spine.labels import BACKGROUND, BODY, CANAL, CANAL_OR_SAC, SAC
from mskcad.spine.pipeline import SpinePipeline
from mskcad.spine.prepare import AxialStack, Window
from mskcad.training.live import LiveRuntime
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import Recipe
from mskcad.training.saving import load_network, save_model
from mskcad.training.sources import Tiles
from mskcad.training.spine_starter_card import LICENCE_TEXT, starter_card
from mskcad.training.spine_variety import vary_patient, vary_scanner

# No model sees the first, so that the shipped one can be tested. No fold sees the second, which has two series.
NEVER_SEEN, SEEN_BY_NO_FOLD = "HCC_007", "KiTS-00000"
# Each round's share of the minutes.
STARTER_ROUNDS, FOLD_ROUNDS = (0.08, 0.14, 0.21, 0.4, 0.17), (0.35, 0.65)
# From this round on the network is settled, and learns at this share of the recipe's rate.
_SETTLED_ROUND, _SETTLED_RATE = 4, 0.4
_CANAL_REACH_MM = 20


@dataclass(frozen=True)
class Build:
    """`tiles` is for each round of the starter; a fold takes half. Finished rounds in `work` are not run again."""

    scans: list[Scan]
    recipe: Recipe
    work: Path
    tiles: int

    @property
    def verse(self) -> list[Scan]:
        return [scan for scan in self.scans if scan.kind == "verse"]

    def train_starter(self, minutes: float, progress: Progress = silent) -> None:
        self._chain("starter", (NEVER_SEEN,), np.multiply(STARTER_ROUNDS, minutes).tolist(), self.tiles, progress)

    def train_folds(self, minutes: float, progress: Progress = silent) -> None:
        """For each VerSe patient, `minutes` for a model that neither it nor its teacher has seen that patient."""
        for done, scan in enumerate(self.verse):
            left_out, rounds = (scan.name, NEVER_SEEN, SEEN_BY_NO_FOLD), np.multiply(FOLD_ROUNDS, minutes).tolist()
            part = portion(progress, done / len(self.verse), (done + 1) / len(self.verse))
            self._chain(f"without-{scan.name}", left_out, rounds, self.tiles // 2, part)

    def publish(self, folder: Path) -> Model:
        """Write the trained starter to `folder`, with the folds' scores in its card."""
        trained = load_model(self.work / f"starter-{len(STARTER_ROUNDS)}", "spine")
        folds = [load_model(self.work / f"without-{scan.name}-{len(FOLD_ROUNDS)}", "spine") for scan in self.verse]
        pairs = [(SpinePipeline(fold, "cpu"), scan) for fold, scan in zip(folds, self.verse, strict=True)]
        scores = verse_scores(pairs, "rule-derived labels of VerSe patients, each left out of a shorter build")
        card = replace(starter_card(trained.card.segmenter, trained.card.training_cases), scores=tuple(scores))
        extras = {"LICENSE.txt": LICENCE_TEXT.encode()}
        return save_model(folder, card, {"segmenter": load_network(trained)}, extras=extras, overwrite=True)

    def _chain(
        self, name: str, left_out: tuple[str, ...], minutes: Sequence[float], tiles: int, progress: Progress
    ) -> None:
        """Each round starts from the one before, which also labels the scans that have no labels."""
        scans, teacher = [scan for scan in self.scans if not scan.name.startswith(left_out)], None
        for index, each in enumerate(minutes):
            if not ((folder := self.work / f"{name}-{index + 1}") / CARD_FILE).exists():
                part = portion(progress, sum(minutes[:index]) / sum(minutes), sum(minutes[: index + 1]) / sum(minutes))
                self._round(folder, scans, teacher, each, tiles, index, part)
            teacher = load_model(folder, "spine")

    def _round(
        self,
        folder: Path,
        scans: list[Scan],
        teacher: Model | None,
        minutes: float,
        tiles: int,
        index: int,
        progress: Progress,
    ) -> None:
        segmenter, stage, seed = self.recipe.segmenter_card(), self.recipe.segmenter, self.recipe.seed + index
        if index >= _SETTLED_ROUND:
            stage = replace(stage, learning_rate=_SETTLED_RATE * stage.learning_rate)
        if teacher:
            network, runtime = load_network(teacher), teacher.runtime(threads=torch.get_num_threads())
            scans = [scan if scan.kind == "verse" else label_with_model(scan, runtime) for scan in scans]
        else:
            network = new_network(segmenter.network, seed=seed)
            scans = [mark_far_from_spine(scan) if scan.kind == "full-field" else scan for scan in scans]
        fit(
            network,
            Tiles(*starter_tiles(scans, tiles, seed)),
            stage,
            minutes=minutes,
            checkpoints=folder.with_name(f"{folder.name}-checkpoints"),
            seed=seed,
            alter=vary_patient,
            finish=vary_scanner,
            progress=progress,
        )
        centre_canal_area(network, [scan for scan in scans if scan.kind == "verse"], segmenter.preprocessing.size_yx)
        card = starter_card(segmenter, tuple(sorted({each for scan in scans for each in scan.hashes})))
        save_model(folder, card, {"segmenter": network})


def centre_canal_area(network: Network, scans: list[Scan], size_yx: tuple[int, int]) -> float:
    """Shift the canal's logits so that its area is right on average in the scans' closed rings. Returns the shift.

    Otherwise each round hands its bias on to the next in its labels, and the canal shrinks from round to round.
    """
    runtime, shifts = LiveRuntime(network), []
    for scan in scans:
        stack, canal = AxialStack(scan.volume()), scan.labels_zyx == CANAL_OR_SAC
        windows = [Window.around(index, ndimage.center_of_mass(canal[index]), size_yx, 1) for index in scan.rings]
        log_p = np.log(runtime(np.stack([stack.sample_slab(window) for window in windows])[:, None]) + 1e-12)
        margins = np.logaddexp(log_p[:, CANAL], log_p[:, SAC]) - np.maximum(log_p[:, BACKGROUND], log_p[:, BODY])
        # The pipeline drops false canals elsewhere in the crop, so they must not count here.
        near = np.hypot(*np.indices(size_yx) - np.reshape(size_yx, (2, 1, 1)) / 2) < _CANAL_REACH_MM
        shifts.append(-np.sort(margins[:, near], axis=None)[-canal[list(scan.rings)].sum()])
    shift = float(np.mean(shifts))
    with torch.no_grad():
        network.get_parameter("fuse.bias")[[CANAL, SAC]] += shift
    return shift
