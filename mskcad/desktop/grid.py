"""Voxel grids in the scene, and moving masks between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike, NDArray
from vtk.util import numpy_support

from mskcad.images.crops import Crop, bounding_box

Node = Any
"""An MRML node. Slicer's classes carry no types."""

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Its own inverse."""

_PROBES = 16


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxels `array[k, j, i]` of a node. `ijkToRas` leads to the node's own RAS, below `transformNode`."""

    shape_kji: tuple[int, ...]
    ijkToRas: NDArray[np.float64]
    transformNode: Node | None

    @classmethod
    def ofVolume(cls, volumeNode: Node) -> "Grid":
        matrix = vtk.vtkMatrix4x4()
        volumeNode.GetIJKToRASMatrix(matrix)
        return cls._of(volumeNode.GetImageData(), matrix, volumeNode)

    @classmethod
    def ofLabelmap(cls, image: Any, segmentationNode: Node) -> "Grid":
        matrix = vtk.vtkMatrix4x4()
        image.GetImageToWorldMatrix(matrix)
        return cls._of(image, matrix, segmentationNode)

    @classmethod
    def _of(cls, image: Any, matrix: Any, node: Node) -> "Grid":
        whole = cls(image.GetDimensions()[::-1], slicer.util.arrayFromVTKMatrix(matrix), node.GetParentTransformNode())
        return whole.part(image.GetExtent()[4::-2], whole.shape_kji)

    def part(self, start_kji: ArrayLike, shape_kji: tuple[int, ...]) -> "Grid":
        """A box of this grid's lattice."""
        shift = np.eye(4)
        shift[:3, 3] = np.asarray(start_kji)[::-1]
        return Grid(shape_kji, self.ijkToRas @ shift, self.transformNode)

    def toWorld(self) -> Any:
        """The VTK transform from (i, j, k) to world RAS. It may be non-linear."""
        return self.transformTo(Grid((), np.eye(4), None))

    def transformTo(self, other: "Grid") -> Any:
        """The VTK transform from this grid's (i, j, k) to the other's."""
        between, chain = vtk.vtkGeneralTransform(), vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(self.transformNode, other.transformNode, between)
        chain.PostMultiply()
        chain.Concatenate(self.ijkToRas.ravel())
        chain.Concatenate(between)
        chain.Concatenate(np.linalg.inv(other.ijkToRas).ravel())
        # Reslicing is many times faster when it can see that a transform is linear.
        linear = vtk.vtkTransform()
        return linear if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(chain, linear) else chain


def voxels(image: Any) -> NDArray[Any]:
    """A view of a one-channel VTK image, as `array[k, j, i]`."""
    values = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return np.asarray(values).reshape(image.GetDimensions()[::-1])


def labelmap(mask_kji: NDArray[Any], start_kji: Sequence[int] = (0, 0, 0)) -> Any:
    """A VTK image of the mask's bounding box, whose extent keeps the mask's indices, counted from `start_kji`."""
    box, image = bounding_box(mask_kji), slicer.vtkOrientedImageData()
    image.SetExtent(np.add(_extent(box), np.repeat(start_kji[::-1], 2)).tolist())
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    if not image.IsEmpty():
        voxels(image)[:] = mask_kji[box]
    return image


def resample(mask_kji: NDArray[Any], source: Grid, target: Grid) -> Crop:
    """The mask on another grid, by nearest voxel, through whatever transforms lie between the two."""
    image, nothing = labelmap(mask_kji), Crop.merged(target.shape_kji, ())
    if image.IsEmpty():
        return nothing
    # A non-linear transform is inverted voxel by voxel, which over a whole scan would freeze Slicer for minutes.
    box = _reach(image.GetExtent(), source.transformTo(target), target.shape_kji)
    if any(side.start >= side.stop for side in box):
        return nothing
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(image)
    reslice.SetResliceTransform(target.transformTo(source))
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(_extent(box))
    reslice.Update()
    return Crop(target.shape_kji, tuple(side.start for side in box), voxels(reslice.GetOutput()).copy())


def _extent(box: tuple[slice, ...]) -> list[int]:
    return [end for side in box[::-1] for end in (side.start, side.stop - 1)]


def _reach(extent: Sequence[int], transform: Any, shape_kji: tuple[int, ...]) -> tuple[slice, ...]:
    """The box of a grid of this shape that holds all that `transform` makes of an extent."""
    sides = (np.linspace(extent[axis] - 0.5, extent[axis + 1] + 0.5, _PROBES) for axis in (0, 2, 4))
    probes, moved = vtk.vtkPoints(), vtk.vtkPoints()
    probes.SetData(numpy_support.numpy_to_vtk(np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 3), deep=True))
    transform.TransformPoints(probes, moved)
    low_kji, high_kji = np.reshape(moved.GetBounds(), (3, 2))[::-1].T
    margin = 1 + (high_kji - low_kji) / _PROBES  # For a bulge between two probes.
    starts, stops = np.clip([low_kji - margin, high_kji + margin + 1], 0, shape_kji).astype(int).tolist()
    return tuple(map(slice, starts, stops))
