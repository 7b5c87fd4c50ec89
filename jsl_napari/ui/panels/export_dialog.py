"""Choosing the kinds of output, and the folder for them."""

from collections.abc import Collection
from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QDialog, QFileDialog, QGridLayout, QLabel, QLineEdit, QWidget

from jsl_napari.project.batch.kinds import KINDS
from jsl_napari.project.status import counted
from jsl_napari.ui.controls import DialogButtons, button


class ExportDialog(QDialog):
    """`folder` and `kinds` are what the form says now."""

    def __init__(self, images: int, folder: Path, kinds: Collection[str], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Write the results of {counted(images, 'image')}")
        form = QGridLayout(self)
        form.setHorizontalSpacing(12)
        self.boxes = {name: QCheckBox(kind.title) for name, kind in KINDS.items()}
        for row, (name, box) in enumerate(self.boxes.items()):
            box.setChecked(name in kinds)
            box.toggled.connect(self._check)
            form.addWidget(box, row, 0)
            form.addWidget(QLabel(KINDS[name].help), row, 1)
        self.place = QLineEdit(str(folder))
        self.place.textChanged.connect(self._check)
        browse = button("Into the folder…", "Choose the folder", self._browse)
        browse.setAutoDefault(False)
        form.addWidget(browse, len(KINDS), 0)
        form.addWidget(self.place, len(KINDS), 1)
        self._buttons = DialogButtons(self, "Write")
        form.addWidget(self._buttons, len(KINDS) + 1, 0, 1, 2)

    @property
    def folder(self) -> Path:
        return Path(self.place.text().strip()).expanduser()

    @property
    def kinds(self) -> list[str]:
        return [name for name, box in self.boxes.items() if box.isChecked()]

    def _check(self) -> None:
        self._buttons.ok.setEnabled(bool(self.kinds and self.place.text().strip()))

    def _browse(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Write into", str(self.folder.parent)):
            self.place.setText(path)
