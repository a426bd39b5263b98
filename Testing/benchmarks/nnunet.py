"""nnU-Net 2D through its own planner, trainer and predictor. It comes with the `benchmark` extra.

python -m Testing.benchmarks.nnunet train WORK MINUTES
python -m Testing.benchmarks.nnunet predict WORK INPUT_FOLDER OUTPUT_FOLDER [mirror]
"""

import json
import os
import sys
import time
from pathlib import Path

DATASET = "Dataset001_Peer"
# Its planner chooses dozens for a GPU, which in minutes on a CPU would leave it a few dozen steps.
BATCH_SIZE = 4


def raw_folder(work, cases, labels, channel, suffix):
    """Describe a data set, and return the folder whose `imagesTr` and `labelsTr` are to be filled."""
    folder = work / "raw" / DATASET
    for name in ("imagesTr", "labelsTr"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    described = {"channel_names": {"0": channel}, "numTraining": cases, "file_ending": suffix}
    (folder / "dataset.json").write_text(json.dumps(described | {"labels": {name: n for n, name in enumerate(labels)}}))
    return folder


def model_folder(work):
    return work / "results" / DATASET / "nnUNetTrainer__nnUNetPlans__2d"


def is_trained(work):
    return (model_folder(work) / "fold_all" / "checkpoint_final.pth").exists()


def command(*arguments):
    return [sys.executable, "-m", __spec__.name, *map(str, arguments)]


def train(work, minutes):
    """Its schedule of 250,000 steps is shortened to fit the minutes, which do not count its planning."""
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api
    from nnunetv2.run.run_training import get_trainer_from_args

    api.extract_fingerprints([1], num_processes=1, verbose=False)
    api.plan_experiments([1])
    api.preprocess([1], configurations=("2d",), num_processes=(1,))
    plans_file = work / "preprocessed" / DATASET / "nnUNetPlans.json"
    plans = json.loads(plans_file.read_bytes())
    plans["configurations"]["2d"]["batch_size"] = BATCH_SIZE
    plans_file.write_text(json.dumps(plans))

    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112 (the planner cannot do with 0)
    trainer = get_trainer_from_args(DATASET, "2d", "all", device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.network.train()
    started, steps = time.monotonic(), 0
    while (elapsed := (time.monotonic() - started) / 60) < minutes:
        trainer.lr_scheduler.step(elapsed / minutes * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.on_train_end()
    print(f"{steps} steps on patches of {trainer.configuration_manager.patch_size}, {torch.get_num_threads()} threads")


def predict(work, inputs, output, *, mirror):
    """In one process, which on two cores is its fastest way."""
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(use_mirroring=mirror, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(model_folder(work)), ("all",))
    Path(output).mkdir(parents=True, exist_ok=True)
    predictor.predict_from_files_sequential(inputs, output)


if __name__ == "__main__":
    action, work, *more = sys.argv[1:]
    os.environ |= {f"nnUNet_{name}": str(Path(work, name)) for name in ("raw", "preprocessed", "results")}
    os.environ |= {"nnUNet_n_proc_DA": "1", "nnUNet_compile": "false"}
    if action == "train":
        train(Path(work), float(more[0]))
    else:
        predict(Path(work), *more[:2], mirror="mirror" in more[2:])
