"""From what the user labelled to what training learns from: classes, layout and examples.

An example is a whole image where that fits in the memory budget. A large micrograph is cut down to
windows around its labels, and if those are still too much, a sample of them is taken.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import (
    UNKNOWN,
    Classes,
    class_indices,
    resize_ids,
    resize_strokes,
)
from jsl_napari.backend.core.pixels import (
    CHUNK_MARGIN,
    MAX_UNCHUNKED,
    MAX_VOXELS,
    VOLUME_MARGIN,
    all_of,
)
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import map_with_progress
from jsl_napari.backend.features.planes import Scaling, Zoom, channels_of, zoomed
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.annotated_images import COUNT_CELL, AnnotatedImage
from jsl_napari.backend.training.layout import scene_area

TABLE_BYTES = 5 * 2**29
"""The memory budget for the tables of features, labels and segments, however much is labelled.

These 2.5 GiB keep the whole process under about 4 GiB.
"""
_WINDOW, _TIGHT_WINDOW = 16, 4
"""The longest side of a window's core, in `COUNT_CELL`s: as a rule, and when memory is short.

Small windows follow sparse labels more closely, but spend more on their margins.
"""
_BLOCK = 2
"""The same in a volume, where a margin surrounds the core on six sides."""
_DENSE = 0.5
"""Labels that cover less than this share of the images count as strokes."""


@dataclass(frozen=True)
class TrainingSet:
    """The examples, whose labels index `classes`."""

    examples: list[Example]
    classes: Classes
    scaling: Scaling
    strokes: bool
    """Whether so little is labelled that the labels say nothing of extent or class frequency."""
    mirrored: bool
    """Whether each example is also learned from right to left."""
    share: float
    """How much of what was labelled the examples hold: less than 1 past the memory budget."""


def reading_labels(
    annotations: Sequence[AnnotatedImage],
    names: Mapping[int, str],
    start: TrainedModel | None,
    settings: Settings,
) -> Work[TrainingSet]:
    """Find the classes, the layout and the working scale, and read the examples' labels.

    `names` gives the names of ids. A model to `start` from brings its own classes and scale.
    """
    found = yield from map_with_progress("Reading labels", lambda own: own.statistics, annotations)
    known = Classes() if start is None else start.classes
    classes, index_of = known.extended(set().union(*found), names)
    labelled = [own for own in annotations if own.statistics]
    if start is None:
        area = scene_area(labelled, settings.layout)
        scaling = Scaling.learn([own.image for own in labelled], area)
    else:
        scaling = start.extractor.preprocessor.scaling
    dinov2 = settings.features == "dinov2"
    pixel_bytes = _bytes_a_pixel(channels_of(labelled[0].image), len(classes.ids), dinov2)

    windows = _choose_windows(labelled, scaling, pixel_bytes, settings.seed)
    examples = yield from map_with_progress(
        "Reading labels", lambda window: window.example(index_of, scaling.step), windows
    )
    room = 2 * pixel_bytes * sum(example.labels.size for example in examples) <= TABLE_BYTES
    share = sum(sum(own.counts.values()) for own in windows) / sum(own.labelled for own in labelled)
    covered = [own.labelled / own.area for own in labelled]
    # An accepted labeling covers its image, and must not outweigh the strokes on the others.
    pinned = any(example.pins is not None for example in examples)
    strokes = (min(covered) if pinned else fmean(covered)) < _DENSE
    if strokes and not scaling.scene:
        examples = [example.without_rims(example.objects) for example in examples]
    mirrored = scaling.scene and room and not dinov2
    return TrainingSet(examples, classes, scaling, strokes, mirrored, float(share))


@dataclass(frozen=True)
class LabelledWindow:
    """A `core` whose labels are learned from, in a `window` that adds the features' margin.

    `counts` holds the core's labelled pixels by class id, and `zoom` leads to the working scale.
    """

    annotation: AnnotatedImage
    core: Box
    window: Box
    counts: dict[int, int]
    zoom: Zoom

    @property
    def shape(self) -> tuple[int, ...]:
        """The window's size at the working scale."""
        return zoomed(self.window.shape, self.zoom)

    def example(self, index_of: dict[int, int], aspect: float) -> Example:
        """Read the labels, as class indices at the working scale."""
        shape = self.shape
        ids, pins = self.annotation.ids(self.window)
        labels, inner = np.full(ids.shape, UNKNOWN, np.int8), self.core.relative_to(self.window)
        labels[inner] = class_indices(ids[inner], index_of)
        outlines = self.annotation.objects(self.window), pins, self.annotation.bans(self.window)
        objects, pins, bans = (None if own is None else resize_ids(own, shape) for own in outlines)
        source = self.annotation.index, self.annotation.image, self.window
        return Example(*source, resize_strokes(labels, shape), objects, pins, bans, aspect=aspect)


def _whole_image(annotation: AnnotatedImage, zoom: Zoom) -> list[LabelledWindow]:
    """The one window that is all of an image."""
    box = all_of(annotation.shape)
    counts = {id_: int(found.cells[:, -1].sum()) for id_, found in annotation.statistics.items()}
    return [LabelledWindow(annotation, box, box, counts, zoom)]


def _around_labels(
    aspect: float, annotation: AnnotatedImage, zoom: Zoom, side: int
) -> list[LabelledWindow]:
    """Split an image into squares of `side` cells, and put a window around the labels of each."""
    shape, cell = annotation.shape, COUNT_CELL[-len(zoom) :]
    grid, (side, reach) = (
        Grid(shape, aspect),
        (side, CHUNK_MARGIN) if len(shape) == 2 else (_BLOCK, VOLUME_MARGIN),
    )
    sides = np.ceil(grid.steps(side * cell[-1]) / np.maximum(zoom, 1) / cell).astype(int)
    margin = np.ceil(np.divide(grid.steps(reach), zoom)).astype(int).tolist()
    cells, counts = defaultdict(list), defaultdict[tuple[int, ...], dict[int, int]](dict)
    for id_, found in annotation.statistics.items():
        squares = map(tuple, (found.cells[:, :-1] // sides).tolist())
        for square, (*place, count) in zip(squares, found.cells.tolist(), strict=True):
            cells[square].append(place)
            counts[square][id_] = counts[square].get(id_, 0) + count
    windows = []
    for square in sorted(cells):
        occupied = Box(slice(min(axis), max(axis) + 1) for axis in zip(*cells[square], strict=True))
        core = occupied.enlarged(cell).grown(0, shape)
        windows.append(
            LabelledWindow(annotation, core, core.grown(margin, shape), counts[square], zoom)
        )
    return windows


def _sample_by_class(
    windows: Sequence[LabelledWindow], costs: Floats, budget: float, seed: int
) -> list[LabelledWindow]:
    """Classes take turns to draw a window that holds them, the rarest first, while they fit.

    Each class's first draw is taken even past the `budget`, so that no class is lost.
    """
    holders = defaultdict(list)
    for i in np.random.default_rng(seed).permutation(len(windows)).tolist():
        for id_ in windows[i].counts:
            holders[id_].append(i)
    waiting, taken, turns = sorted(holders.values(), key=len), set[int](), 0
    while waiting := [own for own in waiting if own]:
        for own in waiting:
            if (i := own.pop()) not in taken and (costs[i] <= budget or not turns):
                taken.add(i)
                budget -= costs[i]
        turns += 1
    return [windows[i] for i in sorted(taken)]


def _choose_windows(
    annotations: Sequence[AnnotatedImage],
    scaling: Scaling,
    pixel_bytes: float,
    seed: int,
) -> list[LabelledWindow]:
    """Whole images where they fit; else the labelled parts of micrographs; else a sample.

    `pixel_bytes` is what a pixel takes at the working scale.
    """
    windows, zooms = [], [(own, scaling.zoom(own.image)) for own in annotations]
    around = partial(_around_labels, scaling.step)
    for own, zoom in zooms:
        most = MAX_VOXELS if len(zoom) == 3 else MAX_UNCHUNKED
        small = scaling.scene or own.area * max(math.prod(zoom), 1) <= most
        windows += _whole_image(own, zoom) if small else around(own, zoom, _WINDOW)

    def costs(some: Sequence[LabelledWindow]) -> Floats:
        return np.array([pixel_bytes * math.prod(window.shape) for window in some])

    if not scaling.scene and costs(windows).sum() > TABLE_BYTES:
        tight = [window for own, zoom in zooms for window in around(own, zoom, _TIGHT_WINDOW)]
        windows = min(windows, tight, key=lambda some: costs(some).sum())
    if costs(windows).sum() <= TABLE_BYTES:
        return windows
    return _sample_by_class(windows, costs(windows), TABLE_BYTES, seed)


def _bytes_a_pixel(channels: int, classes: int, dinov2: bool) -> float:
    """About what the tables take for each pixel: features and beliefs at nodes, and segments."""
    return 14 + 10 * (1 if channels == 3 else channels) + classes / 2 + 24 * dinov2
