"""What the layers Segment bag, Consistency graph, Tilings and Labelings hold.

A segment or a tiling is a value for each superpixel. So a stack of thousands of them is one map and
a table for each, and only the slice in view is ever made.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.inspection.subject import Subject

MOST_SAVED = 2**28
"""The most values of a stack that are saved as they are shown. napari's writer holds them all."""
_LEVELS = 2**20
"""The strengths of outlines are resized as whole numbers up to this."""


@dataclass(frozen=True, eq=False)
class LookupStack:
    """An array of `count` maps, of which map i is `table(i)[cells]`. It is sliced like NumPy's."""

    cells: NDArray
    count: int
    table: Callable[[int], NDArray]
    dtype: np.dtype

    @classmethod
    def empty(cls, count: int, axes: int, value: int) -> "LookupStack":
        """So many tiny maps of one value."""
        table = np.array([value], np.int16)
        return cls(np.zeros((2,) * axes, int), max(count, 1), lambda _: table, table.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, *self.cells.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.count

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> NDArray:
        first, *rest = key if isinstance(key, tuple) and key else (np.s_[:] if key == () else key,)
        cells, chosen = self.cells[*rest] if rest else self.cells, range(self.count)[first]
        if isinstance(chosen, int):
            return self.table(chosen).astype(self.dtype).take(cells)
        maps = np.empty((len(chosen), *cells.shape), self.dtype)
        for place, index in enumerate(chosen):
            maps[place] = self.table(index).astype(self.dtype).take(cells)
        return maps

    def with_axes(self, axes: Sequence[int]) -> "LookupStack":
        """The same maps, with further axes of length 1 at these places among their own."""
        return replace(self, cells=np.expand_dims(self.cells, tuple(axes)))


def _whole_numbers(highest: int) -> np.dtype:
    """16 bits, if they serve: napari draws those without compiling anything."""
    return np.dtype(np.int16 if highest < np.iinfo(np.int16).max else np.int64)


def _stack(subject: Subject, count: int, values: Callable[[int], NDArray]) -> LookupStack:
    """Maps of segment numbers, given their `values` for each superpixel."""
    kinds, dtype = 2 * len(subject.legend.ids), _whole_numbers(len(subject.result.bag))
    return LookupStack(subject.cells, count, lambda i: values(i).repeat(kinds), dtype)


def bag_stack(subject: Subject) -> LookupStack:
    """Map i has i + 1 on segment i, and else 0."""
    bag = subject.result.bag
    return _stack(subject, len(bag), lambda i: bag.members(i) * (i + 1))


def packed_bag(subject: Subject) -> LookupStack:
    """All the segments in few maps, each in the first in which it overlaps no other."""
    bag, sheets = subject.result.bag, list[NDArray]()
    for index, own in enumerate(np.split(bag.table.indices, bag.table.indptr[1:-1])):
        if (sheet := next((s for s in sheets if not s[own].any()), None)) is None:
            sheets.append(sheet := np.zeros(bag.table.shape[1], np.int32))
        sheet[own] = index + 1
    return _stack(subject, len(sheets), sheets.__getitem__)


def tiling_stack(subject: Subject, keys: Sequence[int]) -> LookupStack:
    """The `segment_map` of each of those tilings."""

    def segments(index: int) -> NDArray:
        tiling = subject.tiling(keys[index])
        return tiling.by_superpixel(tiling.segments + 1)

    return _stack(subject, len(keys), segments)


def labeling_stack(subject: Subject, keys: Sequence[int]) -> LookupStack:
    """The `labels` of each of those tilings."""
    ids = np.array(subject.legend.ids)

    def labels(index: int) -> NDArray:
        tiling = subject.tiling(keys[index])
        own = tiling.by_superpixel(tiling.indices + 1)[:, None, None] - 1
        free = np.array([True, False])[:, None]  # As in `Subject.cells`.
        return ids[np.where(free & (own >= 0), own, np.arange(len(ids)))].ravel()

    return LookupStack(subject.cells, len(keys), labels, _whole_numbers(ids.max()))


def segment_features(subject: Subject) -> dict[str, NDArray]:
    """A row for each segment of the bag. `index` is its value in a layer."""
    bag, best = subject.result.bag, subject.result.bag.class_scores.argmax(1)
    return {
        "index": np.arange(len(bag)) + 1,
        "segment": np.arange(len(bag)),
        "score": bag.scores,
        "probability": bag.marginals.sum(1).clip(max=1),
        "best class": np.array(subject.legend.titles)[best],
        "class score": bag.class_scores.max(1),
        "area": bag.areas,
        "source": np.array(bag.sources, str),
    }


def tiling_features(subject: Subject, key: int) -> dict[str, Any]:
    """A row for each segment of a tiling, with its class there, and the tiling's own scores."""
    tiling = subject.tiling(key)
    own = {name: values[tiling.segments] for name, values in segment_features(subject).items()}
    del own["best class"], own["class score"]
    labels = np.array(subject.legend.titles)[tiling.indices]
    return own | {"label": labels} | _scores(subject, key, tiling, len(labels))


def labeling_features(subject: Subject, key: int) -> dict[str, Any]:
    """A row for each class, with the number of its segments in a tiling, and that one's scores."""
    tiling, legend = subject.tiling(key), subject.legend
    counts = np.bincount(tiling.indices, minlength=len(legend.ids))
    own = {"index": legend.ids, "class": legend.titles, "segments": counts}
    return own | _scores(subject, key, tiling, len(counts))


def _scores(subject: Subject, key: int, tiling: Tiling, rows: int) -> dict[str, Any]:
    values = subject.tiling_name(key), tiling.score, subject.probability_of(key)
    names = "tiling", "tiling score", "tiling probability"
    return {name: [value] * rows for name, value in zip(names, values, strict=True)}


def overlapped(subject: Subject) -> list[str]:
    """For each segment, those that it overlaps. It has an edge to every other one."""
    table = subject.result.bag.table
    shared = (table @ table.T).sorted_indices()
    rows = enumerate(np.split(shared.indices, shared.indptr[1:-1]))
    return [" ".join(map(str, others[others != index].tolist())) for index, others in rows]


def outline_strengths(subject: Subject, axes: Sequence[int]) -> NDArray:
    """The bag as a whole: the summed scores of the segments whose outline runs by each pixel.

    They go from 0 to 1, which is the strongest. Only borders across the `axes` count.
    """
    bag, image = subject.result.bag, subject.tilings[0].image
    graph, holders = image.interpretation.pool.graph, bag.table.T.tocsr()
    strength = abs(holders[graph.tails] - holders[graph.heads]) @ (bag.scores + 0.01)
    arcs = sparse.csr_array((strength, (graph.tails, graph.heads)), (len(graph),) * 2)
    strengths = np.zeros(image.superpixels.shape, np.float32)
    for axis in axes:
        ids, view = (np.moveaxis(own, axis, 0) for own in (image.superpixels, strengths))
        if (border := ids[:-1] != ids[1:]).any():
            along = arcs[ids[:-1][border], ids[1:][border]]
            view[1:][border] = np.maximum(view[1:][border], along)
    levels = (strengths * (_LEVELS / (strengths.max() or 1))).astype(np.int32)
    return np.divide(image.canvas.ids(levels), _LEVELS, dtype=np.float32)
