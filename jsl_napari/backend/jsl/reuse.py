"""After a correction most zones pose the same problem as before, and keep their solution."""

from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import starmap
from typing import Any, cast

import numpy as np
from scipy import sparse

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.jsl.joint import Interpretation
from jsl_napari.backend.segments.superpixels import Superpixels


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
