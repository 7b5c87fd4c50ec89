"""The boosting rounds of the BRF: step or play through them, with b, F and G side by side."""

from qtpy.QtCore import Qt, QTimer
from superqt import QElidingLabel

from jsl_napari.project import views
from jsl_napari.ui.class_panel import swatch
from jsl_napari.ui.inspector.belief_map import SCALES, BeliefMap
from jsl_napari.ui.inspector.stepper import Stepper
from jsl_napari.ui.overlays import BELIEFS
from jsl_napari.ui.panel import Panel, button, chooser, tooltip
from jsl_napari.ui.workbench import Workbench

_FRAME_MS = 400


class RoundsDock(Panel):
    """The maps of one class after one round. They follow each new result."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.column.setContentsMargins(6, 2, 6, 2)
        self.classes = chooser("The class whose maps are shown")
        self.classes.setMinimumContentsLength(11)
        self.stepper = Stepper("round")
        self.play = button("Play", "Go through the rounds in order")
        self.play.setCheckable(True)
        self.play.setMinimumWidth(52)
        self.overlay = chooser("Lay one of the maps over the image, to zoom in and read its values")
        self.overlay.setMinimumContentsLength(11)
        self.overlay.addItem("No overlay")
        for name in SCALES:
            self.overlay.addItem(f"Overlay {name}", name)
        self.maps = {name: BeliefMap(scale) for name, scale in SCALES.items()}
        self.description = QElidingLabel()
        self.description.setTextFormat(Qt.TextFormat.PlainText)
        self.add_row(self.classes, self.play, self.stepper, self.overlay, stretch=2)
        self.add_row(*self.maps.values())
        self.column.addWidget(self.description)
        self._timer = QTimer(self)
        self._timer.setInterval(_FRAME_MS)
        self._timer.timeout.connect(self._advance)
        self.play.toggled.connect(self._set_playing)
        self.stepper.moved.connect(self._redraw)
        self.classes.activated.connect(self._redraw)
        self.overlay.activated.connect(self._redraw)
        self.listen(self.session.result_changed, self._show_result)
        self.listen(self.session.classes_changed, self._show_classes)
        self._show_result()

    def show_class(self, id_: int) -> None:
        """Turn to that class, if the model has it."""
        if (index := self.classes.findData(id_)) >= 0:
            self.classes.setCurrentIndex(index)
            self._redraw()

    def detach(self) -> None:
        self.play.setChecked(False)
        super().detach()

    def _show_classes(self) -> None:
        chosen, classes = self.classes.currentData(), self.session.project.classes
        self.classes.clear()
        for id_ in self.session.result_ids:
            colour = found.colour if (found := classes.by_id(id_)) else "transparent"
            self.classes.addItem(swatch(colour), classes.title(id_), id_)
        self.classes.setCurrentIndex(max(self.classes.findData(chosen), 0))

    def _show_result(self) -> None:
        result, stepper = self.session.result, self.stepper
        rounds = 0 if result is None else len(result.beliefs)
        stepper.reset(rounds, stepper.index if stepper.index < stepper.count - 1 else rounds - 1)
        for widget in (self.classes, self.play, self.overlay):
            widget.setEnabled(rounds > 0)
        self._show_classes()
        self._redraw()

    def _redraw(self) -> None:
        result, round_, k = self.session.result, self.stepper.index, self.classes.currentIndex()
        if result is not None and self.stepper.count:
            self.fetch(lambda: views.round_view(result, round_, k), self._show)
            return
        self.forget()
        self.play.setChecked(False)
        self.description.setText("Once the image is labelled, the rounds show here.")
        for widget in self.maps.values():
            widget.set_values(None)

    def _show(self, view: views.RoundView) -> None:
        for name, widget in self.maps.items():
            widget.set_values(view.thumbnails[name])
        self.description.setText(f"Round {self.stepper.index + 1}: {view.description}")
        self.description.setToolTip(tooltip(view.description))
        if name := self.overlay.currentData():
            scale = SCALES[name]
            self.bench.overlays.draw(
                BELIEFS, view.maps[name], colormap=scale.colormap, contrast_limits=scale.limits
            )
        else:
            self.bench.overlays.remove([BELIEFS])

    def _set_playing(self, playing: bool) -> None:
        self.play.setText("Pause" if playing else "Play")
        if not playing:
            self._timer.stop()
            return
        if self.stepper.index == self.stepper.count - 1:
            self.stepper.go(0)
        self._timer.start()

    def _advance(self) -> None:
        if not self.fetching:  # A slow round is waited for, never skipped.
            self.stepper.go(self.stepper.index + 1)
            self.play.setChecked(self.stepper.index < self.stepper.count - 1)
