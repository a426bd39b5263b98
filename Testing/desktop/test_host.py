"""The host is only worth what it refuses, so test that it behaves as PythonQt does."""

import json

import pytest
from host import faults
from host.widgets import check_ui

# The extension uses neither a byte array's text nor Signal, Slot, Property or QRegExp; the host refuses them.
UNMATCHED = ('QByteArray(b"hi"); r=(b.data(),str(b))', '"pyqtSignal"')


def test_matches_the_recorded_pythonqt_behaviours(shared_data, tmp_path, monkeypatch):
    import qt

    recorded = json.loads((shared_data.parent / "slicer" / "slicer-api.json").read_bytes())["pythonqt_behaviour"]
    monkeypatch.chdir(tmp_path)
    seen = {}
    for snippet in recorded:
        names = {"qt": qt}
        try:
            exec(snippet, names)
            seen[snippet] = repr(names["r"])
        except Exception as error:
            seen[snippet] = f"!{type(error).__name__}"
    faults.take()
    different = [snippet for snippet in recorded if seen[snippet] != recorded[snippet]]
    assert [snippet for snippet in different if not any(part in snippet for part in UNMATCHED)] == []
    assert len(recorded) - len(different) >= 65


def test_notes_a_failed_connect_and_errors_in_slots_and_observers():
    import qt
    import vtk

    button, observed = qt.QPushButton(), vtk.vtkObject()
    assert button.connect("clikced()", print) is False
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    observed.AddObserver("ModifiedEvent", lambda *_: [][0])
    observed.Modified()
    misspelt, slot, observer = faults.take()
    assert "clikced" in misspelt and "ZeroDivisionError" in slot and "IndexError" in observer


def test_refuses_names_that_slicer_lacks():
    import ctk
    import qt
    import slicer

    assert not hasattr(ctk.ctkCollapsibleButton(), "setCollapsed")
    assert not hasattr(qt.QCheckBox(), "checkStateChanged")  # Qt 6 only.
    assert not hasattr(slicer, "arrayFromVolume")


@pytest.mark.parametrize(
    "widget",
    [
        '<widget class="ctkNoSuchWidget"/>',
        '<widget class="qMRMLNodeComboBox"/>',
        '<widget class="QLabel"><property name="wordwrap" stdset="0"><bool>true</bool></property></widget>',
        '<widget class="QLabel"><property name="textFormat"><enum>Qt::TextFormat::RichText</enum></property></widget>',
    ],
)
def test_refuses_a_ui_file_that_slicer_would_misread(widget):
    with pytest.raises(ValueError, match=r"\.ui file"):
        check_ui(f"<ui>{widget}</ui>")
