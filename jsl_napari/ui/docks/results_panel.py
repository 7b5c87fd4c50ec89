"""The panel that chooses the view of the result, and exports results and strokes."""

from collections.abc import Collection
from pathlib import Path

from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QFileDialog,
    QGridLayout,
    QLabel,
    QLineEdit,
    QMenu,
    QWidget,
)

from jsl_napari.backend.core.errors import counted
from jsl_napari.batch.options import KINDS
from jsl_napari.files.exports.rasters import raster_suffix
from jsl_napari.project.document.entries import Entry
from jsl_napari.project.storage.stored_project import names_of
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.drawing import VIEWS
from jsl_napari.ui.canvas.overlays import LABELS
from jsl_napari.ui.controls import DialogButtons, add_action, button, chooser, menu_button
from jsl_napari.ui.panel import Panel


class ResultsPanel(Panel):
    """The view, Label all and Export. The main dock opens the inspector when `why` is pressed."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.view = chooser(
            "What lies over the image (O goes through them, H hides it). "
            "Doubt is bright where the best two classes are level."
        )
        self.view.addItems(list(VIEWS))
        self.view.activated.connect(lambda: controller.drawing.show(VIEWS[self.view.currentText()]))
        self.shortcut("O", lambda: self._show((self.view.currentIndex() + 1) % (len(VIEWS) - 1)))
        self.shortcut("H", self._hide_or_show)
        self.why = self.keyed("See why", "I", "Follow a label back through the model", bool)
        self.why.setCheckable(True)
        self.label_all = button("Label all…", "Label every image, into a folder", self._label_all)
        self.export = menu_button("Export", "Write this image's results or strokes", self._fill)
        self.add_row(self.view, self.why, equal=True)
        self.add_row(self.label_all, self.export, equal=True)
        self._hidden = LABELS
        self.listen(controller.ticked, self._follow_view)
        self.listen(self.session.changed, self._show_state)
        self._show_state()

    def _show(self, index: int) -> None:
        self.controller.drawing.show(list(VIEWS.values())[index])

    def _hide_or_show(self) -> None:
        view = self.controller.drawing.view
        self._hidden = view or self._hidden
        self.controller.drawing.show(None if view else self._hidden)

    def _follow_view(self) -> None:
        self.view.setCurrentIndex(list(VIEWS.values()).index(self.controller.drawing.view))

    def _show_state(self) -> None:
        self.label_all.setEnabled(self.session.project.model is not None)
        self.export.setEnabled(self.session.picture is not None)

    def _fill(self, menu: QMenu) -> None:
        if (picture := self.session.picture) is not None:
            results = add_action(
                menu, "Results of this image…", lambda: self._label([picture.entry])
            )
            results.setEnabled(self.session.project.model is not None)
            add_action(menu, "Strokes on this image…", lambda: self._strokes(picture.entry))

    def _label_all(self) -> None:
        self._label(list(self.session.project.entries))

    def _label(self, entries: list[Entry]) -> None:
        project = self.session.project
        home = self.session.library.autosaves[project].path or project.home
        last = project.outputs
        dialog = ExportDialog(len(entries), last.folder or home / "results", last.kinds, self)
        dialog.confirmed.setChecked(last.confirmed)
        with self.session.pauses.holding():
            if dialog.exec():
                self.controller.exporter.label(
                    entries, dialog.folder, dialog.kinds, dialog.confirmed.isChecked()
                )
        dialog.deleteLater()

    def _strokes(self, entry: Entry) -> None:
        project = self.session.project
        suffix = ".tif" if project.classes.by_id(0) else raster_suffix(entry.stack)
        name = f"{names_of(project)[entry].name}_strokes{suffix}"
        path, _ = QFileDialog.getSaveFileName(self, "Export strokes", name, "Labels (*.png *.tif)")
        if path:
            self.controller.exporter.strokes(entry, Path(path))


class ExportDialog(QDialog):
    """Asks which `kinds` of output to write, and into which `folder`."""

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
        self.confirmed = QCheckBox(
            "Write only the objects that you have confirmed, drawn or edited"
        )
        form.setRowMinimumHeight(len(KINDS), 48)  # It is no kind, so it stands apart.
        form.addWidget(self.confirmed, len(KINDS), 0, 1, 2)
        self.place = QLineEdit(str(folder))
        self.place.textChanged.connect(self._check)
        browse = button("Into the folder…", "Choose the folder", self._browse)
        browse.setAutoDefault(False)
        form.addWidget(browse, len(KINDS) + 1, 0)
        form.addWidget(self.place, len(KINDS) + 1, 1)
        self._buttons = DialogButtons(self, "Write")
        form.addWidget(self._buttons, len(KINDS) + 2, 0, 1, 2)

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
