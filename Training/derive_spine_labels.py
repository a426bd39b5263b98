"""Derive body and canal labels by rule from VerSe's vertebra labels, and write a case list for `mskcad train spine`.

The labels have no dural sac: the canal is marked as "canal or sac". Train with `--from` a model that knows the sac.
"""

import argparse
import sys
from pathlib import Path

from mskcad.datasets.spine_scans import label_verse, verse_pairs
from mskcad.documents.tables import write_table
from mskcad.errors import InputRefused, MskcadError
from mskcad.images.reading import read_ct, read_labels
from mskcad.images.writing import write_labels


def derive(verse: Path, output: Path) -> int:
    """Returns the exit status: 1 if some scans were left out."""
    pairs = verse_pairs(verse)
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputRefused(f"{output} is not empty. Name a new folder, so that no corrected label is overwritten.")
    output.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, ct_path, vertebrae_path in pairs:
        try:
            ct, labels, rings = label_verse(read_ct(ct_path), read_labels(vertebrae_path))
        except InputRefused as error:
            print(f"{name}: left out. {error}", file=sys.stderr)
            continue
        # VerSe splits some patients into several scans, named sub-verse400_split-verse090 and so on.
        row = {"image": f"{name}_ct.nii.gz", "mask": f"{name}_labels.nii.gz", "patient": name.split("_")[0]}
        write_labels(ct, output / row["image"])
        write_labels(labels, output / row["mask"])
        rows.append(row)
        write_table(output / "cases.csv", rows)
        print(f"{name}: {len(rings)} slices with a closed ring")
    return int(len(rows) < len(pairs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "verse", type=Path, help="a folder with sub-*_ct.nii.gz and sub-*_seg-vert_msk.nii.gz, at any depth"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    arguments = parser.parse_args()
    try:
        return derive(arguments.verse, arguments.output)
    except MskcadError as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
