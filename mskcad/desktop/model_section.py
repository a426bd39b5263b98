"""The panel's model chooser, with the model's card and the device."""

import json
from pathlib import Path
from typing import Any

import ctk

from mskcad.desktop import packages
from mskcad.desktop.logic import absolute
from mskcad.desktop.settings import StoredWidgets
from mskcad.desktop.wording import ERROR, QUIET, WARNING, paragraphs
from mskcad.errors import ModelError, MskcadError

UNUSABLE = "cannot be used"
_STARTERS = Path(__file__).parents[1] / "models" / "starters"


def peek_card(model: str, task: str) -> dict[str, Any]:
    """A model's card, to show at once. The worker checks the whole folder. Raises `ModelError`."""
    folder = Path(absolute(model)) if model else _STARTERS / task
    try:
        card: dict[str, Any] = json.loads((folder / "model.json").read_bytes())
        name, madeFor = card["name"], card["task"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{folder} is not a model folder: it has no readable model.json.") from error
    if madeFor != task:
        raise ModelError(f"{name} is a {madeFor} model; a {task} model is needed here.")
    return card


def model_name(model: str, task: str) -> str:
    try:
        return str(peek_card(model, task)["name"])
    except ModelError:
        return UNUSABLE


def choose_folders(pathEdit: Any) -> None:
    pathEdit.filters = ctk.ctkPathLineEdit.Dirs


class ModelSection:
    def __init__(self, ui: Any, task: str, stored: StoredWidgets) -> None:
        self._ui, self._task = ui, task
        choose_folders(ui.modelPathEdit)
        stored.add("model", ui.modelPathEdit, "currentPath")
        stored.add("device", ui.deviceBox, "currentIndex")
        ui.modelPathEdit.connect("currentPathChanged(QString)", self._showCard)
        ui.starterButton.connect("clicked()", self._useStarter)
        ui.gpuButton.connect("clicked()", self._setUpGpu)
        ui.gpuButton.visible = packages.gpu_needs_setup()
        ui.gpuLabel.visible = False
        self._showCard()

    def _useStarter(self) -> None:
        self._ui.modelPathEdit.currentPath = ""

    def _showCard(self) -> None:
        model = self._ui.modelPathEdit.currentPath
        self._ui.starterButton.enabled = bool(model)
        self._ui.modelSection.text = f"Model: {model_name(model, self._task)}".replace("&", "&&")
        try:
            self._ui.cardLabel.text = _card_text(peek_card(model, self._task))
        except ModelError as error:
            self._ui.cardLabel.text = paragraphs([str(error)], ERROR)
        except (LookupError, TypeError, ValueError):
            self._ui.cardLabel.text = paragraphs(["This model's model.json is damaged."], ERROR)

    def _setUpGpu(self) -> None:
        try:
            packages.set_up_gpu()
            self._ui.gpuLabel.text = paragraphs(["The GPU is set up. Each result says which device ran."])
        except MskcadError as error:
            self._ui.gpuLabel.text = paragraphs([str(error)], WARNING)
        self._ui.gpuLabel.visible = True
        self._ui.gpuButton.visible = packages.gpu_needs_setup()


def _card_text(card: dict[str, Any]) -> str:
    classifier = card.get("classifier")
    facts = [
        f"Trained on: {card['trained_on']}",
        f"Labels: {card['labelled_by']}",
        f"Classifies as: {', '.join(classifier['classes'])}" if classifier else "",
        *(
            f"{each['metric']} {each['value']:.3g} (n = {each['n']} {each['unit']}; {each['on']})"
            for each in card.get("scores", ())
        ),
    ]
    cautions = [card.get("caveat") or "", *card.get("known_failures", ())]
    return paragraphs(facts) + paragraphs(cautions, WARNING) + paragraphs([f"Licence: {card['licence']}"], QUIET)
