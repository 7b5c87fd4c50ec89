"""Which view of the result is on show, and writing results to files."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMenu

from jsl_napari.files.exports.rasters import raster_suffix
from jsl_napari.project.outputs import names_of
from jsl_napari.project.picture import Entry
from jsl_napari.ui.controls import add_action, button, chooser, menu_button
from jsl_napari.ui.drawing import VIEWS
from jsl_napari.ui.panel import Panel
from jsl_napari.ui.panels.export_dialog import ExportDialog
from jsl_napari.ui.workbench import Workbench


class ResultsPanel(Panel):
    """`why` is the switch of the inspector, which the dock sees to."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.view = chooser(
            "What lies over the image (O goes through them, H hides it). "
            "Doubt is bright where the best two classes are level."
        )
        self.view.addItems(list(VIEWS))
        self.view.activated.connect(lambda: bench.drawing.show(VIEWS[self.view.currentText()]))
        self.shortcut("O", lambda: self._show((self.view.currentIndex() + 1) % (len(VIEWS) - 1)))
        self.shortcut("H", lambda: self._show(0 if bench.drawing.view is None else -1))
        self.why = self.keyed("See why", "I", "Follow a label back through the model", bool)
        self.why.setCheckable(True)
        self.label_all = button("Label all…", "Label every image, into a folder", self._label_all)
        self.export = menu_button("Export", "Write this image's results or strokes", self._fill)
        self.add_row(self.view, self.why, equal=True)
        self.add_row(self.label_all, self.export, equal=True)
        self._choice: tuple[Path | None, list[str]] = None, ["labels"]
        self.listen(bench.ticked, self._follow_view)
        self.listen(self.session.changed, self._show_state)
        self._show_state()

    def _show(self, index: int) -> None:
        self.bench.drawing.show(list(VIEWS.values())[index])

    def _follow_view(self) -> None:
        self.view.setCurrentIndex(list(VIEWS.values()).index(self.bench.drawing.view))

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
        session, (folder, kinds) = self.session, self._choice
        files = session.project.files
        home = session.library.autosaves[session.project].path or (
            files[0].parent if files else None
        )
        dialog = ExportDialog(
            len(entries), folder or (home or Path.home()) / "results", kinds, self
        )
        if dialog.exec():
            self._choice = dialog.folder, dialog.kinds
            self.bench.exporter.label(entries, dialog.folder, dialog.kinds)
        dialog.deleteLater()

    def _strokes(self, entry: Entry) -> None:
        project = self.session.project
        suffix = ".tif" if project.classes.by_id(0) else raster_suffix(entry.stack)
        name = f"{names_of(project)[entry].name}_strokes{suffix}"
        path, _ = QFileDialog.getSaveFileName(self, "Export strokes", name, "Labels (*.png *.tif)")
        if path:
            self.bench.exporter.strokes(entry, Path(path))
