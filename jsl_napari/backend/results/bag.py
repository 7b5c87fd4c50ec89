"""The segment bag and its consistency graph, as users see them: best ranked first."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.canvas import Canvas, nearest
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.jsl.graph import Graph
from jsl_napari.backend.jsl.joint import Interpretation
from jsl_napari.backend.segments.proposers import PROPOSERS


class Bag:
    """The S overlapping candidate segments of a `Result`, best ranked first.

    `len(bag)` is S. At the BRF stage the bag is empty.

    Attributes
    ----------
    scores : (S,) array
        Each segment's predicted overlap with the object that it best matches, from 0 to 1.
    areas : (S,) array
        In pixels of the image.
    centroids : (S, 2) array
        Rows and columns. In a volume they are (S, 3), with the plane first.
    class_scores : (S, K) array
        The predicted share of each class in each segment.
    marginals : (S, K) array
        The probability that a segment is in the tiling and has each class.
    sources : tuple of str
        What proposed each: "supplied", "beliefs", "sam", "hierarchy" or "cuts".

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> from jsl_napari.synthetic import desk_scene
    >>> result = jsl.load("desk").predict(desk_scene(0)[0])
    >>> bag = result.bag
    >>> bag.mask(0).shape == result.labels.shape
    True
    >>> all(bag.mask(i)[40, 50] for i in bag.at((40, 50)))
    True
    """

    def __init__(
        self,
        interpretation: Interpretation | None,
        superpixels: Ints,
        canvas: Canvas,
        temperature: float,
    ) -> None:
        """`superpixels` is the (h, w) map. At the BRF stage there is no `interpretation`."""
        self._interpretation, self._superpixels, self._canvas = interpretation, superpixels, canvas
        self._temperature, self._zoom = temperature, np.divide(canvas.shape, superpixels.shape)
        self.order: Ints = np.empty(0, int)
        """Each segment's row in the interpretation."""
        self.scores: Floats = np.empty(0, np.float32)
        self.areas: Floats = np.empty(0, np.float32)
        self.centroids: Floats = np.empty((0, len(canvas.shape)))
        self.class_scores: Floats = np.empty((0, len(canvas.class_ids)), np.float32)
        self.sources: tuple[str, ...] = ()
        if interpretation is not None:
            pool = interpretation.pool
            self.order = order = np.argsort(-pool.rank, kind="stable")
            self.scores, self.class_scores = pool.rank[order], interpretation.scores.share[order]
            self.areas = pool.shapes.area[order] * self._zoom.prod()
            self.centroids = (pool.shapes.centre[order] + 0.5) * self._zoom - 0.5
            self.sources = tuple(PROPOSERS[source].name for source in pool.segments.source[order])
        self._place = np.argsort(self.order)

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def table(self) -> sparse.csr_array:
        """(S, n): the superpixels of each segment."""
        assert self._interpretation is not None
        return self._interpretation.pool.segments.members[self.order]

    @cached_property
    def _holders(self) -> sparse.csr_array:
        """(n, S): the segments that each superpixel lies in."""
        return self.table.T.tocsr()

    def superpixels(self, *place: Ints | int) -> Ints:
        """The superpixel at each of some pixels, whose (planes,) rows and columns broadcast."""
        return self._superpixels[nearest(self._canvas, self._superpixels.shape, *place)]

    def members(self, index: int) -> Bools:
        """(n,) True for the superpixels of one segment."""
        row = self.order[index]
        assert self._interpretation is not None
        return self._interpretation.pool.segments.members[[row]].toarray()[0] > 0

    def mask(self, index: int) -> Bools:
        """One segment's pixels.

        Parameters
        ----------
        index : int
            Its place in the bag.

        Returns
        -------
        (H, W) bool array
        """
        return self._canvas.ids(self.members(index)[self._superpixels])

    def box(self, members: Bools) -> Box:
        """The pixels around some of the (n,) superpixels."""
        assert self._interpretation is not None
        starts, stops = np.hsplit(self._interpretation.pool.graph.box[members], 2)
        start = starts.min(0) * self._zoom
        stop = np.minimum(np.ceil(stops.max(0) * self._zoom), self._canvas.shape)
        return Box.between(start.astype(int).tolist(), stop.astype(int).tolist())

    def at(self, pixel: tuple[int, ...]) -> Ints:
        """The segments that hold a pixel.

        Parameters
        ----------
        pixel : tuple of int
            Its row and column, after its plane in a volume.

        Returns
        -------
        int array
            Places in the bag, best first.
        """
        if not len(self):
            return self.order
        holders, superpixel = self._holders, self.superpixels(*pixel)
        return holders.indices[holders.indptr[superpixel] : holders.indptr[superpixel + 1]]

    def meeting(self, box: Box) -> Ints:
        """The segments that have a pixel in a box, best first."""
        if not len(self):
            return self.order
        return np.unique(self._holders[np.unique(self.superpixels(*np.ogrid[box]))].indices)

    def compatible(self, index: int) -> Bools:
        """One row of the consistency graph.

        Parameters
        ----------
        index : int
            A segment's place in the bag.

        Returns
        -------
        (S,) bool array
            True for the segments that it does not overlap.
        """
        return self.members(index) @ self._holders == 0

    def zone(self, index: int) -> tuple[Ints, Bools, Bools]:
        """The Z segments that are tiled together with one, and two (Z, Z) tables of them.

        The first is True where two do not overlap, and the second where they also touch, and so
        have pairwise terms. Segments of different zones never overlap, and have no such terms.
        """
        row = self.order[index]
        span, graph = next(zone for zone in self._graphs() if row < zone[0].stop)
        touching = np.zeros_like(graph.compatible)
        touching[graph.pairs[:, 0], graph.pairs[:, 1]] = True
        return self._place[span], graph.compatible, touching | touching.T

    @property
    def marginals(self) -> Floats:
        """(S, K): the chance that each segment is in the tiling, with each class."""
        if self._interpretation is None:
            return self.class_scores
        return self._interpretation.marginals(self._temperature)[self.order]

    def graph(self) -> Bools:
        """(S, S), True where two segments do not overlap."""
        compatible, place = np.ones((len(self),) * 2, bool), self._place
        for span, graph in self._graphs():
            compatible[np.ix_(place[span], place[span])] = graph.compatible
        return compatible

    def _graphs(self) -> Iterator[tuple[slice, Graph]]:
        """Each zone's rows in the interpretation, and its consistency graph."""
        if self._interpretation is not None:
            spans = self._interpretation.pool.segments.spans()
            solutions = self._interpretation.solutions
            yield from zip(spans, (own.tiled.problem.graph for own in solutions), strict=True)
