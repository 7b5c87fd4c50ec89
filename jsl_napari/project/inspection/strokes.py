"""The user's strokes in all of a project's images, and what a model makes of each.

A project keeps no list of gestures. So a stroke is a connected piece of one class's paint, and each
click and each pin counts as a stroke too.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure

from jsl_napari.backend import chunks
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import CHUNK_MARGIN, VOLUME_MARGIN, PlaneOf, read_sample
from jsl_napari.backend.core.progress import Snapshot, Work, finish
from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.backend.features.planes import channels_of
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.likeness import Described, Likeness
from jsl_napari.backend.results.result import Result
from jsl_napari.project.document.entries import ModelInput, Picture
from jsl_napari.project.document.marks import Click, Marks
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.sparse import SIDE, SparseMap, SparsePatch, flat
from jsl_napari.project.inspection.figures import contrast_limits
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.tasks import Task

DOUBTED = 0.5
"""The model disagrees with a stroke whose doubt is above this."""
_FEWEST, _MOST, _PER_PICTURE = 2, 24, 1200
"""How many pixels of each stroke are looked at, and about how many in a picture with very many."""
_LARGEST = 2**24
"""Paint that hangs together over more pixels than this is taken in parts, to bound the memory."""
_KEPT_BYTES = 2**27
"""The budget for features that are kept, so that a retrained model need not measure them again."""


@dataclass(frozen=True, eq=False)
class Stroke:
    """Some pixels of a `picture` that have one `paint`, among its `marks`."""

    picture: Picture
    marks: Marks
    paint: int
    region: Region
    source: Click | Edit | None = None
    """The click or the pin that it is, if it was not painted."""

    @property
    def noun(self) -> str:
        """What the user would call it."""
        return {Click: "click", type(None): "stroke"}.get(type(self.source), "outline")

    def is_same(self, other: "Stroke") -> bool:
        """Whether both are the same pixels of the same paint, whatever the other marks are."""
        own, theirs = ((s.picture, s.paint, s.region.start) for s in (self, other))
        return own == theirs and np.array_equal(self.region.mask, other.region.mask)

    def repainted(self, paint: int) -> Marks:
        """Its picture's marks, in which it has another paint, or for 0 is gone."""
        marks, source = self.marks, self.source
        if source is None:
            patch = SparsePatch(self.region.start, paint, self.region.mask)
            return replace(marks, strokes=marks.strokes.patched(patch))
        if isinstance(source, Click):
            return marks.clicked(Click(source.pixel, paint)) if paint else marks.without([source])
        others = replace(marks, edits=tuple(edit for edit in marks.edits if edit is not source))
        return others.edited([Edit(self.region, paint)]) if paint else others


def strokes_of(picture: Picture, marks: Marks) -> list[Stroke]:
    """The painted pieces, the clicks and the pins."""
    found = []
    for box, paints in _painted_parts(marks.strokes):
        pieces = measure.label(paints)
        for number, own in enumerate(ndimage.find_objects(pieces), 1):
            region = Region(Box(own).moved(box.start).start, pieces[own] == number)
            found.append(Stroke(picture, marks, int(paints[own][region.mask][0]), region))
    for click in marks.clicks:
        region = Region(click.pixel, np.ones(click.box.shape, bool))
        found.append(Stroke(picture, marks, click.paint, region, click))
    for pin in marks.edits:
        if pin.class_id is not None:
            found.append(Stroke(picture, marks, pin.class_id, pin.region, pin))
    return found


def _painted_parts(strokes: SparseMap) -> Iterator[tuple[Box, NDArray]]:
    """A box round each group of blocks that touch, and the group's paint in it."""
    if not strokes.blocks:
        return
    side, corners = flat(SIDE, len(strokes.shape)), np.array([*strokes.blocks])
    taken = np.zeros(corners.max(0) // side + 1, bool)
    taken[*(corners // side).T] = True
    groups = measure.label(taken)
    owners = groups[*(corners // side).T]
    for number, cells in enumerate(ndimage.find_objects(groups), 1):
        own = map(tuple, corners[owners == number].tolist())
        group = SparseMap(strokes.shape, {corner: strokes.blocks[corner] for corner in own})
        box = Box(cells).enlarged(side).overlap(Box.whole(strokes.shape, len(side)))
        part = (_LARGEST // (8 * SIDE) ** 2, 8 * SIDE, 8 * SIDE)[-len(side) :]
        for each in [box] if box.size <= _LARGEST else box.split(part):
            yield each, group[each]


def _spread_over(region: Region, count: int) -> NDArray:
    """(at most count, axes) pixels, evenly spread over a region."""
    inside = np.flatnonzero(region.mask)
    count = min(count, len(inside))
    some = inside[((np.arange(count) + 0.5) * len(inside) / count).astype(int)]
    return np.column_stack(np.unravel_index(some, region.mask.shape)) + region.start


@dataclass(frozen=True, eq=False)
class _DescribedStrokes:
    """The strokes of one task, with some `pixels` of each, which are `described` in turn."""

    task: Task
    strokes: list[Stroke]
    pixels: list[NDArray]
    described: Described
    limits: tuple[float, float]


class Judged(NamedTuple):
    """A stroke, one of its pixels, and what the model makes of it."""

    stroke: Stroke
    pixel: Pixel
    class_id: int
    doubt: float
    """From 0 to 1: how much it looks like other classes than its own."""
    rival: int
    """The id of the one that it looks most like."""
    task: Task
    limits: tuple[float, float]
    """The values that are black and white in its image."""


class JudgedStrokes:
    """All the strokes that one model can read. `judged` has each at its most doubtful pixel."""

    def __init__(self, looked: Sequence[_DescribedStrokes]) -> None:
        self.judged: list[Judged] = []
        rows = [
            (own, *pair) for own in looked for pair in zip(own.strokes, own.pixels, strict=True)
        ]
        if not rows:
            return
        ids, self._pixels = looked[0].task.model.class_ids, [pixels for _, _, pixels in rows]
        kinds = np.array([ids.index(own.task.table[stroke.paint]) for own, stroke, _ in rows])
        described = Described.joined([own.described for own in looked])
        self._likeness = Likeness(described, np.array([*map(len, self._pixels)]), kinds)
        doubts = self._likeness.doubts(verdicts := self._likeness.verdicts()).tolist()
        each = zip(rows, kinds, np.split(verdicts, self._likeness.starts[1:]), doubts, strict=True)
        for (own, stroke, pixels), k, verdict, doubt in each:
            mean, pixel = verdict.mean(0), tuple(pixels[verdict[:, k].argmin()].tolist())
            rival = ids[int(np.where(np.arange(len(ids)) == k, -1, mean).argmax())]
            self.judged.append(Judged(stroke, pixel, ids[k], doubt, rival, own.task, own.limits))

    def by_doubt(self) -> list[Judged]:
        """The strokes, first those that the model most disagrees with."""
        return sorted(self.judged, key=lambda own: -own.doubt)

    def like(self, result: Result, pixel: Pixel) -> list[Judged]:
        """The strokes, first those that look most like a pixel, each where it does."""
        if not self.judged:
            return []
        squares = self._likeness.distances(Described.at(result, np.array([pixel])))
        each = np.split(squares, self._likeness.starts[1:])
        return [
            self.judged[i]._replace(pixel=tuple(self._pixels[i][each[i].argmin()].tolist()))
            for i in np.argsort([own.min() for own in each], kind="stable")
        ]


class StrokeJudge:
    """Judges strokes. It looks again only at the pictures whose marks or model have changed."""

    def __init__(self) -> None:
        self._looked: dict[ModelInput, _DescribedStrokes] = {}
        self._results = LRUCache[tuple[ModelInput, Box], Result](
            _KEPT_BYTES, lambda result: min(result.evidence.features.nbytes, _KEPT_BYTES)
        )
        self._last: tuple[list[_DescribedStrokes], JudgedStrokes] = [], JudgedStrokes([])
        self._lock = Lock()

    def judging(self, project: ProjectDocument, model: TrainedModel) -> Work[JudgedStrokes]:
        """The work of judging the marks as they are now."""
        pictures = project.state.marks_by(project.labels_in_3d)
        tasks = [Task.of(project, own, model) for own in pictures if not own.entry.missing]

        def work() -> Work[JudgedStrokes]:
            looked: list[_DescribedStrokes] = []
            for done, task in enumerate(tasks):
                yield Snapshot("Looking at your strokes", done, len(tasks))
                with self._lock, suppress(JslError):  # The model may not read this image.
                    looked += filter(None, [self._look(task)])
            with self._lock:
                self._looked = {own.task.plane: own for own in looked}
                if looked != self._last[0]:
                    self._last = looked, JudgedStrokes(looked)
                return self._last[1]

        return work()

    def _look(self, task: Task) -> _DescribedStrokes | None:
        """Describe one picture's strokes of the model's classes, if it has any."""
        old, model, picture = self._looked.get(task.plane), task.model, task.plane.picture
        if old is not None and old.task.marks is task.marks and old.task.model is model:
            return old
        strokes = [own for own in strokes_of(picture, task.marks) if task.table[own.paint] >= 0]
        if not strokes:
            return None
        count = min(max(_PER_PICTURE // len(strokes), _FEWEST), _MOST)
        pixels = [_spread_over(stroke.region, count) for stroke in strokes]
        every, plan, parts, rows = np.concatenate(pixels), chunks.plan(model, task.pixels), [], []
        for chunk in plan.chunks:
            inside = ((every >= chunk.core.start) & (every < chunk.core.stop)).all(1)
            if len(own := every[inside]):
                window = chunk.window
                if len(plan.chunks) > 1 or picture.is_volume:
                    window = _around(own, picture).overlap(window)
                earlier = self._results.get(key := (task.plane, window))
                part = chunks.Chunk(window, window)
                result = finish(plan.labelling(model, part, task.pixels, None, (), "brf", earlier))
                self._results[key] = result
                parts.append(Described.at(result, own - window.start))
                rows.append(np.flatnonzero(inside))
        order = np.concatenate(rows).argsort()
        described = Described(*(values[order] for values in Described.joined(parts)))
        plane = PlaneOf(task.pixels, int(every[0, 0])) if picture.is_volume else task.pixels
        limits = contrast_limits(read_sample(plane).reshape(-1, channels_of(task.pixels)))
        self._looked[task.plane] = _DescribedStrokes(task, strokes, pixels, described, limits)
        return self._looked[task.plane]


def _around(pixels: NDArray, picture: Picture) -> Box:
    """The box of some pixels, with the margin that their features need."""
    depth = int(VOLUME_MARGIN / picture.aspect) + 1
    margin = [depth, VOLUME_MARGIN, VOLUME_MARGIN] if picture.is_volume else CHUNK_MARGIN
    box = Box.between(pixels.min(0).tolist(), (pixels.max(0) + 1).tolist())
    return box.grown(margin, picture.shape)
