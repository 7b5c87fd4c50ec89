"""The tab that explains one pixel: its label by the user's strokes, its object, and the numbers."""

from functools import partial
from operator import add

from qtpy.QtWidgets import QRadioButton, QStackedWidget

from jsl_napari.backend.core.box import Box
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.inspection.figures import Figure
from jsl_napari.project.inspection.stroke_views import (
    likeness_text,
    most_alike,
    pixel_card,
    stroke_card,
    verdict,
)
from jsl_napari.project.inspection.strokes import Judged, JudgedStrokes
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.project.inspection.way_views import ObjectView, object_view
from jsl_napari.project.inspection.why_view import WhyView, why_view
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS, Role
from jsl_napari.ui.controls import above, beside, chooser, list_classes, paragraph, tooltip
from jsl_napari.ui.inspector.charts import BreakdownView
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.inspector.strokes_tab import StrokeButtons
from jsl_napari.ui.inspector.tab import SEGMENT, SegmentLayer, Tab

_LABEL, _OBJECT, _NUMBERS = "Why this label?", "Why one object?", "In numbers"
_TIPS = {
    _LABEL: "Your strokes that look most like this spot: of its class, and of the rival",
    _OBJECT: "The other ways to cut the object here, with their probabilities",
    _NUMBERS: "What each stage added to the label's lead",
}


class WhyTab(Tab):
    """A sentence, and under it one of three pages.

    A stroke may lie on another image. The answer stays while the window is there, and its first
    card leads back.
    """

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "pixel", "axis")
        self.view: WhyView | None = None
        self.strokes: list[Judged] = []
        """Those on the cards after the first."""
        self._asked: tuple[Picture, Pixel] | None = None  # In the whole picture.
        self._object: tuple[Subject, ObjectView] | None = None
        self.text, self.hint, self.note = paragraph(), paragraph(), paragraph()
        self.questions = {title: QRadioButton(title) for title in _TIPS}
        self.rival = chooser("The class that the label is compared with")
        self.rival.setMinimumContentsLength(20)
        self.rival.addItem("Why not the runner-up?")
        self.like, self.buttons = Gallery(controller, 96, 2), StrokeButtons(controller)
        self.ways, self.cards = Gallery(controller, 112, 2), Gallery(controller, 104, 2)
        self.parts = BreakdownView(opened=("Its surroundings",))
        self.cards.setFixedWidth(240)
        self.hint.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        self._pages = QStackedWidget()
        self._pages.addWidget(above((self.like, 1), beside((self.hint, 1), self.buttons)))
        self._pages.addWidget(self.ways)
        self._pages.addWidget(beside(self.cards, (above((self.parts, 1), self.note), 1)))
        self.column.addWidget(self.text)
        self.column.addWidget(beside(*((own, 1) for own in self.questions.values()), self.rival))
        self.column.addWidget(self._pages, 1)
        self.questions[_LABEL].setChecked(True)
        for title, question in self.questions.items():
            question.setToolTip(tooltip(_TIPS[title]))
            question.toggled.connect(lambda _: self._turn_page())
        self.rival.activated.connect(lambda _: self.invalidate())
        self.like.clicked.connect(self._go)
        self.ways.clicked.connect(self._take)
        self.cards.chosen.connect(self._show_reading)
        self.buttons.mended.connect(self._go_back)
        self.listen(selection.events.subject, self._ask_again)
        SegmentLayer(self, dimmed=False)

    @property
    def question(self) -> str:
        """The title of the open page."""
        return next(title for title, own in self.questions.items() if own.isChecked())

    def roles(self) -> list[Role]:
        outlined = self.selection.pixel is not None and self.question != _LABEL
        return [LABELS, SEGMENT] if outlined else [LABELS]

    def lacking(self) -> str:
        if self._asked is not None:
            return ""
        hint = "Click any pixel of the image, to see why it has its label."
        return super().lacking() or (hint if self.selection.pixel is None else "")

    def click(self, pixel: Pixel) -> None:
        self.selection.tiling, self._asked = 0, None
        self.buttons.hold(None)
        super().click(pixel)
        self.invalidate()
        if self.selection.subject is not None:
            self.selection.show_class(int(self.selection.subject.result.labels[pixel]))

    def release(self) -> None:
        super().release()
        self._object = None
        if self._asked is None:
            self.like.release()

    def draw(self, subject: Subject) -> None:
        list_classes(self.rival, subject.legend, 1, "Why not {}?")
        pixel, section = self.selection.pixel, self.selection.section
        if pixel is None:
            return
        if self.question == _OBJECT:
            make = partial(object_view, subject, pixel, section)
            self.fetch(make, partial(self._show_object, subject))
        else:
            explain = partial(why_view, subject, pixel, self.rival.currentData(), section)
            self.fetch(explain, partial(self._show, subject, pixel))

    def _turn_page(self) -> None:
        self._pages.setCurrentIndex([*_TIPS].index(self.question))
        self.rival.setEnabled(self.question != _OBJECT)
        if self.selection.pixel is None:
            self._go_back()
        self.invalidate()

    def _show(self, subject: Subject, pixel: Pixel, view: WhyView) -> None:
        self.view = view
        self.text.setText(view.text)
        if self.question == _LABEL:
            judge = self.controller.stages.inspection.judge
            work = judge.judging(self.session.project, subject.model)
            self.hint.setText("Looking at your strokes…")
            self.fetch_work(work, partial(self._compare, subject, pixel, view))
            return
        self.note.setText(view.note)
        self.note.setVisible(bool(view.note))
        self.parts.set_breakdown(view.account)
        self.cards.set_cards(range(len(view.cards)), lambda index, _: view.cards[index], view.cards)
        chosen = self.selection.tiling, self.selection.segment
        shown = (i for i, r in enumerate(view.readings) if (r.tiling, r.segment) == chosen)
        self.cards.set_current(next(shown, None))

    def _compare(self, subject: Subject, pixel: Pixel, view: WhyView, every: JudgedStrokes) -> None:
        legend, section = subject.legend, self.selection.section

        def find() -> tuple[list[Judged], list[Figure], str]:
            alike = every.like(subject.result, pixel)
            own, rivals = most_alike(alike, view.label, view.rival), most_alike(alike, view.rival)
            cards = [stroke_card(stroke, legend) for stroke in own + rivals]
            text = likeness_text(own, view.label, view.rival, legend)
            return own + rivals, [pixel_card(subject, pixel, section), *cards], text

        def show(found: tuple[list[Judged], list[Figure], str]) -> None:
            (self.strokes, cards, text), self._legend = found, legend
            self.like.set_cards(range(len(cards)), lambda index, _: cards[index], cards)
            index = self.buttons.find_among(self.strokes)
            self.like.set_current(None if index is None else index + 1)
            self.hint.setText(text if index is None else verdict(self.strokes[index], legend))

        self.fetch(find, show)

    def _go(self, index: int) -> None:
        """Send the window to a stroke, or by the first card back to the pixel."""
        picture, focused = self.session.picture, self.session.labels.focused
        pixel = self.selection.pixel
        if picture is not None and pixel is not None and focused is not None:
            self._asked = picture, tuple(map(add, pixel, focused.chunk.window.start))
        if index == 0:
            self._go_back()
        else:
            self.buttons.go_to(self.strokes[index - 1])
            self.hint.setText(verdict(self.strokes[index - 1], self._legend))

    def _go_back(self) -> None:
        self.buttons.hold(None)
        self.invalidate()
        if self._asked is not None:
            picture, pixel = self._asked
            self.session.sent_to.emit(picture.plane(pixel[0]), pixel)

    def _ask_again(self) -> None:
        """Select the pixel once more, when the window is back at it."""
        focused, subject = self.session.labels.focused, self.selection.subject
        if self._asked is None or focused is None or subject is None:
            return
        (picture, pixel), window = self._asked, focused.chunk.window
        own = Box.of_pixel(pixel)
        if picture.entry not in self.session.project.entries:
            self._asked = None
        elif picture == self.session.picture and own.meets(window):
            self.selection.pixel = self.selection.pixel or own.relative_to(window).start
            self._asked = self._asked if self.buttons.judged else None

    def _show_object(self, subject: Subject, view: ObjectView) -> None:
        self._object = subject, view
        self.text.setText(view.text)
        self.ways.set_cards(range(len(view.cards)), lambda index, _: view.cards[index], view.cards)
        self.ways.set_current(0)

    def _take(self, index: int) -> None:
        if index and self._object is not None and not self.fetching:
            subject, view = self._object
            self.edit("taking another way", subject, lambda _: view.pins[index])

    def _show_reading(self, index: int) -> None:
        if self.view is not None and not self.fetching:
            reading = self.view.readings[index]
            self.selection.tiling = reading.tiling
            if reading.segment is not None:
                self.selection.segment = reading.segment
