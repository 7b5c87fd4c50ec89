"""What the inspector's tabs share: their base classes, and their layers on the image.

A `View` is marked stale when the selection changes, and redraws on the next tick at which it is
visible. A `Tab` is a view with a place in the tab bar. `SegmentLayer` is a view without
controls, which draws on a layer.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from napari.layers import Labels
from numpy.typing import NDArray
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QWidget

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.results.result import Result
from jsl_napari.project.inspection.figures import PINK, YELLOW
from jsl_napari.project.inspection.section import Section
from jsl_napari.project.inspection.segment_views import OUTSIDE, RIM, highlighted
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.project.inspection.tiling_views import REGROUPED, RELABELLED
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import Role, label_colours
from jsl_napari.ui.inspector.figure_widgets import Gallery
from jsl_napari.ui.panel import Panel

T = TypeVar("T")

_LEAST_SPAN = 200
"""The fewest pixels that the canvas is zoomed in to."""

_SURROUND, _FAR = 1.6, 3
"""A box is revealed in a view 1.6 times its size, if that magnifies it over 3 times."""


def _mask_role(name: str, colours: dict[int, str], level: int) -> Role:
    return Role(name, lambda data: Labels(data, opacity=1, colormap=label_colours(colours)), level)


CHANGES = _mask_role(
    "Residual or difference", {REGROUPED: f"{YELLOW}90", RELABELLED: f"{PINK}d0"}, 34
)
SEGMENT = _mask_role("Selected segment", {OUTSIDE: "#00000090", RIM: YELLOW}, 35)
ROLES = CHANGES, SEGMENT
"""The inspector's own layers, which are removed when it closes. Those of the stages stay."""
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

    def fetch_work(self, work: Work[T], then: Callable[[T], object]) -> None:
        """As `fetch`, for work in steps, which a newer request ends early."""
        self._jobs.replace(work, then)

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
        self.controller.stages.pick(pixel)

    def edit(
        self, title: str, subject: Subject | None, gesture: Callable[[Result], Sequence[Edit]]
    ) -> None:
        """Apply `gesture` if `subject` is still on show. A newer result has other indices."""
        if subject is not None and subject.result is self.session.result:
            self.session.edit(gesture, title)
        else:
            self.session.complain("The labels have just changed. Check the selection, and retry.")

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self._turn_cards()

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
    tab.controller.mark(tab.selection.pixel)  # Its size is that for the new zoom.
