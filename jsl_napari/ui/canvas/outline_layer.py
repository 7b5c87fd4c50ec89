"""Draws the Segment tool's outline, its clicks, and the box that is being dragged."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import MAX_VOXELS, all_of
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.outlining.prompts import Prompt, over
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.outlining import Outlining
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.viewport import outline
from jsl_napari.ui.canvas.overlays import OUTLINE, Frame, Overlays

INSIDE, OUTSIDE = 3, 4
"""The layer's values on the clicks. It has 1 in the outline, and 2 along its border and the box."""
_DOTS_ACROSS = 200
"""A click's radius is the layer's longer side over this."""


class OutlineLayer:
    """Keeps the Outline layer up to date, from jobs."""

    def __init__(self, session: Session, overlays: Overlays, outlining: Outlining) -> None:
        self._session, self._overlays, self._outlining = session, overlays, outlining
        self._jobs = JobQueue(session.events, session.complain)
        self._axis = 0
        outlining.changed.connect(self._draw)
        session.cut_changed.connect(self._turn)

    @property
    def busy(self) -> bool:
        """Whether something is still to be drawn."""
        return self._jobs.busy

    def show_box(self, box: Box) -> None:
        """Draw a box of the picture, in place of the outline."""
        if (picture := self._session.picture) is not None:
            self._show(all_of(picture.shape), Prompt(box=box), None)

    def _turn(self) -> None:
        if self._session.axis != self._axis:
            self._draw()

    def _draw(self) -> None:
        if (own := self._outlining.outline) is None:
            self._jobs.cancel()
            self._overlays.clear(OUTLINE)
        else:
            self._show(own.window, own.prompt, own.region)

    def _show(self, window: Box, prompt: Prompt, region: Region | None) -> None:
        """The layer covers the `window` if that is small, since moving it is slow."""
        self._axis, box = self._session.axis, all_of(window.shape)
        if window.size > MAX_VOXELS:
            box = (region.box if region else prompt.bounds).grown(32, window.shape)
        frame = Frame(box.moved(window.start).start)
        work = in_one_step("Drawing", partial(_drawn, box, prompt, region, self._axis))
        self._jobs.replace(work, lambda values: self._overlays.draw(OUTLINE, values, frame))


def _drawn(box: Box, prompt: Prompt, region: Region | None, axis: int) -> NDArray:
    """The layer's values over a box, for a user who looks along `axis`."""
    values = np.zeros(box.shape, np.uint8)
    if region is not None:
        values[:] = over(region, box)
        values += outline(values, axis)
    elif prompt.box is not None:
        values[prompt.box.overlap(box).relative_to(box)] = 1
        values = 2 * outline(values, axis).astype(np.uint8)
    radius = max(max(box.shape) // _DOTS_ACROSS, 1)
    reach = [0 if i == axis and len(box) == 3 else radius for i in range(len(box))]
    for value, clicks in ((INSIDE, prompt.inside), (OUTSIDE, prompt.outside)):
        for centre in (Box.of_pixel(pixel) for pixel in clicks):
            if centre.meets(box):
                around = centre.relative_to(box).grown(reach, box.shape)
                offsets = np.ogrid[around.moved(box.start).relative_to(centre)]
                values[around][sum(own**2 for own in offsets) <= radius**2 + 1] = value
    return values
