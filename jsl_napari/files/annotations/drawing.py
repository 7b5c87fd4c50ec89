"""From a list of shapes to labels and objects that are drawn box by box."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.pixels import Box, meet, overlap, relative, size_of, whole
from jsl_napari.files.annotations.annotation import BACKGROUND, Annotation, Zero, some
from jsl_napari.files.annotations.figures import Degenerate, Figure
from jsl_napari.files.labels import stacked
from jsl_napari.files.lazy import Lazy, blocks
from jsl_napari.files.stack import Stack

_SLIVER = 2
"""A shape that spans no more pixels than this may miss the centres of them all."""


@dataclass(frozen=True, slots=True)
class Mark:
    """A figure, its class by id or name, its object (0 is none) and its plane (None is all)."""

    figure: Figure
    kind: int | str
    object: int = 0
    plane: tuple[int, ...] | None = None
    title: str = "a shape"
    """What to call it in a message."""


def as_id(value: str | float) -> int:
    """A number from a file as the id of a class or an object."""
    if not 0 <= (id_ := int(value)) < 2**31 - 1:
        raise JslError(f"The id {value} is not between 0 and two billion.")
    return id_


def large_first(marks: Sequence[Mark]) -> list[Mark]:
    """An order for formats that have none, in which no small shape is hidden by a large one."""
    return sorted(marks, key=lambda mark: -math.prod(size_of(mark.figure.box)))


def check_inside(marks: Sequence[Mark], image: Stack) -> None:
    """Refuse shapes that were drawn on another image, for formats that do not state its size."""
    for mark in marks:
        box = mark.figure.box
        if all(size_of(box)) and not meet(box, whole(image.shape)):
            raise JslError(
                f"A shape at x = {box[1].start}, y = {box[0].start} lies outside the image, which "
                f"is {image.shape[0]} x {image.shape[1]}. Use the image that it was drawn on."
            )


def drawn(
    marks: Sequence[Mark],
    image: Stack,
    names: Mapping[int, str] | None = None,
    zero: Zero | None = None,
    notices: Sequence[str] = (),
) -> Annotation:
    """Draw the marks in order. Without `names` for their ids, classes are numbered by name.

    Those that label no pixel are left out, and named after the reader's own `notices`.
    """
    flaws = [_flaw(mark.figure, image) for mark in marks]
    left_out = defaultdict[str, dict[str, None]](dict)
    for mark, flaw in zip(marks, flaws, strict=True):
        if flaw:
            left_out[flaw][mark.title] = None
    marks = [mark for mark, flaw in zip(marks, flaws, strict=True) if not flaw]
    told = [f"Leaving out {some([*titles])}: {flaw}." for flaw, titles in left_out.items()]
    notices, numbered = (*notices, *told, *_torn(marks)), names is not None
    if names is None:
        kinds = {mark.kind for mark in marks if isinstance(mark.kind, str)}
        names = dict(enumerate(sorted(kinds - {BACKGROUND}), 1))
        if BACKGROUND in kinds:
            names[0], zero = BACKGROUND, "background"
    ids: dict[int | str, int] = {name: id_ for id_, name in names.items()}
    on_plane = defaultdict(list)
    for mark in marks:
        for index in image.indices() if mark.plane is None else [mark.plane]:
            on_plane[index].append(mark)
    if strays := on_plane.keys() - image.indices():
        raise JslError(f"A shape lies on plane {min(strays)}, which the image does not have.")
    planes = [on_plane[index] for index in image.indices()]
    classes = [[(m.figure, int(ids.get(m.kind, m.kind))) for m in own] for own in planes]
    objects = [[(m.figure, m.object) for m in own] for own in planes]
    labels, instances = (
        stacked([_Drawing(own, image.shape) for own in values], image)
        for values in (classes, objects)
    )
    outlined = any(mark.object for mark in marks)
    used = {value for own in classes for _, value in own} - {UNKNOWN}
    blank = any(
        0 in plane[box]
        for plane in map(labels.plane, labels.indices())
        for box in blocks(image.shape)
    )
    found = frozenset(used | {0} if blank else used)
    return Annotation(
        labels, found, names, instances if outlined else None, numbered, zero, notices=notices
    )


def _flaw(figure: Figure, image: Stack) -> str:
    """Why a figure labels no pixel of the image, or "" if it does."""
    if isinstance(figure, Degenerate):
        return figure.reason
    sides = size_of(figure.box)
    if all(sides) and not meet(figure.box, whole(image.shape)):
        return "it lies outside the image"
    if not all(sides) or (min(sides) <= _SLIVER and not figure.mask(figure.box).any()):
        return "it covers no pixel"
    return ""


def _torn(marks: Sequence[Mark]) -> list[str]:
    """A notice, if shapes of different classes claim to be one object."""
    kinds: dict[object, int | str] = {}
    torn = [
        m.title
        for m in marks
        if m.object and kinds.setdefault((m.object, m.plane), m.kind) != m.kind
    ]
    return [f"A shape of another class has the same object id as {some(torn)}."] if torn else []


class _Drawing(Lazy):
    """Figures, each with its value, over zeros."""

    def __init__(self, figures: Sequence[tuple[Figure, int]], shape: tuple[int, int]) -> None:
        self._figures, self.shape, self.dtype = figures, shape, np.dtype(np.int32)
        edges = [(side.start, side.stop) for figure, _ in figures for side in figure.box]
        self._edges = np.array(edges, np.int64).reshape(-1, 4).T

    def read(self, box: Box) -> NDArray:
        (top, bottom, left, right), (rows, columns) = self._edges, box
        near = (top < rows.stop) & (bottom > rows.start)
        near &= (left < columns.stop) & (right > columns.start)
        values = np.zeros(size_of(box), self.dtype)
        for figure, value in (self._figures[i] for i in np.flatnonzero(near).tolist()):
            shared = overlap(box, figure.box)
            np.copyto(values[relative(shared, box)], value, where=figure.mask(shared))
        return values
