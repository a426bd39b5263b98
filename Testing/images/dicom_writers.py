"""Writing small DICOM files as scanners do, with pydicom alone."""

import numpy as np
from pydicom import Dataset, uid

PATIENT_NAME = "Müller^腰椎"
BIRTH_DATE = "19310402"
STUDY = uid.generate_uid(entropy_srcs=["study"])


def dataset(pixels, sop_class, modality, *, photometric="MONOCHROME2", **fields):
    """`pixels` is (rows, columns), with frames in front or colours behind."""
    data = Dataset()
    data.SpecificCharacterSet = "ISO_IR 192"
    data.SOPClassUID, data.SOPInstanceUID, data.Modality = sop_class, uid.generate_uid(), modality
    data.StudyInstanceUID, data.SeriesInstanceUID = STUDY, uid.generate_uid()
    data.PatientName, data.PatientBirthDate, data.PatientID = PATIENT_NAME, BIRTH_DATE, "P1"
    data.set_pixel_data(np.ascontiguousarray(pixels), photometric, 8 * pixels.itemsize, generate_instance_uid=False)
    data.update(fields)
    return data


def item(**fields):
    one = Dataset()
    one.update(fields)
    return one


def save(data, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def ct_slices(volume, *, first_number=1, **fields):
    """One data set for each k, stored with an offset of 1024 as most scanners do."""
    spacing = volume.spacing_ijk_mm
    common = {
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": 2,
        "FrameOfReferenceUID": uid.generate_uid(entropy_srcs=["frame"]),
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": decimals((volume.ijk_to_lps[:3, :2] / spacing[:2]).T),
        "PixelSpacing": decimals(spacing[1::-1]),
        "SliceThickness": f"{spacing[2]:.3f}",
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    return [
        dataset(
            (plane + 1024).astype(np.uint16),
            uid.CTImageStorage,
            "CT",
            InstanceNumber=first_number + k,
            ImagePositionPatient=decimals((volume.ijk_to_lps @ [0, 0, k, 1])[:3]),
            **common | fields,
        )
        for k, plane in enumerate(volume.array_kji)
    ]


def save_series(slices, folder):
    """File names have no suffix, and say nothing of the order."""
    for index, data in zip(np.random.default_rng(0).permutation(len(slices)), slices, strict=True):
        save(data, folder / f"IM{index}")
    return folder


def enhanced(slices):
    """The same slices as the frames of one enhanced CT file."""
    first = slices[0]
    return dataset(
        np.stack([one.pixel_array for one in slices]),
        uid.EnhancedCTImageStorage,
        "CT",
        FrameOfReferenceUID=first.FrameOfReferenceUID,
        SharedFunctionalGroupsSequence=[
            item(
                PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)],
                PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)],
            )
        ],
        PerFrameFunctionalGroupsSequence=[
            item(
                PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
                PlaneOrientationSequence=[item(ImageOrientationPatient=one.ImageOrientationPatient)],
            )
            for one in slices
        ],
    )


def region(left, top, right, bottom, pixel_mm, *, spatial_format=1, data_type=1, units=3):
    """`right` and `bottom` are the last pixels inside, as in DICOM."""
    return item(
        RegionSpatialFormat=spatial_format,
        RegionDataType=data_type,
        RegionLocationMinX0=left,
        RegionLocationMinY0=top,
        RegionLocationMaxX1=right,
        RegionLocationMaxY1=bottom,
        PhysicalUnitsXDirection=units,
        PhysicalUnitsYDirection=units,
        PhysicalDeltaX=pixel_mm / 10,
        PhysicalDeltaY=pixel_mm / 10,
    )


def ultrasound(pixels, *regions, photometric="MONOCHROME2", **fields):
    is_cine = pixels.ndim == (3 if photometric.startswith(("MONO", "PALETTE")) else 4)
    sop_class = uid.UltrasoundMultiFrameImageStorage if is_cine else uid.UltrasoundImageStorage
    return dataset(
        pixels, sop_class, "US", photometric=photometric, SequenceOfUltrasoundRegions=list(regions), **fields
    )
