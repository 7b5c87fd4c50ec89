"""The pixels that a click or stroke relabels, found by growing a region from it.

A mark on a pixel that has its class already relabels nothing. One that contradicts the labels takes
the object that it lies in, if the image shows a clear one. Otherwise its extent is a guess: it
takes the nearby pixels that most likely share its error. They are so few that a wrong guess costs
little, unless the odds are good that a wide region is wrong.

A pixel joins a guess at this cost, which is taken from the log-odds that it shares the error. The
extra lead is how much surer the model is of the wrong class there than at the mark.

    _DISTANCE log(1 + distance) + _COLOUR sqrt|colour difference| + _BELIEF sqrt(extra lead / 2)

The constants were chosen on simulated clicks on the training images of the strokes tasks.
They serve volumes too: a length is in pixel widths along every axis, and an area stands for the
ball that has it as its middle section. There, a region keeps to a box round its stroke.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import logit

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import strokes_at
from jsl_napari.backend.core.geometry import as_volume, depths, smoothed, volume_shape
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import UNKNOWN, most_probable
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.corrections.flooding import flood, lobe_of, stable_areas
from jsl_napari.backend.corrections.outline import REACH, border_of, outlined, radius_of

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
_GUESS = 150
"""The greatest middle section of a guess in a volume, which has far more wrong voxels to share."""
_THIN = 60
"""Most errors in a volume are thin shells. So a guess there takes at most so many voxels for each
pixel width that its mark lies from labels of its class."""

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
"""The most of such an object that has other labels. With more, the outline holds several. In a
volume the lesser share serves both, or the glow round a labelled object would pass for one."""
_CENTRAL, _DEEP = 0.27, 2.8
"""A mark stands for a stable object if its depth is `_CENTRAL` x the growth x the radius, and also
`_DEEP` pixels, since true outlines are seldom exact."""
_NECK = 0.6
"""A lobe ends where it narrows to this share of a mark's depth in it."""
_LABELLED_NECK = 0.85
"""`_NECK` for a lobe of the labels, in which objects that touch are joined more broadly."""
_DOUBTED, _WAIST = 0.2, 0.55
"""The share of an object that counts as its most doubtful part; and how deep the waist of two
objects that touch can be, as a share of their joint radius."""
_LEAST, _SMALL, _LARGEST = 24, 64**2, 160**2
"""In pixels: the least area of an object, the most of a small one, and the most of any."""
_CLEAR = 1.6
"""An object that is not small must grow less than this, and leave most of its class alone."""

_NEAR, _MOST_SECTION, _MOST_VOXELS = 48, 50**2, 40_000
"""In a volume, a grown region lies within so many pixels of its stroke, and has at most this middle
section and so many voxels. Growing more would be too slow. An outlined object may be larger."""
_BLOCK = 16, 128, 128
"""A volume is smoothed in blocks of this shape, as they are needed."""


class _Smoothed:
    """Colours under a Gaussian, worked out only where they are asked for."""

    def __init__(self, colours: Floats, sigma: float, grid: Grid) -> None:
        self._colours, self._sigma, self._grid = colours, sigma, grid
        self._values = np.empty(colours.shape, np.float32)
        self._block = _BLOCK if len(grid.shape) == 3 else grid.shape
        self._due = np.ones(Box.whole(grid.shape, 3).shrunk(self._block).shape, bool)

    def over(self, box: Box) -> Floats:
        """An array of all the image's colours, of which at least those in `box` are filled in."""
        grid, blocks = self._grid, box.shrunk(self._block)
        for own in ndimage.find_objects(self._due[blocks].view(np.uint8)):
            due = Box(own).moved(blocks.start)
            core = due.enlarged(self._block).grown(0, grid.shape)
            window = core.grown(grid.steps(4 * self._sigma), grid.shape)
            values = smoothed(self._colours[window], self._sigma, grid.voxel)
            self._values[core], self._due[due] = values[core.relative_to(window)], False
        return self._values


class Grower:
    """Grows marks on an image of (h, w, C) colours, and (K, h, w) log-odds and probabilities.

    A volume's have (z, h, w) in place of (h, w), and its planes lie `aspect` pixel widths apart.
    A stroke's region depends on no other mark, so only strokes that the last call lacked are grown.
    """

    def __init__(
        self, colours: Floats, odds: Floats, probabilities: Floats, scene: bool, aspect: float = 1.0
    ) -> None:
        self.probabilities, self._scene = probabilities, scene
        self._regions: dict[tuple[int, bool, bytes], Ints] = {}
        self.labels = most_probable(probabilities)
        """The class indices before any correction."""
        flat = len(as_volume(self.labels)) == 1  # One plane is a picture, whatever its axes.
        self._grid = grid = Grid(self.labels.shape[-2:] if flat else self.labels.shape, aspect)
        self._labels = self.labels.reshape(grid.shape)
        self._colours = np.ascontiguousarray(colours).reshape(*grid.shape, -1)
        self._odds = np.ascontiguousarray(odds).reshape(len(odds), -1)
        self._smoothed = [_Smoothed(self._colours, sigma, grid) for sigma in _SMOOTHINGS]
        self._largest = _LARGEST if flat else int(min(grid.sized(_MOST_SECTION), _MOST_VOXELS))

    def __call__(self, marks: Ints) -> Ints:
        """The class index of each pixel that a map of marks relabels, and else UNKNOWN."""
        relabelled = np.full(marks.shape, UNKNOWN, np.int8)
        seen, known, regions = np.zeros(marks.size, bool), self._regions, {}
        for wanted, seeds, whole in self._strokes(marks.reshape(self._grid.shape)):
            if (pixels := known.get(key := (wanted, bool(whole), seeds.tobytes()))) is None:
                pixels = self._region(seeds, wanted, whole, seen).copy()
            regions[key] = pixels
            pixels = self._uncontested(pixels, seeds, marks.take(pixels), wanted)
            relabelled.put(pixels[self.labels.take(pixels) != wanted], wanted)
        self._regions = regions
        return relabelled

    def _strokes(self, marks: Ints) -> Iterator[tuple[int, Ints, bool]]:
        """Each stroke's class, its pixels that contradict the labels, and if most of them do.

        A stroke whose wrong pixels are hemmed in by other marks has nowhere to grow.
        """
        marked = np.flatnonzero(marks != UNKNOWN)
        wrong = marks.take(marked) != self.labels.take(marked)
        if not wrong.any():
            return
        stroke = strokes_at(marks, marked)
        sizes, order = np.bincount(stroke), np.argsort(stroke[wrong], kind="stable")
        numbers, starts = np.unique(stroke[wrong][order], return_index=True)
        pixels, steps = marked[wrong][order], product((-1, 0, 1), repeat=marks.ndim)
        places = np.array(self._grid.positions(pixels)).T
        beside = (np.ravel_multi_index((places + step).T, marks.shape, "clip") for step in steps)
        free = np.any([marks.take(others) == UNKNOWN for others in beside], 0)
        parts = numbers, np.split(pixels, starts[1:]), np.logical_or.reduceat(free, starts)
        for number, seeds, beside_free in zip(*parts, strict=True):
            if beside_free:
                yield int(marks.take(seeds[0])), seeds, 2 * len(seeds) >= sizes[number]

    @cached_property
    def _class_areas(self) -> Ints:
        return np.array([np.count_nonzero(self.labels == k) for k in range(len(self._odds))])

    @cached_property
    def _allowance(self) -> int:
        """The most pixels that a guess relabels."""
        border = border_of(self._labels, self._grid)
        doubt = self.labels.size - self.probabilities.max(0).sum(dtype=float)
        most = _SHARE * min(doubt, _BORDER_ERROR[self._scene] * border)
        return int(most if self._labels.ndim == 2 else min(most, self._grid.sized(_GUESS)))

    def _region(self, seeds: Ints, wanted: int, whole: bool, seen: Bools) -> Ints:
        """The flat pixels that `seeds` relabel as `wanted`: their object, or else a guess.

        Only a stroke that is wrong as a `whole` may take an object, or in a volume a wide region.
        That replaces a guess or a small object.
        """
        found = self._object(seeds, wanted, seen) if whole else seeds[:0]
        small = (self.labels.take(found) != wanted).sum() <= self._allowance
        if not small:
            return found
        depth = self._depth(seeds, wanted)
        if (whole or self._labels.ndim == 2) and len(
            wide := self._wide(seeds, wanted, depth, seen)
        ):
            return wide
        return found if len(found) else self._guess(seeds, wanted, depth, seen)

    def _object(self, seeds: Ints, wanted: int, seen: Bools) -> Ints:
        """The largest of the outlined, stable and labelled object at the seeds, or no pixels."""
        wrong = int(self.labels.take(seeds[len(seeds) // 2]))
        found = [self._outlined(seeds, wrong, wanted), self._stable(seeds, wrong, wanted, seen)]
        if self._labels.ndim == 3 and self._class_areas[wrong] < self._class_areas[wanted]:
            found.append(self._labelled(seeds, wrong, wanted, seen))
        return max(found, key=len)

    def _labelled(self, seeds: Ints, wrong: int, wanted: int, seen: Bools) -> Ints:
        """The false object with the seeds in its middle, as its labels outline it, or no pixels.

        In a volume, an outline that is a little too tight would leave half of it behind.
        """
        if self._depth(seeds, wanted) < _DEEP:
            return seeds[:0]
        nearest = self._flood(seeds, wanted, (1.0, 0.0, 1e-6), np.inf, self._largest, seen)[0]
        lobe, depth = lobe_of(nearest, seeds, self._grid, _LABELLED_NECK)
        if depth < _DEEP or 2 * len(lobe) > self._largest:
            return seeds[:0]
        share = depth / radius_of(len(lobe), self._grid)
        return seeds[:0] if self._in_a_gap(lobe, seeds, share, wrong, wanted) else lobe

    def _outlined(self, seeds: Ints, wrong: int, wanted: int) -> Ints:
        """A compact object that stands out from the commoner of the two classes, however faint."""
        grid, missed = self._grid, self._class_areas[wanted] < self._class_areas[wrong]
        middle = seeds[[len(seeds) // 2]]
        box = self._within_reach(middle, REACH)
        click = self._around(middle, 0).relative_to(box).start
        background = self._labels[box] == (wrong if missed else wanted)
        pixels, depth = outlined(self._smoothed[0].over(box)[box], background, click, grid.aspect)
        places = np.transpose(np.unravel_index(pixels, box.shape)) + box.start
        pixels = np.ravel_multi_index(places.T, grid.shape)
        own, whole = grid.section(
            np.array([(self.labels.take(pixels) == wrong).sum(), len(pixels)])
        )
        if depth < _RIM or (whole - own) / whole > _OTHERS[missed and len(box) == 2]:
            return seeds[:0]
        share = depth / radius_of(len(pixels), grid)
        central = share >= _WITHIN[missed]
        gap = self._in_a_gap(pixels, seeds, share, wrong, wanted)
        return pixels if central and not gap else seeds[:0]

    def _stable(self, seeds: Ints, wrong: int, wanted: int, seen: Bools) -> Ints:
        """The largest clear object of any shape that has the seeds in its middle, or no pixels.

        It is a region of like colour whose area hardly depends on how like they must be, as in
        maximally stable extremal regions. The less stable, the more central the seeds must lie.
        """
        grid, found = self._grid, seeds[:0]
        small, least = grid.sized(_SMALL), max(grid.sized(_LEAST), 2 * len(seeds))
        largest = min(max(self._class_areas[wrong] // 2, small), self._largest, seen.size // 4)
        most = int(1.5 * largest) + len(seeds)
        order, costs = self._flood(seeds, wanted, (0.0, 1.0, 0.0), np.inf, most, seen, 0)
        for area, growth in stable_areas(costs**2, least, grid):
            if not len(found) < area <= largest or (area > small and growth > _CLEAR):
                continue
            lobe, depth = lobe_of(order[:area], seeds, grid, _NECK)
            share = depth / radius_of(max(len(lobe), 1), grid)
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

    def _guess(self, seeds: Ints, wanted: int, depth: float, seen: Bools) -> Ints:
        """The pixels that most likely share the seeds' error."""
        weights = _DISTANCE, self._colour_weight(seeds), _BELIEF
        thin = _THIN * depth if self._labels.ndim == 3 else np.inf
        most = len(seeds) + int(min(self._allowance, thin))
        return self._flood(seeds, wanted, weights, _LIKELY[self._scene], most, seen)[0]

    def _wide(self, seeds: Ints, wanted: int, depth: float, seen: Bools) -> Ints:
        """The largest region of the seeds' label that is likely enough to be wrong for its size."""
        labels, grid, unit = self._labels, self._grid, max(self._allowance, 1)
        widest = grid.sized(min(_WIDEST * float(grid.section(np.array(unit))), _SPREAD * depth**2))
        if (most := len(seeds) + int(min(widest, self._largest))) <= len(seeds) + unit:
            return seeds[:0]
        weights = _WIDE[0], _WIDE[1] * self._colour_weight(seeds), _WIDE[2]
        order, costs = self._flood(seeds, wanted, weights, np.inf, most, seen, 1)
        sizes = np.arange(1, len(order) + 1)
        common = self._class_areas[labels.take(seeds[len(seeds) // 2])] / labels.size
        odds = _PRIOR + _DEPTH * np.log(depth) - _COMMON * logit(common)
        odds += _ENCLOSED * self._enclosure(order, wanted) - _COST * costs.cumsum() / sizes
        needed = _MARGIN[self._scene] + _CAUTION * np.log(sizes / unit)
        likely = (odds > needed) & (sizes > len(seeds) + unit)
        return order[: sizes[likely].max(initial=0)]

    def _depth(self, seeds: Ints, wanted: int) -> float:
        """How far the seeds reach from labels of their class, up to `_FAR`."""
        places = np.transpose(self._grid.positions(seeds))
        for margin in (_FAR // 8, _FAR):  # Most lie near, and a small box then shows it.
            box = self._around(seeds, margin)
            gaps = depths(self._labels[box] != wanted, self._grid.voxel)
            if (depth := gaps[tuple((places - box.start).T)].max()) <= margin:
                return float(depth)
        return _FAR

    def _enclosure(self, order: Ints, wanted: int) -> Floats:
        """The share of a region's outline that borders on `wanted`, as each of its pixels joins."""
        box, turn = self._around(order, 1), np.arange(len(order))
        places = np.transpose(self._grid.positions(order)) - box.start
        turns, theirs = np.full(box.shape, len(order), np.int32), self._labels[box] == wanted
        turns[tuple(places.T)] = turn
        outline, shared = np.zeros((2, len(order)))
        for step, size in zip(np.eye(len(box), dtype=int), self._grid.voxel, strict=True):
            for others in (places - step, places + step):
                beside = np.ravel_multi_index(others.T, box.shape, "clip")
                outline += np.sign(turns.take(beside) - turn) / size
                shared += theirs.take(beside) / size
        return shared.cumsum() / (outline.cumsum() + 1)

    def _flood(
        self,
        seeds: Ints,
        wanted: int,
        weights: tuple[float, float, float],
        limit: float,
        most: int,
        seen: Bools,
        smoothing: int | None = None,
    ) -> tuple[Ints, Floats]:
        """`flood`, on the plain colours or under one of `_SMOOTHINGS`.

        If colour alone counts, all seeds stand for their median colour.
        """
        box = self._within_reach(seeds, _NEAR)
        colours = self._colours if smoothing is None else self._smoothed[smoothing].over(box)
        colours = colours.reshape(seen.size, -1)
        own = colours[seeds]
        if not weights[2]:
            own[:] = np.median(own, 0)
        image = colours, self._odds, as_volume(self._labels), float(self._grid.aspect)
        bounds = np.array([(0, *box.start)[-3:], volume_shape(box.stop)], np.int64)
        return flood(seeds, own, *image, bounds, wanted, weights, limit, most, seen)

    def _around(self, pixels: Ints, margin: float) -> Box:
        """The box of some flat pixels, with a margin."""
        places = np.array(self._grid.positions(pixels))
        box = Box.between(places.min(1).tolist(), (places.max(1) + 1).tolist())
        return box.grown(self._grid.steps(margin), self._grid.shape)

    def _within_reach(self, pixels: Ints, reach: int) -> Box:
        """Where a region round some pixels may lie: near them in a volume, and else anywhere."""
        shape = self._grid.shape
        return self._around(pixels, reach) if len(shape) == 3 else Box.whole(shape)

    def _colour_weight(self, pixels: Ints) -> float:
        """`_COLOUR`, for the spread of colours around some pixels."""
        box = self._around(pixels, _SURROUNDINGS)
        steps = self._grid.steps(max(box.shape) // _SURROUNDINGS + 1)
        some = self._colours[tuple(map(slice, box.start, box.stop, steps))]
        return float(_COLOUR / (some.var(tuple(range(len(box)))).sum() + 1e-12) ** 0.25)

    def _uncontested(self, pixels: Ints, seeds: Ints, marks: Ints, wanted: int) -> Ints:
        """A region's `pixels`, less those that are more like a mark of another class inside it."""
        rivals = pixels[(marks != UNKNOWN) & (marks != wanted)]
        if not len(rivals):
            return pixels
        colours, weight = self._colours.reshape(self.labels.size, -1), self._colour_weight(seeds)

        def places(some: Ints) -> Floats:
            return np.transpose(self._grid.positions(some)) * self._grid.voxel

        def cost(sources: Ints) -> Floats:
            gap, nearest = KDTree(places(sources)).query(places(pixels))
            difference = np.linalg.norm(colours[pixels] - colours[sources[nearest]], axis=1)
            return _DISTANCE * np.log1p(gap) + weight * np.sqrt(difference)

        return pixels[cost(seeds) < cost(rivals)]
