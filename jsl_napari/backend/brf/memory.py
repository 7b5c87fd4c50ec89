"""A summary of the training data, against forgetting: a Gaussian for each class, and no image.

Adapting a model draws samples from them, and trains it to keep its old log-odds on those.
"""

from dataclasses import astuple, dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.numerics.pca import principal_components

_RANK = 24
"""The principal components kept of each covariance. Each adds a row of features to the model."""
_MAX_ROWS = 1500
"""The most samples that a Gaussian is fitted to, which bounds the time."""


@dataclass(frozen=True)
class Memory:
    """Gaussians over (region features, pixel features, log-odds), one for each class seen.

    Each covariance is of low rank plus diagonal: factors.T @ factors + diag(rest**2).
    """

    regions: int
    """How many of the entries are region features."""
    means: Floats
    """(Gaussians, size)."""
    factors: Floats
    """(Gaussians, rank, size): principal directions, times their standard deviations."""
    rest: Floats
    """(Gaussians, size): the standard deviations that those leave over."""

    @classmethod
    def of(cls, regions: int, rows: Floats, labels: Ints) -> "Memory":
        """Summarise (N, size) rows by their class."""

        def gaussian(label: int) -> tuple[Floats, Floats, Floats]:
            x = rows[labels == label]
            x = x[:: len(x) // _MAX_ROWS + 1]
            mean, spread = x.mean(0), x.std(0) + 1e-6
            standard = (x - mean) / spread
            variances, axes = principal_components(standard, _RANK)
            factors = (axes * np.sqrt(variances)).T
            rest = np.sqrt(np.maximum(standard.var(0) - (factors**2).sum(0), 0))
            return mean, factors * spread, rest * spread

        gaussians = in_threads(gaussian, np.unique(labels).tolist())
        return cls(regions, *(np.array(part, np.float32) for part in zip(*gaussians, strict=True)))

    def widened(self, size: int, odds: float) -> "Memory":
        """The same memory with room for new classes, whose log-odds were always `odds`."""
        more = (0, size - self.means.shape[1])
        means = np.pad(self.means, ((0, 0), more), constant_values=odds)
        factors = np.pad(self.factors, ((0, 0), (0, 0), more))
        return Memory(self.regions, means, factors, np.pad(self.rest, ((0, 0), more)))

    def __add__(self, other: "Memory") -> "Memory":
        pairs = zip(astuple(self)[1:], astuple(other)[1:], strict=True)
        return Memory(self.regions, *map(np.concatenate, pairs))

    def recall(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw `count` samples from each Gaussian: (Gaussians x count, size)."""
        kinds, rank, size = self.factors.shape
        main = rng.standard_normal((kinds, count, rank), np.float32) @ self.factors
        rest = rng.standard_normal((kinds, count, size), np.float32) * self.rest[:, None]
        return (self.means[:, None] + main + rest).reshape(-1, size)
