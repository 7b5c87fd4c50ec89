"""Which parts of the annotated images training looks at, within its memory budget."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.examples import Example
from jsl_napari.backend.features.scaling import Scaling, Zoom, zoomed
from jsl_napari.backend.learning.annotations import CELL, Annotation
from jsl_napari.backend.maps import UNKNOWN, class_indices, resize_ids, resize_strokes
from jsl_napari.backend.pixels import MARGIN, ONE_PIECE, Box, grown, relative, size_of, whole

TABLE_BYTES = 5 * 2**29
"""What the tables of features, labels and segments may take, however much is labelled."""
_BLOCK, _TIGHT_BLOCK = 16, 4
"""The sides of the blocks that fields are cut into, in cells."""


@dataclass(frozen=True)
class Piece:
    """A `core` whose labels are learned from, the `window` around it, and its pixels by id."""

    annotation: Annotation
    core: Box
    window: Box
    counts: dict[int, int]
    zoom: Zoom

    @property
    def shape(self) -> tuple[int, int]:
        """The window's size at the working scale."""
        return zoomed(size_of(self.window), self.zoom)

    def example(self, index_of: dict[int, int]) -> Example:
        """Read the labels, as class indices at the working scale."""
        shape = self.shape
        ids, pins = self.annotation.ids(self.window)
        labels, inner = np.full(ids.shape, UNKNOWN, np.int8), relative(self.core, self.window)
        labels[inner] = class_indices(ids[inner], index_of)
        outlines = self.annotation.objects(self.window), pins
        objects, pins = (None if own is None else resize_ids(own, shape) for own in outlines)
        source = self.annotation.index, self.annotation.image, self.window
        return Example(*source, resize_strokes(labels, shape), objects, pins)


def _entire(annotation: Annotation, zoom: Zoom) -> list[Piece]:
    box = whole(annotation.image.shape)
    counts = {id_: int(tally.cells[:, 2].sum()) for id_, tally in annotation.tallies.items()}
    return [Piece(annotation, box, box, counts, zoom)]


def _cut(annotation: Annotation, zoom: Zoom, block: int) -> list[Piece]:
    """A piece around the labelled cells of each block that has any."""
    block, margin = math.ceil(block / max(*zoom, 1)), math.ceil(MARGIN / min(zoom))
    cells, counts = defaultdict(list), defaultdict[tuple[int, int], dict[int, int]](dict)
    for id_, tally in annotation.tallies.items():
        for row, column, count in tally.cells.tolist():
            home = row // block, column // block
            cells[home].append((row, column))
            counts[home][id_] = counts[home].get(id_, 0) + count
    pieces, shape = [], annotation.image.shape
    for home in sorted(cells):
        rows, columns = (
            slice(min(side) * CELL, (max(side) + 1) * CELL)
            for side in zip(*cells[home], strict=True)
        )
        core = grown((rows, columns), 0, shape)
        pieces.append(Piece(annotation, core, grown(core, margin, shape), counts[home], zoom))
    return pieces


def _taking_turns(pieces: Sequence[Piece], costs: Floats, budget: float, seed: int) -> list[Piece]:
    """Classes take turns to draw a piece that holds them, the rarest first, while they fit."""
    holders = defaultdict(list)
    for i in np.random.default_rng(seed).permutation(len(pieces)).tolist():
        for id_ in pieces[i].counts:
            holders[id_].append(i)
    waiting, taken, turns = sorted(holders.values(), key=len), set[int](), 0
    while waiting := [own for own in waiting if own]:
        for own in waiting:
            if (i := own.pop()) not in taken and (costs[i] <= budget or not turns):
                taken.add(i)
                budget -= costs[i]
        turns += 1
    return [pieces[i] for i in sorted(taken)]


def choose(
    annotations: Sequence[Annotation],
    scaling: Scaling,
    rate: float,
    seed: int,
) -> list[Piece]:
    """Whole images where they fit; else the labelled parts of fields; else a fair sample.

    `rate` is the bytes that a pixel takes at the working scale.
    """
    pieces, zooms = [], [(own, scaling.zoom(own.image)) for own in annotations]
    for own, zoom in zooms:
        small = scaling.scene or own.area * max(math.prod(zoom), 1) <= ONE_PIECE
        pieces += _entire(own, zoom) if small else _cut(own, zoom, _BLOCK)

    def costs(some: Sequence[Piece]) -> Floats:
        return np.array([rate * math.prod(piece.shape) for piece in some])

    if not scaling.scene and costs(pieces).sum() > TABLE_BYTES:
        tight = [piece for own, zoom in zooms for piece in _cut(own, zoom, _TIGHT_BLOCK)]
        pieces = min(pieces, tight, key=lambda some: costs(some).sum())
    if costs(pieces).sum() <= TABLE_BYTES:
        return pieces
    return _taking_turns(pieces, costs(pieces), TABLE_BYTES, seed)
