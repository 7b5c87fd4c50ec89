"""What a network sees of strokes: partly whitened features and, in volumes, more rows.

Whitening lets faint cues, such as the difference of two filters, outlast the noise of training.
A model of volumes learns from few planes of few specimens. So each row of filters is shown at a
random contrast, and `outliers` are added as rows of the commonest class.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from jsl_napari.backend.brf.outliers import outlier_weights
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.features.tables import ON_GRID, Reads
from jsl_napari.backend.numerics.mlp import Network, Recipe, fit_network, gain_for
from jsl_napari.backend.numerics.pca import principal_components
from jsl_napari.backend.numerics.simd import multiply

WHITENING: dict[Reads, tuple[float, int]] = {
    "pixels": (0.25, 120),
    "voxels": (0.25, 120),
    "regions": (0.3, 96),
}
"""The power to which a group's principal components are whitened, where 1 is fully, and the most
that are kept."""
_COMPARED = 1200
"""The most samples that unlabelled nodes are compared with, to find outliers."""
_CONTRAST = 0.25
"""The spread of the log of the random contrast. More blurs classes that differ in it."""

Targets: TypeAlias = tuple[Floats, Floats, Floats]
"""The log-odds so far, the targets and the weights of some samples."""


class Whitened:
    """The labelled rows of a group of features, as partly whitened principal components.

    Each feature is first divided by its spread, or by `least` if that is greater. Whitening wanes
    as the `scarcity` of labels nears 1. The (K,) `shares` of the classes are given for volumes.
    """

    def __init__(
        self, reads: Reads, samples: Samples, least: Floats, scarcity: float, shares: Floats | None
    ) -> None:
        columns, (power, most) = slice(*samples.columns[reads]), WHITENING[reads]
        if reads in ON_GRID:
            self._rows, nodes, x = samples.places, samples.regions, samples.regions[samples.places]
        else:
            self._rows, nodes, x = np.arange(len(samples.y)), samples.node_details, samples.details
        self._x, unlabelled = x[:, columns], nodes[samples.anywhere, columns]
        some = np.vstack([few := unlabelled[::3], self._x[:: len(x) // len(few) + 1]])
        self._centre, spread = some.mean(0), np.maximum(some.std(0), least)
        gain = gain_for(spread)
        variances, axes = principal_components((some - self._centre) * gain, most)
        scales = (variances + 0.02) ** (-power * (1 - scarcity) / 2)
        scales *= np.sqrt(min(len(scales), variances.sum()) / max(variances @ scales**2, 1e-9))
        self._basis = np.asarray(gain[:, None] * axes * scales, np.float32)
        self._components, self._shares = self._projected(self._x), shares
        self._powers = None if reads in ON_GRID else np.array(samples.powers[columns], "f4")
        if shares is not None and samples.gesture is not None:
            at = np.arange(0, len(samples.y), len(samples.y) // _COMPARED + 1)
            own = np.searchsorted(self._rows, samples.node[at] if reads in ON_GRID else at)
            labelled = self._components[own], samples.y[at].argmax(1), samples.gesture[at]
            self._unlabelled = self._projected(unlabelled)
            self._outliers = outlier_weights(*labelled, self._unlabelled, shares)

    def _projected(self, x: Floats) -> Floats:
        return multiply(x - self._centre, self._basis).copy()

    def fit(self, rows: Ints, targets: Targets, recipe: Recipe, seed: int) -> Network:
        """A network that is fitted to the components, and takes the features as they are.

        The `rows` weigh alike, and have the same log-odds so far.
        """
        x, rows = self._components, np.searchsorted(self._rows, rows)
        if self._shares is not None:
            x = np.vstack([self._at_random_contrast(rows, seed), self._drawn_outliers(len(rows))])
            odds, y, weight = (np.resize(own, (len(x), *own.shape[1:])) for own in targets)
            y[len(rows) :] = np.arange(len(self._shares)) == self._shares.argmax()
            rows, targets = np.arange(len(x)), (odds, y, weight)
        net = fit_network(x, rows, *targets, replace(recipe, standardise=False), seed)
        hidden = self._basis @ net.hidden
        return replace(net, hidden=hidden, shift=net.shift - self._centre @ hidden)

    def _at_random_contrast(self, rows: Ints, seed: int) -> Floats:
        """The components of some rows. Region features are left as they are."""
        if self._powers is None:
            return self._components[rows]
        logs = _CONTRAST * np.random.default_rng(seed).standard_normal((len(rows), 1), np.float32)
        return self._projected(self._x[rows] * np.exp(logs * self._powers))

    def _drawn_outliers(self, labelled: int) -> Floats:
        """Unlabelled rows, each as often as its weight says, to go with so many labelled ones."""
        totals = np.cumsum(self._outliers) * labelled
        return self._unlabelled[np.searchsorted(totals, np.arange(int(totals[-1])) + 0.5)]
