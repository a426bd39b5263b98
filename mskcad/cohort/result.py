"""One case's result, and its form in `result.json`."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from mskcad import __version__
from mskcad.models.card import Task

FORMAT_VERSION = 1
RESULT_FILE = "result.json"
OVERVIEW_FILE = "overview.png"
LABELS_FILE = "labels.nii.gz"
SEG_FILE = "segmentation.dcm"
SR_FILE = "measurements.dcm"
CASE_FILES = (RESULT_FILE, OVERVIEW_FILE, LABELS_FILE, "mask.png", "mask.nii.gz", SEG_FILE, SR_FILE)
TABLE_FILE = "results.csv"
REPORT_FILE = "report.html"

Status = Literal["ok", "refused", "failed"]

# What a case without measurements has in their place, so that a reader can rely on these keys.
_UNMEASURED: dict[Task, dict[str, Any]] = {
    "spine": {"levels": []},
    "tendon": {"pixel_mm": None, "thickness_mm": None, "diagnosis": None},
}


class Result(Struct, frozen=True, kw_only=True):
    """In `result.json` the fields of `measurements` stand beside the others."""

    format_version: int = FORMAT_VERSION
    task: Task
    # The name of the case's folder, and where its image came from. None for an image in memory.
    case: str | None = None
    source: str | None = None
    # "refused" is for input that cannot be used, and "failed" for any other trouble.
    status: Status = "ok"
    reason: str | None = None
    flags: tuple[str, ...] = ()
    flag_meanings: dict[str, str] = {}
    # The model's name, its fingerprint and its one line of caution. None for an outline from elsewhere.
    model: str | None = None
    model_sha256: str | None = None
    caveat: str | None = None
    # What ran the network. None if it did not run.
    device: str | None = None
    version: str = __version__
    edited: bool = False
    accepted: bool = False
    # `SpineMeasurements` or `TendonAssessment`, by task. None unless the status is "ok".
    measurements: Any = None

    def to_dict(self) -> dict[str, Any]:
        """The contents of `result.json`."""
        own = msgspec.to_builtins(self)
        measured = own.pop("measurements") or _UNMEASURED[self.task]
        return own | {name: value for name, value in measured.items() if name not in own}

    def to_json(self) -> bytes:
        """`result.json`, with a line for each top-level key, since a profile would fill thousands."""
        lines = [
            b'  "%s": %s' % (name.encode(), msgspec.json.format(msgspec.json.encode(value), indent=0))
            for name, value in self.to_dict().items()
        ]
        return b"{\n%s\n}\n" % b",\n".join(lines)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Result":
        """The reverse of `to_dict`. Raises `msgspec.ValidationError` for anything else."""
        result = msgspec.convert(fields, cls)
        if result.status != "ok":
            return result
        flags = [{"code": code, "meaning": meaning} for code, meaning in result.flag_meanings.items()]
        measurements = msgspec.convert(fields | {"flags": flags}, _measurements_type(result.task))
        return structs.replace(result, measurements=measurements)

    @classmethod
    def from_json(cls, text: bytes | str) -> "Result":
        """Read the contents of a `result.json`."""
        return cls.from_dict(msgspec.json.decode(text, type=dict))


def _measurements_type(task: Task) -> type[Struct]:
    # Imported here so that neither task pays for the other's libraries.
    if task == "spine":
        from mskcad.spine.results import SpineMeasurements

        return SpineMeasurements
    from mskcad.tendon.results import TendonAssessment

    return TendonAssessment
