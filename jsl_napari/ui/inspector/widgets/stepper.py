"""A control for going through a list."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHBoxLayout, QLabel, QSlider, QWidget

from jsl_napari.ui.controls import button


class Stepper(QWidget):
    """Back, a slider, forward, and "3 / 200". `moved` carries an index from 0."""

    moved = Signal(int)

    def __init__(self, noun: str) -> None:
        super().__init__()
        self.slider = slider = QSlider(Qt.Orientation.Horizontal)
        slider.setMinimumWidth(50)
        slider.setPageStep(1)
        slider.valueChanged.connect(self._on_slide)
        self.back = button("<", f"The previous {noun}", lambda: self.step(-1))
        self.forward = button(">", f"The next {noun}", lambda: self.step(1))
        self._place = QLabel()
        self._place.setAlignment(Qt.AlignmentFlag.AlignCenter)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(3)
        for widget in (self.back, slider, self.forward, self._place):
            row.addWidget(widget, int(widget is slider))
        for step in (self.back, self.forward):
            step.setFixedWidth(24)

    def step(self, by: int) -> None:
        """Move along, as the user would."""
        self.slider.setValue(self.slider.value() + by)

    def set_place(self, index: int, count: int) -> None:
        """Show an entry of a list of `count`, without emitting `moved`."""
        self.slider.blockSignals(True)
        self.slider.setRange(0, count - 1)
        self.slider.setValue(index)
        self.slider.blockSignals(False)
        self._place.setMinimumWidth(self.fontMetrics().horizontalAdvance(f" {count}/{count}"))
        self._place.setText(f"{index + 1}/{count}")

    def _on_slide(self, index: int) -> None:
        self.set_place(index, self.slider.maximum() + 1)
        self.moved.emit(index)
