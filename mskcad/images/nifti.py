"""NIfTI, through nibabel: ITK refuses sheared headers, and reads cut-off data and NaN as zeros without a word."""

import gzip
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from mskcad.errors import InputRefused
from mskcad.files import atomic_path
from mskcad.images.formats import GZIP_MAGIC
from mskcad.images.limits import check_size
from mskcad.images.voxels import rescaled, stack_slices

_FLIP_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SCANNER_COORDINATES = 1
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}


def read_nifti(stream: IO[bytes], name: str) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
    """The array as (k, j, i) or (k, j, i, channels), and `ijk_to_lps` if the header has an orientation."""
    compressed = stream.read(2) == GZIP_MAGIC
    stream.seek(0)
    data = gzip.GzipFile(fileobj=stream) if compressed else stream
    start = data.read(540)
    kind = nibabel.Nifti2Header if start[4:7] == b"n+2" else nibabel.Nifti1Header
    header = kind(start[: kind.sizeof_hdr], check=False)
    size = [int(length) for length in header.get_data_shape()]
    check_size(size, name)
    columns, rows, slices, *others = [*size, 1, 1, 1]
    volumes, dtype = math.prod(others), header.get_data_dtype()
    if dtype.kind == "c":
        raise InputRefused(f"{name} holds complex numbers, not an image.")
    is_cine = slices == 1 and others[0] == volumes
    if volumes > 4 and not is_cine:
        raise InputRefused(f"{name} holds {volumes} volumes. Save the one that you need as its own file.")
    slope, intercept = header.get_slope_inter()

    def planes() -> Iterator[NDArray[Any]]:
        data.seek(max(header.get_data_offset(), kind.single_vox_offset))
        for _ in range(slices * volumes):
            stored = np.frombuffer(data.read(rows * columns * dtype.itemsize), dtype).reshape(rows, columns)
            if dtype.names:
                yield stored.view(np.uint8).reshape(rows, columns, -1)
            else:
                yield rescaled(stored, slope or 1, intercept or 0)

    array = stack_slices(planes(), slices * volumes, name)
    data.read(1)  # Reaching the end makes gzip check its CRC.
    if volumes > 1 and not is_cine:
        array = np.moveaxis(array.reshape(volumes, slices, rows, columns), 0, -1)
    return array, _ijk_to_lps(header)


def _ijk_to_lps(header: nibabel.Nifti1Header) -> NDArray[np.float64] | None:
    """Choose between the header's two transforms as ITK does, so that results lie where Slicer shows the image."""
    if header["pixdim"][0] != -1:
        header["pixdim"][0] = 1
    sform = header.get_sform() if header["sform_code"] > 0 else None
    ijk_to_ras = sform
    if header["qform_code"] > 0 and header["sform_code"] != _SCANNER_COORDINATES:
        qform = header.get_qform()
        # Where both say the same, the sform is the more exact, and only it can hold a shear.
        if sform is None or not np.allclose(qform[:, [0, 1, 3]], sform[:, [0, 1, 3]], atol=1e-3):
            ijk_to_ras = qform
    if ijk_to_ras is None:
        return None
    ijk_to_lps = _FLIP_RAS_LPS @ ijk_to_ras
    ijk_to_lps[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1.0)
    return np.asarray(ijk_to_lps, np.float64)


def write_nifti(array_kji: NDArray[Any], ijk_to_lps: NDArray[np.float64], path: Path) -> None:
    """Write `.nii` or `.nii.gz`. The sform is exact; the qform is the grid without shear, which ITK falls back on."""
    image = nibabel.Nifti1Image(array_kji.T, None, dtype=array_kji.dtype)
    image.set_qform(_FLIP_RAS_LPS @ _without_shear(ijk_to_lps), _SCANNER_COORDINATES)
    image.set_sform(_FLIP_RAS_LPS @ ijk_to_lps, _SCANNER_COORDINATES)
    image.header.set_xyzt_units("mm")
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        if path.suffix == ".gz":
            # No name and no time in the gzip header, so that equal labels give equal files.
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                image.to_stream(packed)
        else:
            image.to_stream(file)


def _without_shear(ijk_to_lps: NDArray[np.float64]) -> NDArray[np.float64]:
    """Stack the slices along their normal at the same spacing, as ITK does with a tilted DICOM series."""
    axes, lengths = np.linalg.qr(ijk_to_lps[:3, :3])
    square = ijk_to_lps.copy()
    square[:3, :3] = axes * np.sign(np.diag(lengths)) * np.linalg.norm(ijk_to_lps[:3, :3], axis=0)
    return square
