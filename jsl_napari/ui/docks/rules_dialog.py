"""The dialog in which the user says which objects are counted."""

from qtpy.QtWidgets import QCheckBox, QComboBox, QDialog, QDoubleSpinBox, QFormLayout, QWidget

from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.session import Session
from jsl_napari.ui.controls import DialogButtons, paragraph

RULES_TITLE = "Rules for objects…"
_BORDERS = {
    "keep": "Count them",
    "drop": "Leave them out",
    "drop-xy": "Leave out those at the sides only",
}
_LARGEST = 1e12


def edit_rules(session: Session, parent: QWidget) -> None:
    """Show the project's rules, and change them as one step of undo."""
    dialog = RulesDialog(session.project.state.rules, session.picture, parent)
    with session.pauses.holding():
        if dialog.exec():
            Editor(session).set_rules(dialog.rules)
    dialog.deleteLater()


class RulesDialog(QDialog):
    """Asks for the `rules`. Sizes are in the unit that they have for the open `picture`."""

    def __init__(self, rules: ObjectRules, picture: Picture | None, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Rules for objects")
        deep = picture is not None and picture.is_volume
        known = picture is not None and picture.entry.stack.spacing is not None
        unit = (" µm³" if deep else " µm²") if known else (" voxels" if deep else " pixels")
        self.least, self.most = QDoubleSpinBox(), QDoubleSpinBox()
        for box, value in ((self.least, rules.min_size), (self.most, rules.max_size)):
            box.setDecimals(4 if known or (value or 0) % 1 else 0)
            box.setRange(0, _LARGEST)
            box.setSuffix(unit)
            box.setSpecialValueText("No limit")
            box.setValue(value or 0)
            box.valueChanged.connect(self._check)
        self.border = QComboBox()
        for key, text in _BORDERS.items():
            if key != "drop-xy" or deep or rules.border == key:
                self.border.addItem(text, key)
        self.border.setCurrentIndex(self.border.findData(rules.border))
        self.holes = QCheckBox("Fill them")
        self.holes.setChecked(rules.holes == "fill")
        self._buttons = DialogButtons(self, "Apply")
        form = QFormLayout(self)
        form.addRow("Smallest object", self.least)
        form.addRow("Largest object", self.most)
        form.addRow("Objects on the border", self.border)
        form.addRow("Holes in objects", self.holes)
        form.addRow(
            paragraph(
                "They hold at once for every image, and go into the model and all exports. "
                "Sizes are in µm where an image's pixel size is known, and else in pixels."
            )
        )
        form.addRow(self._buttons)
        self.setMinimumWidth(380)

    @property
    def rules(self) -> ObjectRules:
        return ObjectRules(
            min_size=self.least.value(),
            max_size=self.most.value() or None,
            border=self.border.currentData(),
            holes="fill" if self.holes.isChecked() else "keep",
        )

    def _check(self) -> None:
        self._buttons.ok.setEnabled(not 0 < self.most.value() < self.least.value())
