"""COCO's format for instance segmentation: polygons, run lengths and crowds, for many images."""

from collections import Counter, defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError, first_few
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.files.annotations.annotation import Annotation, Zero
from jsl_napari.files.annotations.shapes import (
    NO_EXTENT,
    NO_POINTS,
    Area,
    Degenerate,
    LabelledShape,
    Shape,
    area,
    as_id,
    as_points,
    bounds,
    large_first,
    rasterise,
    ring_flaw,
)
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.folders import stem
from jsl_napari.files.label_files import check_fit
from jsl_napari.files.metadata import KEY
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack

_MAX_SIDE = 2**14
"""The longest polygon that pycocotools draws for us.

It works at five times the size, and counts pixels in 32 bits.
"""


def is_coco(document: Any) -> bool:
    """Whether a JSON document has COCO's three lists."""
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


class Coco:
    """A COCO file, indexed by the stems of its images."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.images: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._notices: list[str] = []
        self._files = defaultdict[str, list[str]](list)
        """The file names that have each image id."""
        self._index_images(document["images"])
        self._annotations = defaultdict[str, list[dict[str, Any]]](list)
        self._index_annotations(document["annotations"])
        if document["annotations"] and not any(
            a.get("segmentation") for a in document["annotations"]
        ):
            raise JslError("The file outlines no object. Export polygons or masks, not only boxes.")
        self._names = self._categories(document)
        self._ids = {id_: id_ for id_ in self._names}
        self._zero: Zero | None = None
        ours = isinstance(document.get("info"), dict) and document["info"].get("description") == KEY
        if 0 in self._names and (ours or self._names[0].strip("_").lower() == "background"):
            self._zero = "background"
        elif 0 in self._names:  # 0 is what nothing covers, so this class must move.
            self._ids[0] = max(self._names) + 1
            self._names[self._ids[0]] = self._names.pop(0)

    def _index_images(self, entries: list[dict[str, Any]]) -> None:
        repeats = []
        for entry in entries:
            name = PureWindowsPath(entry["file_name"]).name
            if entry in (namesakes := self.images[stem(Path(name))]):
                repeats.append(name)
            else:
                namesakes.append(entry)
                self._files[_key(entry["id"])].append(name)
        self._note("The same entry is listed twice for {}.", repeats)

    def _index_annotations(self, annotations: list[dict[str, Any]]) -> None:
        strays = []
        for place, annotation in enumerate(annotations, 1):
            if (image := _key(annotation["image_id"])) in self._files:
                self._annotations[image].append(annotation)
            else:
                strays.append(f"{_title(annotation, place)} of image {image}")
        if strays and not self._annotations:
            raise JslError(f"The file lists the image of no annotation, such as {strays[0]}.")
        self._note("Leaving out {}: the file lists no image with that id.", strays)
        uses = Counter(_key(own["id"]) for own in annotations if "id" in own)
        self._note(
            "Several annotations have the id {}. All are read.", [i for i in uses if uses[i] > 1]
        )
        shared = [id_ for id_, names in self._files.items() if len(names) > 1]
        self._note("Several images have the id {}.", shared)

    def _categories(self, document: dict[str, Any]) -> dict[int, str]:
        """The name of each category id. One that is in use must have only one."""
        used = {_key(annotation.get("category_id")) for annotation in document["annotations"]}
        names, repeats = dict[int, str](), []
        for category in document["categories"]:
            id_, name = as_id(category["id"]), tidy_name(str(category["name"] or ""))
            if id_ in names:
                if names[id_].casefold() != name.casefold() and str(id_) in used:
                    raise JslError(
                        f"Category {id_} is both {names[id_]!r} and {name!r}. "
                        "Give each an id of its own."
                    )
                repeats.append(str(id_))
            names.setdefault(id_, name)
        self._note("Category {} is listed twice.", repeats)
        uses = Counter(name.casefold() for name in names.values() if name)
        twice = [repr(name) for name in uses if uses[name] > 1]
        self._note("Several categories are called {}. They are read as one class.", twice)
        return names

    def _note(self, sentence: str, names: list[str]) -> None:
        """Add a notice, with the `names` in place of its {}, if there are any."""
        if names:
            self._notices.append(sentence.format(first_few(names)))

    def annotation(self, name: str, image: Stack) -> Annotation:
        """The labels of the image with that file name; or of the only image, whatever its name."""
        only = next(iter(self.images.values())) if len(self.images) == 1 else None
        if not (entries := self.images.get(stem(Path(name)), only)):
            unnamed = "several images, so give the image as its file"
            raise JslError(f"The file lists {f'no image called {name}' if name else unnamed}.")
        planes = [tuple(entry.get("plane", ())) for entry in entries]
        if len(set(planes)) < len(planes):
            raise JslError(f"The file lists several images called {name}.")
        labelled = []
        for entry, plane in zip(entries, planes, strict=True):
            stated = zip((entry.get("height"), entry.get("width")), image.shape, strict=True)
            size = tuple(int(given or own) for given, own in stated)
            check_fit(size, image.shape if plane else (*image.planes, *image.shape))
            own = self._annotations.get(id_ := _key(entry["id"]), [])
            if own and len(self._files[id_]) > 1:
                raise JslError(
                    f"The images {first_few(self._files[id_])} share the id {id_}, so it is "
                    "not known which of them an annotation outlines."
                )
            for number, annotation in enumerate(own, 1):
                title = f"{_title(annotation, number)} on {self._files[id_][0]}"
                shapes, class_id, object_id = self._read(annotation, number, title, image)
                title = f"a part of {title}" if len(shapes) > 1 else title
                labelled += [
                    LabelledShape(shape, class_id, object_id, plane, title) for shape in shapes
                ]
        outlined = sorted(large_first(labelled), key=lambda item: item.label != UNKNOWN)
        return rasterise(outlined, image, self._names, self._zero, self._notices)

    def _read(
        self, annotation: dict[str, Any], number: int, title: str, image: Stack
    ) -> tuple[list[Shape], int, int]:
        """An annotation's shapes, class and object.

        A crowd has a class but is no object. A box without an outline is unlabelled.
        """
        if not (outline := annotation.get("segmentation")):
            if not annotation.get("bbox"):
                return [Degenerate(NO_POINTS)], UNKNOWN, 0
            x, y, width, height = annotation["bbox"]
            corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
            return [area([corners]) if width and height else Degenerate(NO_EXTENT)], UNKNOWN, 0
        if (class_id := self._ids.get(int(annotation["category_id"]))) is None:
            raise JslError(
                f"The file does not list category {annotation['category_id']}, which {title} has."
            )
        id_ = 0 if annotation.get("iscrowd") or not class_id else number
        id_ = as_id(annotation.get("object_id", id_))
        if isinstance(outline, dict):
            check_fit(tuple(outline["size"]), image.shape)
            return [Runs.from_counts(_counts(outline["counts"]), *image.shape)], class_id, id_
        rings, flawed = [], list[Shape]()
        for numbers in outline:
            if len(numbers) % 2:
                flawed.append(Degenerate("it has an x without a y"))
            elif flaw := ring_flaw(ring := as_points(np.reshape(numbers, (-1, 2)))):
                flawed.append(Degenerate(flaw))
            else:
                rings.append(ring)
        return [*flawed, _polygons(rings)] if rings else flawed, class_id, id_


def _key(id_: object) -> str:
    """An id as text, since some tools write 7 in one place, and "7" or 7.0 in another."""
    return str(int(id_) if isinstance(id_, float) and id_.is_integer() else id_)


def _title(annotation: dict[str, Any], place: int) -> str:
    return f"annotation {_key(annotation.get('id', place))}"


def _polygons(rings: list[NDArray]) -> Shape:
    """The union of the polygons, as pycocotools draws it, in a frame no larger than they are."""
    from pycocotools import mask

    box = bounds(np.vstack(rings), 1)
    if max(box.shape) > _MAX_SIDE:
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
