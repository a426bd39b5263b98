"""Opening and checking a model folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mskcad.errors import ModelError
from mskcad.files import sha256
from mskcad.models.card import FORMAT_VERSION, ModelCard, Part, Task
from mskcad.models.runtime import Device, Runtime, open_runtime

CARD_FILE = "model.json"
STARTERS = Path(__file__).parent / "starters"


def weights_file(part: Part) -> str:
    """The name of a part's safetensors file."""
    return f"{part}.safetensors"


def graph_file(part: Part) -> str:
    """The name of a part's ONNX file."""
    return f"{part}.onnx"


@dataclass(frozen=True)
class Model:
    """A model folder whose files have been checked. Get one from `load_model`."""

    folder: Path
    card: ModelCard

    @property
    def fingerprint(self) -> str:
        """A hash that changes with the card or any file."""
        return hashlib.sha256(msgspec.json.encode(self.card, order="sorted")).hexdigest()

    def runtime(self, part: Part = "segmenter", device: Device = "auto", *, threads: int | None = None) -> Runtime:
        """Make one of the networks ready to predict."""
        return open_runtime(
            self.card.network(part),
            graph=self.folder / graph_file(part),
            weights=self.folder / weights_file(part),
            device=device,
            threads=threads,
        )


class _Versioned(msgspec.Struct):
    format_version: int


def read_card(folder: Path) -> ModelCard:
    """Read a folder's `model.json` without checking its other files."""
    if not folder.is_dir():
        raise ModelError(f"The model folder {folder} does not exist, or is not a folder.")
    if not (folder / CARD_FILE).is_file():
        raise ModelError(f"{folder} is not a model folder: it has no {CARD_FILE}.{_nearby_model(folder)}")
    try:
        text = (folder / CARD_FILE).read_bytes()
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise ModelError(
                f"The model in {folder} has format {version}, and this release reads up to format {FORMAT_VERSION}. "
                "Update TendonCAD."
            )
        return msgspec.json.decode(text, type=ModelCard)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise ModelError(f"The model in {folder} has a damaged {CARD_FILE}: {error}") from error


def load_model(folder: Path | str | None, task: Task | None = None) -> Model:
    """Open a model folder, or the task's starter model if `folder` is None.

    Raises `ModelError` for a folder that is damaged, incomplete, of a newer format or made for another task.
    """
    if folder is None:
        if task is None:
            raise ValueError("Name a model folder or a task.")
        folder = STARTERS / task
    folder = Path(folder)
    card = read_card(folder)
    if task is not None and card.task != task:
        raise ModelError(f"The model {card.name!r} in {folder} is a {card.task} model; a {task} model is needed here.")
    for part in card.parts:
        for name in (weights_file(part), graph_file(part)):
            _check_file(folder, name, card)
    return Model(folder, card)


def _check_file(folder: Path, name: str, card: ModelCard) -> None:
    try:
        digest = sha256(folder / name)
    except OSError as error:
        raise ModelError(f"The model in {folder} is incomplete: {name} cannot be read ({error.strerror}).") from error
    if digest != card.files.get(name):
        raise ModelError(f"The model in {folder} is damaged: {name} does not match its checksum in {CARD_FILE}.")


def _nearby_model(folder: Path) -> str:
    """A hint for the common slip of choosing one level too high or too low."""
    cards = [*sorted(folder.glob(f"*/{CARD_FILE}")), *folder.parent.glob(CARD_FILE)]
    return f" Did you mean {cards[0].parent}?" if cards else ""
