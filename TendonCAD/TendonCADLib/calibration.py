"""An ultrasound's scale. A volume's spacing is never one: Slicer fills it with 1 mm, or with a picture's DPI."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from mskcad.errors import InputRefused

if TYPE_CHECKING:
    from TendonCADLib.clip import Clip

_SCALE, _DICOM = "mskcad.pixelMm", "mskcad.dicomCalibration"


def given_scale(clip: "Clip") -> float | None:
    """The pixel size in mm that the user gave this image."""
    text = clip.holder.GetAttribute(_SCALE)
    return float(text) if text else None


def give_scale(clip: "Clip", pixel_mm: float | None) -> None:
    clip.holder.SetAttribute(_SCALE, repr(float(pixel_mm)) if pixel_mm else "")


def keep_calibration(clip: "Clip", regions: list[dict[str, Any]], doubts: dict[str, str]) -> None:
    """For an image whose file the worker has read."""
    found = {"size_yx": clip.grid.shape_kji[1:], "regions": regions, "doubts": doubts}
    clip.holder.SetAttribute(_DICOM, json.dumps(found))


def dicom_calibration(clip: "Clip") -> dict[str, Any]:
    """The `regions` that the image's DICOM file calibrates, and `doubts` about them.

    They are kept with the image, since a saved scene no longer leads to the file.
    """
    kept = clip.holder.GetAttribute(_DICOM)
    found = json.loads(kept) if kept else _read_headers(clip)
    if found is not None and not kept:
        clip.holder.SetAttribute(_DICOM, json.dumps(found))
    # A copy that was cropped or resampled inherits the attribute, but not the calibration.
    if found is None or found["size_yx"] != list(clip.grid.shape_kji[1:]):
        return {"regions": [], "doubts": {}}
    return {"regions": found["regions"], "doubts": found["doubts"]}


def _read_headers(clip: "Clip") -> dict[str, Any] | None:
    """Slicer may stack a folder of stills into one volume, though each was taken at a depth of its own."""
    first, *others = (_read_header(path, clip.name) for path in _files(clip))
    if any(other != first for other in others):
        raise InputRefused(
            f"{clip.name} was stacked from files with different scales. Load them one at a time, or use Batch."
        )
    return first


def _files(clip: "Clip") -> list[str]:
    database, storage = slicer.app.dicomDatabase(), clip.volumeNode.GetStorageNode()
    uids = (clip.volumeNode.GetAttribute("DICOM.instanceUIDs") or "").split() if database and database.isOpen else []
    indexed = [path for uid in uids if (path := database.fileForInstance(uid))]
    listed = [storage.GetFullNameFromNthFileName(n) for n in range(storage.GetNumberOfFileNames())] if storage else []
    # Slicer also lists files that it was offered and left out.
    paths = indexed or listed
    return paths if len(paths) == clip.grid.shape_kji[0] else indexed[:1] or [clip.fileName]


def _read_header(path: str, name: str) -> dict[str, Any] | None:
    if not Path(path).is_file():
        return None
    import pydicom
    from pydicom.misc import is_dicom

    from mskcad.images.dicom_ultrasound import calibrated_regions, check_is_ultrasound
    from mskcad.images.sources import refusing

    with refusing(name, "DICOM file"):
        if not is_dicom(path):
            return None
        header = pydicom.dcmread(path, stop_before_pixels=True)
        check_is_ultrasound(header, name)
        regions, flags = calibrated_regions(header)
        return {
            "size_yx": [int(header.Rows), int(header.Columns)],
            "regions": [asdict(region) for region in regions],
            "doubts": {flag.code: flag.meaning for flag in flags},
        }
