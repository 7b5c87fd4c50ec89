"""What the inspector's tabs share: their base classes, and their layers on the image.

A `View` is marked stale when the selection changes, and redraws on the next tick at which it is
visible. A `Tab` is a view with a place in the tab bar. `SegmentLayer` and `BeliefLayer` are views
without controls, which draw on a layer.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from napari.layers import Image, Labels, Points, Vectors
from napari.utils.colormaps import Colormap
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QWidget

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.results.result import Result
from jsl_napari.project.inspection.figures import PINK, YELLOW
from jsl_napari.project.inspection.round_views import plane_map, quantities_of, whole_map
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.segment_views import (
    OUTSIDE,
    REGROUPED,
    RELABELLED,
    RIM,
    highlighted,
)
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import Role, label_colours
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.panel import Panel

_PREVIEW_SIDE = 700
"""A longer belief map is first drawn from every n-th pixel, so that scrubbing keeps up."""
_PAUSE_MS = 500
"""How long the selection must rest before that map is drawn from all its pixels."""
_LEAST_SPAN = 200
"""The fewest pixels that the canvas is zoomed in to."""

_SURROUND, _FAR = 1.6, 3
"""A box is revealed in a view 1.6 times its size, if that magnifies it over 3 times."""


def _mask_role(name: str, colours: dict[int, str], level: int) -> Role:
    return Role(name, lambda data: Labels(data, opacity=1, colormap=label_colours(colours)), level)


BELIEFS = Role("Belief map", lambda data: Image(data, rgb=False, opacity=0.8), level=31)
LABELING = Role("Labeling", lambda data: Labels(data, opacity=0.6), level=32, colours="ids")
TILING = Role("Tiling", lambda data: Labels(data, opacity=0.7), level=33)
CHANGES = _mask_role(
    "Residual or difference", {REGROUPED: f"{YELLOW}90", RELABELLED: f"{PINK}d0"}, 34
)
SEGMENT = _mask_role("Selected segment", {OUTSIDE: "#00000090", RIM: YELLOW}, 35)
EDGES = Role(
    "Graph edges", lambda data: Vectors(data, ndim=data.shape[-1], vector_style="line"), level=40
)
NODES = Role(
    "Graph nodes",
    lambda data: Points(data, ndim=data.shape[-1], border_color="black", border_width=0.1),
    level=41,
)
ROLES = BELIEFS, LABELING, TILING, CHANGES, SEGMENT, EDGES, NODES
"""The inspector's layers, from the bottom up. They are removed when it closes."""
IN_VIEW = "axis", "plane"
"""The attributes of the selection that say which section is in view."""


class View(Panel):
    """A panel that redraws when the subject or the named `attributes` of the selection change.

    A subclass implements `draw`. A drawing that is under way is finished and shown before the next
    begins, so a slider that keeps moving still shows frames, and no work piles up.
    """

    def __init__(self, controller: Controller, selection: Selection, *attributes: str) -> None:
        super().__init__(controller)
        self.selection, self._stale = selection, True
        for attribute in ("subject", *attributes):
            self.listen(selection.events[attribute], self.invalidate)
        self.listen(selection.events.subject, self.release)
        self.listen(controller.ticked, self._refresh_if_stale)

    @property
    def fetching(self) -> bool:
        return super().fetching or (self._stale and self.isVisible())

    def invalidate(self) -> None:
        """Draw again, as soon as may be."""
        self._stale = True

    def release(self) -> None:
        """Let go of the last subject, which may be large."""
        self.forget()

    def adopt(self, helper: Panel) -> None:
        """Take in a panel without controls, which is then shown, hidden and detached with this."""
        helper.setParent(self)
        helper.setFixedSize(0, 0)

    def showEvent(self, event: QEvent) -> None:
        self.invalidate()  # Another tab may have drawn on the same layers.

    def hideEvent(self, event: QEvent) -> None:
        self.forget()  # A late drawing would cover the next tab's, or bring a layer back.

    def refresh(self) -> None:
        """Draw now, if there is a result."""
        if self.selection.subject is not None:
            self.draw(self.selection.subject)

    def draw(self, subject: Subject) -> None:
        """Show the selection. What is slow goes through `fetch`."""
        raise NotImplementedError

    def _refresh_if_stale(self) -> None:
        if self._stale and self.isVisible() and not super().fetching:
            self._stale = False
            self.refresh()


class Tab(View):
    """A view that also decides which layers are visible, and what a click on the image means."""

    def __init__(self, controller: Controller, selection: Selection, *attributes: str) -> None:
        super().__init__(controller, selection, *attributes)
        self.column.setContentsMargins(4, 4, 4, 2)
        self.corner = QWidget()
        """Controls that stand beside the tab bar."""
        for attribute in ("subject", *IN_VIEW):
            self.listen(selection.events[attribute], self._turn_cards)

    def roles(self) -> list[Role]:
        """The layers that are visible while this tab is open."""
        raise NotImplementedError

    def lacking(self) -> str:
        """Why there is nothing to show; empty if there is something."""
        if self.selection.subject is None:
            return "Once the image is labelled, this shows how. Train, or choose a model."
        return ""

    def click(self, pixel: Pixel) -> None:
        """Take in a click on the image."""
        self.selection.pick(pixel)

    def _turn_cards(self) -> None:
        if self.selection.subject is not None:
            for gallery in self.findChildren(Gallery):
                gallery.set_section(self.selection.section)


class SegmentsTab(Tab):
    """A tab about the bag, which may be empty."""

    listed: Subject | None = None
    """The current subject, once its segments or tilings are on show."""

    def lacking(self) -> str:
        empty = "There are no segments here, so the beliefs alone label the image."
        return super().lacking() or (empty if self.selection.segment is None else "")

    def release(self) -> None:
        super().release()
        self.listed = None
        for gallery in self.findChildren(Gallery):
            gallery.release()

    def choose(self, attribute: str, key: int) -> Subject | None:
        """Select a listed segment or tiling, unless the list is still that of an older result."""
        if self.listed is not None:
            setattr(self.selection, attribute, key)
        return self.listed

    def edit(self, title: str, gesture: Callable[[Result], Sequence[Edit]]) -> None:
        """Apply `gesture` to the result on show. A newer result would have other indices."""
        subject = self.selection.subject
        if subject is not None and subject.result is self.session.result:
            self.session.edit(gesture, title)
        else:
            self.session.complain("The labels have just changed. Check the selection, and retry.")


class SegmentLayer(View):
    """Outlines the selected segment on the image, where the rest may be `dimmed`."""

    def __init__(self, tab: View, dimmed: bool) -> None:
        super().__init__(tab.controller, tab.selection, "segment", "axis", "spatial")
        self._dimmed = dimmed
        tab.adopt(self)

    def draw(self, subject: Subject) -> None:
        selection = self.selection
        section = None if selection.spatial else selection.section
        make = partial(highlighted, subject, selection.segment, self._dimmed, section)
        self.fetch(make, partial(self.controller.overlays.draw, SEGMENT))


class BeliefLayer(View):
    """Lays the map named `quantity` over the image.

    A large one is drawn from some of its pixels at once, and from all when the user pauses. Of a
    volume, those are the pixels of the plane in view.
    """

    def __init__(self, tab: View) -> None:
        super().__init__(tab.controller, tab.selection, "round", "classes")
        self.quantity: str | None = None
        self._refiner, self._pause = Panel(tab.controller), QTimer(self)
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(lambda: self._draw_on(self._refiner, whole=True))
        self._is_whole = False
        for attribute in IN_VIEW:
            self.listen(self.selection.events[attribute], self._follow_plane)
        tab.adopt(self)
        self.adopt(self._refiner)

    def forget(self) -> None:
        super().forget()
        self._pause.stop()
        self._refiner.forget()

    def draw(self, subject: Subject) -> None:
        self.forget()
        self._is_whole = False
        self._draw_on(self, whole=False)

    def _follow_plane(self) -> None:
        if not self._is_whole:
            self.invalidate()

    def _draw_on(self, jobs: Panel, whole: bool) -> None:
        """Draw the `whole` map or a first part, computed on the job queue of the panel `jobs`."""
        selection, overlays, name = self.selection, self.controller.overlays, self.quantity
        if name is None or (subject := selection.subject) is None:
            return
        scale, k = (
            quantities_of(subject)[name].scale,
            subject.legend.ids.index(selection.classes[0]),
        )
        frame, section, which = overlays.result_frame, selection.section, (selection.round, name, k)
        if section.in_volume and not whole:
            frame = replace(frame, start=section.box.moved(frame.start).start)
            make = partial(plane_map, subject, *which, section)
        else:
            step = 1 if whole else 1 + max(subject.whole.shape) // _PREVIEW_SIDE
            frame, whole = replace(frame, step=step), step == 1
            make = partial(whole_map, subject, *which, step)

        def show(values: NDArray) -> None:
            layer = overlays.draw(BELIEFS, values, frame)
            if layer.colormap.name != (title := f"jsl {name}"):  # Setting it rebuilds a shader.
                layer.colormap = Colormap(scale.colours[::5] / 255, name=title)
            if tuple(layer.contrast_limits_range) != scale.limits:
                layer.contrast_limits_range = layer.contrast_limits = scale.limits
            self._is_whole = whole
            if not whole:
                self._pause.start(_PAUSE_MS)

        jobs.fetch(make, show)


def reveal(controller: Controller, box: Box, section: Section) -> None:
    """Pan to a box of the result if it is out of sight, and zoom in if it is far too small.

    In a volume, the slider goes to `section`.
    """
    camera, focused = controller.camera, controller.session.labels.focused
    if camera is None or focused is None:
        return
    span = max(box.shape[axis] * section.grid.voxel[axis] for axis in section.axes)
    chunk, closer = focused.chunk, camera.zoom_for(max(_SURROUND * span, _LEAST_SPAN))
    view, box = camera.view.relative_to(chunk.window), section.cut(box)
    if closer <= _FAR and box.meets(section.cut(view)):
        if box.meets(view):
            return
        box = section.cut(view)  # Only the plane has to change.
    middle = [
        int(np.clip(window.start + (own.start + own.stop) // 2, core.start, core.stop - 1))
        for own, window, core in zip(box, chunk.window, chunk.core, strict=True)
    ]  # Past the core, the window would turn to the next chunk's result.
    camera.centre_on(middle)
    controller.viewer.scene.camera.zoom *= closer if closer > _FAR else 1


def reveal_superpixels(tab: Tab, subject: Subject, members: NDArray) -> None:
    """`reveal` some superpixels, in a plane that meets them."""
    section = subject.section_of(members, tab.selection.section)
    reveal(tab.controller, subject.result.bag.box(members), section)
