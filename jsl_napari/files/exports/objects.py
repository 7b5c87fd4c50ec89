"""The regions of a labelled plane, for the formats that outline them.

A region is held as runs of pixels down the columns. So the plane is read a box at a time, and a
region's memory grows with its outline, not its area.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.files.lazy import chunk_boxes
from jsl_napari.files.runs import Runs

_MAX_SIDE = 2048
"""A region with a longer box is outlined in several parts, which bounds the memory for tracing."""

Polygon = list[list[list[float]]]
"""An outline and then its holes, as closed rings of (x, y)."""


@dataclass(frozen=True, slots=True)
class MeasuredRegion:
    """One object within one plane; or, with `id` 0, the pixels of a class outside objects."""

    id: int
    class_id: int
    plane: tuple[int, ...]
    """Its indices along the stack's other axes, such as T and Z."""
    runs: Runs
    confidence: float | None
    """The mean probability of its class, if that is known."""

    @property
    def box(self) -> Box:
        return self.runs.box

    @property
    def area(self) -> int:
        return self.runs.area

    def mask(self) -> NDArray:
        """The region's pixels within its box."""
        return self.runs.mask(self.box)


def find_regions(
    labels: Pixels,
    instances: Pixels | None = None,
    confidence: Pixels | None = None,
    plane: tuple[int, ...] = (),
) -> Iterator[MeasuredRegion]:
    """The regions of one plane, by object id and then by class. Negative labels form none.

    `confidence` is each pixel's probability of its label, and a region's is the mean of that.
    """
    parts: defaultdict[tuple[int, int], list[tuple[NDArray, NDArray]]] = defaultdict(list)
    for box in chunk_boxes(labels.shape):
        classes = read(labels, box)
        objects = np.zeros_like(classes) if instances is None else read(instances, box)
        values = [] if confidence is None else [read(confidence, box)]
        for key, part in _parts(classes, objects, values, box):
            parts[key].append(part)
    for id_, class_id in sorted(parts):
        own = parts.pop((id_, class_id))
        runs = Runs.joined([runs for runs, _ in own])
        means = (np.sum([sums for _, sums in own], 0) / runs.area).tolist()
        yield MeasuredRegion(id_, class_id, plane, runs, means[0] if means else None)


def _parts(
    classes: NDArray, objects: NDArray, values: list[NDArray], box: Box
) -> Iterator[tuple[tuple[int, int], Any]]:
    """For each (object, class) in the image's `box`: its runs, and the sum of each of the `values`.

    The arrays hold that box alone.
    """
    height, begins_run = len(classes), np.ones(classes.shape, bool)
    begins_run[1:] = (classes[1:] != classes[:-1]) | (objects[1:] != objects[:-1])
    starts = np.flatnonzero(begins_run.T)
    column, row = np.divmod(starts, height)
    stop = row + np.diff(starts, append=classes.size)
    runs = np.stack([column + box[1].start, row + box[0].start, stop + box[0].start], 1)
    sums = np.empty((len(starts), len(values)))
    with np.errstate(invalid="ignore"):
        for total, channel in zip(sums.T, values, strict=True):
            total[:] = np.add.reduceat(channel.T.ravel(), starts, dtype=float)
        keys = np.stack([objects[row, column].clip(0), classes[row, column]], 1).astype(np.int64)
        order = np.lexsort(keys.T)
        keys, runs = keys[order], runs[order].astype(np.int32)
        firsts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(1)])
        totals = np.add.reduceat(sums[order], firsts)
    for (id_, class_id), *part in zip(
        keys[firsts].tolist(), np.split(runs, firsts[1:]), totals, strict=True
    ):
        if class_id >= 0:
            yield (id_, class_id), part


def polygons_of(region: MeasuredRegion) -> Iterator[list[Polygon]]:
    """The polygons of a region: all at once or, if it is very large, part by part."""
    parts = region.box.split((_MAX_SIDE, _MAX_SIDE))
    return filter(None, (_polygons(region.runs.mask(box), box) for box in parts))


def _polygons(mask: NDArray, box: Box) -> list[Polygon]:
    """A polygon for each piece of the `mask` of a box.

    They pass through the middle of each pixel's outer edges, so no two of them ever touch.
    """
    from contourpy import FillType, LineType, SerialContourGenerator, ZInterp

    x, y, z = np.zeros((3, mask.shape[0] + 2, mask.shape[1] + 2))
    x[:], z[1:-1, 1:-1] = np.arange(box[1].start - 0.5, box[1].stop + 1), mask
    y.T[:] = np.arange(box[0].start - 0.5, box[0].stop + 1)
    # `contour_generator` spends longer on its checks than this does on a small object.
    tracer: Any = SerialContourGenerator(
        x,
        y,
        z,
        None,  # type: ignore[arg-type]
        corner_mask=False,
        line_type=LineType.Separate,
        fill_type=FillType.OuterOffset,
        quad_as_tri=False,
        z_interp=ZInterp.Linear,
    )
    return [
        [_corners(points[a:b]) for a, b in itertools.pairwise(offsets.tolist())]
        for points, offsets in zip(*tracer.filled(0.5, 2), strict=True)
    ]


def _corners(ring: NDArray) -> list[list[float]]:
    """A closed ring without the points at which it runs straight on."""
    steps, kept = ring[1:] - ring[:-1], np.ones(len(ring), bool)
    kept[1:-1] = (steps[1:] != steps[:-1]).any(1)
    return ring[kept].tolist()
