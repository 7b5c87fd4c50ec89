"""The places most worth labelling next.

A place is worth much where the model wavers over a whole patch rather than along an outline. The
queue takes the best place of each likely class in turn, so that rare classes get their strokes.
A seeded luck scales each worth, since the very most doubtful places are mostly oddities.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Bools, Floats

_APART = 24
_PER_CLASS = 8
_PATCH = 3.0
_CURIOSITY = 0.3
"""The worth of a sure place. Strokes on doubtful ones alone would never show a typical pixel."""
_CLASS_TURN, _IMAGE_TURN = 0.5, 0.85
"""What is left of the worth of a class's and an image's other places once one is queued."""


@dataclass(frozen=True)
class Place:
    """A pixel of one image, the class that the model leans to there, and its worth from 0 to 1."""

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
    """Each class's most doubtful places, apart from each other and from `labelled` pixels."""
    doubt = (uncertainty(probabilities) + _CURIOSITY) / (1 + _CURIOSITY)
    fresh = ~ndimage.maximum_filter(labelled, _APART)
    luck = np.random.default_rng(int(doubt.sum())).random([n // _APART + 1 for n in doubt.shape])
    fresh = fresh * cv2.resize(luck**2, doubt.shape[::-1], interpolation=cv2.INTER_NEAREST)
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
