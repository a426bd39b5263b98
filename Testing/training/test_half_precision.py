import numpy as np
import pytest
from training.made_cases import blob, card_for

from mskcad.training.hardware import find_hardware
from mskcad.training.loop import fit, new_network
from mskcad.training.recipe import load_recipe
from mskcad.training.saving import save_model
from mskcad.training.sources import Tiles


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["spine-default", "tendon-compact", "spine-paper", "tendon-paper"])
def test_half_precision_gives_the_labels_of_onnx_runtime(name, tmp_path):
    stage = {"imagenet": False, "steps": 120, "optimiser": "adam", "learning_rate": 0.002, "decay": 0.5}
    changes = {"preprocessing": {"size_yx": [96, 96]}, "segmenter": stage | {"augmentation": {}}}
    recipe = load_recipe(name, changes=changes)
    rng = np.random.default_rng(0)
    images, masks = map(np.stack, zip(*(blob(rng, size_yx=(96, 96)) for _ in range(96)), strict=True))
    network = new_network(recipe.segmenter_card().network)
    fit(network, Tiles(images[:64], masks[:64]), recipe.segmenter, hardware=find_hardware("cuda"))
    model = save_model(tmp_path / "model", card_for(recipe), {"segmenter": network})

    half, full = (model.runtime(device=device)(images[64:, None].astype(np.float32)) for device in ("cuda", "cpu"))

    def labels(probabilities):
        return probabilities[:, 0] > 0.4 if recipe.task == "tendon" else probabilities.argmax(1)

    assert np.mean(labels(full) == masks[64:]) > 0.95, "the network must have learnt, or its labels mean nothing"
    assert np.mean(labels(half) == labels(full)) >= 0.999
