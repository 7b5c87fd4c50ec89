"""Scores of a model against true labels, pooled over images and folds."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.chunks import Chunk, ChunkPlan, plan
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import Classes, Roles, class_indices
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.backend.core.progress import Snapshot, Work, finish, map_snapshots
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.measures import MeasuredImage
from jsl_napari.backend.settings import Settings
from jsl_napari.batch.dataset import Dataset
from jsl_napari.batch.mosaic import Mosaic
from jsl_napari.batch.object_scores import ObjectScores
from jsl_napari.batch.options import Stage
from jsl_napari.batch.pieces import Piece, piece_of
from jsl_napari.files.access import about
from jsl_napari.files.exports.table import measured_image
from jsl_napari.files.frames import Frames

T = TypeVar("T")


@dataclass
class Confusion:
    """Counts of labelled pixels, by true id and predicted id, and of any true objects."""

    counts: Counter[tuple[int, int]] = field(default_factory=Counter)
    names: dict[int, str] = field(default_factory=dict)
    images: int = 0
    objects: ObjectScores = field(default_factory=ObjectScores)

    def add(self, truth: NDArray, predicted: NDArray) -> None:
        """Count the labelled pixels, given as two arrays of ids."""
        # Each pair is packed into one 64-bit number, which `np.unique` counts far faster than rows.
        pairs = truth.astype(np.int64) << 32 | predicted.astype(np.int64)
        for pair, count in zip(*np.unique(pairs, return_counts=True), strict=True):
            self.counts[divmod(int(pair), 2**32)] += int(count)

    def report(self) -> dict[str, Any]:
        """The accuracy, and each class's IoU = hits / (true + predicted - hits), in percent.

        Mean IoU is over the classes that occur in the truth.
        """
        if not self.counts:
            raise JslError("The labels hold no labelled pixel, so there is nothing to score.")
        ids = sorted({id_ for pair in self.counts for id_ in pair})
        matrix = np.array([[self.counts[true, given] for given in ids] for true in ids])
        hits, pixels = matrix.diagonal(), matrix.sum(axis=1)
        iou = 100 * hits / (pixels + matrix.sum(axis=0) - hits)
        return {
            "accuracy": round(float(100 * hits.sum() / pixels.sum()), 2),
            "miou": round(float(iou[pixels > 0].mean()), 2),
            "images": self.images,
            "objects": self.objects.report(),
            "classes": [
                {
                    "id": id_,
                    "name": self.names.get(id_, ""),
                    "iou": round(float(iou[k]), 2) if pixels[k] else None,
                    "pixels": int(pixels[k]),
                }
                for k, id_ in enumerate(ids)
            ],
            "confusion": matrix.tolist(),
        }


class _Part(NamedTuple):
    """One chunk of a frame of the example at `place`, with the frame's true maps."""

    place: int
    pixels: Pixels
    labels: Pixels
    objects: Pixels | None
    image: MeasuredImage
    plan: ChunkPlan
    chunk: Chunk


def evaluating(
    model: TrainedModel,
    dataset: Dataset,
    stage: Stage,
    confusion: Confusion | None = None,
    planes: bool = False,
) -> Work[Confusion]:
    """Label every example with `model`, and add the outcome to `confusion`.

    With `planes`, even a 3D model labels plane by plane.
    """
    confusion, dataset = confusion or Confusion(), dataset.seen_by(model)
    ids = _true_ids(model.classes, dataset)
    confusion.names |= dict(zip(ids, model.class_names, strict=True)) | dict(dataset.classes)
    index_of = {id_: index for index, id_ in enumerate(model.class_ids)}
    outlined, pieces = any(own.instances for own in dataset.examples), list[Piece]()
    yield from model.preparing(stage)

    def parts() -> Iterator[_Part]:
        for place, example in enumerate(dataset.examples):
            frames = Frames(example.image, model.volumetric and not planes, model.aspect or 1.0)
            for index in frames.indices():
                pixels, labels = frames.image(index), frames.ids(example.labels, index)
                image = measured_image(frames, index)
                with about(example.path):
                    chunk_plan = plan(model, pixels)
                    objects = example.objects(frames, index) if outlined else None
                for chunk in chunk_plan.chunks:
                    yield _Part(place, pixels, labels, objects, image, chunk_plan, chunk)

    def score(part: _Part) -> tuple[_Part, Confusion, Piece]:
        chunk, own = part.chunk, Confusion()
        with about(dataset.examples[part.place].path):
            truth = read(part.labels, chunk.core)
            known = (truth >= 0) & (truth != dataset.unlabelled)
            if not (known.any() or outlined):
                return part, own, {}
            result = finish(part.plan.labelling(model, chunk, part.pixels, stage=stage))
            given = class_indices(result.labels[chunk.inner], index_of)
            own.add(truth[known], np.array(ids)[given[known]])
            return part, own, piece_of(result, chunk, ["instances"] * outlined)

    yield Snapshot("Scoring images", 0, len(dataset.examples))
    # One block of a volume takes all the memory that a run should.
    deep = model.volumetric and not planes
    for part, own, piece in map(score, parts()) if deep else in_threads(score, parts()):
        confusion.counts += own.counts
        pieces.append(piece)
        if len(pieces) == len(chunks := part.plan.chunks):
            if part.objects is not None:
                whole = chunks, pieces, model.class_ids, part.plan.shape
                found = Mosaic(*whole, rules=model.rules, image=part.image).instances
                truth = part.objects, part.labels, dataset.unlabelled
                confusion.objects.add(found, *truth, model.rules.border)
            pieces = []
        yield Snapshot("Scoring images", part.place + 1, len(dataset.examples))
    confusion.images += len(dataset.examples)
    return confusion


def cross_validating(
    dataset: Dataset,
    folds: int,
    stage: Stage,
    settings: Settings,
    start: TrainedModel | None,
    roles: Roles | None = None,
    with_rules: Callable[[TrainedModel], TrainedModel] = lambda model: model,
) -> Work[Confusion]:
    """Score each fold with a model trained on all the others."""
    if not 2 <= folds <= len(dataset.examples):
        raise JslError(
            f"--folds must lie between 2 and the number of images ({len(dataset.examples)})."
        )
    confusion = Confusion()
    for k in range(folds):
        train, test = dataset.fold(k, folds)
        title = f"Fold {k + 1} of {folds}"
        model = yield from _titled(title, train.training(settings, start, roles))
        yield from _titled(title, evaluating(with_rules(model), test, stage, confusion))
    return confusion


def _true_ids(classes: Classes, dataset: Dataset) -> list[int]:
    """The true id of each of a model's classes. One that the truth lacks gets an id of its own.

    Classes match as in training (see `ClassMatcher`). If the user gave a class list, those that are
    left over then match by id, whatever their names.
    """
    named, matcher, true = dataset.classes, classes.matcher(), dict[int, int]()
    wanted = [*named, *sorted(dataset.ids - named.keys() - {dataset.unlabelled})]
    for names in (named, {}) if dataset.listed else (named,):
        for id_ in wanted:
            own = matcher.match(id_, names.get(id_, ""))
            if own is not None and id_ not in true.values():
                true.setdefault(own, id_)
    spare = 1 + max(*classes.ids, *wanted, 0)
    return [true.get(id_, spare + k if id_ in wanted else id_) for k, id_ in enumerate(classes.ids)]


def _titled(title: str, work: Work[T]) -> Work[T]:
    """`work`, with `title` in front of the name of each stage."""
    return map_snapshots(
        work, lambda snapshot: replace(snapshot, stage=f"{title}: {snapshot.stage}")
    )
