"""Which of an image's axes hold channels, and which channels the model sees."""

from dataclasses import replace

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QDialog, QFormLayout, QListWidget, QListWidgetItem, QWidget

from jsl_napari.files.stack import Stack
from jsl_napari.ui.controls import DialogButtons, paragraph

_MEANINGS = {"C": "channels of one image", "Z": "depths", "T": "times"}


class ChannelsDialog(QDialog):
    """`axes` and `channels` are what the form says now."""

    def __init__(self, seen: Stack, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Channels")
        self.setMinimumWidth(380)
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
        self.buttons = DialogButtons(self)
        form.addRow(self.buttons)
        self.list.itemChanged.connect(lambda: self.buttons.ok.setEnabled(bool(self._ticked)))
        self._list_channels(seen.chosen or ())

    @property
    def axes(self) -> str:
        """A letter for each axis of the image."""
        own = enumerate(self._stack.axes)
        return "".join(self.meanings[i].currentData() if i in self.meanings else a for i, a in own)

    @property
    def channels(self) -> tuple[str, ...]:
        """The numbers of the ticked channels; or (), for all."""
        return tuple(map(str, self._ticked)) if len(self._ticked) < self.list.count() else ()

    @property
    def _ticked(self) -> list[int]:
        rows = range(self.list.count())
        return [row for row in rows if self.list.item(row).checkState() == Qt.CheckState.Checked]

    def _list_channels(self, chosen: tuple[int, ...]) -> None:
        self.list.clear()
        stack = replace(self._stack, axes=self.axes)
        names = ("red", "green", "blue") if stack.axes.endswith("S") and stack.channels == 3 else ()
        for index, name in enumerate(names or stack.channel_names):
            item = QListWidgetItem(f"{index}: {name}" if name else f"Channel {index}", self.list)
            on = not chosen or index in chosen
            item.setCheckState(Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)
