"""Maps of an image, such as its labels, as lazy stacks with that image's axes and scale."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.files.lazy import Mapped, chunk_boxes
from jsl_napari.files.stack import Stack


def stacked(parts: Sequence[Pixels], like: Stack) -> Stack:
    """Maps as a stack with the axes and the scale of `like`.

    They are an (H, W) array for each of its planes, or a (Z, H, W) array for each of its volumes,
    in order.
    """
    return Stack(
        _PartList(parts, like), f"{like.plane_axes}YX", like.scale, placement=like.placement
    )


def mapped(function: Callable[[NDArray], NDArray], labels: Stack) -> Stack:
    """`function` of the labels, as a lazy stack. It must work pixel by pixel."""
    return stacked([Mapped(function, labels.plane(i)) for i in labels.indices()], labels)


def chunks_of(labels: Stack) -> Iterator[NDArray]:
    """Read all the labels, one (h, w) chunk of one plane at a time."""
    for plane in map(labels.plane, labels.indices()):
        for box in chunk_boxes(plane.shape):
            yield read(plane, box)


def looked_up(ids: NDArray, table: Mapping[int, int]) -> NDArray:
    """`table[id]` for each of the `ids`, as int32; -1 where the table has none.

    Labels are mostly long runs of one value, so each run is looked up once.
    """
    flat, (old, new) = ids.ravel(), np.array(sorted(table.items()), np.int64).reshape(-1, 2).T
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    at = np.searchsorted(old, flat[starts])
    found = np.r_[old, 0][at] == flat[starts]
    values = np.where(found, np.r_[new, UNKNOWN][at], UNKNOWN).astype(np.int32)
    return values.repeat(np.diff(starts, append=flat.size)).reshape(ids.shape)


class _PartList:
    """Lazy planes or volumes as one array. It takes a slice for each axis."""

    def __init__(self, parts: Sequence[Pixels], like: Stack) -> None:
        self._parts, self.dtype = parts, parts[0].dtype
        self.shape = (*like.planes, *parts[0].shape[-2:])
        self._depth = like.plane_axes.index("Z") if len(parts[0].shape) == 3 else None

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        outer, counts, box = list(key[:-2]), list(self.shape[:-2]), key[-2:]
        if self._depth is not None:
            box = outer.pop(self._depth), *box
            del counts[self._depth]
        numbers = [
            np.ravel_multi_index((0, *index), (1, *counts))
            for index in product(*(range(span.start, span.stop) for span in outer))
        ]
        parts = [read(self._parts[int(number)], Box(box)) for number in numbers]
        values = np.stack(parts) if len(parts) > 1 else parts[0]
        values = values.reshape(Box([*outer, *box]).shape)
        return values if self._depth is None else np.moveaxis(values, -3, self._depth)
