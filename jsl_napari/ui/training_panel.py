"""Retrain, progress, Cancel, and the sentence that says how things stand."""

import re
from dataclasses import replace

from qtpy.QtWidgets import QCheckBox, QProgressBar

from jsl_napari.project.compiling import NOTICE
from jsl_napari.ui.panel import Panel, button, paragraph, tooltip
from jsl_napari.ui.settings_dialog import SettingsDialog
from jsl_napari.ui.workbench import Workbench


class TrainingPanel(Panel):
    """Shows the state of the session anew on every tick."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        session = self.session
        self.train = button("Train", "Learn from the strokes on all images", session.retrain)
        self.train.setStyleSheet("font-weight: bold; padding: 6px")
        self.settings = button("Settings…", "How the model is trained", self._edit_settings)
        self.settings.setStyleSheet("padding: 6px")
        self.cancel = button("Cancel", "Stop. The last model and labels stay.", session.cancel)
        self.relabel = button("Label again", "Bring the labels up to date", self._relabel)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.status = paragraph()
        self.status.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.pretrained = QCheckBox("Use DINOv2 features")
        self.pretrained.setToolTip(
            tooltip(
                "Add a pretrained network at the next training: slower, and often more accurate. "
                "It is downloaded once (88 MB). A loaded model keeps the features that it has."
            )
        )
        self.pretrained.clicked.connect(self._set_pretrained)
        self.column.addWidget(self.pretrained)
        self.add_row(self.train, self.settings, stretch=0)
        self.add_row(self.bar, self.cancel, self.relabel, stretch=0)
        self.column.addWidget(self.status)
        policy = self.bar.sizePolicy()
        policy.setRetainSizeWhenHidden(True)  # The controls below must not jump at each stroke.
        self.bar.setSizePolicy(policy)
        self.bar.setFixedHeight(self.cancel.sizeHint().height())
        self.listen(bench.ticked, self._show_state)
        self._show_state()

    def _show_state(self) -> None:
        session, job = self.session, self.session.job
        self.train.setText("Train" if session.project.model is None else "Retrain")
        self.train.setEnabled(session.picture is not None and not session.is_training)
        base = session.project.base
        self.pretrained.setEnabled(base is None)
        self.pretrained.setChecked((base or session.project).settings.features == "dinov2")
        self.bar.setVisible(job is not None)
        self.cancel.setVisible(session.can_cancel)
        self.relabel.setVisible(job is None and session.outdated)
        problem = session.message_is_problem
        if job is not None:
            self.bar.setRange(0, job.snapshot.total)
            self.bar.setValue(job.snapshot.done)
        if problem:
            text = session.message
        elif job is not None:
            text = f"{job.snapshot.stage}… {NOTICE * job.compiling}"
        else:
            text = f"{session.message} {session.advice}"
        text = re.sub(r"[/\\_]", "\\g<0>\u200b", text.strip())  # A long path may wrap there.
        if text != self.status.text():
            self.status.setText(text)
            self.status.setStyleSheet("border-left: 3px solid #d55e00; padding-left: 3px" * problem)

    def _set_pretrained(self, wanted: bool) -> None:
        project = self.session.project
        project.settings = replace(project.settings, features="dinov2" if wanted else "builtin")

    def _relabel(self) -> None:
        self.session.say("")
        self.session.label()

    def _edit_settings(self) -> None:
        project = self.session.project
        dialog = SettingsDialog(project.settings, self)
        if dialog.exec():
            with self.session.reporting():
                project.settings = dialog.settings()
        dialog.deleteLater()
