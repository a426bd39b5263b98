"""Opening one DICOM file and decoding its pixels."""

import re
import struct
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileDataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.filereader import read_partial
from pydicom.pixels import convert_color_space, get_decoder, iter_pixels

from mskcad.errors import InputRefused
from mskcad.images.limits import MAX_DEFLATED_BYTES, check_size
from mskcad.images.sources import InputFile, Opener

_PIXEL_DATA = 0x7FE00010
# After the preamble, "DICM" and the element that gives the file meta group's length (PS3.10 7.1).
_META_START = 144
# pydicom has no permissively licensed decoder for these; the GDCM inside SimpleITK has.
_FOR_GDCM = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_MODALITY_NAMES = {"US": "ultrasound", "MR": "MRI", "CR": "a radiograph", "DX": "a radiograph", "PT": "PET"}


def read_header(file: InputFile, opener: Opener) -> Dataset:
    with opener.open(file) as stream:
        # The parser reads in small steps and goes back, for which a zip would be unpacked from its start again.
        return _read_until(BufferedReader(stream) if file.member else stream, _PIXEL_DATA, file.name)  # type: ignore[type-var]


def read_dataset(file: InputFile, opener: Opener) -> Dataset:
    """The whole file, with its pixels still encoded."""
    with opener.open(file) as stream:
        dataset = _read_until(BytesIO(stream.read()), _PIXEL_DATA + 1, file.name)
    dataset.buffer = None  # pydicom would keep this second copy of the file.
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    if "PixelData" not in dataset:
        raise InputRefused(f"{file.name} has no pixels: it is cut off, or is a DICOM file that is not an image.")
    check_size((dataset.Columns, dataset.Rows, frame_count(dataset)), file.name)
    return dataset


def _read_until(stream: IO[bytes], end_tag: int, name: str) -> FileDataset:
    _check_deflated_size(stream, name)
    # A broken download leaves zeros, which would be parsed as millions of empty elements.
    return read_partial(stream, lambda tag, _vr, _length: not 0 < int(tag) < end_tag, force=True)  # type: ignore[arg-type]


def _check_deflated_size(stream: IO[bytes], name: str) -> None:
    """pydicom inflates such a file whole before it reads even the header, so its size is counted first."""
    start = stream.read(1024)
    if re.search(re.escape(uid.DeflatedExplicitVRLittleEndian.encode()) + rb"(?![.\d])", start):
        (meta_length,) = struct.unpack_from("<I", start, _META_START - 4)
        stream.seek(_META_START + meta_length)
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while block := stream.read(2**14):
            if (size := size + len(inflater.decompress(block))) > MAX_DEFLATED_BYTES:
                raise InputRefused(f"{name} is too large: a deflated file may hold {MAX_DEFLATED_BYTES >> 20} MiB.")
    stream.seek(0)


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def modality_of(dataset: Dataset) -> str | None:
    """The two- or three-letter code. Anything else is the mark of a damaged header, and could hold any text."""
    code = str(dataset.get("Modality") or "").strip().upper()
    return code if code.isalpha() and len(code) <= 3 else None


def modality_name(code: str | None) -> str:
    return _MODALITY_NAMES.get(code or "", code or "of an unknown kind")


def patient_id_of(dataset: Dataset) -> str | None:
    return str(dataset.get("PatientID") or "").strip() or None


def decoded_frames(dataset: Dataset, name: str, indices: Sequence[int] | None = None) -> Iterator[NDArray[Any]]:
    """Stored values, a frame at a time: (rows, columns), or (rows, columns, 3) in RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    indices = range(frame_count(dataset)) if indices is None else indices
    if syntax in _FOR_GDCM:
        frames = _decode_with_gdcm(dataset)
        return (frames[index] for index in indices)
    try:
        available = get_decoder(syntax).is_available
    except NotImplementedError:
        available = False
    if not available:
        how = syntax.name if syntax.keyword else "an unknown format"
        raise InputRefused(f"{name} is compressed as {how}, which cannot be decoded here. Export it uncompressed.")
    return iter_pixels(dataset, indices=indices)


def _checked_jpegs(dataset: Dataset) -> list[bytes]:
    """GDCM takes as much memory as a frame's own header asks for, so that must agree with the size checked before."""
    size = struct.pack(">HHB", dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    jpegs = list(generate_frames(dataset.PixelData, number_of_frames=frame_count(dataset)))
    for jpeg in jpegs:
        if not re.search(rb"\xff[\xc0-\xc3]..." + re.escape(size), jpeg, re.DOTALL) or b"\xff\xd9" not in jpeg:
            raise ValueError("A JPEG frame is cut off, or has another size than the DICOM header says.")
    return jpegs


def _decode_with_gdcm(dataset: Dataset) -> NDArray[Any]:
    """GDCM gets the pixels alone, so that it neither rescales nor recolours them, and no patient data is copied."""
    import SimpleITK as sitk

    colour = dataset.SamplesPerPixel == 3
    bare = Dataset()
    bare.update(dataset["SamplesPerPixel":"PixelSpacing"])
    bare.update(dataset["BitsAllocated":"SmallestImagePixelValue"])
    bare.add_new("PixelData", "OB", encapsulate(_checked_jpegs(dataset)))
    bare.add_new("PhotometricInterpretation", "CS", "RGB" if colour else "MONOCHROME2")
    bare.SOPClassUID, bare.SOPInstanceUID = uid.UltrasoundMultiFrameImageStorage, uid.generate_uid()
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pixels.dcm"
        bare.save_as(path, enforce_file_format=True)
        frames = sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    frames = frames.reshape(frame_count(dataset), dataset.Rows, dataset.Columns, *([3] if colour else []))
    if (
        colour
        and dataset.PhotometricInterpretation.startswith("YBR")
        and bare.file_meta.TransferSyntaxUID != _FOR_GDCM[2]
    ):
        frames = convert_color_space(frames, "YBR_FULL", "RGB")
    return np.asarray(frames)
