"""ImageJ's ROIs: one `.roi`, or the zip that the ROI Manager saves."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import open_archive, read_bytes, read_member
from jsl_napari.files.annotations.annotation import OBJECT, Annotation, first_few
from jsl_napari.files.annotations.shapes import (
    NO_EXTENT,
    Area,
    Degenerate,
    LabelledShape,
    Shape,
    area,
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


def read_rois(path: Path, stream: BinaryIO, image: Stack) -> Annotation:
    """Read ROIs as an annotation of `image`. Each area is an object."""
    notices = []
    if path.suffix.lower() == ".roi":
        rois = [ImagejRoi.frombytes(read_bytes(stream))]
    else:
        archive = open_archive(stream)
        members = [m for m in map(PurePosixPath, archive.namelist()) if not m.name.startswith(".")]
        if not (members := [member for member in members if member.suffix.lower() == ".roi"]):
            raise JslError("The zip file holds no ImageJ ROI.")
        uses = Counter(members)
        if repeats := [member.name for member in uses if uses[member] > 1]:
            notices.append(
                f"Several ROIs are stored as {first_few(repeats)}. The last of each is read."
            )
        members = [*uses]
        rois = [ImagejRoi.frombytes(read_member(archive, str(member))) for member in members]
        for roi, member in zip(rois, members, strict=True):
            roi.name = roi.name or member.stem
    rois = [roi for roi in rois if roi.subtype not in _CAPTIONS and roi.roitype != ROI_TYPE.NOROI]
    names, labelled = {tidy_name(roi.name) for roi in rois}, []
    for id_, roi in enumerate(rois, 1):
        shape, name = _shape(roi), _class(roi, names)
        title = f"ROI {tidy_name(roi.name) or id_}"
        labelled += [
            LabelledShape(shape, name, id_ * isinstance(shape, Area), at, title)
            for at in _planes(roi, image)
        ]
    check_inside(labelled, image)
    return rasterise(large_first(labelled), image, notices=notices)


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


def _planes(roi: Any, image: Stack) -> list[tuple[int, ...]]:
    """The indices of the planes that a ROI lies on.

    ImageJ's positions count from 1, and 0 is every plane. A plain `position` counts the slices of a
    hyperstack, with the channels running fastest.
    """
    at = {"Z": roi.z_position, "T": roi.t_position}
    if roi.position and image.planes and not any(at.values()):
        return [
            tuple(map(int, np.unravel_index((roi.position - 1) // _pages(image), image.planes)))
        ]
    if len(image.planes) == 1:  # ImageJ calls the one axis of a plain stack Z, whatever it is.
        return [(max(at.values()) - 1,)] if any(at.values()) else image.indices()
    wanted = [at.get(axis, 0) for axis in image.plane_axes]
    if any(place > size for place, size in zip(wanted, image.planes, strict=True)):
        raise JslError(
            f"A ROI lies at z = {at['Z']}, t = {at['T']}, which the image does not have."
        )
    return [
        i for i in image.indices() if all(w in (0, n + 1) for w, n in zip(wanted, i, strict=True))
    ]


def _pages(image: Stack) -> int:
    """How many of ImageJ's slices one plane takes."""
    return image.sizes[image.axes.index("C")] if "C" in image.axes else 1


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
    if roi.roitype == ROI_TYPE.POINT:  # Points and lines run through the centres of pixels.
        return stroke("point", points + 0.5)
    if roi.roitype in _LINES:
        return stroke("line", points + 0.5, roi.float_stroke_width or roi.stroke_width)
    return area([points])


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
