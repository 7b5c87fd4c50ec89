"""The paper's weak learner: a patch U, found by normalised correlation, stamps its mask V.

    v(I) = ([NCC(I, U) > theta] * V) > 0,  where * is convolution        (9)
    f(I) = alpha (v(I), OR-ed over scales) + beta                        (10)

`correlate` is NCC, `stamp` the convolution, `Patch.strength` the OR and `Patch.vote` f.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats

SCALES = (1.0, 0.8, 1.25)
"""The sizes at which a patch is sought, relative to its own. Part of the model format."""
FLAT = 0.004
"""A window whose standard deviation is less than this, one level in 255, matches nothing: its
correlation would be 0 / 0.
"""


def correlate(image: Floats, template: Floats) -> Floats:
    """Normalised cross-correlation with an odd-sized template, centred on each pixel."""
    size = template.shape[::-1]
    unit = template - template.mean()
    unit /= max(float(np.linalg.norm(unit)), 1e-12)
    image = image - np.float32(image.mean())
    mean, square = (cv2.blur(a, size, borderType=cv2.BORDER_REFLECT) for a in (image, image**2))
    spread = np.sqrt(np.maximum(square - mean * mean, 0))
    product = cv2.filter2D(image, -1, unit, borderType=cv2.BORDER_REFLECT)
    scale = np.maximum(spread, FLAT) * np.float32(np.sqrt(template.size))
    return np.where(spread > FLAT, product / scale, np.float32(0))


def rescaled(plane: Floats, scale: float) -> Floats:
    """A template or mask at another size, still odd in both directions."""
    height, width = (int(side * scale / 2) * 2 + 1 for side in plane.shape)
    return cv2.resize(plane.astype(np.float32), (width, height))


def stamp(scores: Floats, mask: Bools) -> Floats:
    """At each pixel, the best score of any placement of `mask` that covers it.

    So `stamp(NCC, V) > theta` is `([NCC > theta] * V) > 0`, for every theta at once.
    """
    return cv2.dilate(scores, mask[::-1, ::-1].astype(np.uint8))


@dataclass(frozen=True)
class Patch:
    """A template U with its mask V, and the stump by which it adds to the class `target`."""

    template: Floats
    mask: Bools
    target: int
    theta: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0

    @property
    def radius(self) -> int:
        """How far from a pixel the image bears on f there."""
        return int(max(self.template.shape) * max(SCALES)) + 2

    def strength(self, image: Floats, ignored: tuple[int, int] | None = None) -> Floats:
        """The greatest theta at which v is 1, at each pixel.

        The template is resized rather than the image, so a crop gives what the whole gives.
        Matches near `ignored`, the spot that the patch was cut from, do not count.
        """
        strongest = np.full(image.shape, -1, np.float32)
        for scale in SCALES:
            scores = correlate(image, rescaled(self.template, scale))
            if ignored is not None:
                cv2.circle(scores, ignored[::-1], len(self.template) // 2, (-1,), cv2.FILLED)
            mask = rescaled(self.mask.astype(np.float32), scale) > 0.4
            np.maximum(strongest, stamp(scores, mask), out=strongest)
        return strongest

    def vote(self, strength: Floats) -> Floats:
        """Equation 10, f = alpha v + beta, where v = [strength > theta]."""
        return np.where(strength > self.theta, self.alpha + self.beta, self.beta).astype("f4")
