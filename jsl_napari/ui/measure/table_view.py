"""A sortable view of a table. It makes text only of the cells in sight, so any length is quick."""

import csv
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from jsl_napari.backend.core.arrays import Bools, Ints
from jsl_napari.backend.core.object_columns import meaning, unit_of
from jsl_napari.backend.results.measures import Columns
from jsl_napari.files.exports.table import text_rows
from jsl_napari.ui.controls import tooltip

FAINT = QColor("#8a8f98")
"""A grey that can be read in both themes, and stands back in both."""
_ROLE = Qt.ItemDataRole
_WIDEST = 220
_FIRST = "image", "plane_t", "plane_z", "id", "class", "count", "area", "volume"
"""These columns stand before the others, since a small screen shows only five."""


def number_text(value: float) -> str:
    """A number to four digits, or as a whole number if it has more; "" if it is not finite."""
    if not math.isfinite(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:z.4g}"


def column_title(column: str, unit: str) -> str:
    """A column's name with its unit, given that of a length."""
    own = unit_of(column.removeprefix("object_").removeprefix("mean_"), unit) if unit else ""
    return f"{column} ({own})" if own else column


class _Model(QAbstractTableModel):
    """`rows` are those of `columns` that are shown, in their order."""

    def __init__(self) -> None:
        super().__init__()
        self.columns: Columns = {}
        self.names: list[str] = []
        self.rows: Ints = np.zeros(0, int)
        self.faint: Bools | None = None
        self.unit = ""

    def rowCount(self, _: object = None) -> int:
        return len(self.rows)

    def columnCount(self, _: object = None) -> int:
        return len(self.names)

    def data(self, index: QModelIndex, role: int = _ROLE.DisplayRole) -> Any:
        values, row = self.columns[self.names[index.column()]], self.rows[index.row()]
        if role == _ROLE.DisplayRole:
            return values[row] if values.dtype == object else number_text(values[row])
        if role == _ROLE.TextAlignmentRole and values.dtype != object:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role == _ROLE.ForegroundRole and self.faint is not None and self.faint[row]:
            return FAINT
        return None

    def headerData(self, place: int, way: Qt.Orientation, role: int = _ROLE.DisplayRole) -> Any:
        if way != Qt.Orientation.Horizontal or place >= len(self.names):
            return None
        if role == _ROLE.ToolTipRole and (own := meaning(self.names[place])):
            return tooltip(own.text) if "id" in self.columns else None
        return column_title(self.names[place], self.unit) if role == _ROLE.DisplayRole else None


class TableView(QTableView):
    """Its signals and methods speak of rows by their place in the table, however it is sorted."""

    chosen = Signal(int)
    sorted = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._model, self._sort, self._forward = _Model(), ("", False), ""
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.setStyleSheet("QHeaderView::section { padding: 2px 12px 2px 2px }")
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setMinimumSectionSize(1)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSortIndicatorShown(True)
        header.sectionClicked.connect(self._sort_by)
        self.selectionModel().selectionChanged.connect(self._on_selection)
        self._selecting = False

    @property
    def rows(self) -> Ints:
        """The rows on show, in their order."""
        return self._model.rows

    @property
    def names(self) -> list[str]:
        """The columns on show."""
        return self._model.names

    @property
    def selected(self) -> int | None:
        """The row that is selected, if any."""
        indices = self.selectionModel().selectedRows()
        return int(self.rows[indices[0].row()]) if indices else None

    def show_table(self, columns: Columns, rows: Ints) -> None:
        """Show some rows of a table, sorted as the last was. A common unit goes to the header."""
        model, units = self._model, {*columns.get("unit", np.zeros(0))[rows].tolist()}
        hidden = "class_id", "unit" if len(units) <= 1 else ""
        before, ahead = (model.names, model.unit), self._forward
        model.beginResetModel()
        model.columns, shown = columns, (name for name in columns if name not in hidden)
        model.names = sorted(shown, key=lambda name: 0 if name in _FIRST else 1 + (name != ahead))
        model.rows, model.faint = self._in_order(rows), None
        model.unit = "" if len(units) > 1 else next(iter(units), model.unit)
        model.endResetModel()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().lineSpacing() + 4)
        self._mark_sorting()
        if before != (model.names, model.unit) or "image" in columns:
            self._fit_columns()

    def set_faint(self, faint: Bools | None) -> None:
        """Say for each row of the table whether it stands back."""
        self._model.faint = faint
        self.viewport().update()

    def select(self, row: int | None) -> None:
        """Select a row and bring it into sight, or select none. This does not emit `chosen`."""
        self._selecting, left = True, self.horizontalScrollBar().value()
        if len(places := np.flatnonzero(self.rows == row)):
            self.setCurrentIndex(self._model.index(int(places[0]), 0))
            self.horizontalScrollBar().setValue(left)
        else:
            self.clearSelection()
        self._selecting = False

    def bring_forward(self, column: str) -> None:
        """Show a column right after the first ones, where it is in sight together with the ids."""
        self._forward, selected, faint = column, self.selected, self._model.faint
        self.show_table(self._model.columns, self.rows)
        self.set_faint(faint)
        self.select(selected)
        self.horizontalScrollBar().setValue(0)

    def copying(self) -> Callable[[], str]:
        """A slow call that gives the rows on show as text to paste into a spreadsheet."""
        columns, rows = self._model.columns, self.rows

        def text() -> str:
            writer = csv.writer(stream := io.StringIO(), "excel-tab", lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(text_rows({name: own[rows] for name, own in columns.items()}))
            return stream.getvalue()

        return text

    def _in_order(self, rows: Ints) -> Ints:
        """Empty cells come last, either way."""
        (column, falling), columns = self._sort, self._model.columns
        if column not in columns:
            return rows
        values = columns[column][rows]
        if values.dtype == object:
            ranks = {text: rank for rank, text in enumerate(sorted({*values}))}
            values = np.array([*map(ranks.get, values)], int)
        return rows[np.argsort(-values if falling else values, kind="stable")]

    def _sort_by(self, place: int) -> None:
        model, column, selected = self._model, self.names[place], self.selected
        self._sort = column, self._sort == (column, False)
        model.beginResetModel()
        model.rows = self._in_order(np.sort(model.rows))
        model.endResetModel()
        self._mark_sorting()
        self.select(selected)
        self.scrollToTop()
        self.sorted.emit(column)

    def _mark_sorting(self) -> None:
        (column, falling), names = self._sort, self.names
        order = Qt.SortOrder.DescendingOrder if falling else Qt.SortOrder.AscendingOrder
        self.horizontalHeader().setSortIndicator(
            names.index(column) if column in names else -1, order
        )

    def _fit_columns(self) -> None:
        width, model = self.fontMetrics().horizontalAdvance, self._model
        for place, name in enumerate(model.names):
            values = model.columns[name]
            texts = {*values[self.rows[:500]]} if values.dtype == object else {"00000"}
            cells = min(max(map(width, texts), default=0) + 14, _WIDEST)
            self.setColumnWidth(place, max(width(column_title(name, model.unit)) + 22, cells))

    def _on_selection(self) -> None:
        if not self._selecting and (row := self.selected) is not None:
            self.chosen.emit(row)
