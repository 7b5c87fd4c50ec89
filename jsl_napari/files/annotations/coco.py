"""COCO's format for instance segmentation: polygons, run lengths and crowds, for many images."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.pixels import size_of
from jsl_napari.files.annotations.annotation import Annotation, Zero
from jsl_napari.files.annotations.drawing import Mark, as_id, drawn, large_first
from jsl_napari.files.annotations.figures import Area, Figure, as_points, bounds
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.folders import stem
from jsl_napari.files.labels import check_fit
from jsl_napari.files.note import KEY
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack

_LONGEST = 2**14
"""pycocotools draws a polygon at five times its size, and counts its pixels in 32 bits."""


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


class Coco:
    """A COCO file, indexed by the stems of its images."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.images: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for entry in document["images"]:
            self.images[stem(Path(PureWindowsPath(entry["file_name"]).name))].append(entry)
        self._annotations = defaultdict(list)
        for annotation in document["annotations"]:
            self._annotations[annotation["image_id"]].append(annotation)
        if document["annotations"] and not any(
            a.get("segmentation") for a in document["annotations"]
        ):
            raise JslError("The file outlines no object. Export polygons or masks, not only boxes.")
        self._names = {
            as_id(c["id"]): tidy_name(str(c["name"] or "")) for c in document["categories"]
        }
        self._ids = {id_: id_ for id_ in self._names}
        self._zero: Zero | None = None
        ours = isinstance(document.get("info"), dict) and document["info"].get("description") == KEY
        if 0 in self._names and (ours or self._names[0].strip("_").lower() == "background"):
            self._zero = "background"
        elif 0 in self._names:  # 0 is what nothing covers, so this class must move.
            self._ids[0] = max(self._names) + 1
            self._names[self._ids[0]] = self._names.pop(0)

    def annotation(self, name: str, image: Stack) -> Annotation:
        """The labels of the image with that file name; or of the only image, whatever its name."""
        only = next(iter(self.images.values())) if len(self.images) == 1 else None
        if not (entries := self.images.get(stem(Path(name)), only)):
            unnamed = "several images, so give the image as its file"
            raise JslError(f"The file lists {f'no image called {name}' if name else unnamed}.")
        planes = [tuple(entry.get("plane", ())) for entry in entries]
        if len(set(planes)) < len(planes):
            raise JslError(f"The file lists several images called {name}.")
        marks = []
        for entry, plane in zip(entries, planes, strict=True):
            stated = zip((entry.get("height"), entry.get("width")), image.shape, strict=True)
            size = tuple(int(given or own) for given, own in stated)
            check_fit(size, image.shape if plane else (*image.planes, *image.shape))
            own = enumerate(self._annotations.get(entry["id"], ()), 1)
            marks += [self._mark(annotation, number, plane, image) for number, annotation in own]
        outlined = sorted(large_first(marks), key=lambda mark: mark.kind != UNKNOWN)
        return drawn(outlined, image, self._names, self._zero)

    def _mark(
        self, annotation: dict[str, Any], number: int, plane: tuple[int, ...], image: Stack
    ) -> Mark:
        """A crowd has a class but is no object. A mere box is no label, and no background."""
        if not (outline := annotation.get("segmentation")):
            x, y, width, height = annotation["bbox"]
            corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
            return Mark(Area([corners]), UNKNOWN, 0, plane)
        if (class_id := self._ids.get(int(annotation["category_id"]))) is None:
            raise JslError(
                f"The file uses category {annotation['category_id']}, but does not list it."
            )
        id_ = 0 if annotation.get("iscrowd") or not class_id else number
        id_ = as_id(annotation.get("object_id", id_))
        if isinstance(outline, dict):
            check_fit(tuple(outline["size"]), image.shape)
            return Mark(
                Runs.from_counts(_counts(outline["counts"]), *image.shape), class_id, id_, plane
            )
        return Mark(_polygons(outline), class_id, id_, plane)


def _polygons(outline: list[list[float]]) -> Figure:
    """The union of the polygons, as pycocotools draws it, in a frame no larger than they are."""
    from pycocotools import mask

    rings = [as_points(np.reshape(ring, (-1, 2))) for ring in outline if len(ring) >= 6]
    if not rings:
        return Runs(np.zeros((0, 3), np.int32))
    box = bounds(np.vstack(rings), 1)
    if max(size_of(box)) > _LONGEST:
        return Area(rings)
    top, left = (max(side.start, 0) for side in box)
    height, width = max(box[0].stop - top, 1), max(box[1].stop - left, 1)
    moved = [(ring - (left, top)).ravel().tolist() for ring in rings]
    code = mask.merge(mask.frPyObjects(moved, height, width))["counts"].decode()
    return Runs(
        Runs.from_counts(_counts(code), height, width).table + np.array([left, top, top], "i4")
    )


def _counts(code: str | list[int]) -> NDArray:
    """Run lengths, from a plain list or from COCO's string, which pycocotools decodes unchecked.

    A number is 5 bits a letter, low bits first, and signed; the sixth bit says that more follow.
    From the fourth on, it is the difference from the number two before.
    """
    if not isinstance(code, str):
        return np.array(code, np.int64)
    letters = np.frombuffer(code.encode("ascii"), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero((letters & 32) == 0)
    starts = np.r_[0, ends[:-1] + 1]
    digits = letters & 31
    digits[ends] -= 2 * (digits[ends] & 16)
    places = np.arange(len(letters)) - np.repeat(starts, ends - starts + 1)
    counts = np.add.reduceat(digits << 5 * places, starts)
    for first in (1, 2):
        counts[first::2] = np.cumsum(counts[first::2])
    return counts
