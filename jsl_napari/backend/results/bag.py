"""The segment bag and its consistency graph, as users see them: best ranked first."""

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.canvas import Canvas, nearest
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.jsl.joint import Interpretation
from jsl_napari.backend.segments.proposers import SOURCES


class Bag:
    """S overlapping segments. Without an interpretation, as at the BRF stage, it is empty."""

    def __init__(
        self, seen: Interpretation | None, superpixels: Ints, canvas: Canvas, temperature: float
    ) -> None:
        self._seen, self._superpixels, self._canvas = seen, superpixels, canvas
        self._temperature = temperature
        none, classes = np.empty(0, np.float32), len(canvas.class_ids)
        self.order = np.argsort(-seen.pool.rank, kind="stable") if seen else np.empty(0, int)
        """Each segment's row in the interpretation."""
        self._place = np.argsort(self.order)
        self._zoom = zoom = np.divide(canvas.shape, superpixels.shape)
        self.scores: Floats = seen.pool.rank[self.order] if seen else none
        """Predicted overlap with the best matching object."""
        self.areas: Floats = seen.pool.shapes.area[self.order] * zoom.prod() if seen else none
        centres = seen.pool.shapes.centre[self.order] if seen else none.reshape(0, 2)
        self.centroids: Floats = (centres + 0.5) * zoom - 0.5
        self.class_scores: Floats = (
            seen.scores.share[self.order] if seen else none.reshape(0, classes)
        )
        """(S, K) predicted share of each class."""
        origins = seen.pool.segments.source[self.order] if seen else ()
        self.sources = tuple(SOURCES[origin] for origin in origins)

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def _holders(self) -> sparse.csr_array:
        """(n, S): the segments that each superpixel lies in."""
        assert self._seen is not None
        return self._seen.pool.segments.members[self.order].T.tocsr()

    def superpixels(self, rows: Ints | int, columns: Ints | int) -> Ints:
        """The superpixel at each of some pixels. `rows` and `columns` broadcast."""
        return self._superpixels[nearest(self._canvas, self._superpixels.shape, rows, columns)]

    def members(self, index: int) -> Bools:
        """(n,) True for the superpixels of one segment."""
        row = self.order[index]
        assert self._seen is not None
        return self._seen.pool.segments.members[[row]].toarray()[0] > 0

    def mask(self, index: int) -> Bools:
        """One segment, as an (H, W) mask."""
        return self._canvas.ids(self.members(index)[self._superpixels])

    def box(self, members: Bools) -> Box:
        """The pixels around some of the (n,) superpixels."""
        assert self._seen is not None
        corners = self._seen.pool.graph.box[members]
        top, left = (corners[:, :2].min(0) * self._zoom).astype(int).tolist()
        ends = np.minimum(np.ceil(corners[:, 2:].max(0) * self._zoom), self._canvas.shape)
        return Box.between((top, left), (int(ends[0]), int(ends[1])))

    def at(self, pixel: tuple[int, int]) -> Ints:
        """The segments that hold a (row, column), best first."""
        if not len(self):
            return self.order
        holders, superpixel = self._holders, self.superpixels(*pixel)
        return holders.indices[holders.indptr[superpixel] : holders.indptr[superpixel + 1]]

    def compatible(self, index: int) -> Bools:
        """(S,) one row of the consistency graph: True for the segments that it does not overlap."""
        return self.members(index) @ self._holders == 0

    def zone(self, index: int) -> tuple[Ints, Bools, Bools]:
        """The Z segments that are tiled together with one, and two (Z, Z) tables of them.

        The first is True where two do not overlap, and the second where they also touch, and so
        have pairwise terms. Segments of different zones never overlap, and have no such terms.
        """
        row = self.order[index]
        assert self._seen is not None
        zones = zip(self._seen.pool.segments.spans(), self._seen.solutions, strict=True)
        span, solution = next(zone for zone in zones if row < zone[0].stop)
        graph = solution.tiled.problem.graph
        touching = np.zeros_like(graph.compatible)
        touching[graph.pairs[:, 0], graph.pairs[:, 1]] = True
        return self._place[span], graph.compatible, touching | touching.T

    @property
    def marginals(self) -> Floats:
        """(S, K): the chance that each segment is in the tiling, with each class."""
        if self._seen is None:
            return self.class_scores
        return self._seen.marginals(self._temperature)[self.order]

    def graph(self) -> Bools:
        """(S, S), True where two segments do not overlap."""
        graph, place = np.ones((len(self),) * 2, bool), self._place
        if self._seen is not None:
            zones = zip(self._seen.pool.segments.spans(), self._seen.solutions, strict=True)
            for span, solution in zones:
                graph[np.ix_(place[span], place[span])] = solution.tiled.problem.graph.compatible
        return graph
