"""The objects of a labelled plane, and the size, place and shape of each.

An object is held as runs of pixels down the columns. So the plane is read a box at a time, and an
object's memory grows with its outline, not its area.

scikit-image's `regionprops` gives the same measures, but needs the whole plane, and has no
perimeter for pixels that are not square. It also takes 4 times as long on thousands of nuclei, and
over 20 times the memory on one large object (`python -m benchmarks.libraries --only measures`).
"""

import math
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

LENGTHS = ("y", "x", "perimeter", "major_axis", "minor_axis")
"""The measures that are lengths, in the order of the table's columns."""


@dataclass(frozen=True, slots=True)
class MeasuredRegion:
    """One object; or, with `id` 0, the pixels of a class that belong to no object."""

    id: int
    class_id: int
    plane: tuple[int, ...]
    """Its indices along the stack's other axes, such as T and Z."""
    runs: Runs
    confidence: float | None
    """The mean probability of its class, if that is known."""
    means: tuple[float, ...]
    """The mean of each channel of the image."""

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
    image: Pixels | None = None,
    confidence: Pixels | None = None,
    plane: tuple[int, ...] = (),
) -> Iterator[MeasuredRegion]:
    """The regions of one plane, by object id and then by class. Negative labels form none.

    `confidence` is each pixel's probability of its label, and a region's is the mean of that.
    """
    parts: defaultdict[tuple[int, int], list[tuple[NDArray, NDArray]]] = defaultdict(list)
    measured = [pixels for pixels in (confidence, image) if pixels is not None]
    for box in chunk_boxes(labels.shape):
        classes = read(labels, box)
        objects = np.zeros_like(classes) if instances is None else read(instances, box)
        values = [c for p in measured for c in np.moveaxis(np.atleast_3d(read(p, box)), 2, 0)]
        for key, part in _parts(classes, objects, values, box):
            parts[key].append(part)
    for id_, class_id in sorted(parts):
        own = parts.pop((id_, class_id))
        runs = Runs.joined([runs for runs, _ in own])
        means = (np.sum([sums for _, sums in own], 0) / runs.area).tolist()
        mean_confidence = None if confidence is None else means.pop(0)
        yield MeasuredRegion(id_, class_id, plane, runs, mean_confidence, tuple(means))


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


def measure(runs: Runs, pixel: tuple[float, float]) -> dict[str, float]:
    """Area and `LENGTHS` in the unit of `pixel`; and eccentricity and circularity, from 0 to 1.

    The centre of the first pixel is at (0, 0). The axes are those of the ellipse with the same
    second moments: 4 sqrt(eigenvalue) of the covariance of the pixels' positions. A run of n pixels
    has a variance of (n^2 - 1) / 12 about its own centre.
    """
    (height, width), (x, start, stop) = pixel, runs.table.T.astype(float)
    length, y = stop - start, (start + stop - 1) / 2
    count = float(length.sum())
    row, column = float(length @ y) / count, float(length @ x) / count
    y, x = y - row, x - column
    yy = float(length @ (y * y + (length * length - 1) / 12)) / count * height**2
    xx = float(length @ (x * x)) / count * width**2
    xy = float(length @ (x * y)) / count * height * width
    middle, half = (yy + xx) / 2, math.hypot((yy - xx) / 2, xy)
    major, minor = (4 * math.sqrt(max(middle + sign * half, 0)) for sign in (1, -1))
    area, perimeter = count * height * width, _perimeter(runs, pixel)
    return {
        "area": area,
        **dict(zip(LENGTHS, (row * height, column * width, perimeter, major, minor), strict=True)),
        "eccentricity": math.sqrt(1 - (minor / major) ** 2) if major else 0.0,
        "circularity": min(4 * math.pi * area / perimeter**2, 1.0),
    }


def _perimeter(runs: Runs, pixel: tuple[float, float]) -> float:
    """The perimeter by Crofton's formula, from lines in four directions.

        perimeter = sum over directions of (angle) x (distance between lines) x (entries)

    A line enters the region at each pixel whose neighbour in that direction is outside. So the
    entries are the area less the overlap of the region with itself, shifted by one step.
    """
    (height, width), stride = pixel, runs.box[0].stop + 2
    # With the columns laid end to end, `covered` counts the region's pixels before each run's ends.
    edges = runs.edges(stride)
    covered = np.repeat(np.cumsum(edges[:, 1] - edges[:, 0]), 2)
    covered[::2] -= edges[:, 1] - edges[:, 0]
    steps = np.array([1, stride, stride + 1, stride - 1])
    shifted = np.interp(edges.ravel() + steps[:, None], edges.ravel(), covered)
    down, across, *diagonals = (covered[-1] - (shifted[:, 1::2] - shifted[:, ::2]).sum(1)).tolist()
    angle = math.atan2(height, width)  # Each direction stands for the angles nearest to it.
    return (
        (math.pi / 2 - angle) * width * down
        + angle * height * across
        + math.pi / 4 * height * width / math.hypot(height, width) * sum(diagonals)
    )
