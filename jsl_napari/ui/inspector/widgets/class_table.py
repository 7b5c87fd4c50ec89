"""A table with a row and a column for each class, coloured by its values."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from jsl_napari.project.inspection.report import Table
from jsl_napari.ui.controls import swatch, tooltip

_ROLE = Qt.ItemDataRole


class _Cells(QAbstractTableModel):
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
    """Rows are named. Columns are in the same order, and known by their colours."""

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
