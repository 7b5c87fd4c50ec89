"""From what the user labelled to what training learns from: classes, layout and examples.

Which parts of the annotated images training looks at, within its memory budget.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.labels import (
    UNKNOWN,
    Classes,
    class_indices,
    resize_ids,
    resize_strokes,
)
from jsl_napari.backend.core.pixels import CHUNK_MARGIN, MAX_UNCHUNKED
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import map_with_progress
from jsl_napari.backend.features.planes import Scaling, Zoom, channels_of, zoomed
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.annotated_images import CELL, AnnotatedImage
from jsl_napari.backend.training.layout import scene_area

TABLE_BYTES = 5 * 2**29
"""What the tables of features, labels and segments may take, however much is labelled."""
_BLOCK, _TIGHT_BLOCK = 16, 4
"""The sides of the blocks that fields are cut into, in cells."""


@dataclass(frozen=True)
class LabelledWindow:
    """A `core` whose labels are learned from, the `window` around it, and its pixels by id."""

    annotation: AnnotatedImage
    core: Box
    window: Box
    counts: dict[int, int]
    zoom: Zoom

    @property
    def shape(self) -> tuple[int, int]:
        """The window's size at the working scale."""
        return zoomed(self.window.shape, self.zoom)

    def example(self, index_of: dict[int, int]) -> Example:
        """Read the labels, as class indices at the working scale."""
        shape = self.shape
        ids, pins = self.annotation.ids(self.window)
        labels, inner = np.full(ids.shape, UNKNOWN, np.int8), self.core.relative_to(self.window)
        labels[inner] = class_indices(ids[inner], index_of)
        outlines = self.annotation.objects(self.window), pins
        objects, pins = (None if own is None else resize_ids(own, shape) for own in outlines)
        source = self.annotation.index, self.annotation.image, self.window
        return Example(*source, resize_strokes(labels, shape), objects, pins)


def _entire(annotation: AnnotatedImage, zoom: Zoom) -> list[LabelledWindow]:
    box = Box.whole(annotation.image.shape)
    counts = {id_: int(tally.cells[:, 2].sum()) for id_, tally in annotation.tallies.items()}
    return [LabelledWindow(annotation, box, box, counts, zoom)]


def _cut(annotation: AnnotatedImage, zoom: Zoom, block: int) -> list[LabelledWindow]:
    """A piece around the labelled cells of each block that has any."""
    block, margin = math.ceil(block / max(*zoom, 1)), math.ceil(CHUNK_MARGIN / min(zoom))
    cells, counts = defaultdict(list), defaultdict[tuple[int, int], dict[int, int]](dict)
    for id_, tally in annotation.tallies.items():
        for row, column, count in tally.cells.tolist():
            home = row // block, column // block
            cells[home].append((row, column))
            counts[home][id_] = counts[home].get(id_, 0) + count
    pieces, shape = [], annotation.image.shape
    for home in sorted(cells):
        rows, columns = (
            slice(min(side) * CELL, (max(side) + 1) * CELL)
            for side in zip(*cells[home], strict=True)
        )
        core = Box((rows, columns)).grown(0, shape)
        pieces.append(
            LabelledWindow(annotation, core, core.grown(margin, shape), counts[home], zoom)
        )
    return pieces


def _taking_turns(
    pieces: Sequence[LabelledWindow], costs: Floats, budget: float, seed: int
) -> list[LabelledWindow]:
    """Classes take turns to draw a piece that holds them, the rarest first, while they fit."""
    holders = defaultdict(list)
    for i in np.random.default_rng(seed).permutation(len(pieces)).tolist():
        for id_ in pieces[i].counts:
            holders[id_].append(i)
    waiting, taken, turns = sorted(holders.values(), key=len), set[int](), 0
    while waiting := [own for own in waiting if own]:
        for own in waiting:
            if (i := own.pop()) not in taken and (costs[i] <= budget or not turns):
                taken.add(i)
                budget -= costs[i]
        turns += 1
    return [pieces[i] for i in sorted(taken)]


def choose(
    annotations: Sequence[AnnotatedImage],
    scaling: Scaling,
    rate: float,
    seed: int,
) -> list[LabelledWindow]:
    """Whole images where they fit; else the labelled parts of fields; else a fair sample.

    `rate` is the bytes that a pixel takes at the working scale.
    """
    pieces, zooms = [], [(own, scaling.zoom(own.image)) for own in annotations]
    for own, zoom in zooms:
        small = scaling.scene or own.area * max(math.prod(zoom), 1) <= MAX_UNCHUNKED
        pieces += _entire(own, zoom) if small else _cut(own, zoom, _BLOCK)

    def costs(some: Sequence[LabelledWindow]) -> Floats:
        return np.array([rate * math.prod(piece.shape) for piece in some])

    if not scaling.scene and costs(pieces).sum() > TABLE_BYTES:
        tight = [piece for own, zoom in zooms for piece in _cut(own, zoom, _TIGHT_BLOCK)]
        pieces = min(pieces, tight, key=lambda some: costs(some).sum())
    if costs(pieces).sum() <= TABLE_BYTES:
        return pieces
    return _taking_turns(pieces, costs(pieces), TABLE_BYTES, seed)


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


def _bytes_a_pixel(channels: int, classes: int, dinov2: bool) -> float:
    """About what the tables take for each pixel: features and beliefs at nodes, and segments."""
    return 14 + 10 * (1 if channels == 3 else channels) + classes / 2 + 24 * dinov2


def reading_labels(
    annotations: Sequence[AnnotatedImage],
    names: Mapping[int, str],
    start: TrainedModel | None,
    settings: Settings,
) -> Work[TrainingSet]:
    """Read the labels. A model to `start` from brings its own classes, scale and features."""
    tallies = yield from map_with_progress("Reading labels", lambda own: own.tallies, annotations)
    known = Classes() if start is None else start.classes
    classes, index_of = known.extended(set().union(*tallies), names)
    labelled = [own for own in annotations if own.tallies]
    if start is None:
        area = scene_area(labelled, settings.layout)
        scaling = Scaling.learn([own.image for own in labelled], area)
    else:
        scaling = start.extractor.preprocessor.scaling
    dinov2 = settings.features == "dinov2"
    rate = _bytes_a_pixel(channels_of(labelled[0].image), len(classes.ids), dinov2)

    pieces = choose(labelled, scaling, rate, settings.seed)
    examples = yield from map_with_progress(
        "Reading labels", lambda piece: piece.example(index_of), pieces
    )
    room = 2 * rate * sum(example.labels.size for example in examples) <= TABLE_BYTES
    share = sum(sum(p.counts.values()) for p in pieces) / sum(own.labelled for own in labelled)
    strokes = fmean(own.labelled / own.area for own in labelled) < 0.5
    mirrored = scaling.scene and room and not dinov2
    return TrainingSet(examples, classes, scaling, strokes, mirrored, float(share))
