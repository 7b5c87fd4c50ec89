"""Widgets that show numbers: a line plot, a breakdown into terms, and a table of classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from qtpy.QtCore import QAbstractTableModel, QEvent, QModelIndex, QPointF, QRect, QSize, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import (
    QHeaderView,
    QSizePolicy,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from jsl_napari.project.inspection.figures import BLUE, GREY, ORANGE, Breakdown, Row
from jsl_napari.project.inspection.training_view import Table
from jsl_napari.ui.controls import swatch, tooltip

_LENGTH_ROLE = Qt.ItemDataRole.UserRole
"""The role under which a cell keeps the length of its bar."""
_BAR_WIDTH = 40
"""The least room for the bars, in pixels."""
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ROLE = Qt.ItemDataRole


class Curve(NamedTuple):
    """A value for each step from 1."""

    values: ArrayLike
    colour: str
    dashed: bool = False


class Plot(QWidget):
    """`curves` against a count from 1, under a title. The ends of both axes are numbered."""

    def __init__(self, title: str, tip: str, limits: tuple[float, float] | None = None) -> None:
        super().__init__()
        self.curves: Sequence[Curve] = ()
        self._limits, self._now = limits, 0
        self.set_title(title, tip)
        self.setMinimumSize(120, 70)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:
        return QSize(180, 90)

    def set_curves(self, curves: Sequence[Curve]) -> None:
        """Show these in place of the last."""
        self.curves = curves
        self.update()

    def set_title(self, title: str, tip: str) -> None:
        """Say anew what the curves are."""
        self._title = title
        self.setToolTip(tooltip(tip))
        self.update()

    def set_now(self, step: int) -> None:
        """Put a vertical line at a step."""
        self._now = step
        self.update()

    def paintEvent(self, event: QEvent) -> None:
        series = [np.asarray(curve.values, float) for curve in self.curves]
        known = [value for values in series for value in values[np.isfinite(values)]]
        low, high = self._limits or (min(known, default=0), max(known, default=1))
        steps, painter = max([1, *map(len, series)]), QPainter(self)
        line, flags = painter.fontMetrics().height(), Qt.AlignmentFlag
        area = self.rect().adjusted(
            painter.fontMetrics().horizontalAdvance("-0.000 "), line + 6, -6, -line
        )
        painter.drawText(self.rect(), flags.AlignHCenter, self._title)
        beside = QRect(0, area.top() - 3, area.left() - 4, area.height() + 6)
        under = QRect(area.left(), area.bottom() + 1, area.width() + 4, line)
        painter.drawText(beside, flags.AlignRight | flags.AlignTop, _short(high))
        painter.drawText(beside, flags.AlignRight | flags.AlignBottom, _short(low))
        painter.drawText(under, flags.AlignLeft, "1")
        painter.drawText(under, flags.AlignRight, str(steps) * (steps > 1))

        def point(step: float, value: float) -> QPointF:
            across, up = (step - 1) / max(steps - 1, 1), (value - low) / (high - low or 1)
            return QPointF(area.left() + across * area.width(), area.bottom() - up * area.height())

        painter.setPen(QColor(GREY))
        painter.drawPolyline(
            QPolygonF([*map(QPointF, (area.topLeft(), area.bottomLeft(), area.bottomRight()))])
        )
        if self._now:
            painter.drawLine(point(self._now, low), point(self._now, low + (high - low or 1)))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for curve, values in zip(self.curves, series, strict=True):
            style = Qt.PenStyle.DashLine if curve.dashed else Qt.PenStyle.SolidLine
            painter.setPen(QPen(QColor(curve.colour), 1.5, style))
            points = [point(step, own) for step, own in enumerate(values, 1) if np.isfinite(own)]
            painter.drawPolyline(QPolygonF(points))
            if len(points) == 1:
                painter.drawEllipse(points[0], 2.0, 2.0)
        painter.end()


def _short(value: float) -> str:
    return f"{value:z.0f}" if abs(value) >= 100 else f"{round(value, 3):z.3g}"


class _Bars(QStyledItemDelegate):
    """Paints a cell's `_LENGTH_ROLE`, from -1 to 1, beside its number."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        super().paint(painter, option, index)
        if length := index.data(_LENGTH_ROLE):
            room = option.rect.adjusted(4, 4, -self.parent().number_width, -4)
            start = room.center().x() if self.parent().signed else room.left()
            end = start + round(length * (room.right() - start))
            bar = QRect(min(start, end), room.top(), max(abs(end - start), 1), room.height())
            painter.fillRect(bar, QColor(ORANGE if length > 0 else BLUE))


class BreakdownView(QTreeWidget):
    """Terms that add up, with their total first and a bar for each.

    Bars are `signed`, or else go from 0 to 1. The rows with a title in `opened` start expanded.
    """

    def __init__(self, signed: bool = True, opened: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.signed, self.breakdown = signed, Breakdown((), ())
        self._opened = set(opened)
        self.setItemDelegate(_Bars(self))
        self.setIndentation(12 if signed else 0)
        self.setUniformRowHeights(True)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QHeaderView::section { padding: 1px 3px; border: none; }")
        self.header().setStretchLastSection(False)
        self.itemExpanded.connect(lambda item: self._opened.add(item.text(0)))
        self.itemCollapsed.connect(lambda item: self._opened.discard(item.text(0)))

    def sizeHint(self) -> QSize:
        return QSize(280, 100)

    def set_breakdown(self, breakdown: Breakdown) -> None:
        """Show other rows, open and scrolled as the last were."""
        self.breakdown, scrolled = breakdown, self.verticalScrollBar().value()
        rows = [*filter(None, [breakdown.total]), *breakdown.rows]
        every = [each for row in rows for each in (row, *row.parts)]
        longest = max(abs(row.values[-1] or 0) for row in every)
        widest = max(abs(value or 0) for row in every for value in row.values)
        self.number_width = round(1.15 * self.fontMetrics().horizontalAdvance(f" {-widest:.2f} "))
        """The width of the longest number, even in bold."""
        self.clear()
        self._set_headings(breakdown.headings)
        for row in rows:
            item = self._item(row, (longest or 1) if self.signed else 1, row is breakdown.total)
            self.addTopLevelItem(item)
            item.setExpanded(row.title in self._opened)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)

    def _set_headings(self, headings: tuple[str, ...]) -> None:
        header, number_width = self.header(), self.number_width + 4
        self.setColumnCount(len(headings))
        self.setHeaderLabels(headings)
        header.setTextElideMode(Qt.TextElideMode.ElideRight)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, heading in enumerate(headings[1:], 1):
            self.headerItem().setTextAlignment(column, _RIGHT)
            self.headerItem().setToolTip(column, tooltip(heading))
            wanted = min(self.fontMetrics().horizontalAdvance(f" {heading} ") + 6, 90)
            header.resizeSection(
                column, max(wanted, number_width + _BAR_WIDTH * (column == len(headings) - 1))
            )

    def _item(self, row: Row, longest: float, bold: bool = False) -> QTreeWidgetItem:
        numbers = ("" if value is None else f"{value:z.2f}" for value in row.values)
        item, font = QTreeWidgetItem([row.title, *numbers]), self.font()
        font.setBold(bold)
        for column in range(item.columnCount()):
            item.setToolTip(column, tooltip(f"{row.title}. {row.tip}"))
            item.setFont(column, font)
            if column:
                item.setTextAlignment(column, _RIGHT)
        if row.colour is not None:
            item.setIcon(0, swatch(row.colour))
        item.setData(len(row.values), _LENGTH_ROLE, (row.values[-1] or 0) / longest)
        item.addChildren([self._item(part, longest) for part in row.parts])
        return item


class _Cells(QAbstractTableModel):
    """A `Table` as Qt's model. Each cell is coloured by its value."""

    def __init__(self, table: Table) -> None:
        super().__init__()
        self._table, self._colours = table, table.scale(table.values)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self._table.values)

    columnCount = rowCount

    def data(self, index: QModelIndex, role: int) -> Any:
        cell = index.row(), index.column()
        colour = QColor(*self._colours[cell].tolist())
        return {
            _ROLE.DisplayRole: self._table.remarks.get(cell[0]) or self._table.text(*cell),
            _ROLE.ToolTipRole: tooltip(self._table.tip(*cell)),
            _ROLE.BackgroundRole: colour,
            _ROLE.ForegroundRole: QColor("black" if colour.green() > 140 else "white"),
            _ROLE.TextAlignmentRole: Qt.AlignmentFlag.AlignCenter,
        }.get(role)

    def headerData(self, k: int, side: Qt.Orientation, role: int) -> Any:
        legend = self._table.legend
        return {
            _ROLE.DisplayRole: legend.titles[k] if side == Qt.Orientation.Vertical else "",
            _ROLE.DecorationRole: swatch(legend.colours[k]),
            _ROLE.ToolTipRole: tooltip(legend.titles[k]),
        }.get(role)


class ClassTable(QTableView):
    """A table with a row and a column for each class. Columns are known by their colours."""

    def __init__(self) -> None:
        super().__init__()
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setStyleSheet("QHeaderView::section { padding: 0 2px; border: none; }")
        self.verticalHeader().setMaximumWidth(100)
        self.verticalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        for header in (self.horizontalHeader(), self.verticalHeader()):
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)

    def set_table(self, table: Table) -> None:
        """Show other values."""
        self._cells = _Cells(table)
        self.setModel(self._cells)
        self.clearSpans()
        for row in table.remarks:
            self.setSpan(row, 0, 1, len(table.values))
        self.verticalHeader().setMinimumSectionSize(self.fontMetrics().height())
        self.horizontalHeader().setMinimumSectionSize(self.fontMetrics().horizontalAdvance("-00 "))
