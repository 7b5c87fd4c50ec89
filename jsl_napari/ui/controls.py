"""Small controls and layouts that the docks and the inspector share.

Qt reads labels and tooltips as markup. These show a user's text as it is.
"""

import html
import re
from collections.abc import Callable

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QAction,
    QBoxLayout,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QHBoxLayout,
    QLabel,
    QMenu,
    QMessageBox,
    QPushButton,
    QSizePolicy,
    QSlider,
    QWidget,
)

from jsl_napari.files.exports.legend import Legend

CAUTION = "#e69f00"
"""Marks labels that are out of date or in doubt. It is the orange of Okabe and Ito."""


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and shows any markup in it as it is."""
    return f"<p>{html.escape(text)}</p>"


def wrappable(text: str) -> str:
    """`text`, in which long paths and file names may be broken."""
    return re.sub(r"[/\\_]|[^\s/\\_]{24}", "\\g<0>\u200b", text)


def paragraph(text: str = "") -> QLabel:
    """Wrapped text that is never read as markup, and never widens the dock."""
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setWordWrap(True)
    widget.setAlignment(Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft)
    policy = widget.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    widget.setSizePolicy(policy)
    return widget


def swatch(colour: str) -> QIcon:
    """A square of `colour`, which a selection does not tint."""
    square = QPixmap(14, 14)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon


def button(text: str, tip: str, action: Callable[[], object] | None = None) -> QPushButton:
    """A button whose `action` takes no arguments."""
    widget = QPushButton(text)
    widget.setToolTip(tooltip(tip))
    if action is not None:
        widget.clicked.connect(lambda *_: action())
    return widget


def menu_button(text: str, tip: str, fill: Callable[[QMenu], None]) -> QPushButton:
    """A button with a menu, which `fill` writes anew each time that it opens."""
    widget = button(text, tip)
    menu = QMenu(widget)
    menu.setToolTipsVisible(True)
    menu.aboutToShow.connect(menu.clear)
    menu.aboutToShow.connect(lambda: fill(menu))
    widget.setMenu(menu)
    return widget


def add_action(
    menu: QMenu, text: str, action: Callable[[], object], checked: bool | None = None, tip: str = ""
) -> QAction:
    """An entry whose `text` is shown as it is. Given `checked`, it has a box."""
    entry = menu.addAction(text.replace("&", "&&"))
    entry.triggered.connect(lambda *_: action())
    entry.setCheckable(checked is not None)
    entry.setChecked(bool(checked))
    if tip:
        entry.setToolTip(tooltip(tip))
    return entry


def chooser(tip: str) -> QComboBox:
    """A drop-down list that long entries cannot widen."""
    widget = QComboBox()
    widget.setToolTip(tooltip(tip))
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(8)
    return widget


def list_classes(box: QComboBox, legend: Legend, first: int = 0, form: str = "{}") -> None:
    """Fill `box` with the legend's classes, with their ids as data.

    Entries before `first` are kept. Each title is put into the format string `form`.
    """
    entries = list(zip(legend.ids, map(form.format, legend.titles), legend.colours, strict=True))
    if box.property("entries") == repr(entries):  # Refilling would disturb a list that is open.
        return
    box.setProperty("entries", repr(entries))
    chosen = box.currentData()
    while box.count() > first:
        box.removeItem(first)
    for id_, title, colour in entries:
        box.addItem(swatch(colour), title, id_)
    box.setCurrentIndex(max(box.findData(chosen), 0))


class Stepper(QWidget):
    """Back, a slider, forward, and "3 / 200". `moved` carries an index from 0."""

    moved = Signal(int)

    def __init__(self, noun: str) -> None:
        super().__init__()
        self.slider = slider = QSlider(Qt.Orientation.Horizontal)
        slider.setMinimumWidth(50)
        slider.setPageStep(1)
        slider.valueChanged.connect(self._on_slide)
        self.back = button("<", f"The previous {noun}", lambda: self.step(-1))
        self.forward = button(">", f"The next {noun}", lambda: self.step(1))
        self._place = QLabel()
        self._place.setAlignment(Qt.AlignmentFlag.AlignCenter)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(3)
        for widget in (self.back, slider, self.forward, self._place):
            row.addWidget(widget, int(widget is slider))
        for step in (self.back, self.forward):
            step.setFixedWidth(24)

    def step(self, by: int) -> None:
        """Move along, as the user would."""
        self.slider.setValue(self.slider.value() + by)

    def set_place(self, index: int, count: int) -> None:
        """Show an entry of a list of `count`, without emitting `moved`."""
        self.slider.blockSignals(True)
        self.slider.setRange(0, count - 1)
        self.slider.setValue(index)
        self.slider.blockSignals(False)
        self._place.setMinimumWidth(self.fontMetrics().horizontalAdvance(f" {count}/{count}"))
        self._place.setText(f"{index + 1}/{count}")

    def _on_slide(self, index: int) -> None:
        self.set_place(index, self.slider.maximum() + 1)
        self.moved.emit(index)


def ask(parent: QWidget, title: str, question: str, *answers: str) -> str:
    """Put a question in plain text. The first answer is the safe one, which Escape gives too."""
    box = QMessageBox(QMessageBox.Icon.Question, title, question, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = [box.addButton(text, QMessageBox.ButtonRole.AcceptRole) for text in answers]
    box.setDefaultButton(buttons[0])
    box.setEscapeButton(buttons[0])
    box.exec()
    answer = answers[buttons.index(box.clickedButton())]
    box.deleteLater()
    return answer


class DialogButtons(QDialogButtonBox):
    """Cancel, and the button `ok`, which accepts `dialog`."""

    def __init__(self, dialog: QDialog, title: str = "OK") -> None:
        super().__init__(QDialogButtonBox.StandardButton.Cancel)
        self.ok = self.addButton(title, QDialogButtonBox.ButtonRole.AcceptRole)
        self.accepted.connect(dialog.accept)
        self.rejected.connect(dialog.reject)


def beside(*items: QWidget | tuple[QWidget, int]) -> QWidget:
    """A row. A number beside a widget is its share of the spare room."""
    return _box(QBoxLayout.Direction.LeftToRight, items)


def above(*items: QWidget | tuple[QWidget, int]) -> QWidget:
    """A column, with shares as in `beside`."""
    return _box(QBoxLayout.Direction.TopToBottom, items)


def _box(way: QBoxLayout.Direction, items: tuple[QWidget | tuple[QWidget, int], ...]) -> QWidget:
    holder = QWidget()
    layout = QBoxLayout(way, holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for item in items:
        layout.addWidget(*(item if isinstance(item, tuple) else (item,)))
    return holder
