"""Superpixels that follow both image edges and belief borders, and the graph that joins them.

Every segment is a set of these, so all that follows works on tables, not on pixels. They are
numbered zone by zone: a zone is a block of the image that is tiled on its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.caching import cached_property

_LARGE = 64**2


@dataclass(frozen=True)
class Superpixels:
    """n superpixels, and the arcs between those that touch, both ways round, in CSR order."""

    shape: tuple[int, int]
    area: Floats
    moments: Floats
    """(n, 5) means of y, x, yy, xx and xy."""
    box: Ints
    """(n, 4) top, left, and one past bottom and right."""
    colour: Floats
    belief: Floats
    frame: Floats
    """The length of each one's border with the image's edge."""
    whole: Ints
    part: Ints
    zones: Ints
    """Zone z holds superpixels zones[z] to zones[z + 1]."""
    starts: Ints
    heads: Ints
    length: Floats
    contrast: Floats
    """The mean difference in appearance across each arc's border."""

    def __len__(self) -> int:
        return len(self.area)

    @cached_property
    def tails(self) -> Ints:
        """Where each arc starts."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def group_areas(self) -> Floats:
        """(n, 2) the areas of each one's component and part.

        Large ones are rounded, so that a change to a background in one zone is none in the others.
        """
        exact = np.stack([np.bincount(ids, self.area)[ids] for ids in (self.whole, self.part)], 1)
        kept = (exact < _LARGE) | (len(self.zones) == 2)
        return np.where(kept, exact, np.exp2(np.round(4 * np.log2(exact)) / 4))

    def matrix(self, weights: Floats) -> sparse.csr_array:
        """A value for each arc, as an (n, n) matrix."""
        return sparse.csr_array((weights, self.heads, self.starts), shape=(len(self),) * 2)
