"""The tab of the boosting rounds: step, scrub or play through what each did."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QMenu
from superqt import QElidingLabel

from jsl_napari.files.exports.rasters import ANIMATION_FORMATS, write_animation
from jsl_napari.project.inspection.figures import Page
from jsl_napari.project.inspection.round_views import PAGES, QUANTITIES, course
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS, Role
from jsl_napari.ui.canvas.stage_roles import MAPS
from jsl_napari.ui.controls import (
    Stepper,
    add_action,
    beside,
    button,
    chooser,
    list_classes,
    menu_button,
    tooltip,
)
from jsl_napari.ui.inspector.charts import Curve, Plot
from jsl_napari.ui.inspector.figure_widgets import PageView, render_frame
from jsl_napari.ui.inspector.side_by_side import SideBySide
from jsl_napari.ui.inspector.tab import IN_VIEW, Tab, View

_PLOTS_TIP = "By round, under the cursor or else at the clicked pixel, in the colour of each class"
_FRAME_MS = 400
"""How long a round is shown, in playback and in an exported animation."""
_FRAME_WIDTH, _FRAME_ROW = 960, 260
"""The width of an exported frame, and the height of each class's row in it, in pixels."""
_FRAME_SIDE = 320
"""The longer side of the maps that are computed for it: three fill a row."""


class RoundsTab(Tab):
    """One of `PAGES` for the selected round and classes."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "round", "classes", *IN_VIEW)
        self.pages = chooser("The maps, or what the round learned")
        self.pages.addItems(PAGES)
        self.classes = chooser("The class that is shown")
        self.more = menu_button("+", "Show several classes at once", self._list_more)
        self.more.setFixedWidth(34)
        self.play = button("Play", "Go through the rounds in order (Shift+R)")
        self.play.setCheckable(True)
        self.play.setFixedWidth(60)
        self.stepper = Stepper("round")
        self.overlay = chooser("What is laid over the image, where you can zoom in")
        self.overlay.setMinimumContentsLength(12)
        self.overlay.addItem("Overlay labels")
        for name in QUANTITIES:
            self.overlay.addItem(f"Overlay {name}", name)
        self.export = button("Export…", "Save the playback of this page as an animation")
        self.figures, self.plots = PageView(), PixelPlots(controller, selection)
        self.plots.setFixedWidth(180)
        self.caption = QElidingLabel()
        self.caption.setTextFormat(Qt.TextFormat.PlainText)
        self.enlarge = button("Large…", "Show the image, b, F and G side by side", self._enlarge)
        self.large: SideBySide | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(_FRAME_MS)
        controls = self.pages, (self.classes, 2), self.more, self.play, (self.stepper, 3)
        self.column.addWidget(beside(*controls))
        self.corner = self.overlay
        self.column.addWidget(beside((self.figures, 1), self.plots), 1)
        self.column.addWidget(beside((self.caption, 1), self.enlarge, self.export))

        self.pages.activated.connect(lambda _: self.invalidate())
        self.classes.activated.connect(lambda _: selection.show_class(self.classes.currentData()))
        self.play.toggled.connect(self._set_playing)
        self.stepper.moved.connect(partial(setattr, selection, "round"))
        self.export.clicked.connect(self._export)
        self._timer.timeout.connect(self._advance)

    def roles(self) -> list[Role]:
        return [MAPS.get(self.overlay.currentData(), LABELS)]

    def hideEvent(self, event: QEvent) -> None:
        super().hideEvent(event)
        self.play.setChecked(False)

    def draw(self, subject: Subject) -> None:
        list_classes(self.classes, subject.legend)
        self.classes.setCurrentIndex(subject.legend.ids.index(self.selection.classes[0]))
        self.stepper.set_place(self.selection.round, len(subject.result.beliefs))
        self.fetch(partial(self._page_of(subject), self.selection.round), self._show)

    def _page_of(self, subject: Subject) -> Callable[..., Page]:
        """A function from a round to its page, for the kind, classes and plane chosen now."""
        classes = [subject.legend.ids.index(id_) for id_ in self.selection.classes]
        page = PAGES[self.pages.currentText()]
        return partial(page, subject, classes=classes, section=self.selection.section)

    def _show(self, page: Page) -> None:
        self.plots.setVisible(self.pages.currentIndex() == 0)
        self.figures.set_page(page)
        self.caption.setText(page.caption)
        self.caption.setToolTip(tooltip(page.caption))

    def _list_more(self, menu: QMenu) -> None:
        if (subject := self.selection.subject) is not None:
            for id_, title in zip(subject.legend.ids, subject.legend.titles, strict=True):
                toggle = partial(self.selection.toggle_class, id_)
                add_action(menu, title, toggle, checked=id_ in self.selection.classes)

    def _enlarge(self) -> None:
        self.large = self.large or SideBySide(self)
        self.large.show()
        self.large.raise_()

    def _at_end(self) -> bool:
        return self.selection.round >= self.stepper.slider.maximum()

    def _set_playing(self, playing: bool) -> None:
        self.play.setText("Pause" if playing else "Play")
        if not playing:
            self._timer.stop()
            return
        if self._at_end():
            self.selection.round = 0
        self._timer.start()

    def _advance(self) -> None:
        if not (self.fetching or self.controller.stages.busy):  # A slow round is waited for.
            self.stepper.step(1)
            self.play.setChecked(not self._at_end())

    def _export(self) -> None:
        kinds = f"Animations ({' '.join(f'*{suffix}' for suffix in ANIMATION_FORMATS)})"
        name, _ = QFileDialog.getSaveFileName(self, "Export the rounds", "rounds.gif", kinds)
        if not name or (subject := self.selection.subject) is None:
            return
        path, page, font = Path(name), self._page_of(subject), self.font()
        size = QSize(_FRAME_WIDTH, _FRAME_ROW * len(self.selection.classes) + 20)

        def write() -> None:
            rounds = range(len(subject.result.beliefs))
            frames = (render_frame(page(t, side=_FRAME_SIDE), size, font) for t in rounds)
            write_animation(path, frames, _FRAME_MS)

        self.controller.exporter.write(path, write)


class PixelPlots(View):
    """b, F and G against the round: under the cursor, else at the clicked or the middle pixel."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "cursor", "pixel", "classes")
        self.beliefs = Plot("b at the cursor", _PLOTS_TIP, (0, 1))
        self.odds = Plot("F, and G dashed", _PLOTS_TIP)
        self.column.setSpacing(0)
        for plot in (self.beliefs, self.odds):
            self.column.addWidget(plot)
        self.listen(selection.events.round, self._show_round)

    def draw(self, subject: Subject) -> None:
        selection, legend = self.selection, subject.legend
        pixel = selection.cursor or selection.pixel or subject.centre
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
