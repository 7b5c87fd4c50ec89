"""The field in which the user gives the size of an image's pixels."""

from dataclasses import replace

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QWidget

from jsl_napari.backend.errors import JslError
from jsl_napari.files.scale import Scale, parse_pixel_size
from jsl_napari.project.picture import Entry
from jsl_napari.project.project import Project
from jsl_napari.ui.controls import paragraph, tooltip

_TIP = (
    "A model labels at the pixel size that it learned, and the table of objects is in its unit. "
    "Give one size, or those along Y and X, or along Z, Y and X."
)


class PixelSizeField(QWidget):
    """Says in words what the text means, so that a slip is seen. `apply` stores it."""

    changed = Signal()

    def __init__(self, project: Project, entry: Entry) -> None:
        super().__init__()
        self._project, self._entry = project, entry
        self._axes, self._stated = entry.stack.axes, entry.stated_scale
        self.valid = True
        self.text = QLineEdit(_written(entry.stack.scale))
        self.text.setPlaceholderText(_written(self._stated) or "such as 0.5 µm or 120 nm")
        self.text.setToolTip(tooltip(_TIP))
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
        return self.text.text().strip(), self.for_all.isChecked()

    def _sizes(self) -> tuple[float, ...] | None:
        return parse_pixel_size(text) if (text := self._form[0]) else None

    def _scale(self) -> Scale | None:
        if (sizes := self._sizes()) is None:
            return None
        if self._form[0] == _written(self._stated):  # Not rounded, and in its own unit.
            return self._stated
        stack = replace(self._entry.stack, axes=self._axes, scale=self._stated)
        return stack.with_spacing(sizes).scale

    def _explain(self) -> None:
        source = "file" if self._entry.stack.path else "layer"
        stated = _written(self._stated)
        try:
            scale = self._entry.stack.scale if self._form == self._before else self._scale()
            self.valid, meaning = True, _in_words(scale or self._stated)
            text = f"The {source} states {stated or 'none'}. {meaning}"
        except JslError as error:
            self.valid, text = self._form == self._before, str(error)
        self.meaning.setText(text)
        self.changed.emit()


def _written(scale: Scale) -> str:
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
