"""The pixels that a click or stroke relabels, found by growing a region from it.

A mark on a pixel that has its class already relabels nothing. One that contradicts the labels takes
the object that it lies in, if the image shows a clear one. Otherwise its extent is a guess: it
takes the nearby pixels that most likely share its error. They are so few that a wrong guess costs
little, unless the odds are good that a wide region is wrong.

A pixel joins a guess at this cost, which is taken from the log-odds that it shares the error. The
extra lead is how much surer the model is of the wrong class there than at the mark.

    _DISTANCE log(1 + distance) + _COLOUR sqrt|colour difference| + _BELIEF sqrt(extra lead / 2)

The constants were chosen on simulated clicks on the training images of the strokes tasks.
"""

import heapq
from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import logit
from skimage.measure import label

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import UNKNOWN, most_probable
from jsl_napari.backend.core.threads import cached_property, kernel
from jsl_napari.backend.corrections.outline import outlined

_DISTANCE, _COLOUR, _BELIEF = 0.7, 0.85, 1.5
"""The weights of that cost, from a logistic regression."""
_LIKELY = {False: 2.9, True: 4.0}
"""The greatest cost, by whether the image is a scene, whose errors are wider."""
_SURROUNDINGS = 48
"""Colour differences are in units of their spread within so many pixels of the mark."""
_SHARE = 0.05
"""A guess relabels at most this share of the pixels that the image is expected to have wrong."""
_BORDER_ERROR = {False: 1.5, True: 8.0}
"""The most wrong pixels expected for each pixel of border, however much the model doubts."""

_WIDE = 0.5, 1.5, 1.0
"""`_DISTANCE`, the factor on `_COLOUR`, and `_BELIEF`, for a wide region, on smoother colours."""
_PRIOR, _DEPTH, _ENCLOSED, _COST, _COMMON = 0.7, 0.63, 1.33, 0.72, 0.3
"""A logistic regression for the share of a wide region that has the mark's class. It rises with
the log of the mark's distance from labels of that class, and with their share of the region's
outline. It falls with the pixels' mean cost, and with the logit of the wrong label's share of
the image. It was fitted with the log of that share, and then adjusted."""
_FAR = 32
"""A greater distance from labels of the mark's class says no more."""
_MARGIN, _CAUTION = {False: 1.0, True: 1.25}, 0.5
"""The log-odds that a wide region needs, and how they rise with the log of its size in guesses."""
_WIDEST, _SPREAD = 16, 64
"""The largest wide region: so many times the largest guess, and times that distance squared."""

_SMOOTHINGS = 1.0, 2.5
"""The sigmas of the smoothing under which objects are sought, and wide regions."""
_RIM, _WITHIN = 1.5, {False: 0.5, True: 0.12}
"""A mark stands for an outlined object if it lies so many pixels inside, and this share of the
radius: for a false object, and for a missed one."""
_OTHERS = {False: 0.12, True: 0.33}
"""The most of such an object that has other labels. With more, the outline holds several."""
_INNER, _OUTER, _STABLE = 0.6, 1.3, 2.4
"""A region is stable if its area grows by less than `_STABLE` times, as the colour difference
that it allows goes from `_INNER` to `_OUTER` times its own."""
_CENTRAL, _DEEP = 0.27, 2.8
"""A mark stands for a stable object if its depth is `_CENTRAL` x the growth x the radius, and also
`_DEEP` pixels, since true outlines are seldom exact."""
_NECK, _CENTRE = 0.6, 0.45
"""A lobe ends where it narrows to `_NECK` of a mark's depth in it. The mark lies at least
`_CENTRE` as deep as the lobe's middle."""
_DOUBTED, _WAIST = 0.2, 0.55
"""The share of an object that counts as its most doubtful part; and how deep the waist of two
objects that touch can be, as a share of their joint radius."""
_LEAST, _SMALL, _LARGEST = 24, 64**2, 160**2
"""In pixels: the least area of an object, the most of a small one, and the most of any."""
_CLEAR = 1.6
"""An object that is not small must grow less than this, and leave most of its class alone."""


class Grower:
    """Grows marks on an image of (h, w, C) colours, and (K, h, w) log-odds and probabilities."""

    def __init__(self, colours: Floats, odds: Floats, probabilities: Floats, scene: bool) -> None:
        self._colours, self._odds, self._probabilities = colours, odds, probabilities
        self._scene = scene
        self.labels = most_probable(probabilities)
        """(h, w) the class indices before any correction."""

    def __call__(self, marks: Ints) -> Ints:
        """The class index of each pixel that an (h, w) map of marks relabels, and else UNKNOWN."""
        relabelled = np.full(marks.shape, UNKNOWN, np.int8)
        seen = np.zeros(marks.size, bool)
        for wanted, seeds, whole in self._strokes(marks):
            pixels = self._region(seeds, wanted, whole, seen)
            pixels = self._uncontested(pixels, seeds, marks.take(pixels), wanted)
            relabelled.put(pixels[self.labels.take(pixels) != wanted], wanted)
        return relabelled

    def _strokes(self, marks: Ints) -> Iterator[tuple[int, Ints, bool]]:
        """Each stroke's class, its pixels that contradict the labels, and if most of them do.

        A stroke whose wrong pixels are hemmed in by other marks has nowhere to grow.
        """
        marked = np.flatnonzero(marks != UNKNOWN)
        wrong = marks.take(marked) != self.labels.take(marked)
        if not wrong.any():
            return
        stroke = label(marks, background=UNKNOWN).take(marked)
        sizes, order = np.bincount(stroke), np.argsort(stroke[wrong], kind="stable")
        numbers, starts = np.unique(stroke[wrong][order], return_index=True)
        beside_free = cv2.dilate((marks == UNKNOWN).view(np.uint8), np.ones((3, 3), np.uint8))
        for number, seeds in zip(numbers, np.split(marked[wrong][order], starts[1:]), strict=True):
            if beside_free.take(seeds).any():
                yield int(marks.take(seeds[0])), seeds, 2 * len(seeds) >= sizes[number]

    @cached_property
    def _smoothed(self) -> list[Floats]:
        colours = self._colours
        return [cv2.GaussianBlur(colours, (0, 0), s).reshape(colours.shape) for s in _SMOOTHINGS]

    @cached_property
    def _class_areas(self) -> Ints:
        return np.bincount(self.labels.ravel(), minlength=len(self._odds))

    @cached_property
    def _allowance(self) -> int:
        """The most pixels that a guess relabels."""
        labels = self.labels
        border = (labels[1:] != labels[:-1]).sum() + (labels[:, 1:] != labels[:, :-1]).sum()
        doubt = labels.size - self._probabilities.max(0).sum(dtype=float)
        return int(_SHARE * min(doubt, _BORDER_ERROR[self._scene] * border))

    def _region(self, seeds: Ints, wanted: int, whole: bool, seen: Bools) -> Ints:
        """The flat pixels that `seeds` relabel as `wanted`: their object, or else a guess.

        Only a stroke that is wrong as a `whole` may take an object. A wide region replaces a guess
        or a small object.
        """
        found = self._object(seeds, wanted, seen) if whole else seeds[:0]
        small = (self.labels.take(found) != wanted).sum() <= self._allowance
        if small and len(wide := self._wide(seeds, wanted, seen)):
            return wide
        return found if len(found) else self._guess(seeds, wanted, seen)

    def _object(self, seeds: Ints, wanted: int, seen: Bools) -> Ints:
        """The larger of the outlined and the stable object around the seeds, or no pixels."""
        wrong = int(self.labels.take(seeds[len(seeds) // 2]))
        found = self._outlined(seeds, wrong, wanted), self._stable(seeds, wrong, wanted, seen)
        return max(found, key=len)

    def _outlined(self, seeds: Ints, wrong: int, wanted: int) -> Ints:
        """A compact object that stands out from the commoner of the two classes, however faint."""
        labels, missed = self.labels, self._class_areas[wanted] < self._class_areas[wrong]
        click = divmod(int(seeds[len(seeds) // 2]), labels.shape[1])
        pixels, depth = outlined(self._smoothed[0], labels == (wrong if missed else wanted), click)
        if depth < _RIM or (labels.take(pixels) != wrong).mean() > _OTHERS[missed]:
            return seeds[:0]
        share = depth / np.sqrt(len(pixels) / np.pi)
        central = share >= _WITHIN[missed]
        gap = self._in_a_gap(pixels, seeds, share, wrong, wanted)
        return pixels if central and not gap else seeds[:0]

    def _stable(self, seeds: Ints, wrong: int, wanted: int, seen: Bools) -> Ints:
        """The largest clear object of any shape that has the seeds in its middle, or no pixels.

        It is a region of like colour whose area hardly depends on how like they must be, as in
        maximally stable extremal regions. The less stable, the more central the seeds must lie.
        """
        labels, colours, found = self.labels, self._smoothed[0], seeds[:0]
        largest = min(max(self._class_areas[wrong] // 2, _SMALL), _LARGEST, labels.size // 4)
        own = np.median(colours.reshape(labels.size, -1)[seeds], 0)
        references, most = np.tile(own, (len(seeds), 1)), int(1.5 * largest) + len(seeds)
        order, costs = _flood(
            seeds,
            colours,
            references,
            self._odds,
            labels,
            wanted,
            (0.0, 1.0, 0.0),
            np.inf,
            most,
            seen,
        )
        for area, growth in _stable_areas(costs**2, max(_LEAST, 2 * len(seeds))):
            if not len(found) < area <= largest or (area > _SMALL and growth > _CLEAR):
                continue
            lobe, depth = _lobe(order[:area], seeds, labels.shape)
            share = depth / np.sqrt(max(len(lobe), 1) / np.pi)
            central = depth >= _DEEP and share >= _CENTRAL * growth
            if central and not self._in_a_gap(lobe, seeds, share, wrong, wanted):
                found = max(found, lobe, key=len)
        return found

    def _in_a_gap(self, lobe: Ints, seeds: Ints, share: float, wrong: int, wanted: int) -> bool:
        """Whether seeds of a commoner class may mark a gap between two objects, not a false one.

        They lie where the model doubts the lobe most, or only a small `share` of its radius deep.
        """
        if self._class_areas[wanted] < self._class_areas[wrong]:
            return False
        own, around = (
            self._odds[wrong].take(p) - self._odds[wanted].take(p) for p in (seeds, lobe)
        )
        return bool(share < _WAIST or np.median(own) < np.quantile(around, _DOUBTED))

    def _guess(self, seeds: Ints, wanted: int, seen: Bools) -> Ints:
        """The pixels that most likely share the seeds' error."""
        y, x = np.divmod(seeds, self.labels.shape[1])
        weights = _DISTANCE, self._colour_weight(y, x), _BELIEF
        colours, limit, most = self._colours, _LIKELY[self._scene], len(seeds) + self._allowance
        return _flood(
            seeds,
            colours,
            colours[y, x],
            self._odds,
            self.labels,
            wanted,
            weights,
            limit,
            most,
            seen,
        )[0]

    def _wide(self, seeds: Ints, wanted: int, seen: Bools) -> Ints:
        """The largest region of the seeds' label that is likely enough to be wrong for its size."""
        labels, colours, unit = self.labels, self._smoothed[1], max(self._allowance, 1)
        y, x = np.divmod(seeds, labels.shape[1])
        rows, columns = box = self._around(y, x, _FAR)
        gaps = cv2.distanceTransform((labels[box] != wanted).view(np.uint8), cv2.DIST_L2, 5)
        depth = min(gaps[y - rows.start, x - columns.start].max(), _FAR)
        most = len(seeds) + int(min(_WIDEST * unit, _SPREAD * depth**2, _LARGEST))
        weights = _WIDE[0], _WIDE[1] * self._colour_weight(y, x), _WIDE[2]
        order, costs = _flood(
            seeds, colours, colours[y, x], self._odds, labels, wanted, weights, np.inf, most, seen
        )
        sizes = np.arange(1, len(order) + 1)
        common = self._class_areas[labels.take(seeds[len(seeds) // 2])] / labels.size
        odds = _PRIOR + _DEPTH * np.log(depth) - _COMMON * logit(common)
        odds += _ENCLOSED * _enclosure(order, labels, wanted) - _COST * costs.cumsum() / sizes
        needed = _MARGIN[self._scene] + _CAUTION * np.log(sizes / unit)
        likely = (odds > needed) & (sizes > len(seeds) + unit)
        return order[: sizes[likely].max(initial=0)]

    def _around(self, y: Ints, x: Ints, margin: int) -> Box:
        """The box of some pixels, with a margin."""
        box = Box.between((y.min(), x.min()), (y.max() + 1, x.max() + 1))
        return box.grown(margin, self.labels.shape)

    def _colour_weight(self, y: Ints, x: Ints) -> float:
        """`_COLOUR`, for the spread of colours around some pixels."""
        around = self._colours[self._around(y, x, _SURROUNDINGS)]
        step = max(around.shape[:2]) // _SURROUNDINGS + 1
        return float(_COLOUR / (around[::step, ::step].var((0, 1)).sum() + 1e-12) ** 0.25)

    def _uncontested(self, pixels: Ints, seeds: Ints, marks: Ints, wanted: int) -> Ints:
        """A region's `pixels`, less those that are more like a mark of another class inside it."""
        rivals = pixels[(marks != UNKNOWN) & (marks != wanted)]
        if not len(rivals):
            return pixels
        width, colours = self.labels.shape[1], self._colours.reshape(self.labels.size, -1)
        weight, places = self._colour_weight(*np.divmod(seeds, width)), np.divmod(pixels, width)

        def cost(sources: Ints) -> Floats:
            gap, nearest = KDTree(np.c_[np.divmod(sources, width)]).query(np.c_[places])
            difference = np.linalg.norm(colours[pixels] - colours[sources[nearest]], axis=1)
            return _DISTANCE * np.log1p(gap) + weight * np.sqrt(difference)

        return pixels[cost(seeds) < cost(rivals)]


@kernel
def _flood(
    seeds: Ints,
    colours: Floats,
    references: Floats,
    odds: Floats,
    labels: Ints,
    wanted: int,
    weights: tuple[float, float, float],
    limit: float,
    most: int,
    seen: Bools,
) -> tuple[Ints, Floats]:
    """Up to `most` pixels in the order in which they join the seeds, and the cost of each.

    The cheapest neighbour joins next, while it costs under `limit`. It is compared with the seed
    that reached it, whose colour is in `references`. If beliefs count, it must have that seed's
    label. `seen` is all False, and is left so.
    """
    height, width = labels.shape
    heap = [(0.0, np.int64(seeds[i]), np.int64(i)) for i in range(len(seeds))]
    heapq.heapify(heap)
    met = [np.int64(seed) for seed in seeds]
    for pixel in met:
        seen[pixel] = True
    order, costs, count = np.empty(most, np.int64), np.empty(most, np.float32), 0
    while heap and count < most:
        costs[count], pixel, i = heapq.heappop(heap)
        order[count], count = pixel, count + 1
        (row, column), (top, left) = divmod(pixel, width), divmod(np.int64(seeds[i]), width)
        wrong = labels[top, left]
        lead = odds[wrong, top, left] - odds[wanted, top, left]
        for y, x in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if not (0 <= y < height and 0 <= x < width) or seen[y * width + x]:
                continue
            difference = 0.0
            for c in range(colours.shape[2]):
                difference += (colours[y, x, c] - references[i, c]) ** 2
            cost = weights[1] * np.sqrt(np.sqrt(difference))
            if weights[2]:
                if labels[y, x] != wrong:
                    continue
                surer = max(odds[wrong, y, x] - odds[wanted, y, x] - lead, 0) / 2
                cost += weights[0] * np.log1p(np.hypot(y - top, x - left))
                cost += weights[2] * np.sqrt(surer)
            if cost < limit:
                seen[y * width + x] = True
                met.append(y * width + x)
                heapq.heappush(heap, (cost, y * width + x, i))
    for pixel in met:
        seen[pixel] = False
    return order[:count], costs[:count]


def _stable_areas(differences: Floats, least: int) -> list[tuple[int, float]]:
    """The areas at which a region grows least, and its growth there, largest first.

    `differences` are those in colour of its pixels, in the order in which they joined.
    """
    reached = np.maximum.accumulate(differences)
    levels = reached[-1] / _OUTER * np.geomspace(2**-10, 0.99, 100)
    inner, area, outer = (np.searchsorted(reached, f * levels) for f in (_INNER, 1, _OUTER))
    growth = np.where(inner >= least, outer / np.maximum(inner, 1), np.inf)
    best = (growth < _STABLE) & (growth == ndimage.minimum_filter1d(growth, 7))
    return sorted(set(zip(area[best].tolist(), growth[best].tolist(), strict=True)), reverse=True)


def _lobe(pixels: Ints, seeds: Ints, shape: tuple[int, ...]) -> tuple[Ints, float]:
    """The lobe of a region that holds the seeds, and how far they reach inside its outline.

    Specks of noise are filled in first. Seeds near a lobe's rim, or on a neck between two lobes,
    have none: they more likely mark a border or a gap.
    """
    points = np.array(np.divmod(pixels, shape[1]))
    corner = points.min(1, keepdims=True) - 2
    places, starts = tuple(points - corner), tuple(np.divmod(seeds, shape[1]) - corner)
    mask = np.zeros(np.max(places, 1) + 3, np.uint8)
    mask[places] = 1
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    inside = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    deepest = inside[starts].argmax()
    depth = float(inside[starts][deepest])
    cores = cv2.connectedComponents((inside >= _NECK * depth).view(np.uint8))[1]
    core = cores == cores[starts][deepest]
    gaps = np.hypot(*(np.indices(mask.shape).T - np.array(starts)[:, deepest]).T)
    sides = cv2.connectedComponents((inside > 1.1 * depth + 1).view(np.uint8))[1]
    if depth < _CENTRE * inside[core].max() or len(set(sides[gaps < 1.5 * depth]) - {0}) > 1:
        return pixels[:0], 0.0
    near = cv2.distanceTransform((~core).view(np.uint8), cv2.DIST_L2, 5) <= depth
    rows, columns = np.nonzero(near & (mask > 0)) + corner
    return rows * shape[1] + columns, depth


def _enclosure(order: Ints, labels: Ints, wanted: int) -> Floats:
    """The share of a region's outline that borders on `wanted`, as each of its pixels joins."""
    y, x = np.divmod(order, labels.shape[1])
    places = y + np.array([[0], [0], [1], [-1]]), x + np.array([[1], [-1], [0], [0]])
    beside = np.ravel_multi_index(places, labels.shape, "clip")
    turns = np.full(labels.size, len(order), np.int32)
    turns[order] = np.arange(len(order))
    outline = np.sign(turns[beside] - turns[order]).sum(0).cumsum()
    return (labels.take(beside) == wanted).sum(0).cumsum() / (outline + 1)
