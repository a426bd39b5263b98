"""Train DDU-Net as Tang et al. did."""

from mskcad.cli.predict import Device, DeviceChoice
from mskcad.cli.train import Cases, Folds, Minutes, NewModel, RecipeName, TaskChoice, run_script, train


def train_ddunet(
    cases: Cases,
    output: NewModel,
    recipe: RecipeName = "paper",
    folds: Folds = None,
    minutes: Minutes = None,
    device: Device = DeviceChoice.auto,
) -> None:
    """Train on half the patients, watch the loss on a fifth, and test on the rest.

    With --folds 5, cross-validate instead, then train a final model on all cases.
    """
    train(TaskChoice.spine, cases, output, recipe, None, folds, minutes, device)


if __name__ == "__main__":
    run_script(train_ddunet)
