"""A small line plot in the window's own colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from qtpy.QtCore import QEvent, QSize, Qt

from jsl_napari.project.inspection.figures import GREY
from jsl_napari.ui.controls import tooltip


class Curve(NamedTuple):
    """A value for each step from 1."""

    values: ArrayLike
    colour: str
    dashed: bool = False


class Plot(pg.PlotWidget):
    """Curves against a count from 1. `title` is read as markup, so it holds no user's text."""

    def __init__(self, title: str, tip: str, limits: tuple[float, float] | None = None) -> None:
        super().__init__(background=None, enableMenu=False)
        self._title, self._limits = title, limits
        self._now = self.addLine(x=0, pen=GREY)
        self._lines: list[pg.PlotDataItem] = []
        self.setToolTip(tooltip(tip))
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setFrameShape(self.Shape.NoFrame)
        self.setStyleSheet("background: transparent")
        self.setMinimumSize(120, 70)
        self.getAxis("left").setWidth(44)
        self.set_curves([])

    def sizeHint(self) -> QSize:
        return QSize(180, 90)

    def set_curves(self, curves: Sequence[Curve]) -> None:
        """Show these in place of the last."""
        self._lines += [self.plot(antialias=True) for _ in curves[len(self._lines) :]]
        for line in self._lines[len(curves) :]:
            line.setData([], [])
        for line, curve in zip(self._lines, curves, strict=False):
            values = np.asarray(curve.values, float)
            style = Qt.PenStyle.DashLine if curve.dashed else Qt.PenStyle.SolidLine
            pen = pg.mkPen(curve.colour, width=1.5, style=style)
            dot = {"symbol": "o" if len(values) == 1 else None, "symbolSize": 5}
            line.setData(
                np.arange(len(values)) + 1, values, pen=pen, symbolBrush=curve.colour, **dot
            )
        steps = max((np.size(curve.values) for curve in curves), default=0)
        known = [v for curve in curves for v in np.ravel(curve.values) if np.isfinite(v)]
        low, high = self._limits or (min(known, default=0), max(known, default=1))
        self.setRange(
            xRange=(1, max(steps, 2)), yRange=(low, high + 0.01 * (low == high)), padding=0.12
        )
        for side, ticks in (("bottom", {1, max(steps, 1)}), ("left", {low, high})):
            self.getAxis(side).setTicks([[(at, _short(at)) for at in ticks]])

    def set_title(self, title: str, tip: str) -> None:
        """Say anew what the curves are."""
        self.setToolTip(tooltip(tip))
        if title != self._title:
            self._title = title
            self.plotItem.titleLabel.setText(title)

    def set_now(self, step: int) -> None:
        """Put a vertical line at a step."""
        self._now.setValue(step)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "_lines"):
            colour = self.palette().text().color()
            self.setTitle(self._title, color=colour, size="9pt")
            self.plotItem.titleLabel.setMaximumHeight(16)
            self.plotItem.layout.setRowFixedHeight(0, 16)
            for side in ("left", "bottom"):
                self.getAxis(side).setTextPen(colour)


def _short(value: float) -> str:
    return f"{value:z.0f}" if abs(value) >= 100 else f"{round(value, 3):z.3g}"
