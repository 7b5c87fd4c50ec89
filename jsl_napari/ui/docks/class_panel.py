"""The list of classes, which is also the palette to paint from."""

from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QListWidget, QListWidgetItem, QMenu, QSizePolicy

from jsl_napari.project.document.palette import LabelClass
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.controls import add_action, button, menu_button, swatch, tooltip
from jsl_napari.ui.docks.rules_dialog import RULES_TITLE, edit_rules
from jsl_napari.ui.panel import Panel

_ROLES = {
    "object": "Counted as objects",
    "wall": "A wall between objects",
    "background": "Background",
}


class ClassPanel(Panel):
    """Click a class to paint with it, and double-click to name it."""

    picked = Signal(int)  # A class id.

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.list = QListWidget()
        tip = "Click a class to paint with it (Q for the next). Double-click to rename it."
        self.list.setToolTip(tooltip(tip))
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setMinimumHeight(56)
        self.list.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.list.itemClicked.connect(self._pick)
        self.list.itemChanged.connect(self._rename)
        self.add = button("Add class", "Add a class, and name it", self._add)
        self.edit = menu_button(
            "Edit class",
            "Rename, recolour, merge or delete it, or say if it is counted",
            self._fill,
        )
        self.add_heading("Classes", self.add, self.edit)
        self.column.addWidget(self.list, 1)
        self.shortcut("Q", lambda: self._step(1))
        self.shortcut("Shift+Q", lambda: self._step(-1))
        self.listen(self.session.classes_changed, self._show_classes)
        self.listen(controller.tools.changed, self._show_chosen)
        self._show_classes()

    @property
    def _classes(self) -> tuple[LabelClass, ...]:
        return self.session.project.classes.members

    def _show_classes(self) -> None:
        """Rewrite the items in place, so that any open editor survives."""
        self.list.blockSignals(True)
        while self.list.count() > len(self._classes):
            self.list.takeItem(len(self._classes))
        while self.list.count() < len(self._classes):
            self.list.addItem("")
        for row, shown in enumerate(self._classes):
            item = self.list.item(row)
            item.setText(shown.title)
            item.setIcon(swatch(shown.colour))
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        self.list.blockSignals(False)
        self._show_chosen()

    def _show_chosen(self) -> None:
        chosen = self.controller.tools.chosen
        self.list.setCurrentRow(self._classes.index(chosen) if chosen else -1)
        self.edit.setEnabled(chosen is not None)

    def _pick(self) -> None:
        chosen = self._classes[self.list.currentRow()]
        self.controller.tools.choose(chosen)
        self.picked.emit(chosen.id)

    def _step(self, step: int) -> None:
        if self._classes:
            self.list.setCurrentRow((self.list.currentRow() + step) % len(self._classes))
            self._pick()

    def _add(self) -> None:
        before = len(self._classes)
        self.controller.editor.add_class()
        if len(self._classes) > before:
            self.list.setCurrentRow(before)
            self._pick()
            self.list.editItem(self.list.currentItem())

    def _rename(self, item: QListWidgetItem) -> None:
        renamed = self._classes[self.list.row(item)]
        self.controller.editor.edit_class(renamed, item.text(), renamed.colour)
        self._show_classes()

    def _fill(self, menu: QMenu) -> None:
        if (chosen := self.controller.tools.chosen) is None:
            return
        remove = partial(self.controller.editor.remove_class, chosen)
        add_action(menu, "Rename", lambda: self.list.editItem(self.list.currentItem()))
        add_action(menu, "Change its colour…", lambda: self._recolour(chosen))
        heirs = menu.addMenu("Merge it into")
        for heir in self._classes:
            if heir != chosen:
                add_action(heirs, heir.title, partial(remove, heir)).setIcon(swatch(heir.colour))
        add_action(menu, "Delete it, with its strokes", remove)
        menu.addSeparator()
        model = self.session.project.model
        guess = model.roles.get(chosen.id) if model and not chosen.role else None
        for role, text in _ROLES.items():
            choose = partial(self.controller.editor.set_role, chosen, role)
            add_action(
                menu, text + " (guessed)" * (role == guess), choose, role in (chosen.role, guess)
            )
        menu.addSeparator()
        add_action(menu, RULES_TITLE, lambda: edit_rules(self.session, self))

    def _recolour(self, edited: LabelClass) -> None:
        colour = QColorDialog.getColor(QColor(edited.colour), self)
        if colour.isValid():
            self.controller.editor.edit_class(edited, edited.name, colour.name())
