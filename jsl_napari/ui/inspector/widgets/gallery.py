"""A list of cards of any length. Only those in sight are made, and off the GUI thread."""

from collections.abc import Callable
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike
from qtpy.QtCore import QAbstractListModel, QEvent, QModelIndex, QRect, QSize, Qt, Signal
from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from jsl_napari.project.inspection.figures import Figure
from jsl_napari.ui.controls import tooltip
from jsl_napari.ui.inspector.widgets.painting import paint_picture, paint_title
from jsl_napari.ui.panel import Panel
from jsl_napari.ui.workbench import Workbench

_KEPT = 400
_RIM = 3
_SCROLL_BAR = 20


class _Cards(QAbstractListModel):
    """Notes which cards were asked for and are not there yet."""

    def __init__(self) -> None:
        super().__init__()
        self.keys = np.empty(0, int)
        self.made: LRUCache[int, Figure] = LRUCache(_KEPT)
        self.wanted: set[int] = set()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.keys)

    def data(self, index: QModelIndex, role: int) -> Any:
        card = self.made.get(int(self.keys[index.row()]))
        return tooltip(card.tip) if card and role == Qt.ItemDataRole.ToolTipRole else None


class _CardPainter(QStyledItemDelegate):
    def __init__(self, view: QListView, cards: _Cards) -> None:
        super().__init__(view)
        self._cards = cards

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex) -> QSize:
        return self.parent().gridSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        key = int(self._cards.keys[index.row()])
        if (card := self._cards.made.get(key)) is None:
            self._cards.wanted.add(key)
            return
        painter.save()
        painter.setPen(option.palette.text().color())
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, option.palette.highlight())
            painter.setPen(option.palette.highlightedText().color())
        lines, step = card.title.split("\n"), option.fontMetrics.height()
        room = option.rect.adjusted(_RIM, _RIM, -_RIM, -len(lines) * step - 1)
        paint_picture(painter, card.picture, room)
        for number, text in enumerate(lines, 1):
            line = QRect(room.left(), room.bottom() + (number - 1) * step + 1, room.width(), step)
            colour = card.colour if number == len(lines) else None
            paint_title(painter, text, colour, line, line.center().x())
        painter.restore()


class Gallery(Panel):
    """Rows of cards at least `width` wide or, without one, a strip of cards as high as fit.

    Each has `lines` of text. `chosen` carries the key that the user picks.
    """

    chosen = Signal(int)

    def __init__(self, bench: Workbench, width: int | None, lines: int) -> None:
        super().__init__(bench)
        self._cards = _Cards()
        self._make: Callable[[int], Figure] | None = None
        self._edition: object = None
        self._current: int | None = None
        self.list = view = QListView()
        view.setModel(self._cards)
        view.setItemDelegate(_CardPainter(view, self._cards))
        view.setFlow(QListView.Flow.LeftToRight)
        view.setWrapping(width is not None)
        view.setResizeMode(QListView.ResizeMode.Adjust)
        view.setUniformItemSizes(True)
        view.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        view.setHorizontalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        view.selectionModel().currentChanged.connect(self._on_current)
        self._width, self._lines = width, lines
        self.column.addWidget(view)
        self.listen(bench.ticked, self._make_wanted)

    @property
    def keys(self) -> list[int]:
        """What is listed, in order."""
        return self._cards.keys.tolist()

    @property
    def fetching(self) -> bool:
        return super().fetching or (bool(self._cards.wanted) and self.isVisible())

    def set_cards(self, keys: ArrayLike, make: Callable[[int], Figure], edition: object) -> None:
        """List `keys`. Cards that are made already are kept while `edition` stays equal."""
        self._make, cards = make, self._cards
        if edition != self._edition:
            self._edition = edition
            self.forget()
            cards.made.clear()
        if not np.array_equal(keys, cards.keys):
            cards.beginResetModel()
            cards.keys, self._current = np.asarray(keys, int), None
            cards.endResetModel()
        cards.wanted.clear()
        self.list.viewport().update()

    def release(self) -> None:
        """Let go of what the cards are made from. Those that are made stay until the next list."""
        self._make = self._edition = None
        self.forget()

    def set_current(self, key: int | None) -> None:
        """Highlight a key if it is listed, and scroll to it, without emitting `chosen`."""
        if key != self._current:
            self._current, rows = key, np.flatnonzero(self._cards.keys == key)
            self.list.setCurrentIndex(self._cards.index(rows[0]) if len(rows) else QModelIndex())
            self.list.scrollTo(self.list.currentIndex())

    def sizeHint(self) -> QSize:
        return QSize(280, 100)

    def resizeEvent(self, event: QEvent) -> None:
        text, bar = self._lines * self.fontMetrics().height() + _RIM, _SCROLL_BAR
        if self._width is None:
            height = max(self.height() - bar - text, 30)
            width = height * 3 // 2
        else:
            height = self._width * 3 // 4
            width = (self.width() - bar) // max((self.width() - bar) // self._width, 1)
        self.list.setGridSize(QSize(width, height + text))
        self.list.scrollTo(self.list.currentIndex())

    def _on_current(self, index: QModelIndex) -> None:
        if index.isValid() and (key := int(self._cards.keys[index.row()])) != self._current:
            self._current = key
            self.chosen.emit(key)

    def _make_wanted(self) -> None:
        make, cards = self._make, self._cards
        if make is not None and cards.wanted and not super().fetching:
            keys, cards.wanted = cards.wanted - cards.made.keys(), set()
            self.fetch(lambda: {key: make(key) for key in keys}, self._take)

    def _take(self, made: dict[int, Figure]) -> None:
        self._cards.made.update(made)
        self.list.viewport().update()
