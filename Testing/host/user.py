"""What a person does in Slicer. A control that is hidden or disabled cannot be used, here as there."""

import time

import slicer
from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtTest import QTest

from host.pythonqt import unwrap

_PATIENCE_S = 120


def _usable(widget):
    native = unwrap(widget)
    assert native.isVisible() and native.isEnabled(), f"{native.objectName()} cannot be used now"
    return native


def open_module(name):
    slicer.util.selectModule(name)
    unwrap(slicer.util.getModule(name).widgetRepresentation()).resize(460, 900)
    settle()
    return slicer.util.getModuleWidget(name)


def open_effect(name, segmentation_node, volume_node):
    """Returns the editor and the effect's Python object."""
    editor = open_module("SegmentEditor").editor
    editor.setSegmentationNode(segmentation_node)
    editor.setSourceVolumeNode(volume_node)
    editor.setActiveEffectByName(name)
    return editor, editor.activeEffect().self()


def click(button):
    _usable(button).click()


def press(widget, keys):
    """Keys such as "Ctrl+K", in the window that holds `widget`."""
    window = unwrap(widget).window()
    window.activateWindow()
    assert QTest.qWaitForWindowActive(window)
    QTest.keySequence(window.focusWidget() or window, QtGui.QKeySequence(keys))
    QTest.qWait(150)  # A button's shortcut holds it down for 100 ms.


def choose(combo_box, text):
    native = _usable(combo_box)
    index = native.findText(text)
    assert index >= 0, f"{text!r} is not offered"
    native.setCurrentIndex(index)
    native.activated.emit(index)


def type_into(field, text):
    native = _usable(field)
    native.selectAll()
    QTest.keyClick(native, QtCore.Qt.Key_Delete)
    QTest.keyClicks(native, text)
    QTest.keyClick(native, QtCore.Qt.Key_Return)


def click_row(table, row):
    native = _usable(table)
    native.scrollToItem(native.item(row, 0))
    QTest.mouseClick(native.viewport(), QtCore.Qt.LeftButton, pos=native.visualItemRect(native.item(row, 0)).center())


def read(label):
    """A label's text as it is seen."""
    return QtGui.QTextDocumentFragment.fromHtml(label.text).toPlainText() if label.visible else ""


def read_table(table):
    """A table's cells by heading."""
    return {
        table.horizontalHeaderItem(column).text().replace("\n", " "): [
            table.item(row, column).text() for row in range(table.rowCount)
        ]
        for column in range(table.columnCount)
    }


def settle():
    QtWidgets.QApplication.processEvents()


def wait_until(condition, patience_s=_PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline, "Slicer never got there"
        settle()
        time.sleep(0.005)


def has_ended(pid):
    import psutil  # Slicer does not bundle it, so `host.launch` would refuse it at the top.

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(run_bar):
    """Wait for a panel's or effect's job, and return its status text."""
    wait_until(lambda: not run_bar.busy)
    return read(run_bar.ui.statusLabel)


def apply(run_bar):
    click(run_bar.ui.startButton)
    return wait_for(run_bar)


def load_volume(path):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.name.partition(".")[0], 4)


def save_and_reopen(path):
    assert slicer.mrmlScene.WriteToMRB(str(path))
    close_scene()
    assert slicer.mrmlScene.ReadFromMRB(str(path), True)
    settle()


def close_scene():
    slicer.mrmlScene.Clear(0)
    settle()
