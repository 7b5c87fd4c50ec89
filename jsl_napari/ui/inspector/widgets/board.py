"""A widget that shows a page of figures."""

from qtpy.QtCore import QEvent
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtWidgets import QFrame, QScrollArea, QToolTip, QWidget

from jsl_napari.project.inspection.figures import Page
from jsl_napari.ui.controls import tooltip
from jsl_napari.ui.inspector.widgets.painting import cells, paint_page

_LEAST_ROW = 78


class _Sheet(QWidget):
    page = Page("")

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        paint_page(painter, self.page, self.rect())
        painter.end()

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip:
            return super().event(event)
        places = cells(self.page, self.rect(), self.fontMetrics().height())
        for figure, cell in zip(self.page.figures, places, strict=True):
            if cell.contains(event.pos()):
                QToolTip.showText(event.globalPos(), tooltip(figure.tip), self, cell)
        return True


class Board(QScrollArea):
    """Figures as large as fit. It scrolls where rows would get too small to read."""

    def __init__(self) -> None:
        super().__init__()
        self._sheet = _Sheet()
        self.setWidget(self._sheet)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)

    @property
    def page(self) -> Page:
        """What is on show."""
        return self._sheet.page

    def set_page(self, page: Page) -> None:
        """Show those figures."""
        self._sheet.page = page
        self._sheet.setMinimumHeight(_LEAST_ROW * len(page.figures) // (page.columns or 16))
        self._sheet.update()
