"""The list of classes, which is also the palette to paint from."""

from pathlib import Path

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QColorDialog,
    QFileDialog,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QMessageBox,
)

from jsl_napari.files.labels import read_labels
from jsl_napari.project.classes import LabelClass
from jsl_napari.ui.input_panel import IMAGE_FILES
from jsl_napari.ui.overlays import STROKES
from jsl_napari.ui.panel import Panel, button, tooltip
from jsl_napari.ui.source import full_resolution
from jsl_napari.ui.workbench import Workbench


class ClassPanel(Panel):
    """Click a class to paint with it, and double-click to name it."""

    painting = Signal()
    picked = Signal(int)  # A class id.

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.list = QListWidget()
        self.list.setToolTip(tooltip("Click a class to paint with it. Double-click to rename it."))
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setMinimumHeight(80)
        self.list.itemClicked.connect(self._paint)
        self.list.itemChanged.connect(self._rename)
        self.add = button("Add class", "Add a class, and name it", self._add)
        self.erase = button("Eraser", "Rub out strokes", self._erase)
        self.more = button("More", "Recolour or remove a class; import or clear strokes")
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._fill_menu)
        self.more.setMenu(self.menu)
        self.column.addWidget(self.list, 1)
        self.add_row(self.add, self.erase, self.more)
        self.undo = button(
            "Undo edit",
            "Take back the last pin, ban, split, merge or acceptance. Ctrl+Z undoes strokes.",
            self.session.undo,
        )
        self.redo = button("Redo", "Make that edit again", self.session.redo)
        self.next = button(
            "Next", "Go to the place most worth labelling, in any open image", self._next
        )
        self.add_row(self.undo, self.redo, self.next)
        self.listen(bench.ticked, self._show_state)
        self.listen(self.session.classes_changed, self._show_classes)
        self.listen(bench.ticked, self._follow_brush)
        self._brush: int | None = None
        self._show_classes()

    @property
    def current(self) -> LabelClass | None:
        """The selected class."""
        classes, row = list(self.session.project.classes), self.list.currentRow()
        return classes[row] if 0 <= row < len(classes) else None

    def _show_classes(self) -> None:
        """Rewrite the items in place, so that the selection and any open editor survive."""
        classes = list(self.session.project.classes)
        self.list.blockSignals(True)
        while self.list.count() > len(classes):
            self.list.takeItem(len(classes))
        while self.list.count() < len(classes):
            self.list.addItem("")
        for row, shown in enumerate(classes):
            item = self.list.item(row)
            item.setText(shown.title)
            item.setIcon(swatch(shown.colour))
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        self.list.blockSignals(False)
        self._brush = None

    def _show_state(self) -> None:
        picture = self.session.picture
        self.undo.setEnabled(picture is not None and picture.history.can_undo)
        self.redo.setEnabled(picture is not None and picture.history.can_redo)
        self.next.setEnabled(self.session.result is not None)

    def _next(self) -> None:
        self.painting.emit()
        self.bench.next_place()

    def _follow_brush(self) -> None:
        """Select the class that the brush holds, which napari's own controls can change too."""
        layer = self.bench.overlays.get(STROKES)
        if layer is not None and layer.selected_label != self._brush:
            self._brush = layer.selected_label
            paints = [c.paint for c in self.session.project.classes]
            self.list.setCurrentRow(paints.index(self._brush) if self._brush in paints else -1)

    def _paint(self) -> None:
        if (current := self.current) is not None:
            self.painting.emit()
            self.bench.paint(current)
            self.picked.emit(current.id)

    def _erase(self) -> None:
        self.painting.emit()
        self.bench.paint(None)

    def _add(self) -> None:
        self.session.add_class()
        self.list.setCurrentRow(self.list.count() - 1)
        self._paint()
        self.list.editItem(self.list.currentItem())

    def _rename(self, item: QListWidgetItem) -> None:
        renamed = list(self.session.project.classes)[self.list.row(item)]
        self.session.edit_class(renamed, item.text(), renamed.colour)

    def _fill_menu(self) -> None:
        menu, current = self.menu, self.current
        menu.clear()
        if current is not None:
            menu.addAction("Rename the class", lambda: self.list.editItem(self.list.currentItem()))
            menu.addAction("Change its colour…", lambda: self._recolour(current))
            menu.addAction("Remove it", lambda: self._remove(current))
            menu.addSeparator()
        menu.addAction("Import strokes from a file…", self._import_file)
        for layer in self.bench.viewer.layers:
            if isinstance(layer, Labels) and layer not in self.bench.overlays:
                title = f"Import strokes from the layer {layer.name.replace('&', '&&')}"
                menu.addAction(title, lambda layer=layer: self._import_layer(layer))
        menu.addAction("Clear all corrections on this image", self._clear)

    def _recolour(self, edited: LabelClass) -> None:
        colour = QColorDialog.getColor(QColor(edited.colour), self)
        if colour.isValid():
            self.session.edit_class(edited, edited.name, colour.name())

    def _remove(self, removed: LabelClass) -> None:
        self.session.commit()
        unpainted = removed.paint not in self.session.project.painted
        if unpainted or self._confirm(
            "Remove this class, and erase its strokes and pins on every image?"
        ):
            self.session.remove_class(removed)

    def _clear(self) -> None:
        if self._confirm("Erase every stroke and segment edit on this image?"):
            self.session.clear_strokes()

    def _confirm(self, question: str) -> bool:
        answer = QMessageBox.question(self, "Erase strokes", f"{question} This cannot be undone.")
        return answer == QMessageBox.StandardButton.Yes

    def _import_file(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Import strokes", "", IMAGE_FILES)
        if path:
            shape = self.session.picture.shape if self.session.picture else None
            self.session.import_strokes(lambda: read_labels(Path(path), shape))

    def _import_layer(self, layer: Labels) -> None:
        data = full_resolution(layer)
        self.session.import_strokes(lambda: np.array(data))


def swatch(colour: str) -> QIcon:
    """A square of `colour`, which a selection does not tint."""
    square = QPixmap(14, 14)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon
