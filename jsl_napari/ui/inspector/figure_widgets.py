"""Widgets that show pictures: a page of figures, a matrix, and a gallery of cards.

The functions that paint them also render the frames of an exported animation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import QAbstractListModel, QEvent, QModelIndex, QPoint, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QFont, QImage, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import (
    QFrame,
    QListView,
    QScrollArea,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
    QWidget,
)

from jsl_napari.project.inspection.figures import Figure, Page
from jsl_napari.project.inspection.section import Section
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.controls import tooltip
from jsl_napari.ui.panel import Panel

_GAP, _SWATCH, _COLOUR_BAR = 6, 9, 6
"""In pixels: between figures, the side of a class's square, and the width of a colour bar."""
_LEAST_ROW = 78
"""The least height of a row of figures, in pixels. A page that needs more scrolls."""
_LEAST_CARD = 152
"""The least width of a card in a strip, in pixels, so that its title can be read."""
_CACHED_CARDS = 400
"""How many cards a gallery keeps: several screens of them."""
_RIM, _SCROLL_BAR = 3, 20
"""In pixels: the margin round a card, and the room that is left for a scroll bar."""


class _PageCanvas(QWidget):
    page = Page("")

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        _paint_page(painter, self.page, self.rect())
        painter.end()

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip:
            return super().event(event)
        places = _cells(self.page, self.rect(), self.fontMetrics().height())
        for figure, cell in zip(self.page.figures, places, strict=True):
            if cell.contains(event.pos()):
                QToolTip.showText(event.globalPos(), tooltip(figure.tip), self, cell)
        return True


class PageView(QScrollArea):
    """Figures as large as fit. It scrolls where rows would get too small to read."""

    def __init__(self) -> None:
        super().__init__()
        self._canvas = _PageCanvas()
        self.setWidget(self._canvas)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)

    @property
    def page(self) -> Page:
        """What is on show."""
        return self._canvas.page

    def set_page(self, page: Page) -> None:
        """Show those figures."""
        self._canvas.page = page
        self._canvas.setMinimumHeight(_LEAST_ROW * len(page.figures) // (page.columns or 16))
        self._canvas.update()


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
        area = _paint_picture(painter, self.colours, self.rect())
        step = area.height() / len(self.keys)
        painter.setPen(QColor("black"))
        corner = area.topLeft() + QPoint(0, round(self._row * step) - 1)
        painter.drawRect(QRect(corner, QSize(area.width() - 1, round(step) + 1)))
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        row = event.pos().y() * len(self.keys) // min(self.width(), self.height())
        self.chosen.emit(int(self.keys[min(max(row, 0), len(self.keys) - 1)]))


class _Cards(QAbstractListModel):
    """A gallery's model: its keys, the cards that are `made`, and those `wanted` for painting.

    A card of another plane is not `current`, and is shown until the new one is there.
    """

    def __init__(self) -> None:
        super().__init__()
        self.keys = np.empty(0, int)
        self.made: LRUCache[int, Figure] = LRUCache(_CACHED_CARDS)
        self.wanted: set[int] = set()
        self.current: set[int] = set()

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
        if (card := self._cards.made.get(key)) is None or key not in self._cards.current:
            self._cards.wanted.add(key)
        if card is None:
            return
        painter.save()
        painter.setPen(option.palette.text().color())
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, option.palette.highlight())
            painter.setPen(option.palette.highlightedText().color())
        lines, step = card.title.split("\n"), option.fontMetrics.height()
        room = option.rect.adjusted(_RIM, _RIM, -_RIM, -len(lines) * step - 1)
        _paint_note(painter, card.note, _paint_picture(painter, card.picture, room))
        for number, text in enumerate(lines, 1):
            line = QRect(room.left(), room.bottom() + (number - 1) * step + 1, room.width(), step)
            colour = card.colour if number == len(lines) else None
            _paint_title(painter, text, colour, line, line.center().x())
        painter.restore()


class Gallery(Panel):
    """A list of cards of any length. Only those in sight are made, and off the GUI thread.

    They lie in rows, at least `width` wide or, without one, in a strip as high as fits. Each has
    `lines` of text. `chosen` carries the key that the user turns to, and `clicked` each that is
    clicked, even if it is the current one.
    """

    chosen = Signal(int)
    clicked = Signal(int)

    def __init__(self, controller: Controller, width: int | None, lines: int) -> None:
        super().__init__(controller)
        self._cards = _Cards()
        self._make: Callable[[int, Section], Figure] | None = None
        self._section: Section | None = None
        self._source: object = None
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
        view.clicked.connect(lambda index: self.clicked.emit(int(self._cards.keys[index.row()])))
        self._width, self._lines = width, lines
        self.column.addWidget(view)
        self.listen(controller.ticked, self._make_wanted)

    @property
    def keys(self) -> list[int]:
        """What is listed, in order."""
        return self._cards.keys.tolist()

    @property
    def fetching(self) -> bool:
        return super().fetching or (bool(self._cards.wanted) and self.isVisible())

    def set_cards(
        self, keys: ArrayLike, make: Callable[[int, Section], Figure], source: object
    ) -> None:
        """List `keys`. Cards that are made already are kept while `source` stays equal."""
        self._make, cards = make, self._cards
        if source != self._source:
            self._source = source
            self.forget()
            cards.made.clear()
        if not np.array_equal(keys, cards.keys):
            cards.beginResetModel()
            cards.keys, self._current = np.asarray(keys, int), None
            cards.endResetModel()
        cards.wanted.clear()
        self.list.viewport().update()

    def set_section(self, section: Section) -> None:
        """Have the cards show that section."""
        if section != self._section:
            self._section, self._cards.current = section, set()
            self.list.viewport().update()

    def release(self) -> None:
        """Let go of what the cards are made from. Those that are made stay until the next list."""
        self._make = self._source = None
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
            width = max(height * 3 // 2, _LEAST_CARD)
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
        make, cards, section = self._make, self._cards, self._section
        if make is None or section is None or not cards.wanted or super().fetching:
            return
        keys, cards.wanted = cards.wanted - (cards.made.keys() & cards.current), set()

        def take(made: dict[int, Figure]) -> None:
            cards.made.update(made)
            if section == self._section:
                cards.current.update(made)
            self.list.viewport().update()

        self.fetch(lambda: {key: make(key, section) for key in keys}, take)


def render_frame(page: Page, size: QSize, font: QFont) -> NDArray:
    """A page with its caption, as (h, w, 3) bytes. Any thread may call this."""
    image = QImage(size, QImage.Format.Format_RGB888)
    image.fill(QColor("white"))
    painter = QPainter(image)
    painter.setFont(font)
    room, line = image.rect().adjusted(_GAP, _GAP, 0, -_GAP), painter.fontMetrics().height()
    _paint_page(painter, page, room.adjusted(0, 0, 0, -line))
    room.setTop(room.bottom() - line)
    _paint_title(painter, page.caption, None, room, room.center().x())
    painter.end()
    rows = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
    return rows.reshape(size.height(), -1)[:, : 3 * size.width()].reshape(size.height(), -1, 3)


def _as_image(picture: NDArray) -> QImage:
    """An (h, w, 3) array of bytes as an image that owns its pixels."""
    height, width, _ = picture.shape
    return QImage(picture.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def _cells(page: Page, room: QRect, line: int) -> list[QRect]:
    """A rectangle for each figure, whose title is `line` pixels high.

    Unless the page sets the number of columns, it is that which makes the pictures largest.
    """
    if not (count := len(page.figures)):
        return []
    height, width, _ = page.figures[-1].picture.shape

    def cell(columns: int) -> QSize:
        return QSize(room.width() // columns, room.height() // -(-count // columns))

    def zoom(columns: int) -> float:
        return min((cell(columns).width() - _GAP) / width, (cell(columns).height() - line) / height)

    columns = page.columns or max(range(1, count + 1), key=zoom)
    size = cell(columns)
    corners = (
        QPoint(i % columns * size.width(), i // columns * size.height()) for i in range(count)
    )
    return [QRect(room.topLeft() + corner, size).adjusted(0, 0, -_GAP, -2) for corner in corners]


def _paint_page(painter: QPainter, page: Page, room: QRect) -> None:
    """Paint each figure as large as fits, under its title and beside its colour bar."""
    metrics = painter.fontMetrics()
    line, scales = metrics.height(), [figure.scale for figure in page.figures if figure.scale]
    ticks = (metrics.horizontalAdvance(f"{limit:g}") for s in scales for limit in s.limits)
    margin = max(ticks, default=0) + _COLOUR_BAR + 5
    every = len(scales) > 1 or not scales  # A lone colour bar gets room beside the whole page.
    places = _cells(page, room if every else room.adjusted(0, 0, -margin, 0), line)
    for figure, cell in zip(page.figures, places, strict=True):
        free = cell.adjusted(0, line, -margin if scales and every else 0, 0)
        if figure.words:
            area = _paint_words(painter, figure.words, cell.adjusted(0, line, 0, 0))
        else:
            area = _paint_picture(painter, figure.picture, free)
        title = QRect(cell.left(), cell.top(), cell.width(), line)
        _paint_title(painter, figure.title, figure.colour, title, area.center().x())
        if figure.scale is not None and not figure.words:
            _paint_bar(painter, figure, area, margin)


def _paint_picture(painter: QPainter, picture: NDArray, room: QRect) -> QRect:
    """Paint a picture at the top and middle of `room`, and return where it lies."""
    image = _as_image(picture)
    size = image.size().scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio)
    size = size.expandedTo(QSize(1, 1))
    area = QRect(room.topLeft() + QPoint((room.width() - size.width()) // 2, 0), size)
    painter.setRenderHint(
        QPainter.RenderHint.SmoothPixmapTransform, size.width() < 3 * image.width()
    )
    painter.drawImage(area, image)
    return area


def _paint_note(painter: QPainter, text: str, area: QRect) -> None:
    """Paint any text on a dark band along the top of a picture."""
    if text:
        band = QRect(area.topLeft(), QSize(area.width(), painter.fontMetrics().height()))
        painter.save()
        painter.fillRect(band, QColor(0, 0, 0, 170))
        painter.setPen(QColor("white"))
        text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, band.width())
        painter.drawText(band, Qt.AlignmentFlag.AlignCenter, text)
        painter.restore()


def _paint_words(painter: QPainter, text: str, room: QRect) -> QRect:
    """Paint wrapped text on a faint ground that fills `room`, and return that."""
    ground = painter.pen().color()
    ground.setAlpha(20)
    painter.fillRect(room, ground)
    flags = int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap)
    painter.drawText(room.adjusted(_RIM, 0, -_RIM, 0), flags, text)
    return room


def _paint_title(
    painter: QPainter, text: str, colour: str | None, room: QRect, middle: int
) -> None:
    """Paint one line after a square of its colour, about `middle` where the room allows."""
    metrics, indent = painter.fontMetrics(), 0 if colour is None else _SWATCH + 3
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room.width() - indent)
    width = indent + metrics.horizontalAdvance(text)
    left = max(min(middle - width // 2, room.right() - width), room.left())
    if colour is not None:
        painter.fillRect(left, room.center().y() - _SWATCH // 2, _SWATCH, _SWATCH, QColor(colour))
    painter.drawText(left + indent, room.top() + metrics.ascent(), text)


def _paint_bar(painter: QPainter, figure: Figure, area: QRect, margin: int) -> None:
    assert figure.scale is not None
    height = max(area.height(), 2 * painter.fontMetrics().height())
    bar = QRect(area.right() + 3, area.top(), _COLOUR_BAR, height)
    painter.drawImage(bar, _as_image(figure.scale.colours[::-1, None]))
    ticks, (low, high) = bar.adjusted(_COLOUR_BAR + 2, 0, margin, 0), figure.scale.limits
    painter.drawText(ticks, Qt.AlignmentFlag.AlignTop, f"{high:g}")
    painter.drawText(ticks, Qt.AlignmentFlag.AlignBottom, f"{low:g}")
