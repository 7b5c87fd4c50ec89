"""The results that were last written, most doubtful first. A click opens one for correction."""

from functools import partial
from typing import Any

from cachetools import LRUCache
from numpy.typing import NDArray
from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QSize, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from jsl_napari.backend.core.errors import JslError
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.session.written import WrittenImage
from jsl_napari.project.storage.stored_project import legend_of
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.controls import CAUTION, tooltip
from jsl_napari.ui.panel import Panel

_PICTURE = QSize(148, 132)
_KEPT_PICTURES = 300
_GAP = 4


class GalleryTab(Panel):
    """Only the pictures that come into sight are made, one at a time and off the GUI thread."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.images: list[WrittenImage] = []
        self.list, self._model = QListView(), _Images(self)
        self._pictures = LRUCache[WrittenImage, QPixmap](_KEPT_PICTURES)
        self.list.setModel(self._model)
        self.list.setItemDelegate(_Cards(self))
        self.list.setViewMode(QListView.ViewMode.IconMode)
        self.list.setMovement(QListView.Movement.Static)
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setUniformItemSizes(True)
        for signal in (self.list.clicked, self.list.activated):
            signal.connect(lambda index: self.open(self.images[index.row()]))
        self.column.addWidget(self.list)
        self.listen(self.session.changed, self._repaint)

    def show_images(self, images: list[WrittenImage]) -> None:
        """Show these, in their order."""
        self._model.beginResetModel()
        self.images = images
        self._model.endResetModel()

    def remark(self, image: WrittenImage) -> str:
        """What is amiss with an image's results, if anything."""
        stale = image.failed or not self.controller.exporter.is_fresh(image.entry)
        return ", ".join(["unfamiliar"] * image.unfamiliar + ["out of date"] * stale)

    def picture(self, image: WrittenImage) -> QPixmap | None:
        """Its picture, or None while that is being made."""
        if image not in self._pictures and not self.fetching:
            project, ids = self.session.project, self.session.project.reserved
            clear = project.classes.background(project.model.roles if project.model else {})
            make = partial(image.picture, project.seen(image.entry), legend_of(project, ids), clear)

            def made() -> NDArray | None:
                try:
                    return make()
                except JslError:  # Opening the image says what is wrong with its file.
                    return None

            self.fetch(made, partial(self._take, image))
        return self._pictures.get(image)

    def _take(self, image: WrittenImage, colours: NDArray | None) -> None:
        picture = QPixmap()
        if colours is not None:
            height, width, kind = *colours.shape[:2], QImage.Format.Format_RGB888
            picture = QPixmap.fromImage(QImage(colours.data, width, height, 3 * width, kind).copy())
            fitted = Qt.AspectRatioMode.KeepAspectRatio
            smooth = Qt.TransformationMode.SmoothTransformation
            picture = picture.scaled(_PICTURE * self.devicePixelRatioF(), fitted, smooth)
            picture.setDevicePixelRatio(self.devicePixelRatioF())
        self._pictures[image] = picture
        self._repaint()

    def _repaint(self) -> None:
        self.list.viewport().update()

    def open(self, image: WrittenImage) -> None:
        """Turn the window to an image, with a tool in hand that corrects it."""
        controller = self.controller
        if image.entry in self.session.library.entries:
            self.session.say("")
            controller.images.choose(Picture(image.entry, image.thumbnail.plane))
            controller.drawing.show(controller.drawing.view or LABELS)
            if controller.tools.current is Tool.LOOK:
                controller.tools.use(Tool.BRUSH)


class _Images(QAbstractListModel):
    def __init__(self, tab: GalleryTab) -> None:
        super().__init__(tab)
        self._tab = tab

    def rowCount(self, _: object = None) -> int:
        return len(self._tab.images)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        image = self._tab.images[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            unlike = " It is unlike the training images." * image.unfamiliar
            return tooltip(f"{image.title}: click to correct it.{unlike}")
        return image.entry.name if role == Qt.ItemDataRole.DisplayRole else None


class _Cards(QStyledItemDelegate):
    """Paints a picture over three lines: the image's name, its doubt, and any remark."""

    def __init__(self, tab: GalleryTab) -> None:
        super().__init__(tab)
        self._tab = tab

    def sizeHint(self, option: QStyleOptionViewItem, _: QModelIndex) -> QSize:
        return _PICTURE + QSize(2 * _GAP, 2 * _GAP + 3 * option.fontMetrics.lineSpacing())

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        image, metrics = self._tab.images[index.row()], option.fontMetrics
        room = QRect(option.rect.left() + _GAP, option.rect.top() + _GAP, 0, 0)
        room.setSize(_PICTURE)
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor("#5056b4e9"))
        if (picture := self._tab.picture(image)) is not None and not picture.isNull():
            place = QRect(room.topLeft(), picture.size() / picture.devicePixelRatio())
            place.moveCenter(room.center())
            place.moveBottom(room.bottom())
            painter.drawPixmap(place, picture)
            if image.unfamiliar:
                painter.setPen(QPen(QColor(CAUTION), 3))
                painter.drawRect(place.adjusted(1, 1, -2, -2))
        name = metrics.elidedText(image.entry.name, Qt.TextElideMode.ElideMiddle, room.width())
        lines = name, f"doubt {image.thumbnail.doubt:.1%}", self._tab.remark(image)
        for place, text in enumerate(lines):
            top = room.bottom() + 2 + place * metrics.lineSpacing()
            line = QRect(option.rect.left(), top, option.rect.width(), metrics.lineSpacing())
            if remark := place == 2 and text:  # Orange letters are too faint in the light theme.
                spare = max(line.width() - metrics.horizontalAdvance(text), 0) // 2 - _GAP
                painter.fillRect(line.adjusted(spare, 0, -spare, 0), QColor(CAUTION))
            painter.setPen(QColor("black") if remark else option.palette.text().color())
            painter.drawText(line, Qt.AlignmentFlag.AlignCenter, text)
        painter.restore()
