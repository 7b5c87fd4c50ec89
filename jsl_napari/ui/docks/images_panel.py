"""The list of images with the state of each, and its menu, which also imports annotations."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.layers import Labels, Layer, Shapes
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QFileDialog,
    QHeaderView,
    QMenu,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
)

from jsl_napari.files.annotations.pairing import SUFFIXES, read_annotation
from jsl_napari.files.images import opening
from jsl_napari.files.ordering import natural_key
from jsl_napari.files.scenes import flattened
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.session.importing import Annotations, annotations_in, import_annotations
from jsl_napari.ui.canvas.annotation_layers import annotation_of
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.controls import CAUTION, add_action, ask, button, menu_button, tooltip
from jsl_napari.ui.docks.channels_dialog import edit_image
from jsl_napari.ui.docks.notices import Question
from jsl_napari.ui.panel import Panel

_ANNOTATION_FILES = f"Annotations ({' '.join('*' + suffix for suffix in SUFFIXES)});;All files (*)"
_ZERO_QUESTION = (
    "Some pixels are 0, or have nothing drawn on them. Are they unlabelled, as between strokes, "
    "or do they belong to a background class?"
)
_IMAGE_FILES = f"Images ({' '.join('*' + suffix for suffix in opening.SUFFIXES)});;All files (*)"
_ADDED_FILES = _IMAGE_FILES.replace("Images (", "Images and ilastik projects (*.ilp ")
_LONG_NAME = 22
"""About how many letters of a name fit in the list, at the dock's usual width."""
_UNFAMILIAR = "unfamiliar"
_UNFAMILIAR_TIP = "Unlike the training images: check its labels, or paint on it"


class ImagesPanel(Panel):
    """Click an image to work on it."""

    z_step_wanted = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.list = QTreeWidget()
        self.list.setColumnCount(2)
        self.list.setRootIsDecorated(False)
        self.list.setUniformRowHeights(True)
        self.list.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.list.setStyleSheet("QTreeView::item { padding: 1px }")
        self.list.setMinimumHeight(56)
        self.list.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.list.setHeaderHidden(True)
        header = self.list.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(1, self.fontMetrics().horizontalAdvance("99 painted") + 12)
        self.list.itemClicked.connect(self._choose)
        self.list.itemActivated.connect(self._choose)
        self.add = button("Add images…", "Add image files to the project", self._add_files)
        self.find = button("Find it…", "Say where the missing image is now", self._find)
        self.more = menu_button("Manage", "Folders, channels, imports and more", self._fill)
        self.add_heading("Images", self.add, self.more)
        self.column.addWidget(self.list, 1)
        self.missing = Question(controller)
        """Holds `find`, for the dock to show among its notices."""
        self.missing.add_row(self.find)
        self.shortcut("PgUp", lambda: self._step(-1))
        self.shortcut("PgDown", lambda: self._step(1))
        self._entries: list[Entry] = []
        self._rows: list[tuple[str, str]] = []
        self._shown: Entry | None = None
        self._stale = True
        self.listen(self.session.changed, self._invalidate)
        self.listen(self.session.labels.labels_changed, self._invalidate)
        self.listen(controller.ticked, self._show)

    def resizeEvent(self, _: object) -> None:
        """The list shrinks when a volume's controls appear, and is to keep showing its image."""
        self.list.scrollTo(self.list.currentIndex())

    def _invalidate(self) -> None:
        self._stale = True

    def _show(self) -> None:
        """Update the rows that have changed, if anything has since the last tick."""
        entries, shown = self.session.library.entries, self.controller.images.chosen
        if not self._stale and len(entries) == len(self._entries) and shown is self._shown:
            return
        entries = dict(sorted(entries.items(), key=lambda pair: natural_key(pair[0].name)))
        self._stale, self._entries, self._shown = False, list(entries), shown
        names = shortened([entry.name for entry in entries])
        states = (state_of(e, own, e in self.session.unfamiliar) for e, own in entries.items())
        rows = list(zip(names, states, strict=True))
        while self.list.topLevelItemCount() > len(rows):
            self.list.takeTopLevelItem(len(rows))
        self.list.addTopLevelItems([QTreeWidgetItem() for _ in rows[len(self._rows) :]])
        for row, (entry, texts) in enumerate(zip(entries, rows, strict=True)):
            if [texts] != self._rows[row : row + 1]:
                item = self.list.topLevelItem(row)
                item.setText(0, texts[0])
                item.setText(1, texts[1])
                unfamiliar = texts[1] == _UNFAMILIAR
                item.setData(
                    1, Qt.ItemDataRole.ForegroundRole, QColor(CAUTION) if unfamiliar else None
                )
                item.setToolTip(1, _UNFAMILIAR_TIP * unfamiliar)
                item.setToolTip(0, tooltip(str(entry.origin or entry.name)))
        self._rows = rows
        current = self.list.topLevelItem(self._entries.index(shown)) if shown in entries else None
        if current is not self.list.currentItem():
            self.list.setCurrentItem(current)
        self.missing.want(shown is not None and shown.missing)

    def _choose(self, item: QTreeWidgetItem) -> None:
        self._go(self._entries[self.list.indexOfTopLevelItem(item)])

    def _step(self, step: int) -> None:
        if (shown := self.controller.images.chosen) in self._entries:
            self._go(self._entries[(self._entries.index(shown) + step) % len(self._entries)])

    def _go(self, entry: Entry) -> None:
        """Turn to an image: to its first plane with marks, or else its first plane."""
        if entry is not self.controller.images.chosen:
            self.session.say("")
            marked = (p for p in self.session.project.state.marks if p.entry is entry)
            self.controller.images.choose(next(marked, Picture.first(entry)))

    def _fill(self, menu: QMenu) -> None:
        entry, controller = self.session.entry, self.controller
        add_action(menu, "Add a folder of images, or an OME-Zarr…", self._add_folder)
        for layer in controller.images.spare:
            add_action(
                menu, f"Add the layer {layer.name}", partial(controller.images.take, [layer])
            )
        if entry is None:
            return
        if not entry.missing:
            add_action(menu, "Channels and pixel size…", partial(edit_image, self, entry))
            if entry.stack.has_depth:
                add_action(menu, "Z step…", self.z_step_wanted.emit)
            menu.addSeparator()
            _add_imports(menu, self, entry)
        menu.addSeparator()
        add_action(menu, "Clear all corrections on this image", controller.editor.clear)
        add_action(menu, "Remove it from the project", lambda: self.session.project.remove(entry))

    def _add_files(self) -> None:
        paths, _ = QFileDialog.getOpenFileNames(self, "Add images", "", _ADDED_FILES)
        if paths:
            self.controller.opener.add_images([Path(path) for path in paths])

    def _add_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Add a folder of images"):
            self.controller.opener.add_images([Path(path)])

    def _find(self) -> None:
        """Ask where a missing image is now."""
        if (entry := self.session.entry) is None:
            return
        if entry.origin and any(Path(part).suffix == ".zarr" for part in entry.origin.parts):
            path = QFileDialog.getExistingDirectory(self, f"Find {entry.name}")
        else:
            path, _ = QFileDialog.getOpenFileName(self, f"Find {entry.name}", "", _IMAGE_FILES)

        def insist() -> bool:
            question = f"{Path(path).name} has the size of {entry.name}, but other pixels."
            return ask(self, "Another image", question, "Cancel", "Use it anyway") != "Cancel"

        if path:
            self.controller.opener.find(entry, Path(path), insist)


def _add_imports(menu: QMenu, panel: Panel, entry: Entry) -> None:
    """Offer a file or a layer for `entry`, and a folder or a COCO file for all the images."""
    controller = panel.controller
    entries = [e for e in panel.session.project.entries if not e.missing]
    name = flattened(entry.origin).name if entry.origin else entry.name

    def take(read: Callable[[], Annotations]) -> None:
        answers = "Unlabelled", "Background"
        import_annotations(
            panel.session,
            read,
            lambda: ask(panel, "Import", _ZERO_QUESTION, *answers) == answers[1],
        )

    def from_path(folder: bool, read: Callable[[Path], Annotations]) -> None:
        if folder:
            path = QFileDialog.getExistingDirectory(panel, "Import annotations")
        else:
            path, _ = QFileDialog.getOpenFileName(
                panel, "Import annotations", "", _ANNOTATION_FILES
            )
        if path:
            take(lambda: read(Path(path)))

    def for_this(path: Path) -> Annotations:
        return {entry: read_annotation(path, entry.stack, name)}

    def from_layer(layer: Layer) -> None:
        if (source := controller.images.current) is not None:
            chosen = panel.session.project.classes.by_name(layer.name) or controller.tools.chosen
            read = annotation_of(layer, source, controller.viewer.dims, chosen)
            take(lambda: {entry: read()})

    this, every = (menu.addMenu(f"Import annotations of {x}") for x in ("this image", "all images"))
    add_action(this, "From a file…", partial(from_path, False, for_this))
    add_action(this, "From a folder of masks…", partial(from_path, True, for_this))
    for layer in controller.viewer.layers:
        if isinstance(layer, Labels | Shapes) and layer not in controller.overlays:
            add_action(this, f"From the layer {layer.name}", partial(from_layer, layer))
    for_all = partial(annotations_in, entries=entries)
    add_action(every, "From a folder, by name…", partial(from_path, True, for_all))
    add_action(every, "From a COCO file or an ilastik project…", partial(from_path, False, for_all))


def state_of(entry: Entry, project: ProjectDocument, unfamiliar: bool) -> str:
    """One word for how far the work on an image has come."""
    if entry.missing:
        return "missing"
    if project.lost_marks(entry):
        return "unread"
    if unfamiliar:
        return _UNFAMILIAR
    if project.is_exported(entry):
        return "labelled"
    if not (painted := project.pictures_of(entry, marked=True)):
        return "new"
    return f"{len(painted)} painted" if painted[0].index else "painted"


def shortened(names: list[str]) -> list[str]:
    """Long names without the words that all of them begin with, so that they can be told apart."""
    long = [name for name in names if len(name) > _LONG_NAME]
    shared = re.sub(r"[^\W_]*$", "", os.path.commonprefix(long))  # noqa: RUF071
    if len(long) < 2 or len(shared) < 4:
        return names
    return [f"…{name.removeprefix(shared)}" if len(name) > _LONG_NAME else name for name in names]
