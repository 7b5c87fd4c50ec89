"""The Measure dock: its tabs, the choice of a class that they share, and why one is empty."""

from operator import add

import numpy as np
from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtWidgets import QApplication, QCheckBox, QStackedWidget, QTabBar, QWidget

from jsl_napari.backend.core.errors import counted
from jsl_napari.backend.results.measures import Columns
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.measuring import Measuring
from jsl_napari.project.session.written import Written, reading_written
from jsl_napari.project.storage.stored_project import legend_of
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import OBJECTS, SELECTED
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.controls import above, beside, button, chooser, list_classes, paragraph, tooltip
from jsl_napari.ui.measure.gallery_tab import GalleryTab
from jsl_napari.ui.measure.objects_tab import ObjectsTab
from jsl_napari.ui.measure.table_view import TableView
from jsl_napari.ui.panel import Panel

OBJECTS_TAB, SUMMARY_TAB, GALLERY_TAB = range(3)
_TABS = {
    "Objects": "A row for each object of this image",
    "Summary": "The count, area and fraction of each class",
    "Gallery": "The results of Label all, most doubtful first",
}
_NO_LABELS = "There is nothing to measure yet. Paint some strokes, or choose a model."
_PART = "Of a large image, only the labelled part is measured here. Export measures all of it."


class MeasureDock(Panel):
    """While it is out of sight, it does no work."""

    rules_wanted = Signal()
    batch_wanted = Signal()
    """The user asks to label all images, with a summary."""

    def __init__(self, controller: Controller, measuring: Measuring) -> None:
        super().__init__(controller)
        self.objects, self.summary = ObjectsTab(controller, measuring), TableView()
        self.gallery = GalleryTab(controller)
        self.bar, self._stack = QTabBar(), QStackedWidget()
        self.classes = chooser("Keep to one class. A range that you pick is then for that class")
        self.classes.addItem("All classes", None)
        self.classes.setMinimumContentsLength(10)
        self.scope = chooser("This image as it is now, or all images as Label all wrote them")
        self.scope.addItems(["This image", "All images"])
        self.scope.setMinimumContentsLength(9)
        self.unfamiliar = QCheckBox("Only unfamiliar")
        self.rules = button("Rules…", "Say which objects are counted", self.rules_wanted.emit)
        self.copy = button("Copy", "Copy these rows, to paste into a spreadsheet", self._copy)
        self.label_all = button("Label all…", "Label every image", self.batch_wanted.emit)
        self.notice, self.footer = paragraph(), paragraph()
        self.notice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        centred = beside((QWidget(), 1), self.label_all, (QWidget(), 1))
        self._empty = above((QWidget(), 1), self.notice, centred, (QWidget(), 1))
        for title, tip in _TABS.items():
            self.bar.setTabToolTip(self.bar.addTab(title), tooltip(tip))
        for page in (self.objects, self.summary, self.gallery, self._empty):
            self._stack.addWidget(page)
        self.bar.setExpanding(False)
        self.bar.setDrawBase(False)
        corner = self.scope, self.classes, self.unfamiliar, self.rules, self.copy
        self.column.setContentsMargins(0, 0, 4, 0)
        self.column.addWidget(beside(self.bar, (QWidget(), 1), *corner))
        self.column.addWidget(self._stack, 1)
        self.column.addWidget(self.footer)
        self.unfamiliar.hide()  # napari keeps a dock as wide as it needs to be when it is added.
        self.rules.hide()
        self._measuring, self._stale = measuring, True
        self._written: Written | None = None
        self._read_for: object = None
        self.bar.currentChanged.connect(self._turn)
        self.classes.activated.connect(self._choose_class)
        self.scope.activated.connect(self._invalidate)
        self.unfamiliar.toggled.connect(self._show_gallery)
        self.summary.chosen.connect(self._open_image)
        self.listen(measuring.changed, self._show_objects)
        self.listen(self.session.changed, self._invalidate)
        self.listen(controller.exporter.written, self._forget_written)
        self.listen(controller.clicked, self._on_click)
        self.listen(controller.ticked, self._update)

    @property
    def fetching(self) -> bool:
        return super().fetching or (self._stale and self.isVisible())

    def open(self, tab: int) -> None:
        """Turn to one of the tabs."""
        self.bar.setCurrentIndex(tab)
        self._turn()

    def sizeHint(self) -> QSize:
        return QSize(640, 260)

    def hideEvent(self, event: QEvent) -> None:
        if not event.spontaneous():  # The dock is closed, and not the window minimised.
            self.objects.unselect()
            self.controller.overlays.remove([SELECTED])

    def _turn(self) -> None:
        if self.bar.currentIndex() == OBJECTS_TAB:
            self.controller.drawing.show(OBJECTS)
            self.controller.tools.use(Tool.LOOK)
        self._show_objects()

    def _invalidate(self) -> None:
        self._stale = True

    def _forget_written(self) -> None:
        self._read_for, self._stale = None, True
        self.scope.setCurrentIndex(len(self.session.project.entries) > 1)

    def _show_objects(self) -> None:
        self._stale = True
        if self.parent() is not None:
            self.objects.refresh()

    def _choose_class(self) -> None:
        self._stale = True
        self.objects.show_class(self.classes.currentData())

    def _on_click(self, pixel: Pixel) -> None:
        """Select the object under a click, even if it is of another class than the table's."""
        table = self._measuring.table
        if not self.isVisible() or self.bar.currentIndex() != OBJECTS_TAB or table is None:
            return
        start = self.controller.overlays.result_frame.start
        row = self.objects.row_at(tuple(map(add, pixel, start)))
        if row is not None and row not in self.objects.table.rows:
            self.classes.setCurrentIndex(self.classes.findData(int(table.columns["class_id"][row])))
            self._choose_class()
        self.objects.select(row)

    def _update(self) -> None:
        """Show the open tab, or why it is empty."""
        if not (self._stale and self.isVisible()):
            return
        self._stale, tab, project = False, self.bar.currentIndex(), self.session.project
        if self.session.result_ids:
            list_classes(self.classes, legend_of(project, self.session.result_ids), 1)
        if self.classes.currentData() != self.objects.class_id:
            self.objects.show_class(self.classes.currentData())
        batch = tab == GALLERY_TAB or (tab == SUMMARY_TAB and self.scope.currentIndex() == 1)
        if batch:
            self._read()
        lacking, footer = self._of_batch() if batch else self._of_image()
        self.notice.setText(lacking)
        self.footer.setText(footer)
        self.footer.setVisible(bool(footer))
        self._stack.setCurrentWidget(self._empty if lacking else self._stack.widget(tab))
        self.label_all.setVisible(batch and project.model is not None)
        self.scope.setVisible(tab == SUMMARY_TAB)
        self.unfamiliar.setVisible(tab == GALLERY_TAB)
        self.rules.setVisible(tab == OBJECTS_TAB)
        for widget in (self.classes, self.copy):
            widget.setVisible(tab != GALLERY_TAB)
            widget.setEnabled(not lacking)

    def _of_image(self) -> tuple[str, str]:
        """Show the open image's summary. Return why there are no numbers, and a note on them."""
        measuring, session = self._measuring, self.session
        tabled = self.bar.currentIndex() == OBJECTS_TAB
        if measuring.summary is None or (tabled and measuring.table is None):
            coming = session.project.model is not None and session.picture is not None
            return measuring.problem or ("Measuring…" if coming else _NO_LABELS), ""
        if not tabled:
            self._show_summary(measuring.summary)
        return "", "" if measuring.whole else _PART

    def _of_batch(self) -> tuple[str, str]:
        """The same for what was last written."""
        written, fresh = self._written, self.controller.exporter.is_fresh
        if written is None and super().fetching:
            return "Reading the results…", ""
        if written is None or not written.images:
            return "Label all images to see their results here.", ""
        stale = {own.title for own in written.images if own.failed or not fresh(own.entry)}
        missing = len(self.session.project.entries) - len(written.images)
        note = f"{counted(len(written.images), 'image')} in {written.folder.name}"
        unlike = sum(own.unfamiliar for own in written.images)
        note += f", {unlike} unfamiliar" * bool(unlike)
        note += f", {len(stale)} out of date" * bool(stale) + "."
        note += f" {missing} more not labelled yet." * (missing > 0)
        if self.bar.currentIndex() == GALLERY_TAB:
            return "", note
        if (summary := written.summary) is None:
            return "Label all images, with Summary ticked, to count every one.", ""
        self._show_summary(summary)
        self.summary.set_faint(np.array([title in stale for title in summary["image"]], bool))
        return "", note + " Grey rows are out of date." * bool(stale)

    def _show_summary(self, summary: Columns) -> None:
        class_id, bar = self.classes.currentData(), self.summary.verticalScrollBar()
        rows = np.flatnonzero((summary["class_id"] == class_id) | (class_id is None))
        top, selected = bar.value(), self.summary.selected
        self.summary.show_table(summary, rows)
        self.summary.select(selected)
        bar.setValue(top)

    def _read(self) -> None:
        """Have the project's last folder of outputs read, unless it has been."""
        project = self.session.project
        wanted = project, project.outputs.folder, len(project.entries)
        if wanted != self._read_for:
            self._read_for = wanted
            self._take(None)
            if project.outputs.folder is not None:
                self.fetch(reading_written(project, project.outputs.folder), self._take)

    def _take(self, written: Written | None) -> None:
        self.forget()
        self._written, self._stale = written, True
        self._show_gallery()

    def _show_gallery(self) -> None:
        images, only = self._written.images if self._written else [], self.unfamiliar.isChecked()
        self.gallery.show_images([own for own in images if own.unfamiliar or not only])

    def _open_image(self, row: int) -> None:
        if self.scope.currentIndex() and (written := self._written) and written.summary:
            title = written.summary["image"][row]
            if image := next((own for own in written.images if own.title == title), None):
                self.gallery.open(image)

    def _copy(self) -> None:
        view = self.objects.table if self.bar.currentIndex() == OBJECTS_TAB else self.summary

        def paste(text: str) -> None:
            QApplication.clipboard().setText(text)
            self.session.say(f"Copied {counted(rows, 'row')}.")

        rows = len(view.rows)
        self.session.with_file("Copying", view.copying(), paste)
