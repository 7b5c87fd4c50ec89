"""The outline of the segment under the cursor."""

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from jsl_napari.backend.chunks import Chunk
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.viewport import outline
from jsl_napari.ui.canvas.overlays import PREVIEW, Overlays


class Preview:
    """Outlines the segments under the cursor, one at a time, while a tool or a view asks for it.

    `segments` are the bag's at that pixel, best first, and `segment` is the outlined one.
    """

    changed = Signal()

    def __init__(self, session: Session, overlays: Overlays) -> None:
        self.segments: list[int] = []
        self.segment: int | None = None
        self._session, self._overlays = session, overlays
        self._jobs = JobQueue(session.events, session.complain)
        self._askers: set[str] = set()
        self._pixel: Pixel | None = None
        self._chunk: Chunk | None = None
        self._turned = False
        session.result_changed.connect(self._start_over)
        session.cut_changed.connect(self._leave)

    @property
    def busy(self) -> bool:
        """Whether an outline is still to be drawn."""
        return self._jobs.job is not None

    def ask(self, asker: str, on: bool) -> None:
        """Note whether `asker` wants outlines. They are shown while anyone does."""
        (self._askers.add if on else self._askers.discard)(asker)
        if self.segments and not self._askers:
            self.point_at(None)

    def point_at(self, pixel: Pixel | None) -> None:
        """Follow the cursor to a pixel of the result. A segment that was turned to stays."""
        self._pixel, result = pixel, self._session.result
        segments = result.bag.at(pixel).tolist() if self._askers and pixel and result else []
        if segments != self.segments:
            self.segments, self._turned = segments, self._turned and self.segment in segments
            self._outline(self.segment if self._turned else next(iter(segments), None))

    def turn(self, steps: int) -> None:
        """Go on to another of the segments under the cursor."""
        if self.segment is not None:
            self._turned, place = True, self.segments.index(self.segment) + steps
            self._outline(self.segments[place % len(self.segments)])

    def _leave(self) -> None:
        """The cursor is no longer on its pixel, since another plane has come into view."""
        self.point_at(None)

    def _start_over(self) -> None:
        if self.segment is not None:
            self.segments = []
            self._outline(None)
        focused = self._session.labels.focused
        last, self._chunk = self._chunk, focused.chunk if focused else None
        self.point_at(self._pixel if self._chunk == last else None)  # It is a pixel of that chunk.

    def _outline(self, segment: int | None) -> None:
        old, self.segment, result = self.segment, segment, self._session.result
        if segment is None or result is None:
            self._jobs.cancel()
            self._overlays.clear(PREVIEW)
        elif segment != old:
            axis = self._session.axis
            work = in_one_step("Drawing", lambda: _outlined(result.bag.mask(segment), axis))
            self._jobs.replace(work, lambda values: self._overlays.draw(PREVIEW, values))
        self.changed.emit()


def _outlined(mask: NDArray, axis: int) -> NDArray:
    """1 inside the mask, and 2 along its border in the planes across `axis`."""
    values = mask.astype(np.uint8)
    return values + outline(values, axis)
