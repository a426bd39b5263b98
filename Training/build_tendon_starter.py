"""Rebuild the tendon starter model from simulated shoulders and a folder of real scans of other body parts.

    python Training/build_tendon_starter.py DATA -o MODEL [--minutes N]

DATA holds ultrasound/breast/images, ultrasound/nerve/images and ultrasound/muscle. To train on a machine without the
image readers, run the steps apart: `DATA --step cache -o scans.npz`, `scans.npz --step train -o MODEL`, and
`DATA --step score -o MODEL`.
"""

import argparse
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from mskcad.cli.console import progress_bar
from mskcad.datasets.shoulder.examples import outline_example, view_example
from mskcad.datasets.shoulder.real_scans import RealScans, load_scans, read_scans
from mskcad.datasets.shoulder.simulator import Simulator
from mskcad.files import atomic_path
from mskcad.models.card import ModelCard, NetworkCard, ViewCheckCard
from mskcad.models.folder import CARD_FILE, load_model
from mskcad.training.hardware import find_hardware
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import Recipe, load_recipe
from mskcad.training.saving import check_destination, save_model
from mskcad.training.sources import Batch, Simulated

VIEW_CHECK = NetworkCard(name="view-check")
VIEW_CHECK_SHARE_OF_TIME = 0.1
GPU_BATCH_SIZE = 96

CREDITS = (
    "BrEaST: Pawłowska et al., doi:10.1038/s41597-024-02984-z and doi:10.7937/9WKK-Q141 (CC BY 4.0)",
    "Nerve scans: Timm Kandaouroff, usgra-seg, 2025 (CC BY 4.0)",
    "Muscle scans: Cronin, Finni and Seynnes, arXiv 2009.04790 (Apache-2.0)",
)
KNOWN_FAILURES = (
    "It has never seen a real shoulder, in training or in testing. Check every outline.",
    "In the short axis it outlines the whole cuff, without telling supraspinatus from infraspinatus.",
    "Tears lie inside the outline, so the thickness at a tear includes its fluid.",
    "Where the bursa is faint and the deltoid as bright as the tendon, the upper edge is a guess.",
    "Any soft tissue on a convex bone, such as a rib or the subscapularis, may pass as a shoulder.",
)
LICENCE = "\n".join(
    [
        "These weights are licensed under CC BY 4.0: https://creativecommons.org/licenses/by/4.0/",
        "Credit:",
        *CREDITS,
        "",
    ]
)


def with_classes(batch: Batch) -> Batch:
    """An image is a shoulder if it has a tendon."""
    return replace(batch, classes=batch.labels.flatten(1).amax(1))


def train(scans: RealScans, folder: Path, recipe: Recipe, minutes: float, workers: int, work: Path) -> None:
    """Train both networks on the training scans' texture, and write a model whose card has no scores yet."""
    check_destination(folder)
    hardware = find_hardware()
    on_gpu = hardware.device.type == "cuda"
    textures = scans.images_to("train")
    simulator = Simulator(recipe.preprocessing.size_yx, textures)
    stage = msgspec.structs.replace(recipe.segmenter, batch_size=GPU_BATCH_SIZE) if on_gpu else recipe.segmenter
    view_stage = msgspec.structs.replace(stage, network=VIEW_CHECK, loss="ce", batch_size=max(stage.batch_size, 32))
    segmenter, view_check = new_network(recipe.segmenter_card().network), new_network(VIEW_CHECK)

    # A GPU outruns the simulator, and the small network does so even on a CPU: their images are shown repeatedly.
    outlines = Simulated(partial(outline_example, simulator), workers=workers, reuse=3 if on_gpu else 1, pool=16384)
    views = Simulated(partial(view_example, simulator), workers=workers, reuse=8, pool=16384 if on_gpu else 4096)
    view_minutes = VIEW_CHECK_SHARE_OF_TIME * minutes
    run = partial(fit, hardware=hardware, checkpoints=work)
    with progress_bar() as progress:
        history = run(segmenter, outlines, stage, minutes=minutes - view_minutes, progress=progress)
    with progress_bar() as progress:
        view_history = run(view_check, views, view_stage, minutes=view_minutes, alter=with_classes, progress=progress)
    for name, each in (("Segmenter", history), ("Shoulder check", view_history)):
        print(f"{name}: {each.steps} steps in {each.seconds:.0f} s on {hardware}; last loss {each.loss[-1][1]:.4f}")

    minutes = round((history.seconds + view_history.seconds) / 60)
    card = ModelCard(
        name="tendon-starter",
        task="tendon",
        segmenter=recipe.segmenter_card(),
        view_check=ViewCheckCard(network=VIEW_CHECK, threshold=0.5),
        trained_on=(
            f"About {history.steps * stage.batch_size // outlines.reuse} simulated shoulders, textured in part from "
            f"{len(textures)} real breast, nerve and muscle scans; {minutes:g} minutes on {hardware}"
        ),
        labelled_by="The simulator. No real shoulder was used.",
        licence="CC-BY-4.0",
        starter=True,
        caveat="The starter model learned from simulated shoulders only: check its outline.",
        credits=CREDITS,
        known_failures=KNOWN_FAILURES,
    )
    networks = {"segmenter": segmenter, "view_check": view_check}
    save_model(folder, card, networks, extras={"LICENSE": LICENCE.encode()}, overwrite=True)  # type: ignore[arg-type]


def score(data: Path, scans: RealScans, folder: Path) -> None:
    """Set the shoulder check's threshold on the tuning scans, then write the test scores into the card."""
    from mskcad.datasets.shoulder.validation import starter_scores, with_tuned_threshold

    model = with_tuned_threshold(load_model(folder, "tendon"), scans)
    with progress_bar() as progress:
        card = msgspec.structs.replace(model.card, scores=starter_scores(model, data, scans, progress))
    with atomic_path(folder / CARD_FILE) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(card)) + b"\n")
    for each in card.scores:
        print(f"{each.value:.3f}  {each.metric}, on {each.n} {each.unit}: {each.on}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the data folder, or for `--step train` the file that `cache` wrote")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the model folder, or the cache file")
    parser.add_argument("--step", choices=["cache", "train", "score"], help="run only this step")
    parser.add_argument("--minutes", type=float, help="training time (default: the recipe's)")
    parser.add_argument("--workers", type=int, default=min((os.cpu_count() or 1) // 2, 12), help="simulator processes")
    parser.add_argument("--work", type=Path, default=Path("build/tendon-starter"), help="where a killed run resumes")
    arguments = parser.parse_args()

    recipe = load_recipe("tendon-starter")
    cached = arguments.data.is_file()
    scans = load_scans(arguments.data) if cached else read_scans(arguments.data, recipe.preprocessing.size_yx)
    if arguments.step == "cache":
        scans.save(arguments.output)
    if arguments.step in ("train", None):
        minutes = arguments.minutes or recipe.minutes or 10
        train(scans, arguments.output, recipe, minutes, arguments.workers, arguments.work)
    if arguments.step in ("score", None):
        score(arguments.data, scans, arguments.output)


if __name__ == "__main__":
    main()
