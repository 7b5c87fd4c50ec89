"""Joining the objects and the boxes of chunks, so that each has one id however many it crosses.

Neighbouring chunks both see the pixels near their seam. An object of one and an object of the other
are the same if they have the same class, and share over half of the smaller one's pixels there.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import overlaps
from jsl_napari.backend.results.measures import classes_of
from jsl_napari.batch.marks import groups_of
from jsl_napari.batch.pieces import Piece

_SEAM_BAND = 32
"""Objects are compared within this many pixels of a seam. It is a third of a picture's margin. Of a
narrower margin the band takes half, so that both chunks always see well past it."""


def object_ids(chunks: Sequence[Chunk], pieces: Sequence[Piece]) -> list[Ints]:
    """For each chunk, a table from its own object numbers to the frame's, which run from 1.

    Number 0 stays 0, and so does an object that lies in the chunk's margin alone. A lone chunk's
    objects keep their numbers.
    """
    classes = [piece["classes"][...] for piece in pieces]
    starts = np.cumsum([0, *map(len, classes)])
    kind = np.concatenate(classes)
    links = [np.empty((2, 0), int)]
    for a, b, band in _seams(chunks):
        seen = [pieces[i]["instances"][band.relative_to(chunks[i].window)] for i in (a, b)]
        links.append(_matches(*seen) + starts[[a, b], None])
    tails, heads = np.hstack(links)
    same = (kind[tails] == kind[heads]) & (kind[tails] >= 0)
    groups = groups_of(tails[same], heads[same], len(kind))
    ids = np.zeros(len(kind), np.int32)
    own = np.flatnonzero(kind >= 0)
    ids[own] = own if len(chunks) == 1 else np.unique(groups[own], return_inverse=True)[1] + 1
    return np.split(ids, starts[1:-1])


def summed_measures(tables: Sequence[Ints], pieces: Sequence[Piece]) -> Array:
    """The `measures` of whole objects, by the ids that `object_ids` has given them."""
    ids, rows = np.concatenate(tables), np.vstack([piece["measures"][...] for piece in pieces])
    sums = np.zeros((ids.max() + 1, rows.shape[1]))
    np.add.at(sums, ids, rows)
    return sums


def joined_classes(tables: Sequence[Ints], pieces: Sequence[Piece]) -> Ints:
    """The class id of each whole object, or -1, by the ids that `object_ids` has given them."""
    return classes_of(np.concatenate(tables), np.concatenate([p["classes"][...] for p in pieces]))


def joined_boxes(chunks: Sequence[Chunk], pieces: Sequence[Piece]) -> Array:
    """The class id, score and box of each detection, whole even if no chunk saw all of it.

    It counts if one of the chunks that saw it has its centre in the core.
    """
    seen = [piece["detections"][...] for piece in pieces]
    starts, rows = np.cumsum([0, *map(len, seen)]), np.vstack(seen)
    links = [np.empty((2, 0), int)]
    for a, b, _ in _seams(chunks):
        shared = chunks[a].window.overlap(chunks[b].window)
        links.append(_matching_boxes(seen[a], seen[b], shared) + starts[[a, b], None])
    tails, heads = np.hstack(links)
    groups = groups_of(tails, heads, len(rows))
    low, high = np.full_like(rows, np.inf), np.zeros_like(rows)
    np.minimum.at(low, groups, rows)
    np.maximum.at(high, groups, rows)
    first = slice(2, 2 + len(chunks[0].core))
    high[:, first] = low[:, first]
    owned = [_centred(own, chunk.core) for own, chunk in zip(seen, chunks, strict=True)]
    return high[np.unique(groups[np.concatenate(owned)])]


def _boxes(rows: Array) -> Array:
    """(n, 2, axes) the start and the stop of each detection's box."""
    return rows[:, 2:].reshape(len(rows), 2, rows.shape[1] // 2 - 1)


def _corners(box: Box) -> Ints:
    return np.array([box.start, box.stop])


def _centred(rows: Array, core: Box) -> Array:
    """(n,) whether the centre of each detection's box lies in `core`."""
    centres, (first, end) = (_boxes(rows).sum(1) - 1) // 2, _corners(core)
    return ((first <= centres) & (centres < end)).all(1)


def _matching_boxes(first: Array, second: Array, shared: Box) -> Ints:
    """(2, n) pairs of rows of one class, whose boxes have the best IoU within `shared`."""
    one, other = (_boxes(rows).clip(*_corners(shared)) for rows in (first, second))
    areas = [(own[:, 1] - own[:, 0]).prod(1) for own in (one, other)]
    a, b = map(np.flatnonzero, areas)
    one, other = one[a, None], other[None, b]
    sides = np.minimum(one, other)[..., 1, :] - np.maximum(one, other)[..., 0, :]
    both = sides.clip(0).prod(2) * (first[a, :1] == second[b, 0])
    fit = both / (areas[0][a, None] + areas[1][b] - both)
    best = np.maximum(fit.max(0, initial=0), fit.max(1, initial=0, keepdims=True))
    i, j = np.nonzero((fit > 0) & (fit == best))
    return np.array([a[i], b[j]])


def _seams(chunks: Sequence[Chunk]) -> Iterator[tuple[int, int, Box]]:
    """Each pair of neighbours, and the band along their seam that both have seen."""
    at = {chunk.core.start: i for i, chunk in enumerate(chunks)}
    for a, (core, window) in enumerate((chunk.core, chunk.window) for chunk in chunks):
        for axis, seam in enumerate(core.stop):
            if (b := at.get((*core.start[:axis], seam, *core.start[axis + 1 :]))) is not None:
                shared = window.overlap(chunks[b].window)
                reach = min(_SEAM_BAND, -((shared[axis].start - seam) // 2))
                band = Box((*core[:axis], slice(seam - reach, seam + reach), *core[axis + 1 :]))
                yield a, b, band.overlap(shared)


def _matches(first: Ints, second: Ints) -> Ints:
    """(2, n) pairs of object numbers, one from each map, that share over half the smaller one."""
    pairs, shared = overlaps(first, second)
    areas = (np.bincount(ids.ravel())[own] for ids, own in zip((first, second), pairs, strict=True))
    return pairs[:, 2 * shared > np.minimum(*areas)]
