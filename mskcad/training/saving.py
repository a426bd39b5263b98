"""Writing a model folder, whole or not at all."""

import itertools
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from msgspec.structs import replace
from torch import nn

from mskcad.errors import ModelError
from mskcad.files import sha256
from mskcad.models.card import ModelCard, NetworkCard, Part
from mskcad.models.folder import CARD_FILE, Model, graph_file, load_model, read_card, weights_file
from mskcad.networks.base import Network
from mskcad.networks.catalog import build_network, full_settings
from mskcad.training.checkpoint import plain_tensors
from mskcad.training.export import export_onnx


def check_destination(folder: Path) -> None:
    """Refuse a place where no model may be written. Call it before training, not only after."""
    folder = folder.resolve()
    if folder == Path.cwd() or os.path.ismount(folder):
        raise ModelError(f"A model needs a folder of its own. Name a new one inside {folder}.")
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        try:
            read_card(folder)
        except ModelError as error:
            raise ModelError(f"{folder} holds something other than a model. Name a new or empty folder.") from error
    try:
        _scratch_beside(folder).rmdir()
    except OSError as error:
        raise ModelError(f"No model can be written to {folder}: {error.strerror}.") from error


def save_model(
    folder: Path,
    card: ModelCard,
    networks: Mapping[Part, nn.Module],
    *,
    extras: Mapping[str, bytes] | None = None,
    overwrite: bool = False,
) -> Model:
    """Write the weights, the ONNX graphs, `extras` (such as a licence) and the card with their checksums.

    An earlier model there is renamed to "<name>.previous-N". With `overwrite` it is deleted instead, unless someone
    has added or changed a file in it.
    """
    check_destination(folder)
    folder = folder.resolve()
    scratch = _scratch_beside(folder)
    try:
        for part in card.parts:
            card = _write_part(scratch, card, part, networks[part])
        for name, data in (extras or {}).items():
            (scratch / name).write_bytes(data)
        card = replace(card, files={path.name: sha256(path) for path in sorted(scratch.iterdir())})
        (scratch / CARD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(card)) + b"\n")
        card = load_model(scratch).card
        _swap_in(scratch, folder, overwrite)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return Model(folder, card)


def load_network(model: Model, part: Part = "segmenter") -> Network:
    """A saved network as a torch module, to train on from."""
    described = model.card.network(part)
    network = build_network(described.name, described.settings)
    network.load_state_dict(safetensors.torch.load_file(model.folder / weights_file(part)))
    return network.eval()


def _scratch_beside(folder: Path) -> Path:
    scratch = folder.with_name(f".partial-{secrets.token_hex(4)}-{folder.name}")
    scratch.mkdir(parents=True)
    return scratch


def _write_part(folder: Path, card: ModelCard, part: Part, network: nn.Module) -> ModelCard:
    given = card.network(part)
    spelt_out = NetworkCard(name=given.name, settings=full_settings(given.name, given.settings))
    weights = plain_tensors(network.state_dict())
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ModelError(f"The {part} has weights that are not finite, so it was not saved.")
    (folder / weights_file(part)).write_bytes(safetensors.torch.save(weights))
    # The graph is made from the card and the saved weights, so the two runtimes cannot hold different networks.
    rebuilt = build_network(spelt_out.name, spelt_out.settings)
    rebuilt.load_state_dict(weights)
    described: Any = getattr(card, part)
    shape = (3, *described.size_yx) if part == "classifier" else (1, *card.segmenter.preprocessing.size_yx)
    export_onnx(rebuilt, torch.zeros(1, *shape), folder / graph_file(part))
    return replace(card, **{part: replace(described, network=spelt_out)})


def _swap_in(scratch: Path, folder: Path, overwrite: bool) -> None:
    if not folder.exists():
        scratch.rename(folder)
        return
    disposable = not any(folder.iterdir()) or (overwrite and _untouched(folder))
    names = (folder.with_name(f"{folder.name}.previous-{number}") for number in itertools.count(1))
    aside = folder.rename(next(name for name in names if not name.exists()))
    try:
        scratch.rename(folder)
    except OSError:
        aside.rename(folder)
        raise
    if disposable:
        shutil.rmtree(aside)


def _untouched(folder: Path) -> bool:
    files = read_card(folder).files
    others = (path for path in folder.iterdir() if path.name != CARD_FILE)
    return all(path.is_file() and sha256(path) == files.get(path.name) for path in others)
