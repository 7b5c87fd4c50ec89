"""The foot of the dock, which holds all that comes and goes, so that no button above it moves."""

from collections.abc import Sequence

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFrame, QLabel, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.panel import Panel

_LINES = 8
"""Its height: four lines of status, and a question of two with its buttons."""


class Question(Panel):
    """A few words and the buttons that answer them. `Notices` shows it while it is `wanted`."""

    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.wanted = False
        self.hide()

    def want(self, wanted: bool) -> None:
        """Ask to be shown, or give way."""
        if wanted != self.wanted:
            self.wanted = wanted
            self.changed.emit()


class Notices(QWidget):
    """The `status` text, and below it the first of the `questions` that is wanted.

    It never changes its height, nor widens the dock. A text that is too long for its room scrolls.
    """

    def __init__(self, status: QLabel, questions: Sequence[Question]) -> None:
        super().__init__()
        self._status, self._questions = status, questions
        scroller = QScrollArea()
        scroller.setWidget(status)
        scroller.setWidgetResizable(True)
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroller.setMinimumHeight(1)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addWidget(scroller, 1)
        for question in questions:
            column.addWidget(question)
            question.changed.connect(self._show_first)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._show_first()

    def showEvent(self, _: object) -> None:
        """Only now has napari's theme set the font."""
        self._status.ensurePolished()
        self.setFixedHeight(_LINES * self._status.fontMetrics().lineSpacing() + 18)

    def _show_first(self) -> None:
        first = next((question for question in self._questions if question.wanted), None)
        for question in self._questions:
            question.setVisible(question is first)
