"""Rasterising outlines: from shapes with classes to lazy images of labels and objects.

Every format of outlines makes a list of `LabelledShape`, and `rasterise` draws it.
Points are (x, y), and pixel (0, 0) spans from 0 to 1 along both axes.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError, first_few
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.files.annotations.annotation import BACKGROUND, OBJECT, Annotation, Zero
from jsl_napari.files.lazy import Lazy
from jsl_napari.files.map_stacks import chunks_of, stacked
from jsl_napari.files.stack import Stack

_FARTHEST = 10_000_000
"""A coordinate past this is taken for damage. Boxes then stay well within 32 bits."""
_WIDEST = 10_000
"""The widest line that is drawn, in pixels. It bounds the cost of a damaged width."""
_STRAIGHT = 1e-6
"""Points that stray from a line by fewer pixels than this lie on it."""
NO_POINTS, NO_EXTENT = "it has no points", "it has no width or no height"
_SLIVER = 2
"""A shape that spans no more pixels than this may miss the centres of them all."""


class Shape(Protocol):
    """A set of pixels that has a bounding `box`, and gives its boolean `mask` within any box."""

    @property
    def box(self) -> Box: ...

    def mask(self, box: Box) -> NDArray: ...


@dataclass(frozen=True, slots=True)
class LabelledShape:
    """A shape, its class by id or name, its object (0 is none) and its plane (None is all)."""

    shape: Shape
    label: int | str
    object: int = 0
    plane: tuple[int, ...] | None = None
    title: str = "a shape"
    """What to call it in a message."""


def rasterise(
    labelled: Sequence[LabelledShape],
    image: Stack,
    names: Mapping[int, str] | None = None,
    zero: Zero | None = None,
    notices: Sequence[str] = (),
) -> Annotation:
    """Draw the shapes in order, so that later ones cover earlier ones.

    Without `names` for their ids, classes are numbered by name. A shape that labels no pixel is
    left out, with a notice that follows the reader's own `notices`.
    """
    flaws = [_flaw(item.shape, image) for item in labelled]
    left_out = defaultdict[str, dict[str, None]](dict)
    for item, flaw in zip(labelled, flaws, strict=True):
        if flaw:
            left_out[flaw][item.title] = None
    labelled = [item for item, flaw in zip(labelled, flaws, strict=True) if not flaw]
    told = [f"Leaving out {first_few([*titles])}: {flaw}." for flaw, titles in left_out.items()]
    notices, numbered = (*notices, *told, *_shared_id_notices(labelled)), names is not None
    if names is None:
        named = {item.label for item in labelled if isinstance(item.label, str)}
        names = dict(enumerate(sorted(named - {BACKGROUND}), 1))
        if BACKGROUND in named:
            names[0], zero = BACKGROUND, "background"
    ids: dict[int | str, int] = {name: id_ for id_, name in names.items()}
    on_plane = defaultdict(list)
    for item in labelled:
        for index in image.indices() if item.plane is None else [item.plane]:
            on_plane[index].append(item)
    if strays := on_plane.keys() - image.indices():
        raise JslError(f"A shape lies on plane {min(strays)}, which the image does not have.")
    planes = [on_plane[index] for index in image.indices()]
    classes = [
        [(item.shape, int(ids.get(item.label, item.label))) for item in own] for own in planes
    ]
    objects = [[(item.shape, item.object) for item in own] for own in planes]
    labels, instances = (
        stacked([_Raster(own, image.shape) for own in values], image)
        for values in (classes, objects)
    )
    outlined = any(item.object for item in labelled)
    used = {value for own in classes for _, value in own} - {UNKNOWN}
    blank = any(0 in chunk for chunk in chunks_of(labels))
    found = frozenset(used | {0} if blank else used)
    return Annotation(
        labels, found, names, instances if outlined else None, numbered, zero, notices=notices
    )


def _flaw(shape: Shape, image: Stack) -> str:
    """Why a shape labels no pixel of the image, or "" if it does."""
    if isinstance(shape, Degenerate):
        return shape.reason
    sides = shape.box.shape
    if all(sides) and not shape.box.meets(Box.whole(image.shape)):
        return "it lies outside the image"
    if not all(sides) or (min(sides) <= _SLIVER and not shape.mask(shape.box).any()):
        return "it covers no pixel"
    return ""


def _shared_id_notices(labelled: Sequence[LabelledShape]) -> list[str]:
    """A notice, if shapes of different classes claim to be one object."""
    class_of: dict[object, int | str] = {}
    titles = [
        item.title
        for item in labelled
        if item.object and class_of.setdefault((item.object, item.plane), item.label) != item.label
    ]
    return (
        [f"A shape of another class has the same object id as {first_few(titles)}."]
        if titles
        else []
    )


class _Raster(Lazy):
    """An image of zeros with (shape, value) pairs drawn on it in order, box by box."""

    def __init__(self, shapes: Sequence[tuple[Shape, int]], size: tuple[int, int]) -> None:
        self._shapes, self.shape, self.dtype = shapes, size, np.dtype(np.int32)
        edges = [(side.start, side.stop) for shape, _ in shapes for side in shape.box]
        self._edges = np.array(edges, np.int64).reshape(-1, 4).T

    def read(self, box: Box) -> NDArray:
        (top, bottom, left, right), (rows, columns) = self._edges, box
        near = (top < rows.stop) & (bottom > rows.start)
        near &= (left < columns.stop) & (right > columns.start)
        values = np.zeros(box.shape, self.dtype)
        for shape, value in (self._shapes[i] for i in np.flatnonzero(near).tolist()):
            shared = box.overlap(shape.box)
            np.copyto(values[shared.relative_to(box)], value, where=shape.mask(shared))
        return values


def large_first(labelled: Sequence[LabelledShape]) -> list[LabelledShape]:
    """An order for formats that have none, in which no small shape is hidden by a large one."""
    return sorted(labelled, key=lambda item: -math.prod(item.shape.box.shape))


def check_inside(labelled: Sequence[LabelledShape], image: Stack) -> None:
    """Refuse shapes that were drawn on another image, for formats that do not state its size."""
    for item in labelled:
        box = item.shape.box
        if all(box.shape) and not box.meets(Box.whole(image.shape)):
            raise JslError(
                f"A shape at x = {box[1].start}, y = {box[0].start} lies outside the image, which "
                f"is {image.shape[0]} x {image.shape[1]}. Use the image that it was drawn on."
            )


class Area:
    """The pixels whose centres lie inside an odd number of rings, as in QuPath and ImageJ."""

    __slots__ = ("_edges", "box")

    def __init__(self, rings: Sequence[ArrayLike]) -> None:
        points = [as_points(ring) for ring in rings]
        self._edges = np.vstack([np.hstack([p, np.vstack([p[1:], p[:1]])]) for p in points])
        self.box = bounds(self._edges[:, :2])

    @classmethod
    def ellipse(cls, centre: ArrayLike, first: ArrayLike, second: ArrayLike) -> "Area":
        """From the centre and two half axes, to within a hundredth of a pixel."""
        centre, *axes = as_points(np.array([centre, first, second]))
        angles = np.linspace(0, 2 * np.pi, 16 + int(25 * math.sqrt(np.abs(axes).max())))[:, None]
        return cls([centre + np.cos(angles) * axes[0] + np.sin(angles) * axes[1]])

    def mask(self, box: Box) -> NDArray:
        """Fill by the even-odd rule: along each row, flip wherever an edge crosses it."""
        (height, width), corner = box.shape, (box[1].start + 0.5, box[0].start + 0.5)
        x0, y0, x1, y1 = (self._edges - corner * 2).T
        first, last = np.ceil(np.sort([y0, y1], 0)).clip(0, height).astype(np.int64)
        spans = last - first
        edge = np.repeat(np.arange(len(spans)), spans)
        row = np.arange(len(edge)) + (last - np.cumsum(spans))[edge]
        x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        flips = np.zeros((height, width + 1), np.uint8)
        np.add.at(flips, (row, np.ceil(x).clip(0, width).astype(np.int64)), 1)
        return (np.cumsum(flips[:, :-1], 1, np.uint8) & 1).view(bool)


class PillowShape:
    """What Pillow draws, outline included: labelme's shapes, and any format's lines and points."""

    __slots__ = ("_kind", "_points", "_width", "box")

    def __init__(
        self,
        kind: Literal["polygon", "rectangle", "ellipse", "line", "point"],
        points: ArrayLike,
        width: float = 1,
    ) -> None:
        self._kind, self._points = kind, np.floor(as_points(points))
        self._width = min(max(round(width), 1), _WIDEST)
        if kind in ("rectangle", "ellipse"):
            self._points = np.array([self._points.min(0), self._points.max(0)])
        self.box = bounds(self._points, self._width // 2 + (self._width > 1))

    def mask(self, box: Box) -> NDArray:
        picture = Image.new("L", (box.shape[1], box.shape[0]))
        draw = ImageDraw.Draw(picture)
        points = (self._points - box.start[::-1]).ravel().tolist()
        if self._kind == "point" or len(points) == 2:
            draw.point(points, fill=1)
        elif self._kind == "line":
            draw.line(points, fill=1, width=self._width)
        else:
            getattr(draw, self._kind)(points, fill=1, outline=1)
        return np.asarray(picture).view(bool)


class Degenerate:
    """A shape that cannot be drawn, and the reason why."""

    box = Box.whole((0, 0))

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def mask(self, box: Box) -> NDArray:
        return np.zeros(box.shape, bool)


def area(rings: Sequence[ArrayLike]) -> Shape:
    """The `Area` of some rings, unless none has an inside."""
    points = [as_points(ring) for ring in rings]
    if all(map(ring_flaw, points)):
        return Degenerate(ring_flaw(points[0]) if points else NO_POINTS)
    return Area([ring for ring in points if len(ring)])


def stroke(kind: Literal["line", "point"], points: ArrayLike, width: float = 1) -> Shape:
    """The `PillowShape` of a line or of points, unless there are none."""
    return PillowShape(kind, points, width) if len(as_points(points)) else Degenerate(NO_POINTS)


def as_points(points: ArrayLike) -> NDArray:
    """(n, 2) finite points, without any third coordinate."""
    array = np.array(points, float)
    array = array[:, :2] if len(array) else np.empty((0, 2))
    if array.shape[1] != 2 or not (np.abs(array) < _FARTHEST).all():
        raise JslError("A shape has a point that is no place in an image.")
    return array


def ring_flaw(points: NDArray) -> str:
    """Why a polygon of these (n, 2) points has no inside, or "" if it has one."""
    steps = points - points[:1]
    if len(steps):
        x, y = steps[np.abs(steps).sum(1).argmax()]
        if np.abs(steps @ (y, -x)).max() > _STRAIGHT * math.hypot(x, y):
            return ""
    count = len(np.unique(points, axis=0))
    if count > 2:
        return "its points lie on one line"
    return f"it is a polygon of {('no points', 'one point', 'two points')[count]}"


def bounds(points: NDArray, margin: int = 0) -> Box:
    """The box of the pixels that hold the points, with a margin."""
    (left, top), (right, bottom) = (np.floor(p).tolist() for p in (points.min(0), points.max(0)))
    start = int(top) - margin, int(left) - margin
    return Box.between(start, (int(bottom) + 1 + margin, int(right) + 1 + margin))


def as_id(value: str | float) -> int:
    """A number from a file as the id of a class or an object."""
    if not 0 <= (id_ := int(value)) < 2**31 - 1:
        raise JslError(f"The id {value} is not between 0 and two billion.")
    return id_


def from_shapes(
    data: Sequence[ArrayLike],
    shape_types: Sequence[str],
    names: Sequence[str],
    image: Stack,
    widths: Sequence[float] | None = None,
) -> Annotation:
    """The annotation that a napari Shapes layer stands for, given as plain arrays.

    Shapes are drawn in order, each as the class of its name, and each area is an object. A shape is
    (n, 2) rows and columns, where whole numbers are the centres of pixels. Further columns in front
    give its plane; without them it lies on every plane.
    """
    labelled = []
    every = zip(
        data, shape_types, names, [1] * len(data) if widths is None else widths, strict=True
    )
    for id_, (vertices, kind, name, width) in enumerate(every, 1):
        array = np.asarray(vertices, float)
        plane, points = np.round(array[:, :-2]).astype(int), array[:, :-3:-1] + 0.5
        if (plane != plane[0]).any():
            raise JslError(f"Shape {id_} runs through several planes. Draw it in one.")
        name, shape = str(name).strip() or OBJECT, area([points])
        title = f"shape {id_} ({name})"
        if kind in ("line", "path"):
            shape, id_ = PillowShape("line", points, width), 0
        elif kind == "ellipse" and isinstance(shape, Area):  # Its vertices are those of its box.
            shape = Area.ellipse(points.mean(0), *(np.diff(points[:3], axis=0) / 2))
        labelled.append(LabelledShape(shape, name, id_, tuple(plane[0].tolist()) or None, title))
    return rasterise(labelled, image)
