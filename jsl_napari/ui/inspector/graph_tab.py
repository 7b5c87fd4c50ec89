"""The tab of the consistency graph."""

from functools import partial

from qtpy.QtWidgets import QRadioButton

from jsl_napari.project.inspection.graph_view import RELATIONS, GraphView, graph_view
from jsl_napari.project.inspection.segment_views import segment_card
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import Role
from jsl_napari.ui.canvas.stage_roles import EDGES, GRAPH
from jsl_napari.ui.controls import above, beside, paragraph, swatch, tooltip
from jsl_napari.ui.inspector.figure_widgets import Gallery, Matrix
from jsl_napari.ui.inspector.tab import (
    IN_VIEW,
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
    """The matrix, and the segments in one relation. The graph itself is a layer."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(
            controller, selection, "segment", "relation", "tiling", "spatial", *IN_VIEW
        )
        self.view: GraphView | None = None
        self.matrix, self.gallery, self.text = Matrix(), Gallery(controller, 96, 2), paragraph()
        self.text.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 6)
        self.relations = {name: QRadioButton(name) for name in RELATIONS}
        for name, choice in self.relations.items():
            choice.setIcon(swatch(RELATIONS[name]))
            choice.setToolTip(tooltip(_TIPS[name]))
            choice.clicked.connect(lambda _, name=name: setattr(selection, "relation", name))
        right = above(beside(*self.relations.values()), (self.gallery, 1), self.text)
        self.relations[selection.relation].setChecked(True)
        self.column.addWidget(beside((self.matrix, 3), (right, 7)))
        for widget in (self.matrix, self.gallery):
            widget.chosen.connect(self._choose)
        SegmentLayer(self, dimmed=True)

    def roles(self) -> list[Role]:
        return [SEGMENT, EDGES, GRAPH]

    def draw(self, subject: Subject) -> None:
        segment, relation = self.selection.segment, self.selection.relation
        if segment is None:
            return
        section, spatial = self.selection.section, self.selection.spatial
        tiling = subject.tiling(self.selection.tiling)

        def show(view: GraphView) -> None:
            if self.view is None or self.view.box != view.box:
                members = subject.result.bag.members(segment)
                reveal(self.controller, view.box, subject.section_of(members, section))
            self.view, self.listed = view, subject
            self.text.setText(view.text)
            self.matrix.set_matrix(view.segments, view.matrix, segment)
            self.gallery.set_cards(view.related, partial(segment_card, subject), subject)
            self.gallery.set_current(segment)

        self.fetch(
            partial(graph_view, subject, segment, tiling, relation, None if spatial else section),
            show,
        )

    def _choose(self, segment: int) -> None:
        if (subject := self.choose("segment", segment)) and subject.middle.in_volume:
            reveal_superpixels(self, subject, subject.result.bag.members(segment))
