"""The places most worth labelling next.

A place is worth much where the model is uncertain over a whole patch rather than along an outline.
The queue takes the best place of each likely class in turn, so that rare classes get their strokes.
A seeded random factor scales each worth, since the most uncertain places of all are mostly
oddities.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Bools, Floats

_APART = 24
"""Places are so many pixels apart at the working scale, so that one stroke does not serve two."""
_PER_CLASS = 8
"""The most places for each class in one image, which keeps the queue short."""
_PATCH = 3.0
"""The sigma over which uncertainty is averaged, in pixels. More hides outlines, and small
objects."""
_SURE_WORTH = 0.3
"""The worth of a sure place. Strokes on uncertain ones alone would never show a typical pixel."""
_CLASS_TURN, _IMAGE_TURN = 0.5, 0.85
"""What is left of the worth of a class's and an image's other places once one is queued."""


@dataclass(frozen=True)
class Place:
    """A pixel that is worth labelling, as `queue` lists them.

    Attributes
    ----------
    row, column : int
        Where it lies.
    class_id : int
        The class that the model leans to there.
    worth : float
        From 0 to 1.
    image : int
        An index into the results that `queue` was given.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> from jsl_napari.synthetic import desk_scene
    >>> result = jsl.load("desk").predict(desk_scene(0)[0])
    >>> place = jsl.queue([result])[0]
    >>> place.image, 0 < place.worth <= 1
    (0, True)
    """

    row: int
    column: int
    class_id: int
    worth: float
    image: int = 0


def uncertainty(probabilities: Floats) -> Floats:
    """One minus the lead of the likeliest class over the next, for (K, H, W) probabilities."""
    first, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(first, plane), out=second)
        np.maximum(first, plane, out=first)
    return 1 - first + second


def find_places(
    probabilities: Floats, labelled: Bools, class_ids: tuple[int, ...], zoom: Floats
) -> list[Place]:
    """Each class's most uncertain places, apart from each other and from `labelled` pixels.

    `probabilities` are (K, h, w), and `zoom` takes their rows and columns to the image's.
    """
    doubt = (uncertainty(probabilities) + _SURE_WORTH) / (1 + _SURE_WORTH)
    fresh = ~ndimage.maximum_filter(labelled, _APART)
    factors = np.random.default_rng(int(doubt.sum())).random([n // _APART + 1 for n in doubt.shape])
    fresh = fresh * cv2.resize(factors**2, doubt.shape[::-1], interpolation=cv2.INTER_NEAREST)
    places = []
    for class_id, plane in zip(class_ids, probabilities, strict=True):
        worth = (
            cv2.GaussianBlur(2 * doubt * plane, (0, 0), _PATCH, borderType=cv2.BORDER_CONSTANT)
            * fresh
        )
        for _ in range(_PER_CLASS):
            y, x = divmod(int(worth.argmax()), worth.shape[1])
            if worth[y, x] < 1e-3:
                break
            row, column = ((np.array([y, x]) + 0.5) * zoom).astype(int).tolist()
            places.append(Place(row, column, class_id, min(float(worth[y, x]), 1.0)))
            worth[max(y - _APART, 0) : y + _APART, max(x - _APART, 0) : x + _APART] = 0
    return places


def in_order(places: Sequence[Sequence[Place]]) -> list[Place]:
    """Merge each image's places into one queue, which takes turns over classes and images."""
    waiting = [replace(p, image=i) for i, own in enumerate(places) for p in own]
    classes = np.unique([p.class_id for p in waiting], return_inverse=True)[1]
    images, worth = np.array([p.image for p in waiting]), np.array([p.worth for p in waiting])
    spots = np.array([(p.row, p.column) for p in waiting])
    queue = []
    while len(worth) and worth.max() > 0:
        best = int(worth.argmax())
        queue.append(waiting[best])
        same_image = images == images[best]
        worth[classes == classes[best]] *= _CLASS_TURN
        worth[same_image] *= _IMAGE_TURN
        worth[same_image & (np.abs(spots - spots[best]).max(1) < _APART)] = 0
    return queue
