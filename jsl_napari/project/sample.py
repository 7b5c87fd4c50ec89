"""The project of a sample, which keeps its classes and model apart from the user's."""

from typing import Any

from jsl_napari.project.classes import ClassList
from jsl_napari.project.opener import Opener
from jsl_napari.project.picture import Entry, Picture
from jsl_napari.project.project import Project
from jsl_napari.project.session import Session
from jsl_napari.project.sparse import Patch
from jsl_napari.project.state import State
from jsl_napari.project.storage.autosave import Autosave

SAMPLE = "jsl_sample"
"""An image layer's metadata under this key: a "model" to load, or "classes" and "strokes"."""


def open_sample(session: Session, entry: Entry, sample: dict[str, Any]) -> None:
    """Give the image of a sample its project."""
    state = State()
    if "strokes" in sample:
        strokes, state = sample["strokes"], State(ClassList().adopting(sample["classes"], ()))
        marks = state.marks_of(Picture(entry)).painted(Patch(0, 0, strokes, strokes > 0))
        state = state.with_marks(Picture(entry), marks)
    project = Project(state)
    project.add([entry])
    session.library.add(Autosave(project))
    if "model" in sample:
        Opener(session).load_model(sample["model"], project)
