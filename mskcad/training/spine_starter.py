"""Making the spine starter: a first model learns VerSe and labels the other scans, then a second learns from all."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from mskcad.datasets.spine_scans import Scan, load_scans, save_scans
from mskcad.datasets.spine_scores import bulge_score, verse_scores
from mskcad.datasets.spine_self_labels import label_with_model, mark_far_from_spine
from mskcad.datasets.spine_starter_tiles import starter_tiles
from mskcad.models.folder import CARD_FILE, Model, load_model
from mskcad.progress import Progress, portion, silent
from mskcad.spine.pipeline import SpinePipeline
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import Recipe
from mskcad.training.saving import load_network, save_model
from mskcad.training.sources import Tiles
from mskcad.training.spine_disease import paint_disease, vary_field
from mskcad.training.spine_starter_card import LICENCE_TEXT, starter_card

LEFT_OUT = {
    # The shipped model needs every VerSe patient, so its scores come from a twin that is made without these.
    "twin": ("verse008", "verse012", "KiTS-00000", "HCC_007", "HCC_009"),
    "starter": ("HCC_007",),
}
FIRST_MODEL_SHARE = 0.25


@dataclass(frozen=True)
class Build:
    """`minutes` and `tiles` are for both models together. Finished stages in `work` are not run again."""

    scans: list[Scan]
    recipe: Recipe
    work: Path
    minutes: float
    tiles: int

    def train(self, name: str, progress: Progress = silent) -> Model:
        """Make the model `name` of `LEFT_OUT`, in the work folder. Neither stage sees the patients left out."""
        scans = [scan for scan in self.scans if not scan.name.startswith(LEFT_OUT[name])]
        labelled = self.work / f"{name}-labelled.npz"
        if not labelled.exists():
            marked = [mark_far_from_spine(scan) if scan.kind == "full-field" else scan for scan in scans]
            first = self._fit(f"{name}-first", marked, FIRST_MODEL_SHARE, portion(progress, 0, FIRST_MODEL_SHARE))
            runtime = first.runtime()
            save_scans([s if s.kind == "verse" else label_with_model(s, runtime) for s in scans], labelled)
        return self._fit(name, load_scans(labelled), 1 - FIRST_MODEL_SHARE, portion(progress, FIRST_MODEL_SHARE, 1))

    def publish(self, folder: Path) -> Model:
        """Write the trained starter to `folder`, with the twin's scores in its card."""
        twin = SpinePipeline(load_model(self.work / "twin", "spine"), "cpu")
        unseen = [scan for scan in self.scans if scan.name.startswith(LEFT_OUT["twin"])]
        verse, native = ([scan for scan in unseen if scan.kind == kind] for kind in ("verse", "native"))
        on = "{}, by a twin of this model that was made without them"
        scores = (
            *verse_scores(twin, verse, on.format("rule-derived labels of " + ", ".join(scan.name for scan in verse))),
            bulge_score(twin, native, on.format(", ".join(scan.name for scan in native))),
        )
        trained = load_model(self.work / "starter", "spine")
        card = replace(starter_card(trained.card.segmenter, trained.card.training_cases), scores=scores)
        extras = {"LICENSE.txt": LICENCE_TEXT.encode()}
        return save_model(folder, card, {"segmenter": load_network(trained)}, extras=extras, overwrite=True)

    def _fit(self, name: str, scans: list[Scan], share: float, progress: Progress) -> Model:
        folder = self.work / name
        if (folder / CARD_FILE).exists():
            return load_model(folder, "spine")
        segmenter = self.recipe.segmenter_card()
        network = new_network(segmenter.network, seed=self.recipe.seed)
        fit(
            network,
            Tiles(*starter_tiles(scans, round(self.tiles * share), self.recipe.seed)),
            self.recipe.segmenter,
            minutes=self.minutes * share,
            checkpoints=self.work / f"{name}-checkpoints",
            seed=self.recipe.seed,
            alter=paint_disease,
            finish=vary_field,
            progress=progress,
        )
        card = starter_card(segmenter, tuple(sorted({each for scan in scans for each in scan.hashes})))
        return save_model(folder, card, {"segmenter": network})
