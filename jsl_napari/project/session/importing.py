"""Importing annotations into a project: objects become pins, and all else strokes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import MAX_CLASSES
from jsl_napari.backend.core.pixels import Pixels, PlaneOf, read
from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.batch.marks import linked
from jsl_napari.files.annotations.annotation import Annotation, notices_of
from jsl_napari.files.annotations.instance_images import with_objects
from jsl_napari.files.annotations.pairing import pair
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.lazy import chunk_boxes
from jsl_napari.files.scenes import flattened
from jsl_napari.project.document.entries import Entry, Picture
from jsl_napari.project.document.marks import EditPart, Marks
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.document.state import State
from jsl_napari.project.document.volume_marks import last_number
from jsl_napari.project.session.editor import Editor
from jsl_napari.project.session.session import Session

Annotations = Mapping[Entry, Annotation]


def import_annotations(
    session: Session, read: Callable[[], Annotations], zero_is_class: Callable[[], bool]
) -> None:
    """Paint what `read` returns, as one step. `zero_is_class` is asked only where 0 is unclear."""
    project = session.project

    def take(found: Annotations) -> None:
        unclear = any(0 in own.ids and own.zero is None for own in found.values())
        zero, reserved = unclear and zero_is_class(), project.reserved
        if zero:
            found = with_objects(found, "background")

        def change(state: State) -> State:
            for entry, annotation in found.items():
                state = annotated(state, entry, annotation, zero, reserved)
            return state

        Editor(session).change_slowly("importing", project, change)
        session.say(" ".join(notices_of(found.values(), most=2)))

    session.with_file("Reading annotations", lambda: _checked(with_objects(read(), None)), take)


def annotations_in(path: Path, entries: Sequence[Entry]) -> Annotations:
    """What a folder or a COCO file holds for these images, which pair up by name."""
    files = {entry.origin or Path(f"{entry.name}.png"): entry for entry in entries}
    unpaired: list[str] = []
    paired = pair(list(files), path, unpaired.append).items()
    found = {files[file]: own.read(files[file].stack, flattened(file).name) for file, own in paired}
    return {entry: replace(own, notices=(*unpaired, *own.notices)) for entry, own in found.items()}


def annotated(
    state: State, entry: Entry, annotation: Annotation, zero: bool, reserved: tuple[int, ...] = ()
) -> State:
    """`state` with the classes of `annotation`, its objects as pins, and the rest as strokes."""
    zero = zero if annotation.zero is None else annotation.zero == "background"
    ids = [id_ for id_ in sorted(annotation.ids) if id_ or zero]
    names, classes = {id_: annotation.names.get(id_, "") for id_ in ids}, state.classes
    if not annotation.numbered:  # Its ids mean nothing, so an unnamed class must not match by one.
        reserved += tuple(c.id for c in classes if c.paint in state.painted)
        idle = [c for c in classes if not c.name and c.id not in reserved]
        classes = ClassList(tuple(c for c in classes if c not in idle))
    classes, paints = classes.joined(names, reserved, by_id=annotation.numbered)
    for id_, colour in annotation.colours.items():  # A class that is in use keeps its own.
        if (new := classes.by_paint(paints.get(id_, 0))) and new.paint not in state.painted:
            classes = classes.with_changed(replace(new, colour=colour))
    state, stack = replace(state, classes=classes), entry.stack
    numbered = last_number(state.by_entry.get(entry, {}).values()) if stack.has_depth else None
    for outer in stack.outer_indices():
        objects: Pixels | None = None
        if annotation.objects is not None:
            objects = annotation.objects.label_volume(outer)
            objects = linked(objects) if stack.has_depth else objects
        for z in range(stack.volume_shape[0]):
            picture = Picture(entry, stack.plane_index(outer, z))
            labels, own = annotation.labels.plane(picture.index), objects and PlaneOf(objects, z)
            marks = _painted(state.marks_of(picture), labels, own, paints, numbered)
            state = state.with_marks(picture, marks)
    return state


def _checked(found: Annotations) -> Annotations:
    for annotation in found.values():
        if len(annotation.ids) > MAX_CLASSES:
            raise JslError(
                f"These labels hold {len(annotation.ids)} values, so they look like objects, not "
                "classes. Pass objects to jsl train, as --instances."
            )
    return found


def _painted(
    marks: Marks, labels: Pixels, objects: Pixels | None, paints: dict[int, int], after: int | None
) -> Marks:
    """`marks` with a pin for each object, and strokes elsewhere. `paints` is by class id.

    In a Z stack, the pins of one id are parts of one object, whose number is so much `after` it.
    """
    for box in chunk_boxes(labels.shape):
        ids = read(labels, box)
        values = np.zeros(ids.shape, np.uint16)
        for id_, paint in paints.items():
            values[ids == id_] = paint
        if objects is not None:
            values[read(objects, box) > 0] = 0
        marks = marks.painted(SparsePatch(box.start, values, values > 0))
    regions = find_regions(labels, objects) if objects is not None else ()
    pins = []
    for r in (r for r in regions if r.id and r.class_id in paints):
        whole = Region(r.box.start, r.mask()), paints[r.class_id]
        pins.append(Edit(*whole) if after is None else EditPart(*whole, after + int(r.id)))
    return marks.edited(pins)
