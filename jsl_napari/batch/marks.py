"""Corrections, edits and object ids in the frames that are labelled, however they were given.

What was said of planes is stacked for a volume, and what was said of a volume is cut for a plane.
A plane's index is one longer than a volume's, so one mapping holds both.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jsl_napari.backend.core.arrays import Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import UNKNOWN, overlaps, values_in
from jsl_napari.backend.core.pixels import Pixels, PlaneOf, read
from jsl_napari.backend.corrections.edits import Edit, Region, within
from jsl_napari.files.frames import Frames, Index
from jsl_napari.files.lazy import Lazy, Mapped, chunk_boxes
from jsl_napari.files.map_stacks import looked_up


def corrections_in(frames: Frames, said: Mapping[Index, Pixels], index: Index) -> Pixels | None:
    """The class ids that are `said` of one frame, with -1 where free; None if none is."""
    stack, own = frames.stack, said.get(index)
    if own is not None or not stack.has_depth:
        return own
    if frames.volumes:
        planes = [said.get(stack.plane_index(index, z)) for z in range(frames.shape[0])]
        return _Layered(planes, frames.shape) if any(p is not None for p in planes) else None
    outer, z = stack.volume_index(index)
    return PlaneOf(said[outer], z) if outer in said else None


def edits_in(frames: Frames, said: Mapping[Index, Sequence[Edit]], index: Index) -> list[Edit]:
    """The edits that are `said` of one frame. Those of planes come last, and so override.

    In a volume, a plane's pin is an object of one plane's thickness.
    """
    stack, own = frames.stack, [*said.get(index, ())]
    if not stack.has_depth:
        return own
    if frames.volumes:
        for z in range(depth := frames.shape[0]):
            for edit in said.get(stack.plane_index(index, z), ()):
                flat = edit.region
                shape = flat.image_shape and (depth, *flat.image_shape)
                own.append(edit.on(Region((z, *flat.start), flat.mask[None], shape)))
        return own
    outer, z = stack.volume_index(index)
    cut = within(said.get(outer, ()), Box.at((z, 0, 0), (1, *stack.shape)), stack.volume_shape)
    return [e.on(Region(e.region.start[1:], e.region.mask[0])) for e in cut] + own


def linked(ids: Pixels) -> Pixels:
    """The object ids of a frame, with one id for each object even if it is a volume.

    Its planes were numbered on their own if each counts from 1 without a gap, or if no id is in two
    of them, as with outlines. Then two objects in neighbouring planes are one if each shares more
    pixels with the other than with any third.
    """
    if len(ids.shape) == 2:
        return ids
    planes = [PlaneOf(ids, z) for z in range(ids.shape[0])]
    boxes, tables, seen = chunk_boxes(ids.shape[1:]), list[dict[int, int]](), set[int]()
    count, counted, apart = 0, True, True
    for plane in planes:
        own = sorted({id_ for box in boxes for id_ in values_in(plane[box]) if id_ > 0})
        counted &= len(own) == max(own, default=0)
        apart &= seen.isdisjoint(own)
        if not (counted or apart):
            return ids
        tables.append({id_: count + i for i, id_ in enumerate(own)})
        count, seen = count + len(own), seen | {*own}
    if len(seen) < 2:
        return ids
    links = [(0, 0)]
    for (upper, above), (lower, below) in pairwise(zip(planes, tables, strict=True)):
        for box in boxes if above and below else ():
            pairs, shared = overlaps(upper[box], lower[box])
            pairs = pairs[:, np.argsort(-shared, kind="stable")]
            upwards, downwards = (np.unique(side, return_index=True)[1] for side in pairs)
            best = np.intersect1d(upwards, downwards)
            links += [(above[a], below[b]) for a, b in pairs.T[best].tolist()]
    tails, heads = np.transpose(links)
    objects = (groups_of(tails, heads, count) + 1).tolist()
    new = ({0: 0} | {id_: objects[node] for id_, node in own.items()} for own in tables)
    lookups = (partial(looked_up, table=table) for table in new)
    return _Layered([*map(Mapped, lookups, planes)], ids.shape)


def groups_of(tails: Ints, heads: Ints, count: int) -> Ints:
    """The connected component of each of `count` nodes, given the links between them."""
    graph = sparse.coo_array((np.ones(len(tails)), (tails, heads)), (count, count))
    return connected_components(graph, directed=False)[1]


class _Layered(Lazy):
    """(Z, H, W) ids, from an (H, W) map for each plane. One that has none is all -1."""

    spatial = 3

    def __init__(self, planes: Sequence[Pixels | None], shape: tuple[int, ...]) -> None:
        self._planes, self.shape = planes, shape
        self.dtype = np.result_type(np.int8, *{own.dtype for own in planes if own is not None})

    def read(self, box: Box) -> Ints:
        ids = np.full(box.shape, UNKNOWN, self.dtype)
        for out, plane in zip(ids, self._planes[box[0]], strict=True):
            if plane is not None:
                out[:] = read(plane, Box(box[1:]))
        return ids
