"""The dialog that says how an image is read: its axes, its channels and its pixel size."""

from dataclasses import replace

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFormLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from jsl_napari.backend.core.errors import JslError
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.files.scale import Scale, parse_pixel_size
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.ui.controls import DialogButtons, paragraph, tooltip
from jsl_napari.ui.panel import Panel

_PIXEL_SIZE_TIP = (
    "A model labels at the pixel size that it learned, and the table of objects is in its unit. "
    "Give one size, or those along Y and X, or along Z, Y and X."
)
_MEANINGS = {"C": "channels of one image", "Z": "depths", "T": "times"}
"""What an axis of planes can be read as, by its letter."""


class PixelSizeEditor(QWidget):
    """A line for the pixel size, which is repeated in words so that a slip is seen.

    Nothing is stored until `apply` is called.
    """

    changed = Signal()

    def __init__(self, project: ProjectDocument, entry: Entry) -> None:
        super().__init__()
        self._project, self._entry = project, entry
        self._axes, self._stated = entry.stack.axes, entry.stated_scale
        self.valid = True
        self.text = QLineEdit(_as_typed(entry.stack.scale))
        self.text.setPlaceholderText(_as_typed(self._stated) or "such as 0.5 µm or 120 nm")
        self.text.setToolTip(tooltip(_PIXEL_SIZE_TIP))
        self.meaning = paragraph()
        self.meaning.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.for_all = QCheckBox("Use it for all images that state none")
        self.for_all.setToolTip(tooltip("Also for those that are added later"))
        shared = not (self._stated.spacing or entry.given_scale) and project.pixel_size is not None
        self.for_all.setChecked(shared)
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Pixel size", self.text)
        form.addRow("", self.for_all)
        form.addRow("", self.meaning)
        self._before = self._form
        self.text.textChanged.connect(self._explain)
        self.for_all.toggled.connect(self._explain)
        self._explain()

    def read_as(self, axes: str) -> None:
        """Follow another reading of the image's axes, which may or may not have a depth."""
        self._axes = axes
        self._explain()

    def apply(self, entry: Entry) -> None:
        """Give `entry` the size, if the user has changed anything."""
        if self._form == self._before:
            return
        project, scale = self._project, self._scale()
        if self.for_all.isChecked():
            project.set_pixel_size(self._sizes())
            scale = scale if self._stated.spacing else None
        elif self._before[1] and scale is None:  # The size that it shared has been erased.
            project.set_pixel_size(None)
        project.rescale(entry, scale)

    @property
    def _form(self) -> tuple[str, bool]:
        """The text, and whether it is for all images."""
        return self.text.text().strip(), self.for_all.isChecked()

    def _sizes(self) -> tuple[float, ...] | None:
        return parse_pixel_size(text) if (text := self._form[0]) else None

    def _scale(self) -> Scale | None:
        """The scale that the text gives this image; None if there is no text."""
        if (sizes := self._sizes()) is None:
            return None
        if self._form[0] == _as_typed(self._stated):  # Not rounded, and in its own unit.
            return self._stated
        stack = replace(self._entry.stack, axes=self._axes, scale=self._stated)
        return stack.with_spacing(sizes).scale

    def _explain(self) -> None:
        """Check the text, and say what it means or what is wrong with it."""
        source = "file" if self._entry.stack.path else "layer"
        stated = _as_typed(self._stated)
        try:
            scale = self._entry.stack.scale if self._form == self._before else self._scale()
            self.valid, meaning = True, _in_words(scale or self._stated)
            text = f"The {source} states {stated or 'none'}. {meaning}"
        except JslError as error:
            self.valid, text = self._form == self._before, str(error)
        self.meaning.setText(text)
        self.changed.emit()


def _as_typed(scale: Scale) -> str:
    """A scale as the user would type it; or nothing, if it is no real size."""
    if scale.spacing is None:
        return ""
    sizes = [f"{scale.sizes[axis]:.6g}" for axis in "ZYX" if axis in scale.sizes]
    square = len(sizes) == 2 and sizes[0] == sizes[1]
    return f"{', '.join(sizes[square:])} {scale.unit}"


def _in_words(scale: Scale) -> str:
    if scale.spacing is None:
        return "Objects are measured in pixels."
    height, width = (f"{size:.6g} {scale.unit}" for size in scale.pixel)
    size = f"{width} across" if height == width else f"{height} high and {width} wide"
    depth = scale.sizes.get("Z")
    apart = f", and planes as {depth:.6g} {scale.unit} apart" if depth else ""
    return f"A pixel counts as {size}{apart}."


def edit_image(panel: Panel, entry: Entry) -> None:
    """Open the dialog on the image that is on show, and do what the user chooses."""
    project = panel.session.project
    pixel_size = PixelSizeEditor(project, entry)
    dialog = ChannelsDialog(project.seen(entry), panel, pixel_size)
    before = dialog.channels
    try:
        seen_by(project.model, project.seen(entry))
    except JslError:
        dialog.by_number.show()
    if dialog.exec():
        with panel.session.reporting():
            if other_axes := dialog.axes != entry.stack.axes:
                panel.controller.images.set_axes(entry, dialog.axes)
                entry = panel.controller.images.chosen or entry
            if dialog.channels != before or other_axes:
                project.configure(project.settings, dialog.channels)  # Else their order stays.
            pixel_size.apply(entry)
    dialog.deleteLater()


class ChannelsDialog(QDialog):
    """Asks what each axis holds, and which channels the model sees.

    The caller reads the answers from `axes` and `channels`.
    """

    def __init__(
        self, seen: Stack, parent: QWidget, pixel_size: PixelSizeEditor | None = None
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
