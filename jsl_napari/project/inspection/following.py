"""Keeping the selection on a session's latest result, for the inspector and for its layers."""

from functools import partial

from jsl_napari.backend.chunks import Chunk
from jsl_napari.project.inspection.strokes import StrokeJudge
from jsl_napari.project.inspection.subject import Selection, Subject, shown_legend
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.session import Session


class Inspection:
    """The `selection`, whose subject follows the result for as long as anyone looks at it."""

    def __init__(self, session: Session) -> None:
        self.selection, self.judge = Selection(), StrokeJudge()
        self.watched = False
        """Whether the inspector is open."""
        self._session, self._jobs = session, JobQueue(session.events, session.complain)
        self._chunk: Chunk | None = None
        self._stale, self._in_layers = True, False
        session.result_changed.connect(self._note_result)
        session.classes_changed.connect(self._note_result)

    @property
    def busy(self) -> bool:
        """Whether the subject is still to catch up."""
        return self._jobs.busy or (self._stale and self._wanted)

    def follow(self, in_layers: bool, spatial: bool) -> None:
        """Take up any new result, and the plane in view. Call this many times a second."""
        session, selection, focused = self._session, self.selection, self._session.labels.focused
        self._in_layers = in_layers
        if not self._wanted:
            return
        if self._stale and focused is not None:
            legend = shown_legend(session.project.classes, session.result_ids)
            place = session.picture.aspect if session.picture else 1.0, focused.chunk.window.start
            make = partial(Subject, focused.result, focused.task.model, legend)
            work = in_one_step("Drawing", lambda: make(focused.image(), *place))
            self._jobs.replace(work, selection.turn_to)
        self._stale = False
        if (cut := session.cut) is not None and len(cut) == 3:
            selection.axis, selection.plane = session.axis, cut.start[session.axis]
        selection.spatial = spatial

    @property
    def _wanted(self) -> bool:
        return self._in_layers or self.watched

    def _note_result(self) -> None:
        """A result of another chunk is dropped at once, and so is one that nobody looks at."""
        focused, self._stale = self._session.labels.focused, True
        chunk = focused.chunk if focused else None
        if chunk != self._chunk or not self._wanted:
            self._chunk = chunk
            self._jobs.cancel()
            self.selection.turn_to(None)
