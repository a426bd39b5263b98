"""Public data sets as rows of a case list."""

import re
from pathlib import Path

from mskcad.datasets.case_list import CaseRow, read_case_list
from mskcad.errors import InputRefused


def find_rows(source: Path, *, label: int | None = None) -> list[CaseRow]:
    """The cases of a case list, of Kaggle's UNS download, or of a folder with like names in `images` and `masks`.

    `label` is the value to take from the masks of such a folder.
    """
    if not source.is_dir():
        return read_case_list(source)
    rows = _uns_rows(source / "train") or _uns_rows(source) or _paired_rows(source, label)
    if not rows:
        raise InputRefused(f"{source} has neither UNS files such as train/1_1.tif, nor `images` and `masks` folders.")
    return rows


def _uns_rows(folder: Path) -> list[CaseRow]:
    names = ((path, re.fullmatch(r"(\d+)_\d+", path.stem)) for path in sorted(folder.glob("*.tif")))
    return [
        CaseRow(path, path.with_stem(f"{path.stem}_mask"), patient=f"uns {name[1]}") for path, name in names if name
    ]


def _paired_rows(folder: Path, label: int | None) -> list[CaseRow]:
    masks = {path.stem.removesuffix(".seg"): path for path in (folder / "masks").glob("[!.]*")}
    images = (path for path in sorted((folder / "images").glob("[!.]*")) if path.name.casefold() != "thumbs.db")
    return [CaseRow(path, masks.get(path.stem, folder / "masks" / path.name), label=label) for path in images]
