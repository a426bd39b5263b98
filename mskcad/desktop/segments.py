"""Reading and writing segments, and knowing afterwards which model drew one and whether it was edited.

That knowledge lives in the segment's tags, so it follows undo, a saved scene and a `.seg.nrrd` file.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray

from mskcad.desktop.grid import Grid, Node, labelmap, resample, voxels
from mskcad.desktop.structures import Structure
from mskcad.errors import InputRefused
from mskcad.images.crops import Crop, bounding_box

Mask = NDArray[np.bool_]

STARTER = ""
"""The model folder that stands for the starter model."""

_STRUCTURE_TAG, _MODEL_TAG, _DIGEST_TAG = "mskcad.structure", "mskcad.model", "mskcad.digest"
LABELMAP = "Binary labelmap"


def find(segmentationNode: Node, structure: Structure) -> str | None:
    """The ID of the segment that a model wrote for this structure."""
    ids = segmentationNode.GetSegmentation().GetSegmentIDs()
    return next((each for each in ids if _tag(segmentationNode, each, _STRUCTURE_TAG) == structure.key), None)


def names(segmentationNode: Node) -> dict[str, str]:
    """Each segment's name, by its ID."""
    segmentation = segmentationNode.GetSegmentation()
    return {each: segmentation.GetSegment(each).GetName() for each in segmentation.GetSegmentIDs()}


def has_all(segmentationNode: Node, namesOrIds: Iterable[str]) -> bool:
    known = names(segmentationNode)
    return all(each in known or each in known.values() for each in namesOrIds)


def named(segmentationNode: Node, namesOrIds: Sequence[str]) -> list[str]:
    """The IDs of segments that are given by name or by ID. Raises `InputRefused` for one that is not there."""
    known = names(segmentationNode)
    ids = {name: each for each, name in known.items()} | {each: each for each in known}
    if absent := [each for each in namesOrIds if each not in ids]:
        raise InputRefused(f"{segmentationNode.GetName()} has no segment {absent[0]!r}.")
    return [ids[each] for each in namesOrIds]


def model_of(segmentationNode: Node, segmentId: str) -> str | None:
    """The folder of the model that drew a segment; None if none did."""
    tag = _tag(segmentationNode, segmentId, _MODEL_TAG)
    return None if tag is None else STARTER if tag == "starter" else unquote(tag)


def is_edited(segmentationNode: Node, segmentId: str) -> bool:
    """Whether a model drew the segment, and it has changed since."""
    drawn = _tag(segmentationNode, segmentId, _DIGEST_TAG)
    return drawn is not None and drawn != digest(segmentationNode, segmentId)


def digest(segmentationNode: Node, segmentId: str) -> str:
    """A hash of a segment's shape, which saving, moving and sharing a layer do not change."""
    mask_kji = _stored(segmentationNode, segmentId)[0]
    mask_kji = mask_kji[bounding_box(mask_kji)]
    return hashlib.sha256(repr(mask_kji.shape).encode() + np.packbits(mask_kji).tobytes()).hexdigest()[:16]


def read(segmentationNode: Node, segmentId: str, grid: Grid) -> Mask:
    """A segment on any grid."""
    return resample(*_stored(segmentationNode, segmentId), grid).whole().view(bool)


def read_labels(segmentationNode: Node, values: Iterable[tuple[str, int]], grid: Grid) -> Crop:
    """Segments as one label map: each ID is painted with its value, in their order."""
    masks = ((resample(*_stored(segmentationNode, segmentId), grid), value) for segmentId, value in values)
    return Crop.merged(grid.shape_kji, masks)


def write(segmentationNode: Node, structure: Structure, mask: Crop, grid: Grid, model: str | None) -> str:
    """Replace or add the structure's segment, and return its ID. `grid` must lie under the node's own transform.

    `model` is None for an outline that is the user's own.
    """
    segmentation = segmentationNode.GetSegmentation()
    segmentId = find(segmentationNode, structure)
    if segmentId is None:
        segmentId = segmentation.AddEmptySegment(structure.key)
        structure.describe(segmentation.GetSegment(segmentId))
        if (display := segmentationNode.GetDisplayNode()) is not None:
            display.SetSegmentOpacity3D(segmentId, structure.opacity3D)
    # In a layer of its own, the segment can overlap the others without cutting into them.
    segmentation.SeparateSegmentLabelmap(segmentId)
    image = labelmap(mask.array_kji, mask.start_kji)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(grid.ijkToRas))
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    if image.IsEmpty():
        logic.ClearSegment(segmentationNode, segmentId)
        # A cleared labelmap counts as floating point, which the 3D view reports as an error.
        segmentation.GetSegment(segmentId).GetRepresentation(LABELMAP).AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    elif not logic.SetBinaryLabelmapToSegment(image, segmentationNode, segmentId, logic.MODE_REPLACE):
        raise RuntimeError(f"Slicer could not store the segment {structure.name!r}.")
    segment = segmentation.GetSegment(segmentId)
    segment.SetTag(_STRUCTURE_TAG, structure.key)
    if model is not None:
        segment.SetTag(_MODEL_TAG, quote(model, safe="") or "starter")
        segment.SetTag(_DIGEST_TAG, digest(segmentationNode, segmentId))
    return str(segmentId)


def _tag(segmentationNode: Node, segmentId: str, name: str) -> str | None:
    value = vtk.reference("")
    segment = segmentationNode.GetSegmentation().GetSegment(segmentId)
    return str(value.get()) if segment is not None and segment.GetTag(name, value) else None


def _stored(segmentationNode: Node, segmentId: str) -> tuple[Mask, Grid]:
    """A segment on the grid that it is kept on."""
    segmentation = segmentationNode.GetSegmentation()
    segment = segmentation.GetSegment(segmentId)
    if segment is not None and segment.GetRepresentation(LABELMAP) is None:
        segmentation.CreateRepresentation(LABELMAP)  # It came as a surface, or as contours.
    image: Any = segment and segment.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return np.zeros((0, 0, 0), bool), Grid((0, 0, 0), np.eye(4), None)
    return voxels(image) == segment.GetLabelValue(), Grid.ofLabelmap(image, segmentationNode)
