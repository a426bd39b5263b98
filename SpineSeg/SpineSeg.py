"""The SpineSeg module, as Slicer loads it at every start. Nothing heavy may be imported from here."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# The engine lies beside this file in a built extension, and one folder up in a checkout.
sys.path.insert(0, str(next(each for each in Path(__file__).resolve().parents if (each / "mskcad").is_dir())))

from SpineSegLib.logic import SpineSegLogic
from SpineSegLib.panel import SpineSegWidget

from mskcad.desktop.module import describe_module

__all__ = ["SpineSeg", "SpineSegLogic", "SpineSegTest", "SpineSegWidget"]


class SpineSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        describe_module(
            self,
            purpose="Outlines the spinal canal, dural sac and vertebral bodies on lumbar CT, and measures each level.",
            method="The network is DDU-Net, a dual densely connected U-Net.",
        )


class SpineSegTest(ScriptedLoadableModuleTest):
    """For "Reload and Test". It adds two nodes to the scene, and removes nothing."""

    def runTest(self) -> None:
        self.delayDisplay("Segmenting the sample slice")
        logic = SpineSegLogic()
        segmentationNode = logic.process(logic.loadSample())
        self.assertEqual(segmentationNode.GetSegmentation().GetNumberOfSegments(), 3)
        area_mm2 = logic.measure(segmentationNode)["narrowest_canal"]["canal_area_mm2"]
        self.assertTrue(100 < area_mm2 < 500, f"A canal of {area_mm2} mm² is not plausible.")
        self.delayDisplay("Test passed")
