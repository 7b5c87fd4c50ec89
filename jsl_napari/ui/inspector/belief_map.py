"""One of the maps b, F and G, with its title and colour bar."""

from dataclasses import dataclass

import numpy as np
from napari.utils.colormaps import Colormap, ensure_colormap
from numpy.typing import NDArray
from qtpy.QtCore import QRect, QSize, Qt
from qtpy.QtGui import QImage, QPainter, QPaintEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from jsl_napari.ui.panel import tooltip


@dataclass(frozen=True)
class Scale:
    """What a map is called, and its colours. They are fixed, so that rounds can be compared."""

    title: str
    tip: str
    colormap: Colormap
    limits: tuple[float, float]


_SIGNED = Colormap(["#08306b", "#4292c6", "#f7f7f7", "#ef6548", "#7f0000"], name="against-for")
SCALES = {
    "b": Scale(
        "Belief b",
        "The probability of this class against the rest: the logistic function of F + G.",
        ensure_colormap("viridis"),
        (0, 1),
    ),
    "F": Scale("Local evidence F", "Log-odds from the image around each pixel.", _SIGNED, (-9, 9)),
    "G": Scale("Context G", "Log-odds from the beliefs elsewhere in the image.", _SIGNED, (-2, 2)),
}


class BeliefMap(QWidget):
    """Draws `values` as large as fits."""

    def __init__(self, scale: Scale) -> None:
        super().__init__()
        self.values: NDArray | None = None
        self._scale = scale
        self._table = (255 * scale.colormap.map(np.linspace(0, 1, 256))[:, :3]).astype(np.uint8)
        self._bar = self._colour(np.linspace(*scale.limits[::-1], 256)[:, None])
        self._image = QImage()
        self.setToolTip(tooltip(scale.tip))
        self.setMinimumSize(140, 110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:
        return QSize(220, 160)

    def set_values(self, values: NDArray | None) -> None:
        """Show an (H, W) map, or nothing."""
        self.values = values
        self._image = QImage() if values is None else self._colour(values)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        line, margin = self.fontMetrics().height(), self.fontMetrics().horizontalAdvance("+6") + 18
        room = QSize(self.width() - margin, self.height() - line - 2)
        size = room
        if not self._image.isNull():
            size = self._image.size().scaled(room, Qt.AspectRatioMode.KeepAspectRatio)
        area = QRect((room.width() - size.width()) // 2, line + 2, size.width(), size.height())
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawText(
            QRect(0, 0, room.width(), line), Qt.AlignmentFlag.AlignCenter, self._scale.title
        )
        if not self._image.isNull():
            painter.drawImage(area, self._image)
            bar = QRect(area.right() + 4, area.top(), 7, max(area.height(), 2 * line))
            painter.drawImage(bar, self._bar)
            ticks, (low, high) = bar.adjusted(10, 0, margin, 0), self._scale.limits
            painter.drawText(ticks, Qt.AlignmentFlag.AlignTop, f"{high:g}")
            painter.drawText(ticks, Qt.AlignmentFlag.AlignBottom, f"{low:g}")
        painter.end()

    def _colour(self, values: NDArray) -> QImage:
        levels = np.interp(np.nan_to_num(values), self._scale.limits, (0, 255)).astype(np.uint8)
        height, width = levels.shape
        pixels = self._table[levels].tobytes()
        return QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
