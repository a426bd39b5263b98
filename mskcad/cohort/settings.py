"""The choices that shape a result, the same in Slicer, the shell and Python."""

from pathlib import Path
from typing import get_args

from msgspec import Struct, field, structs

from mskcad.errors import MskcadError
from mskcad.images.limits import check_pixel_mm
from mskcad.models.card import Task
from mskcad.models.runtime import Device
from mskcad.spine.options import MeasureOptions


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Raises `MskcadError` for a value that cannot be used.

    >>> settings = Settings(task="tendon", pixel_mm=0.08)
    >>> settings = Settings(task="spine", spine=MeasureOptions(level_names="L5"), dicom=True)
    """

    task: Task
    # A model folder (a `Path` will do), or None for the starter model.
    model: str | None = None
    device: Device = "auto"
    # For pictures that get no scale from DICOM or from a case list.
    pixel_mm: float | None = None
    spine: MeasureOptions = field(default_factory=MeasureOptions)
    # The user has looked at the outlines and vouches for them.
    accept: bool = False
    # Also write a DICOM SEG and a measurement report, for DICOM input.
    dicom: bool = False

    def __post_init__(self) -> None:
        for name, value, choices in (("task", self.task, get_args(Task)), ("device", self.device, get_args(Device))):
            if value not in choices:
                raise MskcadError(f"The {name} must be one of {', '.join(choices)}, not {value!r}.")
        check_pixel_mm(self.pixel_mm)
        if self.model is not None:
            # A worker may run in another folder.
            structs.force_setattr(self, "model", str(Path(self.model).absolute()))
