"""The panel that trains: live mode, Train and Stop, the model's menu, and the status line."""

import time
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from magicgui.widgets import create_widget
from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QFileDialog,
    QGridLayout,
    QLabel,
    QMenu,
    QProgressBar,
    QSizePolicy,
    QWidget,
)

from jsl_napari.backend.core.devices import devices_in_use
from jsl_napari.backend.settings import Settings
from jsl_napari.project.session.messages import activity, advice, meanwhile, remark, warning
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.controls import (
    CAUTION,
    DialogButtons,
    add_action,
    menu_button,
    paragraph,
    tooltip,
    wrappable,
)
from jsl_napari.ui.panel import Panel

_MODEL_FILES = "jsl-napari models (*.jsl);;All files (*)"
_MODELS = {"": "My strokes alone", "outdoor": "outdoor (photographs)", "desk": "desk (synthetic)"}
_DINOV2_TIP = (
    "Add a pretrained network: slower, and often more accurate. "
    "It is downloaded once (88 MB). A loaded model keeps the features that it has."
)
_NEW_PROJECTS_TIP = "Each new project starts with DINOv2 features. Others keep their setting."
_SAM_TIP = "Outline with a pretrained network, in all projects. It is downloaded once (156 MB)."
_PROPOSALS_TIP = (
    "Let SAM propose objects to this project's model: seconds for each image, and often better "
    "outlines. It is downloaded once (156 MB). A loaded model keeps its own sources."
)
_PAUSES_TIP = (
    "When you pause, train a more accurate model, which takes up to a minute of all cores. "
    "Any edit interrupts it. Turn it off to spare a battery. A loaded model is only adapted."
)
_LAYOUTS = {
    "auto": ("Decide from the strokes", "A scene only where the classes clearly keep their places"),
    "field": ("Micrograph", "A class may lie anywhere, and things keep their size in pixels"),
    "scene": ("Scene", "Photographs: they are resized to one scale, and position matters"),
}
"""The title and the tip for each value of `Settings.layout`."""
_QUIET_SECONDS = 0.5
"""Shorter work is not announced, or the dock would flicker at each stroke."""
_REPAINT_SECONDS, _STILL_SECONDS = 0.3, 2.0
"""The time between two reports of progress, and before the bar of an unknown total is animated.

Each repaint composes the whole window. Without a GPU, that takes a core from the work.
"""
_PROBLEM_COLOUR = "#d55e00"
"""The vermilion of Okabe and Ito."""


class TrainingPanel(Panel):
    """The training controls, which follow the session on every tick.

    So do `bar` and `status`, which the dock puts at its foot.
    """

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.live = QCheckBox("Live")
        self.live.setToolTip(tooltip("Retrain in the background after each edit (Shift+T)"))
        self.live.setChecked(self.session.learner.live)
        self.live.toggled.connect(lambda on: setattr(self.session.learner, "live", on))
        self.shortcut("Shift+T", self.live.click)
        tip = "Learn from the strokes on all images. Stop keeps what has been learned"
        self.train = self.keyed("Train", "T", tip, self._press)
        self.train.setStyleSheet("font-weight: bold")
        # Its text changes, and must not move the other buttons.
        self.train.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.model = menu_button("Model", "Start from a model, save one, or tune it", self._fill)
        self.add_row(self.live, self.train, self.model, equal=True)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        policy = self.bar.sizePolicy()
        policy.setRetainSizeWhenHidden(True)  # The controls below must not jump at each stroke.
        self.bar.setSizePolicy(policy)
        self.status = paragraph()
        self._idle_at = self._quiet_until = 0.0
        self._shown: object = None
        self.listen(controller.ticked, self._show_state)
        self._show_state()

    def _show_state(self) -> None:
        session, doing, now = self.session, activity(self.session), time.monotonic()
        if doing is None:
            self._idle_at, self._quiet_until = now, now + _QUIET_SECONDS
        elif now < self._quiet_until:
            return
        else:
            self._quiet_until = now + _REPAINT_SECONDS
            if now - self._idle_at < _STILL_SECONDS:
                doing = doing[0], doing[1], doing[2] or 1
        problem = session.library.problem or session.message * session.message_is_problem
        text = problem or (doing[0] if doing else self._idle_status())
        edge = _PROBLEM_COLOUR if problem else CAUTION if session.stale or warning(session) else ""
        title = "Train" if session.project.model is None else "Retrain"
        if session.labels.unfinished and not (session.learner.behind and session.learner.can_learn):
            title = "Label"  # Labelling was stopped, and there is nothing new to learn.
        title = "Stop" if session.can_stop else title
        shown = text, edge, doing, title, session.picture
        if shown == self._shown:
            return
        self._shown = shown
        self.train.setText(title)
        self.train.setEnabled(session.picture is not None or session.can_stop)
        self.bar.setVisible(doing is not None)
        if doing is not None:
            self.bar.setRange(0, doing[2])
            self.bar.setValue(doing[1])
        self._write(text, edge)

    def _write(self, text: str, edge: str) -> None:
        """Show the status, with a bar of the colour `edge` beside it unless that is empty."""
        label, style = self.status, f"border-left: 3px solid {edge}; padding-left: 3px" * bool(edge)
        if style != label.styleSheet():
            label.setStyleSheet(style)
        label.setText(wrappable(text))

    def _idle_status(self) -> str:
        """What the status line says while no work is under way."""
        session, tool = self.session, self.controller.tools.current
        if self.controller.overlays.suspended:
            if session.picture is not None and session.picture.is_volume:
                return "This view does not show the volume. Choose a side to look from."
            return "Planes are labelled one by one. Turn back to the 2D view from above."
        if self.controller.in_3d and not (session.message or session.stale):
            return "Drag to turn the volume. Its commonest class is hidden. V turns back, to paint."
        if unfamiliar := warning(session):
            return f"{session.message} {unfamiliar}".strip()
        if session.result is not None and not session.stale and not session.message:
            if tool.outlines:
                return f"{tool.tip} {meanwhile(session) or 'Shift+wheel shows other outlines.'}"
            if tool in (Tool.POINT, Tool.SPLIT, Tool.MERGE):
                return f"{tool.tip} {meanwhile(session)}".strip()
        if session.message and session.result is not None and not session.stale:
            return f"{session.message} {remark(session)}".strip()
        return f"{session.message} {advice(session)}".strip()

    def _press(self) -> None:
        """Do what the button says, even if the session has just moved on."""
        actions = {"Stop": self.session.stop, "Label": self.session.relabel}
        actions.get(self.train.text(), self.session.learner.retrain)()

    def _fill(self, menu: QMenu) -> None:
        project, opener = self.session.project, self.controller.opener
        base, name = project.state.base, project.state.base_name
        starts = menu.addMenu("Start from")
        for key, title in (_MODELS | {name: _MODELS.get(name, name)}).items():
            load = partial(opener.load_model, key or None)
            add_action(starts, title, load if key != name else bool, key == name)
        add_action(starts, "A model file…", self._load)
        add_action(menu, "Save model…", self._save).setEnabled(project.model is not None)
        menu.addSeparator()
        pretrained = (base or project).settings.features == "dinov2"
        toggle = partial(self._configure, features="builtin" if pretrained else "dinov2")
        add_action(menu, "Use DINOv2 features", toggle, pretrained, _DINOV2_TIP).setEnabled(
            base is None
        )
        always = bool(self.session.dinov2.in_new_projects)
        answer = partial(self.session.dinov2.answer, not always)
        add_action(menu, "Use DINOv2 in new projects", answer, always, _NEW_PROJECTS_TIP)
        sam = self.controller.outlining.sam
        toggle = partial(sam.answer, not sam.wanted)
        add_action(menu, "Use SAM for Segment", toggle, bool(sam.wanted), _SAM_TIP)
        on = (base or project).settings.proposals == "sam"
        toggle = partial(self._configure, proposals="builtin" if on else "sam")
        add_action(menu, "Use SAM to find objects", toggle, on, _PROPOSALS_TIP).setEnabled(not base)
        for sentence in devices_in_use():
            menu.addAction(sentence).setEnabled(False)
        on = project.models.learns_in_pauses and base is None
        toggle = partial(self._learn_in_pauses, not on)
        add_action(menu, "Go on learning in pauses", toggle, on, _PAUSES_TIP).setEnabled(not base)
        self._fill_layouts(menu)
        add_action(menu, "Settings…", self._edit_settings)

    def _fill_layouts(self, menu: QMenu) -> None:
        project = self.session.project
        layouts = menu.addMenu(f"Layout: {project.model.layout}" if project.model else "Layout")
        layouts.setToolTipsVisible(True)
        layouts.setEnabled(project.state.base is None)  # A loaded model keeps its own.
        for value, (title, tip) in _LAYOUTS.items():
            choose = partial(self._configure, layout=value)
            add_action(layouts, title, choose, value == project.settings.layout, tip)

    def _learn_in_pauses(self, wanted: bool) -> None:
        if wanted != self.session.project.models.learns_in_pauses:
            self.session.project.learn_in_pauses(wanted)
            if wanted:
                self.session.learner.go_on()

    def _load(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Load a model", "", _MODEL_FILES)
        if path:
            self.controller.opener.load_model(Path(path))

    def _save(self) -> None:
        with self.session.pauses.holding():
            path, _ = QFileDialog.getSaveFileName(self, "Save the model", "model.jsl", _MODEL_FILES)
            if path:
                self.controller.exporter.model(Path(path))

    def _configure(self, **changes: Any) -> None:
        project = self.session.project
        project.configure(replace(project.settings, **changes), project.channels)

    def _edit_settings(self) -> None:
        """In the form, thorough effort stands for going on learning in pauses."""
        project = self.session.project
        shown = replace(
            project.settings, effort="thorough" if project.models.learns_in_pauses else "quick"
        )
        dialog = SettingsDialog(shown, self)
        if dialog.exec():
            with self.session.reporting():
                chosen = dialog.settings()
                project.configure(replace(chosen, effort="quick"), project.channels)
                self._learn_in_pauses(chosen.effort == "thorough")
        dialog.deleteLater()


class SettingsDialog(QDialog):
    """A form with a row for each attribute of `Settings`, and its help beside it."""

    def __init__(self, settings: Settings, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Training settings")
        self.setMinimumWidth(780)
        form = QGridLayout(self)
        form.setHorizontalSpacing(12)
        form.setColumnStretch(2, 1)
        self.editors = {}
        for row, setting in enumerate(fields(Settings)):
            options: dict[str, object] = {}
            if choices := get_args(setting.type):
                options = {"choices": choices}
            elif setting.type in (int, float):
                options = {"min": setting.metadata["least"] or 0, "max": 2**31 - 1}
            editor = create_widget(getattr(settings, setting.name), options=options)
            self.editors[setting.name] = editor
            editor.native.setFixedWidth(110)
            text = QLabel(setting.metadata["help"])
            text.setWordWrap(True)
            title = QLabel(setting.name.replace("_", " ").capitalize())
            for column, widget in enumerate((title, editor.native, text)):
                form.addWidget(widget, row, column)
        form.addWidget(DialogButtons(self), form.rowCount(), 0, 1, 3)

    def settings(self) -> Settings:
        """What the form says now."""
        return Settings(**{name: editor.value for name, editor in self.editors.items()})
