"""The result under inspection, with its image and the names and colours of its classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.pixels import Box, whole
from jsl_napari.backend.result import Result
from jsl_napari.project.classes import ClassList
from jsl_napari.project.inspection.figures import GREY, rgb, stretched

Lattice = tuple[NDArray, NDArray]
"""(h, 1) rows and (w,) columns: the pixels that a small picture shows."""


@dataclass(frozen=True)
class Legend:
    """A model's classes, in its order, as the user has named and coloured them."""

    ids: tuple[int, ...]
    titles: tuple[str, ...]
    colours: tuple[str, ...]

    @classmethod
    def of(cls, classes: ClassList, ids: Sequence[int]) -> "Legend":
        """The legend of those ids, some of which may have been removed from the list."""
        colours = (found.colour if (found := classes.by_id(id_)) else GREY for id_ in ids)
        return cls(tuple(ids), tuple(map(classes.title, ids)), tuple(colours))

    def title(self, id_: int) -> str:
        """What to call a class id."""
        return self.titles[self.ids.index(id_)]

    @property
    def table(self) -> NDArray:
        """(K, 3) colours."""
        return rgb(*self.colours)


class Subject:
    """One result, and the (H, W[, C]) pixels under it.

    Making one is slow. It makes what a result leaves until needed, so that selecting is instant.
    """

    def __init__(self, result: Result, legend: Legend, image: NDArray) -> None:
        self.result, self.legend, self._image = result, legend, np.atleast_3d(image)
        self.whole: Box = whole(result.labels.shape)
        self.tilings = result.tilings
        result.bag.at((0, 0))
        some = self._image[lattice(self.whole, 100)][..., :3].astype(np.float32)
        low, high = np.percentile(np.nan_to_num(some, posinf=0, neginf=0), (0.2, 99.8))
        self._limits = low, high

    def around(self, box: Box, aspect: float) -> Box:
        """`box` with some of its surroundings, `aspect` times as wide as high where that fits."""
        height, width = (side.stop - side.start for side in box)
        wanted = max(1.3 * height, 1.3 * width / aspect, 24)
        sides = []
        for side, full, length in zip(box, self.whole, (wanted, wanted * aspect), strict=True):
            size = min(round(length), full.stop)
            start = min(max((side.start + side.stop - size) // 2, 0), full.stop - size)
            sides.append(slice(start, start + size))
        return sides[0], sides[1]

    def photo(self, pixels: Lattice) -> NDArray:
        """(h, w, 3) the image at those pixels."""
        values = self._image[pixels]
        return stretched(
            values[..., [0, 1, 2] if values.shape[2] > 2 else [0, -1, 0]], self._limits
        )


def lattice(box: Box, side: int) -> Lattice:
    """Evenly spread pixels of `box`, with `side` of them along its longer side."""
    sizes = [span.stop - span.start for span in box]
    counts = (max(round(size * side / max(sizes)), 1) for size in sizes)
    rows, columns = (
        span.start + ((np.arange(count) + 0.5) * size / count).astype(int)
        for span, size, count in zip(box, sizes, counts, strict=True)
    )
    return rows[:, None], columns
