"""The tab of the segment bag."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QMenu

from jsl_napari.backend.edits import ban, pin
from jsl_napari.backend.result import Result
from jsl_napari.ui.class_panel import swatch
from jsl_napari.ui.inspector.stepper import Stepper
from jsl_napari.ui.overlays import BAG
from jsl_napari.ui.panel import button
from jsl_napari.ui.tabs.tab import Tab
from jsl_napari.ui.workbench import Workbench


class BagTab(Tab):
    """One segment of the bag at a time, best first."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.stepper = Stepper("segment")
        self.stepper.moved.connect(self.redraw)
        self.column.addWidget(self.stepper)
        self.column.addWidget(self.text, 1)
        self.accept = button(
            "Accept", "Pin this segment with the class that it has now", self._accept
        )
        self.pin = button("Pin as", "Make this segment one object of a class, in every tiling")
        self.ban = button(
            "Ban", "Keep this segment, and those nearly the same, out of the bag", self._ban
        )
        self.pin.setMenu(QMenu(self))
        self.pin.menu().aboutToShow.connect(self._list_classes)
        self.add_row(self.accept, self.pin, self.ban)

    def roles(self) -> list[str]:
        return [BAG]

    def redraw(self) -> None:
        for widget in (self.accept, self.pin, self.ban):
            widget.setEnabled(self.stepper.count > 0)
        super().redraw()

    def _list_classes(self) -> None:
        menu = self.pin.menu()
        menu.clear()
        for c in self.session.project.classes:
            menu.addAction(swatch(c.colour), c.title.replace("&", "&&"), partial(self._pin, c.id))

    def _accept(self) -> None:
        index = self.stepper.index
        self.session.edit(lambda result: [result.accept(index)])

    def _pin(self, class_id: int) -> None:
        index = self.stepper.index
        self.session.edit(lambda result: [pin(result.bag.mask(index), class_id)])

    def _ban(self) -> None:
        index = self.stepper.index
        self.session.edit(lambda result: [ban(result.bag.mask(index))])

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
                for k in np.argsort(-scores)[:2]
            ]
            self.text.setText(
                f"Source: {bag.sources[i]}. Rank score {bag.scores[i]:.2f}, "
                f"{bag.areas[i]:,.0f} pixels.\nClasses: {', '.join(best)}.\n"
                "Click a spot to see its segments."
            )

        self.fetch(lambda: bag.mask(i).astype(np.uint8), show)
