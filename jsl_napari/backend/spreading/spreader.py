"""New beliefs for every superpixel of a scene, given some that are marked.

A marked superpixel gets what its class needs to lead by a margin, in log-beliefs. That diffuses
and fades, so sure beliefs are not overturned. A network, shared by all classes, adds what else a
click implies. It learns that from simulated clicks, and so needs densely labelled images.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.brf.loss import class_shares, log_odds
from jsl_napari.backend.brf.network import Network
from jsl_napari.backend.caching import cached_property
from jsl_napari.backend.compute import in_threads
from jsl_napari.backend.segments.superpixels import Superpixels
from jsl_napari.backend.spreading.diffusion import Diffusion, Medium

_MEDIA = Medium(2.8, 8.0, 5.7, 5e-5), Medium(3.0, 10.0, 0.0, 1e-4), Medium(1.0, 2.0, 10.0, 1e-5)
_GAIN, _MARGIN = 1.3, 2.1
_FLOOR = 1e-4
_COMPARED = 40
"""The most marks of one class that every superpixel is compared with."""


class Spreader:
    """Spreads marks over one image. Marks are (n, K) shares, and zero where there are none."""

    def __init__(self, graph: Superpixels, looks: Floats) -> None:
        self._graph, self._looks, self._logs = graph, looks, np.log(graph.belief + _FLOOR)
        self._diffusions = [Diffusion(graph, medium) for medium in _MEDIA]

    @cached_property
    def _spaces(self) -> tuple[Floats, ...]:
        graph, looks = self._graph, self._looks
        texture = looks / np.sqrt(looks.var(0).sum() + 1e-6) if looks.size else graph.colour
        return texture, 5 * graph.colour, np.sqrt(graph.belief), graph.moments[:, :2] / 100

    def __call__(self, marks: Floats, network: Network) -> Floats:
        """(n, K) beliefs."""
        diffused = self.diffuse(marks)
        cues = self.cues(marks, diffused)
        change = network(cues.reshape(diffused.size, -1)).reshape(diffused.shape)
        return np.where(
            marks.any(1, keepdims=True), diffused, class_shares(log_odds(diffused) + change, 1)
        )

    def diffuse(self, marks: Floats) -> Floats:
        """(n, K) beliefs by diffusion alone."""
        needed = _GAIN * (self._logs.max(1, keepdims=True) - self._logs + _MARGIN)
        return softmax(self._logs + self._diffusions[0](marks.sum(1) > 0, needed * marks), 1)

    def cues(self, marks: Floats, diffused: Floats) -> Floats:
        """(n, K, D): what the network knows of each superpixel and class."""
        belief, marked = self._graph.belief, marks.sum(1) > 0
        cues = [self._logs, belief, np.log(diffused + _FLOOR), diffused]
        cues += [np.broadcast_to(a.max(1, keepdims=True), a.shape) for a in (belief, diffused)]
        told = np.hstack([marks, belief * (1 - marks)])
        for spread in in_threads(lambda diffusion: diffusion(marked, told), self._diffusions):
            for reached in np.split(np.sqrt(np.abs(spread)), 2, axis=1):
                cues += [reached, _best_other(reached)]
        near = np.zeros((len(self._spaces) + 1, *belief.shape), np.float32)
        for k in np.flatnonzero(marks.any(0)):
            own = np.flatnonzero(marks[:, k])
            own = own[:: len(own) // _COMPARED + 1]
            gaps = np.stack([cdist(space, space[own]) for space in self._spaces])
            near[:, :, k] = np.exp(-np.concatenate([gaps, gaps.mean(0, keepdims=True)]).min(2))
        for closeness in near:
            cues += [closeness, _best_other(closeness)]
        return np.stack(cues, 2, dtype=np.float32)


def _best_other(values: Floats) -> Floats:
    """For each class, the greatest of the other classes' (n, K) values."""
    second, first = np.sort(values, 1)[:, -2:].T[..., None]
    return np.where(values == first, second, first)
