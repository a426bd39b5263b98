"""Stand-ins for the CTK and MRML widgets that the panels use, and a `.ui` loader that checks every name."""

import enum
from pathlib import Path
from xml.etree import ElementTree

from PySide6 import QtCore, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Signal

from host import api
from host.pythonqt import STAND_INS, stand_in


def _stored(kind, name, default, then=None):
    """A Qt property, which a `.ui` file can set, kept in an attribute."""

    def write(self, value):
        changed = value != getattr(self, f"_{name}", default)
        setattr(self, f"_{name}", value)
        if then and changed:
            getattr(self, then)()

    return Property(kind, lambda self: getattr(self, f"_{name}", default), write)


def _filled_by(widget, *children):
    layout = QtWidgets.QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


@stand_in
class qMRMLWidget(QtWidgets.QWidget):
    def setMRMLScene(self, scene):
        """As in Slicer, this does not reach the children."""


@stand_in
class ctkCollapsibleButton(QtWidgets.QAbstractButton):
    HEADER = 26
    contentsCollapsed = Signal(bool)
    collapsed = _stored(bool, "collapsed", False, "_fold")

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, self.HEADER, 0, 0)

    def _fold(self):
        self.setMaximumHeight(self.HEADER if self.collapsed else 2**24 - 1)
        self.contentsCollapsed.emit(self.collapsed)

    def sizeHint(self):
        return self.layout().totalSizeHint()

    def paintEvent(self, _event):
        option = QtWidgets.QStyleOptionButton()
        option.initFrom(self)
        option.rect.setHeight(self.HEADER - 2)
        painter = QtWidgets.QStylePainter(self)
        painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, option)
        title = f"  {'▸' if self.collapsed else '▾'}  {self.text()}"
        painter.drawText(option.rect, QtCore.Qt.AlignVCenter, title)
        painter.end()


@stand_in
class ctkPathLineEdit(QtWidgets.QWidget):
    Filters = enum.Flag("Filters", {"Dirs": 1, "Files": 2, "Drives": 4, "NoDotAndDotDot": 0x6000})
    Dirs, Files, Drives, NoDotAndDotDot = Filters.__members__.values()
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))
    showHistoryButton = _stored(bool, "showHistoryButton", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.filters, self.nameFilters = self.Files, []
        self._edit = QtWidgets.QLineEdit()
        self._edit.textChanged.connect(self.currentPathChanged)
        browse = QtWidgets.QToolButton()
        browse.setText("...")
        _filled_by(self, self._edit, browse)


@stand_in
class ctkMessageBox(QtWidgets.QMessageBox):
    """Never blocks: notes its text in `shown`, and presses the next of `answers`."""

    shown = []
    answers = []

    def exec(self):
        self.shown.append(self.text())
        return self.answers.pop(0) if self.answers else self.StandardButton.Ok


@stand_in
class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it takes the first node when "None" is not offered, and is silent during batch changes."""

    currentNodeChanged = Signal(object)
    nodeTypes = _stored("QStringList", "nodeTypes", [], "_refresh")
    hideChildNodeTypes = _stored("QStringList", "hideChildNodeTypes", [], "_refresh")
    showChildNodeTypes = _stored(bool, "showChildNodeTypes", True, "_refresh")
    noneEnabled = _stored(bool, "noneEnabled", False, "_refresh")
    noneDisplay = _stored(str, "noneDisplay", "None", "_refresh")
    addEnabled = _stored(bool, "addEnabled", True)
    removeEnabled = _stored(bool, "removeEnabled", True)
    renameEnabled = _stored(bool, "renameEnabled", False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = self._current = None
        self._observers = []
        self._combo = QtWidgets.QComboBox()
        _filled_by(self, self._combo)

    def setMRMLScene(self, scene):
        for tag in self._observers:
            self._scene.RemoveObserver(tag)
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent) if scene else ()
        self._observers = [scene.AddObserver(event, self._refresh, 1.0) for event in events]
        self._refresh()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        self._choose(node)

    def _offers(self, node):
        if node.GetHideFromEditors() or any(node.IsA(kind) for kind in self.hideChildNodeTypes):
            return False
        return any(
            node.IsA(kind) if self.showChildNodeTypes else node.GetClassName() == kind for kind in self.nodeTypes
        )

    def _refresh(self, *_event):
        if not (self._scene and self._scene.IsBatchProcessing()):
            self._choose(self._current, or_first=True)

    def _choose(self, node, *, or_first=False):
        offered = [each for each in self._scene.GetNodes() if self._offers(each)] if self._scene else []
        if node not in offered:
            node = offered[0] if offered and or_first and not self.noneEnabled else None
        self._combo.clear()
        self._combo.addItem(node.GetName() if node else self.noneDisplay)
        if node is not self._current:
            self._current = node
            self.currentNodeChanged.emit(node)


def check_ui(text):
    """Raise for a class or property that Slicer lacks. Qt's own loader lets both pass."""
    root = ElementTree.fromstring(text)
    declared = {element.text for element in root.iterfind("customwidgets/customwidget/class")}
    for element in (*root.iter("widget"), *root.iter("layout")):
        name = element.get("class")
        if name not in api.table() or not (name.startswith("Q") or name in declared):
            raise ValueError(f"The .ui file uses the unknown or undeclared class {name}")
        for key in (each.get("name") for each in element.iterfind("property")):
            kind = "int" if element.tag == "layout" and key.endswith("Margin") else api.property_type(name, key)
            if kind is None or kind.endswith("(read-only)"):
                raise ValueError(f"The .ui file sets {name}.{key}, which Slicer lacks")
    for element in (*root.iter("enum"), *root.iter("set")):
        for value in element.text.split("|"):
            owner, _, member = value.partition("::")
            if not api.has_member(owner, member):
                raise ValueError(f"The .ui file uses {value}, which Qt 5 cannot read")
    if root.find("connections/connection") is not None:
        raise ValueError("The host cannot vouch for connections in a .ui file; connect in Python")


@stand_in
class QUiLoader(QtUiTools.QUiLoader):
    def load(self, file):
        check_ui(Path(file.fileName()).read_bytes())
        return super().load(file)

    def createWidget(self, class_name, parent=None, name=""):
        if class_name not in STAND_INS:
            return super().createWidget(class_name, parent, name)
        widget = STAND_INS[class_name](parent)
        widget.setObjectName(name)
        return widget


@stand_in
class QDesktopServices:
    """Notes what would have been opened."""

    opened = []

    @classmethod
    def openUrl(cls, url):
        cls.opened.append(Path(url.toLocalFile()))
        return True


@stand_in
class QFileDialog:
    """Gives the next of `answers`, as a plain string."""

    answers = []

    @classmethod
    def getOpenFileName(cls, _parent, _caption, _folder, _filter):
        return str(cls.answers.pop(0))

    getSaveFileName = getOpenFileName


def release_scene(widget):
    """Stop the node selectors and editors in `widget` from observing the scene, as their C++ destructors would."""
    for editor in widget.findChildren(STAND_INS["qMRMLSegmentEditorWidget"]):
        editor.release()
    for selector in widget.findChildren(qMRMLNodeComboBox):
        selector.blockSignals(True)
        selector.setMRMLScene(None)
