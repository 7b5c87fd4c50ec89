"""One id for each object, however many tiles it crosses.

Neighbouring tiles both see the pixels near their seam. An object of one and an object of the other
are the same if they have the same class, and share most of the smaller one's pixels there.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.pixels import Box, relative
from jsl_napari.backend.tiles import Tile
from jsl_napari.files.lazy import overlap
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
    graph = sparse.coo_array((np.ones(same.sum()), (tails[same], heads[same])), (len(kind),) * 2)
    groups = connected_components(graph, directed=False)[1]
    ids = np.zeros(len(kind), np.int32)
    ids[kind >= 0] = np.unique(groups[kind >= 0], return_inverse=True)[1] + 1
    return np.split(ids, starts[1:-1])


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
