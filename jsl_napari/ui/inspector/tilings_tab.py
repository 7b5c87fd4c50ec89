"""The tab of the tilings and their labelings."""

from collections.abc import Iterable
from functools import partial

from qtpy.QtWidgets import QCheckBox

from jsl_napari.backend.corrections.edits import pins_of
from jsl_napari.project.inspection.figures import Figure
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.segment_views import (
    MAPS,
    TilingView,
    differing,
    tiling_card,
    tiling_view,
)
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import Role
from jsl_napari.ui.controls import above, beside, button, chooser, paragraph, tooltip
from jsl_napari.ui.inspector.charts import BreakdownView
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.inspector.tab import (
    CHANGES,
    LABELING,
    SEGMENT,
    TILING,
    SegmentLayer,
    SegmentsTab,
    reveal,
    reveal_superpixels,
)
from jsl_napari.ui.panel import Panel

_ROLES = dict(zip(MAPS, (LABELING, TILING, CHANGES, CHANGES), strict=True))


class TilingsTab(SegmentsTab):
    """A strip of the tilings, best first, after any samples; and the terms of the chosen one."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "tiling", "reference", "segment")
        self.strip, self.terms = Gallery(controller, None, 1), BreakdownView()
        self.text = paragraph()
        self.shown = chooser("What is laid over the image")
        self.shown.addItems(MAPS)
        self.holding = QCheckBox("With this segment")
        self.holding.setToolTip(tooltip("List only the tilings that hold the selected segment"))
        self.compare = button("Compare", "Compare the tilings that you pick next with this one")
        self.sample = button("Sample", "Draw a tiling and a labeling at random, by probability")
        self.accept = button("Accept", "Pin every segment of this tiling with its class")
        self._sampler = Panel(controller)
        self.adopt(self._sampler)
        left = above(beside((self.shown, 1), self.holding), (self.text, 1))
        self.column.addWidget(self.strip, 1)
        self.column.addWidget(beside((left, 1), (self.terms, 1)), 1)
        self.corner = beside(self.compare, self.sample, self.accept)
        self.strip.chosen.connect(self._choose)
        self.shown.activated.connect(lambda _: self.invalidate())
        self.holding.toggled.connect(lambda _: self.invalidate())
        self.compare.clicked.connect(self._compare)
        self.sample.clicked.connect(self._sample)
        self.accept.clicked.connect(self._accept)
        self.listen(selection.events.subject, self._sampler.forget)
        SegmentLayer(self, dimmed=False)

    def roles(self) -> list[Role]:
        role = _ROLES[self.shown.currentText()]
        return [role] if role is CHANGES else [role, SEGMENT]

    def draw(self, subject: Subject) -> None:
        selection, tilings, shown = self.selection, subject.tilings, self.shown.currentText()
        key, segment, samples = selection.tiling, selection.segment, list(selection.samples)
        pair = key, selection.tiling_of(key), selection.reference
        view = partial(tiling_view, *pair, selection.tiling_of(selection.reference), shown)
        holding = segment if self.holding.isChecked() else None

        def card(key: int, section: Section) -> Figure:
            tiling = samples[-key - 1] if key < 0 else tilings[key]
            return tiling_card(subject, key, tiling, segment, section)

        def show(found: tuple[Iterable[int], TilingView]) -> None:
            self.listed, (ranks, view) = subject, found
            self.strip.set_cards([*range(-len(samples), 0), *ranks], card, (subject, segment))
            self.strip.set_current(key)
            self.text.setText(view.text)
            self.terms.set_breakdown(view.terms)
            self.controller.overlays.draw(_ROLES[shown], view.values)

        self.fetch(
            lambda: (range(len(tilings)) if holding is None else tilings.holding(holding), view()),
            show,
        )

    def _choose(self, key: int) -> None:
        if (subject := self.choose("tiling", key)) is None:
            return
        if (members := differing(subject, key, self.selection.tiling_of(key))) is None:
            reveal(self.controller, subject.whole, self.selection.section)
        else:
            reveal_superpixels(self, subject, members)

    def _compare(self) -> None:
        self.selection.reference = self.selection.tiling
        self.shown.setCurrentText("Difference")
        self.invalidate()

    def _sample(self) -> None:
        if (subject := self.selection.subject) is not None:
            self._sampler.fetch(subject.tilings.sample, self.selection.add_sample)

    def _accept(self) -> None:
        if self.selection.subject is not None:
            tiling = self.selection.tiling_of(self.selection.tiling)
            self.edit("accepting a tiling", lambda _: pins_of(tiling.segment_map, tiling.labels))
