"""Views without controls, which keep one layer in step with the selection."""

from dataclasses import replace
from functools import partial

from napari.utils.colormaps import Colormap
from numpy.typing import NDArray
from qtpy.QtCore import QTimer

from jsl_napari.project.inspection.rounds import QUANTITIES, whole_map
from jsl_napari.project.inspection.segments import highlighted
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.ui.inspector.roles import BELIEFS, SEGMENT
from jsl_napari.ui.inspector.view import View
from jsl_napari.ui.panel import Panel

_COARSE = 700
_PAUSE_MS = 500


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
    """Lays the map named `quantity` over the image.

    A large one is drawn from some of its pixels at once, and from all when the user pauses.
    """

    def __init__(self, tab: View) -> None:
        super().__init__(tab.bench, tab.selection, "round", "classes")
        self.quantity: str | None = None
        self._refiner, self._pause = Panel(tab.bench), QTimer(self)
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(lambda: self._draw_on(self._refiner, 1))
        tab.adopt(self)
        self.adopt(self._refiner)

    def forget(self) -> None:
        super().forget()
        self._pause.stop()
        self._refiner.forget()

    def draw(self, subject: Subject) -> None:
        self.forget()
        step = 1 + max(subject.result.labels.shape) // _COARSE
        self._draw_on(self, step)

    def _draw_on(self, lane: Panel, step: int) -> None:
        selection, overlays, name = self.selection, self.bench.overlays, self.quantity
        if name is None or (subject := selection.subject) is None:
            return
        scale, k = QUANTITIES[name].scale, subject.legend.ids.index(selection.classes[0])
        frame = replace(overlays.result_frame, step=step)

        def show(values: NDArray) -> None:
            layer = overlays.draw(BELIEFS, values, frame)
            if layer.colormap.name != (title := f"jsl {name}"):  # Setting it rebuilds a shader.
                layer.colormap = Colormap(scale.colours[::5] / 255, name=title)
                layer.contrast_limits_range = layer.contrast_limits = scale.limits
            if step > 1:
                self._pause.start(_PAUSE_MS)

        lane.fetch(partial(whole_map, subject, selection.round, name, k, step), show)
