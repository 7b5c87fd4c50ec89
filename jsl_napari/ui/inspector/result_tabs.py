"""One tab for each stage of a result. The open tab decides which overlays are visible."""

from qtpy.QtWidgets import QTabWidget

from jsl_napari.project import views
from jsl_napari.ui.inspector.bag import BagTab
from jsl_napari.ui.inspector.graph import GraphTab
from jsl_napari.ui.inspector.tilings import TilingsTab
from jsl_napari.ui.overlays import BAG
from jsl_napari.ui.panel import Panel
from jsl_napari.ui.tabs.labels import LabelsTab
from jsl_napari.ui.workbench import Workbench


class ResultTabs(Panel):
    """The four tabs. Clicks on the image pick segments while the bag or the graph is open."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.labels, self.bag, self.tilings = LabelsTab(bench), BagTab(bench), TilingsTab(bench)
        self.graph = GraphTab(bench, self.bag.stepper, self.tilings.stepper)
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        self._tabs = {
            "Labels": self.labels,
            "Segments": self.bag,
            "Graph": self.graph,
            "Tilings": self.tilings,
        }
        for title, tab in self._tabs.items():
            self.tabs.addTab(tab, title)
            tab.roles_changed.connect(self._show_tab)
        self.tabs.currentChanged.connect(self._show_tab)
        self.column.addWidget(self.tabs)
        self.listen(self.session.result_changed, self._show_result)
        self.listen(self.session.picture_changed, self._show_picture)
        self.listen(bench.clicked, self._pick)
        self._show_result()
        self._show_tab()

    def show_labels(self) -> None:
        """Open the tab in which the user paints."""
        self.tabs.setCurrentWidget(self.labels)

    def _show_picture(self) -> None:
        self.labels.set_tool(None)
        if self.session.project.model is None:
            self.show_labels()

    def _show_result(self) -> None:
        result = self.session.result
        self.forget()
        self.bag.stepper.reset(0 if result is None else len(result.bag), 0)
        self.tilings.stepper.reset(0 if result is None else len(result.tilings), 0)
        for tab in self._tabs.values():
            tab.redraw()

    def _show_tab(self) -> None:
        if self.tabs.currentWidget() is not self.labels:
            self.labels.set_tool(None)
        roles = self.tabs.currentWidget().roles()
        self.bench.overlays.show_only(roles)
        if (layer := self.bench.overlays.get(roles[0])) is not None:
            self.bench.viewer.layers.selection.active = layer

    def _pick(self, pixel: tuple[int, int]) -> None:
        result, stepper = self.session.result, self.bag.stepper
        if result is not None and BAG in self.tabs.currentWidget().roles():
            after = stepper.index
            self.fetch(
                lambda: views.segment_at(result, pixel, after),
                stepper.go,
            )
