"""What there is to label in the open picture, and what has been.

A `Task` says what to label. A job labels one chunk of it at a time, which gives a `Labelled`, and
`Coverage` gathers the chunks. A picture or volume of ordinary size is a single chunk. One plane of
a volume's chunk can be had much sooner, as a `Previewed`.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend import chunks
from jsl_napari.backend.chunks import Chunk, ChunkPlan, Preview
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.labels import Roles
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.features.novelty import Novelty
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.measures import MeasuredImage
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.batch.pieces import Piece, piece_of
from jsl_napari.files.exports.table import measured_image
from jsl_napari.files.frames import Frames
from jsl_napari.project.document.entries import ModelInput, Picture
from jsl_napari.project.document.marks import Marks
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.document.sparse import SparseMap, SparsePatch
from jsl_napari.project.session.shown_objects import JoinedObjects
from jsl_napari.project.session.viewport import Viewport

_KEPT_VOXELS = 2**27
"""Of so many voxels of a large volume the objects and the doubt are kept, in about 500 MB."""

AtHand = Sequence["Labelled | Previewed | None"]
"""Earlier outcomes for the same pixels, any of which may spare some work."""


@dataclass(frozen=True, eq=False)
class Task:
    """Pixels to label, and marks to obey. `table` has the model's class id for each paint."""

    plane: ModelInput
    model: TrainedModel
    marks: Marks
    table: NDArray
    builtin: TrainedModel | None = None
    """If `model` reads DINOv2's features, one that does not, and can label in its place."""
    rules: ObjectRules = field(default_factory=ObjectRules)
    roles: Roles = field(default_factory=dict)
    """These two are the project's, and hold at once, whatever the model was trained with."""

    @classmethod
    def of(cls, project: ProjectDocument, picture: Picture, model: TrainedModel) -> "Task":
        """To label `picture` with `model`, obeying the marks that it has now."""
        table = project.classes.id_table(model.class_ids)
        marks, builtin = project.state.marks_of(picture), project.models.stand_in
        counting = project.state.rules, project.classes.roles(model.class_ids)
        return cls(project.plane(picture), model, marks, table, builtin, *counting)

    @property
    def pixels(self) -> Pixels:
        """The picture in the model's channels. It is an error if their names clearly differ."""
        return self.plane.picture.pixels(seen_by(self.model, self.plane.stack))

    @property
    def image(self) -> MeasuredImage:
        """The picture in all its channels, to measure objects on."""
        stack, picture = seen_by(self.model, self.plane.stack), self.plane.picture
        frames = Frames(stack, picture.is_volume, self.model.aspect or 1.0)
        return measured_image(frames, picture.index)

    def labelling(
        self, plan: ChunkPlan, chunk: Chunk, at_hand: AtHand = (), piece: Piece | None = None
    ) -> Work["Labelled"]:
        """Label one chunk. Its objects keep the ids that they had `at_hand`, or in its `piece`."""
        earlier = self._best(at_hand, chunk)
        model = replace(self.model.with_roles(self.roles), rules=self.rules)
        result = yield from plan.labelling(
            model, chunk, self.pixels, *self._said(), earlier=earlier
        )
        known = (own for own in at_hand if isinstance(own, Labelled) and own.chunk == chunk)
        maps = (*(own.result.known_ids for own in known), piece["instances"] if piece else None)
        counting = replace(result.counting, image=self.image.within(chunk.window))
        result = result.under(counting, next((m for m in maps if m is not None), None))
        return Labelled(self, chunk, result, result.novelty)

    def previewing(
        self, plan: ChunkPlan, chunk: Chunk, box: Box, at_hand: AtHand
    ) -> Work["Previewed"]:
        """Label a box of one chunk, from the beliefs and the marks alone."""
        earlier = self._best(at_hand, chunk)
        work = plan.previewing(self.model, chunk, self.pixels, box, *self._said(), earlier)
        return Previewed(self, chunk, box, (yield from work))

    def agrees_with(self, other: "Task", box: Box) -> bool:
        """Whether both give the same labels, looking at `box`."""
        same = (self.plane, self.rules, self.roles) == (other.plane, other.rules, other.roles)
        return (self.model is other.model and same) and (
            self.marks is other.marks or self.marks.touching(box) == other.marks.touching(box)
        )

    def _said(self) -> tuple[Pixels | None, list[Edit]]:
        """The corrections and the edits, in the model's class ids."""
        return self.marks.as_ids(self.table) if self.marks else (None, [])

    def _best(self, at_hand: AtHand, chunk: Chunk) -> Result | Preview | None:
        """The first outcome in `chunk` that has this model's beliefs, or else its features."""

        def shared(own: Labelled | Previewed) -> tuple[bool, bool]:
            return own.task.model is self.model, own.task.model.extractor is self.model.extractor

        same = [own for own in at_hand if own and own.chunk == chunk]
        return max(same, key=shared).result if same else None


class Plans:
    """How the latest models cut one picture into chunks. That reads pixels, so jobs ask for it."""

    def __init__(self) -> None:
        self._known: deque[tuple[Extractor, ChunkPlan]] = deque(maxlen=3)

    def of(self, task: Task) -> ChunkPlan:
        """The plan of the task's model. Models with the same features have the same."""
        for extractor, plan in self._known.copy():
            if extractor is task.model.extractor:
                return plan
        self._known.append((task.model.extractor, plan := chunks.plan(task.model, task.pixels)))
        return plan


@dataclass(frozen=True, eq=False)
class Labelled:
    """The result of a task in one chunk."""

    task: Task
    chunk: Chunk
    result: Result
    novelty: Novelty
    """The result's, which is worked out in the job so that the window need not."""

    def image(self) -> NDArray:
        """The (H, W), (H, W, C) or (Z, H, W, C) pixels under the result. This may be slow."""
        return read(self.task.pixels, self.chunk.window)


@dataclass(frozen=True, eq=False)
class Previewed:
    """A task's labels and their uncertainty in a `box` of one chunk's core, ahead of its result."""

    task: Task
    chunk: Chunk
    box: Box
    result: Preview


@dataclass(frozen=True, eq=False)
class Coverage:
    """The labels so far, with the `plan` of the latest `model`.

    `labels` holds class ids for a single chunk. For several it holds places among the model's
    classes, from 1. `done` has the task that each chunk was labelled for, by its place in the plan.
    """

    model: TrainedModel
    plan: ChunkPlan
    labels: NDArray | SparseMap
    done: dict[int, Task]
    novelties: dict[int, Novelty]
    """Those of the chunks that `model` has labelled."""
    pieces: dict[Chunk, Piece] = field(default_factory=dict)
    """Of a volume in several chunks, the objects and the doubt in the latest ones."""
    objects: JoinedObjects | None = None
    """Those of the `pieces`, if there are any."""

    @classmethod
    def after(
        cls, old: "Coverage | None", model: TrainedModel, plan: ChunkPlan, new: Labelled
    ) -> "Coverage":
        """What of `old` still fits, and one more chunk."""
        chunk, ids = new.chunk, model.class_ids
        mosaic, done = SparseMap(plan.shape), {plan.chunks.index(chunk): new.task}
        novelties = dict.fromkeys(done, new.novelty) if new.task.model is model else {}
        if len(plan.chunks) == 1:
            return cls(model, plan, new.result.labels, done, novelties)
        if old is not None and old.model is model:
            novelties = old.novelties | novelties
        pieces = {chunk: _piece(new)} if len(plan.shape) == 3 else {}
        fits = old is not None and (old.plan.chunks, old.model.class_ids) == (plan.chunks, ids)
        if old is not None and fits and isinstance(old.labels, SparseMap):
            mosaic, done = old.labels, old.done | done
            others = [pair for pair in old.pieces.items() if pair[0] != chunk]
            pieces |= others[: _KEPT_VOXELS // plan.chunks[0].core.size]
        order = np.argsort(ids)
        places = 1 + order[np.searchsorted(ids, new.result.labels[chunk.inner], sorter=order)]
        patch = SparsePatch(chunk.core.start, places, np.ones(places.shape, bool))
        coverage = cls(model, plan, mosaic.patched(patch), done, novelties, pieces)
        if not pieces:
            return coverage
        objects = JoinedObjects(plan, pieces, coverage.ids, ids, new.task.rules, new.task.image)
        return replace(coverage, objects=objects)

    @property
    def unfamiliar(self) -> bool:
        """Whether the chunks that `model` has labelled are, together, unlike its training."""
        return sum(self.novelties.values(), Novelty()).unfamiliar

    def task_of(self, chunk: Chunk) -> Task | None:
        """The task that the labels in `chunk` are for, if it has any."""
        return self.done.get(self.plan.chunks.index(chunk))

    def answers(self, task: Task, chunk: Chunk) -> bool:
        """Whether the labels in `chunk` are those that `task` would give."""
        earlier = self.task_of(chunk)
        return earlier is not None and earlier.agrees_with(task, chunk.window)

    def map(self, name: str, viewport: Viewport) -> NDArray:
        """The "instances" or "uncertainty" of the `pieces`. Objects are joined across the seams."""
        cells = np.zeros(viewport.shape, np.int32 if name == "instances" else np.float32)
        chunks = [c for c in self.plan.chunks if c in self.pieces and c.core.meets(viewport.box)]
        tables = self.objects.ids if self.objects and name == "instances" else None
        for chunk in chunks:
            covered = chunk.window if tables else chunk.core
            box, part = viewport.sample(self.pieces[chunk][name], covered, chunk.core)
            cells[box] = tables[chunk][part] if tables else part / np.float32(255)
        return cells

    def ids(self, box: Box, step: int = 1) -> NDArray:
        """The class id of each `step` x `step` cell in `box`, or -1 where there is none yet."""
        if not isinstance(self.labels, SparseMap):
            return self.labels[box][..., ::step, ::step]
        ids = self.model.class_ids
        return np.array([-1, *ids], np.min_scalar_type(-max(ids) - 1))[
            self.labels.shrunk(box, step)
        ]


def _piece(labelled: Labelled) -> Piece:
    """A chunk's objects, and its doubt and confidence in steps of 1 / 255."""
    shares = "uncertainty", "confidence"
    piece = {**piece_of(labelled.result, labelled.chunk, ("instances", *shares))}
    piece.pop("labels", None)  # The coverage has them.
    return piece | {name: np.rint(255 * piece[name]).astype(np.uint8) for name in shares}
