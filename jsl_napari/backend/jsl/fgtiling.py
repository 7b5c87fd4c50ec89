"""FGTiling: maximal cliques of the consistency graph with high scores (section 3).

From each segment a clique grows greedily. It then improves by taking in an outsider, evicting what
that overlaps and filling up again. The first segment stays, so every segment is in some tiling.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import kernel

_TRIES = 12
"""Outsiders tried in each tiling, the most promising first."""


@dataclass(frozen=True)
class Cliques:
    """Tiling t holds the segments `members[bounds[t]:bounds[t + 1]]`."""

    bounds: Ints
    members: Ints

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def span(self, t: int) -> slice:
        """Tiling t's place in `members`, and in any array that runs alongside."""
        return slice(self.bounds[t], self.bounds[t + 1])

    @property
    def owner(self) -> Ints:
        """The tiling of each entry of `members`."""
        return np.repeat(np.arange(len(self)), np.diff(self.bounds))

    def table(self, size: int) -> Bools:
        """(tilings, S) membership."""
        table = np.zeros((len(self), size), bool)
        table[self.owner, self.members] = True
        return table


@kernel
def _move(state: Floats, effect: Floats, s: int, sign: float) -> float:
    """Add segment s (sign 1) or evict it (sign -1), and return the change in score.

    The state's rows hold, for every segment: how many members overlap it, what it would add, the
    unary score of the members that overlap it, and whether it is a member.
    """
    change = sign * state[1, s]
    for row in range(3):
        for i in range(state.shape[1]):
            state[row, i] += np.float32(sign) * effect[s, row, i]
    state[3, s] += sign
    return change


@kernel
def _fill(state: Floats, effect: Floats, order: Ints) -> float:
    change = 0.0
    for s in order:
        if state[0, s] == 0:
            change += _move(state, effect, s, 1.0)
    return change


@kernel
def _grow(unary: Floats, effect: Floats, order: Ints) -> Bools:
    size = len(unary)
    tilings, barred = np.zeros((size, size), np.bool_), np.zeros(size, np.bool_)
    state, trial = np.zeros((4, size), np.float32), np.zeros((4, size), np.float32)
    for anchor in range(size):
        state[:] = 0
        for s in range(size):
            state[1, s], barred[s] = unary[s], effect[anchor, 0, s] > 0
        _move(state, effect, anchor, 1.0)
        _fill(state, effect, order)
        for _ in range(_TRIES):
            best, most = -1, -np.inf
            for s in range(size):
                promise = (state[1, s] - state[2, s]) / (abs(unary[s]) + 1e-6)
                if promise > most and not barred[s] and state[3, s] == 0:
                    best, most = s, promise
            if best < 0:
                break
            barred[best], change = True, 0.0
            for row in range(4):
                for s in range(size):
                    trial[row, s] = state[row, s]
            for s in range(size):
                if trial[3, s] and effect[best, 0, s]:
                    change += _move(trial, effect, s, -1.0)
            change += _move(trial, effect, best, 1.0)
            if change + _fill(trial, effect, order) > 1e-6:
                state, trial = trial, state
        for s in range(size):
            tilings[anchor, s] = state[3, s] > 0
    return tilings


def sample_tilings(compatible: Bools, unary: Floats, pairwise: Floats, area: Floats) -> Cliques:
    """At most S distinct maximal cliques, scored by `unary` (S,) and `pairwise` (S, S) terms."""
    overlap = ~compatible
    effect = np.stack([overlap, pairwise, overlap * unary[:, None]], 1, dtype=np.float32)
    order = np.argsort(-unary / area**0.9, kind="stable")
    tilings = _grow(unary.astype(np.float32), effect, order)
    first = {row.tobytes(): t for t, row in enumerate(np.packbits(tilings, axis=1))}
    tilings = tilings[list(first.values())]
    return Cliques(np.r_[0, tilings.sum(1).cumsum()], np.nonzero(tilings)[1].copy())
