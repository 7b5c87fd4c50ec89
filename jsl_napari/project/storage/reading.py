"""Reading a project folder. A part that cannot be read does not keep the user from the rest."""

import math
import os
import re
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import MAX_CLASSES, ROLES
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.options import KINDS
from jsl_napari.files.access import about
from jsl_napari.files.axes import check_axes
from jsl_napari.files.model_file import read_model
from jsl_napari.files.project_file import (
    DOCUMENT,
    PART_NAME,
    ImageRecord,
    OutputsRecord,
    ProjectRecord,
    project_folder,
    reading_record,
    require,
)
from jsl_napari.files.scale import spacing_scale
from jsl_napari.files.scenes import file_of
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Absent, Picture
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.palette import MAX_PAINT, ClassList, LabelClass
from jsl_napari.project.document.project import Outputs, ProjectDocument
from jsl_napari.project.document.state import State
from jsl_napari.project.document.unread import Unread
from jsl_napari.project.storage.image_references import places_of, read_copy, read_entry
from jsl_napari.project.storage.marks_file import read_marks

Part = Marks | TrainedModel | Stack
"""What one of the files beside the main document holds."""


@dataclass
class Stored:
    """A project as it was read, with its document, and what each file that could be read became."""

    folder: Path
    record: ProjectRecord
    project: ProjectDocument
    parts: dict[str, Part] = field(default_factory=dict)

    @property
    def problems(self) -> list[str]:
        """A message for each part that could not be read."""
        return [part.problem for part in self.project.unread]

    @property
    def notices(self) -> list[str]:
        """What a window says at opening: the first loss, and the first image that has changed."""
        changed = [
            f"{entry.name} has changed since it was painted, so its strokes are not used. "
            "Press Find it to choose the right file, or to use this one anyway."
            for entry, record in zip(self.project.entries, self.record.images, strict=True)
            if entry.missing and record.painted and record.copy is None
            if any(os.access(file_of(place), os.R_OK) for place in entry.sought)
        ]
        return [*self.problems[:1], *changed[:1]]


def read_project(path: Path) -> Stored:
    """Read the project at `path`, even while a window is saving it. Nothing is written."""
    if (folder := project_folder(path)) is None:
        raise JslError(f"{path}: This is no jsl-napari project: it has no {DOCUMENT}.")
    while True:
        stored = _read(folder, read_document(folder))
        if not stored.problems or read_document(folder) == stored.record:
            return stored


def read_document(folder: Path) -> ProjectRecord:
    """The project's main document, checked."""
    with reading_record(folder / DOCUMENT, ProjectRecord) as record:
        classes = record.classes
        require(all(PART_NAME.fullmatch(name) for name in record.parts))
        require(len({c.id for c in classes}) == len({c.paint for c in classes}) == len(classes))
        require(len(classes) <= MAX_CLASSES)
        for c in classes:
            require(0 <= c.id < 2**63 and 0 < c.paint <= MAX_PAINT and c.role in ("", *ROLES))
            require(re.fullmatch("#[0-9a-fA-F]{6}", c.colour))
        for image in record.images:
            _check_image(image)
        require(not any("\0" in path for path in record.outputs.paths))
        if record.pixel_size is not None:
            spacing_scale(record.pixel_size)
        return record


def read_part(part: Unread) -> Part:
    """Try to read a part's file."""
    if part.picture is None:
        return read_model(part.path)
    if part.kind == "copy":
        return read_copy(part.picture.entry, part.path)
    return read_marks(part.path, part.picture.shape)


def _check_image(image: ImageRecord) -> None:
    check_axes(image.shape, image.axes)
    for scale in filter(None, (image.scale, image.given_scale)):
        require(all(0 < size < math.inf for size in scale.sizes.values()))
    require(min(image.shape) > 0 and not any("\0" in path for path in image.paths))
    stack = Stack(Absent(image.name, image.shape), image.axes)
    for plane in image.painted:
        require(all(0 <= i < size for i, size in zip(plane.index, stack.planes, strict=True)))
        for corner in plane.fingerprints:
            spans = zip(corner.split(","), stack.shape, strict=True)
            require(all(0 <= int(start) < size for start, size in spans))


def _read(folder: Path, record: ProjectRecord) -> Stored:
    stored = Stored(folder, record, project := ProjectDocument())
    unread: list[Unread] = []

    def attempt(part: Unread) -> Part | None:
        """Read a part, or else note the cause, and leave it for later."""
        try:
            value = stored.parts[part.name] = read_part(part)
        except JslError as error:
            unread.append(replace(part, cause=str(error)))
            return None
        return value

    project.settings, project.channels = record.settings, record.channels
    project.pixel_size, project.outputs = record.pixel_size, _outputs(record.outputs, folder)
    marks: list[tuple[Picture, Marks]] = []
    for image in record.images:
        project.entries.append(entry := read_entry(image, folder))
        if image.copy is not None:
            copy = attempt(Unread("copy", folder / image.copy, Picture.first(entry)))
            entry.stack = copy if isinstance(copy, Stack) else entry.stack
        project.apply_scale(entry)
        for plane in image.painted:
            picture = Picture(entry, plane.index)
            if isinstance(own := attempt(Unread("marks", folder / plane.marks, picture)), Marks):
                marks.append((picture, own))
    base = record.base and attempt(Unread("base", folder / record.base))
    classes = ClassList(tuple(LabelClass(*astuple(c)) for c in record.classes))
    state = State(
        classes,
        {},
        base if isinstance(base, TrainedModel) else None,
        record.base_name,
        record.rules,
    )
    with about(folder / DOCUMENT):
        project.state = _with_marks(state, marks)
    request = project.training_request() if record.model_is_current else None
    model = base
    if record.model and record.model != record.base:
        model = attempt(Unread("model", folder / record.model, request=request))
    project.unread = unread
    project.models.use(state.base, None)
    if isinstance(model, TrainedModel):
        project.models.use(model, request, unread=request is not None)
    exported = [e for e, own in zip(project.entries, record.images, strict=True) if own.exported]
    project.exporting(exported)(exported)
    project.own_features = None if record.base_name else record.settings.features
    project.proofreading = record.proofreading and project.model is not None
    project.models.learns_in_pauses = record.learns_in_pauses is not False
    if exported or record.learns_in_pauses is None:
        project.models.kept = project.model
    return stored


def _with_marks(state: State, marks: list[tuple[Picture, Marks]]) -> State:
    """A file that was late may lie beneath later marks, or use a class that has been removed."""
    latest = dict(marks)
    state = replace(state, marks=latest)
    for picture, own in reversed(marks):
        if own is not latest[picture]:
            state = state.with_earlier_marks(picture, own)
    for paint in sorted(state.painted - {c.paint for c in state.classes}):
        state = state.with_class((), paint)
    return state


def _outputs(record: OutputsRecord, folder: Path) -> Outputs:
    """A folder of results moves with the project if it is inside it, or is found beside it."""
    kinds = tuple(kind for kind in record.kinds if kind in KINDS) or Outputs.kinds
    places = places_of(record.paths, folder)
    near = [p for p in places if p.is_relative_to(folder.resolve()) or os.access(p, os.F_OK)]
    return Outputs(kinds, next(iter([*near, *places[-1:]]), None), record.confirmed)
