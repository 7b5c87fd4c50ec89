"""What the tabs share."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QRadioButton

from jsl_napari.backend.result import Result
from jsl_napari.ui.panel import Panel, paragraph
from jsl_napari.ui.workbench import Workbench


class Tab(Panel):
    """Draws one stage, and describes it in `text`."""

    roles_changed = Signal()

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.column.setContentsMargins(6, 6, 6, 4)
        self.text = paragraph()
        self.text.setMinimumHeight(4 * self.fontMetrics().lineSpacing())

    def roles(self) -> list[str]:
        """The overlays that are visible while this tab is open."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Show the current selection in the current result."""
        self.forget()
        if self.session.result is None:
            self.text.setText("There is no result yet.")
        else:
            self._draw(self.session.result)

    def _draw(self, result: Result) -> None:
        raise NotImplementedError

    def _switch(self, *titles: str) -> list[QRadioButton]:
        """Add a choice between views, with the first chosen."""
        choices = [QRadioButton(title) for title in titles]
        choices[0].setChecked(True)
        for choice in choices:
            choice.toggled.connect(self._on_switch)
        self.add_row(*choices)
        return choices

    def _on_switch(self, chosen: bool) -> None:
        if chosen:
            self.redraw()
            self.roles_changed.emit()
