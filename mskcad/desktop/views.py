"""Showing things in Slicer's views: a volume, a plane, a caliper, a table and a plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from mskcad.desktop.findings import Findings
from mskcad.desktop.grid import Grid, Node

Colour = tuple[float, float, float]
Cell = str | float | None

YELLOW: Colour = (1.0, 0.87, 0.25)
ORANGE: Colour = (1.0, 0.6, 0.25)
CYAN: Colour = (0.25, 0.82, 0.88)
MAGENTA: Colour = (0.94, 0.43, 0.9)
GREEN: Colour = (0.3, 0.7, 0.35)


def slice_nodes() -> list[Node]:
    """The slice views, Red first. There are none without a main window."""
    return sorted(slicer.util.getNodesByClass("vtkMRMLSliceNode"), key=lambda node: node.GetLayoutName() != "Red")


def show_volume(volumeNode: Node) -> None:
    """Put a volume in the slice views, unless it is there already."""
    shown = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    # A selector takes a volume as soon as it is added, which is before it has been read.
    if volumeNode.GetImageData() is None or all(node.GetBackgroundVolumeID() == volumeNode.GetID() for node in shown):
        return
    for red in slice_nodes()[:1]:
        red.SetOrientationToDefault()  # It may still lie in a level of the last scan.
        if volumeNode.GetImageData().GetDimensions()[2] == 1:
            red.RotateToVolumePlane(volumeNode)
    slicer.util.setSliceViewerLayers(background=volumeNode, fit=True)


def face_slices(volumeNode: Node) -> None:
    """Turn the Red view to the volume's own slices, which may be angled."""
    for red in slice_nodes()[:1]:
        red.SetOrientationToDefault()
        red.RotateToVolumePlane(volumeNode)


def slice_on_show(grid: Grid) -> int | None:
    """The k of the grid's slice that the Red view shows; None if it cuts across them, or lies outside."""
    for red in slice_nodes()[:1]:
        fromWorld, sliceToRas = grid.toWorld().GetInverse(), slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS())
        k, *aside = (fromWorld.TransformPoint(sliceToRas[:3] @ (x, y, 0, 1))[2] for x, y in ((0, 0), (20, 0), (0, 20)))
        if np.abs(np.subtract(aside, k)).max() < 0.5 and 0 <= round(k) < grid.shape_kji[0]:
            return round(float(k))
    return None


def centre_on(grid: Grid, ijk: ArrayLike, *, pan: bool = True) -> None:
    """Scroll every slice view to a point of a grid, and with `pan` bring it to the middle."""
    point = grid.toWorld().TransformPoint(np.asarray(ijk, float))
    for node in slice_nodes():
        (node.JumpSliceByCentering if pan else node.JumpSliceByOffsetting)(*point)


def show_plane(grid: Grid, ijk: ArrayLike, right_ijk: ArrayLike, up_ijk: ArrayLike, *, height_mm: float) -> None:
    """Turn the Red view to a plane through `ijk`, given by the steps that are to point right and up on the screen."""
    toWorld = grid.toWorld()
    origin, right, up = (
        np.array(toWorld.TransformPoint(np.add(ijk, step, dtype=float))) for step in (0, right_ijk, up_ijk)
    )
    right, up = right - origin, up - origin
    # A parent transform may shear, and a view's axes must be at right angles.
    normal = np.cross(up, right)
    axes = np.array([right, np.cross(right, normal), normal])
    sliceToRas = np.eye(4)
    sliceToRas[:3] = np.vstack([axes / np.linalg.norm(axes, axis=1, keepdims=True), origin]).T
    for red in slice_nodes()[:1]:
        width, height, depth = red.GetFieldOfView()
        red.SetFieldOfView(height_mm * width / height, height_mm, depth)
        red.SetSliceOrigin(0, 0, 0)
        slicer.util.updateVTKMatrixFromArray(red.GetSliceToRAS(), sliceToRas)
        red.UpdateMatrices()


class Calipers:
    """A module's line markups, each under a name of its own. They are reused, so that the scene does not fill up."""

    _PREFIX = "caliper."

    def __init__(self, parameterNode: Node) -> None:
        self._owner = parameterNode

    def node(self, key: str, colour: Colour = YELLOW, *, locked: bool = True) -> Node:
        node = self._owner.GetNodeReference(self._PREFIX + key)
        if node is None:
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode", key)
            node.CreateDefaultDisplayNodes()
            node.SetLocked(locked)
            # Slicer would print a length in "mm" even where a pixel's size is unknown. The name has the true figure.
            node.GetMeasurement("length").SetEnabled(False)
            display = node.GetDisplayNode()
            display.SetSelectedColor(colour)
            display.SetGlyphScale(1.2 if locked else 2.5)
            display.SetTextScale(2.6)
            display.SetVisibility3D(False)
            display.SetPropertiesLabelVisibility(False)
            display.SetPointLabelsVisibility(True)
            node.SetControlPointLabelFormat("")
            self._owner.SetNodeReferenceID(self._PREFIX + key, node.GetID())
        return node

    def show(
        self, key: str, grid: Grid, ends_ijk: ArrayLike, text: str, colour: Colour, *, locked: bool = True
    ) -> Node:
        """`text` stands at the second end, since calipers cross in the middle."""
        node = self.node(key, colour, locked=locked)
        node.SetName(text)
        node.SetAndObserveTransformNodeID(grid.transformNode.GetID() if grid.transformNode else None)
        ends_ras = np.asarray(ends_ijk) @ grid.ijkToRas[:3, :3].T + grid.ijkToRas[:3, 3]
        slicer.util.updateMarkupsControlPointsFromArray(node, ends_ras)
        node.SetNthControlPointLabel(0, "")
        node.SetNthControlPointLabel(1, f" {text}")
        node.SetDisplayVisibility(True)
        return node

    def hide(self, *keys: str) -> None:
        for key in keys:
            if (node := self._owner.GetNodeReference(self._PREFIX + key)) is not None:
                node.SetDisplayVisibility(False)


def start_placing(markupsNode: Node) -> None:
    """Let the user's next clicks in a view place this markup's points."""
    selection = slicer.app.applicationLogic().GetSelectionNode()
    selection.SetReferenceActivePlaceNodeClassName(markupsNode.GetClassName())
    selection.SetActivePlaceNodeID(markupsNode.GetID())
    slicer.app.applicationLogic().GetInteractionNode().SwitchToSinglePlaceMode()


def _linked(findings: Findings, name: str, className: str) -> Node:
    node = findings.linked(name)
    if node is None:
        node = slicer.mrmlScene.AddNewNodeByClass(className, f"{findings.segmentationNode.GetName()} {name}")
        findings.link(name, node)
    return node


def fill_table(findings: Findings, name: str, columns: Mapping[str, Sequence[Cell]]) -> Node:
    """The findings' table node of this name, holding `columns`. A missing number is NaN."""
    table = vtk.vtkTable()
    for heading, values in columns.items():
        text = any(isinstance(value, str) for value in values)
        column: Any = vtk.vtkStringArray() if text else vtk.vtkDoubleArray()
        column.SetName(heading)
        for value in values:
            column.InsertNextValue(("" if text else np.nan) if value is None else value)
        table.AddColumn(column)
    node = _linked(findings, name, "vtkMRMLTableNode")
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    return node


def fill_chart(
    findings: Findings, x: tuple[str, Sequence[float]], yTitle: str, lines: Mapping[str, tuple[Sequence[Cell], Colour]]
) -> Node:
    """The findings' chart node, with a line for each of `lines` against the named values `x`."""
    table = fill_table(findings, "profile", {x[0]: x[1]} | {name: values for name, (values, _) in lines.items()})
    chart = _linked(findings, "chart", "vtkMRMLPlotChartNode")
    chart.RemoveAllPlotSeriesNodeIDs()
    for name, (_, colour) in lines.items():
        series = _linked(findings, name, "vtkMRMLPlotSeriesNode")
        series.SetName(name)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName(x[0])
        series.SetYColumnName(name)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetColor(colour)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(findings.segmentationNode.GetName())
    chart.SetXAxisTitle(x[0])
    chart.SetYAxisTitle(yTitle)
    return chart


def show_chart(chartNode: Node) -> None:
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalPlotView)
    slicer.modules.plots.logic().ShowChartInLayout(chartNode)


def show_table(tableNode: Node) -> None:
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpTableView)
    slicer.app.applicationLogic().GetSelectionNode().SetActiveTableID(tableNode.GetID())
    slicer.app.applicationLogic().PropagateTableSelection()
