"""The recipe and the `torchrun` command of docs/training.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from training.made_cases import blob

from mskcad.models.folder import load_model
from mskcad.spine.labels import SAC
from mskcad.training.recipe import load_recipe
from mskcad.training.starting import choose_recipe

ROOT = Path(__file__).resolve().parents[2]


def test_the_windowed_recipe_trains_under_torchrun_and_its_model_can_be_tuned(tmp_path):
    page = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
    (tmp_path / "windowed.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "brief.toml").write_text('based_on = "windowed.toml"\nsegmenter = { steps = 2, batch_size = 2 }')
    for number in range(2):
        image, mask = blob(np.random.default_rng(number))
        Image.fromarray(image).save(tmp_path / f"{number}.png")
        Image.fromarray(mask * np.uint8(SAC)).save(tmp_path / f"{number}-labels.png")
    (tmp_path / "cases.csv").write_text("image,mask\n0.png,0-labels.png\n1.png,1-labels.png")
    line = re.search(r"^torchrun (.*)", page, re.MULTILINE)[1].replace(" 4 ", " 2 ").replace("paper", "brief.toml")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]

    done = subprocess.run(
        [*torchrun, *line.split(), "--device", "cpu"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )

    assert done.stdout.count("on 2 processes") == 1
    assert sorted(path.name for path in tmp_path.glob("*my-model*")) == ["my-model", "my-model-report"]
    tuning = choose_recipe("spine", None, load_model(tmp_path / "my-model", "spine"))
    windowed = load_recipe(tmp_path / "windowed.toml")
    assert tuning.preprocessing == windowed.preprocessing
    assert tuning.segmenter.augmentation == windowed.segmenter.augmentation
