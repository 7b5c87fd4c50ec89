"""Classes, and the label images that name them.

Users give each class an id, which is any whole number. Inside the backend a class is its index,
from 0, in the order of the model's outputs. This module checks, translates and resizes maps of
both.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels, all_of, as_pixels, read
from jsl_napari.backend.core.threads import kernel

UNKNOWN = -1
"""The class index of an unlabelled pixel."""
MAX_CLASSES = 64
"""Class indices are int8. Labels with more values than this are most likely object ids."""
ROLES = "object", "wall", "background"
"""What a class may be said to be: counted as objects, the walls between objects, or neither."""
Roles = Mapping[Any, str]
"""One of `ROLES` for some classes, each given by its id or by its name."""


def resize_ids(ids: Array, shape: tuple[int, ...]) -> Array:
    """Resize a map of ids to `shape`, by the nearest pixel."""
    if ids.shape == shape[: ids.ndim]:
        return ids
    if ids.ndim == 3:
        planes = ids.take(nearest_along(shape[0], len(ids)), 0)
        return np.array([resize_ids(plane, shape[1:]) for plane in planes])
    size, method = (shape[1], shape[0]), cv2.INTER_NEAREST_EXACT
    return cv2.resize(ids.astype(np.int32), size, interpolation=method).astype(ids.dtype)


@lru_cache(16)
def nearest_along(full: int, working: int) -> Ints:
    """For each of `full` positions along an axis, the nearest of the `working` ones."""
    return resize_ids(np.arange(working, dtype=np.int32)[:, None], (full, 1))[:, 0]


def resize_strokes(labels: Ints, shape: tuple[int, ...]) -> Ints:
    """Resize class indices so that no stroke, however thin, falls between the pixels."""
    resized = resize_ids(labels, shape)
    if np.less(shape, labels.shape).any() and (resized == UNKNOWN).any():
        marked, kept = np.nonzero(labels != UNKNOWN), np.full(shape, UNKNOWN, labels.dtype)
        places = zip(marked, shape, labels.shape, strict=True)
        kept[tuple(at * new // old for at, new, old in places)] = labels[marked]
        resized = np.where(resized == UNKNOWN, kept, resized)
    return resized


def check_shape(ids: Pixels, shape: tuple[int, ...], what: str) -> None:
    """Refuse a map that does not fit an image's `extent`. The message calls the map `what`."""
    if tuple(ids.shape) != tuple(shape):
        sides = "depth, height and width" if len(shape) == 3 else "height and width"
        raise JslError(
            f"The {what} are {' x '.join(map(str, ids.shape))}, but the image is "
            f"{' x '.join(map(str, shape))}. Give them the image's {sides}."
        )


def whole_numbers(ids: Array, what: str) -> Ints:
    """`ids` as an integer array. If they are not whole, the error calls them `what`."""
    if ids.dtype.kind in "iu":
        return ids.astype(np.int64) if ids.dtype == np.uint64 else ids
    if ids.dtype.kind not in "bf" or not (np.trunc(np.clip(ids, -(2**30), 2**30)) == ids).all():
        raise JslError(f"The {what} must be whole numbers.")
    return ids.astype(np.int32)


def id_map(ids: Pixels, shape: tuple[int, ...], what: str) -> Ints:
    """All of `ids` as an integer array, checked against the image's `shape`."""
    ids = as_pixels(ids)
    check_shape(ids, shape, what)
    return whole_numbers(read(ids, all_of(shape)), what)


def values_in(ids: Ints) -> set[int]:
    """The distinct values of a label image. Only the first pixel of each run is sorted."""
    flat = ids.ravel()
    return {int(flat[0]), *np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist()}


def overlaps(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """(2, n) the pairs of ids above 0 that meet in two maps, and (n,) in how many pixels."""
    both = (first > 0) & (second > 0)
    codes = first[both].astype(np.int64) << 32 | second[both].astype(np.int64)
    starts = np.flatnonzero(np.diff(codes, prepend=-1))  # Only the first of each run is sorted.
    pairs, places = np.unique(codes[starts], return_inverse=True)
    shared = np.bincount(places, np.diff(starts, append=len(codes))).astype(np.int64)
    return np.array(np.divmod(pairs, 2**32)), shared


def class_indices(ids: Ints, index_of: dict[int, int]) -> Ints:
    """Translate class ids by `index_of`; any other value becomes UNKNOWN."""
    indices = np.full(ids.shape, UNKNOWN, np.int8)
    for class_id in values_in(ids) & index_of.keys():
        indices[ids == class_id] = index_of[class_id]
    return indices


@kernel
def _highest(planes: Floats) -> Ints:
    """`planes.argmax(0)` as int8, row by row, so that it reads memory in order."""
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
    """The index of the highest of (K, ...) maps at each pixel."""
    rows = np.ascontiguousarray(planes, np.float32).reshape(len(planes), -1, planes.shape[-1])
    return _highest(rows).reshape(planes.shape[1:])


def check_count(count: int) -> None:
    """Refuse more classes than a model can have."""
    if count > MAX_CLASSES:
        raise JslError(
            f"The labels hold {count} different values, and the limit is {MAX_CLASSES} classes. "
            "If each value is one object, pass these arrays as instances, and give each pixel's "
            "class as the labels."
        )


class ClassMatcher:
    """The one rule by which a class from elsewhere is recognised among some known ones.

    Two classes are the same if they have the same name, in any case of the letters. Failing that,
    they are the same if they have the same id and at least one of them has no name. Of known
    classes whose names differ only in case, the last is found.

    Examples
    --------
    >>> known = ClassMatcher({1: "Sky", 2: ""})
    >>> known.match(7, "sky"), known.match(2, "tree"), known.match(1, "tree")
    (1, 2, None)
    """

    def __init__(self, names: Mapping[int, str]) -> None:
        self.names: dict[int, str] = {}
        """The name of each known id, which is empty if it has none."""
        self._ids: dict[str, int] = {}
        for id_, name in names.items():
            self.add(id_, name)

    def add(self, id_: int, name: str) -> None:
        """Know a class from now on. An id that has a name keeps it, and is found under both."""
        self.names[id_] = self.names.get(id_) or name
        self._ids[name.casefold()] = id_

    def named(self, name: str) -> int | None:
        """The known id of that name, if there is one."""
        return self._ids.get(name.casefold()) if name else None

    def allows(self, id_: int, name: str) -> bool:
        """Whether a class with an unknown name may go by `id_`: no two names compete for it."""
        return not (name and self.names.get(id_))

    def match(self, id_: int, name: str) -> int | None:
        """The known id of a class from elsewhere, or None if the class is new."""
        if (namesake := self.named(name)) is not None:
            return namesake
        return id_ if id_ in self.names and self.allows(id_, name) else None


_WALL_NAME = re.compile(
    r"((cell|plasma|grain)[ _-]?)?(membranes?|walls?|boundary|boundaries|borders?)", re.IGNORECASE
)
"""What people call the class that parts their cells."""


@dataclass(frozen=True)
class Classes:
    """A model's classes, in the order of its outputs: an id, a name and a role for each.

    A name may be "". So is a role, unless the user has chosen one of `ROLES`.
    """

    ids: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "roles", self.roles + ("",) * (len(self.ids) - len(self.roles)))
        if len(self.roles) != len(self.ids) or set(self.roles) - {"", *ROLES}:
            raise ValueError("the classes have unknown roles")
        if len(self.ids) != len(self.names) or len(set(self.ids)) != len(self.ids):
            raise ValueError("class ids and names do not pair up")

    def matcher(self) -> ClassMatcher:
        """What recognises these classes among others."""
        return ClassMatcher(dict(zip(self.ids, self.names, strict=True)))

    def with_roles(self, said: Roles) -> "Classes":
        """These classes, of which some have other roles."""
        if not isinstance(said, Mapping):
            raise JslError('roles maps classes to their roles, as in {"membrane": "wall"}.')
        roles = list(self.roles)
        for key, role in said.items():
            if role not in ROLES:
                raise JslError(f"A class's role is {' or '.join(ROLES)}, not {role!r}.")
            roles[self.ids.index(self.id_of(key))] = role
        return replace(self, roles=tuple(roles))

    def id_of(self, key: int | str) -> int:
        """The id of the class that a user gives by its name or its id."""
        matcher = self.matcher()
        id_ = matcher.named(key) if isinstance(key, str) else key
        if id_ is None and str(key).isdecimal():
            id_ = int(key)
        if id_ is None or id_ not in self.ids:
            known = (f"{i} {name}".strip() for i, name in matcher.names.items())
            raise JslError(f"There is no class {key}. The classes are {', '.join(known)}.")
        return id_

    def counted(self, guess: Bools) -> Bools:
        """For each class, whether it forms objects: as its role says, or else by the `guess`."""
        roles = np.array(self.roles)
        return np.where(roles == "", guess, roles == "object")

    def walls(self, scene: bool) -> Bools:
        """For each class, whether it is the wall between objects: by its role, or else its name.

        In a `scene` the name says nothing, since a wall there is one of bricks.
        """
        named = [not scene and bool(_WALL_NAME.fullmatch(name.strip())) for name in self.names]
        return np.where(np.array(self.roles) == "", named, np.array(self.roles) == "wall")

    def extended(
        self, labelled: set[int], names: Mapping[int, str]
    ) -> tuple["Classes", dict[int, int]]:
        """These classes plus the new ones among the `labelled` ids, and the index of each id.

        A new class keeps its id unless that is taken, and then gets the next free one.
        """
        ids, known = list(self.ids), list(self.names)
        matcher, index_of = self.matcher(), {}
        for class_id in sorted(labelled):
            name = names.get(class_id, "")
            if (same := matcher.match(class_id, name)) is not None:
                index = index_of[class_id] = ids.index(same)
                known[index] = known[index] or name
            else:
                index_of[class_id] = len(ids)
                ids.append(max(*ids, *labelled) + 1 if class_id in self.ids else class_id)
                known.append(name)
        check_count(len(ids))
        if len(ids) < 2 or not labelled:
            found = "only one class is labelled" if labelled else "nothing is labelled"
            raise JslError(
                f"Training needs at least two classes, and {found}. "
                "Label some pixels of each class, the background too."
            )
        return Classes(tuple(ids), tuple(known), self.roles), index_of
