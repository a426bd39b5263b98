"""NRRD and MetaImage, through SimpleITK."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from mskcad.errors import InputRefused
from mskcad.images.formats import Format
from mskcad.images.limits import check_size

_IMAGE_IO = {Format.NRRD: "NrrdImageIO", Format.METAIMAGE: "MetaImageIO"}


def read_itk_file(path: Path, kind: Format, name: str) -> tuple[NDArray[Any], NDArray[np.float64], dict[str, str]]:
    """The array as (k, j, i) or (k, j, i, channels), `ijk_to_lps`, and the header's own fields."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_IMAGE_IO[kind])
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, channels = reader.GetSize(), reader.GetNumberOfComponents()
    check_size((*size, channels) if channels > 1 else size, name)
    if len(size) < 2 or any(length > 1 for length in size[3:]):
        raise InputRefused(f"{name} has {len(size)} dimensions. Save the image that you need as its own file.")
    image = reader.Execute()
    array = sitk.GetArrayFromImage(image).reshape(-1, size[1], size[0], *([channels] if channels > 1 else []))
    if array.dtype.kind == "c":
        raise InputRefused(f"{name} holds complex numbers, not an image.")
    axes = min(len(size), 3)
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:axes, :axes] = (np.reshape(image.GetDirection(), (len(size), -1)) * image.GetSpacing())[:axes, :axes]
    ijk_to_lps[:axes, 3] = image.GetOrigin()[:axes]
    return array, ijk_to_lps, {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
