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
from jsl_napari.ui.roles import LABELS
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
        self.shortcut("H", self._hide_or_show)
        self.why = self.keyed("See why", "I", "Follow a label back through the model", bool)
        self.why.setCheckable(True)
        self.label_all = button("Label all…", "Label every image, into a folder", self._label_all)
        self.export = menu_button("Export", "Write this image's results or strokes", self._fill)
        self.add_row(self.view, self.why, equal=True)
        self.add_row(self.label_all, self.export, equal=True)
        self._hidden = LABELS
        self.listen(bench.ticked, self._follow_view)
        self.listen(self.session.changed, self._show_state)
        self._show_state()

    def _show(self, index: int) -> None:
        self.bench.drawing.show(list(VIEWS.values())[index])

    def _hide_or_show(self) -> None:
        view = self.bench.drawing.view
        self._hidden = view or self._hidden
        self.bench.drawing.show(None if view else self._hidden)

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
        project = self.session.project
        home = self.session.library.autosaves[project].path or project.home
        last = project.outputs
        dialog = ExportDialog(len(entries), last.folder or home / "results", last.kinds, self)
        if dialog.exec():
            self.bench.exporter.label(entries, dialog.folder, dialog.kinds)
        dialog.deleteLater()

    def _strokes(self, entry: Entry) -> None:
        project = self.session.project
        suffix = ".tif" if project.classes.by_id(0) else raster_suffix(entry.stack)
        name = f"{names_of(project)[entry].name}_strokes{suffix}"
        path, _ = QFileDialog.getSaveFileName(self, "Export strokes", name, "Labels (*.png *.tif)")
        if path:
            self.bench.exporter.strokes(entry, Path(path))
