"""Filling and reading the scene through Slicer's own functions, and never through the extension's."""

import msgspec
import numpy as np
import onnx
import slicer
import vtk
from cohort.toys import toy_model
from onnx import TensorProto, helper, numpy_helper
from vtk.util.numpy_support import numpy_to_vtk

from mskcad.files import sha256
from mskcad.models.card import ClassifierCard, NetworkCard
from mskcad.models.folder import read_card

FLIP = np.diag([-1.0, -1, 1, 1])
BODY, CANAL, SAC, TENDON = "Vertebral body", "Spinal canal", "Dural sac", "Supraspinatus tendon"


def add_scan(volume, name="scan"):
    return slicer.util.addVolumeFromArray(volume.array_kji, FLIP @ volume.ijk_to_lps, name)


def add_series(volume, offsets_lps_mm):
    """As the DICOM module holds slices that are each off the square grid by an offset: under a grid transform."""
    node = add_scan(volume)
    slices, rows, columns = volume.array_kji.shape
    field, directions, transform = vtk.vtkImageData(), vtk.vtkMatrix4x4(), slicer.vtkOrientedGridTransform()
    field.SetDimensions(2, 2, slices)
    field.SetOrigin(node.GetOrigin())
    field.SetSpacing(np.multiply(node.GetSpacing(), (columns, rows, 1)))
    field.GetPointData().SetScalars(numpy_to_vtk(np.repeat(offsets_lps_mm @ FLIP[:3, :3], 4, axis=0), deep=True))
    node.GetIJKToRASDirectionMatrix(directions)
    transform.SetGridDirectionMatrix(directions)
    transform.SetDisplacementGridData(field)
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode", "scan acquisition transform")
    parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())
    return node


def add_picture(pixels, name="picture", spacing=1.0):
    """As Slicer holds a PNG: (frames, rows, columns), perhaps with colours."""
    kind = "vtkMRMLVectorVolumeNode" if pixels.ndim == 4 else "vtkMRMLScalarVolumeNode"
    return slicer.util.addVolumeFromArray(pixels, np.diag([-spacing, -spacing, 1, 1]), name, kind)


def add_sequence(frames, **attributes):
    """As the DICOM module holds an ultrasound. Returns the proxy volume and the browser."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "cine")
    for index, frame in enumerate(frames):
        node = add_picture(frame[None])
        for name, value in attributes.items():
            node.SetAttribute(name, value)
        sequence.SetDataNodeAtValue(node, f"{index * 0.04:.3f}")
        slicer.mrmlScene.RemoveNode(node)
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.AddSynchronizedSequenceNode(sequence)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser.GetProxyNode(sequence), browser


def add_segmentation(volume_node, **masks):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "mine")
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)
    for name, values in masks.items():
        node.GetSegmentation().AddEmptySegment(name, name)
        paint(node, name, values, volume_node)
    return node


def move(node, *, warp=False):
    """Put a node under a transform that turns and shifts it, or that bends it."""
    if warp:
        corners = np.array(np.meshgrid(*[(-90.0, 90.0)] * 3)).reshape(3, -1).T
        source, target, transform = vtk.vtkPoints(), vtk.vtkPoints(), vtk.vtkThinPlateSplineTransform()
        for point, shift in zip([*corners, (0, 0, 0)], [*np.zeros((8, 3)), (9, -6, 0)], strict=True):
            source.InsertNextPoint(point)
            target.InsertNextPoint(np.add(point, shift))
        transform.SetBasisToR()
        transform.SetSourceLandmarks(source)
        transform.SetTargetLandmarks(target)
    else:
        transform = vtk.vtkTransform()
        transform.Translate(50, -10, 20)
        transform.RotateWXYZ(25, 0.3, 0.2, 1)
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())
    return transform


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def segment_names(node):
    return [node.GetSegmentation().GetSegment(each).GetName() for each in node.GetSegmentation().GetSegmentIDs()]


def mask(node, name, volume_node):
    segment_id = node.GetSegmentation().GetSegmentIdBySegmentName(name)
    assert segment_id, f"there is no segment {name}"
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, volume_node) > 0


def paint(node, name, values, volume_node):
    segment_id = node.GetSegmentation().GetSegmentIdBySegmentName(name)
    node.GetSegmentation().SeparateSegmentLabelmap(segment_id)
    slicer.util.updateSegmentBinaryLabelmapFromArray(values.astype(np.uint8), node, segment_id, volume_node)


def spine_labels(node, volume_node):
    """The three segments as the shell's label map."""
    body, canal, sac = (mask(node, name, volume_node) for name in (BODY, CANAL, SAC))
    assert not (sac & ~canal).any(), "the canal must include the sac"
    return np.select([sac, canal, body], [2, 1, 3])


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def visible_lines():
    """The line markups on show, by name."""
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")
    return {node.GetName(): node for node in nodes if node.GetDisplayVisibility()}


def toy_classifier(folder):
    """The toy tendon model, with a classifier that calls an outline "thick" by its share of the radius map."""
    toy_model(folder, "tendon", starter=False, name="<b>thick or thin")
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0),
            helper.make_node("Gemm", ["means", "weights", "offsets"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"], axis=1),
        ],
        "toy",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 3, "y", "x"])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["n", 2])],
        [
            numpy_helper.from_array(np.float32([[0, 0], [0, 40], [0, 0]]), "weights"),
            numpy_helper.from_array(np.float32([0, 32.5]), "offsets"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "classifier.onnx")
    (folder / "classifier.safetensors").write_bytes(b"never read on the CPU")
    classifier = ClassifierCard(
        network=NetworkCard(name="toy"), size_yx=(64, 64), inputs="PI", classes=("thin", "thick")
    )
    files = {path.name: sha256(path) for path in folder.glob("*er.*")}
    card = msgspec.structs.replace(read_card(folder), classifier=classifier, files=files)
    (folder / "model.json").write_bytes(msgspec.json.encode(card))
    return folder
