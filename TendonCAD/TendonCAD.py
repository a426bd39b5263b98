"""The TendonCAD module's entry file. Slicer runs it at start-up, so it imports nothing heavy."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# The extension's own engine must win over any that pip installed.
sys.path.insert(0, str(next(each for each in Path(__file__).resolve().parents if (each / "mskcad").is_dir())))

from TendonCADLib.logic import TendonCADLogic
from TendonCADLib.panel import TendonCADWidget

from mskcad.desktop.module import describe_module

__all__ = ["TendonCAD", "TendonCADLogic", "TendonCADTest", "TendonCADWidget"]


class TendonCAD(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        purpose = (
            "Outlines and measures the supraspinatus tendon on shoulder ultrasound. "
            "With a model trained on labelled cases, it also classifies the tendon."
        )
        describe_module(self, purpose=purpose, method="The networks are NASUNet and NASNet-PI.")
        parent.categories = ["Segmentation", "Ultrasound"]


class TendonCADTest(ScriptedLoadableModuleTest):
    """For "Reload and Test". It adds to the scene, and removes nothing."""

    def runTest(self) -> None:
        self.delayDisplay("Outlining the simulated shoulder")
        logic = TendonCADLogic()
        thickness_mm = logic.measure(logic.process(logic.loadSample()))["thickness_mm"]
        self.assertTrue(2 < thickness_mm < 10, f"A tendon of {thickness_mm} mm is not plausible.")
        self.delayDisplay("Test passed")
