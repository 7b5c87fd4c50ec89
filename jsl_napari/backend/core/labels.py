"""Maps of ids and class indices: checking, translating and resizing them.

The classes of a model: the user's ids and names, in the order of the model's outputs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels, as_pixels, read
from jsl_napari.backend.core.threads import kernel

UNKNOWN = -1


def resize_ids(ids: Array, shape: tuple[int, ...]) -> Array:
    """Resize a map of ids to `shape`, by the nearest pixel."""
    if ids.shape == shape[:2]:
        return ids
    size, method = (shape[1], shape[0]), cv2.INTER_NEAREST_EXACT
    return cv2.resize(ids.astype(np.int32), size, interpolation=method).astype(ids.dtype)


def resize_strokes(labels: Ints, shape: tuple[int, int]) -> Ints:
    """Resize class indices so that no stroke, however thin, falls between the pixels."""
    resized = resize_ids(labels, shape)
    if resized.size < labels.size and (resized == UNKNOWN).any():
        y, x = np.nonzero(labels != UNKNOWN)
        kept = np.full(shape, UNKNOWN, labels.dtype)
        kept[y * shape[0] // labels.shape[0], x * shape[1] // labels.shape[1]] = labels[y, x]
        resized = np.where(resized == UNKNOWN, kept, resized)
    return resized


def check_shape(ids: Pixels, shape: tuple[int, ...], what: str) -> None:
    """Refuse a map that does not fit an image of `shape`, in words that speak of `what`."""
    if tuple(ids.shape) != tuple(shape[:2]):
        raise JslError(
            f"The {what} are {' x '.join(map(str, ids.shape))}, but the image is "
            f"{shape[0]} x {shape[1]}. Give them the image's height and width."
        )


def whole_numbers(ids: Array, what: str) -> Ints:
    """`ids` as an integer array, or an error that speaks of `what`."""
    if ids.dtype.kind in "iu":
        return ids.astype(np.int64) if ids.dtype == np.uint64 else ids
    if ids.dtype.kind not in "bf" or not (np.trunc(np.clip(ids, -(2**30), 2**30)) == ids).all():
        raise JslError(f"The {what} must be whole numbers.")
    return ids.astype(np.int32)


def id_map(ids: Pixels, shape: tuple[int, ...], what: str) -> Ints:
    """All of `ids` as an integer array, checked against the image's `shape`."""
    ids = as_pixels(ids)
    check_shape(ids, shape, what)
    return whole_numbers(read(ids), what)


def values_in(ids: Ints) -> set[int]:
    """The distinct values of a label image, found at the starts of its runs."""
    flat = ids.ravel()
    return {int(flat[0]), *np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist()}


def class_indices(ids: Ints, index_of: dict[int, int]) -> Ints:
    """Translate class ids by `index_of`; any other value becomes UNKNOWN."""
    indices = np.full(ids.shape, UNKNOWN, np.int8)
    for class_id in values_in(ids) & index_of.keys():
        indices[ids == class_id] = index_of[class_id]
    return indices


@kernel
def _highest(planes: Floats) -> Ints:
    index, best = np.zeros(planes.shape[1:], np.int8), np.empty(planes.shape[2], np.float32)
    for y in range(planes.shape[1]):
        best[:], own = -np.inf, index[y]
        for k in range(len(planes)):
            row = planes[k, y]
            for x in range(len(best)):
                own[x] = np.int8(k) if row[x] > best[x] else own[x]
                best[x] = max(best[x], row[x])
    return index


def most_probable(planes: Floats) -> Ints:
    """The index of the highest of (K, H, W) planes at each pixel."""
    return _highest(np.ascontiguousarray(planes, np.float32))


MAX_CLASSES = 64


def check_count(count: int) -> None:
    """Refuse more classes than a model can have."""
    if count > MAX_CLASSES:
        raise JslError(
            f"The labels hold {count} different values, and the limit is {MAX_CLASSES} classes. "
            "If each value is one object, pass these arrays as instances, and give each pixel's "
            "class as the labels."
        )


@dataclass(frozen=True)
class Classes:
    """Ids, and a name for each, which is empty if it has none."""

    ids: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.ids) != len(self.names) or len(set(self.ids)) != len(self.ids):
            raise ValueError("class ids and names do not pair up")

    def extended(
        self, labelled: set[int], names: Mapping[int, str]
    ) -> tuple["Classes", dict[int, int]]:
        """These classes plus the new ones among the `labelled` ids, and the index of each id.

        Classes match by name where both have one, and else by id. A new class keeps its id unless
        that is taken, and then gets the next free one.
        """
        ids, known = list(self.ids), list(self.names)
        by_name = {name.casefold(): index for index, name in enumerate(known) if name}
        index_of = {}
        for class_id in sorted(labelled):
            name = names.get(class_id, "")
            same_id = self.ids.index(class_id) if class_id in self.ids else None
            if name.casefold() in by_name:
                index_of[class_id] = by_name[name.casefold()]
            elif same_id is not None and not (name and self.names[same_id]):
                index_of[class_id] = same_id
                known[same_id] = known[same_id] or name
            else:
                index_of[class_id] = len(ids)
                ids.append(class_id if same_id is None else max(*ids, *labelled) + 1)
                known.append(name)
        check_count(len(ids))
        if len(ids) < 2 or not labelled:
            found = "only one class is labelled" if labelled else "nothing is labelled"
            raise JslError(
                f"Training needs at least two classes, and {found}. "
                "Label some pixels of each class, the background too."
            )
        return Classes(tuple(ids), tuple(known)), index_of
