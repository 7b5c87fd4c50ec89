"""One id and one box for each object, however many tiles it crosses.

Neighbouring tiles both see the pixels near their seam. An object of one and an object of the other
are the same if they have the same class, and share most of the smaller one's pixels there.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jsl_napari.backend.arrays import Array, Ints
from jsl_napari.backend.pixels import Box, overlap, relative
from jsl_napari.backend.tiles import Tile
from jsl_napari.project.batch.pieces import Piece

_BAND = 32


def object_ids(tiles: Sequence[Tile], pieces: Sequence[Piece]) -> list[Ints]:
    """For each tile, a table from its own object numbers to the plane's, which run from 1.

    Number 0 stays 0, and so does an object that lies in the tile's margin alone.
    """
    classes = [piece["classes"][...] for piece in pieces]
    starts = np.cumsum([0, *map(len, classes)])
    kind = np.concatenate(classes)
    links = [np.empty((2, 0), int)]
    for a, b, band in _seams(tiles):
        seen = [pieces[i]["instances"][relative(band, tiles[i].window)] for i in (a, b)]
        links.append(_matches(*seen) + starts[[a, b], None])
    tails, heads = np.hstack(links)
    same = (kind[tails] == kind[heads]) & (kind[tails] >= 0)
    groups = _groups(tails[same], heads[same], len(kind))
    ids = np.zeros(len(kind), np.int32)
    ids[kind >= 0] = np.unique(groups[kind >= 0], return_inverse=True)[1] + 1
    return np.split(ids, starts[1:-1])


def joined_boxes(tiles: Sequence[Tile], pieces: Sequence[Piece]) -> Array:
    """(n, 6) class id, score and box of each detection, whole even if no tile saw all of it.

    It counts if one of the tiles that saw it has its centre in the core.
    """
    seen = [piece["detections"][...] for piece in pieces]
    starts, rows = np.cumsum([0, *map(len, seen)]), np.vstack(seen)
    links = [np.empty((2, 0), int)]
    for a, b, _ in _seams(tiles):
        shared = overlap(tiles[a].window, tiles[b].window)
        links.append(_matching_boxes(seen[a], seen[b], shared) + starts[[a, b], None])
    tails, heads = np.hstack(links)
    groups = _groups(tails, heads, len(rows))
    low, high = np.full_like(rows, np.inf), np.zeros_like(rows)
    np.minimum.at(low, groups, rows)
    np.maximum.at(high, groups, rows)
    high[:, 2:4] = low[:, 2:4]
    owned = [_centred(own, tile.core) for own, tile in zip(seen, tiles, strict=True)]
    return high[np.unique(groups[np.concatenate(owned)])]


def _groups(tails: Ints, heads: Ints, count: int) -> Ints:
    graph = sparse.coo_array((np.ones(len(tails)), (tails, heads)), (count, count))
    return connected_components(graph, directed=False)[1]


def _corners(box: Box) -> Ints:
    return np.array([(side.start, side.stop) for side in box]).T


def _centred(rows: Array, core: Box) -> Array:
    centres, (first, end) = (rows[:, 2:4] + rows[:, 4:] - 1) // 2, _corners(core)
    return ((first <= centres) & (centres < end)).all(1)


def _matching_boxes(first: Array, second: Array, shared: Box) -> Ints:
    """(2, n) pairs of rows of one class, whose boxes fit each other best within `shared`."""
    one, other = (rows[:, 2:].reshape(-1, 2, 2).clip(*_corners(shared)) for rows in (first, second))
    areas = [(own[:, 1] - own[:, 0]).prod(1) for own in (one, other)]
    a, b = map(np.flatnonzero, areas)
    one, other = one[a, None], other[None, b]
    sides = np.minimum(one, other)[..., 1, :] - np.maximum(one, other)[..., 0, :]
    both = sides.clip(0).prod(2) * (first[a, :1] == second[b, 0])
    fit = both / (areas[0][a, None] + areas[1][b] - both)
    best = np.maximum(fit.max(0, initial=0), fit.max(1, initial=0, keepdims=True))
    i, j = np.nonzero((fit > 0) & (fit == best))
    return np.array([a[i], b[j]])


def _seams(tiles: Sequence[Tile]) -> Iterator[tuple[int, int, Box]]:
    """Each pair of neighbours, and the band along their seam that both have seen."""
    at = {(tile.core[0].start, tile.core[1].start): i for i, tile in enumerate(tiles)}
    for a, tile in enumerate(tiles):
        rows, columns = tile.core
        below, right = (slice(side.stop - _BAND, side.stop + _BAND) for side in tile.core)
        for corner, band in (
            ((rows.stop, columns.start), (below, columns)),
            ((rows.start, columns.stop), (rows, right)),
        ):
            if (b := at.get(corner)) is not None:
                yield a, b, overlap(band, overlap(tile.window, tiles[b].window))


def _matches(first: Ints, second: Ints) -> Ints:
    """(2, n) pairs of object numbers, one from each map, that mostly cover one another."""
    first, second = first.ravel().astype(np.int64), second.ravel().astype(np.int64)
    codes, shared = np.unique(
        (first << 32 | second)[(first > 0) & (second > 0)], return_counts=True
    )
    a, b = np.divmod(codes, 2**32)
    smaller = np.minimum(np.bincount(first)[a], np.bincount(second)[b])
    return np.array([a, b])[:, 2 * shared > smaller]
