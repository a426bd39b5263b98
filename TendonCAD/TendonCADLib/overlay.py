"""The classifier's two position maps, laid over the image."""

import numpy as np
import slicer

from mskcad.desktop.grid import Node
from TendonCADLib.clip import Clip
from TendonCADLib.presentation import View

MAPS = ("Radius map", "Angle map")
_ROLE = "positionMap"


def show_map(parameterNode: Node, clip: Clip, segmentationNode: Node, segmentId: str, view: View, index: int) -> None:
    """Show `MAPS[index]` for a view of `clip`, which is a plain volume or one frame of a sequence."""
    from mskcad.tendon.position_maps import OUTSIDE, position_maps

    mask_kji = clip.read(segmentationNode, segmentId)
    left, top, right, bottom = view["box"]
    pane = (0 if clip.frames else view["frame"], slice(top, bottom), slice(left, right))
    values = np.full(mask_kji.shape, OUTSIDE, np.float32)
    values[pane] = position_maps(mask_kji[pane], view["pixel_mm"])[index]

    node = parameterNode.GetNodeReference(_ROLE)
    if node is None:
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
        parameterNode.SetNodeReferenceID(_ROLE, node.GetID())
    node.SetName(MAPS[index])
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(clip.grid.ijkToRas))
    node.SetAndObserveTransformNodeID(clip.volumeNode.GetTransformNodeID())
    slicer.util.updateVolumeFromArray(node, values)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeRainbow")
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, 1)
    display.SetInterpolate(False)
    display.SetThreshold(0, 1)
    display.SetApplyThreshold(True)
    slicer.util.setSliceViewerLayers(foreground=node, foregroundOpacity=0.6)


def hide_map(parameterNode: Node) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if view.GetForegroundVolumeID() and view.GetForegroundVolumeID() == parameterNode.GetNodeReferenceID(_ROLE):
            view.SetForegroundVolumeID(None)
