"""The dock in which the user works. It opens the inspector on demand."""

from typing import TYPE_CHECKING

import napari
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QComboBox,
    QMainWindow,
    QSizePolicy,
    QWidget,
)

from jsl_napari.ui.canvas.controller import controller_of
from jsl_napari.ui.canvas.overlays import warm_up
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.docks.bottom_dock import add_under_canvas
from jsl_napari.ui.docks.class_panel import ClassPanel
from jsl_napari.ui.docks.dinov2_offer import Dinov2Offer
from jsl_napari.ui.docks.images_panel import ImagesPanel
from jsl_napari.ui.docks.notices import Notices
from jsl_napari.ui.docks.outline_panel import OutlinePanel
from jsl_napari.ui.docks.project_panel import ProjectPanel
from jsl_napari.ui.docks.results_panel import ResultsPanel
from jsl_napari.ui.docks.tool_panel import ToolPanel
from jsl_napari.ui.docks.training_panel import TrainingPanel
from jsl_napari.ui.docks.volume_panel import VolumePanel
from jsl_napari.ui.panel import Panel

if TYPE_CHECKING:
    from jsl_napari.ui.inspector.inspector import Inspector

_TICK_MS, _DRAIN_MS = 30, 4
_TITLE = "Label images (JSL)"  # As napari names the dock when its menu opens it.


class MainDock(Panel):
    """In the order of the work: project, images, classes, tools, training, results, status."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(controller_of(napari_viewer))
        controller = self.controller
        # A script may have opened the dock already, under another name.
        if (twin := _dock_in(controller.viewer)) is not None:
            controller.viewer.window.remove_dock_widget(twin)
        self.project, self.images = ProjectPanel(controller), ImagesPanel(controller)
        self.classes, self.tools = ClassPanel(controller), ToolPanel(controller)
        self.training, self.results = TrainingPanel(controller), ResultsPanel(controller)
        self.offer, self.why = Dinov2Offer(controller), self.results.why
        self.volume, self.outline = VolumePanel(controller), OutlinePanel(controller)
        self.inspector: Inspector | None = None
        questions = (
            self.outline,
            self.images.missing,
            self.volume.z_step,
            self.project.loss,
            self.project.recovery,
            self.offer,
        )
        self.column.setContentsMargins(6, 6, 6, 4)
        self.column.setSpacing(6)
        for widget in (
            self.project,
            self.images,
            self.volume,
            self.classes,
            self.tools,
            self.training,
            self.results,
            self.training.bar,
            Notices(self.training.status, questions),
        ):
            self.column.addWidget(widget, {self.images: 4, self.classes: 6}.get(widget, 0))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setStyleSheet("QPushButton:checked { border: 1px solid #56b4e9 }")
        for widget in self.findChildren(QWidget):  # Space and [ ] are to reach the canvas.
            if isinstance(widget, QAbstractButton | QAbstractItemView | QComboBox):
                widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.results.numbers.count_in(self.classes.list)
        self.classes.picked.connect(self._show_class)
        self.images.z_step_wanted.connect(self.volume.z_step.ask)
        self.why.toggled.connect(self._set_inspecting)
        self._ticks, self._drains = QTimer(self), QTimer(self)
        self._ticks.timeout.connect(self._tick)
        self._drains.timeout.connect(self.session.events.drain)
        self._ticks.start(_TICK_MS)
        warm_up()
        controller.attend(True)

    @property
    def idle(self) -> bool:
        """Whether all work is done, and drawn."""
        return self.controller.idle and not any(panel.fetching for panel in self._panels())

    def event(self, event: QEvent) -> bool:
        # napari closes a dock by taking its widget out.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._close()
        return super().event(event)

    def showEvent(self, event: QEvent) -> None:
        dock = self.parent()  # It may float, and so be a window of its own.
        if dock is not None and isinstance(dock.parent(), QMainWindow):
            dock.parent().destroyed.connect(self.controller.close)

    def _tick(self) -> None:
        self.controller.tick()
        self.why.setChecked(self._inspecting)
        editing = self.session.job is not None or self.controller.tools.current is not Tool.LOOK
        if editing != self._drains.isActive():  # A click's labels must not wait for the next tick.
            self._drains.start(_DRAIN_MS) if editing else self._drains.stop()

    def _panels(self) -> list[Panel]:
        docks = [self] if self.inspector is None else [self, self.inspector]
        return [panel for dock in docks for panel in (dock, *dock.findChildren(Panel))]

    def _close(self) -> None:
        self._ticks.stop()
        self._drains.stop()
        self.why.setChecked(False)
        self.controller.attend(False)
        for panel in self._panels():
            panel.detach()

    @property
    def _inspecting(self) -> bool:
        return self.inspector is not None and self.inspector.parent() is not None

    def _show_class(self, id_: int) -> None:
        if self.inspector is not None:
            self.inspector.show_class(id_)

    def _set_inspecting(self, wanted: bool) -> None:
        from jsl_napari.ui.inspector.inspector import Inspector

        window = self.controller.viewer.window
        if wanted and not self._inspecting:
            self.inspector = self.inspector or Inspector(self.controller)
            self.controller.tools.use(Tool.LOOK)
            add_under_canvas(self.controller.viewer, self.inspector, "See why")
        elif not wanted:
            if self._inspecting:
                window.remove_dock_widget(self.inspector)
            self.controller.overlays.show_only(None)


def open_dock(viewer: napari.Viewer) -> MainDock:
    """The viewer's dock, which is added if there is none, and shown if it was hidden."""
    if (dock := _dock_in(viewer)) is None:
        viewer.window.add_dock_widget(dock := MainDock(viewer), name=_TITLE)
    dock.parent().show()
    return dock


def _dock_in(viewer: napari.Viewer) -> MainDock | None:
    return next((d for d in viewer.window.dock_widgets.values() if isinstance(d, MainDock)), None)
