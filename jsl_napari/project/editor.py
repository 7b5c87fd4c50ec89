"""The gestures that change a project. Each is one step of its history."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jsl_napari.project.classes import LabelClass
from jsl_napari.project.in_view import Pixel
from jsl_napari.project.jobs import in_one_step
from jsl_napari.project.marks import Click, Marks
from jsl_napari.project.project import Project
from jsl_napari.project.session import Session
from jsl_napari.project.sparse import Patch, SparseMap
from jsl_napari.project.state import State


class Editor:
    """Edits the session's open picture and project. Bad input becomes a message."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def paint(self, patch: Patch) -> None:
        """Take in one stroke of the brush or the eraser."""
        self._mark("stroke", lambda marks: marks.painted(patch))

    def click(self, pixel: Pixel, paint: int) -> None:
        """Say of one pixel which class it is."""
        self._mark("click", lambda marks: marks.clicked(Click(*pixel, paint)))

    def remove_click(self, pixel: Pixel, reach: float) -> bool:
        """Remove the click that is nearest to `pixel`, if one is within `reach`."""
        session = self._session
        clicks = session.project.state.marks_of(session.picture).clicks if session.picture else ()
        gaps = [np.hypot(c.row - pixel[0], c.column - pixel[1]) for c in clicks]
        if near := min(gaps, default=np.inf) <= reach:
            self._mark("removing a click", lambda marks: marks.without([clicks[np.argmin(gaps)]]))
        return bool(near)

    def clear(self) -> None:
        """Erase every mark on the picture."""
        self._mark("clearing", lambda marks: Marks(SparseMap(marks.strokes.shape)))

    def add_class(self) -> None:
        """Add a class without a name, at the end of the list."""
        project = self._session.project
        with self._session.reporting():
            project.change("adding a class", project.state.with_class(project.reserved))

    def edit_class(self, edited: LabelClass, name: str, colour: str) -> None:
        """Rename or recolour a class."""
        project = self._session.project
        self._session.say("")
        with self._session.reporting():
            if (classes := project.classes.edited(edited, name, colour)) != project.classes:
                project.change("editing a class", replace(project.state, classes=classes))

    def remove_class(self, removed: LabelClass, heir: LabelClass | None = None) -> None:
        """Delete a class with its marks, or merge it into the `heir`."""
        title = "merging classes" if heir else "deleting a class"
        self.change_slowly(title, self._session.project, lambda s: s.without_class(removed, heir))

    def change_slowly(self, title: str, project: Project, change: Callable[[State], State]) -> None:
        """Work out a change in the background; anew if the user has made another meanwhile."""
        before = project.state

        def apply(after: State) -> None:
            if project.state is before:
                project.change(title, after)
            else:
                self.change_slowly(title, project, change)

        self._session.say("")
        self._session.editing.append(in_one_step(title.capitalize(), lambda: change(before)), apply)

    def undo(self) -> None:
        """Take back the last gesture, and show the picture that it was made on."""
        self._session.undoing.emit()
        self._travel(self._session.project.history.undoable, "Undid", self._session.project.undo)

    def redo(self) -> None:
        """Make the gesture that was last taken back again."""
        self._session.undoing.emit()
        self._travel(self._session.project.history.redoable, "Redid", self._session.project.redo)

    def _travel(self, title: str | None, verb: str, move: Callable[[], None]) -> None:
        session = self._session
        if title is None:
            return
        before = session.project.state.marks
        move()
        after = session.project.state.marks
        touched = [p for p in {**before, **after} if before.get(p) is not after.get(p)]
        if touched and session.picture not in touched:
            session.sent_to.emit(touched[0], None)
        session.say(f"{verb}: {title}.")

    def _mark(self, title: str, change: Callable[[Marks], Marks]) -> None:
        session = self._session
        if session.picture is not None:
            session.say("")
            with session.reporting():
                session.project.mark(title, session.picture, change)
