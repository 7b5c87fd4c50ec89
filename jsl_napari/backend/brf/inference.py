"""Run-time inference (figure 2).

    for t = 1..T:
        (a) F_t = F_{t-1} + f_t(x)
        (b) G_t = g_1(b_{t-1}) + ... + g_t(b_{t-1})
        (c) b_t = s(F_t + G_t)

Most messages need beliefs at the nodes only, so `Inference` runs this loop on the grid and keeps
every round's state. Values at the pixels are made on demand: G and the region learners are
interpolated, and the other weak learners and the fine messages are evaluated at each pixel.
In a volume, every map and the grid have a Z axis in front of their rows.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product, takewhile
from typing import TypeVar

import numpy as np
from scipy import ndimage

from jsl_napari.backend.brf.patches import Patch
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import as_volume, volume_shape
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.tables import ON_GRID, Features
from jsl_napari.backend.numerics.loss import logistic
from jsl_napari.backend.numerics.mlp import Network

T = TypeVar("T")

_STRIP = 8192
"""About how many pixels are evaluated at a time, so that their features stay in the cache."""


@dataclass(frozen=True)
class NodeState:
    """The state of the grid after one round. All arrays are (rows, columns, K)."""

    smooth: Floats
    """The part of F that lives on the grid: the prior, and the region learners."""
    F: Floats
    G: Floats
    """Without the fine messages."""
    rejected: Bools
    """Where the cascade has decided that a class is absent."""
    detected: Bools
    """Where it has decided that a class is present."""


class Inference:
    """Runs all rounds of a random field on one image's features, and keeps their `states`.

    For a training image, `fold` gives each node's fold, (rows, columns). Each node is then
    evaluated by the member of each ensemble that never saw it, and not by their mean.

    The first rounds that `field` shares with that of an `earlier` inference are not run again.
    """

    def __init__(
        self,
        field: RandomField,
        features: Features,
        fold: Ints | None = None,
        earlier: "Inference | None" = None,
    ) -> None:
        self.field, self.features, self._fold = field, features, fold
        self.states: list[NodeState] = []
        self._grid = features.grid
        # For each round: the (N, K) entries that f may change, its patches' maps, its networks.
        self._open: list[Bools] = []
        self._votes: dict[int, list[Floats]] = {}
        self._networks: dict[int, list[tuple[Network, Bools | None]]] = {}
        # What each fine message has added to G; and the log-odds at all pixels after the latest
        # round that was worked out, and after the last of the `_shared` ones.
        self._fine: dict[int, Floats] = {}
        self._odds: dict[int, Floats] = {}
        self._shared = 0 if earlier is None else self._take_over(earlier)
        middles = self._grid.middles()
        grid = (*self._grid.nodes, len(field.prior))
        regions = features.regions.T
        details = features.at(middles).T
        nodes = np.arange(len(middles), dtype=np.int32)
        smooth = np.broadcast_to(field.prior, grid).astype(np.float32)
        F, G = smooth, np.zeros(grid, np.float32)
        rejected = detected = np.zeros(grid, bool)
        if self.states:
            smooth, F, G, rejected, detected = vars(self.states[-1]).values()
        for t in range(self._shared, len(field.rounds)):
            step, kernel, open_ = field.rounds[t], field.kernels[t], ~(rejected | detected)
            self._open.append(open_.reshape(len(nodes), -1) & step.updates(grid[-1]))

            # (b) and (c): G, from the last round's beliefs, and so before F changes.
            if kernel is not None and field.fragments is not None:
                known = field.fragments.masks.shape[2]
                cells = field.fragments.means(logistic(F + G)[..., :known])
                busy = open_.any(-1)
                fresh = G.copy()
                fresh[busy, :known] = kernel(cells if busy.all() else cells[busy.ravel()])
                G = np.where(open_, fresh, G)

            # (a) Add f to F.
            self._votes[t] = [self._vote(patch, t) for patch in step.patches]
            self._networks[t] = self._networks_of(t)
            f = np.zeros((grid[-1], len(nodes)), np.float32)
            self._add(t, regions if step.reads in ON_GRID else details, middles, nodes, f)
            F = F + f.T.reshape(grid)
            if step.reads in ON_GRID:
                smooth = smooth + f.T.reshape(grid)

            # Section 3.3: close the nodes that are settled.
            if step.gate is not None:
                absent, present = step.gate.masks(F + G)
                rejected, detected = rejected | (absent & open_), detected | (present & open_)
            self.states.append(NodeState(smooth, F, G, rejected, detected))

    def _take_over(self, earlier: "Inference") -> int:
        """Take what `earlier` has of the rounds that both fields begin with, and count those."""
        old, new = earlier.field, self.field
        if not (
            earlier.features is self.features
            and earlier._fold is self._fold
            and old.fragments is new.fragments
            and np.array_equal(old.prior, new.prior)
        ):
            return 0
        count = sum(takewhile(bool, map(operator.is_, old.rounds, new.rounds)))

        def shared(by_round: dict[int, T]) -> dict[int, T]:
            # A copy, since another thread may be adding to it.
            return {t: value for t, value in by_round.copy().items() if t < count}

        self.states, self._open = earlier.states[:count], earlier._open[:count]
        self._votes, self._networks = shared(earlier._votes), shared(earlier._networks)
        self._fine, self._odds = shared(earlier._fine), shared(earlier._odds)
        return count

    def maps(self, t: int = -1) -> tuple[Floats, Floats]:
        """F and G after round `t`, each (K, H, W)."""
        state, rounds = self.states[t], range(t % len(self.states) + 1)
        G = self._grid.to_pixels(state.G)
        for sent in self.fine_messages(rounds[-1]).values():
            G[: len(sent)] += sent
        return self._at_all_pixels(state.smooth, rounds), G

    def odds(self) -> Floats:
        """(K, H, W) F + G after the last round. It is shared, and must not be changed."""
        if self._shared:  # The next field is likely to share the same rounds.
            self._odds_after(self._shared - 1)
        return self._odds_after(len(self.states) - 1)

    def fine_messages(self, last: int) -> dict[int, Floats]:
        """The (K, H, W) message between pixels of each round up to `last` that has one."""
        rounds = [t for t in range(last + 1) if self.field.rounds[t].fine is not None]
        for t in rounds:
            if t not in self._fine and (message := self.field.rounds[t].fine) is not None:
                self._fine[t] = message(self.features, self._odds_after(t - 1), self._fold)
        return {t: self._fine[t] for t in rounds}

    def _odds_after(self, t: int) -> Floats:
        """(K, H, W) F + G after round `t`, going on from the latest round that was worked out."""
        messages, known = self.fine_messages(t), self._odds
        done = max((n for n in known if n <= t), default=-1)
        if (odds := known.get(done)) is not None and done == t:
            return odds
        smooth = self.states[t].smooth + self.states[t].G
        if odds is not None:
            smooth -= self.states[done].smooth + self.states[done].G
        out = self._at_all_pixels(smooth, range(done + 1, t + 1))
        for sent in (odds, *(messages[n] for n in messages if n > done)):
            if sent is not None:
                out[: len(sent)] += sent
        self._odds = {n: kept for n, kept in known.items() if n == self._shared - 1} | {t: out}
        return out

    def at(self, pixels: Ints, rounds: Sequence[int]) -> tuple[Floats, Floats]:
        """F and G at P flat pixel indices after each of R rounds: (R, P, K), and no whole map."""
        classes = len(self.field.prior)
        spread, nodes = self._grid.interpolation(pixels), self._grid.node_of(pixels)
        details, fine = self.features.at(pixels).T, np.zeros((classes, len(pixels)), np.float32)
        F, G, messages = {}, {}, self.fine_messages(max(rounds))
        sent = np.zeros_like(fine)
        for t in range(max(rounds) + 1):
            if self.field.rounds[t].reads not in ON_GRID:
                self._add(t, details, pixels, nodes, fine)
            if t in messages:
                sent[: len(messages[t])] += messages[t].reshape(len(messages[t]), -1)[:, pixels]
            if t in rounds:
                F[t] = spread @ self.states[t].smooth.reshape(-1, classes) + fine.T
                G[t] = spread @ self.states[t].G.reshape(-1, classes) + sent.T
        return np.stack([F[t] for t in rounds]), np.stack([G[t] for t in rounds])

    def _at_all_pixels(self, smooth: Floats, rounds: range) -> Floats:
        """(K, H, W): node values `smooth`, interpolated, plus the per-pixel f of some rounds."""
        grid, (depth, height, width) = self._grid, volume_shape(self.features.shape)
        maps, out = grid.maps(smooth), np.empty((smooth.shape[-1], depth, height, width), "f4")
        fine = [n for n in rounds if self.field.rounds[n].reads not in ON_GRID]
        busy = np.any([np.zeros(maps[0].size, bool), *(self._open[n].any(1) for n in fine)], 0)
        numbers = np.arange(maps[0].size, dtype=np.int32).reshape(maps.shape[1:])
        columns, step = np.arange(width) // STRIDE, max(_STRIP // width // STRIDE, 1) * STRIDE
        spans = [span for n in fine if (span := self.field.rounds[n].columns)] or [range(0)]
        wanted = range(min(span.start for span in spans), max(span.stop for span in spans))
        deep = volume_shape(grid.strides)[0]

        def fill(strip: tuple[int, int]) -> None:
            z, top = strip
            bottom, cells = min(top + step, height), numbers[z // deep, top // STRIDE :]
            odds = np.empty((len(out), bottom - top, width), np.float32)
            grid.fill_rows(maps, z, top, odds)
            if busy[cells := cells[: step // STRIDE]].any():
                nodes = cells.take(columns, 1).repeat(STRIDE, 0)[: bottom - top].ravel()
                details = self.features.rows(z, top, bottom, wanted)
                pixels = slice((z * height + top) * width, (z * height + bottom) * width)
                f = np.zeros((len(out), len(nodes)), np.float32)
                for n in fine:
                    self._add(n, details, pixels, nodes, f)
                odds += f.reshape(odds.shape)
            out[:, z, top:bottom] = odds

        list(in_threads(fill, [*product(range(depth), range(0, height, step))]))
        return out.reshape(len(out), *grid.shape)

    def _add(self, t: int, x: Floats, pixels: Ints | slice, nodes: Ints, out: Floats) -> None:
        """Add round t's f, where the cascade allows, to the (K, P) log-odds `out` of P pixels.

        `x` holds their (D, P) features, `pixels` their flat indices and `nodes` their nodes.
        """
        step, open_ = self.field.rounds[t], self._open[t]
        for patch, votes in zip(step.patches, self._votes[t], strict=True):
            out[patch.target] += votes.ravel()[pixels] * open_[nodes, patch.target]
        for network, allowed in self._networks[t]:
            network.add_to(out, x, step.first, allowed, nodes)

    def _networks_of(self, t: int) -> list[tuple[Network, Bools | None]]:
        """Round t's networks, each with the (N, K) table of where it counts, or None for all."""
        ensemble, open_ = self.field.rounds[t].network, self._open[t]
        if ensemble is None:
            return []
        if self._fold is None:
            gated = t and self.field.rounds[t - 1].gate is not None
            return [(ensemble.mean, open_ if gated else None)]
        fold = self._fold.reshape(-1, 1)
        return [(ensemble.members[held], open_ & (fold == held)) for held in np.unique(fold)]

    def _vote(self, patch: Patch, t: int) -> Floats:
        """A patch's (H, W) f, computed only in boxes around the cells that are still open."""
        planes, grid = as_volume(self.features.appearance[..., 0]), self._grid
        votes, deep = np.zeros(planes.shape, np.float32), volume_shape(grid.strides)[0]
        open_ = self._open[t][:, patch.target].reshape(volume_shape(grid.nodes))
        for z, image in enumerate(planes):
            for box in ndimage.find_objects(ndimage.label(open_[z // deep], np.ones((3, 3)))[0]):
                inner = Box(box).enlarged(STRIDE)
                outer = inner.grown(patch.radius, image.shape)
                votes[z][inner] = patch.vote(patch.strength(image[outer]))[inner.relative_to(outer)]
        return votes
