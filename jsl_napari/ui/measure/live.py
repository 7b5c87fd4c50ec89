"""The numbers that show without the Measure dock: each class's count, and the layer's features."""

from functools import partial
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QAbstractItemView, QStyledItemDelegate, QStyleOptionViewItem

from jsl_napari.project.session.measuring import Measuring, ObjectTable
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import OBJECTS
from jsl_napari.ui.panel import Panel

_INSET = 6


class LiveNumbers(Panel):
    """Keeps `measuring` at work. It has no controls, and is never shown."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.measuring = Measuring(self.session)
        self.table_wanted = False
        """Whether the objects are measured even while their layer is hidden."""
        self._featured: tuple[Layer | None, ObjectTable | None] = None, None
        self.listen(controller.ticked, self._follow)
        self.hide()

    @property
    def fetching(self) -> bool:
        return super().fetching or self.measuring.busy or self._featured != self._to_feature

    def count_in(self, classes: QAbstractItemView) -> None:
        """Show the counts in a list that has a row for each of the project's classes."""
        classes.setItemDelegate(_Counts(self, classes))
        self.listen(self.measuring.changed, lambda: classes.viewport().update())

    def text(self, class_id: int) -> str:
        """How many objects a class has in the image or, if it is not counted, its share of it."""
        summary, model = self.measuring.summary, self.session.project.model
        if summary is None or model is None or class_id not in (ids := [*summary["class_id"]]):
            return ""
        role = self.session.project.classes.roles(ids).get(class_id) or model.roles.get(class_id)
        count, share = (summary[name][ids.index(class_id)] for name in ("count", "fraction"))
        text = f"{count:,}" if role == "object" else f"{share:.0%}"
        return text if self.measuring.whole else f"{text} here"

    def detach(self) -> None:
        super().detach()
        self.measuring.stop()

    @property
    def _to_feature(self) -> tuple[Layer | None, ObjectTable | None]:
        return self.controller.overlays.get(OBJECTS), self.measuring.table

    def _follow(self) -> None:
        layer = self.controller.overlays.get(OBJECTS)
        self.measuring.follow(self.table_wanted or (layer is not None and layer.visible))
        if self._featured != self._to_feature:
            self._featured = layer, table = self._to_feature
            self.forget()
            if layer is not None:
                self.fetch(partial(_features, table), partial(setattr, layer, "features"))


def _features(table: ObjectTable | None) -> Any:
    """The counted objects as a layer's features, in which napari looks for the id as "index"."""
    import pandas as pd

    columns = {name: own[table.counted] for name, own in table.columns.items()} if table else {}
    return pd.DataFrame({"index": columns["id"], **columns} if columns else {})


class _Counts(QStyledItemDelegate):
    """Paints a class's number at the right of its name."""

    def __init__(self, numbers: LiveNumbers, view: QAbstractItemView) -> None:
        super().__init__(view)
        self._numbers = numbers

    def initStyleOption(self, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        super().initStyleOption(option, index)
        metrics, width = option.fontMetrics, self.parent().viewport().width()
        room = width - metrics.horizontalAdvance(self._text(index)) - 7 * _INSET
        option.text = metrics.elidedText(option.text, Qt.TextElideMode.ElideRight, room)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        super().paint(painter, option, index)
        room, align = option.rect.adjusted(0, 0, 0, 0), Qt.AlignmentFlag
        room.setRight(self.parent().viewport().width() - _INSET)
        painter.setPen(option.palette.text().color())
        painter.drawText(room, align.AlignRight | align.AlignVCenter, self._text(index))

    def _text(self, index: QModelIndex) -> str:
        classes = self._numbers.session.project.classes.members
        return self._numbers.text(classes[index.row()].id) if index.row() < len(classes) else ""
