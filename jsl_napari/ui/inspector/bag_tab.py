"""The tab of the segment bag."""

from functools import partial

from numpy.typing import NDArray
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QMenu

from jsl_napari.backend.corrections.edits import ban, pin
from jsl_napari.project.inspection.segment_views import (
    ORDERS,
    SegmentView,
    ordered,
    segment_card,
    segment_view,
)
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import Role
from jsl_napari.ui.canvas.stage_roles import BAG, OUTLINES
from jsl_napari.ui.controls import (
    above,
    add_action,
    beside,
    button,
    chooser,
    list_classes,
    menu_button,
    paragraph,
    swatch,
    tooltip,
)
from jsl_napari.ui.inspector.charts import BreakdownView
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.inspector.tab import (
    IN_VIEW,
    SEGMENT,
    SegmentLayer,
    SegmentsTab,
    reveal_superpixels,
)

_ALL, _CLICKED, _TILED = "All segments", "At the clicked pixel", "In the current tiling"
_IN_PLANE = "In this plane"


class BagTab(SegmentsTab):
    """A gallery of the bag. While the cursor is on the image, it lists the segments under it."""

    def __init__(self, controller: Controller, selection: Selection) -> None:
        super().__init__(controller, selection, "segment", "pixel", "cursor", "tiling", *IN_VIEW)
        self.among = chooser("Which segments are listed")
        self.among.addItems([_ALL, _CLICKED, _TILED])
        self.order = chooser("What the segments are sorted by")
        for name in ORDERS:
            self.order.addItem(f"By {name}", name)
        self.whole = QCheckBox("Whole bag")
        self.whole.setToolTip(tooltip("Show all the outlines at once, the strongest brightest"))
        self.gallery = Gallery(controller, 96, 2)
        self.text, self.scores = paragraph(), BreakdownView(signed=False)
        self.accept = button("Accept", "Pin this segment with the class it has now", self._accept)
        self.pin = menu_button(
            "Pin as", "Make this segment one object of a class", self._list_classes
        )
        self.ban = button("Ban", "Keep this segment, and those like it, out of the bag", self._ban)
        right = above(self.text, (self.scores, 1), beside(self.accept, self.pin, self.ban))
        right.setFixedWidth(280)
        left = above(beside((self.among, 1), (self.order, 1), self.whole), (self.gallery, 1))
        self.column.addWidget(beside((left, 1), right))
        self.corner = QLabel()
        self.corner.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.gallery.chosen.connect(self._choose)
        for box in (self.among, self.order):
            box.activated.connect(lambda _: self.invalidate())
        self.listen(controller.preview.changed, self.invalidate)
        SegmentLayer(self, dimmed=True)

    def roles(self) -> list[Role]:
        return [OUTLINES] if self.whole.isChecked() else [SEGMENT, BAG]

    def click(self, pixel: Pixel) -> None:
        super().click(pixel)
        if self.controller.preview.segment is not None:
            self.selection.segment = self.controller.preview.segment

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self.controller.preview.ask("inspector", True)

    def hideEvent(self, event: QEvent) -> None:
        super().hideEvent(event)
        self.controller.preview.ask("inspector", False)

    def draw(self, subject: Subject) -> None:
        list_classes(self.order, subject.legend, len(ORDERS), "By score of {}")
        section = self.selection.section
        if section.in_volume != (self.among.findText(_IN_PLANE) >= 0):
            self.among.clear()
            self.among.addItems([_IN_PLANE] * section.in_volume + [_ALL, _CLICKED, _TILED])
        selection, bag, preview = self.selection, subject.result.bag, self.controller.preview
        tiling, shown, among = subject.tiling(selection.tiling), selection.segment, None
        note, order = f"{len(bag):,} segments", self.order.currentData()
        if order not in ORDERS:
            order = subject.legend.ids.index(order)
        hovering = selection.cursor is not None and subject.result is self.session.result
        if hovering and preview.segment is not None:
            among, shown, order = preview.segments, preview.segment, "rank"
            note = f"{len(among)} under the cursor"
        elif self.among.currentText() == _TILED:
            among = tiling.segments.tolist()
        elif self.among.currentText() == _CLICKED and selection.pixel is not None:
            among = bag.at(selection.pixel).tolist()
        in_plane = among is None and self.among.currentText() == _IN_PLANE

        def show(found: tuple[NDArray, SegmentView]) -> None:
            self.listed, (keys, view) = subject, found
            self.gallery.set_cards(keys, partial(segment_card, subject), subject)
            self.gallery.set_current(shown)
            self.text.setText(view.text)
            self.corner.setText(note)
            self.scores.set_breakdown(view.scores)

        def find(index: int) -> tuple[NDArray, SegmentView]:
            listed = subject.segments_in(section) if in_plane else among
            return ordered(bag, order, listed), segment_view(subject, index, tiling, section)

        if shown is not None:
            self.fetch(partial(find, shown), show)

    def _choose(self, segment: int) -> None:
        if (subject := self.choose("segment", segment)) is not None:
            reveal_superpixels(self, subject, subject.result.bag.members(segment))

    def _list_classes(self, menu: QMenu) -> None:
        for c in self.session.project.classes:
            add_action(menu, c.title, partial(self._pin, c.id)).setIcon(swatch(c.colour))

    def _accept(self) -> None:
        if (index := self.selection.segment) is not None:
            self.edit(
                "accepting a segment", self.selection.subject, lambda result: [result.accept(index)]
            )

    def _pin(self, class_id: int) -> None:
        if (index := self.selection.segment) is not None:
            self.edit(
                "pinning a segment",
                self.selection.subject,
                lambda result: [pin(result.bag.mask(index), class_id)],
            )

    def _ban(self) -> None:
        if (index := self.selection.segment) is not None:
            self.edit(
                "banning a segment",
                self.selection.subject,
                lambda result: [ban(result.bag.mask(index))],
            )
