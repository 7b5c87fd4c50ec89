"""The tab of the consistency graph."""

import numpy as np

from jsl_napari.backend.result import Result
from jsl_napari.project import views
from jsl_napari.ui.inspector.stepper import Stepper
from jsl_napari.ui.overlays import BAG, EDGES, NODES, TILING
from jsl_napari.ui.tabs.tab import Tab
from jsl_napari.ui.workbench import Workbench

_NODE_COLOURS = np.array([[0.94, 0.89, 0.26, 1], [0.34, 0.71, 0.91, 1], [0.84, 0.37, 0, 1]])
_NODE_SIZES = np.array([0.026, 0.014, 0.01])  # Shares of the image's longer side.


class GraphTab(Tab):
    """The consistency graph around the selected segment, or within the selected tiling."""

    def __init__(self, bench: Workbench, segments: Stepper, tilings: Stepper) -> None:
        super().__init__(bench)
        self.stepper = Stepper("segment or tiling")
        self._followed = segments, tilings
        self.column.addWidget(self.stepper)
        _, self.of_tiling = self._switch("One segment", "One tiling")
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
