"""An image with all that the user labelled on it, which is read only box by box."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import UNKNOWN, check_count, check_shape, whole_numbers
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Pixels, as_pixels, read
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.corrections.edits import Edit, pinned, within
from jsl_napari.backend.features.planes import channels_of

CELL = 64
BANDS = 6
SPOTS = 24
_DRAWS = (np.arange(SPOTS) + np.random.default_rng(0).random(SPOTS)) / SPOTS
"""One from each equal part of [0, 1), so that the spots spread over all of a class's pixels."""


@dataclass(frozen=True)
class Tally:
    """The labelled pixels of one id: by cell of side CELL, and by horizontal band of the image."""

    cells: Ints
    """(n, 3) row, column and count."""
    bands: Ints
    spots: Ints
    """(SPOTS, 2) row and column of some of them, drawn at random."""

    @classmethod
    def joined(cls, parts: Sequence["Tally"]) -> "Tally":
        """The tally of a whole image, from those of its boxes."""
        if len(parts) == 1:
            return parts[0]
        bands = np.array([part.bands for part in parts])
        spots = np.array([part.spots for part in parts])[_drawn(bands.sum(1))[0], range(SPOTS)]
        return cls(np.vstack([part.cells for part in parts]), bands.sum(0), spots)


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """The image that was given at place `index`, with its labels, objects and edits."""

    index: int
    image: Pixels
    labels: Pixels
    instances: Pixels | None
    edits: Sequence[Edit]
    unlabelled: int | None
    memo: dict[str, Floats] = field(default_factory=dict)
    """What was worked out from the image alone, which the next training may take over."""

    @property
    def area(self) -> int:
        """The image's pixels."""
        return self.image.shape[0] * self.image.shape[1]

    @property
    def labelled(self) -> int:
        """How many of them have a class."""
        return sum(int(tally.bands.sum()) for tally in self.tallies.values())

    def ids(self, box: Box) -> tuple[Ints, Ints | None]:
        """The user's class ids in a box, negative where unlabelled; and its pins, if any."""
        ids = whole_numbers(read(self.labels, box), f"labels of image {self.index + 1}")
        if self.unlabelled is not None:
            ids = np.where(ids == self.unlabelled, np.int8(UNKNOWN), ids)
        edits = within(self.edits, box, self.image.shape)
        return pinned(edits, ids) if edits else (ids, None)

    def objects(self, box: Box) -> Ints | None:
        """The object ids in a box, if objects were given."""
        if self.instances is None:
            return None
        return whole_numbers(read(self.instances, box), f"objects of image {self.index + 1}")

    @cached_property
    def tallies(self) -> dict[int, Tally]:
        """Where each id is, from one pass over the labels."""
        found = defaultdict[int, list[Tally]](list)
        for box in self._occupied():
            value, y, x, length = _runs(self.ids(box)[0])
            values, y, x = np.unique(value).tolist(), y + box[0].start, x + box[1].start
            check_count(len({*values, *found}))
            for id_ in values:
                own = value == id_
                found[id_].append(self._tally(y[own], x[own], length[own]))
        return {id_: Tally.joined(parts) for id_, parts in found.items()}

    def _occupied(self) -> list[Box]:
        """Boxes that hold all the labels. Sparse labels may name their own, as `boxes`."""
        every, own = (
            Box.whole(self.image.shape).split((CHUNK_SIDE, CHUNK_SIDE)),
            getattr(self.labels, "boxes", None),
        )
        if own is None:
            return every
        own = [*own, *(edit.region.box for edit in self.edits)]
        return [box for box in every if any(box.meets(other) for other in own)]

    def _tally(self, y: Ints, x: Ints, length: Ints) -> Tally:
        height, width = self.image.shape[:2]
        cells, cell = np.unique(y // CELL * width + x // CELL, return_inverse=True)
        counts = np.bincount(cell, length).astype(int)
        bands = np.bincount(y * BANDS // height, length, BANDS).astype(int)
        run, along = _drawn(length)
        return Tally(np.c_[*np.divmod(cells, width), counts], bands, np.c_[y[run], x[run] + along])


def _drawn(sizes: Ints) -> tuple[Ints, Ints]:
    """SPOTS items from groups of these sizes, each as its group and its place in the group."""
    ends = sizes.cumsum()
    items = (_DRAWS * ends[-1]).astype(int)
    groups = np.searchsorted(ends, items, "right")
    return groups, items - (ends - sizes)[groups]


def _runs(ids: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The value, row, first column and length of each labelled run within a cell."""
    begins = np.ones(ids.shape, bool)
    np.not_equal(ids[:, 1:], ids[:, :-1], out=begins[:, 1:])
    begins[:, ::CELL] = True
    starts = np.flatnonzero(begins)
    value, length = ids.ravel()[starts], np.diff(starts, append=ids.size)
    y, x = np.divmod(starts[value >= 0], ids.shape[1])
    return value[value >= 0], y, x, length[value >= 0]


def annotated(
    images: Sequence[Pixels],
    labels: Sequence[Pixels],
    instances: Sequence[Pixels] | None = None,
    unlabelled: int | None = 0,
    edits: Sequence[Sequence[Edit]] | None = None,
    memos: Sequence[dict[str, Floats]] | None = None,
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
                check_shape(array, image.shape, f"{what} of image {i + 1}")
        own, memo = edits[i] if edits else (), memos[i] if memos else {}
        annotations.append(AnnotatedImage(i, image, ids, objects, own, unlabelled, memo))
    return annotations
