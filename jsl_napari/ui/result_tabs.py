"""One tab for each stage of a result. The open tab decides which overlays are visible."""

from pathlib import Path

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QRadioButton, QTabWidget

from jsl_napari.backend.result import Result
from jsl_napari.files.access import check_outputs
from jsl_napari.project import views
from jsl_napari.project.batch import SUFFIXES
from jsl_napari.ui.overlays import BAG, EDGES, LABELING, LABELS, NODES, OBJECTS, STROKES, TILING
from jsl_napari.ui.panel import Panel, button, paragraph
from jsl_napari.ui.stepper import Stepper
from jsl_napari.ui.workbench import Workbench

_NODE_COLOURS = np.array([[0.94, 0.89, 0.26, 1], [0.34, 0.71, 0.91, 1], [0.84, 0.37, 0, 1]])
_NODE_SIZES = np.array([0.026, 0.014, 0.01])  # Shares of the image's longer side.


class Tab(Panel):
    """Draws one stage, and describes it in `text`."""

    roles_changed = Signal()

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.column.setContentsMargins(6, 6, 6, 4)
        self.text = paragraph()
        self.text.setMinimumHeight(5 * self.fontMetrics().lineSpacing())

    def roles(self) -> list[str]:
        """The overlays that are visible while this tab is open."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Show the current selection in the current result."""
        self.forget()
        if self.session.result is None:
            self.text.setText("There is no result yet.")
        else:
            self._draw(self.session.result)

    def _draw(self, result: Result) -> None:
        raise NotImplementedError

    def _switch(self, first: str, second: str) -> QRadioButton:
        """Add a choice of two, and return the button of the second."""
        one, other = QRadioButton(first), QRadioButton(second)
        one.setChecked(True)
        other.toggled.connect(self.redraw)
        other.toggled.connect(self.roles_changed)
        self.add_row(one, other)
        return other


class LabelsTab(Tab):
    """The final labels or objects, and their export."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.objects = self._switch("Classes", "Objects")
        self.export = button("Export", "Write this image's results or strokes to a file")
        menu = QMenu(self)
        for kind in (*SUFFIXES, "strokes"):
            menu.addAction(f"{kind.capitalize()}…", lambda kind=kind: self._export(kind))
        self.export.setMenu(menu)
        self.column.addWidget(self.text, 1)
        self.column.addWidget(self.export)

    def roles(self) -> list[str]:
        return [STROKES, OBJECTS if self.objects.isChecked() else LABELS]

    def _draw(self, result: Result) -> None:
        self.text.setText(
            f"The labels combine the beliefs, with a learned weight of {result.belief_weight:.2f}, "
            f"and the tilings, with a weight of {result.tiling_weight:.2f}."
        )
        if self.objects.isChecked() or self.bench.overlays.get(OBJECTS) is not None:
            self.fetch(lambda: result.instances, lambda ids: self.bench.overlays.draw(OBJECTS, ids))

    def _export(self, kind: str) -> None:
        if (source := self.bench.source) is None:
            return
        suffix = SUFFIXES.get(kind, ".tif")
        types = "*.png *.tif" if kind in ("labels", "instances", "strokes") else f"*{suffix}"
        name = f"{source.layer.name}_{kind}{suffix}"
        path, _ = QFileDialog.getSaveFileName(self, f"Export {kind}", name, f"{kind} ({types})")
        if path:
            with self.session.reporting():
                check_outputs([Path(path)], self.bench.files())
                self.session.export(kind, Path(path))


class BagTab(Tab):
    """One segment of the bag at a time, best first."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.stepper = Stepper("segment")
        self.stepper.moved.connect(self.redraw)
        self.column.addWidget(self.stepper)
        self.column.addWidget(self.text, 1)

    def roles(self) -> list[str]:
        return [BAG]

    def _draw(self, result: Result) -> None:
        bag, i = result.bag, self.stepper.index
        if not len(bag):
            self.text.setText("The bag is empty.")
            return

        def show(mask: np.ndarray) -> None:
            self.bench.overlays.draw(BAG, mask)
            scores, title = bag.class_scores[i], self.session.project.classes.title
            best = [
                f"{title(self.session.result_ids[k])} {scores[k]:.2f}"
                for k in np.argsort(-scores)[:3]
            ]
            self.text.setText(
                f"Source: {bag.sources[i]}. Rank score {bag.scores[i]:.2f}, "
                f"{bag.areas[i]:,.0f} pixels.\nBest classes: {', '.join(best)}.\n"
                "Click the image to go through the segments at that spot."
            )

        self.fetch(lambda: bag.mask(i).astype(np.uint8), show)


class TilingsTab(Tab):
    """One tiling at a time, best first: its segments, or their labeling."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.stepper = Stepper("tiling")
        self.stepper.moved.connect(self.redraw)
        self.column.addWidget(self.stepper)
        self.labeling = self._switch("Segments", "Labeling")
        self.column.addWidget(self.text, 1)

    def roles(self) -> list[str]:
        return [LABELING if self.labeling.isChecked() else TILING]

    def _draw(self, result: Result) -> None:
        index = self.stepper.index
        if len(result.tilings):
            self.fetch(lambda: views.tiling_view(result, index), self._show)
        else:
            self.text.setText("There are no tilings.")

    def _show(self, view: views.TilingView) -> None:
        self.bench.overlays.draw(TILING, view.segment_map)
        self.bench.overlays.draw(LABELING, view.labels)
        self.text.setText(
            f"Probability {view.probability:.3g}, score {view.score:.2f}.\n{view.segments} "
            f"segments cover {view.covered:.0%} of the image. The beliefs label the rest."
        )


class GraphTab(Tab):
    """The consistency graph around the selected segment, or within the selected tiling."""

    def __init__(self, bench: Workbench, segments: Stepper, tilings: Stepper) -> None:
        super().__init__(bench)
        self.stepper = Stepper("segment or tiling")
        self._followed = segments, tilings
        self.column.addWidget(self.stepper)
        self.of_tiling = self._switch("One segment", "One tiling")
        self.column.addWidget(self.text, 1)
        self.stepper.moved.connect(self._lead)
        for stepper in self._followed:
            stepper.moved.connect(self.redraw)

    def roles(self) -> list[str]:
        return [TILING if self.of_tiling.isChecked() else BAG, EDGES, NODES]

    def redraw(self) -> None:
        followed = self._followed[self.of_tiling.isChecked()]
        self.stepper.reset(followed.count, followed.index)
        super().redraw()

    def _lead(self) -> None:
        self._followed[self.of_tiling.isChecked()].go(self.stepper.index)

    def _draw(self, result: Result) -> None:
        index = self.stepper.index
        make = views.clique if self.of_tiling.isChecked() else views.neighbourhood
        if self.stepper.count:
            self.fetch(lambda: make(result, index), self._show)
        else:
            self.text.setText("The bag is empty.")

    def _show(self, view: views.GraphView) -> None:
        side = max(self.session.picture.shape) if self.session.picture else 1
        self.bench.overlays.draw(EDGES, view.edges, edge_width=side / 600)
        self.bench.overlays.draw(
            NODES,
            view.nodes,
            size=side * _NODE_SIZES[view.roles],
            face_color=_NODE_COLOURS[view.roles],
        )
        if self.of_tiling.isChecked():
            text = f"A tiling is a clique: no two of its {view.fits} segments (yellow) overlap."
        else:
            text = (
                f"This segment (yellow) fits with {view.fits} others (blue), "
                f"and overlaps {self.stepper.count - 1 - view.fits} (orange)."
            )
        self.text.setText(f"{text} Each dot is the centre of one segment.")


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
