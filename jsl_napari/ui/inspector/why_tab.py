"""The tab that explains one pixel's label."""

from functools import partial

from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.project.inspection.why_view import WhyView, why_view
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS, Role
from jsl_napari.ui.controls import above, beside, chooser, list_classes, paragraph
from jsl_napari.ui.inspector.charts import BreakdownView
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.inspector.tab import SEGMENT, SegmentLayer, Tab


class WhyTab(Tab):
    """The verdict, the segments and tilings behind it, and the parts of its lead."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "pixel", "axis")
        self.view: WhyView | None = None
        self.text, self.parts = paragraph(), BreakdownView(opened=("Context",))
        self.note = paragraph()
        self.rival = chooser("The class that the label is compared with")
        self.rival.addItem("Why not the runner-up?")
        self.rival.activated.connect(lambda _: self.invalidate())
        self.cards = Gallery(controller, 104, 4)
        self.cards.chosen.connect(self._show_reading)
        left = above(self.text, self.rival, (self.cards, 1))
        left.setFixedWidth(270)
        self.column.addWidget(beside(left, (above((self.parts, 1), self.note), 1)))
        SegmentLayer(self, dimmed=False)

    def roles(self) -> list[Role]:
        return [LABELS] if self.selection.pixel is None else [LABELS, SEGMENT]

    def lacking(self) -> str:
        hint = "Click any pixel of the image, to see why it has its label."
        return super().lacking() or (hint if self.selection.pixel is None else "")

    def click(self, pixel: Pixel) -> None:
        self.selection.tiling = 0
        super().click(pixel)
        if self.selection.subject is not None:
            self.selection.show_class(int(self.selection.subject.result.labels[pixel]))

    def draw(self, subject: Subject) -> None:
        list_classes(self.rival, subject.legend, 1, "Why not {}?")
        if (pixel := self.selection.pixel) is not None:
            rival, section = self.rival.currentData(), self.selection.section
            self.fetch(partial(why_view, subject, pixel, rival, section), self._show)

    def _show(self, view: WhyView) -> None:
        self.view = view
        self.text.setText(view.text)
        self.note.setText(view.note)
        self.note.setVisible(bool(view.note))
        self.parts.set_breakdown(view.account)
        self.cards.set_cards(range(len(view.cards)), lambda index, _: view.cards[index], view.cards)
        chosen = self.selection.tiling, self.selection.segment
        shown = (i for i, r in enumerate(view.readings) if (r.tiling, r.segment) == chosen)
        self.cards.set_current(next(shown, None))

    def _show_reading(self, index: int) -> None:
        if self.view is not None and not self.fetching:
            reading = self.view.readings[index]
            self.selection.tiling = reading.tiling
            if reading.segment is not None:
                self.selection.segment = reading.segment
