"""Damaged files give an image or a message, and never any other error or a patient's name."""

import shutil
import warnings

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from images import dicom_writers as dicom
from images.formats import LOSSLESS, LOSSY
from images.scans import noise_scan

from mskcad.cohort.finding import find_cases
from mskcad.errors import InputRefused
from mskcad.images.reading import read_ct, read_labels, read_mask, read_ultrasound
from mskcad.images.writing import write_labels

PICTURES = ["palette.png", "turned.jpg", "lzw.tiff", "rgb.bmp", "palette.dcm", "rle.dcm"]
PICTURES += ["rgb.nrrd", "one-slice.mha", "flat.nii.gz"]
NAMES = [*PICTURES, "regions.dcm", "enhanced.dcm", "series/IM1", "series.zip", "ct.nii", "cases.csv", "cases.xlsx"]
HEADER_BYTES = 1500
SNIPPETS = [
    b"\x00",
    b"\xff",
    b"\xff\xff\xff\x7f",
    b"\x00\x00\x00\x00",
    b"nan",
    b"-1",
    b"9e99",
    b"\\",
    b'"',
    b"\n",
    b";",
]


def write_samples(folder):
    grey = np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8)
    for name in PICTURES:
        (LOSSLESS | LOSSY)[name](grey, folder / name)
    dicom.save(dicom.ultrasound(grey, dicom.region(0, 0, 15, 11, 0.1)), folder / "regions.dcm")
    slices = dicom.ct_slices(scan := noise_scan((3, 4, 4)))
    dicom.save(dicom.enhanced(slices), folder / "enhanced.dcm")
    shutil.make_archive(str(folder / "series"), "zip", dicom.save_series(slices, folder / "series"))
    write_labels(scan, folder / "ct.nii")
    rows = [["image", "mask", "patient", "pixel_mm"], ["palette.png", "ct.nii", "1", "0.1"], ["ct.nii", "", "2", ""]]
    (folder / "cases.csv").write_text("\n".join(map(",".join, rows)))
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "cases.xlsx")
    return folder


def mutated(content, edits, cut):
    content = bytearray(content)
    for place, snippet in edits:
        start = place % min(len(content), HEADER_BYTES)
        content[start : start + len(snippet)] = snippet
    return bytes(content[: len(content) - cut % len(content)])


def messages_from(path):
    """What every reader has to say of a file. Whatever one of them returns must be fit to use."""
    messages = []

    def attempt(read, *arguments):
        try:
            return read(*arguments)
        except InputRefused as refusal:
            messages.append(str(refusal))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for task, read in (("spine", read_ct), ("tendon", read_ultrasound)):
            for case in attempt(find_cases, [path], task) or []:
                assert case.fingerprint()
                messages.append(case.name)
                if (image := attempt(read, case.source)) and task == "spine":
                    assert np.isfinite(image.array_kji).all() and np.isfinite(np.linalg.inv(image.ijk_to_lps)).all()
                elif image:
                    assert (image.frames.ndim, image.frames.dtype) == (3, np.uint8)
        attempt(read_mask, path)
        attempt(read_labels, path)
    return messages + [str(warning.message) for warning in caught]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp("samples"))


@pytest.mark.parametrize("name", NAMES)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, HEADER_BYTES), st.sampled_from(SNIPPETS) | st.binary(max_size=2)), max_size=4
    ),
    cut=st.just(0) | st.integers(0, 10_000),
)
def test_a_damaged_file_gives_an_image_or_a_message(samples, name, edits, cut):
    original = (path := samples / name).read_bytes()
    path.write_bytes(mutated(original, edits, cut))
    try:
        text = " ".join(messages_from(samples / name.split("/")[0]))
    finally:
        path.write_bytes(original)
    assert "ller" not in text and dicom.BIRTH_DATE not in text
