"""Reading a project folder."""

import math
import re
from dataclasses import astuple, dataclass, field
from pathlib import Path

from jsl_napari.backend.classes import MAX_CLASSES
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.model import Model
from jsl_napari.files.axes import check_axes
from jsl_napari.files.models import read_model
from jsl_napari.files.project_file import (
    DOCUMENT,
    PART_NAME,
    ProjectRecord,
    project_folder,
    reading_record,
    require,
)
from jsl_napari.project.classes import MAX_PAINT, ClassList, LabelClass
from jsl_napari.project.picture import Picture
from jsl_napari.project.project import Project
from jsl_napari.project.state import State
from jsl_napari.project.storage.images import read_entry
from jsl_napari.project.storage.marks import read_marks


@dataclass
class Stored:
    """A project as it was read: the object that each file became, and what could not be read."""

    folder: Path
    project: Project
    parts: dict[str, object] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def read_project(path: Path) -> Stored:
    """Read the project at `path`, even while a window is saving it. Nothing is written."""
    if (folder := project_folder(path)) is None:
        raise JslError(f"{path}: This is no jsl-napari project: it has no {DOCUMENT}.")
    while True:
        record = read_document(folder)
        try:
            stored = _read(folder, record)
            if not stored.problems or read_document(folder) == record:
                return stored
        except JslError:
            if read_document(folder) == record:
                raise


def read_document(folder: Path) -> ProjectRecord:
    """The project's main document, checked."""
    with reading_record(folder / DOCUMENT, ProjectRecord) as record:
        classes = record.classes
        require(all(PART_NAME.fullmatch(name) for name in record.parts))
        require(len({c.id for c in classes}) == len({c.paint for c in classes}) == len(classes))
        require(len(classes) <= MAX_CLASSES)
        for c in classes:
            require(0 <= c.id < 2**63 and 0 < c.paint <= MAX_PAINT)
            require(re.fullmatch("#[0-9a-fA-F]{6}", c.colour))
        for image in record.images:
            check_axes(image.shape, image.axes)
            require(all(0 < size < math.inf for size in image.scale.sizes.values()))
            require(min(image.shape) > 0 and not any("\0" in path for path in image.paths))
        return record


def _read(folder: Path, record: ProjectRecord) -> Stored:
    classes = ClassList(tuple(LabelClass(*astuple(c)) for c in record.classes))
    stored, marks, exported = Stored(folder, Project()), {}, []
    project, paints = stored.project, [c.paint for c in classes]
    for image in record.images:
        entry = read_entry(image, folder)
        project.entries.append(entry)
        exported += [entry] * image.exported
        if image.copy is not None:
            stored.parts[image.copy] = entry.stack.array
        for plane in image.painted:
            sizes = entry.stack.planes
            if len(plane.index) != len(sizes) or not all(map(_below, plane.index, sizes)):
                raise JslError(f"{folder / DOCUMENT}: {image.name} has no plane {plane.index}.")
            own = stored.parts[plane.marks] = read_marks(
                folder / plane.marks, entry.stack.shape, paints
            )
            marks[Picture(entry, plane.index)] = own
    base = _model(stored, record.base)
    project.state = State(classes, marks, base, record.base_name)
    project.settings, project.channels = record.settings, record.channels
    project.model = (_model(stored, record.model) if record.model != record.base else None) or base
    if record.model_is_current and not stored.problems:
        project.learned = project.lesson()
    project.exporting(exported)(exported)
    return stored


def _below(index: int, size: int) -> bool:
    return 0 <= index < size


def _model(stored: Stored, name: str | None) -> Model | None:
    """A model can be trained again, so a damaged one must not keep the user from the strokes."""
    if name is None:
        return None
    try:
        model = stored.parts[name] = read_model(stored.folder / name)
    except JslError as error:
        stored.problems.append(str(error))
        return None
    return model
