"""Painting a page of figures, on a widget or on a frame of an animation."""

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPoint, QRect, QSize, Qt
from qtpy.QtGui import QColor, QFont, QImage, QPainter

from jsl_napari.project.inspection.figures import Figure, Page

_GAP = 6
_SWATCH = 9
_BAR = 6


def as_image(picture: NDArray) -> QImage:
    """An (h, w, 3) array of bytes as an image that owns its pixels."""
    height, width, _ = picture.shape
    return QImage(picture.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def cells(page: Page, room: QRect, line: int) -> list[QRect]:
    """A place for each figure. Unless the page says otherwise, the pictures get largest."""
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


def paint_page(painter: QPainter, page: Page, room: QRect) -> None:
    """Paint each figure as large as fits, under its title and beside its colour bar."""
    metrics = painter.fontMetrics()
    line, scales = metrics.height(), [figure.scale for figure in page.figures if figure.scale]
    ticks = (metrics.horizontalAdvance(f"{limit:g}") for s in scales for limit in s.limits)
    margin = max(ticks, default=0) + _BAR + 5
    every = len(scales) > 1 or not scales  # A lone colour bar gets room beside the whole page.
    places = cells(page, room if every else room.adjusted(0, 0, -margin, 0), line)
    for figure, cell in zip(page.figures, places, strict=True):
        free = cell.adjusted(0, line, -margin if scales and every else 0, 0)
        area = paint_picture(painter, figure.picture, free)
        title = QRect(cell.left(), cell.top(), cell.width(), line)
        paint_title(painter, figure.title, figure.colour, title, area.center().x())
        if figure.scale is not None:
            _paint_bar(painter, figure, area, margin)


def paint_picture(painter: QPainter, picture: NDArray, room: QRect) -> QRect:
    """Paint a picture at the top and middle of `room`, and return where it lies."""
    image = as_image(picture)
    size = image.size().scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio)
    size = size.expandedTo(QSize(1, 1))
    area = QRect(room.topLeft() + QPoint((room.width() - size.width()) // 2, 0), size)
    painter.setRenderHint(
        QPainter.RenderHint.SmoothPixmapTransform, size.width() < 3 * image.width()
    )
    painter.drawImage(area, image)
    return area


def paint_title(painter: QPainter, text: str, colour: str | None, room: QRect, middle: int) -> None:
    """Paint one line after a square of its colour, about `middle` where the room allows."""
    metrics, indent = painter.fontMetrics(), 0 if colour is None else _SWATCH + 3
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room.width() - indent)
    width = indent + metrics.horizontalAdvance(text)
    left = max(min(middle - width // 2, room.right() - width), room.left())
    if colour is not None:
        painter.fillRect(left, room.center().y() - _SWATCH // 2, _SWATCH, _SWATCH, QColor(colour))
    painter.drawText(left + indent, room.top() + metrics.ascent(), text)


def frame(page: Page, size: QSize, font: QFont) -> NDArray:
    """A page with its caption, as (h, w, 3) bytes. Any thread may call this."""
    image = QImage(size, QImage.Format.Format_RGB888)
    image.fill(QColor("white"))
    painter = QPainter(image)
    painter.setFont(font)
    room, line = image.rect().adjusted(_GAP, _GAP, 0, -_GAP), painter.fontMetrics().height()
    paint_page(painter, page, room.adjusted(0, 0, 0, -line))
    room.setTop(room.bottom() - line)
    paint_title(painter, page.caption, None, room, room.center().x())
    painter.end()
    rows = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
    return rows.reshape(size.height(), -1)[:, : 3 * size.width()].reshape(size.height(), -1, 3)


def _paint_bar(painter: QPainter, figure: Figure, area: QRect, margin: int) -> None:
    assert figure.scale is not None
    height = max(area.height(), 2 * painter.fontMetrics().height())
    bar = QRect(area.right() + 3, area.top(), _BAR, height)
    painter.drawImage(bar, as_image(figure.scale.colours[::-1, None]))
    ticks, (low, high) = bar.adjusted(_BAR + 2, 0, margin, 0), figure.scale.limits
    painter.drawText(ticks, Qt.AlignmentFlag.AlignTop, f"{high:g}")
    painter.drawText(ticks, Qt.AlignmentFlag.AlignBottom, f"{low:g}")
