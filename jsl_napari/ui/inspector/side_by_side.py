"""A window that shows the image, b, F and G side by side, as large as the screen allows."""

from functools import partial

from qtpy.QtCore import Qt

from jsl_napari.backend.core.box import Box
from jsl_napari.project.inspection.figures import Page
from jsl_napari.project.inspection.round_views import side_by_side
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.ui.controls import Stepper, beside, chooser, list_classes, paragraph
from jsl_napari.ui.inspector.figure_widgets import PageView
from jsl_napari.ui.inspector.tab import IN_VIEW, View


class SideBySide(View):
    """It shares the selection of `owner`, and shows the part of the image that the canvas does."""

    def __init__(self, owner: View) -> None:
        super().__init__(owner.controller, owner.selection, "round", "classes", *IN_VIEW)
        self.setParent(owner, Qt.WindowType.Window)
        self.setWindowTitle("Belief, local evidence and context")
        self.classes, self.stepper = chooser("The class that is shown"), Stepper("round")
        self.figures, self.caption = PageView(), paragraph()
        self.column.setContentsMargins(8, 8, 8, 8)
        self.column.addWidget(beside((self.classes, 1), (self.stepper, 3)))
        self.column.addWidget(self.figures, 1)
        self.column.addWidget(self.caption)
        show_class = self.selection.show_class
        self.classes.activated.connect(lambda _: show_class(self.classes.currentData()))
        self.stepper.moved.connect(partial(setattr, self.selection, "round"))
        self.resize(owner.screen().availableSize() * 0.92)
        self._view: Box | None = None
        self.listen(self.controller.ticked, self._follow_canvas)

    def detach(self) -> None:
        super().detach()
        self.close()

    def draw(self, subject: Subject) -> None:
        selection, focused = self.selection, self.session.labels.focused
        k, section = subject.legend.ids.index(selection.classes[0]), selection.section
        list_classes(self.classes, subject.legend)
        self.classes.setCurrentIndex(k)
        self.stepper.set_place(selection.round, len(subject.result.beliefs))
        box = section.box
        if focused and not selection.spatial:
            seen = section.cut(self.session.view.box.relative_to(focused.chunk.window)).overlap(box)
            box = seen if seen.size else box
        self.fetch(partial(side_by_side, subject, selection.round, k, section, box), self._show)

    def _show(self, page: Page) -> None:
        self.figures.set_page(page)
        self.caption.setText(f"{page.caption} Zoom in on the image, and these follow.")

    def _follow_canvas(self) -> None:
        if self.session.view.box != self._view:
            self._view = self.session.view.box
            self.invalidate()
