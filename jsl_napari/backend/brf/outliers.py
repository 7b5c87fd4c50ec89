"""Outlier exposure: what no stroke resembles is taught as the commonest class.

Strokes on a few planes miss much of what a volume holds, and a network gives such places any class.
Most of them belong to the commonest one, or the user would have marked them. So unlabelled nodes
that are unlike all the strokes of the other classes join the training, the more of them the further
that class leads. Where strokes cover all that there is, or classes are equally common, none does.

Hendrycks, Mazeika and Dietterich, "Deep anomaly detection with outlier exposure", 2019.
"""

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.numerics.distances import squared_distances

_NEAR, _FAR = 1.3, 1.7
"""Between these distances from the rarer classes, a node turns into an outlier. The unit is the
median distance from a sample of those classes to the nearest of another stroke."""
_NEARER = 0.9
"""A node is none if the rarer classes are nearer than this share of its distance from the
commonest. It is then an extreme case of one of them, such as a very bright nucleus."""
_WEIGHT = 2.5
"""What the outliers would weigh, where the labels weigh 1, were all nodes outliers."""


def outlier_weights(
    x: Floats, truth: Ints, gesture: Ints, unlabelled: Floats, shares: Floats
) -> Floats:
    """The weight of each of the (U, D) `unlabelled` nodes, beside (S, D) samples that weigh 1.

    `shares` are the (K,) estimated shares of the classes in the images.
    """
    rarer, (second, first) = truth != shares.argmax(), np.sort(shares / shares.sum())[-2:]
    if rarer.all() or not rarer.any():
        return np.zeros(len(unlabelled))
    among = np.where(gesture[rarer, None] == gesture, np.inf, squared_distances(x[rarer], x))
    unit, squares = np.median(among.min(1)) ** 0.5 + 1e-6, squared_distances(unlabelled, x)
    apart, from_commonest = (np.sqrt(squares[:, own].min(1).clip(0)) for own in (rarer, ~rarer))
    degree = np.interp(apart / unit, (_NEAR, _FAR), (0, 1)) * (apart > _NEARER * from_commonest)
    return degree * (_WEIGHT * (first - second) / len(unlabelled))
