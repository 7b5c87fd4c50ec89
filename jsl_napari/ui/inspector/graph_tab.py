"""The tab of the consistency graph."""

from functools import partial

from qtpy.QtWidgets import QRadioButton

from jsl_napari.project.inspection.segment_views import (
    RELATIONS,
    GraphDrawing,
    GraphView,
    graph_view,
    segment_card,
)
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import Role
from jsl_napari.ui.controls import above, beside, paragraph, swatch, tooltip
from jsl_napari.ui.inspector.figure_widgets import Gallery, Matrix
from jsl_napari.ui.inspector.tab import (
    EDGES,
    IN_VIEW,
    NODES,
    SEGMENT,
    SegmentLayer,
    SegmentsTab,
    reveal,
    reveal_superpixels,
)

_TIPS = {
    "Neighbours": "The segments that touch this one without overlapping it",
    "Fits with": "The segments that can share a tiling with this one",
    "Overlaps": "The segments that compete with this one for pixels",
    "Tiling": "The current tiling: a clique, in which every two segments fit",
}


class GraphTab(SegmentsTab):
    """Nodes and edges on the image, the matrix, and the segments in one relation."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "segment", "tiling", "spatial", *IN_VIEW)
        self.view: GraphView | None = None
        self.matrix, self.gallery, self.text = Matrix(), Gallery(controller, 96, 2), paragraph()
        self.text.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 6)
        self.relations = {name: QRadioButton(name) for name in RELATIONS}
        for name, choice in self.relations.items():
            choice.setIcon(swatch(RELATIONS[name]))
            choice.setToolTip(tooltip(_TIPS[name]))
            choice.toggled.connect(lambda _: self.invalidate())
        right = above(beside(*self.relations.values()), (self.gallery, 1), self.text)
        self.relations["Neighbours"].setChecked(True)
        self.column.addWidget(beside((self.matrix, 3), (right, 7)))
        for widget in (self.matrix, self.gallery):
            widget.chosen.connect(self._choose)
        self._dot = 1.0
        """Image pixels per screen pixel, when the nodes were last sized."""
        self.listen(controller.ticked, self._follow_zoom)
        SegmentLayer(self, dimmed=True)

    def roles(self) -> list[Role]:
        return [SEGMENT, EDGES, NODES]

    def click(self, pixel: Pixel) -> None:
        super().click(pixel)
        if self.view is not None and (node := self.view.node_near(pixel, self._dot)) is not None:
            self.choose("segment", node)

    def draw(self, subject: Subject) -> None:
        segment, tiling = self.selection.segment, self.selection.tiling_of(self.selection.tiling)
        relation = next(name for name, choice in self.relations.items() if choice.isChecked())
        if segment is None:
            return
        section, spatial = self.selection.section, self.selection.spatial

        def show(view: GraphView) -> None:
            if self.view is None or self.view.box != view.box:
                members = subject.result.bag.members(segment)
                reveal(self.controller, view.box, subject.section_of(members, section))
            self.view, self.listed, self._dot = view, subject, self.controller.pixels_per_dot
            self.text.setText(view.text)
            self.matrix.set_matrix(view.segments, view.matrix, segment)
            self.gallery.set_cards(view.related, partial(segment_card, subject), subject)
            self.gallery.set_current(segment)
            self._lay_over(view.drawing)

        self.fetch(
            partial(graph_view, subject, segment, tiling, relation, None if spatial else section),
            show,
        )

    def _choose(self, segment: int) -> None:
        if (subject := self.choose("segment", segment)) and subject.middle.in_volume:
            reveal_superpixels(self, subject, subject.result.bag.members(segment))

    def _lay_over(self, drawing: GraphDrawing) -> None:
        draw, dot = self.controller.overlays.draw, self._dot
        draw(EDGES, drawing.edges, edge_color=drawing.edge_colour, edge_width=1.3 * dot)
        order = drawing.sizes.argsort()  # The largest are drawn last, and lie on top.
        size, colour = drawing.sizes[order] * dot, drawing.colours[order] / 255
        draw(NODES, drawing.nodes[order], size=size, face_color=colour)

    def _follow_zoom(self) -> None:
        """Draw again once the zoom has changed by a quarter, so that nodes keep their size."""
        if self.isVisible() and not 0.8 < self.controller.pixels_per_dot / self._dot < 1.25:
            self._dot = self.controller.pixels_per_dot
            self.invalidate()
