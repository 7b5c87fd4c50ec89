"""A table of terms that add up, with a bar for each."""

from qtpy.QtCore import QModelIndex, QRect, QSize, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import (
    QHeaderView,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
)

from jsl_napari.project.inspection.figures import BLUE, ORANGE, Account, Row
from jsl_napari.ui.controls import swatch, tooltip

_LENGTH = Qt.ItemDataRole.UserRole
_BAR = 40
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class _Bars(QStyledItemDelegate):
    """Paints a cell's `_LENGTH`, from -1 to 1, beside its number."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        super().paint(painter, option, index)
        if length := index.data(_LENGTH):
            room = option.rect.adjusted(4, 4, -self.parent().number, -4)
            start = room.center().x() if self.parent().signed else room.left()
            end = start + round(length * (room.right() - start))
            bar = QRect(min(start, end), room.top(), max(abs(end - start), 1), room.height())
            painter.fillRect(bar, QColor(ORANGE if length > 0 else BLUE))


class Ledger(QTreeWidget):
    """Shows an account, with its total first. Bars are `signed`, or else go from 0 to 1."""

    def __init__(self, signed: bool = True, opened: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.signed, self.account = signed, Account((), ())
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

    def set_account(self, account: Account) -> None:
        """Show other rows, open and scrolled as the last were."""
        self.account, scrolled = account, self.verticalScrollBar().value()
        rows = [*filter(None, [account.total]), *account.rows]
        every = [each for row in rows for each in (row, *row.parts)]
        longest = max(abs(row.values[-1] or 0) for row in every)
        widest = max(abs(value or 0) for row in every for value in row.values)
        self.number = round(1.15 * self.fontMetrics().horizontalAdvance(f" {-widest:.2f} "))
        """The width of the longest number, even in bold."""
        self.clear()
        self._set_headings(account.headings)
        for row in rows:
            item = self._item(row, (longest or 1) if self.signed else 1, row is account.total)
            self.addTopLevelItem(item)
            item.setExpanded(row.title in self._opened)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)

    def _set_headings(self, headings: tuple[str, ...]) -> None:
        header, number = self.header(), self.number + 4
        self.setColumnCount(len(headings))
        self.setHeaderLabels(headings)
        header.setTextElideMode(Qt.TextElideMode.ElideRight)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, heading in enumerate(headings[1:], 1):
            self.headerItem().setTextAlignment(column, _RIGHT)
            self.headerItem().setToolTip(column, tooltip(heading))
            wanted = min(self.fontMetrics().horizontalAdvance(f" {heading} ") + 6, 90)
            header.resizeSection(column, max(wanted, number + _BAR * (column == len(headings) - 1)))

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
        item.setData(len(row.values), _LENGTH, (row.values[-1] or 0) / longest)
        item.addChildren([self._item(part, longest) for part in row.parts])
        return item
