"""Which of an image's axes hold channels, which channels the model sees, and its pixel size."""

from dataclasses import replace

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFormLayout,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from jsl_napari.backend.errors import JslError
from jsl_napari.files.stack import Stack
from jsl_napari.project.channels import seen_by
from jsl_napari.project.picture import Entry
from jsl_napari.ui.controls import DialogButtons, paragraph
from jsl_napari.ui.panel import Panel
from jsl_napari.ui.panels.pixel_size import PixelSizeField

_MEANINGS = {"C": "channels of one image", "Z": "depths", "T": "times"}


def edit_image(panel: Panel, entry: Entry) -> None:
    """Open the dialog on the image that is on show, and do what the user chooses."""
    project = panel.session.project
    pixel_size = PixelSizeField(project, entry)
    dialog = ChannelsDialog(project.seen(entry), panel, pixel_size)
    before = dialog.channels
    try:
        seen_by(project.model, project.seen(entry))
    except JslError:
        dialog.by_number.show()
    if dialog.exec():
        with panel.session.reporting():
            if other_axes := dialog.axes != entry.stack.axes:
                panel.bench.sources.set_axes(entry, dialog.axes)
                entry = panel.bench.sources.chosen or entry
            if dialog.channels != before or other_axes:
                project.configure(project.settings, dialog.channels)  # Else their order stays.
            pixel_size.apply(entry)
    dialog.deleteLater()


class ChannelsDialog(QDialog):
    """`axes` and `channels` are what the form says now."""

    def __init__(
        self, seen: Stack, parent: QWidget, pixel_size: PixelSizeField | None = None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Channels and pixel size")
        self.setMinimumWidth(440)
        self._stack = stack = replace(seen, chosen=None)
        form = QFormLayout(self)
        self.meanings: dict[int, QComboBox] = {}
        for place, (axis, size) in enumerate(zip(stack.axes, stack.sizes, strict=True)):
            if axis not in "YXS" and size > 1:
                box = self.meanings[place] = QComboBox()
                for letter, meaning in ({axis: "separate planes"} | _MEANINGS).items():
                    box.addItem(meaning, letter)
                box.currentIndexChanged.connect(lambda: self._list_channels(()))
                form.addRow(f"The {size} planes along axis {place} are", box)
        self.list = QListWidget()
        form.addRow(paragraph("The model sees these channels, in every image that has them:"))
        form.addRow(self.list)
        self.by_number = QCheckBox("Use them in this order, though the model knows other names")
        form.addRow(self.by_number)
        self.by_number.hide()
        self.buttons, self.pixel_size = DialogButtons(self), pixel_size
        if pixel_size is not None:
            form.insertRow(0, pixel_size)
            pixel_size.changed.connect(self._check)
        form.addRow(self.buttons)
        self.list.itemChanged.connect(self._check)
        self._list_channels(seen.chosen or ())

    @property
    def axes(self) -> str:
        """A letter for each axis of the image."""
        own = enumerate(self._stack.axes)
        return "".join(self.meanings[i].currentData() if i in self.meanings else a for i, a in own)

    @property
    def channels(self) -> tuple[str, ...]:
        """The ticked channels, by name where those tell them apart, else by number; () for all."""
        numbers = tuple(map(str, self._ticked))
        if self.by_number.isChecked():
            return numbers
        if len(numbers) == self.list.count():
            return ()
        names = replace(self._stack, axes=self.axes).channel_names
        usable = {n.casefold() for n in names if n and n == n.strip() and not n.isdecimal()}
        return tuple(names[i] for i in self._ticked) if len(usable) == len(names) else numbers

    @property
    def _ticked(self) -> list[int]:
        rows = range(self.list.count())
        return [row for row in rows if self.list.item(row).checkState() == Qt.CheckState.Checked]

    def _check(self) -> None:
        sized = self.pixel_size is None or self.pixel_size.valid
        self.buttons.ok.setEnabled(sized and bool(self._ticked))

    def _list_channels(self, chosen: tuple[int, ...]) -> None:
        if self.pixel_size is not None:
            self.pixel_size.read_as(self.axes)
        self.list.clear()
        stack = replace(self._stack, axes=self.axes)
        names = ("red", "green", "blue") if stack.axes.endswith("S") and stack.channels == 3 else ()
        for index, name in enumerate(names or stack.channel_names):
            item = QListWidgetItem(f"{index}: {name}" if name else f"Channel {index}", self.list)
            on = not chosen or index in chosen
            item.setCheckState(Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)
