"""The consistency graph as a matrix, whose columns can be clicked."""

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPoint, QRect, QSize, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from jsl_napari.ui.controls import tooltip
from jsl_napari.ui.inspector.widgets.painting import paint_picture


class Matrix(QWidget):
    """A square of (Z, Z, 3) colours. `chosen` carries the key of the row that the user clicks."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.keys, self.colours, self._row = np.zeros(1, int), np.zeros((1, 1, 3), np.uint8), 0
        self.setToolTip(
            tooltip(
                "A row and a column for each segment, those of the current tiling first: no two "
                "of them overlap, so they form the yellow square. Click a row to select it."
            )
        )

    def set_matrix(self, keys: NDArray, colours: NDArray, current: int) -> None:
        """Show another matrix, with the row of the key `current` framed."""
        self.keys, self.colours, self._row = keys, colours, int((keys == current).argmax())
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        area = paint_picture(painter, self.colours, self.rect())
        step = area.height() / len(self.keys)
        painter.setPen(QColor("black"))
        corner = area.topLeft() + QPoint(0, round(self._row * step) - 1)
        painter.drawRect(QRect(corner, QSize(area.width() - 1, round(step) + 1)))
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        row = event.pos().y() * len(self.keys) // min(self.width(), self.height())
        self.chosen.emit(int(self.keys[min(max(row, 0), len(self.keys) - 1)]))
