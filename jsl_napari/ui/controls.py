"""Small building blocks for widgets. The user's text stays text in all of them."""

import html
import re
from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QAction,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QLabel,
    QMenu,
    QMessageBox,
    QPushButton,
    QSizePolicy,
    QWidget,
)

CAUTION = "#e69f00"
"""The amber that marks labels which are not to be trusted as they stand."""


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
