"""Outlines the segments under the cursor, one at a time."""

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.tiles import Tile
from jsl_napari.project.in_view import Pixel
from jsl_napari.project.jobs import Lane, in_one_step
from jsl_napari.project.session import Session
from jsl_napari.project.sheet import outline
from jsl_napari.ui.overlays import Overlays
from jsl_napari.ui.roles import PREVIEW


class Preview:
    """`segments` are the bag's under the cursor, best first; `segment` is the outlined one.

    It is on while it is `needed` by a tool, or `wanted` by another view.
    """

    changed = Signal()

    def __init__(self, session: Session, overlays: Overlays) -> None:
        self.wanted = self.needed = False
        self.segments: list[int] = []
        self.segment: int | None = None
        self._session, self._overlays, self._lane = session, overlays, Lane(session.complain)
        self._pixel: Pixel | None = None
        self._tile: Tile | None = None
        self._turned = False
        session.result_changed.connect(self._start_over)

    @property
    def busy(self) -> bool:
        return self._lane.job is not None

    def point_at(self, pixel: Pixel | None) -> None:
        """Follow the cursor to a pixel of the result. A segment that was turned to stays."""
        self._pixel, result = pixel, self._session.result
        on = self.wanted or self.needed
        segments = result.bag.at(pixel).tolist() if on and pixel and result else []
        if segments != self.segments:
            self.segments, self._turned = segments, self._turned and self.segment in segments
            self._outline(self.segment if self._turned else next(iter(segments), None))

    def turn(self, steps: int) -> None:
        """Go on to another of the segments under the cursor."""
        if self.segment is not None:
            self._turned, place = True, self.segments.index(self.segment) + steps
            self._outline(self.segments[place % len(self.segments)])

    def poll(self) -> None:
        """Draw the outline once it is ready, and drop it once it is not wanted."""
        if self.segments and not (self.wanted or self.needed):
            self.point_at(None)
        self._lane.poll()

    def _start_over(self) -> None:
        if self.segment is not None:
            self.segments = []
            self._outline(None)
        focused = self._session.labels.focused
        last, self._tile = self._tile, focused.tile if focused else None
        self.point_at(self._pixel if self._tile == last else None)  # It is a pixel of that tile.

    def _outline(self, segment: int | None) -> None:
        old, self.segment, result = self.segment, segment, self._session.result
        if segment is None or result is None:
            self._lane.cancel()
            self._overlays.clear(PREVIEW)
        elif segment != old:
            work = in_one_step("Drawing", lambda: _outlined(result.bag.mask(segment)))
            self._lane.replace(work, lambda values: self._overlays.draw(PREVIEW, values))
        self.changed.emit()


def _outlined(mask: NDArray) -> NDArray:
    """1 inside the mask, and 2 along its border."""
    values = mask.astype(np.uint8)
    return values + outline(values)
