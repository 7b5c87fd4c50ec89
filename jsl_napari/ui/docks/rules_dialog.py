"""The dialog in which the user says which objects are counted."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QDialog, QFormLayout, QLabel, QLineEdit, QWidget

from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.session import Session
from jsl_napari.ui.controls import DialogButtons, paragraph

RULES_TITLE = "Rules for objects…"
_BORDERS = {
    "keep": "Count them",
    "drop": "Leave them out",
    "drop-xy": "Leave out those at the sides only",
}
_NOTE = (
    "They hold at once for every image, and go into the model and all exports. "
    "Sizes are in µm where an image's pixel size is known, and else in pixels. "
    "To limit any other measure, pick a range on its histogram under Measure."
)


def edit_rules(session: Session, parent: QWidget) -> None:
    """Show the project's rules, and change them as one step of undo."""
    state = session.project.state
    dialog = RulesDialog(state.rules, state.classes, session.picture, parent)
    with session.pauses.holding():
        if dialog.exec():
            Editor(session).set_rules(dialog.rules)
    dialog.deleteLater()


class RulesDialog(QDialog):
    """Asks for the `rules`. Sizes are in the unit that they have for the open `picture`."""

    def __init__(
        self, rules: ObjectRules, classes: ClassList, picture: Picture | None, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Rules for objects")
        deep = picture is not None and picture.is_volume
        known = picture is not None and picture.entry.stack.spacing is not None
        unit = ("µm³" if deep else "µm²") if known else ("voxels" if deep else "pixels")
        self.least, self.most = QLineEdit(), QLineEdit()
        for box, value in ((self.least, rules.min_size), (self.most, rules.max_size)):
            box.setText(f"{value:.12g}" if value else "")
            box.setPlaceholderText("No limit")
            box.textChanged.connect(self._check)
        self.border = QComboBox()
        for key, text in _BORDERS.items():
            if key != "drop-xy" or deep or rules.border == key:
                self.border.addItem(text, key)
        self.border.setCurrentIndex(self.border.findData(rules.border))
        self.holes = QCheckBox("Fill them")
        self.holes.setChecked(rules.holes == "fill")
        self._note, self._buttons = paragraph(_NOTE), DialogButtons(self, "Apply")
        form = QFormLayout(self)
        form.addRow(f"Smallest object, in {unit}", self.least)
        form.addRow(f"Largest object, in {unit}", self.most)
        form.addRow("Objects on the border", self.border)
        form.addRow("Holes in objects", self.holes)
        self.ranges = {own: QCheckBox(str(own).replace("&", "&&")) for own in rules.ranges}
        for own, tick in self.ranges.items():
            tick.setChecked(True)
            whose = "Any object" if own.class_id is None else classes.title(own.class_id)
            label = QLabel(f"{whose} has")
            label.setTextFormat(Qt.TextFormat.PlainText)
            form.addRow(label, tick)
        form.addRow(self._note)
        form.addRow(self._buttons)
        self.setMinimumWidth(380)

    @property
    def rules(self) -> ObjectRules:
        return ObjectRules(
            min_size=float(self.least.text().strip() or 0),
            max_size=float(self.most.text().strip() or 0) or None,
            border=self.border.currentData(),
            holes="fill" if self.holes.isChecked() else "keep",
            ranges=tuple(own for own, tick in self.ranges.items() if tick.isChecked()),
        )

    def _check(self) -> None:
        try:
            _, problem = self.rules, ""
        except ValueError:
            problem = "Sizes are numbers such as 12.5, and the largest is not below the smallest."
        self._note.setText(problem or _NOTE)
        self._buttons.ok.setEnabled(not problem)
