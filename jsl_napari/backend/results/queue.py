"""The places most worth labelling next.

The most doubtful pixels of all are mostly oddities, and a stroke on one teaches little. So a place
is worth the doubt of all the pixels that look more like it than like anything labelled so far, with
each class counting alike, times the square of its own doubt. Places are taken greedily, and each
then counts as labelled, so that the next shows something else: the facility location problem.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.geometry import smoothed
from jsl_napari.backend.features.tables import Features
from jsl_napari.backend.numerics.distances import squared_distances

_APART = 24
"""Places are so many pixels apart at the working scale, so that one stroke does not serve two."""
_PATCH = 1.5
"""The sigma over which probabilities are averaged, in pixels, so lone pixels draw no stroke."""
_SURE_WORTH = 0.3
"""The worth of a sure pixel. Strokes on doubtful ones alone would never show a typical one."""
_PARTS = 1, 1, 0.7
"""How much the filters, the region features and the probabilities count in likeness."""
_DRAWN, _CANDIDATES, _LABELLED = 6000, 1600, 1000
"""The pixels of an image that are looked at; and the most candidates and labelled pixels that are
compared, in an image and in all. The time grows as the product of these."""
_LENGTH = 100
"""The most places in a queue. Retraining is due long before its end."""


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
        From 0 to 1, as a share of the first place's.
    image : int
        An index into the results that `queue` was given.
    plane : int or None
        Its place along Z, in a volume.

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
    plane: int | None = None

    @property
    def pixel(self) -> tuple[int, ...]:
        """Its index in the labels: the row and the column, after the plane in a volume."""
        return (
            (self.row, self.column) if self.plane is None else (self.plane, self.row, self.column)
        )


def uncertainty(probabilities: Floats) -> Floats:
    """One minus the lead of the likeliest class over the next, for (K, H, W) probabilities."""
    first, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(first, plane), out=second)
        np.maximum(first, plane, out=first)
    return 1 - first + second


@dataclass(frozen=True)
class Candidates:
    """N pixels of an image that might be queued, in random order, and some labelled ones."""

    model: Hashable
    """Candidates can be compared only if this is equal."""
    class_ids: tuple[int, ...]
    points: Ints
    """(N, axes) their places in the image."""
    apart: Floats
    """(axes,) `_APART`, in the image's planes and pixels."""
    area: Floats
    """(N,) how much of the image each stands for."""
    unlabelled: tuple[Floats, ...]
    """Their filter responses, their region features and their probabilities, a row for each."""
    labelled: tuple[Floats, ...]
    """The same for the labelled pixels."""


def find_candidates(
    features: Features,
    probabilities: Floats,
    labelled: Bools,
    model: Hashable,
    class_ids: tuple[int, ...],
    zoom: Floats,
) -> Candidates:
    """Draw pixels away from the `labelled` ones, as many of each class as far as that can be.

    `probabilities` are (K, h, w), and `zoom` takes their rows and columns to the image's.
    """
    # The root softens them: on what it has never seen, a model is surer than it should be.
    grid = features.grid
    smooth = np.array([smoothed(np.sqrt(own), _PATCH, grid.voxel) for own in probabilities])
    smooth = (smooth / smooth.sum(0)).reshape(len(smooth), -1)
    near = ndimage.maximum_filter(labelled, grid.steps(_APART)) if labelled.any() else labelled
    rng, free = np.random.default_rng(0), np.flatnonzero(~near)
    drawn = rng.choice(free, min(_DRAWN, len(free)), replace=False)
    chance = (smooth[:, drawn] / (smooth.mean(1, keepdims=True) + 1e-6)).sum(0)
    order = np.argsort(rng.exponential(size=len(drawn)) / chance)[:_CANDIDATES]
    known = rng.permutation(np.flatnonzero(labelled)[::12])[:_LABELLED]

    def described(pixels: Ints) -> tuple[Floats, ...]:
        regions = features.regions[grid.node_of(pixels)]
        return features.at(pixels), regions, smooth[:, pixels].T

    points = (np.column_stack(grid.positions(drawn[order])) + 0.5) * zoom
    where = points.astype(int), grid.steps(_APART) * zoom, 1 / chance[order]
    return Candidates(model, class_ids, *where, described(drawn[order]), described(known))


def _likeness(unlabelled: Sequence[Floats], labelled: Sequence[Floats]) -> tuple[Floats, Floats]:
    """From 0 to 1: (N, N) among the candidates, and (N,) to the most alike labelled pixel.

    It falls to 1 / e at the median distance to the labels, so it gets finer as they get denser.
    """
    parts = [
        (np.vstack([own, known]) - own.mean(0)) * (part / (own.std(0) + 1e-4) / len(own.T) ** 0.5)
        for own, known, part in zip(unlabelled, labelled, _PARTS, strict=True)
    ]
    count, x = len(unlabelled[0]), np.hstack(parts)
    among, to_labels = np.hsplit(squared_distances(x[:count], x), [count])
    # Without labels, a few of the candidates stand in for them.
    scale = np.median((to_labels if to_labels.size else among[:, :20]).min(1)) + 1e-3
    return np.exp(-among / scale), np.exp(-to_labels / scale).max(1, initial=0)


def _greedy(images: dict[int, Candidates]) -> Iterator[Place]:
    """The places of some images that one model has labelled, best first."""
    every, each = [*images.values()], -(-_CANDIDATES // len(images))
    picked = np.random.default_rng(0).permutation(sum(len(own.area[:each]) for own in every))

    def joined(arrays: Sequence[Array]) -> Array:
        return np.concatenate([own[:each] for own in arrays])[picked[:_CANDIDATES]]

    unlabelled = [joined(part) for part in zip(*(own.unlabelled for own in every), strict=True)]
    labelled = [
        np.concatenate([own[: _LABELLED // len(images) + 1] for own in part])
        for part in zip(*(own.labelled for own in every), strict=True)
    ]
    image = joined([np.full(len(own.area), i) for i, own in images.items()])
    # A picture's points get a plane of 0, to go with those of volumes.
    points = joined([np.pad(own.points, ((0, 0), (3 - len(own.apart), 0))) for own in every])
    probabilities = unlabelled[2]
    area = probabilities * joined([own.area for own in every])[:, None]
    doubt = (uncertainty(probabilities.T[..., None])[:, 0] + _SURE_WORTH) / (1 + _SURE_WORTH)
    demand = (area / (area.sum(0) + 1e-9)).mean(1) * doubt
    likeness, served = _likeness(unlabelled, labelled)
    gain, open_ = demand @ np.maximum(likeness - served[:, None], 0), np.ones(len(image), bool)
    while (worth := gain * doubt**2 * open_)[best := int(worth.argmax())] > 1e-6:
        own, (plane, row, column) = images[int(image[best])], points[best].tolist()
        class_id = own.class_ids[int(probabilities[best].argmax())]
        axes, found = len(own.apart), (class_id, float(worth[best]), int(image[best]))
        yield Place(row, column, *found, plane if axes == 3 else None)
        better = np.flatnonzero(likeness[best] > served)
        before, after = served[better, None], likeness[best, better, None]
        gain -= demand[better] @ (likeness[better].clip(before, after) - before)
        served[better] = after[:, 0]
        open_ &= (image != image[best]) | (
            np.abs(points - points[best])[:, -axes:] >= own.apart
        ).any(1)


def in_order(images: Sequence[Candidates | None]) -> list[Place]:
    """The queue of some images, best first. The first place has a worth of 1."""
    groups: dict[Hashable, dict[int, Candidates]] = {}
    for i, own in enumerate(images):
        if own is not None and len(own.points):
            groups.setdefault((own.model, own.class_ids), {})[i] = own
    places = [place for group in groups.values() for place in islice(_greedy(group), _LENGTH)]
    places.sort(key=lambda place: -place.worth)
    return [replace(place, worth=place.worth / places[0].worth) for place in places]
