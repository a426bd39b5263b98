"""The panel's batch: a folder in, a folder out. It leaves the scene alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from mskcad.desktop.logic import ModuleLogic, Record, absolute
from mskcad.desktop.model_section import choose_folders
from mskcad.desktop.run_bar import RunBar
from mskcad.desktop.settings import StoredWidgets
from mskcad.desktop.wording import WARNING, paragraphs

_MOST_REASONS = 3


class BatchSection:
    """`settings` gives the keyword arguments that the panel's other controls add."""

    def __init__(
        self, ui: Any, logic: ModuleLogic, stored: StoredWidgets, settings: Callable[[], dict[str, Any]]
    ) -> None:
        self._ui, self._logic, self._settings = ui, logic, settings
        self.runBar = RunBar("Run batch", self._run, self._refresh)
        ui.batchRunSlot.layout().addWidget(self.runBar.widget)
        for name, edit in (("batchInput", ui.batchInputEdit), ("batchOutput", ui.batchOutputEdit)):
            choose_folders(edit)
            stored.add(name, edit, "currentPath")
            edit.connect("currentPathChanged(QString)", self._refresh)
        stored.add("batchDicom", ui.batchDicomCheckBox, "checked")
        ui.reportButton.connect("clicked()", self._openReport)
        self._refresh()

    @property
    def _report(self) -> Path:
        return Path(absolute(self._ui.batchOutputEdit.currentPath), "report.html")

    def _refresh(self) -> None:
        chosen = self._ui.batchInputEdit.currentPath and self._ui.batchOutputEdit.currentPath
        self.runBar.allow("" if chosen else "Choose an input and an output folder.")
        self._ui.reportButton.enabled = bool(chosen) and not self.runBar.busy and self._report.is_file()

    def _run(self) -> None:
        ui = self._ui
        inputs, output, dicom = ui.batchInputEdit.currentPath, ui.batchOutputEdit.currentPath, ui.batchDicomCheckBox
        settings = self._settings() | {"dicom": dicom.checked}
        self.runBar.run(lambda: self._logic.startBatch(inputs, output, **settings), self._show)

    def _show(self, records: list[Record]) -> None:
        undone = [record for record in records if record["status"] != "ok"]
        flagged = sum(bool(record["flags"]) for record in records)
        lines = [f"{len(records) - len(undone)} of {len(records)} cases done, {flagged} flagged."]
        lines += self._logic.batchSummary(records)
        reasons = [f"{record['case']}: {record['reason']}" for record in undone[:_MOST_REASONS]]
        if len(undone) > _MOST_REASONS:
            reasons.append("The report has the other reasons.")
        self.runBar.say(paragraphs(lines) + paragraphs(reasons, WARNING))

    def _openReport(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._report)))
