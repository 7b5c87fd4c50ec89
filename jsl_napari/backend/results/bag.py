"""The segment bag and its consistency graph, as users see them: best ranked first."""

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.jsl.joint import Interpretation
from jsl_napari.backend.results.canvas import Canvas
from jsl_napari.backend.segments.proposals import SOURCES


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
        zoom = np.divide(canvas.shape, superpixels.shape)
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

    def _inside(self, index: int) -> Floats:
        row = self.order[index]
        assert self._seen is not None
        return self._seen.pool.segments.members[[row]].toarray()[0]

    def mask(self, index: int) -> Bools:
        """One segment, as an (H, W) mask."""
        return self._canvas.ids((self._inside(index) > 0)[self._superpixels])

    def compatible(self, index: int) -> Bools:
        """(S,) one row of the consistency graph: True for the segments that it does not overlap."""
        inside = self._inside(index)
        assert self._seen is not None
        return (self._seen.pool.segments.members @ inside == 0)[self.order]

    @property
    def marginals(self) -> Floats:
        """(S, K): the chance that each segment is in the tiling, with each class."""
        if self._seen is None:
            return self.class_scores
        return self._seen.marginals(self._temperature)[self.order]

    def graph(self) -> Bools:
        """(S, S), True where two segments do not overlap."""
        graph, place = np.ones((len(self),) * 2, bool), np.argsort(self.order)
        if self._seen is not None:
            zones = zip(self._seen.pool.segments.spans(), self._seen.solutions, strict=True)
            for span, solution in zones:
                graph[np.ix_(place[span], place[span])] = solution.tiled.problem.graph.compatible
        return graph
