"""The panel that chooses the view of the result, measures it, and exports results and strokes."""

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
from jsl_napari.ui.controls import DialogButtons, add_action, button, chooser, menu_button, tooltip
from jsl_napari.ui.docks.bottom_dock import add_under_canvas
from jsl_napari.ui.docks.rules_dialog import edit_rules
from jsl_napari.ui.measure.dock import GALLERY_TAB, OBJECTS_TAB, MeasureDock
from jsl_napari.ui.measure.live import LiveNumbers
from jsl_napari.ui.panel import Panel

_COCO_FORMS = "COCO, with masks (*.json)", "COCO, with polygons (*.json)"


class ResultsPanel(Panel):
    """The view, Measure, Label all and Export. The main dock opens the inspector for `why`.

    That and the Measure dock take turns, since a small screen has no room for both.
    """

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.view = chooser(
            "What lies over the image (O goes through them, H hides it). "
            "Doubt is bright where the best two classes are level."
        )
        self.view.addItems(list(VIEWS))
        self.view.activated.connect(lambda: controller.drawing.show(VIEWS[self.view.currentText()]))
        self.shortcut("O", self._show_next)
        self.shortcut("H", self._hide_or_show)
        self.why = self.keyed("See why", "I", "Follow a label back through the model", bool)
        self.why.setCheckable(True)
        self.label_all = button("Label all…", "Label every image, into a folder", self._label_all)
        self.export = menu_button(
            "Export", "Write this image's results or strokes, or your outlines", self._fill
        )
        tip = "Count and measure the objects, and look through the results"
        self.measure = self.keyed("Measure", "Shift+M", tip, bool)
        self.measure.setCheckable(True)
        self.outlines = QCheckBox("Outlines")
        self.outlines.setToolTip(tooltip("Draw labels and objects as outlines (Shift+O)"))
        self.outlines.clicked.connect(controller.drawing.show_outlines)
        self.shortcut("Shift+O", self.outlines.click)
        self.numbers = LiveNumbers(controller)
        self.numbers.setParent(self)
        self.numbers.hide()
        self.dock: MeasureDock | None = None
        self.measure.toggled.connect(self._set_measuring)
        self.why.toggled.connect(lambda on: self.measure.setChecked(self._measuring and not on))
        self.listen(controller.exporter.written, self._show_gallery)
        self.add_row(self.view, self.outlines, stretch=0)
        self.add_row(self.why, self.measure, equal=True)
        self.add_row(self.label_all, self.export, equal=True)
        self._hidden = LABELS
        self.listen(controller.ticked, self._follow_view)
        self.listen(self.session.changed, self._show_state)
        self._show_state()

    @property
    def fetching(self) -> bool:
        return any(panel.fetching for panel in self._dock_panels())

    def detach(self) -> None:
        self.measure.setChecked(False)
        super().detach()
        for panel in self._dock_panels():
            panel.detach()

    def _dock_panels(self) -> list[Panel]:
        return [self.dock, *self.dock.findChildren(Panel)] if self.dock else []

    @property
    def _measuring(self) -> bool:
        return self.dock is not None and self.dock.parent() is not None

    def _set_measuring(self, wanted: bool) -> None:
        self.numbers.table_wanted = wanted
        if wanted and not self._measuring:
            self._open_dock(OBJECTS_TAB)
        elif self._measuring and not wanted:
            self.controller.viewer.window.remove_dock_widget(self.dock)

    def _open_dock(self, tab: int) -> None:
        if self.dock is None:
            self.dock = MeasureDock(self.controller, self.numbers.measuring)
            self.dock.rules_wanted.connect(lambda: edit_rules(self.session, self))
            self.dock.batch_wanted.connect(lambda: self._label_all("summary"))
        if not self._measuring:
            self.why.setChecked(False)
            add_under_canvas(self.controller.viewer, self.dock, "Measure")
        self.dock.open(tab)
        self.measure.setChecked(True)

    def _show_gallery(self, images: int) -> None:
        """After a batch, unless the user has asked for its summary from that tab."""
        waiting = self.dock is not None and self.dock.bar.currentIndex() != OBJECTS_TAB
        if images > 1 and not (self._measuring and waiting):
            self._open_dock(GALLERY_TAB)

    def _show_next(self) -> None:
        drawing, views = self.controller.drawing, list(VIEWS.values())
        drawing.show(views[(views.index(drawing.view) + 1) % (len(views) - 1)])

    def _hide_or_show(self) -> None:
        view = self.controller.drawing.view
        self._hidden = view or self._hidden
        self.controller.drawing.show(None if view else self._hidden)

    def _follow_view(self) -> None:
        self.view.setCurrentIndex(list(VIEWS.values()).index(self.controller.drawing.view))
        self.outlines.setChecked(self.controller.drawing.outlines)
        self.measure.setChecked(self._measuring)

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
            tip = "Only what you have outlined, drawn or confirmed, in one file. It needs no model"
            add_action(menu, "Outlined objects of all images, as COCO…", self._outlined, tip=tip)

    @property
    def _home(self) -> Path:
        project = self.session.project
        return self.session.library.autosaves[project].path or project.home

    def _outlined(self) -> None:
        name, forms = str(self._home / "objects.json"), ";;".join(_COCO_FORMS)
        path, form = QFileDialog.getSaveFileName(self, "Export outlined objects", name, forms)
        if path:
            self.controller.exporter.outlined(Path(path), polygons=form == _COCO_FORMS[1])

    def _label_all(self, *more: str) -> None:
        self._label(list(self.session.project.entries), *more)

    def _label(self, entries: list[Entry], *more: str) -> None:
        """Ask what to write. The last kinds are ticked, and any `more`."""
        last = self.session.project.outputs
        folder, kinds = last.folder or self._home / "results", (*last.kinds, *more)
        dialog = ExportDialog(len(entries), folder, kinds, self)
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
