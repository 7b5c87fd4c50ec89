"""The dock in which the user works. It brings the dock of the rounds along."""

import napari
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import QCheckBox, QDockWidget, QSizePolicy

from jsl_napari.ui.class_panel import ClassPanel
from jsl_napari.ui.input_panel import InputPanel
from jsl_napari.ui.inspector.result_tabs import ResultTabs
from jsl_napari.ui.inspector.rounds_dock import RoundsDock
from jsl_napari.ui.panel import Panel
from jsl_napari.ui.training_panel import TrainingPanel
from jsl_napari.ui.workbench import workbench_of

_TICK_MS = 30


class MainDock(Panel):
    """From the top: image and model, classes, training, and the stages of the result."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(workbench_of(napari_viewer))
        bench = self.bench
        self.inputs, self.classes = InputPanel(bench), ClassPanel(bench)
        self.training, self.results = TrainingPanel(bench), ResultTabs(bench)
        self.rounds = RoundsDock(bench)
        self.show_rounds = QCheckBox("Show the rounds: b, F and G")
        self.column.setContentsMargins(6, 10, 6, 2)
        self.column.setSpacing(6)
        for widget in (self.inputs, self.classes, self.training, self.results, self.show_rounds):
            self.column.addWidget(widget, int(widget is self.classes))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.classes.painting.connect(self.results.show_labels)
        self.classes.picked.connect(self.rounds.show_class)
        self.show_rounds.toggled.connect(self._set_rounds_shown)
        self.listen(bench.ticked, self._follow_rounds)
        self.show_rounds.setChecked(True)
        self._laid_out = False
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self._timer.start(_TICK_MS)

    @property
    def idle(self) -> bool:
        """Whether all work is done, and drawn."""
        return self.bench.idle and not any(panel.fetching for panel in self._panels())

    def event(self, event: QEvent) -> bool:
        # napari closes a dock by taking its widget out.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._close()
        return super().event(event)

    def _tick(self) -> None:
        if not self._laid_out:  # The docks have just taken their share of the canvas.
            self._laid_out = True
            self.bench.viewer.fit_to_view()
        self.bench.tick()

    def _panels(self) -> list[Panel]:
        return [self, self.rounds, *self.findChildren(Panel)]

    def _close(self) -> None:
        self._timer.stop()
        self.session.cancel()
        self.show_rounds.setChecked(False)
        for panel in self._panels():
            panel.detach()

    def _follow_rounds(self) -> None:
        self.show_rounds.setChecked(self.rounds.parent() is not None)

    def _set_rounds_shown(self, shown: bool) -> None:
        window, docked = self.bench.viewer.window, self.rounds.parent() is not None
        if shown and not docked:
            _keep_under_canvas(window.add_dock_widget(self.rounds, name="Rounds", area="bottom"))
        elif docked and not shown:
            window.remove_dock_widget(self.rounds)


def _keep_under_canvas(dock: QDockWidget) -> None:
    """Let the docks at the sides keep the window's full height."""
    main = dock.parent()
    main.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
    main.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
