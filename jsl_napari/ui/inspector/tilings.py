"""The tab of the tilings and their labelings."""

from jsl_napari.backend.result import Result
from jsl_napari.project import views
from jsl_napari.ui.inspector.stepper import Stepper
from jsl_napari.ui.overlays import LABELING, TILING
from jsl_napari.ui.panel import button
from jsl_napari.ui.tabs.tab import Tab
from jsl_napari.ui.workbench import Workbench


class TilingsTab(Tab):
    """One tiling at a time, best first: its segments, or their labeling."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.stepper = Stepper("tiling")
        self.stepper.moved.connect(self.redraw)
        self.column.addWidget(self.stepper)
        _, self.labeling = self._switch("Segments", "Labeling")
        self.column.addWidget(self.text, 1)
        self.accept = button(
            "Accept this labeling",
            "Pin every segment of this tiling with its class, as training data",
            self._accept,
        )
        self.column.addWidget(self.accept)

    def roles(self) -> list[str]:
        return [LABELING if self.labeling.isChecked() else TILING]

    def redraw(self) -> None:
        self.accept.setEnabled(self.stepper.count > 0)
        super().redraw()

    def _draw(self, result: Result) -> None:
        index = self.stepper.index
        if len(result.tilings):
            self.fetch(lambda: views.tiling_view(result, index), self._show)
        else:
            self.text.setText("There are no tilings.")

    def _accept(self) -> None:
        index = self.stepper.index
        self.session.edit(lambda result: result.accept_all(index))

    def _show(self, view: views.TilingView) -> None:
        self.bench.overlays.draw(TILING, view.segment_map)
        self.bench.overlays.draw(LABELING, view.labels)
        self.text.setText(
            f"Probability {view.probability:.3g}, score {view.score:.2f}.\n{view.segments} "
            f"segments cover {view.covered:.0%} of the image. The beliefs label the rest."
        )
