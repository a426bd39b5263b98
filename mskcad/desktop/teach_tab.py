"""The Teach tab, which is the same in both modules: label, train and judge."""

from collections.abc import Callable
from typing import Any

from mskcad.desktop.label_section import LabelSection
from mskcad.desktop.logic import ModuleLogic, absolute
from mskcad.desktop.model_section import UNUSABLE, model_name
from mskcad.desktop.run_bar import load_ui
from mskcad.desktop.settings import StoredWidgets
from mskcad.desktop.structures import RESOURCES
from mskcad.desktop.study import Study
from mskcad.desktop.study_case import StudyCase
from mskcad.desktop.train_section import TrainSection


class TeachTab:
    """It shares the model of `modelPathEdit` with the rest of the panel. `onCase` is told of each case on show."""

    def __init__(
        self, logic: ModuleLogic, stored: StoredWidgets, modelPathEdit: Any, onCase: Callable[[StudyCase], None]
    ) -> None:
        self.widget, self.ui = load_ui(RESOURCES / "Teach.ui")
        self._modelPathEdit, self._onCase = modelPathEdit, onCase
        self.train = TrainSection(self.ui, logic, self._choose)
        self.label = LabelSection(self.ui, logic, self._onStudy, self.refresh, self.train.refresh)
        self.label.obstacle = lambda: "Wait for the training to end, or cancel it." * self.train.runBar.busy
        stored.add("study", self.ui.studyPathEdit, "currentPath")
        modelPathEdit.connect("currentPathChanged(QString)", self._onModelChanged)

    def refresh(self) -> None:
        """Only a tab that can be seen has the editor's keys and mouse."""
        if self.widget.visible and (case := self.label.case):
            self._onCase(case)  # The other tab may have put something else in the views than Accept would save.
        self.label.refresh()
        if self.label.study is None:
            self.train.refresh()
        if (editor := self.label.editor) is not None:
            (editor.enter if self.widget.visible else editor.exit)()

    def exit(self) -> None:
        if self.label.editor is not None:
            self.label.editor.exit()

    def cleanup(self) -> None:
        self.exit()
        self.train.runBar.cancel()
        self.label.close()

    def _choose(self, model: str) -> None:
        self._modelPathEdit.currentPath = model

    def _onStudy(self, study: Study) -> None:
        self._choose(study.model)
        self.train.open(study)

    def _onModelChanged(self, model: str) -> None:
        # The signal also comes with each letter of a path that is being typed.
        study = self.label.study
        if study and absolute(model) != study.model and model_name(model, study.logic.task) != UNUSABLE:
            self.train.runBar.attempt(lambda: study.useModel(model))
        self.train.runBar.attempt(self.train.refresh)
