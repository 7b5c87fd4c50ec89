"""The joint model: from an image's beliefs to its bag, labelled tilings and marginals.

After a correction most zones pose the same problem as before, and keep their solution.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import starmap
from typing import Any, cast

import numpy as np
from scipy import sparse

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.jsl.graph import consistency_graph
from jsl_napari.backend.jsl.map_inference import Solution, find_tilings, solve
from jsl_napari.backend.jsl.meta_features import ClassScores, Scorer
from jsl_napari.backend.jsl.mixing import Mixing
from jsl_napari.backend.jsl.potentials import (
    UNTRAINED_SEARCH,
    Problem,
    Weights,
    label_features,
    pixel_weights,
    tiling_features,
)
from jsl_napari.backend.numerics.mlp import Network
from jsl_napari.backend.segments.ranking import BagBuilder, Pool
from jsl_napari.backend.segments.superpixels import Superpixels


def problems(pool: Pool, scores: ClassScores, forced: Ints, scene: bool) -> list[Problem]:
    """One problem for each of `pool.segments.spans()`. `forced` has a class or -1 a segment."""
    graph, segments = pool.graph, pool.segments
    cues = np.stack([np.ones_like(graph.length), pool.strength, graph.contrast], 1)
    cues *= graph.length[:, None]
    weight = segments.members @ (graph.area * pixel_weights(graph, scene))
    labelled = label_features(weight, scores.overlap, scores.detector, scores.share)
    unlabelled = tiling_features(weight, pool.rank, pool.shapes)

    def in_zone(span: slice) -> Problem:
        table, zone = segments.table(span, graph), segments.zone[span.start]
        links = consistency_graph(table, pool.shapes, span, graph, zone, cues, scene)
        area = pool.shapes.area[span]
        return Problem(labelled[span], unlabelled[span], area, links, forced[span])

    return list(in_threads(in_zone, segments.spans()))


@dataclass(frozen=True)
class Interpretation:
    """A bag, and the labelled tilings of each of its zones."""

    pool: Pool
    scores: ClassScores
    solutions: list[Solution]
    weights: Weights

    def marginals(self, temperature: float) -> Floats:
        """(S, K): the chance that each segment is in the tiling, with each label."""
        marginals = [solution.marginals(temperature) for solution in self.solutions]
        return np.concatenate([self.scores.share[:0], *marginals], dtype=np.float32)

    def covered(self, temperature: float) -> Floats:
        """(K, n): the chance that each superpixel lies in a segment of each class."""
        return np.ascontiguousarray((self.pool.segments.members.T @ self.marginals(temperature)).T)


@dataclass(frozen=True)
class Joint:
    """All that is learned above the beliefs."""

    bag_builder: BagBuilder
    scorer: Scorer
    search: Floats
    """The pre-trained beta under which tilings are sampled."""
    weights: Weights
    mixing: Mixing
    spreading: Network | None = None
    """What a click implies in a scene; learned from dense labels only."""

    @classmethod
    def untrained(cls, bag_builder: BagBuilder, axes: Floats) -> "Joint":
        """A joint model that makes segments and tilings, and leaves the labels to the beliefs."""
        weights, mixing = Weights.start(len(bag_builder.things)), Mixing(1.0, 0.0, 1.0)
        return cls(bag_builder, Scorer(axes), UNTRAINED_SEARCH, weights, mixing)

    def interpret(self, pool: Pool, forced: Ints, nodes: Floats) -> Interpretation:
        """Tile and label a bag, given the image's region features."""
        scores = self.scorer(pool, nodes)
        zones = problems(pool, scores, forced, self.bag_builder.scene)

        def solved(zone: Problem) -> Solution:
            solution = solve(find_tilings(zone, self.search), self.weights)
            solution.marginals(self.mixing.temperature)
            return solution

        return Interpretation(pool, scores, list(in_threads(solved, zones)), self.weights)

    def widened(self, classes: int) -> "Joint":
        """The same model with more classes, which get the mean alpha and no co-occurrence."""
        alpha, cooccurrence = self.weights.alpha, self.weights.cooccurrence
        more = classes - len(alpha)
        alpha = np.vstack([alpha, np.tile(alpha.mean(0), (more, 1))])
        weights = replace(self.weights, alpha=alpha, cooccurrence=np.pad(cooccurrence, (0, more)))
        things = np.pad(self.bag_builder.things, (0, more), constant_values=True)
        return replace(self, weights=weights, bag_builder=replace(self.bag_builder, things=things))


@dataclass(frozen=True)
class Prints:
    """Fingerprints of each superpixel, and of all that each zone's problem depends on."""

    superpixels: Ints
    zones: list[bytes]

    @classmethod
    def of(cls, graph: Superpixels, imposed: Floats) -> "Prints":
        """`imposed` has a row for each superpixel: what the user's constraints say of it."""
        table = np.c_[graph.area, graph.moments, graph.belief, graph.group_areas, imposed]
        own = _scrambled(table.astype(np.float32).view(np.uint32))
        a, b = graph.tails, graph.heads
        ties = 1 + 2 * (graph.whole[a] == graph.whole[b]) + 4 * (graph.part[a] == graph.part[b])
        around = np.diff(np.r_[0, (own[b] * ties).cumsum()][graph.starts])
        zones = np.split(np.c_[own, around], graph.zones[1:-1])
        return cls(own, [zone.tobytes() for zone in zones])


def _scrambled(words: Ints) -> Ints:
    """A 64-bit hash of each row."""
    return words.astype(np.int64) @ np.random.default_rng(0).integers(2**62, size=words.shape[1])


@dataclass(frozen=True)
class Solved:
    """An interpretation, with the prints of what it interprets."""

    seen: Interpretation
    prints: Prints

    def unsolved(self, prints: Prints) -> Bools:
        """The zones of `prints` for which this holds no solution."""
        known = set(self.prints.zones)
        return np.array([zone not in known for zone in prints.zones])

    def completing(self, fresh: Interpretation, prints: Prints, zones: Bools) -> Interpretation:
        """`fresh`, which interprets some `zones`, with the other zones from here."""
        old, place = self.seen, {zone: z for z, zone in enumerate(prints.zones) if not zones[z]}
        moved = np.array([place.get(zone, -1) for zone in self.prints.zones])
        zone = np.r_[fresh.pool.segments.zone, moved[old.pool.segments.zone]]
        rows = np.argsort(zone, kind="stable")[np.count_nonzero(zone < 0) :]
        order = np.argsort(prints.superpixels)
        found = np.searchsorted(prints.superpixels[order], self.prints.superpixels)
        column = order.take(found, mode="clip").astype(np.int32)

        def joined(first: Any, second: Any) -> Any:
            """The `rows` of two tables, arrays or matrices over superpixels."""
            if is_dataclass(first):
                pairs = ((getattr(first, f.name), getattr(second, f.name)) for f in fields(first))
                return cast(Any, type(first))(*starmap(joined, pairs))
            if not sparse.issparse(first):
                return np.concatenate([first, second])[rows]
            layout = second.data, column.take(second.indices), second.indptr
            second = sparse.csr_array(layout, (second.shape[0], first.shape[1]))
            return sparse.vstack([first, second], "csr")[rows]

        pool = replace(
            fresh.pool,
            segments=replace(joined(fresh.pool.segments, old.pool.segments), zone=zone[rows]),
            shapes=joined(fresh.pool.shapes, old.pool.shapes),
            rank=joined(fresh.pool.rank, old.pool.rank),
        )
        homes = np.r_[np.unique(fresh.pool.segments.zone), moved[np.unique(old.pool.segments.zone)]]
        solutions = [*fresh.solutions, *old.solutions]
        solutions = [solutions[i] for i in np.argsort(homes) if homes[i] >= 0]
        return Interpretation(pool, joined(fresh.scores, old.scores), solutions, old.weights)
