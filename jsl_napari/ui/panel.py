"""What all our widgets share: a workbench to listen to, and a few building blocks."""

import html
from collections.abc import Callable
from typing import TypeVar

from psygnal import SignalInstance
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QPushButton,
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
        self.listen(bench.ticked, self._lane.poll)

    @property
    def fetching(self) -> bool:
        """Whether the panel is waiting for something to draw."""
        return self._lane.job is not None

    def listen(self, signal: SignalInstance, slot: Callable[..., None]) -> None:
        """Connect `slot` until the panel is detached."""
        signal.connect(slot)
        self._subscriptions.append((signal, slot))

    def fetch(self, function: Callable[[], T], then: Callable[[T], object]) -> None:
        """Compute off the GUI thread. Only the newest request is answered."""
        self._lane.replace(in_one_step("Drawing", function), then)

    def forget(self) -> None:
        """Drop the request that is under way."""
        self._lane.cancel()

    def detach(self) -> None:
        """Stop following the workbench."""
        self.forget()
        while self._subscriptions:
            signal, slot = self._subscriptions.pop()
            signal.disconnect(slot)

    def add_row(self, *widgets: QWidget, stretch: int | None = None) -> None:
        """Add widgets side by side. The one at index `stretch` takes the spare width."""
        row = QHBoxLayout()
        row.setSpacing(4)
        for index, widget in enumerate(widgets):
            row.addWidget(widget, int(index == stretch))
        self.column.addLayout(row)


def button(text: str, tip: str, action: Callable[[], object] | None = None) -> QPushButton:
    """A button whose `action` takes no arguments."""
    widget = QPushButton(text)
    widget.setToolTip(tooltip(tip))
    if action is not None:
        widget.clicked.connect(lambda *_: action())
    return widget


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


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and shows any markup in it as it is."""
    return f"<p>{html.escape(text)}</p>"
