"""Run-time inference (figure 2): replay the rounds on the grid, then fill in the pixels.

Messages need beliefs at the nodes only. The full-size maps of any round are made on demand.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jsl_napari.backend.arrays import Bools, Floats, Ints
from jsl_napari.backend.brf.cells import cell_means
from jsl_napari.backend.brf.field import Field, Round
from jsl_napari.backend.brf.loss import logistic
from jsl_napari.backend.brf.patches import Patch
from jsl_napari.backend.compute import in_threads
from jsl_napari.backend.features.extractor import ON_GRID, Features
from jsl_napari.backend.grid import STRIDE, node_of, node_pixels, to_pixels

_CHUNK = 4096


@dataclass(frozen=True)
class NodeState:
    """(rows, columns, K) arrays after one round."""

    smooth: Floats
    """The part of F that lives on the grid: the prior, and the region learners."""
    F: Floats
    G: Floats
    rejected: Bools
    detected: Bools


class Inference:
    """One image's passage through the rounds of a field.

    `fold` picks one member of each network: the one that never saw that fold of the training data.
    """

    def __init__(self, field: Field, features: Features, fold: Ints | None = None) -> None:
        self.field, self.features, self._fold = field, features, fold
        self.states: list[NodeState] = []
        self._open: list[Bools] = []
        self._votes: dict[int, list[Floats]] = {}
        self._middles = node_pixels(features.shape)
        grid = (*features.nodes.shape[:2], len(field.prior))
        regions = features.nodes.reshape(len(self._middles), -1)
        details = features.at(self._middles)
        nodes = np.arange(len(self._middles))
        smooth = np.broadcast_to(field.prior, grid).astype(np.float32)
        F, G = smooth, np.zeros(grid, np.float32)
        rejected = detected = np.zeros(grid, bool)
        for t, (step, kernel) in enumerate(zip(field.rounds, field.kernels, strict=True)):
            open_ = ~(rejected | detected)
            self._open.append(open_.reshape(len(nodes), -1) & step.updates(grid[2]))
            if kernel is not None and field.fragments is not None:
                known = field.fragments.masks.shape[2]
                cells = cell_means(logistic(F + G)[..., :known], field.fragments.rings)
                busy = open_.any(2)
                fresh = G.copy()
                fresh[busy, :known] = kernel(cells if busy.all() else cells[busy.ravel()])
                G = np.where(open_, fresh, G)
            self._votes[t] = [self._vote(patch, t) for patch in step.patches]
            f = np.zeros((len(nodes), grid[2]), np.float32)
            self._add(t, regions if step.reads in ON_GRID else details, self._middles, nodes, f)
            F = F + f.reshape(grid)
            if step.reads in ON_GRID:
                smooth = smooth + f.reshape(grid)
            if step.gate is not None:
                absent, present = step.gate.masks(F + G)
                rejected, detected = rejected | (absent & open_), detected | (present & open_)
            self.states.append(NodeState(smooth, F, G, rejected, detected))

    def maps(self, t: int = -1) -> tuple[Floats, Floats]:
        """F and G after round `t`, each (K, H, W)."""
        shape, state = self.features.shape, self.states[t]
        F = to_pixels(state.smooth, shape)
        flat = F.reshape(len(F), -1)
        rounds = range(t % len(self.states) + 1)
        fine = [n for n in rounds if self.field.rounds[n].reads not in ON_GRID]
        busy = np.any([self._open[n].any(1) for n in fine], 0)

        def fill(start: int) -> None:
            pixels = np.arange(start, min(start + _CHUNK, flat.shape[1]), dtype=np.int32)
            nodes = node_of(pixels, shape)
            keep = busy[nodes]
            pixels, nodes = pixels[keep], nodes[keep]
            details, f = self.features.at(pixels), np.zeros((len(pixels), len(F)), np.float32)
            for n in fine:
                self._add(n, details, pixels, nodes, f)
            flat[:, slice(start, start + _CHUNK) if keep.all() else pixels] += f.T

        if busy.any():
            list(in_threads(fill, range(0, flat.shape[1], _CHUNK)))
        return F, to_pixels(state.G, shape)

    def _add(self, t: int, x: Floats, pixels: Ints, nodes: Ints, out: Floats) -> None:
        """Add round t's f to `out`, for the pixels whose cells the cascade has left open."""
        step, open_ = self.field.rounds[t], self._open[t]
        for patch, votes in zip(step.patches, self._votes[t], strict=True):
            out[:, patch.target] += votes.ravel()[pixels] * open_[nodes, patch.target]
        if step.network is None:
            return
        known = len(step.network.speaks)
        if not t or self.field.rounds[t - 1].gate is None:
            out[:, :known] += self._network(step, x, nodes)
        else:
            rows = np.flatnonzero(np.take(open_.any(1), nodes))
            f = self._network(step, x[rows], nodes[rows])
            out[rows, :known] += f * open_[nodes[rows], :known]

    def _network(self, step: Round, x: Floats, nodes: Ints) -> Floats:
        assert step.network is not None
        x = x[:, step.first : step.first + len(step.network.members[0].hidden)]
        if self._fold is None:
            return step.network(x)
        return step.network.held_out(x, self._fold.ravel()[nodes])

    def _vote(self, patch: Patch, t: int) -> Floats:
        """A patch's vote, computed only in boxes around the cells that are still open."""
        image = self.features.appearance[..., 0]
        votes = np.zeros(image.shape, np.float32)
        open_ = self._open[t][:, patch.target].reshape(self.features.nodes.shape[:2])
        for box in ndimage.find_objects(ndimage.label(open_, np.ones((3, 3)))[0]):
            inner = [slice(s.start * STRIDE, s.stop * STRIDE) for s in box]
            y, x = (slice(max(s.start - patch.reach, 0), s.stop + patch.reach) for s in inner)
            within = tuple(
                slice(s.start - o.start, s.stop - o.start)
                for s, o in zip(inner, (y, x), strict=True)
            )
            votes[tuple(inner)] = patch.vote(patch.strength(image[y, x]))[within]
        return votes
