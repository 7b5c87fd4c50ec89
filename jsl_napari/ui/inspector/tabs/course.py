"""The plots of b, F and G at one pixel against the round."""

from functools import partial

from numpy.typing import NDArray

from jsl_napari.project.inspection.rounds import course
from jsl_napari.project.inspection.selection import Selection
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.ui.inspector.view import View
from jsl_napari.ui.inspector.widgets.plot import Curve, Plot
from jsl_napari.ui.workbench import Workbench

_TIP = "By round, under the cursor or else at the clicked pixel, in the colour of each class"


class CoursePlots(View):
    """They follow the cursor, and fall back on the clicked pixel, or the middle."""

    def __init__(self, bench: Workbench, selection: Selection) -> None:
        super().__init__(bench, selection, "cursor", "pixel", "classes")
        self.beliefs = Plot("b at the cursor", _TIP, (0, 1))
        self.odds = Plot("F, and G dashed", _TIP)
        self.column.setSpacing(0)
        for plot in (self.beliefs, self.odds):
            self.column.addWidget(plot)
        self.listen(selection.events.round, self._show_round)

    def draw(self, subject: Subject) -> None:
        selection, legend, (rows, columns) = self.selection, subject.legend, subject.whole
        pixel = selection.cursor or selection.pixel or (rows.stop // 2, columns.stop // 2)
        classes = [legend.ids.index(id_) for id_ in selection.classes]

        def show(values: dict[str, NDArray]) -> None:
            b, F, G = (
                [Curve(values[name][:, k], legend.colours[k], name == "G") for k in classes]
                for name in "bFG"
            )
            self.beliefs.set_curves(b)
            self.odds.set_curves(F + G)
            self._show_round()

        self.fetch(partial(course, subject, pixel), show)

    def _show_round(self) -> None:
        for plot in (self.beliefs, self.odds):
            plot.set_now(self.selection.round + 1)
