"""What the models outline. Names, colours and codes come from the extension's terminology file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slicer

RESOURCES = Path(__file__).with_name("resources")
TERMINOLOGY_FILE = RESOURCES / "terminology.json"


@dataclass(frozen=True)
class Structure:
    """`key` marks its segment, whatever the user renames that to. `labels` are the engine's values that make it up."""

    key: str
    name: str
    labels: tuple[int, ...]
    opacity3D: float = 1.0
    region: str = "^^"

    def describe(self, segment: Any) -> None:
        """Give a new segment its name, colour and code."""
        terminology = json.loads(TERMINOLOGY_FILE.read_bytes())
        context = terminology["SegmentationCategoryTypeContextName"]
        category, entry = next(
            (category, entry)
            for category in terminology["SegmentationCodes"]["Category"]
            for entry in category["Type"]
            if entry["3dSlicerLabel"] == self.name
        )
        segment.SetName(self.name)
        segment.SetColor([value / 255 for value in entry["recommendedDisplayRGBValue"]])
        regions = f"Anatomic codes - DICOM master list~{self.region}~^^"
        segment.SetTerminology(f"{context}~{_code(category)}~{_code(entry)}~^^~{regions}")


def load_terminology() -> None:
    """Let Slicer's terminology selector and DICOM export find the codes."""
    slicer.modules.terminologies.logic().LoadTerminologyFromFile(str(TERMINOLOGY_FILE))


def _code(entry: dict[str, Any]) -> str:
    return "^".join(entry[part] for part in ("CodingSchemeDesignator", "CodeValue", "CodeMeaning"))
