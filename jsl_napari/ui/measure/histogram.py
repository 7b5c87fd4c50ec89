"""A histogram on which a range is picked by dragging."""

import math

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter
from qtpy.QtWidgets import QSizePolicy, QWidget

from jsl_napari.ui.controls import tooltip
from jsl_napari.ui.measure.table_view import FAINT, number_text

Limits = tuple[float | None, float | None]
"""The least and the most value of a range. None is no limit."""

_BINS = 40
_WIDE, _SKEWED = 100, 5
"""Values get a logarithmic axis if the highest is so many times the lowest, and the median.
Otherwise most would share the first bars."""
_MARGIN = 12
"""The screen pixels beside the bars. A drag that ends there leaves that side without a limit."""
_GRIP = 5
"""A drag that starts within so many screen pixels of a limit moves it."""
_BARS, _PICKED = QColor("#56b4e9"), QColor("#3056b4e9")


class Histogram(QWidget):
    """`picked` is emitted as the user changes the `limits`."""

    picked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.limits: Limits = None, None
        self._counts, self._edges = np.zeros(0), np.arange(2.0)
        self._log = self._whole = False
        self._anchor: float | None = None  # The value at the end of the range that is not dragged.
        self._pressed = 0.0
        self.setMinimumHeight(56)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.setToolTip(tooltip("Drag to pick a range. Drag past an end to leave that side open."))

    def show_values(self, values: NDArray) -> None:
        """Count these values. Whole numbers that are few get a bar each."""
        self._whole, values = values.dtype.kind in "iu", values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if len(values) else (0, 1)
        self._log = bool(low > 0 and high > max(_WIDE * low, _SKEWED * np.median(values)))
        bins, span = int(np.clip(2 * math.sqrt(len(values)), 8, _BINS)), None
        if self._whole and high - low < _BINS:
            bins, span = int(high - low + 1), (low - 0.5, high + 0.5)
        elif np.isclose(low, high, 1e-9, 0):
            span = low - (room := max(abs(low) / 2, 0.5)), high + room
        along = np.log(values) if self._log else values.astype(float)
        self._counts, self._edges = np.histogram(along, bins, span)
        self.update()

    def set_limits(self, limits: Limits) -> None:
        """Show a range, without emitting `picked`."""
        self.limits = limits
        self.update()

    def x_of(self, value: float) -> float:
        """Where a value lies across the widget."""
        along = math.log(max(value, 1e-300)) if self._log else value
        share = (along - self._edges[0]) / (self._edges[-1] - self._edges[0])
        return float(np.clip(_MARGIN + share * (self.width() - 2 * _MARGIN), 0, self.width()))

    def paintEvent(self, _: object) -> None:
        painter, line = QPainter(self), self.fontMetrics().lineSpacing()
        floor, width = self.height() - line - 1, self.width() - 2 * _MARGIN
        left, right = self._ends
        if self.limits != (None, None):
            painter.fillRect(QRectF(left, 0, right - left, floor), _PICKED)
        step, tallest = width / max(len(self._counts), 1), self._counts.max(initial=1)
        for place in np.flatnonzero(self._counts):
            height = max(self._counts[place] / tallest * (floor - 2), 2)
            bar = QRectF(_MARGIN + place * step, floor - height, step - 1, height)
            painter.fillRect(bar, FAINT)
            painter.fillRect(bar.intersected(QRectF(left, 0, right - left, floor)), _BARS)
        ink = self.palette().text().color()
        painter.fillRect(QRectF(_MARGIN, floor, width, 1), FAINT)
        for limit, x in zip(self.limits, (left, right - 2), strict=True):
            if limit is not None:
                painter.fillRect(QRectF(x, 0, 2, floor), ink)
        if self._counts.any():
            painter.setPen(ink)
            inset, align = (0.5 * self._barred * step, Qt.AlignmentFlag)
            ends = (self._value_at(x, False) for x in (_MARGIN + inset, _MARGIN + width - inset))
            texts = *map(number_text, ends), "log scale" * self._log
            sides = align.AlignLeft, align.AlignRight, align.AlignHCenter
            for text, side in zip(texts, sides, strict=True):
                painter.drawText(QRectF(_MARGIN, floor + 1, width, line), side, text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = x = event.pos().x()
        (low, high), (left, right) = self.limits, self._ends
        self._anchor = self._value_at(x)
        if low is not None and abs(x - left) <= _GRIP:
            self._anchor = math.inf if high is None else high
        elif high is not None and abs(x - right) <= _GRIP:
            self._anchor = -math.inf if low is None else low

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._anchor is not None and abs(event.pos().x() - self._pressed) > 1:
            self._pressed = -math.inf
            ends = sorted((self._anchor, self._value_at(event.pos().x())))
            if self._whole:
                ends = sorted((np.ceil(ends[0]), np.floor(ends[1])))
            low, high = (float(end) if math.isfinite(end) else None for end in ends)
            self.set_limits((low, high))
            self.picked.emit()

    def mouseReleaseEvent(self, _: object) -> None:
        self._anchor = None

    @property
    def _barred(self) -> bool:
        """Whether each bar stands for one whole number."""
        return self._whole and not self._log and math.isclose(self._edges[1] - self._edges[0], 1)

    @property
    def _ends(self) -> tuple[float, float]:
        """Where the range begins and ends across the widget."""
        (low, high), half = self.limits, 0.5 * self._barred
        left = 0 if low is None else self.x_of(low - half)
        return left, self.width() if high is None else self.x_of(high + half)

    def _value_at(self, x: float, rounded: bool = True) -> float:
        """The value at a place, to the digits that one screen pixel tells. Past the bars, ±inf."""
        span, width = self._edges[-1] - self._edges[0], self.width() - 2 * _MARGIN
        if rounded and not 0 < x - _MARGIN < width:
            return math.copysign(math.inf, x - _MARGIN - 1)
        along = self._edges[0] + (x - _MARGIN) / width * span
        value = math.exp(along) if self._log else float(along)
        grain = span / width * (value if self._log else 1)
        return round(value, -math.floor(math.log10(grain)) + (not rounded))
