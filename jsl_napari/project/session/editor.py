"""The gestures that change a project. Each is one step of its history."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.corrections.edits import Edit, Region, within
from jsl_napari.backend.results.result import Result
from jsl_napari.project.document.marks import Click, Marks
from jsl_napari.project.document.palette import LabelClass
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.sparse import SparseMap, SparsePatch
from jsl_napari.project.document.state import State
from jsl_napari.project.jobs import in_one_step
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.session import Session


class Editor:
    """Edits the session's open picture and project. Bad input becomes a message."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def paint(self, patch: SparsePatch) -> None:
        """Take in one stroke of the brush or the eraser."""
        self._mark("stroke", lambda marks: marks.painted(patch))

    def click(self, pixel: Pixel, paint: int) -> None:
        """Say of one pixel which class it is."""
        self._mark("click", lambda marks: marks.clicked(Click(pixel, paint)))

    def remove_click(self, pixel: Pixel, reach: float) -> bool:
        """Remove the click that is nearest to `pixel`, if one is within `reach`."""
        session = self._session
        if (picture := session.picture) is None:
            return False
        clicks = session.project.state.marks_of(picture).clicks
        if picture.is_volume:  # Only those in the plane in view can be seen.
            clicks = tuple(c for c in clicks if c.pixel[session.axis] == pixel[session.axis])
        voxel = (picture.aspect, 1, 1)[-len(pixel) :]
        gaps = [np.linalg.norm(np.subtract(c.pixel, pixel) * voxel) for c in clicks]
        if near := min(gaps, default=np.inf) <= reach:
            self._mark("removing a click", lambda marks: marks.without([clicks[np.argmin(gaps)]]))
        return bool(near)

    def outline(self, region: Region, paint: int) -> None:
        """Make some pixels one object of a class, exactly."""
        self._mark("outline", lambda marks: marks.outlined(Edit(region, paint)))

    def draw(self, region: Region, paint: int) -> None:
        """Outline an object as a proofreading edit, which live mode does not learn at once."""
        self._proofread()
        self.outline(region, paint)

    def redraw(self, region: Region) -> None:
        """Make some pixels the outline of the object under them; in a volume, in that plane."""
        session, focused = self._session, self._session.labels.focused

        def gesture(result: Result) -> list[Edit]:
            assert focused is not None
            window, mask = focused.chunk.window, np.zeros(result.labels.shape, bool)
            for part in within([Edit(region, None)], window, focused.task.marks.strokes.shape):
                mask |= part.region.full(mask.shape)
            if not mask.any():
                raise JslError("That part of the image has not been labelled yet.")
            return result.redraw(mask, axis)

        axis = session.axis
        session.edit(gesture, "redrawing an object")

    def unpin(self, pixel: Pixel) -> None:
        """Remove the latest pin on a pixel."""
        session = self._session
        pin = session.picture and session.project.state.marks_of(session.picture).pin_at(pixel)
        if pin is None:
            session.complain("There is no pin there.")
        else:
            self._proofread()
            self._mark(
                "removing a pin",
                lambda m: replace(m, edits=tuple(e for e in m.edits if e is not pin)),
            )

    def set_role(self, edited: LabelClass, role: str) -> None:
        """Say whether a class is counted as objects, or is a wall or background."""
        project = self._session.project
        if role != edited.role:
            classes = project.classes.with_changed(replace(edited, role=role))
            project.change("choosing a role", replace(project.state, classes=classes))

    def set_rules(self, rules: ObjectRules) -> None:
        """Change the rules for objects."""
        project = self._session.project
        if rules != project.state.rules:
            project.change("changing the rules", replace(project.state, rules=rules))

    def clear(self) -> None:
        """Erase every mark on the plane or volume."""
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

    def change_slowly(
        self, title: str, project: ProjectDocument, change: Callable[[State], State]
    ) -> None:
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
        """Take back the last gesture, and show a plane that it was made on."""
        self._session.undoing.emit()
        self._undo_or_redo(
            self._session.project.history.undoable, "Undid", self._session.project.undo
        )

    def redo(self) -> None:
        """Make the gesture that was last taken back again."""
        self._session.undoing.emit()
        self._undo_or_redo(
            self._session.project.history.redoable, "Redid", self._session.project.redo
        )

    def _undo_or_redo(self, title: str | None, verb: str, move: Callable[[], None]) -> None:
        session = self._session
        if title is None:
            return
        before = session.project.state.marks
        move()
        after = session.project.state.marks
        touched = [p for p in {**before, **after} if before.get(p) is not after.get(p)]
        if touched and session.plane not in touched:
            session.sent_to.emit(touched[0], None)
        session.say(f"{verb}: {title}.")

    def _proofread(self) -> None:
        """Keep the model through the edit that follows: a new one could change any other object."""
        project = self._session.project
        project.proofreading = project.model is not None

    def _mark(self, title: str, change: Callable[[Marks], Marks]) -> None:
        session = self._session
        if session.picture is not None:
            session.say("")
            with session.reporting():
                session.project.mark(title, session.picture, change)
