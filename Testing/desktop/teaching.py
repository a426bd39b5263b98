"""What a user does in the Teach tab. It imports only what Slicer bundles."""

import shutil
from contextlib import contextmanager

import slicer
from host import python_slicer, user


def open_study(module, folder, model):
    panel = user.open_module(module)
    panel.ui.modelPathEdit.currentPath = model
    panel.tabs.currentIndex = 1
    panel.teachTab.ui.studyPathEdit.currentPath = folder
    user.apply(panel.teachTab.label.runBar)
    assert panel.teachTab.label.case, user.read(panel.teachTab.label.runBar.ui.statusLabel)
    return panel


def outline_on_show(panel):
    """The tendon, or the sac."""
    case = panel.teachTab.label.case
    segment = case.segmentationNode.GetSegmentation().GetSegmentIDs()[-1]
    return slicer.util.arrayFromSegmentBinaryLabelmap(case.segmentationNode, segment, case.volumeNode)


def accept(panel, patient):
    user.type_into(panel.teachTab.ui.patientEdit, patient)
    user.click(panel.teachTab.ui.acceptButton)
    return user.wait_for(panel.teachTab.label.runBar)


def train(panel):
    return user.apply(panel.teachTab.train.runBar)


@contextmanager
def linked_training_packages():
    """Give the worker what the installer would for training, and nothing more."""
    from mskcad.desktop import packages

    packages.worker_process.stop_idle()
    python_slicer.link_packages(packages.packages_folder(), [packages.TORCH, *packages.FOR_TRAINING])
    try:
        yield
    finally:
        packages.worker_process.stop_idle()
        shutil.rmtree(packages.packages_folder())
