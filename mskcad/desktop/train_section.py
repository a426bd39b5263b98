"""The Teach tab's second half: train, judge, and choose or share a model."""

import json
import re
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import qt
import slicer

from mskcad.cohort.mailbox import Message
from mskcad.cohort.study.folder import COMPARISON_FILE
from mskcad.desktop.logic import ModuleLogic, absolute
from mskcad.desktop.loss_curve import loss_curve
from mskcad.desktop.model_section import model_name
from mskcad.desktop.run_bar import RunBar
from mskcad.desktop.segments import STARTER
from mskcad.desktop.study import Study
from mskcad.desktop.wording import QUIET, WARNING, paragraphs
from mskcad.desktop.worker_process import packages_folder

_ZIPS = "Models (*.zip)"


class TrainSection:
    """`choose` makes a folder the module's model."""

    def __init__(self, ui: Any, logic: ModuleLogic, choose: Callable[[str], None]) -> None:
        self._ui, self._logic, self._choose = ui, logic, choose
        self.study: Study | None = None
        self.losses: list[tuple[float, float]] = []
        self._models: list[str] = []
        self._judged: Path | None = None
        self.runBar: RunBar = RunBar("Train", lambda: self.runBar.attempt(self._train), self.refresh)
        ui.trainSlot.layout().addWidget(self.runBar.widget)
        ui.lossLabel.visible = False
        ui.modelBox.connect("activated(int)", self._onModelChosen)
        ui.trainingReportButton.connect("clicked()", self._openReport)
        ui.packButton.connect("clicked()", self._pack)
        ui.unpackButton.connect("clicked()", self._unpack)

    def open(self, study: Study) -> None:
        self.study = study
        self._judge(next(reversed(study.folder.models()), None))

    def refresh(self) -> None:
        ui, study, model = self._ui, self.study, absolute(self._logic.chosen()["model"])
        self.runBar.allow("" if study else "Open a study first.")
        ui.packButton.enabled = ui.unpackButton.enabled = not self.runBar.busy
        self._models = list(dict.fromkeys([STARTER, *map(str, study.folder.models() if study else ()), model]))
        ui.modelBox.clear()
        ui.modelBox.addItems([model_name(each, self._logic.task) for each in self._models])
        ui.modelBox.currentIndex = self._models.index(model)
        ui.trainingReportButton.enabled = self._judged is not None
        ui.needsLabel.text = paragraphs([study.classifierNeeds()] if study else [])
        ui.needsLabel.visible = bool(ui.needsLabel.text)

    def _train(self) -> None:
        if (study := self.study) is None:
            return
        changed = study.changedSinceAccepted()
        question = f"These were changed after you accepted them: {', '.join(changed[:8])}. Train on them as they were?"
        if changed and not slicer.util.confirmOkCancelDisplay(paragraphs([question])):
            return
        ui, self.losses = self._ui, []

        def done(comparison: Message) -> None:
            if study is self.study:
                self._choose(study.model)
                self._judge(Path(comparison["model"]))
            switch = "It is now in use." if comparison["switched"] else "To use it, choose it under Model."
            self.runBar.say(paragraphs([f"{Path(comparison['model']).name} is trained. {switch}"]))

        study.device = self._logic.chosen()["device"]
        options = {"minutes": ui.minutesSpinBox.value, "crossValidate": ui.crossValidateCheckBox.checked}
        self.runBar.run(lambda: study.startTraining(**options), done, self._onProgress)

    def _onProgress(self, fraction: float, text: str) -> None:
        if loss := re.search(r"segmenter, .*loss (\S+)$", text):
            self.losses.append((fraction, float(loss[1])))
            self._ui.lossLabel.setPixmap(loss_curve(self.losses))
            self._ui.lossLabel.visible = True

    def _judge(self, model: Path | None) -> None:
        """Show how a model of the study did against the one that was in use before it."""
        report = model and model.with_name(f"{model.name}-report")
        self._judged = report if report and (report / COMPARISON_FILE).is_file() else None
        self._ui.comparisonLabel.text = ""
        if model and self._judged:
            comparison = json.loads((self._judged / COMPARISON_FILE).read_bytes())
            self._ui.comparisonLabel.text = _comparison_text(model.name, comparison)
        self.refresh()

    def _onModelChosen(self, index: int) -> None:
        self._choose(model := self._models[index])
        if model:
            self._judge(Path(model))

    def _openReport(self) -> None:
        assert self._judged is not None
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._judged / "report.html")))

    def _pack(self) -> None:
        chosen = self._logic.chosen()
        name = Path(chosen["model"]).name or model_name(STARTER, self._logic.task)
        if path := qt.QFileDialog.getSaveFileName(None, "Save the model", str(Path.home() / f"{name}.zip"), _ZIPS):
            self.runBar.run(
                lambda: self._logic.start("pack", str, settings=chosen, usesScene=False, zip=absolute(path)),
                lambda saved: self.runBar.say(paragraphs([f"Saved as {saved}. It holds no image."])),
            )

    def _unpack(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(None, "Open a model", "", _ZIPS):
            content: Message = {"zip": absolute(path), "into": str(packages_folder().with_name("mskcad-models"))}
            self.runBar.run(lambda: self._logic.start("unpack", str, usesScene=False, **content), self._choose)


def _comparison_text(name: str, comparison: Message) -> str:
    def cell(figure: Message | None, sign: str = "") -> str:
        if figure is None:
            return "none"
        interval = figure["interval"] and "<br><small>{:{sign}.2f}&nbsp;to&nbsp;{:{sign}.2f}</small>"
        return f"{figure['value']:{sign}.3f}" + (interval.format(*figure["interval"], sign=sign) if interval else "")

    rows = [("", *(f"<b>{escape(each)}</b>" for each in (comparison["against"], name, "Gain", "n")))]
    rows += [
        (escape(each["measure"]), cell(each["current"]), cell(each["new"]), cell(each["gain"], "+"), str(each["n"]))
        for each in comparison["contests"]
    ]
    lines = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    method = f"With 95% intervals, on n patients who are new to both models: {comparison['method']}."
    table = f'<table cellpadding="3">{lines}</table>{paragraphs([method], QUIET)}' if comparison["contests"] else ""
    return paragraphs([comparison["verdict"]]) + table + paragraphs(comparison["notes"], WARNING)
