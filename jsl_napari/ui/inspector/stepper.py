"""A control for going through a list."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHBoxLayout, QLabel, QSlider, QWidget

from jsl_napari.ui.panel import button


class Stepper(QWidget):
    """Back, a slider, forward, and "3 / 200". `index` counts from 0."""

    moved = Signal()

    def __init__(self, noun: str) -> None:
        super().__init__()
        self.count = 0
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMinimumWidth(60)
        self.slider.valueChanged.connect(self._on_slide)
        self.back = button("<", f"The previous {noun}", lambda: self.go(self.index - 1))
        self.forward = button(">", f"The next {noun}", lambda: self.go(self.index + 1))
        self._place = QLabel()
        self._place.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(4)
        for widget in (self.back, self.slider, self.forward, self._place):
            row.addWidget(widget, int(widget is self.slider))
        for step in (self.back, self.forward):
            step.setFixedWidth(26)
        self.reset(0, 0)

    @property
    def index(self) -> int:
        """The current entry."""
        return self.slider.value()

    def go(self, index: int) -> None:
        """Move to an entry, as the user would."""
        self.slider.setValue(index)

    def reset(self, count: int, index: int) -> None:
        """Start on another list, without emitting `moved`."""
        self.count = count
        self.slider.blockSignals(True)
        self.slider.setRange(0, max(count - 1, 0))
        self.slider.setValue(index)
        self.slider.blockSignals(False)
        self.setEnabled(count > 0)
        self._place.setMinimumWidth(self.fontMetrics().horizontalAdvance(f" {count} / {count} "))
        self._show_place()

    def _on_slide(self) -> None:
        self._show_place()
        self.moved.emit()

    def _show_place(self) -> None:
        self._place.setText(f"{self.index + 1} / {self.count}" if self.count else "")
