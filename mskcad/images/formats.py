"""Telling a file's format from its first bytes, since suffixes are often wrong or missing."""

import re
import zlib
from enum import Enum
from pathlib import PurePath

from mskcad.errors import InputRefused
from mskcad.images.sources import InputFile, Opener, refusing


class Format(Enum):
    DICOM = "DICOM file"
    NIFTI = "NIfTI file"
    NRRD = "NRRD file"
    METAIMAGE = "MetaImage file"
    PICTURE = "picture"
    ZIP = "zip"


GZIP_MAGIC = b"\x1f\x8b"

_IMAGE_SUFFIX = re.compile(
    r"(\.seg)?\.(dcm|dicom|ima|nii|nii\.gz|nrrd|nhdr|mha|mhd|png|jpe?g|jfif|tiff?|bmp|webp|zip)$", re.IGNORECASE
)
# Files that may well hold a user's scans. Passing over them would shrink a cohort without a word.
_VIDEO = r"avi|m4v|mkv|mov|mp4|mpe?g|webm|wmv"
_PACKED = r"7z|rar|tar|tgz|tar\.(gz|bz2|xz)|(dcm|ima|nii\.gz|nrrd|mha)\.gz"
_OTHER_VOLUME = r"hdr|mgh|mgz|mnc"
_OTHER_PICTURE = r"avif|gif|heic|j2k|jp2|p[gp]m"
_UNREAD = {
    _VIDEO: "is a video, which is not read. Export the cine as DICOM, or its frames as PNG.",
    _PACKED: "is packed in a way that is not read. Unpack it first, or use a zip.",
    _OTHER_VOLUME: "is in a format that is not read. Save it as .nii.gz or .nrrd.",
    _OTHER_PICTURE: "is in a format that is not read. Save it as PNG.",
}
_SIGNATURES = {
    # The second form is a bare data set, without the preamble, as old archives export it.
    Format.DICOM: rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00([A-Z]{2}|.\x00\x00\x00)",
    Format.NIFTI: rb".{344}n\+1\x00|.{4}n\+2\x00",
    Format.NRRD: rb"NRRD000",
    Format.METAIMAGE: rb"\s*(ObjectType|NDims)\s*=",
    Format.PICTURE: rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]|BM.{4}\x00{4}|RIFF.{4}WEBP",
    Format.ZIP: rb"PK(\x03\x04|\x05\x06)",
}


def format_of(file: InputFile, opener: Opener) -> Format | None:
    """The format, or None for a file that is no image."""
    with opener.open(file) as stream:
        start = stream.read(352)
        if start.startswith(GZIP_MAGIC):
            start = zlib.decompressobj(wbits=31).decompress(start + stream.read(4096), 352)
            return Format.NIFTI if re.match(_SIGNATURES[Format.NIFTI], start, re.DOTALL) else None
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)


def known_format(file: InputFile, opener: Opener) -> Format:
    """The format, or a refusal."""
    with refusing(file.name):
        kind = format_of(file, opener)
    if kind is None:
        why = next(
            (why for suffixes, why in _UNREAD.items() if _has_suffix(file.name, suffixes)),
            "is damaged, or is not DICOM, NIfTI, NRRD, MHA, PNG, JPEG, TIFF or BMP.",
        )
        raise InputRefused(f"{file.name} {why}")
    return kind


def has_image_suffix(path: PurePath) -> bool:
    """Whether the name promises an image, in a format that is read or in another."""
    return _IMAGE_SUFFIX.search(path.name) is not None or _has_suffix(path.name, "|".join(_UNREAD))


def has_picture_suffix(path: PurePath) -> bool:
    return _has_suffix(path.name, f"png|jpe?g|bmp|{_OTHER_PICTURE}|{_VIDEO}")


def _has_suffix(name: str, suffixes: str) -> bool:
    return re.search(rf"\.({suffixes})$", name, re.IGNORECASE) is not None


def without_suffixes(name: str) -> str:
    """Drop image suffixes only: the other dots in `scan.v2.nii.gz`, or in a UID, tell files apart."""
    while (shorter := _IMAGE_SUFFIX.sub("", name)) not in (name, ""):
        name = shorter
    return name
