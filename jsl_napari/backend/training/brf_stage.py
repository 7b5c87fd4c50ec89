"""A trained field, and the held-out beliefs on which the joint model is learned.

What a few labelings say about a kind of image: its background, and how crowded it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.examples import Example, richest_boxes
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.labels import UNKNOWN, Classes, most_probable
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import cached_property, in_threads, map_with_progress
from jsl_napari.backend.features.extractor import Features
from jsl_napari.backend.features.novelty import NoveltyDetector
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.jsl.meta_features import principal_axes, superpixel_descriptors
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.numerics.loss import class_shares
from jsl_napari.backend.segments.bag_learning import (
    Probes,
    TrainingGraph,
    dense_truth,
    stroke_truth,
)
from jsl_napari.backend.segments.connected import pieces
from jsl_napari.backend.segments.proposers import sources_for
from jsl_napari.backend.segments.ranking import WHOLE_IMAGE, BagBuilder
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.superpixels import UNTRAINED
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.jsl_stage import Groundwork, lay_groundwork
from jsl_napari.backend.training.training_set import TrainingSet

_BACKGROUND_NAMES = {"background", "_background_", "__background__", "bg"}
_BLOCKS = (512, 256, 128)
_CROWD = 30


def _regions(labels: Ints) -> tuple[Ints, Ints]:
    """The area and class of each connected region."""
    ids = pieces(labels, labels, 0)
    kinds = np.empty(ids.max() + 1, int)
    kinds[ids] = labels
    return np.bincount(ids.ravel()), kinds


def find_things(
    examples: Sequence[Example], labelings: Sequence[Ints], classes: Classes, scene: bool
) -> Bools:
    """Which classes form objects.

    Given objects settle it. Otherwise the background is the class with id 0 or named so, or else,
    in a field, the class that surrounds all others in the `labelings`.
    """
    count = len(classes.ids)
    tallies = [
        np.bincount(
            (2 * e.labels.astype(int) + (e.objects != 0))[e.labels != UNKNOWN], None, 2 * count
        )
        for e in examples[:100]
        if e.objects is not None
    ]
    if tallies:
        outside, inside = np.sum(tallies, 0).reshape(count, 2).T
        return inside >= outside
    named = np.array([name.casefold() in _BACKGROUND_NAMES for name in classes.names])
    background = named if named.any() else np.array(classes.ids) == 0
    if background.any() or scene:
        return ~background
    largest = np.zeros((len(labelings), count))
    total = np.zeros(count)
    for row, (area, kinds) in zip(largest, map(_regions, labelings), strict=True):
        np.maximum.at(row, kinds, area / area.sum())
        total += np.bincount(kinds, area / area.sum(), count)
    surrounds = (largest.mean(0) > 0.3) & (largest.sum(0) > 0.8 * total)
    return ~surrounds if surrounds.sum() == 1 else np.ones(count, bool)


def block_side(labelings: Sequence[Ints]) -> int:
    """The largest zone that holds no more than a few dozen regions."""
    regions = sum(int((_regions(labels)[0] >= 20).sum()) for labels in labelings)
    density = regions / sum(labels.size for labels in labelings)
    return next((side for side in _BLOCKS if density * side**2 <= _CROWD), _BLOCKS[-1])


_REMEMBERED, _REMEMBERED_VALUES = 20_000, 25_000_000
"""The most samples that the memory is made from, and the most features in all: 100 MB."""
_SURVEYED = 4
_PROBES = 100_000
_BOX = 320
_STROKED_FIELDS, _STROKED_SCENES, _OUTLINED_FIELDS = 600_000, 2_500_000, 6_000_000
"""The pixels that are enough to learn the joint model from. A field holds more segments."""


@dataclass(frozen=True)
class BrfStage:
    """A field, with its (S, K) held-out log-odds at the samples that it was learned from."""

    training_set: TrainingSet
    settings: Settings
    measure: FeatureCache
    folds: list[Ints]
    samples: Samples
    odds: Floats
    field: RandomField

    def model(self, joint: Joint | None = None) -> TrainedModel:
        """The model with this joint part, or else with an untrained one."""
        samples, classes = self.samples, self.training_set.classes
        most = min(_REMEMBERED, _REMEMBERED_VALUES // samples.regions.shape[1])
        some = slice(None, None, len(samples.y) // most + 1)
        rows = [samples.regions[samples.node[some]], samples.details[some], self.odds[some]]
        memory = Memory.of(samples.regions.shape[1], np.hstack(rows), samples.y[some].argmax(1))
        joint = joint or Joint.untrained(self._bag_builder(), self._axes)
        extractor, images = self.measure.extractor, {e.index for e in self.training_set.examples}
        detector = NoveltyDetector.learn(
            samples.regions, extractor.preprocessor.channels, extractor.scene, len(images)
        )
        return TrainedModel(classes, self.settings, extractor, self.field, joint, memory, detector)

    @cached_property
    def _studied(self) -> list[tuple[int, Box]]:
        """The examples, or boxes of them, that the joint model is learned on."""
        examples = self.training_set.examples
        scene, outlined = self.measure.extractor.scene, not self.training_set.strokes
        if not scene:
            return richest_boxes(examples, _BOX, _OUTLINED_FIELDS if outlined else _STROKED_FIELDS)
        if not outlined:
            return richest_boxes(examples, None, _STROKED_SCENES)
        return [(i, Box.whole(example.labels.shape)) for i, example in enumerate(examples)]

    def _held_out(self, place: int) -> tuple[Features, Floats]:
        """A studied box's features, and (K, H, W) beliefs from networks that never saw it."""
        i, box = self._studied[place]
        features = self.measure(self.training_set.examples[i]).within(box)
        odds = Inference(self.field, features, self.folds[i][box.shrunk(STRIDE)]).odds()
        return features, class_shares(odds, 0)

    @cached_property
    def _surveyed(self) -> dict[int, tuple[Features, Floats]]:
        some = range(0, len(self._studied), (len(self._studied) - 1) // _SURVEYED + 1)
        return dict(zip(some, in_threads(self._held_out, some), strict=True))

    @cached_property
    def _axes(self) -> Floats:
        return principal_axes(self.samples.regions)[:, : None if self.settings.appearance else 0]

    def _bag_builder(self) -> BagBuilder:
        training_set, scene = self.training_set, self.measure.extractor.scene
        labelings = [most_probable(beliefs) for _, beliefs in self._surveyed.values()]
        things = find_things(training_set.examples, labelings, training_set.classes, scene)
        block = WHOLE_IMAGE if scene else block_side(labelings)
        sources = sources_for(self.settings)
        return BagBuilder(scene, block, things, self.settings.segments, sources, UNTRAINED)

    def groundwork(self) -> Work[Groundwork]:
        """Learn everything between the beliefs and the joint weights."""
        examples, bag_builder, axes = self.training_set.examples, self._bag_builder(), self._axes
        outlined = not self.training_set.strokes

        def study(place: int) -> TrainingGraph:
            features, beliefs = self._surveyed.get(place) or self._held_out(place)
            (i, box), appearance = self._studied[place], features.appearance
            outlines = examples[i].outlines
            ids, graph = bag_builder.partition(slic(appearance), appearance, beliefs)
            labels = examples[i].labels[box], None if outlines is None else outlines[box]
            truth = (dense_truth if outlined else stroke_truth)(ids, graph, *labels)
            looks, probes = (
                superpixel_descriptors(graph, features.nodes, axes),
                self._probes(i, box, ids, beliefs),
            )
            return TrainingGraph(graph, looks, truth, self.folds[i][box.shrunk(STRIDE)], probes)

        studies = yield from map_with_progress(
            "Finding superpixels", study, range(len(self._studied))
        )
        return (yield from lay_groundwork(studies, bag_builder, axes, outlined, self.settings.seed))

    def _probes(self, i: int, box: Box, ids: Ints, beliefs: Floats) -> Probes:
        view, some = self.samples.images[i], slice(None, None, len(self.samples.y) // _PROBES + 1)
        spots = np.array(np.divmod(view.pixels[some], view.labels.shape[1])).T
        spots -= box[0].start, box[1].start
        inside = ((spots >= 0) & (spots < ids.shape)).all(1)
        (y, x), weight = spots[inside].T, self.samples.weight[view.samples][some][inside]
        return Probes(ids[y, x], beliefs[:, y, x], view.labels[box][y, x], weight)
