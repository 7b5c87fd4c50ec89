"""The grain of each class's objects: where two touch, and what is too slight to be one.

The beliefs say which pixels have a class, but not how many objects they form. A `Grain` cuts them
into parts, which the bag holds and prefers until outlined objects teach it better.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.segments.connected import Components, components, pieces

_BLOBS, _CELLS = 0.82, 0.4
"""The usual `necks`: of objects on a background, which are about convex, and of cells between
walls, which have any shape and join only through gaps in the walls."""
_NECKS = 0.25, _CELLS, 0.6, _BLOBS, 0.92
"""Those that are tried against outlined objects."""
_CLEAR_GAIN = 1.5
"""Another neck must find so many standard deviations more of those objects than the usual one."""
_CORE = 0.82
"""Parts are told by their cores, in which the belief is at least this share of the usual one."""
_SMALL, _DOUBTFUL = 0.4, 0.9
"""A speck has less than these shares of the usual area and of the usual belief."""
_MANY = 12
"""So many regions of a class show their own usual area, which may be less than in the training."""
_SCENE_SHARE, _SCENE_BELIEF = 0.025, 0.85
"""In a scene, the most of it that counts as an object's usual area, and the usual belief. Size
there tells more of distance than of class."""


@dataclass(frozen=True)
class Grain:
    """What is usual for the objects of each of K classes."""

    necks: Floats
    """Two lobes are two objects if their neck has less than this share of their depth."""
    beliefs: Floats
    """The mean belief in an object, or 0 if that is not known."""
    areas: Floats
    """Its size in working pixels or voxels, or 0."""

    def __post_init__(self) -> None:
        if not self.necks.shape == self.beliefs.shape == self.areas.shape:
            raise ValueError("the parts of the grain do not fit together")

    @classmethod
    def unknown(cls, classes: int) -> Self:
        """The grain of blobs, of any size and belief."""
        return cls(np.full(classes, _BLOBS), np.zeros(classes), np.zeros(classes))

    @classmethod
    def of_scenes(cls, classes: int, labelings: Sequence[Ints], truths: Sequence[Ints]) -> Self:
        """The grain of things in photographs, whose necks do not part them.

        A class may be usually small, as people in a street are. That shows in the regions of some
        held-out `labelings` which the user's labels, the `truths`, confirm.
        """
        found = []
        for labels, truth in zip(labelings, truths, strict=True):
            ids, right = pieces(labels, labels, 0), labels == truth
            confirmed, first = np.unique(ids[right], return_index=True)
            found.append(np.array([np.bincount(ids.ravel())[confirmed], labels[right][first]]))
        sizes, kinds = np.hstack(found)
        most = _SCENE_SHARE * np.median([labels.size for labels in labelings])
        areas = [min(usual_area(sizes[kinds == k]) or most, most) for k in range(classes)]
        return cls(np.zeros(classes), np.full(classes, _SCENE_BELIEF), np.array(areas, float))

    def widened(self, classes: int) -> Self:
        """The same with further classes, whose grain is unknown."""
        more = astuple(self.unknown(classes - len(self.necks)))
        return type(self)(*map(np.concatenate, zip(astuple(self), more, strict=True)))

    def components(self, beliefs: Floats, things: Bools, aspect: float) -> Components:
        """The components of (K, ...) beliefs. Those of `things` are cut into parts."""
        return components(beliefs, self.necks * things, _CORE * self.beliefs, aspect)

    def specks(self, kinds: Ints, areas: Floats, beliefs: Floats) -> Bools:
        """Which of an image's regions are both small and doubtful. Either alone may be an object.

        Where a class has many regions, they are small only if they are so beside the others too.
        """
        usual = self.areas.copy()
        for k in np.flatnonzero(np.bincount(kinds[areas > 0]) >= _MANY):
            usual[k] = min(usual[k], usual_area(areas[kinds == k], 1))
        return (areas < _SMALL * usual[kinds]) & (beliefs < _DOUBTFUL * self.beliefs[kinds])


def learn_grain(
    beliefs: Sequence[Floats],
    outlines: Sequence[Ints | None],
    things: Bools,
    walled: bool,
    aspect: float,
) -> Grain:
    """The grain, from some images' held-out (K, ...) beliefs and any outlined objects in them.

    If the images are `walled`, their objects are cells between walls.
    """
    count, labels = len(things), [most_probable(own).ravel() for own in beliefs]
    sure = np.concatenate([own.max(0).ravel() for own in beliefs])
    kinds = np.concatenate(labels)
    usual = np.bincount(kinds, sure, count) / np.maximum(np.bincount(kinds, minlength=count), 1)
    grain = Grain(np.full(count, _CELLS if walled else _BLOBS), usual, np.zeros(count))
    outlined = [pair for pair in zip(beliefs, outlines, strict=True) if np.any(pair[1])]
    if outlined:
        grain = replace(grain, necks=_best_necks(grain, outlined, things, aspect))

    def sizes_and_classes(i: int) -> Floats:
        parts = grain.components(beliefs[i], things, aspect).parts.ravel()
        return np.array([sizes := np.bincount(parts), np.bincount(parts, labels[i]) / sizes])

    area, index = np.hstack([*in_threads(sizes_and_classes, range(len(beliefs)))]).round()
    return replace(grain, areas=np.array([usual_area(area[index == k]) for k in range(count)]))


def usual_area(areas: Array, power: float = 0.5) -> float:
    """The median, if each counts by a `power` of itself.

    With 0, specks would set it. With 1, one large clump may, so that is the more cautious.
    """
    areas = np.sort(areas)
    totals = (areas**power).cumsum()
    return float(areas[np.searchsorted(totals, totals[-1] / 2)]) if len(areas) else 0.0


def _best_necks(
    grain: Grain, outlined: Sequence[tuple[Floats, Ints | None]], things: Bools, aspect: float
) -> Floats:
    """Each class's neck whose parts match clearly more outlined objects than its present one's."""

    def matched(neck: float) -> Bools:
        """(objects, K): whether a part of that class matches each object."""
        trial = replace(grain, necks=np.full(len(things), neck))
        found = [
            _matches(trial.components(own, things, aspect).parts, most_probable(own), objects)
            for own, objects in outlined
            if objects is not None
        ]
        return np.concatenate(found)[:, None] == np.arange(len(things))

    tried = np.array([*in_threads(matched, _NECKS)], int)
    change = tried - tried[_NECKS.index(grain.necks[0])]
    lead = change.sum(1) - _CLEAR_GAIN * np.sqrt(np.abs(change).sum(1))
    return np.where(lead.max(0) > 0, np.take(_NECKS, lead.argmax(0)), grain.necks)


def _matches(parts: Ints, labels: Ints, objects: Ints) -> Ints:
    """For each object, the class of the part with an IoU over 0.5 with it, or -1."""
    inside = objects > 0
    number, count = np.unique(objects[inside], return_inverse=True)[1], np.int64(parts.max() + 1)
    pairs, first, shared = np.unique(number * count + parts[inside], True, return_counts=True)
    own, part = np.divmod(pairs, count)
    sizes = np.bincount(number)
    hit = 3 * shared > sizes[own] + np.bincount(parts.ravel())[part]
    found = np.full(len(sizes), -1)
    found[own[hit]] = labels[inside][first[hit]]
    return found
