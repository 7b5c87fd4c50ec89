"""Messages between pixels: context that is finer than the grid of nodes."""

from typing import Protocol

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.features.extractor import Features


class FineMessage(Protocol):
    """A message function g that is evaluated once, at every pixel."""

    @property
    def description(self) -> str:
        """What it looks at, in a few words."""

    def __call__(self, features: Features, odds: Floats, folds: Ints | None) -> Floats:
        """What it adds to G, given the last round's (K, H, W) log-odds. It may have fewer classes.

        For a training image, `folds` has each node's fold, and the answer is held out.
        """
