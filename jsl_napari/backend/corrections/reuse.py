"""What a prediction keeps, so that a correction recomputes only what it changes.

`Measured` lasts while the extractor is the same, and `Evidence` while the model is. After a
correction most zones pose the same problem as before, which their `Fingerprints` show, and `Solved`
hands over their solutions.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import starmap
from typing import Any, cast

import numpy as np
from scipy import sparse

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.corrections.diffusion import Spreader
from jsl_napari.backend.corrections.growing import Grower
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.features.novelty import Novelty, NoveltyDetector
from jsl_napari.backend.features.tables import Features
from jsl_napari.backend.jsl.joint import Interpretation
from jsl_napari.backend.jsl.meta_features import superpixel_descriptors
from jsl_napari.backend.numerics.loss import class_shares
from jsl_napari.backend.segments.proposers import Drawn
from jsl_napari.backend.segments.ranking import BagBuilder
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.sorting import sorted_odds
from jsl_napari.backend.segments.superpixels import Superpixels


class Measured:
    """An image, with the features that one extractor found in it."""

    def __init__(self, image: Pixels, extractor: Extractor, features: Features) -> None:
        self.image, self.extractor, self.features = image, extractor, features

    @cached_property
    def cells(self) -> Ints:
        """(h, w) the SLIC superpixels of the image alone."""
        return slic(self.features.appearance, self.features.aspect)


class Evidence:
    """What a model makes of an image before any correction. Maps are made when first needed."""

    def __init__(
        self,
        measured: Measured,
        inference: Inference,
        bag_builder: BagBuilder,
        detector: NoveltyDetector,
    ) -> None:
        self.measured, self.features, self.bag_builder = measured, measured.features, bag_builder
        self.inference, self._detector = inference, detector
        self._drawn: dict[str, list[Drawn]] | None = None
        self._grower: Grower | None = None
        self._spreader: tuple[Floats, Spreader] | None = None

    @cached_property
    def odds(self) -> Floats:
        """(K, h, w) the final F + G, after any sorting of whole objects."""
        sorters, features = self.bag_builder.sorters, self.features
        return sorted_odds(sorters, self.inference.odds(), features.appearance, features.aspect)

    @cached_property
    def sorting(self) -> Floats | None:
        """What that sorting has added to them."""
        return self.odds - self.inference.odds() if self.bag_builder.sorters else None

    @cached_property
    def novelty(self) -> Novelty:
        """How unlike the training the image is."""
        return self._detector(self.features.nodes)

    def grower(self, probabilities: Floats) -> Grower:
        """What grows marks, given the probabilities without any. It remembers their regions."""
        if (grower := self._grower) is None or grower.probabilities is not probabilities:
            features, scene = self.features, self.bag_builder.scene
            grower = Grower(features.appearance, self.odds, probabilities, scene, features.aspect)
            self._grower = grower
        return grower

    def spreader(self, axes: Floats) -> Spreader:
        """What spreads marks over a scene's superpixels, whose features it sees along `axes`."""
        if (kept := self._spreader) is None or kept[0] is not axes:
            graph = self.partition[1]
            descriptors = superpixel_descriptors(graph, self.features.nodes, axes)
            kept = self._spreader = axes, Spreader(graph, descriptors)
        return kept[1]

    def partitioned(self, odds: Floats, keys: Ints | None) -> tuple[Ints, Superpixels]:
        """Superpixels split along the borders of these log-odds, and along `keys`."""
        beliefs = class_shares(odds, 0)
        appearance, aspect = self.features.appearance, self.features.aspect
        if self._drawn is None:  # Once, so that a correction neither waits for them nor moves them.
            plain = beliefs if odds is self.odds else class_shares(self.odds, 0)
            self._drawn = self.bag_builder.drawn(appearance, plain, aspect)
        cells = self.measured.cells
        return self.bag_builder.partition(cells, appearance, beliefs, keys, aspect, self._drawn)

    @cached_property
    def partition(self) -> tuple[Ints, Superpixels]:
        """Superpixels split along the beliefs' borders."""
        return self.partitioned(self.odds, None)


@dataclass(frozen=True)
class Fingerprints:
    """A hash of each superpixel, and a key for all that each zone's problem depends on."""

    superpixels: Ints
    zones: list[bytes]

    @classmethod
    def of(cls, graph: Superpixels, imposed: Floats) -> "Fingerprints":
        """`imposed` has a row for each superpixel: what the user's constraints say of it."""
        table = np.c_[graph.area, graph.moments, graph.belief, graph.group_areas, imposed]
        own = _hashed(table.astype(np.float32).view(np.uint32))
        a, b = graph.tails, graph.heads
        ties = 1 + 2 * (graph.whole[a] == graph.whole[b]) + 4 * (graph.part[a] == graph.part[b])
        around = np.diff(np.r_[0, (own[b] * ties).cumsum()][graph.starts])
        zones = np.split(np.c_[own, around], graph.zones[1:-1])
        return cls(own, [zone.tobytes() for zone in zones])


@dataclass(frozen=True)
class Solved:
    """An interpretation, with the fingerprints of the superpixels that it was made on."""

    interpretation: Interpretation
    fingerprints: Fingerprints

    def unsolved(self, fingerprints: Fingerprints) -> Bools:
        """A mask of the zones of `fingerprints` for which this holds no solution."""
        known = set(self.fingerprints.zones)
        return np.array([zone not in known for zone in fingerprints.zones])

    def completing(
        self, fresh: Interpretation, fingerprints: Fingerprints, zones: Bools
    ) -> Interpretation:
        """An interpretation that is `fresh` in the mask of `zones`, and this one in the others.

        Zones and superpixels may have new numbers, so both are matched by their fingerprints.
        """
        old = self.interpretation
        place = {zone: z for z, zone in enumerate(fingerprints.zones) if not zones[z]}
        moved = np.array([place.get(zone, -1) for zone in self.fingerprints.zones])
        zone = np.r_[fresh.pool.segments.zone, moved[old.pool.segments.zone]]
        rows = np.argsort(zone, kind="stable")[np.count_nonzero(zone < 0) :]
        order = np.argsort(fingerprints.superpixels)
        found = np.searchsorted(fingerprints.superpixels[order], self.fingerprints.superpixels)
        column = order.take(found, mode="clip").astype(np.int32)

        def joined(first: Any, second: Any) -> Any:
            """Stack two arrays, sparse matrices or dataclasses of them, and take the `rows`."""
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


def _hashed(words: Ints) -> Ints:
    """A 64-bit hash of each row."""
    return words.astype(np.int64) @ np.random.default_rng(0).integers(2**62, size=words.shape[1])
