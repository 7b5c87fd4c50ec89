"""Going on with the work of an ilastik project: its images, with their strokes and classes."""

from dataclasses import replace
from pathlib import Path

from jsl_napari.backend.core.errors import JslError, counted, first_of
from jsl_napari.files.annotations.annotation import Annotation
from jsl_napari.files.annotations.ilastik import read_lanes
from jsl_napari.files.images.opening import open_image
from jsl_napari.project.document.entries import Entry, Picture, by_file
from jsl_napari.project.document.state import State
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.importing import annotated
from jsl_napari.project.session.session import Session


def add_ilastik_project(session: Session, path: Path) -> None:
    """Add each image that can be found to the user's own project, and paint all as one step."""
    problems = list[str]()

    def read() -> dict[Entry, Annotation]:
        found = {}
        for lane in read_lanes(path):
            try:
                stack = open_image(file := lane.locate(), lane.stored_axes)
                found[Entry(lane.name, stack, file.absolute())] = lane.annotation(stack)
            except JslError as error:
                problems.append(str(error))
        return found

    def add(opened: dict[Entry, Annotation]) -> None:
        project, found = session.library.own, list[tuple[Entry, Annotation]]()
        known = by_file(project.entries)
        for new, annotation in opened.items():
            old = known.setdefault(new.files[0].resolve(), new)
            found.append((old if old.fits(new.stack) else new, annotation))
        project.add([e for e in dict(found) if e not in project.entries])
        # Every class comes along, in ilastik's order, even if it has no strokes yet.
        found = [(entry, replace(own, ids=own.ids | {*own.names})) for entry, own in found]
        reserved = project.reserved

        def paint(state: State) -> State:
            for entry, annotation in found:
                state = annotated(state, entry, annotation, False, reserved)
            return state

        if found:
            Editor(session).change_slowly("importing", project, paint)
            session.sent_to.emit(Picture.first(found[0][0]), None)
            session.say(f"Added {counted(len(found), 'image')} of {path.name}, with the strokes.")
        if problems:
            session.complain(first_of(problems))

    session.with_file("Opening the ilastik project", read, add)
