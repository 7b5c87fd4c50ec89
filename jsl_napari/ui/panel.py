"""What all our widgets share: a workbench to listen to, and a few building blocks."""

import html
import re
from collections.abc import Callable
from typing import TypeVar

from napari.layers import Image
from psygnal import SignalInstance
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QKeySequence, QPixmap
from qtpy.QtWidgets import (
    QAction,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QHBoxLayout,
    QLabel,
    QMenu,
    QMessageBox,
    QPushButton,
    QShortcut,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from jsl_napari.project.jobs import Lane, in_one_step
from jsl_napari.ui.workbench import Workbench

T = TypeVar("T")


class Panel(QWidget):
    """A column of controls that follows a workbench until it is detached."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self.bench, self.session = bench, bench.session
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(4)
        self._subscriptions: list[tuple[SignalInstance, Callable[..., None]]] = []
        self._lane = Lane(self.session.complain)
        self._shortcuts: list[QShortcut] = []
        self.listen(bench.ticked, self._lane.poll)

    @property
    def fetching(self) -> bool:
        """Whether the panel is waiting for something to draw."""
        return self._lane.job is not None

    def listen(self, signal: SignalInstance, slot: Callable[..., None]) -> None:
        """Connect `slot` until the panel is detached."""
        signal.connect(slot)
        self._subscriptions.append((signal, slot))

    def shortcut(self, key: str, action: Callable[[], object]) -> None:
        """Bind a key in the whole window, except while a layer of the user's own takes keys."""
        if not self._shortcuts:
            self.listen(self.bench.ticked, self._offer_keys)
        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.activated.connect(lambda: action())
        self._shortcuts.append(shortcut)

    def keyed(self, text: str, key: str, tip: str, action: Callable[[], object]) -> QPushButton:
        """A button that a key presses too, as its tooltip says."""
        widget = button(text, f"{tip} ({key})", action)
        self.shortcut(key, widget.click)
        return widget

    def fetch(self, function: Callable[[], T], then: Callable[[T], object]) -> None:
        """Compute off the GUI thread. Only the newest request is answered."""
        self._lane.replace(in_one_step("Drawing", function), then)

    def forget(self) -> None:
        """Drop the request that is under way."""
        self._lane.cancel()

    def detach(self) -> None:
        """Stop following the workbench."""
        self.forget()
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
        while self._subscriptions:
            signal, slot = self._subscriptions.pop()
            signal.disconnect(slot)

    def add_heading(self, text: str) -> None:
        """Name the controls that follow."""
        self.column.addWidget(QLabel(f"<b>{text}</b>"))

    def add_row(self, *widgets: QWidget, stretch: int | None = None, equal: bool = False) -> None:
        """Add widgets side by side. The one at index `stretch` takes the spare width, or all do."""
        row = QHBoxLayout()
        row.setSpacing(4)
        for index, widget in enumerate(widgets):
            row.addWidget(widget, int(equal or index == stretch))
        self.column.addLayout(row)

    def _offer_keys(self) -> None:
        active = self.bench.viewer.layers.selection.active
        ours = active is None or isinstance(active, Image) or active in self.bench.overlays
        if ours != self._shortcuts[0].isEnabled():
            for shortcut in self._shortcuts:
                shortcut.setEnabled(ours)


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


def ask(parent: QWidget, title: str, question: str, *answers: str) -> str:
    """Put a question in plain text. The first answer is the safe one, which Escape gives too."""
    box = QMessageBox(QMessageBox.Icon.Question, title, question, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = [box.addButton(text, QMessageBox.ButtonRole.AcceptRole) for text in answers]
    box.setDefaultButton(buttons[0])
    box.setEscapeButton(buttons[0])
    box.exec()
    answer = box.clickedButton().text()
    box.deleteLater()
    return answer


def dialog_buttons(dialog: QDialog, accept: str) -> QDialogButtonBox:
    """Cancel, and a button that accepts `dialog`."""
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    buttons.addButton(accept, QDialogButtonBox.ButtonRole.AcceptRole)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    return buttons


def chooser(tip: str) -> QComboBox:
    """A drop-down list that long entries cannot widen."""
    widget = QComboBox()
    widget.setToolTip(tooltip(tip))
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(8)
    return widget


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


def wrappable(text: str) -> str:
    """`text`, in which long paths and file names may be broken."""
    return re.sub(r"[/\\_]|[^\s/\\_]{24}", "\\g<0>\u200b", text)


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and shows any markup in it as it is."""
    return f"<p>{html.escape(text)}</p>"


def swatch(colour: str) -> QIcon:
    """A square of `colour`, which a selection does not tint."""
    square = QPixmap(14, 14)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon
