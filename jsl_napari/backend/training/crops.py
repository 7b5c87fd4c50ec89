"""What the U-Nets of a thorough training learn from: random crops, turned and distorted.

They are cut from a `Pool` of the parts of the training images that are richest in labels. A few
strokes are soon learned by heart, so every crop is seen at another angle, scale and exposure. Its
beliefs are blotted or left out, or the networks would only copy them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from jsl_napari.backend.brf.fine_context import (
    BELIEF_RANGE,
    BELIEF_UNIT,
    ImagePlanes,
    log_beliefs,
    network_input,
    with_detail,
)
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import Example, richest_boxes
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.core.threads import in_threads, kernel, map_with_progress
from jsl_napari.backend.features.filters import SCALES, blur
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.training_set import TrainingSet

CROPS, SIDE = 8, 48
"""The crops of a batch, and their side in pixels. Many small ones vary more than a few large."""
_STAGE = "Reading the beliefs"
_PART_SIDE, _POOL_BYTES = 256, 2**28
"""The least side into which images are split, and the memory budget of a pool."""
_LEVEL = np.float32(BELIEF_RANGE / 126)
"""A pool keeps log-beliefs in one byte, as multiples of this."""
_MEASURED = 100_000
"""About how many pixels the planes' statistics are taken from."""
_TILT, _OFF_CENTRE = 0.15, 0.35
"""The most that a scene is turned, in radians, and that a crop is moved, as a share of its side."""
_NOISE_SIDE, _BLOT_SIDE = 256, 13
"""The side of the maps of noise, of which each crop takes a random part, and that of a blot."""


@dataclass(frozen=True)
class Part:
    """A box in a plane of an example, whose pixels are the `rows` of a pool.

    Its nodes have `folds`. `plane` is its place along Z in a volume, and () in a picture.
    """

    example: int
    plane: tuple[int, ...]
    box: Box
    rows: slice
    folds: Ints


@dataclass(frozen=True)
class Pool:
    """Some parts of the training images, with their N pixels listed one after another."""

    parts: list[Part]
    planes: ImagePlanes
    values: Floats
    """(N, P) the standardised planes."""
    levels: Ints
    """(N, K) the held-out `log_beliefs`, in multiples of `_LEVEL`."""
    fitted: Ints
    """(N, K) the same from all the field's networks, which know the labels nearby. Dense labels
    need no guesses, and have the held-out ones here too."""
    labels: Ints
    """(N,) class indices, and UNKNOWN where unlabelled."""
    folds: Ints
    """(N,) each pixel's fold."""

    def logs(self, rows: slice, fitted: bool = False) -> Floats:
        """The (K, n) held-out or `fitted` log-beliefs of some pixels."""
        return np.ascontiguousarray((self.fitted if fitted else self.levels)[rows].T) * _LEVEL

    def input_of(self, part: Part) -> Floats:
        """The networks' input for a whole part, undistorted."""
        shape = part.box.shape
        values = self.values[part.rows].reshape(*shape, -1)
        return network_input(values, self.logs(part.rows).reshape(-1, *shape))

    def places_of(self, samples: Samples, examples: int) -> Ints:
        """(S,) each sample's pixel, or -1. Images after the first `examples` are their mirrors."""
        places = np.full(len(samples.y), -1)
        for part in self.parts:
            copies = samples.images[part.example :: examples]
            for mirror, image in enumerate(copies):
                *z, y, x = image.grid.positions(image.pixels)
                points = np.c_[y, image.labels.shape[-1] - 1 - x if mirror else x] - part.box.start
                inside = ((points >= 0) & (points < part.box.shape)).all(1)
                inside &= np.equal(z, part.plane).all(0) if z else True
                flat = points[inside] @ (part.box.shape[1], 1)
                places[image.samples][inside] = part.rows.start + flat
        return places


def _richest_parts(
    examples: Sequence[Example], most: int
) -> list[tuple[int, tuple[int, ...], Box]]:
    """The example, plane and box of each part. Past the labelled planes, others fill the budget.

    Those teach through their guesses what the specimen looks like elsewhere.
    """
    planes = [(i, z) for i, own in enumerate(examples) for z in np.ndindex(own.labels.shape[:-2])]
    flat = [replace(examples[i], labels=examples[i].labels[z]) for i, z in planes]
    parts = [(*planes[n], box) for n, box in richest_boxes(flat, _PART_SIDE, most)]
    room, taken = most - sum(box.size for *_, box in parts), {part[:2] for part in parts}
    for n in np.random.default_rng(0).permutation(len(planes)).tolist():
        if planes[n][1] and planes[n] not in taken and flat[n].labels.size <= room:
            parts.append((planes[n][0], planes[n][1], Box.whole(flat[n].labels.shape)))
            room -= flat[n].labels.size
    return sorted(parts, key=lambda part: part[:2])


def gather_pool(
    training_set: TrainingSet,
    folds: Sequence[Ints],
    cache: FeatureCache,
    field: RandomField,
    most: int,
) -> Work[Pool]:
    """About `most` pixels of the examples, or what fits the budget, with the field's beliefs."""
    examples = training_set.examples
    channels, classes = cache.extractor.preprocessor.channels, len(field.prior)
    most = min(most, _POOL_BYTES // (12 * channels + 4 * classes + 8))
    parts, count = [], 0
    for i, plane, box in _richest_parts(examples, most):
        grid = examples[i].grid
        layer = folds[i][tuple(z // grid.strides[0] for z in plane)]
        own = layer[Grid(grid.shape[-2:]).cells_of(box)]
        parts.append(Part(i, plane, box, slice(count, count := count + box.size), own))
    levels, labels, fold = (np.empty(shape, np.int8) for shape in ((count, classes), count, count))
    fitted = np.empty_like(levels) if training_set.strokes else levels

    # An example that the cache has no room for is not measured again for each of its parts.
    features_of = lru_cache(2)(lambda i: cache(examples[i]))

    @lru_cache(2)
    def inferences(i: int, box: Box | None) -> list[Inference]:
        """Held-out and fitted, on a box of a picture, or on all of a volume for its context."""
        features = features_of(i) if box is None else features_of(i).within(box)
        own = folds[i] if box is None else folds[i][examples[i].grid.cells_of(box)]
        return [
            Inference(field, features, held) for held in (own, None)[: 1 + training_set.strokes]
        ]

    def measure(part: Part) -> tuple[Floats, Floats, Ints]:
        """Fill in the part's rows. Returns its planes, and some of their values with classes."""
        found = inferences(part.example, None if part.plane else part.box)
        inside = (*part.plane, *part.box) if part.plane else Box.whole(part.box.shape)
        for inference, table in zip(found, (levels, fitted), strict=False):
            logs = log_beliefs(inference.odds()[:, *inside]).reshape(classes, -1)
            table[part.rows] = np.rint(logs.T / _LEVEL)
        labels[part.rows] = examples[part.example].labels[*part.plane, *part.box].ravel()
        fold[part.rows] = Grid(part.box.shape).repeated(part.folds).ravel()
        some, appearance = (
            slice(None, None, count // _MEASURED | 1),
            found[0].features.appearance[inside].copy(),
        )
        values = with_detail(appearance).reshape(part.box.size, -1)[some].copy()
        return appearance, values, logs[:, some].argmax(0)

    # The parts of a volume share its beliefs, which take all threads.
    each = map if training_set.scaling.volumetric else in_threads
    measured = yield from map_with_progress(_STAGE, measure, parts, each)
    images, some_values, likely = zip(*measured, strict=True)
    planes = ImagePlanes.learn(np.vstack(some_values), np.concatenate(likely))
    values = np.empty((count, len(planes.mean)), np.float32)
    for part, image in zip(parts, images, strict=True):
        values[part.rows] = planes(image).reshape(part.box.size, -1)
        yield Snapshot(_STAGE, len(parts), len(parts))
    return Pool(parts, planes, values, levels, fitted, labels, fold)


@dataclass(frozen=True)
class Distortion:
    """The most by which a crop may differ from its image."""

    zoom: float
    """In the log of its scale."""
    gain: float
    """In the log of its contrast. Each plane adds a third as much of its own."""
    offset: float
    """In spreads of each plane, and so is `noise`."""
    noise: float
    blots: float
    """In its log-beliefs."""
    blind: float
    """The share of the crops that have no beliefs at all."""


@kernel
def _warp(image: Floats, levels: Ints, matrix: Floats, out: Floats, nearest: Ints) -> None:
    """Interpolate an (H, W, P) image at `matrix` times (y, x, 1), with y and x from `out`'s middle.

    The image is mirrored past its edges. The last planes of `out` get the (H W, K) `levels` of the
    nearest pixel, and `nearest` gets its flat index.
    """
    height, width, planes = image.shape
    for y in range(SIDE):
        for x in range(SIDE):
            down, across = y - (SIDE - 1) / 2, x - (SIDE - 1) / 2
            v = abs(matrix[0, 0] * down + matrix[0, 1] * across + matrix[0, 2])
            u = abs(matrix[1, 0] * down + matrix[1, 1] * across + matrix[1, 2])
            v, u = max(min(v, 2 * height - 2 - v), 0.0), max(min(u, 2 * width - 2 - u), 0.0)
            top, left = int(v), int(u)
            low, right = min(top + 1, height - 1), min(left + 1, width - 1)
            a, b = np.float32(v - top), np.float32(u - left)
            for p in range(planes):
                upper = image[top, left, p] + b * (image[top, right, p] - image[top, left, p])
                lower = image[low, left, p] + b * (image[low, right, p] - image[low, left, p])
                out[p, y, x] = upper + a * (lower - upper)
            nearest[y, x] = pixel = int(v + 0.5) * width + int(u + 0.5)
            for k in range(levels.shape[1]):
                out[planes + k, y, x] = levels[pixel, k]


@kernel
def _distort(crop: Floats, terms: Floats, noise: Floats, top: int, left: int) -> None:
    """Give each plane a gain, an offset, a slope and some noise: its row of `terms`."""
    for p in range(len(crop)):
        gain, offset, slope, strength = terms[p, 0], terms[p, 1], terms[p, 2], terms[p, 3]
        for y in range(SIDE):
            row, grain = crop[p, y], noise[p, top + y, left:]
            for x in range(SIDE):
                row[x] = gain * row[x] + offset + slope * (x / SIDE - 0.5) + strength * grain[x]


class Cropper:
    """Cuts crops from a pool. Those of `upright` images are flipped, and turned only a little."""

    def __init__(
        self, pool: Pool, distortion: Distortion, upright: bool, rng: np.random.Generator
    ) -> None:
        self._pool, self._distortion, self._rng = pool, distortion, rng
        self._turn = _TILT if upright else np.pi
        self._stops = np.array([part.rows.stop for part in pool.parts])
        size = _NOISE_SIDE, _NOISE_SIDE
        white = rng.standard_normal((pool.values.shape[1], *size), np.float32)
        grain = np.stack([blur(own, SCALES[0]) for own in white])
        coarse = rng.standard_normal((pool.levels.shape[1], *np.floor_divide(size, _BLOT_SIDE)))
        blots = np.stack([cv2.resize(own, size, interpolation=cv2.INTER_CUBIC) for own in coarse])
        self._noise = np.vstack([grain / grain.std(), blots - blots.mean(0)], dtype=np.float32)

    def cut(self, near: Ints, out: Floats) -> Ints:
        """Fill `out` with a crop round each of the pixels `near`, one below the other.

        `out` is the networks' (P + K, CROPS * SIDE, SIDE) input. Returns the pixels that it shows.
        """
        pool, shown = self._pool, np.empty(out.shape[1:], np.intp)
        matrices, terms = self._matrices(), self._terms()
        corners = self._rng.integers(_NOISE_SIDE - SIDE, size=(CROPS, 2))
        for n, pixel in enumerate(near.tolist()):
            part = pool.parts[self._stops.searchsorted(pixel, "right")]
            rows, shape = slice(n * SIDE, (n + 1) * SIDE), part.box.shape
            matrices[n, :, 2] += divmod(pixel - part.rows.start, shape[1])
            image = pool.values[part.rows].reshape(*shape, -1)
            _warp(image, pool.levels[part.rows], matrices[n], out[:, rows], shown[rows])
            _distort(out[:, rows], terms[n], self._noise, *corners[n])
            shown[rows] += part.rows.start
        return shown

    def _matrices(self) -> Floats:
        """(CROPS, 2, 3) random maps from a crop to its image."""
        turn, zoom, flip, *shift = self._rng.uniform(-1, 1, (5, CROPS))
        axis = np.exp(self._distortion.zoom * zoom + 1j * self._turn * turn)
        cos, sin, flip = axis.real, axis.imag, np.copysign(1, flip)
        down, across = _OFF_CENTRE * SIDE * np.array(shift)
        return np.stack([cos, sin * flip, down, -sin, cos * flip, across], 1).reshape(-1, 2, 3)

    def _terms(self) -> Floats:
        """(CROPS, P + K, 4) random terms for `_distort`."""
        most, count = self._distortion, self._pool.values.shape[1]
        gain, slope, noise, blots = self._rng.uniform(-1, 1, (4, CROPS, 1))
        gains, offsets = self._rng.uniform(-1, 1, (2, CROPS, count))
        sighted = self._rng.random((CROPS, 1)) >= most.blind
        terms = np.zeros((CROPS, len(self._noise), 4), np.float32)
        planes, beliefs = terms[:, :count], terms[:, count:]
        planes[..., 0] = np.exp(most.gain * (gain + gains / 3))
        planes[..., 1], planes[..., 2] = most.offset * offsets, most.offset * slope
        planes[..., 3] = most.noise * noise.clip(0)
        beliefs[..., 0] = sighted * _LEVEL / BELIEF_UNIT
        beliefs[..., 3] = sighted * most.blots * (1 + blots) / 2 / BELIEF_UNIT
        return terms
