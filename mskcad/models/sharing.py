"""A model as one zip, to hand to a colleague."""

import shutil
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from mskcad.errors import ModelError
from mskcad.files import atomic_path
from mskcad.images.sources import refusing
from mskcad.models.card import Task
from mskcad.models.folder import CARD_FILE, Model, load_model

MAX_BYTES = 2**33


def pack_model(model: Model, path: Path) -> None:
    """Only what the card lists goes in, so nothing that was put beside it leaves the computer."""
    files = [each for each in sorted(model.folder.iterdir()) if each.name in (CARD_FILE, *model.card.files)]
    try:
        with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w", strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, f"{path.stem}/{file.name}")
    except OSError as error:
        raise ModelError(f"{path} could not be written: {error.strerror}.") from error


def unpack_model(path: Path, parent: Path, task: Task) -> Model:
    """Check the model in a zip, and put it in a folder of its own under `parent`."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".partial-") as scratch:
        (staged := Path(scratch, "model")).mkdir()
        with refusing(path.name, "zip"), zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(each.filename): each for each in archive.infolist() if not each.is_dir()}
            cards = [name for name in members if name.name == CARD_FILE]
            if len(cards) != 1:
                raise ModelError(f"{path.name} holds {len(cards)} models, not one.")
            if sum(each.file_size for each in members.values()) > MAX_BYTES:
                raise ModelError(f"{path.name} is too large for a model: the limit is {MAX_BYTES >> 30} GiB.")
            for name, member in members.items():
                if name.parent == cards[0].parent:
                    member.filename = name.name
                    archive.extract(member, staged)
        try:
            model = load_model(staged, task)
        except ModelError as error:
            raise ModelError(str(error).replace(str(staged), path.name)) from None
        folder = parent / f"{task}-{model.fingerprint[:12]}"
        shutil.copytree(staged, folder, dirs_exist_ok=True)
    return load_model(folder, task)
