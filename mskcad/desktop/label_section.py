"""The Teach tab's first half: open a folder, and step through its cases."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from mskcad.cohort.study.folder import DIAGNOSES
from mskcad.desktop import views
from mskcad.desktop.case_editor import CaseEditor
from mskcad.desktop.logic import ModuleLogic
from mskcad.desktop.model_section import choose_folders
from mskcad.desktop.run_bar import RunBar
from mskcad.desktop.study import Study
from mskcad.desktop.study_case import StudyCase
from mskcad.desktop.wording import WARNING, paragraphs
from mskcad.errors import InputRefused

_SIDES = ("", "left", "right")


class LabelSection:
    """`onStudy` is called with each study that is opened, `onCase` with each case, and `onChanged` with any change."""

    def __init__(
        self,
        ui: Any,
        logic: ModuleLogic,
        onStudy: Callable[[Study], None],
        onCase: Callable[[], None],
        onChanged: Callable[[], None],
    ) -> None:
        self._ui, self._logic, self._onStudy, self._onCase, self._onChanged = ui, logic, onStudy, onCase, onChanged
        self.study: Study | None = None
        self.editor: CaseEditor | None = None
        self.obstacle: Callable[[], str] = str
        """Why no other study can be opened now, if so."""
        self._listed: list[str] = []
        self.runBar: RunBar = RunBar("Open as a study", lambda: self.runBar.attempt(self._open), self.refresh)
        ui.openSlot.layout().addWidget(self.runBar.widget)
        choose_folders(ui.studyPathEdit)
        ui.tendonDetails.visible = logic.task == "tendon"
        ui.sideBox.addItems([side or "unknown" for side in _SIDES])
        # These stay enabled at the list's ends, or their keys would go to a field and change its value.
        ui.previousButton.connect("clicked()", lambda: self._step(-1))
        ui.nextButton.connect("clicked()", lambda: self._step(1))
        ui.caseBox.connect("activated(int)", lambda index: self._show(self._listed[index]))
        ui.markButton.connect("clicked()", lambda: self.runBar.attempt(self._mark))
        ui.acceptButton.connect("clicked()", self._accept)
        ui.skipButton.connect("clicked()", lambda: self.runBar.attempt(self._skip))
        self._filling = False
        ui.patientEdit.connect("textChanged(QString)", self._readDetails)
        ui.diagnosisBox.connect("editTextChanged(QString)", self._readDetails)
        ui.sideBox.connect("activated(int)", self._readDetails)
        ui.pixelSpinBox.connect("valueChanged(double)", self._onScaleTyped)

    @property
    def case(self) -> StudyCase | None:
        return self.study.case if self.study else None

    def refresh(self) -> None:
        ui, study, case, idle = self._ui, self.study, self.case, not self.runBar.busy
        self.runBar.allow()
        ui.labelSection.visible = study is not None
        ui.labelSection.enabled = idle
        ui.caseForm.enabled = ui.acceptButton.enabled = case is not None
        if case is not None:
            self._showScaleAndSlices(case)
        if study is not None and idle:
            self.runBar.attempt(lambda: self._showList(study))

    def close(self) -> None:
        self.runBar.cancel()
        if self.study is not None:
            self.study.close()

    def _open(self) -> None:
        if obstacle := self.obstacle():
            raise InputRefused(obstacle)
        study = Study(self._logic, self._ui.studyPathEdit.currentPath, **self._logic.chosen())
        if self.study is not None:
            self.study.close()
            self.study = None

        def done(_result: None) -> None:
            self.study, study.onCaseLost = study, self.refresh
            self._onStudy(study)
            self._show(study.first())

        self.runBar.run(study.startOpening, done)

    def _showList(self, study: Study) -> None:
        ui, states = self._ui, study.states()
        self._listed = study.order()
        ui.caseBox.clear()
        ui.caseBox.addItems([study.names[each] + (f"  ({states[each]})" * bool(states[each])) for each in self._listed])
        ui.caseBox.currentIndex = self._listed.index(study.shown) if study.shown else -1
        ui.progressLabel.text = paragraphs([study.progress()])
        self._onChanged()

    def _step(self, step: int) -> None:
        if (study := self.study) is not None:
            self.runBar.attempt(lambda: self._show(study.neighbour(step)))

    def _show(self, caseId: str | None) -> None:
        if (study := self.study) is not None and caseId is not None:
            self.runBar.run(lambda: study.startShowing(caseId), self._showCase)

    def _showCase(self, case: StudyCase) -> None:
        assert self.study is not None
        ui, details, self._filling = self._ui, case.details, True
        used = (row.diagnosis for row in self.study.folder.rows())
        ui.diagnosisBox.clear()
        ui.diagnosisBox.addItems(list(dict.fromkeys(["", *DIAGNOSES, *filter(None, used)])))
        ui.diagnosisBox.setEditText(details.diagnosis)
        ui.patientEdit.text = details.patient
        ui.sideBox.currentIndex = _SIDES.index(details.side) if details.side in _SIDES else 0
        self._filling = False
        self.editor = self.editor or CaseEditor(self._logic.moduleName, ui.editorSlot.layout())
        self.editor.edit(case)
        self._onCase()
        views.show_volume(case.volumeNode)
        views.face_slices(case.volumeNode)
        labels, (slices, rows, columns) = case.opened, case.grid.shape_kji
        middle_kji = [start + size // 2 for start, size in zip(labels.start_kji, labels.array_kji.shape, strict=True)]
        middle_kji = middle_kji if labels.array_kji.size else [slices // 2, rows // 2, columns // 2]
        k = details.slices[0] if details.slices else middle_kji[0]
        views.centre_on(case.grid, (*middle_kji[:0:-1], k), pan=self._logic.task == "spine")
        self.runBar.say(paragraphs([case.remark], WARNING))
        self.refresh()

    def _showScaleAndSlices(self, case: StudyCase) -> None:
        ui, marked, self._filling = self._ui, case.details.slices, True
        ui.pixelSpinBox.enabled = not case.fromDicom
        ui.pixelSpinBox.specialValueText = "from DICOM" if case.fromDicom else "unknown"
        if (pixel_mm := round(self._logic.scaleOf(case.volumeNode) or 0, 4)) != ui.pixelSpinBox.value:
            ui.pixelSpinBox.value = pixel_mm
        self._filling = False
        several, unit = case.grid.shape_kji[0] > 1, "slice" if self._logic.task == "spine" else "frame"
        ui.markRow.visible = several
        ui.markButton.text = f"Mark this {unit}"
        ui.markButton.setShortcut(qt.QKeySequence("Ctrl+M"))  # Qt drops a button's shortcut with its text.
        ui.markLabel.text = "Marked: " + (", ".join(str(index + 1) for index in marked) or "none")
        what = f" {len(marked)} marked" if marked else " all slices" * (several and unit == "slice")
        ui.acceptButton.text = f"Accept{what}"
        ui.acceptButton.setShortcut(qt.QKeySequence("Ctrl+Return"))

    def _readDetails(self) -> None:
        if (case := self.case) is not None and not self._filling:
            ui, details = self._ui, case.details
            details.patient, details.diagnosis = ui.patientEdit.text, ui.diagnosisBox.currentText
            details.side = _SIDES[ui.sideBox.currentIndex]
            case.keepSoon()

    def _onScaleTyped(self, pixel_mm: float) -> None:
        if (case := self.case) is not None and not self._filling:
            self._logic.setScale(case.volumeNode, pixel_mm)
            case.keepSoon()

    def _mark(self) -> None:
        assert self.case is not None
        if (k := views.slice_on_show(self.case.grid)) is None:
            views.face_slices(self.case.volumeNode)
            raise InputRefused("The Red view did not show one of this image's slices. Scroll to one, and mark it.")
        others = set(self.case.details.slices)
        self.case.details.slices = sorted((others if self._logic.task == "spine" else others & {k}) ^ {k})
        self.case.keep()
        self.runBar.say("")
        self.refresh()

    def _accept(self) -> None:
        if self.study is not None:
            self.runBar.run(self.study.startAccepting, lambda _result: self._goOn())

    def _skip(self) -> None:
        assert self.study is not None
        question = "This case is accepted. Leave it out of training? Its outline is kept."
        if self.study.shown not in self.study.folder.accepted() or slicer.util.confirmOkCancelDisplay(question):
            self.study.skip()
            self._goOn()

    def _goOn(self) -> None:
        assert self.study is not None
        if (waiting := self.study.waiting()) is None:
            self.runBar.say(paragraphs(["Every case is accepted or skipped."]))
        self._show(waiting)
        self.refresh()
