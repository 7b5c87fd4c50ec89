"""Views without controls, which keep one layer in step with the selection."""

from functools import partial

from napari.utils.colormaps import Colormap

from jsl_napari.project.inspection.rounds import QUANTITIES, whole_map
from jsl_napari.project.inspection.segments import highlighted
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.ui.inspector.roles import BELIEFS, SEGMENT
from jsl_napari.ui.inspector.view import View


class SegmentLayer(View):
    """Outlines the selected segment on the image, where the rest may be `dimmed`."""

    def __init__(self, tab: View, dimmed: bool) -> None:
        super().__init__(tab.bench, tab.selection, "segment")
        self._dimmed = dimmed
        tab.adopt(self)

    def draw(self, subject: Subject) -> None:
        make = partial(highlighted, subject, self.selection.segment, self._dimmed)
        self.fetch(make, partial(self.bench.overlays.draw, SEGMENT))


class BeliefLayer(View):
    """Lays the map named `quantity` over the image, at full resolution."""

    def __init__(self, tab: View) -> None:
        super().__init__(tab.bench, tab.selection, "round", "classes")
        self.quantity: str | None = None
        tab.adopt(self)

    def draw(self, subject: Subject) -> None:
        if self.quantity is None:
            return
        scale, k = (
            QUANTITIES[self.quantity].scale,
            subject.legend.ids.index(self.selection.classes[0]),
        )
        colormap = Colormap(scale.colours[::5] / 255, name=f"jsl {self.quantity}")
        self.fetch(
            partial(whole_map, subject, self.selection.round, self.quantity, k),
            partial(
                self.bench.overlays.draw, BELIEFS, colormap=colormap, contrast_limits=scale.limits
            ),
        )
