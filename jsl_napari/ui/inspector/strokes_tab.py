"""The tab of the strokes that the model disagrees with, and the buttons that mend a stroke."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QMenu

from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.inspection.stroke_views import disagreement_text, stroke_card, verdict
from jsl_napari.project.inspection.strokes import Judged, JudgedStrokes
from jsl_napari.project.inspection.subject import Selection, shown_legend
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS, Role
from jsl_napari.ui.controls import add_action, beside, button, menu_button, paragraph, swatch
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.inspector.tab import Tab
from jsl_napari.ui.panel import Panel


class StrokeButtons(Panel):
    """Remove, and Change to, for the stroke that the window was last sent to."""

    mended = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.remove = button("Remove", "Erase the selected stroke", partial(self._repaint, 0))
        self.change = menu_button("Change to", "Give the selected stroke another class", self._list)
        self.add_row(self.remove, self.change)
        self.hold(None)

    def hold(self, judged: Judged | None) -> None:
        """Have the buttons act on a stroke, or on none."""
        self.judged = judged
        self.setEnabled(judged is not None)

    def go_to(self, judged: Judged) -> None:
        """Hold a stroke, and show it on the canvas."""
        self.hold(judged)
        self.session.sent_to.emit(judged.stroke.picture.plane(judged.pixel[0]), judged.pixel)

    def find_among(self, strokes: Sequence[Judged]) -> int | None:
        """Where the held stroke is in a newer list. If it is in none, it is let go."""
        held = self.judged and self.judged.stroke
        found = (i for i, own in enumerate(strokes) if held and own.stroke.is_same(held))
        index = next(found, None)
        self.hold(None if index is None else strokes[index])
        return index

    def _list(self, menu: QMenu) -> None:
        for c in self.session.project.classes:
            if self.judged and c.paint != self.judged.stroke.paint:
                add_action(menu, c.title, partial(self._repaint, c.paint)).setIcon(swatch(c.colour))

    def _repaint(self, paint: int) -> None:
        session, stroke = self.session, self.judged and self.judged.stroke
        if stroke is None or session.project.state.marks_of(stroke.picture) is not stroke.marks:
            session.complain("Your strokes have just changed. Pick the stroke again.")
            return
        title = f"{'changing' if paint else 'removing'} the {stroke.noun}"
        session.project.mark(title, stroke.picture, lambda _: stroke.repainted(paint))
        session.say(f"{'Changed' if paint else 'Removed'} the {stroke.noun}. Undo takes that back.")
        self.hold(None)
        self.mended.emit()


class StrokesTab(Tab):
    """The strokes of all the project's images, first those that the model most disagrees with."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection)
        self.strokes: list[Judged] = []
        self.text, self.about = paragraph("Looking at your strokes…"), paragraph()
        self.gallery, self.buttons = Gallery(controller, 96, 2), StrokeButtons(controller)
        self.about.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        self.column.addWidget(self.text)
        self.column.addWidget(self.gallery, 1)
        self.column.addWidget(beside((self.about, 1), self.buttons))
        self._legend, self._seen = Legend({}), tuple[object, ...]()
        for signal in (self.gallery.chosen, self.gallery.clicked):
            signal.connect(self._choose)
        self.listen(self.session.changed, self._follow)

    def roles(self) -> list[Role]:
        return [LABELS]

    def lacking(self) -> str:
        if self.session.project.model is None or not self.session.project.state.marks:
            return "Paint some strokes and train. Those that the model disagrees with show here."
        return ""

    def release(self) -> None:
        """The list is of the whole project, so it outlasts a result."""

    def refresh(self) -> None:
        project = self.session.project
        if project.model is not None:
            legend = shown_legend(project.classes, project.model.class_ids)
            judge = self.controller.stages.inspection.judge
            self.fetch_work(judge.judging(project, project.model), partial(self._show, legend))

    def _follow(self) -> None:
        project = self.session.project
        if (now := (id(project.state), id(project.model))) != self._seen:
            self._seen = now
            self.invalidate()

    def _show(self, legend: Legend, every: JudgedStrokes) -> None:
        strokes = self.strokes = every.by_doubt()
        self._legend = legend
        self.text.setText(disagreement_text(strokes))
        self.gallery.set_cards(
            range(len(strokes)), lambda i, _: stroke_card(strokes[i], legend), (every, legend)
        )
        self.gallery.set_current(index := self.buttons.find_among(strokes))
        self.about.setText("" if index is None else verdict(strokes[index], legend))

    def _choose(self, index: int) -> None:
        self.buttons.go_to(self.strokes[index])
        self.about.setText(verdict(self.strokes[index], self._legend))
