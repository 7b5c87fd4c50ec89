"""What all our widgets share: a controller to listen to, keys, and work off the GUI thread."""

from collections.abc import Callable
from typing import TypeVar

from napari.layers import Image
from psygnal import SignalInstance
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QHBoxLayout,
    QLabel,
    QPushButton,
    QShortcut,
    QVBoxLayout,
    QWidget,
)

from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.controls import button

T = TypeVar("T")


class Panel(QWidget):
    """A column of controls that follows a controller until it is detached."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self.session = controller, controller.session
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(4)
        self._subscriptions: list[tuple[SignalInstance, Callable[..., None]]] = []
        self._jobs = JobQueue(self.session.events, self.session.complain)
        self._shortcuts: list[QShortcut] = []

    @property
    def fetching(self) -> bool:
        """Whether the panel is waiting for something to draw."""
        return self._jobs.job is not None

    def listen(self, signal: SignalInstance, slot: Callable[..., None]) -> None:
        """Connect `slot` until the panel is detached."""
        signal.connect(slot)
        self._subscriptions.append((signal, slot))

    def shortcut(self, key: str, action: Callable[[], object]) -> None:
        """Bind a key in the whole window, except while a layer of the user's own takes keys."""
        if not self._shortcuts:
            self.listen(self.controller.ticked, self._offer_keys)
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
        self._jobs.replace(in_one_step("Drawing", function), then)

    def forget(self) -> None:
        """Drop the request that is under way."""
        self._jobs.cancel()

    def detach(self) -> None:
        """Stop following the controller."""
        self.forget()
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
        while self._subscriptions:
            signal, slot = self._subscriptions.pop()
            signal.disconnect(slot)

    def add_heading(self, text: str, *buttons: QWidget) -> None:
        """Name the controls that follow, with any `buttons` beside the name."""
        self.add_row(QLabel(f"<b>{text}</b>"), *buttons, stretch=0)

    def add_row(self, *widgets: QWidget, stretch: int | None = None, equal: bool = False) -> None:
        """Add widgets side by side. The one at index `stretch` takes the spare width, or all do."""
        row = QHBoxLayout()
        row.setSpacing(4)
        for index, widget in enumerate(widgets):
            row.addWidget(widget, int(equal or index == stretch))
        self.column.addLayout(row)

    def _offer_keys(self) -> None:
        active = self.controller.viewer.layers.selection.active
        ours = active is None or isinstance(active, Image) or active in self.controller.overlays
        if ours != self._shortcuts[0].isEnabled():
            for shortcut in self._shortcuts:
                shortcut.setEnabled(ours)
