"""The tab of the tilings and their labelings."""

from collections.abc import Sequence
from functools import partial

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.project.inspection.figures import Figure
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.project.inspection.tiling_views import (
    MAPS,
    TilingView,
    differing,
    tiling_card,
    tiling_view,
)
from jsl_napari.project.inspection.way_views import relabels, way_card
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import Role
from jsl_napari.ui.canvas.stage_roles import LABELINGS, TILINGS
from jsl_napari.ui.controls import above, beside, button, chooser, paragraph
from jsl_napari.ui.inspector.charts import BreakdownView
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.inspector.tab import (
    CHANGES,
    SEGMENT,
    SegmentLayer,
    SegmentsTab,
    reveal,
    reveal_superpixels,
)
from jsl_napari.ui.panel import Panel

_ROLES = dict(zip(MAPS, (LABELINGS, TILINGS, CHANGES, CHANGES), strict=True))
_WAYS, _RANKED, _HOLDING = "Ways that differ", "All, by score", "With this segment"


class TilingsTab(SegmentsTab):
    """A strip of the tilings after any samples, and the terms of the chosen one."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "tiling", "reference", "segment")
        self.strip, self.terms = Gallery(controller, None, 1), BreakdownView()
        self.text = paragraph()
        self.among = chooser("Which tilings are listed")
        self.among.addItems([_WAYS, _RANKED, _HOLDING])
        self.shown = chooser("What is laid over the image")
        self.shown.addItems(MAPS)
        self.compare = button("Compare", "Compare the tilings that you pick next with this one")
        self.sample = button("Sample", "Draw a tiling and a labeling at random, by probability")
        self.take = button("Take", "Pin this tiling where it differs from the best, and only there")
        self._sampler, self._revealer = Panel(controller), Panel(controller)
        for helper in (self._sampler, self._revealer):
            self.adopt(helper)
            self.listen(selection.events.subject, helper.forget)
        left = above(beside((self.among, 3), (self.shown, 2)), (self.text, 1))
        self.column.addWidget(self.strip, 1)
        self.column.addWidget(beside((left, 1), (self.terms, 1)), 1)
        self.corner = beside(self.compare, self.sample, self.take)
        self.strip.chosen.connect(self._choose)
        for box in (self.among, self.shown):
            box.activated.connect(lambda _: self.invalidate())
        self.compare.clicked.connect(self._compare)
        self.sample.clicked.connect(self._sample)
        self.take.clicked.connect(self._take)
        SegmentLayer(self, dimmed=False)

    def roles(self) -> list[Role]:
        role = _ROLES[self.shown.currentText()]
        return [role, SEGMENT] if role is not CHANGES and self.selection.pixel else [role]

    def draw(self, subject: Subject) -> None:
        selection, shown, among = self.selection, self.shown.currentText(), self.among.currentText()
        key, reference, segment = selection.tiling, selection.reference, selection.segment or 0
        outlined = segment if among == _HOLDING else None

        def card(key: int, section: Section) -> Figure:
            if way := subject.way(key):
                return way_card(subject, way, section)
            return tiling_card(subject, key, outlined, section)

        def find() -> tuple[Sequence[int], TilingView]:
            keys, ways = subject.tiling_keys(), len(subject.ways)
            listed = keys[: ways + 1] if among == _WAYS else [own for own in keys if own >= 0]
            if among == _HOLDING:
                listed = subject.tilings.holding(segment).tolist()
            samples = keys[ways + len(subject.tilings) :][::-1]
            others = [key] * (key not in samples + listed)  # The slider may have chosen it.
            return samples + listed + others, tiling_view(subject, key, reference, shown)

        def show(found: tuple[Sequence[int], TilingView]) -> None:
            self.listed, (keys, view) = subject, found
            self.strip.set_cards(keys, card, (subject, outlined))
            self.strip.set_current(key)
            self.text.setText(view.text)
            self.terms.set_breakdown(view.terms)
            self.take.setEnabled(key != 0)
            if view.values is not None:
                self.controller.overlays.draw(CHANGES, view.values)

        self.fetch(find, show)

    def _choose(self, key: int) -> None:
        if (subject := self.choose("tiling", key)) is None:
            return
        if way := subject.way(key):
            self.selection.pick(way.pixel)
            if _ROLES[self.shown.currentText()] is not CHANGES:  # Whichever shows the difference.
                self.shown.setCurrentText("Classes" if relabels(subject, way) else "Segments")
        if key == 0:
            reveal(self.controller, subject.whole, self.selection.section)
        else:
            self._revealer.fetch(
                partial(differing, subject, key),
                lambda place: None if place is None else reveal_superpixels(self, subject, place),
            )

    def _compare(self) -> None:
        self.selection.reference = self.selection.tiling
        self.shown.setCurrentText("Difference")
        self.invalidate()

    def _sample(self) -> None:
        if self.listed is not None:
            self._sampler.fetch(self.listed.tilings.sample, self.selection.add_sample)

    def _take(self) -> None:
        subject, key = self.listed, self.selection.tiling

        def pins(_: object) -> list[Edit]:
            assert subject is not None
            way = subject.way(key) or subject.alternatives.way_of(subject.tiling(key))
            if not (edits := subject.alternatives.edits(way)):
                raise JslError("That tiling has the same objects as the best one.")
            return edits

        self.edit("taking another way", subject, pins)
