"""Lets the best scored masks take the place of the beliefs' parts, as the first guess at objects.

A mask that holds one pixel of the background conflicts with the background's segment. So no tiling
could hold a proposer's masks, unless the other segments make room for them.
"""

from collections.abc import Iterable

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.segments.connected import Components, pieces
from jsl_napari.backend.segments.proposers import Drawn

_LIKELY, _SHARED = 0.35, 0.2
"""A mask is adopted if it has this score, and at most this share of it lies in better ones."""
_EXPLAINED = {False: 0.5, True: 0.7}
"""If masks hold this share of a part, its other pixels are taken for background. A scene needs
more, since they may well be the legs of a person whose coat is the mask."""
_SURE = 0.6
"""The share of a pixel's beliefs that moves to the class that the masks give it."""


def adopted(masks: Iterable[Drawn], shape: tuple[int, ...]) -> Ints:
    """A map that numbers the likely masks from 1, best first."""
    numbers, count = np.zeros(shape, np.int32), 0
    for pixels, _ in sorted((m for m in masks if m.score > _LIKELY), key=lambda m: -m.score):
        if (free := numbers.take(pixels) == 0).mean() > 1 - _SHARED:
            numbers.put(pixels[free], count := count + 1)
    return numbers


def adopting(
    numbers: Ints, beliefs: Floats, found: Components, things: Bools, scene: bool
) -> tuple[Floats, Components]:
    """The (K, ...) `beliefs` and their components, in which each numbered mask is a part."""
    masked, labels = numbers > 0, most_probable(beliefs)
    sums = np.array([np.bincount(numbers[masked], own[masked]) for own in beliefs])
    kinds = np.where(masked, np.where(things[:, None], sums, -1).argmax(0)[numbers], labels)
    parts = found.parts
    if not things.all():
        share = np.bincount(parts.ravel(), masked.ravel()) / np.bincount(parts.ravel()).clip(1)
        rim = ~masked & things[labels] & (share > _EXPLAINED[scene])[parts]
        kinds[rim] = np.flatnonzero(~things)[beliefs[~things][:, rim].argmax(0)]
    moved, beliefs = kinds != labels, beliefs.copy()
    given = np.arange(len(beliefs))[:, None] == kinds[moved]
    beliefs[:, moved] += _SURE * (given - beliefs[:, moved])
    whole = pieces(kinds, np.zeros_like(numbers), 0)
    own = np.where(masked, -numbers, np.where(things[kinds], parts, 0))
    return beliefs, Components(whole, pieces(own, whole, 0))
