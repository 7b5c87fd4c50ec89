"""Annotations from other tools, as marks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsl_napari.backend.classes import MAX_CLASSES
from jsl_napari.backend.edits import Edit, Region
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import Pixels, read
from jsl_napari.files.annotations.annotation import Annotation, notices_of
from jsl_napari.files.annotations.instance_images import with_objects
from jsl_napari.files.annotations.pairing import pair
from jsl_napari.files.exports.regions import find_regions
from jsl_napari.files.lazy import blocks
from jsl_napari.project.classes import ClassList
from jsl_napari.project.editor import Editor
from jsl_napari.project.marks import Marks
from jsl_napari.project.picture import Entry, Picture
from jsl_napari.project.session import Session
from jsl_napari.project.sparse import Patch
from jsl_napari.project.state import State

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
    found = {files[file]: own.read(files[file].stack, file.name) for file, own in paired}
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
    state = replace(state, classes=classes)
    for plane in entry.stack.indices():
        picture, objects = Picture(entry, plane), annotation.objects
        labels = annotation.labels.plane(plane)
        marks = _painted(
            state.marks_of(picture), labels, objects.plane(plane) if objects else None, paints
        )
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


def _painted(marks: Marks, labels: Pixels, objects: Pixels | None, paints: dict[int, int]) -> Marks:
    for box in blocks(labels.shape):
        ids = read(labels, box)
        values = np.zeros(ids.shape, np.uint16)
        for id_, paint in paints.items():
            values[ids == id_] = paint
        if objects is not None:
            values[read(objects, box) > 0] = 0
        marks = marks.painted(Patch(box[0].start, box[1].start, values, values > 0))
    regions = find_regions(labels, objects) if objects is not None else ()
    pins = [
        Edit(Region(r.box[0].start, r.box[1].start, r.mask()), paints[r.class_id])
        for r in regions
        if r.id and r.class_id in paints
    ]
    return marks.edited(pins)
