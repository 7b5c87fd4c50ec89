"""Shapes as pixels. Each has a `box`, and gives its `mask` within any part of that.

Points are (x, y), and pixel (0, 0) spans from 0 to 1 along both.
"""

import math
from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.pixels import Box, size_of

_FARTHEST = 10_000_000
_WIDEST = 10_000
_STRAIGHT = 1e-6
"""Points that stray from a line by fewer pixels than this lie on it."""
NO_POINTS, NO_EXTENT = "it has no points", "it has no width or no height"


class Figure(Protocol):
    @property
    def box(self) -> Box: ...

    def mask(self, box: Box) -> NDArray: ...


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


class Degenerate:
    """A shape that cannot be drawn, and the reason why."""

    box = slice(0, 0), slice(0, 0)

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def mask(self, box: Box) -> NDArray:
        return np.zeros(size_of(box), bool)


def area(rings: Sequence[ArrayLike]) -> Figure:
    """The `Area` of some rings, unless none has an inside."""
    points = [as_points(ring) for ring in rings]
    if all(map(ring_flaw, points)):
        return Degenerate(ring_flaw(points[0]) if points else NO_POINTS)
    return Area([ring for ring in points if len(ring)])


def stroke(kind: Literal["line", "point"], points: ArrayLike, width: float = 1) -> Figure:
    """The `Sketch` of a line or of points, unless there are none."""
    return Sketch(kind, points, width) if len(as_points(points)) else Degenerate(NO_POINTS)


def bounds(points: NDArray, margin: int = 0) -> Box:
    """The box of the pixels that hold the points, with a margin."""
    (left, top), (right, bottom) = (np.floor(p).tolist() for p in (points.min(0), points.max(0)))
    return (
        slice(int(top) - margin, int(bottom) + 1 + margin),
        slice(int(left) - margin, int(right) + 1 + margin),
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
        """Along each row, flip between outside and inside wherever an edge crosses it."""
        (height, width), corner = size_of(box), (box[1].start + 0.5, box[0].start + 0.5)
        x0, y0, x1, y1 = (self._edges - corner * 2).T
        first, last = np.ceil(np.sort([y0, y1], 0)).clip(0, height).astype(np.int64)
        spans = last - first
        edge = np.repeat(np.arange(len(spans)), spans)
        row = np.arange(len(edge)) + (last - np.cumsum(spans))[edge]
        x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        flips = np.zeros((height, width + 1), np.uint8)
        np.add.at(flips, (row, np.ceil(x).clip(0, width).astype(np.int64)), 1)
        return (np.cumsum(flips[:, :-1], 1, np.uint8) & 1).view(bool)


class Sketch:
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
        picture = Image.new("L", size_of(box)[::-1])
        draw = ImageDraw.Draw(picture)
        points = (self._points - (box[1].start, box[0].start)).ravel().tolist()
        if self._kind == "point" or len(points) == 2:
            draw.point(points, fill=1)
        elif self._kind == "line":
            draw.line(points, fill=1, width=self._width)
        else:
            getattr(draw, self._kind)(points, fill=1, outline=1)
        return np.asarray(picture).view(bool)
