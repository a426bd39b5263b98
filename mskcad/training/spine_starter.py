"""Making the spine starter: a first model learns VerSe and labels the other scans, and later ones learn from all."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from mskcad.datasets.spine_scans import Scan, load_scans, save_scans
from mskcad.datasets.spine_scores import bulge_score, verse_scores
from mskcad.datasets.spine_self_labels import label_with_model, mark_far_from_spine
from mskcad.datasets.spine_starter_tiles import starter_tiles
from mskcad.models.folder import CARD_FILE, Model, load_model
from mskcad.progress import Progress, silent
from mskcad.spine.pipeline import SpinePipeline
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import Recipe
from mskcad.training.saving import load_network, save_model
from mskcad.training.sources import Tiles
from mskcad.training.spine_disease import paint_disease, vary_field
from mskcad.training.spine_starter_card import LICENCE_TEXT, starter_card

# The shipped model needs every VerSe patient, so its scores come from its forerunner, which has not yet seen these.
UNSEEN_UNTIL_SCORED = ("verse008", "verse012", "KiTS-00000", "HCC_007", "HCC_009")


@dataclass(frozen=True)
class Round:
    """One model of the chain. It starts from the one before, which also labels the scans that have no labels."""

    left_out: tuple[str, ...]
    share_of_time: float


ROUNDS = {
    "first": Round(UNSEEN_UNTIL_SCORED, 0.2),
    "scored": Round(UNSEEN_UNTIL_SCORED, 0.45),
    "starter": Round(("HCC_007",), 0.35),
}


@dataclass(frozen=True)
class Build:
    """`minutes` is for all rounds together, and `tiles` for each. Finished rounds in `work` are not run again."""

    scans: list[Scan]
    recipe: Recipe
    work: Path
    minutes: float
    tiles: int

    def train(self, name: str, progress: Progress = silent) -> Model:
        """Make the model `name` of `ROUNDS`, in the work folder. The round before it must be done."""
        folder = self.work / name
        if (folder / CARD_FILE).exists():
            return load_model(folder, "spine")
        scans = [scan for scan in self.scans if not scan.name.startswith(ROUNDS[name].left_out)]
        segmenter = self.recipe.segmenter_card()
        if forerunner := {later: earlier for earlier, later in pairwise(ROUNDS)}.get(name):
            teacher = load_model(self.work / forerunner, "spine")
            network, runtime = load_network(teacher), teacher.runtime()
            labelled = self.work / f"{name}-labelled.npz"
            if not labelled.exists():
                save_scans([s if s.kind == "verse" else label_with_model(s, runtime) for s in scans], labelled)
            scans = load_scans(labelled)
        else:
            network = new_network(segmenter.network, seed=self.recipe.seed)
            scans = [mark_far_from_spine(scan) if scan.kind == "full-field" else scan for scan in scans]
        seed = self.recipe.seed + list(ROUNDS).index(name)
        fit(
            network,
            Tiles(*starter_tiles(scans, self.tiles, seed)),
            self.recipe.segmenter,
            minutes=self.minutes * ROUNDS[name].share_of_time,
            checkpoints=self.work / f"{name}-checkpoints",
            seed=seed,
            alter=paint_disease,
            finish=vary_field,
            progress=progress,
        )
        card = starter_card(segmenter, tuple(sorted({each for scan in scans for each in scan.hashes})))
        return save_model(folder, card, {"segmenter": network})

    def publish(self, folder: Path) -> Model:
        """Write the trained starter to `folder`, with its forerunner's scores in its card."""
        scored = SpinePipeline(load_model(self.work / "scored", "spine"), "cpu")
        unseen = [scan for scan in self.scans if scan.name.startswith(UNSEEN_UNTIL_SCORED)]
        verse, native = ([scan for scan in unseen if scan.kind == kind] for kind in ("verse", "native"))
        on = "{}, scored before the last round of training, the first to see any of them"
        scores = (
            *verse_scores(scored, verse, on.format("rule-derived labels of " + ", ".join(scan.name for scan in verse))),
            bulge_score(scored, native, on.format(", ".join(scan.name for scan in native))),
        )
        trained = load_model(self.work / "starter", "spine")
        card = replace(starter_card(trained.card.segmenter, trained.card.training_cases), scores=scores)
        extras = {"LICENSE.txt": LICENCE_TEXT.encode()}
        return save_model(folder, card, {"segmenter": load_network(trained)}, extras=extras, overwrite=True)
