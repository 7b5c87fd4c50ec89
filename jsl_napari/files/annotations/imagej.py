"""ImageJ's ROIs: one `.roi`, or the zip that the ROI Manager saves."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.annotation import OBJECT, Annotation
from jsl_napari.files.annotations.shapes import (
    NO_EXTENT,
    Area,
    Degenerate,
    LabelledShape,
    Shape,
    area,
    as_points,
    check_inside,
    large_first,
    rasterise,
    stroke,
)
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.stack import Stack

_LINES = (ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE)
_CAPTIONS = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.ARROW, ROI_SUBTYPE.IMAGE)
_AUTOMATIC = re.compile(r"[-\d]*|F\d+-C\d+")  # ImageJ's slice-y-x, and roifile's own.
_SLICE_IN_NAME = re.compile(r"(\d{4,6})-\d{4,6}-\d{4,6}")
_SPLINE_POINTS = 100, 100_000
"""ImageJ draws a spline with a point every two pixels, and 100 at least. The most is our bound."""

Planes = list[tuple[int, ...]]


def read_rois(
    files: Sequence[tuple[str, bytes]], image: Stack, notices: Sequence[str]
) -> Annotation:
    """Read ROIs as an annotation of `image`. Each area is an object.

    `files` has the content of each, and the name that it takes if it stores none.
    """
    rois = [ImagejRoi.frombytes(content) for _, content in files]
    for roi, (name, _) in zip(rois, files, strict=True):
        roi.name = roi.name or name
    rois = [roi for roi in rois if roi.subtype not in _CAPTIONS and roi.roitype != ROI_TYPE.NOROI]
    names, labelled = {tidy_name(roi.name) for roi in rois}, []
    for id_, roi in enumerate(rois, 1):
        title = f"ROI {tidy_name(roi.name) or id_}"
        for shape, name, planes in _parts(roi, _class(roi, names), image):
            own = id_ * isinstance(shape, Area)
            labelled += [LabelledShape(shape, name, own, at, title) for at in planes]
    check_inside(labelled, image)
    return rasterise(large_first(labelled), image, notices=notices)


def _parts(roi: Any, name: str, image: Stack) -> Iterator[tuple[Shape, str, Planes]]:
    """A ROI's shapes, each with its class and its planes.

    Each point of the multi-point tool has a slice of its own, and one of several counters. The
    first counter is the ROI's class, which is `name`.
    """
    if roi.roitype != ROI_TYPE.POINT or roi.counters is None or not roi.n_coordinates:
        yield _shape(roi), name, _planes(roi, image)
        return
    groups = defaultdict(list)
    places = zip(roi.counters.tolist(), roi.counter_positions.tolist(), strict=True)
    for place, point in zip(places, roi.coordinates(), strict=True):
        groups[place].append(point + 0.5)
    for (counter, number), points in groups.items():
        own = f"{name}, counter {counter}".removeprefix(f"{OBJECT}, ") if counter else name
        planes = _of_slice(number, image) if number else _planes(roi, image)
        yield stroke("point", points), own, planes


def _class(roi: Any, names: set[str]) -> str:
    """A ROI's class: its group, or else a name that someone gave it.

    ImageJ tells ROIs of one name apart by adding -1, -2 and so on, which is taken off again.
    """
    if roi.group:
        return f"group {roi.group}"
    name = tidy_name(roi.name)
    if _AUTOMATIC.fullmatch(name):
        return OBJECT
    return plain if (plain := re.sub(r"-\d+$", "", name)) in names else name


def _planes(roi: Any, image: Stack) -> Planes:
    """The indices of the planes that a ROI lies on. Positions count from 1, and 0 is every plane.

    A ROI states its z and t; or one plain position, which is along Z if there is such an axis, and
    else along T; or, as the ROI Manager names it, the number of its slice.
    """
    at, counts = {"Z": roi.z_position, "T": roi.t_position}, _counts(image)
    if not any(at.values()):
        axis = "Z" if "Z" in counts or "T" not in counts else "T"
        if roi.position > counts.get(axis, 0):  # Older versions gave the number of the slice.
            return _of_slice(roi.position, image)
        if not roi.position and (named := _SLICE_IN_NAME.match(roi.name)) and int(named[1]):
            return _of_slice(int(named[1]), image)
        at[axis] = max(roi.position, 0)
    if len(counts) == 1:  # ImageJ calls the one axis of a plain stack Z, whatever it is.
        at |= {axis: at.get(axis) or max(at.values()) for axis in counts}
    wanted = [at.get(axis, 0) for axis in image.plane_axes]
    if any(place > size for place, size in zip(wanted, image.planes, strict=True)):
        raise JslError(
            f"A ROI lies at z = {roi.z_position}, t = {roi.t_position}, "
            "which the image does not have."
        )
    sizes = zip(wanted, image.planes, strict=True)
    return [*product(*([place - 1] if place else range(size) for place, size in sizes))]


def _of_slice(number: int, image: Stack) -> Planes:
    """The plane of one of ImageJ's slices, which count from 1 along C, then Z, and then T."""
    if not image.planes:
        return [()]
    pages = image.sizes[image.axes.index("C")] if "C" in image.axes else 1
    if number > (slices := pages * math.prod(image.planes)):
        raise JslError(f"A ROI lies on slice {number}, but the image has {slices}.")
    order: Literal["C", "F"] = "F" if image.plane_axes == "ZT" else "C"
    return [tuple(map(int, np.unravel_index((number - 1) // pages, image.planes, order)))]


def _counts(image: Stack) -> Mapping[str, int]:
    """The number of planes along each axis."""
    return dict(zip(image.plane_axes, image.planes, strict=True))


def _shape(roi: Any) -> Shape:
    if roi.composite:
        return area(_rings(roi.multi_coordinates))
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        x, y, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
        if roi.subpixelrect:
            x, y, width, height = roi.xd, roi.yd, roi.widthd, roi.heightd
        if not (width and height):
            return Degenerate(NO_EXTENT)
        arc = max(width, height) if roi.roitype == ROI_TYPE.OVAL else roi.rounded_rect_arc_size
        return Area([_rounded(np.array([x, y]), np.array([width, height]), arc)])
    points = roi.coordinates()
    if roi.options & ROI_OPTIONS.SPLINE_FIT and len(points) > 2:
        points = _spline(as_points(points), closed=roi.roitype not in _LINES)
    if roi.roitype == ROI_TYPE.POINT:  # Points and lines run through the centres of pixels.
        return stroke("point", points + 0.5)
    if roi.roitype in _LINES:
        return stroke("line", points + 0.5, roi.float_stroke_width or roi.stroke_width)
    return area([points])


def _spline(knots: NDArray, closed: bool) -> NDArray:
    """Points on the curve of Fit Spline: a cubic spline with centripetal spacing of its knots."""
    from scipy.interpolate import CubicSpline

    knots = np.vstack([knots, knots[:1]]) if closed else knots
    lengths = np.hypot(*np.diff(knots, axis=0).T)
    times = np.r_[0, np.cumsum(np.sqrt(lengths).clip(1e-3))]
    curve = CubicSpline(times, knots, bc_type="periodic" if closed else "natural")
    return curve(np.linspace(0, times[-1], int(np.clip(lengths.sum() / 2, *_SPLINE_POINTS))))


def _rounded(corner: NDArray, size: NDArray, arc: float) -> NDArray:
    """The outline of a rectangle whose corners have that diameter. At the most, it is an oval."""
    radii = np.minimum(size, arc) / 2
    angles = (np.arange(4)[:, None] + np.linspace(0, 1, 64 if arc else 1)) * np.pi / 2
    centres = (
        corner + size / 2 + np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (size / 2 - radii)
    )
    return (centres[:, None] + radii * np.stack([np.cos(angles), np.sin(angles)], 2)).reshape(-1, 2)


def _rings(path: NDArray) -> list[list[NDArray]]:
    """Follow a Java path: 0 moves, 1 to 3 draw a curve of that degree, and 4 closes.

    roifile does not follow curves, which a union with an oval has.
    """
    rings: list[list[NDArray]] = []
    at = 0
    while at < len(path):
        step = int(path[at])
        count = {0: 1, 1: 1, 2: 2, 3: 3, 4: 0}[step]
        points, at = path[at + 1 : at + 1 + 2 * count].reshape(count, 2), at + 1 + 2 * count
        if step == 0:
            rings.append([])
        if step in (2, 3):  # de Casteljau's construction
            shares = np.linspace(0, 1, 17)[1:, None]
            controls = np.vstack([rings[-1][-1], points])[:, None]
            while len(controls) > 1:
                controls = (1 - shares) * controls[:-1] + shares * controls[1:]
            points = controls[0]
        rings[-1].extend(points)
    return rings
