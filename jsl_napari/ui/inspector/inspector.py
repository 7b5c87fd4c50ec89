"""The inspector's dock: its tabs, and the selection that links them to the image."""

from functools import partial
from typing import Any, Generic, TypeVar

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QMenu, QStackedWidget, QTabBar

from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import LABELS, MARKS, Role
from jsl_napari.ui.canvas.stage_roles import BAG, GRAPH, LABELINGS, MAPS, OUTLINES, TILINGS
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.controls import add_action, beside, menu_button, paragraph, tooltip
from jsl_napari.ui.inspector.bag_tab import BagTab
from jsl_napari.ui.inspector.figure_widgets import Gallery, Matrix
from jsl_napari.ui.inspector.graph_tab import GraphTab
from jsl_napari.ui.inspector.rounds_tab import RoundsTab
from jsl_napari.ui.inspector.strokes_tab import StrokesTab
from jsl_napari.ui.inspector.tab import ROLES, Tab
from jsl_napari.ui.inspector.tilings_tab import TilingsTab
from jsl_napari.ui.inspector.training_tab import TrainingTab
from jsl_napari.ui.inspector.why_tab import WhyTab
from jsl_napari.ui.panel import Panel

T = TypeVar("T", bound=Tab)


class _TabEntry(Generic[T]):
    """A tab as an attribute of the inspector. It is built at first use, to open quickly."""

    def __init__(self, kind: type[T], title: str, key: str, tip: str) -> None:
        self.kind, self.title, self.key, self.tip = kind, title, key, tip

    def __get__(self, inspector: "Inspector", _: Any = None) -> T:
        return inspector.built(self.kind)


class Inspector(Panel):
    """The tab bar and the open tab. While it is out of sight, it does no work."""

    why = _TabEntry(WhyTab, "Why?", "W", "Why a pixel has its label, and why it is one object")
    strokes = _TabEntry(StrokesTab, "Strokes", "Shift+S", "The strokes that the model doubts")
    rounds = _TabEntry(RoundsTab, "Rounds", "R", "How the beliefs were built up, round by round")
    bag = _TabEntry(BagTab, "Segments", "U", "The bag of candidate segments")
    graph = _TabEntry(GraphTab, "Graph", "G", "Which segments can be used together")
    tilings = _TabEntry(TilingsTab, "Tilings", "Y", "The ways of covering the image with segments")
    training = _TabEntry(TrainingTab, "Training", "Shift+W", "How training goes, and how it went")

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.selection = controller.stages.selection
        self.bar, self._stack, self._notice = QTabBar(), QStackedWidget(), paragraph()
        self.layers = menu_button("Layers", "Keep a stage as a napari layer", self._list_layers)
        self._notice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._corners = QStackedWidget()
        self._tabs: dict[type[Tab], Any] = {}
        self._kinds: list[type[Tab]] = []
        for entry in (own for own in vars(Inspector).values() if isinstance(own, _TabEntry)):
            tip = tooltip(f"{entry.tip} ({entry.key})")
            self.bar.setTabToolTip(index := self.bar.addTab(entry.title), tip)
            self.shortcut(entry.key, partial(self._turn_to, index))
            self._kinds.append(entry.kind)
        self._stack.addWidget(self._notice)
        self.shortcut("Shift+R", self._play)
        self._roles: list[Role] | None = None
        self.bar.setExpanding(False)
        self.bar.setDrawBase(False)
        for signal in (self.bar.currentChanged, self.bar.tabBarClicked):
            signal.connect(self._take_over_canvas)
        self.column.setSpacing(0)
        self.column.setContentsMargins(0, 0, 4, 0)
        self.column.addWidget(beside(self.bar, (self._corners, 1), self.layers))
        self.column.addWidget(self._stack, 1)
        self.listen(controller.clicked, self._on_click)
        self.listen(controller.hovered, self._on_hover)
        self.listen(controller.ticked, self._update)
        self.listen(self.selection.events.pixel, self._mark)

    @property
    def tab(self) -> Tab:
        """The open tab."""
        return self.built(self._kinds[self.bar.currentIndex()])

    @property
    def fetching(self) -> bool:
        return self.isVisible() and self.tab.isVisible() == bool(self.tab.lacking())

    def built(self, kind: type[T]) -> T:
        """The tab of that class."""
        if kind not in self._tabs:
            tab = self._tabs[kind] = kind(self.controller, self.selection)
            self._stack.addWidget(tab)
            self._corners.addWidget(tab.corner)
            for picker in (*tab.findChildren(Gallery), *tab.findChildren(Matrix)):
                picker.chosen.connect(self._take_over_canvas)
        return self._tabs[kind]

    def open(self, tab: Tab) -> None:
        """Turn to one of the tabs."""
        self._turn_to(self._kinds.index(type(tab)))

    def show_class(self, id_: int) -> None:
        """Turn the maps to that class, if the model has it."""
        self.selection.show_class(id_)

    def sizeHint(self) -> QSize:
        return QSize(640, 280)

    def enterEvent(self, event: QEvent) -> None:
        self.selection.cursor = None

    def showEvent(self, event: QEvent) -> None:
        self.controller.stages.inspection.watched = True
        self._mark()

    def hideEvent(self, event: QEvent) -> None:
        if not event.spontaneous():  # The dock is closed, and not the window minimised.
            self.controller.stages.inspection.watched = False
            self._show_layers(None)
            self.controller.overlays.remove(ROLES)
            self.controller.mark(None)

    def _turn_to(self, index: int) -> None:
        self.bar.setCurrentIndex(index)
        self._take_over_canvas()

    def _take_over_canvas(self) -> None:
        """Put the painting tool down, and show the open tab's layers."""
        if self.isVisible():
            self.controller.tools.use(Tool.LOOK)
            self._roles = []  # The main dock may have shown its own layers since.
            self._update()

    def _play(self) -> None:
        self.open(self.rounds)
        self.rounds.play.toggle()

    def _list_layers(self, menu: QMenu) -> None:
        stages = self.controller.stages
        for group in ((BAG, GRAPH, TILINGS, LABELINGS), (OUTLINES, *MAPS.values())):
            for role in group:
                there = role in stages.wanted
                add_action(menu, role.name, partial(stages.keep, role, not there), checked=there)
            menu.addSeparator()

    def _update(self) -> None:
        """Show the open tab, or why it is empty."""
        if not self.isVisible():
            return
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
            if roles is not None:
                self.controller.stages.show([role for role in roles if role.stage])

    def _mark(self) -> None:
        if self.isVisible():
            self.controller.mark(self.selection.pixel)

    def _on_click(self, pixel: Pixel) -> None:
        if self.isVisible():
            self.tab.click(pixel)

    def _on_hover(self, pixel: Pixel | None) -> None:
        self.selection.cursor = pixel
