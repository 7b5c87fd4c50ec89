"""The size, place, shape, brightness and contents of each object of a plane or a volume.

Every measure follows from sums over an object's pixels. So the maps are read a box at a time, and
the memory grows with the number of objects alone.

scikit-image's `regionprops` gives most of the same measures, but needs the whole image, has no
surface, and has no perimeter for pixels that are not square. It is also slower
(`python -m benchmarks.libraries --only measures`).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import SphericalVoronoi

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.object_columns import SHAPES, numbered
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Crop, Pixels, extent, read
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.results.nesting import Nesting, RegionGraph

Columns = dict[str, NDArray]
"""A table: for each column's name, an array with a value for each row."""

_PLANES = 4
"""A volume is read so many planes at a time. More take memory, and fewer read more twice."""
_CHANNELS = 4
"""With more channels than this, the boxes that are read are smaller."""
_COUNT, _ORIGIN, _START, _STOP, _FIRST, _SECOND, _ENTRIES = 0, 1, 4, 7, 10, 13, 22
"""Where an object's row of sums has its number of pixels, the first pixel that was met, its box,
the first and second moments about that pixel, and the entries in each direction."""
_SEEN, _BASE, _SUM, _SQUARES, _MAX = range(5)
"""The same for a channel: its number of values, the first one, their sum, the sum of their squares
about the first, and the highest."""


@dataclass(frozen=True, eq=False)
class MeasuredImage:
    """The image under a map of objects, with every channel of its file."""

    pixels: Pixels
    channels: Sequence[tuple[int, str]]
    """In the order of the table's columns: each one's place in `pixels`, and its name."""
    pixel: tuple[float, ...]
    """A pixel's size along each axis, in the `unit`."""
    unit: str = "px"
    microns: float | None = None
    """A pixel's width in µm, if it is known."""
    start: tuple[int, ...] = (0,)
    """Where `pixels` begin in the whole image."""

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        """Bare pixels, without names or a size."""
        axes = len(extent(pixels))
        return cls(pixels, [(c, "") for c in range(math.prod(pixels.shape[axes:]))], (1.0,) * axes)

    def within(self, window: Box) -> Self:
        """The part under a chunk's window."""
        return replace(self, pixels=Crop(self.pixels, window), start=window.start)


@dataclass(frozen=True, eq=False)
class Measures:
    """All that is measured of the objects in an `image`, whichever of them are counted."""

    image: MeasuredImage
    class_ids: Sequence[int]
    own: Columns
    """The columns of each object by itself, from its id to its brightness."""
    nesting: Nesting

    @property
    def ids(self) -> NDArray:
        """The objects, in the order of the rows."""
        return self.own["id"]

    def columns(self, counted: NDArray, names: Mapping[int, str] | None = None) -> Columns:
        """A row for every object, given whether each is `counted`, and the `names` of the classes.

        Only objects that are counted are parents and children.
        """
        ids, (parents, within), names = self.ids, self.nesting, names or {}
        wanted, row = np.zeros(len(parents), bool), np.zeros(len(parents), int)
        wanted[0], wanted[ids], row[ids] = True, counted, np.arange(len(ids))
        parent = parents[ids]
        while (gone := ~wanted[parent]).any():
            parent[gone] = parents[parent[gone]]
        children = np.bincount(parent[counted], minlength=len(parents))[ids]
        columns = self.own | {"parent": parent, "children": children}
        content, within = "area" if "area" in columns else "volume", within[ids]
        own = within[np.arange(len(ids)), places_of(columns["class_id"], self.class_ids)]
        with np.errstate(all="ignore"):
            for stem, scale in ((content, math.prod(self.image.pixel)), ("ratio", 1 / own)):
                for id_, pixels in zip(self.class_ids, within.T, strict=True):
                    columns[numbered(stem, id_, names.get(id_, ""))] = pixels * scale
            for number, (_, name) in enumerate(self.image.channels):
                means = columns[numbered("mean", number, name)]
                relative = np.where(parent > 0, means / means[row[parent]], np.nan)
                columns[numbered("relative", number, name)] = relative
        return columns

    def table(self, counted: NDArray, names: Mapping[int, str] | None = None) -> Columns:
        """The `columns` of the objects that are counted."""
        return {name: values[counted] for name, values in self.columns(counted, names).items()}


def measure_objects(
    labels: Pixels,
    objects: Pixels,
    classes: NDArray,
    class_ids: Sequence[int],
    confidence: Pixels,
    image: MeasuredImage,
) -> Measures:
    """Measure the `objects` of (H, W) or (Z, H, W) maps. `classes` has the class of each id.

    The centre of the first pixel is at 0. The axes are those of the ellipse or ellipsoid with the
    same second moments: 2 sqrt((d + 2) eigenvalue) of the covariance of the positions, in d axes.
    """
    shape, size, d = objects.shape, np.array(image.pixel, float), len(image.pixel)
    steps = np.array([step for step in product((-1, 0, 1), repeat=d) if step > (0,) * d])
    sums = np.zeros((len(classes), _ENTRIES + len(steps)))
    sure, tones = (np.zeros((len(classes), n, 5)) for n in (1, len(image.channels)))
    graph, lift = RegionGraph(shape, len(class_ids), size), (0,) * (3 - d)
    for box in _boxes(shape, len(image.channels)):
        around = box.grown(1, shape)
        inner = box.relative_to(around)
        seen = np.ascontiguousarray(read(objects, around), np.int32)
        graph.add(box, seen[inner], places_of(read(labels, box), class_ids))
        if (inside := seen[inner] > 0).any():
            corners = [lift + around.start, lift + inner.start, (1,) * (3 - d) + inner.stop]
            volume, spatial = seen[(None,) * (3 - d)], np.pad(steps, ((0, 0), (3 - d, 0)))
            _add_pixels(sums, volume, np.array(corners), spatial)
            owners = seen[inner][inside]
            for totals, pixels in ((sure, confidence), (tones, image.pixels)):
                values = read(pixels, box)[inside].reshape(len(owners), -1)
                _add_values(totals, owners, np.ascontiguousarray(values, float))
    for at in (_ORIGIN, _START, _STOP):
        sums[:, at + 3 - d : at + 3] += image.start
    (ids,) = sums[:, _COUNT].nonzero()
    own: Columns = {"id": ids, "class_id": classes[ids].astype(np.int64)}
    own["confidence"] = sure[ids, 0, _SUM] / sure[ids, 0, _SEEN]
    own |= _shapes(sums[ids], steps, size) | _brightness(tones[ids], image.channels)
    boxes = sums[:, _START:_FIRST].reshape(-1, 2, 3)[..., -d:]
    return Measures(image, class_ids, own, graph.nesting(classes, boxes))


class ClassTotals(NamedTuple):
    """For each class: its objects, its pixels, and the pixels of its objects."""

    objects: NDArray
    pixels: NDArray
    object_pixels: NDArray


def class_totals(
    labels: Pixels, instances: Pixels, classes: NDArray, class_ids: Sequence[int]
) -> ClassTotals:
    """Count the objects and the pixels of each class. `classes` has the class of each id."""
    count = len(class_ids)
    pixels, sizes = np.zeros(count + 1, np.int64), np.zeros(len(classes), np.int64)
    for box in _boxes(labels.shape):
        pixels += np.bincount(places_of(read(labels, box), class_ids).ravel() + 1, None, count + 1)
        sizes += np.bincount(read(instances, box).ravel(), None, len(sizes))
    ids = np.flatnonzero(sizes[1:]) + 1
    places = places_of(classes[ids], class_ids)
    objects, covered = (np.bincount(places, own, count) for own in (None, sizes[ids]))
    return ClassTotals(objects, pixels[1:], covered.astype(np.int64))


def classes_of(objects: NDArray, labels: NDArray) -> NDArray:
    """The class of each id in a map of `objects`, from their `labels`; -1 for an id not in use."""
    classes = np.full(int(objects.max()) + 1, -1)
    classes[objects] = labels
    classes[0] = -1
    return classes


def places_of(labels: NDArray, class_ids: Sequence[int]) -> NDArray:
    """The place of each label among the `class_ids`, or -1."""
    places = np.full(labels.shape, -1, np.int8)
    for place, id_ in enumerate(class_ids):
        np.putmask(places, labels == id_, place)
    return places


def _boxes(shape: tuple[int, ...], channels: int = 1) -> list[Box]:
    side = math.ceil(CHUNK_SIDE * min(_CHANNELS / channels, 1) ** 0.5)
    return Box.whole(shape, len(shape)).split((_PLANES, side, side)[-len(shape) :])


def _shapes(sums: NDArray, steps: NDArray, size: NDArray) -> Columns:
    """The measures of size, place and shape, from each object's row of sums."""
    d, count = len(size), sums[:, _COUNT]
    origin, start, stop, first = (
        sums[:, at : at + 3][:, -d:] for at in (_ORIGIN, _START, _STOP, _FIRST)
    )
    mean = first / count[:, None]
    second = sums[:, _SECOND:_ENTRIES].reshape(-1, 3, 3)[:, -d:, -d:] / count[:, None, None]
    covariance = (second - mean[:, None] * mean[..., None]) * np.outer(size, size)
    axes = 2 * np.sqrt((d + 2) * np.linalg.eigvalsh(covariance).clip(0).T[::-1])
    content, border = count * size.prod(), sums[:, _ENTRIES:] @ _crofton_weights(steps, size)
    if d == 2:
        ratio = np.divide(axes[1], axes[0], out=np.ones(len(sums)), where=axes[0] > 0)
        form = [np.sqrt(1 - ratio**2), np.minimum(4 * math.pi * content / border**2, 1)]
    else:
        form = [np.minimum(np.cbrt(36 * math.pi * content**2) / border, 1)]
    whole = np.vstack([count, start.T, stop.T]).astype(np.int64)
    columns = [content, *((origin + mean) * size).T, border, *axes, *form, *whole]
    return dict(zip(SHAPES[d].split(), columns, strict=True))


def _brightness(tones: NDArray, channels: Sequence[tuple[int, str]]) -> Columns:
    """The measures of each channel, from (n, C, 5) sums. One pixel that is not finite voids all."""
    count, base, total, squares, highest = tones.T
    with np.errstate(invalid="ignore"):
        total = np.where(np.isfinite(total), total, np.nan)
        mean = total / count
        spread = np.sqrt((squares / count - (mean - base) ** 2).clip(0))
    stems = {"mean": mean, "sum": total, "std": spread, "max": highest + 0 * total}
    return {
        numbered(stem, number, name): values[place]
        for stem, values in stems.items()
        for number, (place, name) in enumerate(channels)
    }


def _crofton_weights(steps: NDArray, size: NDArray) -> NDArray:
    """What one entry of a line in each direction adds to a perimeter or a surface.

        border = c x mean over all directions of (entries) x (what lies between the lines)

    This is Crofton's formula, with c = pi in a plane and 4 in a volume. The lines run along the
    `steps` to a pixel's neighbours, and each step stands for the directions that are nearest to it.
    """
    lengths = np.linalg.norm(steps * size, axis=1)
    directions = steps * size / lengths[:, None]
    if len(size) == 2:  # On a circle, SciPy gives the arcs between the points, and not their cells.
        slope = math.atan2(*size)
        cells = np.where(
            steps.all(1), math.pi / 4, np.where(steps[:, 1], slope, math.pi / 2 - slope)
        )
    else:
        sphere = SphericalVoronoi(np.vstack([directions, -directions]), threshold=1e-12)
        cells = sphere.calculate_areas()[: len(steps)]
    return {2: math.pi, 3: 4}[len(size)] * cells / cells.sum() * size.prod() / lengths


@kernel
def _add_pixels(sums: NDArray, ids: NDArray, corners: NDArray, steps: NDArray) -> None:
    """Add a box of the (Z, H, W) `ids` to the sums of its objects.

    `corners` are the place of `ids` in the image, and the box's start and stop in `ids`. A line
    enters an object at each pixel whose neighbour, one step back, is not of that object.
    """
    (depth, height, width), at = ids.shape, np.empty(3)
    for z in range(corners[1, 0], corners[2, 0]):
        for y in range(corners[1, 1], corners[2, 1]):
            for x in range(corners[1, 2], corners[2, 2]):
                own = ids[z, y, x]
                if own <= 0:
                    continue
                at[0], at[1], at[2] = z + corners[0, 0], y + corners[0, 1], x + corners[0, 2]
                for a in range(3):
                    if not sums[own, _COUNT]:
                        sums[own, _ORIGIN + a] = sums[own, _START + a] = at[a]
                    sums[own, _START + a] = min(sums[own, _START + a], at[a])
                    sums[own, _STOP + a] = max(sums[own, _STOP + a], at[a] + 1)
                    at[a] -= sums[own, _ORIGIN + a]
                sums[own, _COUNT] += 1
                for a in range(3):
                    sums[own, _FIRST + a] += at[a]
                    for b in range(3):
                        sums[own, _SECOND + 3 * a + b] += at[a] * at[b]
                for s in range(len(steps)):
                    i, j, k = z - steps[s, 0], y - steps[s, 1], x - steps[s, 2]
                    within = 0 <= i < depth and 0 <= j < height and 0 <= k < width
                    if not (within and ids[i, j, k] == own):
                        sums[own, _ENTRIES + s] += 1


@kernel
def _add_values(tones: NDArray, owners: NDArray, values: NDArray) -> None:
    """Add the (n, C) `values` of some pixels to the sums of the objects that own them."""
    for i in range(len(owners)):
        for c in range(values.shape[1]):
            own, value = owners[i], values[i, c]
            if not tones[own, c, _SEEN]:
                tones[own, c, _BASE] = tones[own, c, _MAX] = value
            tones[own, c, _SEEN] += 1
            tones[own, c, _SUM] += value
            tones[own, c, _SQUARES] += (value - tones[own, c, _BASE]) ** 2
            tones[own, c, _MAX] = max(tones[own, c, _MAX], value)
