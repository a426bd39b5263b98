"""Small labelled cases that a network can learn in seconds, and recipes to match."""

import numpy as np
from PIL import Image

from mskcad.models.card import ModelCard
from mskcad.training.recipe import load_recipe

TINY_DDUNET = {
    "size": "compact",
    "stem": 8,
    "layers": [1, 1, 1, 1],
    "growth": 8,
    "transitions": [8, 8, 8],
    "decoder": [8, 8, 8],
    "detail": 0,
    "branches": "upper",
}
TINY_SETTINGS = ", ".join(f"{key} = {value!r}" for key, value in TINY_DDUNET.items())
TINY_TENDON_RECIPE = f"""
based_on = "tendon-default"
minutes = "none"
preprocessing.size_yx = [32, 32]

[segmenter]
network = {{ name = "ddunet", settings = {{ {TINY_SETTINGS} }} }}
imagenet = false
steps = 40
learning_rate = 0.03
encoder_learning_rate = "none"
augmentation = {{}}

[classifier]
network.settings.region_backbones = ["test_convnext"]
imagenet = false
size_yx = [32, 32]
"""


def blob(rng, *, torn=False, size_yx=(48, 64)):
    """Speckle with a bright ellipse, and the ellipse's mask. A torn one is darker."""
    y, x = np.indices(size_yx)
    centre_y, centre_x = rng.uniform(0.35, 0.65, 2) * size_yx
    mask = np.hypot((y - centre_y) / size_yx[0] / 0.2, (x - centre_x) / size_yx[1] / 0.27) < 1
    image = rng.normal(50, 12, size_yx) + mask * (90 if torn else 160)
    return image.clip(0, 255).astype(np.uint8), mask.astype(np.uint8)


def write_tendon_cases(folder, patients=12, *, images_each=2, seed=0, shuffle_diagnoses=False):
    """Write a case list in which every other patient is torn, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    torn = np.arange(patients) % 2 == 1
    told = rng.permutation(torn) if shuffle_diagnoses else torn
    lines = ["image,mask,patient,diagnosis,pixel_mm"]
    for patient in range(patients):
        for view in range(images_each):
            image, mask = blob(rng, torn=torn[patient])
            name = f"scan{patient}-{view}"
            Image.fromarray(image).save(folder / f"{name}.png")
            Image.fromarray(mask * 255).save(folder / f"{name}-mask.png")
            lines.append(f"{name}.png,{name}-mask.png,mrn{seed}x{patient},{'Torn' if told[patient] else 'Normal'},0.5")
    (folder / "cases.csv").write_text("\n".join(lines))
    return folder / "cases.csv"


def write_tiny_recipe(folder):
    (folder / "tiny.toml").write_text(TINY_TENDON_RECIPE)
    return folder / "tiny.toml"


def blob_arrays(count=16, seed=0):
    rng = np.random.default_rng(seed)
    return tuple(map(np.stack, zip(*(blob(rng, size_yx=(32, 32)) for _ in range(count)), strict=True)))


def tiny_recipe(**segmenter):
    """The compact tendon recipe with a network of a few thousand weights, and no classifier."""
    stage = {"network": {"name": "ddunet", "settings": TINY_DDUNET}, "learning_rate": 0.03, "epochs": "none"}
    changes = {"preprocessing": {"size_yx": [32, 32]}, "classifier": "none", "minutes": "none"}
    return load_recipe("tendon-compact", changes=changes | {"segmenter": stage | {"augmentation": {}} | segmenter})


def card_for(recipe):
    return ModelCard(
        name="test",
        task=recipe.task,
        segmenter=recipe.segmenter_card(),
        trained_on="made images",
        labelled_by="the code that drew them",
        licence="Apache-2.0",
    )
