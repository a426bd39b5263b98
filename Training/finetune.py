"""Fine-tune the tendon networks with cross-validation: the second phase of Jahanifar et al."""

from mskcad.cli.predict import Device, DeviceChoice
from mskcad.cli.train import (
    Cases,
    Folds,
    Minutes,
    NewModel,
    OtherPatients,
    RecipeName,
    Start,
    TaskChoice,
    run_script,
    train,
)


def finetune(
    cases: Cases,
    output: NewModel,
    start: Start = None,
    recipe: RecipeName = "paper",
    folds: Folds = 5,
    minutes: Minutes = None,
    device: Device = DeviceChoice.auto,
    other_patients: OtherPatients = False,
) -> None:
    """Cross-validate NASUNet and NASNet-PI by patient, then train a final model on all cases."""
    train(TaskChoice.tendon, cases, output, recipe, start, folds, minutes, device, other_patients=other_patients)


if __name__ == "__main__":
    run_script(finetune)
