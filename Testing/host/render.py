"""Pictures of a slice or 3D view, drawn by Slicer's own displayable managers."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy


def _picture(view_node, factory, managers, size_xy, *, before=None, after=None):
    renderer, window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
    window.SetOffScreenRendering(1)
    window.SetMultiSamples(0)
    window.SetSize(*size_xy)
    window.AddRenderer(renderer)
    interactor = vtk.vtkGenericRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
    for name in managers:
        if not factory.IsDisplayableManagerRegistered(f"vtkMRML{name}"):
            factory.RegisterDisplayableManager(f"vtkMRML{name}")
    if before:
        before(renderer)
    group = factory.InstantiateDisplayableManagers(renderer)
    group.SetMRMLDisplayableNode(view_node)
    if after:
        after(renderer)
    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.ReadFrontBufferOff()
    grab.Update()
    pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(*size_xy[::-1], -1)
    group.SetMRMLDisplayableNode(None)
    return np.array(pixels[::-1])


def slice_view(name, size_xy=(400, 400)):
    """The Red, Yellow or Green view as an RGB array."""
    node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
    logic = slicer.app.applicationLogic().GetSliceLogic(node)
    logic.ResizeSliceNode(*size_xy)

    def add_image(renderer):
        mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        mapper.SetInputConnection(logic.GetImageDataConnection())
        actor.SetMapper(mapper)
        actor.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(actor)

    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    return _picture(
        node, factory, ("SegmentationsDisplayableManager2D", "MarkupsDisplayableManager"), size_xy, before=add_image
    )


def three_d_view(size_xy=(400, 400)):
    """The segmentations' surfaces as an RGB array, seen from the patient's left and a little behind."""

    def aim(renderer):
        camera = renderer.GetActiveCamera()
        camera.SetFocalPoint(0, 0, 0)
        camera.SetPosition(-1, -0.3, 0)
        camera.SetViewUp(0, 0, 1)
        renderer.ResetCamera()
        camera.Zoom(1.3)
        renderer.SetBackground(0.11, 0.13, 0.2)

    node = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLViewNode")
    factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
    return _picture(node, factory, ("SegmentationsDisplayableManager3D",), size_xy, after=aim)
