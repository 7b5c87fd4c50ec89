"""FGTiling: tilings as maximal cliques of the consistency graph with high scores (section 3).

A clique is grown greedily from each segment. Local search then improves it: add a segment from
outside, remove the members that it overlaps, fill the gaps, and keep the change if the score rose.
The first segment always stays, so that every segment is in some tiling.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import kernel

_TRIES = 12
"""The moves of local search in each tiling, the most promising first. Time grows with it."""
_AREA_POWER = 0.9
"""Cliques are filled in order of score / area ** `_AREA_POWER`. Below 1, a segment goes before its
own parts where they score the same per pixel."""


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


def sample_tilings(compatible: Bools, unary: Floats, pairwise: Floats, area: Floats) -> Cliques:
    """At most S distinct maximal cliques of the (S, S) graph `compatible`.

    A clique scores the sum of its `unary` (S,) and `pairwise` (S, S) terms, as in equation 5.
    """
    overlap = ~compatible
    effect = np.stack([overlap, pairwise, overlap * unary[:, None]], 1, dtype=np.float32)
    order = np.argsort(-unary / area**_AREA_POWER, kind="stable")
    tilings = _grow(unary.astype(np.float32), effect, order)
    first = {row.tobytes(): t for t, row in enumerate(np.packbits(tilings, axis=1))}
    tilings = tilings[list(first.values())]
    return Cliques(np.r_[0, tilings.sum(1).cumsum()], np.nonzero(tilings)[1].copy())


@kernel
def _grow(unary: Floats, effect: Floats, order: Ints) -> Bools:
    """(S, S): row s is the tiling that is grown from segment s.

    `effect[s]` is what adding segment s does to the first three rows of the state: see `_move`.
    """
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
    """Add every segment that still fits, in `order`, and return the change in score."""
    change = 0.0
    for s in order:
        if state[0, s] == 0:
            change += _move(state, effect, s, 1.0)
    return change
