"""How both modules present themselves to Slicer."""

from typing import Any

import slicer

from mskcad.desktop.effect import register_effect
from mskcad.desktop.structures import load_terminology


def describe_module(module: Any, *, purpose: str, method: str) -> None:
    """Fill in a `ScriptedLoadableModule`, and have its editor effect registered once Slicer has started."""
    name, parent = module.moduleName, module.parent
    parent.title = name
    parent.categories = ["Segmentation"]
    parent.dependencies = ["Segmentations", "Terminologies", "Markups", "Sequences", "Plots", "Tables"]
    parent.contributors = ["The TendonCAD contributors"]
    parent.helpText = (
        f"{purpose}<p>Choose an image and press Apply; everything runs on this computer. The Segment Editor has the "
        f"same model as its {name} effect.<p>This is a research tool, and not a medical device."
    )
    parent.acknowledgementText = f"{method} Each model's card names the data that it learned from."

    def onStarted() -> None:
        load_terminology()
        register_effect(name)

    slicer.app.connect("startupCompleted()", onStarted)
