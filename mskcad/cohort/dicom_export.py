"""A case's outlines and measurements as DICOM objects, for an archive or another viewer."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code

from mskcad.cohort.result import SEG_FILE, SR_FILE, Result
from mskcad.errors import InputRefused
from mskcad.files import atomic_path
from mskcad.flags import Flag
from mskcad.images.dicom_report import PRIVATE_SCHEME, Group, Quantity, make_report
from mskcad.images.dicom_seg import Structure, make_segmentation, source_headers
from mskcad.images.formats import Format, format_of
from mskcad.images.sources import Opener, Source, hushed
from mskcad.spine.labels import BODY, CANAL, LABEL_NAMES, SAC

if TYPE_CHECKING:
    from mskcad.spine.results import SpineMeasurements
    from mskcad.tendon.results import TendonAssessment

_ANATOMY = Code("123037004", "SCT", "Anatomical Structure")
_CANAL = Structure(LABEL_NAMES[CANAL], Code("61853006", "SCT", "Spinal canal"), _ANATOMY, (255, 221, 64))
# SNOMED's DICOM subset has no code for the dural sac, nor for most of the quantities below.
_SAC = Structure(LABEL_NAMES[SAC], Code("dural-sac", PRIVATE_SCHEME, "Dural sac"), _ANATOMY, (64, 208, 224))
_BODY = Structure(LABEL_NAMES[BODY], Code("3572006", "SCT", "Vertebral body"), _ANATOMY, (241, 214, 145))
_TENDON = Structure(
    "supraspinatus tendon",
    Code("13024002", "SCT", "Tendon"),
    Code("85756007", "SCT", "Tissue"),
    (255, 221, 64),
    region=Code("6423006", "SCT", "Supraspinatus muscle"),
)

_MM, _MM2 = Code("mm", "UCUM", "millimeter"), Code("mm2", "UCUM", "square millimeter")
_PIXELS, _RATIO = Code("{pixels}", "UCUM", "pixels"), Code("{ratio}", "UCUM", "ratio")
_NO_UNIT = Code("1", "UCUM", "no units")
_AREA = Code("42798000", "SCT", "Area")
_AP = Code("ap-diameter", PRIVATE_SCHEME, "Anteroposterior diameter")
_SPINE_QUANTITIES = {
    _CANAL: {
        "canal_area_mm2": (_AREA, _MM2),
        "canal_ap_mm": (_AP, _MM),
        "canal_transverse_mm": (Code("lr-diameter", PRIVATE_SCHEME, "Transverse diameter"), _MM),
        "canal_body_ratio": (Code("canal-body-ratio", PRIVATE_SCHEME, "Canal to body ratio"), _RATIO),
    },
    _SAC: {"sac_area_mm2": (_AREA, _MM2), "sac_ap_mm": (_AP, _MM)},
    _BODY: {"body_ap_mm": (_AP, _MM)},
}


def export_dicom(source: Source, labels: NDArray[np.uint8], result: Result, folder: Path) -> list[Path]:
    """Write the segmentation, and the report if anything was measured. Other input than DICOM gets neither.

    `labels` are the spine's (k, j, i) or the tendon's masks. Raises `InputRefused` if the headers do not allow it.
    """
    with Opener() as opener:
        if format_of(source.files[0], opener) is not Format.DICOM:
            return []
    if result.task == "spine":
        structures, groups = [_CANAL, _SAC, _BODY], list(_spine_groups(result.measurements))
    else:
        structures, groups = [_TENDON], list(_tendon_groups(result.measurements))
    headers, model = source_headers(source), result.model or "mskcad"
    notes = [result.caveat] if result.caveat else []
    cautions = [*notes, *result.flag_meanings.values()]
    with hushed():
        try:
            segmentation = make_segmentation(
                source, headers, labels, structures, model=model, edited=result.edited, notes=cautions
            )
            objects: dict[str, Dataset] = {SEG_FILE: segmentation}
            if groups:
                flags = [Flag(code, meaning) for code, meaning in result.flag_meanings.items()]
                report = make_report(headers, segmentation, groups, model=model, notes=notes, flags=flags)
                objects[SR_FILE] = report
        except (ValueError, AttributeError, LookupError, TypeError):
            # Their own words quote the values that they dislike, patients' names among them.
            raise InputRefused("The source's DICOM header has values that a new DICOM object may not have.") from None
        for name, dataset in objects.items():
            dataset.SpecificCharacterSet = "ISO_IR 192"
            with atomic_path(folder / name) as scratch:
                dataset.save_as(scratch)
    return [folder / name for name in objects]


def _spine_groups(measurements: "SpineMeasurements") -> Iterator[Group]:
    for level in measurements.levels:
        for structure, fields in _SPINE_QUANTITIES.items():
            quantities = [
                Quantity(name, value, unit, level.calipers_lps_mm.get(field))
                for field, (name, unit) in fields.items()
                if (value := getattr(level, field)) is not None
            ]
            if quantities:
                yield Group(f"{level.name} {structure.name}", structure, quantities)


def _tendon_groups(assessment: "TendonAssessment") -> Iterator[Group]:
    for view in assessment.views:
        if (measured := view.measurements) is None:
            continue
        quantities = [
            Quantity(
                Code(f"{kind}-thick", PRIVATE_SCHEME, f"{kind.capitalize()} thickness"),
                *((caliper.length_px, _PIXELS) if caliper.length_mm is None else (caliper.length_mm, _MM)),
                ends=caliper.ends_xy,
            )
            for kind, caliper in (("median", measured.median), ("maximum", measured.maximum), ("site", measured.site))
            if caliper is not None
        ]
        area = (measured.visible_area_px, _PIXELS) if view.pixel_mm is None else (measured.visible_area_mm2, _MM2)
        quantities.append(Quantity(_AREA, *area))
        quantities.append(
            Quantity(Code("echogenicity", PRIVATE_SCHEME, "Mean grey level"), measured.echo.mean, _NO_UNIT)
        )
        yield Group(f"Tendon, frame {view.frame + 1}, pane {view.pane + 1}", _TENDON, quantities, view.frame)
