"""Numbers as a DICOM structured report, after template TID 1500 (PS3.16)."""

from collections.abc import Sequence
from dataclasses import dataclass

import highdicom as hd
import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.sr.coding import Code

from mskcad import __version__
from mskcad.flags import Flag
from mskcad.images.dicom_seg import MANUFACTURER, Structure, new_series, short_text

PRIVATE_SCHEME = "99MSKCAD"
_SERIES_NUMBER = 902
_DEVICE = hd.sr.CodedConcept("121007", "DCM", "Device")
_IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
_FLAG = Code("flag", PRIVATE_SCHEME, "Reason for doubt")


@dataclass(frozen=True)
class Quantity:
    """One number. `ends` are its caliper's: LPS millimetres in a CT, or (column, row) of pixel centres in a picture."""

    name: Code
    value: float
    unit: Code
    ends: ArrayLike | None = None


@dataclass(frozen=True)
class Group:
    """The numbers of one structure at one place, such as "L4 spinal canal". `frame` is a cine's, counted from 0."""

    title: str
    structure: Structure
    quantities: Sequence[Quantity]
    frame: int | None = None


def make_report(
    headers: Sequence[Dataset],
    segmentation: Dataset,
    groups: Sequence[Group],
    *,
    model: str,
    notes: Sequence[str] = (),
    flags: Sequence[Flag] = (),
) -> hd.sr.Comprehensive3DSR:
    """Every group carries the model, `notes` and `flags`, since a viewer may show one group alone."""
    algorithm = hd.sr.AlgorithmIdentification(model, __version__, [*notes, *(flag.meaning for flag in flags)] or None)
    doubts = [hd.sr.QualitativeEvaluation(_FLAG, Code(f.code, PRIVATE_SCHEME, f.code.replace("_", " "))) for f in flags]
    observer = hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID(), name="mskcad", manufacturer_name=MANUFACTURER)
    images = list({header.SOPInstanceUID: header for header in headers}.values())
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(_DEVICE, observer)),
        procedure_reported=_IMAGING_PROCEDURE,
        imaging_measurements=[
            hd.sr.MeasurementsAndQualitativeEvaluations(
                tracking_identifier=hd.sr.TrackingIdentifier(uid=hd.UID(), identifier=short_text(group.title)),
                finding_type=group.structure.code,
                algorithm_id=algorithm,
                measurements=[_measurement(quantity, headers[0], group.frame) for quantity in group.quantities],
                qualitative_evaluations=doubts or None,
            )
            for group in groups
        ],
    )
    return hd.sr.Comprehensive3DSR(
        evidence=[*images, segmentation],
        content=content,
        is_complete=True,
        **new_series(_SERIES_NUMBER, "Measurements (research use only)"),
    )


def _measurement(quantity: Quantity, image: Dataset, frame: int | None) -> hd.sr.Measurement:
    calipers: list[hd.sr.CoordinatesForMeasurement | hd.sr.CoordinatesForMeasurement3D] = []
    if quantity.ends is not None:
        ends = np.asarray(quantity.ends, float)
        if ends.shape[1] == 3:
            calipers.append(hd.sr.CoordinatesForMeasurement3D("POLYLINE", ends, image.FrameOfReferenceUID))
        else:
            numbers = [frame + 1] if frame is not None and "NumberOfFrames" in image else None
            picture = hd.sr.SourceImageForRegion(image.SOPClassUID, image.SOPInstanceUID, numbers)
            # DICOM counts from the corner of the first pixel, not from its centre.
            calipers.append(hd.sr.CoordinatesForMeasurement("POLYLINE", ends + 0.5, picture))
    return hd.sr.Measurement(quantity.name, float(quantity.value), quantity.unit, referenced_coordinates=calipers)
