"""A training image with all that the user labelled on it, and small summaries of both.

An image may be far larger than memory, so its labels are read box by box. One pass over them gives
`LabelStatistics`, from which training chooses the layout and the parts to learn from.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import UNKNOWN, check_count, check_shape, whole_numbers
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Pixels, all_of, as_pixels, extent, read
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.corrections.edits import Edit, banned, pinned, within
from jsl_napari.backend.features.planes import channels_of

COUNT_CELL = 4, 64, 64
"""The planes, rows and columns of the cells in which labels are counted. Windows follow them."""
_READ_AT_ONCE = 32, 512, 512
"""The box in which a volume's labels are read."""
BANDS = 6
"""The horizontal bands in which labels are counted, to tell whether height predicts class."""
POINTS = 24
"""The pixels of each class that are drawn from each image, to compare its colours among images."""
MAX_SCENE_AREA = 480 * 360
"""The most pixels that a scene is worked on at. It trades fine detail against time."""
THUMBNAIL_SIDE = 48
"""The height and width of a `Thumbnail`."""
_DRAWS = (np.arange(POINTS) + np.random.default_rng(0).random(POINTS)) / POINTS
"""One from each equal part of [0, 1), so that the points spread over all of a class's pixels."""


@dataclass(frozen=True)
class LabelStatistics:
    """Where the labelled pixels of one class id lie in one image."""

    cells: Ints
    """(n, axes + 1) the index of each `COUNT_CELL` that has some, and how many."""
    bands: Ints
    """(BANDS,) how many lie in each band, from the top."""
    points: Ints
    """(POINTS, axes) the places of some of them, drawn at random."""

    @classmethod
    def joined(cls, parts: Sequence["LabelStatistics"]) -> "LabelStatistics":
        """The statistics of a whole image, from those of its boxes."""
        if len(parts) == 1:
            return parts[0]
        bands = np.array([part.bands for part in parts])
        points = np.array([part.points for part in parts])[_drawn(bands.sum(1))[0], range(POINTS)]
        return cls(np.vstack([part.cells for part in parts]), bands.sum(0), points)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A small copy of an RGB image, made on first use. Later trainings can share it."""

    image: Pixels

    @cached_property
    def values(self) -> Floats:
        """The logarithms of red, green, blue and fine contrast: (side, side, 4)."""
        step = max(round((Box.whole(self.image.shape).size / MAX_SCENE_AREA) ** 0.5), 1)
        values = read(self.image)[::step, ::step].astype(np.float32)
        values = np.nan_to_num(values, posinf=0, neginf=0)
        grey = cv2.transform(values, np.full((1, 3), 1 / 3))
        colours, energy = (
            cv2.resize(own, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
            for own in (values, (grey - cv2.blur(grey, (5, 5))) ** 2)
        )
        # A tenth of white is added, so that the noise of dark places does not count as colour.
        colours = np.maximum(colours, 0) + 0.1 * (np.abs(colours).max() or 1)
        contrast = np.sqrt(np.abs(cv2.blur(energy, (3, 3)))) / colours.mean(2)
        # A median evens out the grain of a tissue, which a few strokes sample by chance.
        return cv2.medianBlur(np.log(np.dstack([colours, contrast + 0.01])), 5)


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """Training image number `index`, with its labels, objects and edits, none of them yet read."""

    index: int
    image: Pixels
    labels: Pixels
    instances: Pixels | None
    edits: Sequence[Edit]
    unlabelled: int | None
    thumbnail: Thumbnail

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's size along each spatial axis."""
        return extent(self.image)

    @property
    def area(self) -> int:
        """How many pixels the image has."""
        return math.prod(self.shape)

    @property
    def labelled(self) -> int:
        """How many of them have a class."""
        return sum(int(own.bands.sum()) for own in self.statistics.values())

    def ids(self, box: Box) -> tuple[Ints, Ints | None]:
        """The user's class ids in a box, negative where unlabelled; and its pins, if any."""
        ids = whole_numbers(read(self.labels, box), f"labels of image {self.index + 1}")
        if self.unlabelled is not None:
            ids = np.where(ids == self.unlabelled, np.int8(UNKNOWN), ids)
        edits = within(self.edits, box, self.shape)
        return pinned(edits, ids) if edits else (ids, None)

    def bans(self, box: Box) -> Ints | None:
        """The banned segments in a box, if there are any."""
        return banned(within(self.edits, box, self.shape), box.shape)

    def objects(self, box: Box) -> Ints | None:
        """The object ids in a box, if objects were given."""
        if self.instances is None:
            return None
        return whole_numbers(read(self.instances, box), f"objects of image {self.index + 1}")

    @cached_property
    def statistics(self) -> dict[int, LabelStatistics]:
        """Where each id is, from one pass over the labels."""
        found = defaultdict[int, list[LabelStatistics]](list)
        for box in self._occupied():
            value, first, length = _runs(self.ids(box)[0])
            values, first = np.unique(value).tolist(), first + box.start
            check_count(len({*values, *found}))
            for id_ in values:
                own = value == id_
                found[id_].append(self._statistics_of_runs(first[own], length[own]))
        return {id_: LabelStatistics.joined(parts) for id_, parts in found.items()}

    def _occupied(self) -> list[Box]:
        """Boxes that hold all the labels. Sparse labels may name their own, as `boxes`."""
        every = all_of(self.shape).split(
            _READ_AT_ONCE if len(self.shape) == 3 else [CHUNK_SIDE] * 2
        )
        if (own := getattr(self.labels, "boxes", None)) is None:
            return every
        own = [*own, *(edit.region.box for edit in self.edits)]
        return [box for box in every if any(box.meets(other) for other in own)]

    def _statistics_of_runs(self, first: Ints, length: Ints) -> LabelStatistics:
        shape = self.shape
        numbers = np.ravel_multi_index((first // COUNT_CELL[-len(shape) :]).T, shape)
        cells, cell = np.unique(numbers, return_inverse=True)
        counts = np.bincount(cell, length).astype(int)
        bands = np.bincount(first[:, -2] * BANDS // shape[-2], length, BANDS).astype(int)
        run, along = _drawn(length)
        points = np.c_[first[run, :-1], first[run, -1] + along]
        return LabelStatistics(np.c_[*np.unravel_index(cells, shape), counts], bands, points)


def annotated(
    images: Sequence[Pixels],
    labels: Sequence[Pixels],
    instances: Sequence[Pixels] | None = None,
    unlabelled: int | None = 0,
    edits: Sequence[Sequence[Edit]] | None = None,
) -> list[AnnotatedImage]:
    """Pair the arrays up and check their shapes, without reading any."""
    for what, given in (("labels", labels), ("instances", instances), ("edits", edits)):
        if given is not None and len(given) != len(images):
            raise JslError(
                f"There are {len(images)} images, but {what} for {len(given)}. "
                "Pass a list of each, in the same order."
            )
    annotations = []
    for i in range(len(images)):
        image, ids = as_pixels(images[i]), as_pixels(labels[i])
        objects = None if instances is None else as_pixels(instances[i])
        channels_of(image)
        for what, array in (("labels", ids), ("objects", objects)):
            if array is not None:
                check_shape(array, extent(image), f"{what} of image {i + 1}")
        own = edits[i] if edits else ()
        annotations.append(
            AnnotatedImage(i, image, ids, objects, own, unlabelled, Thumbnail(image))
        )
    return annotations


def _drawn(sizes: Ints) -> tuple[Ints, Ints]:
    """Draw `POINTS` items from groups of these sizes: each one's group, and its place in that."""
    ends = sizes.cumsum()
    items = (_DRAWS * ends[-1]).astype(int)
    groups = np.searchsorted(ends, items, "right")
    return groups, items - (ends - sizes)[groups]


def _runs(ids: Ints) -> tuple[Ints, Ints, Ints]:
    """The value, the (n, axes) first pixel and the length of each run of one label along a row.

    Runs end at the edges of cells, so that each lies in one.
    """
    begins = np.ones(ids.shape, bool)
    np.not_equal(ids[..., 1:], ids[..., :-1], out=begins[..., 1:])
    begins[..., :: COUNT_CELL[-1]] = True
    starts = np.flatnonzero(begins)
    value, length = ids.ravel()[starts], np.diff(starts, append=ids.size)
    first = np.column_stack(np.unravel_index(starts[value >= 0], ids.shape))
    return value[value >= 0], first, length[value >= 0]
