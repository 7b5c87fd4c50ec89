"""The inspector's dock: its tabs, and the selection that links them to the image."""

from functools import partial
from typing import TypeVar

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QStackedWidget, QTabBar, QWidget

from jsl_napari.backend.chunks import Chunk
from jsl_napari.project.inspection.subject import Selection, Subject, shown_legend
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS, MARKS, Role
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.controls import beside, paragraph, tooltip
from jsl_napari.ui.inspector.bag_tab import BagTab
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.inspector.graph_tab import GraphTab
from jsl_napari.ui.inspector.rounds_tab import RoundsTab
from jsl_napari.ui.inspector.tab import ROLES, Tab
from jsl_napari.ui.inspector.tilings_tab import TilingsTab
from jsl_napari.ui.inspector.training_tab import TrainingTab
from jsl_napari.ui.inspector.why_tab import WhyTab
from jsl_napari.ui.panel import Panel

T = TypeVar("T", bound=Tab)


class Inspector(Panel):
    """The tab bar and the open tab. While it is out of sight, it does no work."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.selection = selection = Selection()
        self.bar, self._stack, self._notice = QTabBar(), QStackedWidget(), paragraph()
        self._notice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._tabs: list[Tab] = []
        self._corners = QStackedWidget()
        add = self._add_tab
        self.why = add(WhyTab, "Why?", "W", "Why a pixel has its label")
        self.rounds = add(RoundsTab, "Rounds", "R", "How the beliefs were built up, round by round")
        self.bag = add(BagTab, "Segments", "U", "The bag of candidate segments")
        self.graph = add(GraphTab, "Graph", "G", "Which segments can be used together")
        self.tilings = add(
            TilingsTab, "Tilings", "Y", "The ways of covering the image with segments"
        )
        self.training = add(
            TrainingTab, "Training", "Shift+W", "How training goes, and how it went"
        )
        self._stack.addWidget(self._notice)
        self.shortcut("Shift+R", self._play)
        self._roles: list[Role] | None = None
        self._chunk: Chunk | None = None
        self._note_result()
        self.bar.setExpanding(False)
        self.bar.setDrawBase(False)
        for signal in (self.bar.currentChanged, self.bar.tabBarClicked):
            signal.connect(self._take_over_canvas)
        for picker in (*self.findChildren(Gallery), self.graph.matrix):
            picker.chosen.connect(self._take_over_canvas)
        self.column.setSpacing(0)
        self.column.setContentsMargins(0, 0, 4, 0)
        self.column.addWidget(beside(self.bar, (QWidget(), 1), self._corners))
        self.column.addWidget(self._stack, 1)
        self.listen(self.session.result_changed, self._note_result)
        self.listen(self.session.classes_changed, self._note_result)
        self.listen(controller.clicked, self._on_click)
        self.listen(controller.hovered, self._on_hover)
        self.listen(controller.ticked, self._update)
        self.listen(selection.events.pixel, self._mark)

    @property
    def tab(self) -> Tab:
        """The open tab."""
        return self._tabs[self.bar.currentIndex()]

    @property
    def fetching(self) -> bool:
        return super().fetching or (self._stale and self.isVisible())

    def open(self, tab: Tab) -> None:
        """Turn to one of the tabs."""
        self.bar.setCurrentIndex(self._tabs.index(tab))
        self._take_over_canvas()

    def show_class(self, id_: int) -> None:
        """Turn the maps to that class, if the model has it."""
        self.selection.show_class(id_)

    def sizeHint(self) -> QSize:
        return QSize(640, 280)

    def enterEvent(self, event: QEvent) -> None:
        self.selection.cursor = None

    def showEvent(self, event: QEvent) -> None:
        self._mark()

    def hideEvent(self, event: QEvent) -> None:
        if not event.spontaneous():  # The dock is closed, and not the window minimised.
            self._show_layers(None)
            self.controller.overlays.remove(ROLES)
            self.controller.mark(None)

    def _add_tab(self, kind: type[T], title: str, key: str, tip: str) -> T:
        """Make a tab, and put it after the others. `key` is its shortcut."""
        tab = kind(self.controller, self.selection)
        self.bar.setTabToolTip(self.bar.addTab(title), tooltip(f"{tip} ({key})"))
        self.shortcut(key, partial(self.open, tab))
        self._stack.addWidget(tab)
        self._corners.addWidget(tab.corner)
        self._tabs.append(tab)
        return tab

    def _take_over_canvas(self) -> None:
        """Put the painting tool down, and show the open tab's layers."""
        if self.isVisible():
            self.controller.tools.use(Tool.LOOK)
            self._roles = []  # The main dock may have shown its own layers since.
            self._update()

    def _play(self) -> None:
        self.open(self.rounds)
        self.rounds.play.toggle()

    def _note_result(self) -> None:
        """Mark the tabs as stale. A result of another chunk is dropped at once."""
        focused, self._stale = self.session.labels.focused, True
        chunk = focused.chunk if focused else None
        if chunk != self._chunk or not self.isVisible():
            self._chunk = chunk
            self.forget()
            self.selection.turn_to(None)

    def _update(self) -> None:
        """Hand any new result to the tabs, and show the open tab or why it is empty."""
        if not self.isVisible():
            return
        session, focused = self.session, self.session.labels.focused
        if self._stale and focused is not None:
            legend = shown_legend(session.project.classes, session.result_ids)
            place = session.picture.aspect if session.picture else 1.0, focused.chunk.window.start
            make = partial(Subject, focused.result, focused.task.model, legend)
            self.fetch(lambda: make(focused.image(), *place), self.selection.turn_to)
        self._stale = False
        if (cut := session.cut) is not None and len(cut) == 3:
            self.selection.axis, self.selection.plane = session.axis, cut.start[session.axis]
        self.selection.spatial = self.controller.in_3d
        lacking = self.tab.lacking()
        self._notice.setText(lacking)
        self._stack.setCurrentWidget(self._notice if lacking else self.tab)
        self._corners.setCurrentWidget(self.tab.corner)
        self._corners.setEnabled(not lacking)
        looking = self.controller.tools.current is Tool.LOOK and not lacking
        self._show_layers(self.tab.roles() if looking else None)

    def _show_layers(self, roles: list[Role] | None) -> None:
        """Show only these layers; or, for None, those that the main dock chose."""
        if roles != self._roles:
            self._roles = roles
            marks = MARKS if roles and LABELS in roles else ()
            self.controller.overlays.show_only(roles and [*roles, *marks])

    def _mark(self) -> None:
        self.controller.mark(self.selection.pixel)

    def _on_click(self, pixel: Pixel) -> None:
        if self.isVisible():
            self.tab.click(pixel)

    def _on_hover(self, pixel: Pixel | None) -> None:
        self.selection.cursor = pixel
