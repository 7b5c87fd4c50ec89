"""The first stage of training: boosting the random field, and handing its beliefs on to JSL.

JSL must learn from beliefs that look like those at test time, so each part of an image gets them
from the networks that held it out. A few such labelings also tell what the bag must know about
this kind of image: which class is the background, and how crowded the images are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jsl_napari.backend.brf.boosting import BoostingState, boost
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.brf.samples import Samples, gather
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.canvas import Canvas
from jsl_napari.backend.core.examples import assign_folds, richest_boxes
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import (
    cached_property,
    map_with_progress,
    run_in_parallel,
    with_one_blas_thread,
)
from jsl_napari.backend.features.novelty import NoveltyDetector
from jsl_napari.backend.features.tables import Features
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
from jsl_napari.backend.segments.grain import Grain, learn_grain
from jsl_napari.backend.segments.proposers import preparing, sources_for
from jsl_napari.backend.segments.ranking import BagBuilder
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.sorting import Labelled, Sorter, learn_sorters, sorted_odds
from jsl_napari.backend.segments.superpixels import UNTRAINED, WHOLE_IMAGE
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.checkpoints import TrainingLog
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.jsl_stage import Pretrained, pretrain
from jsl_napari.backend.training.roles import GuessedRoles, guess_roles, regions_of
from jsl_napari.backend.training.thorough import learn_fine_context
from jsl_napari.backend.training.training_set import TrainingSet

_ZONE_SIDES = (512, 256, 128)
"""The sides in pixels that a micrograph's zones may have."""
_ZONE_REGIONS = 30
"""The most regions that a zone should hold on average, so that its bag has several for each."""
_MEMORY_SAMPLES, _MEMORY_VALUES = 20_000, 25_000_000
"""The most samples that a model's memory is made from, and the most features in all: 100 MB."""
_LABELINGS = 12
"""The most held-out labelings from which roles, sorters, the grain and the zones are judged."""
_PROBES = 100_000
"""About how many labelled pixels the probabilities are calibrated on."""
_BOX_SIDE = 320
"""About the side of the boxes of a micrograph that JSL is learned on."""
_STROKED_MICROGRAPHS, _STROKED_SCENES, _OUTLINED_MICROGRAPHS = 600_000, 2_500_000, 6_000_000
"""The pixels that JSL is learned on, which bound its time. A micrograph holds more segments."""
_CUBE_SIDE, _STROKED_VOXELS, _OUTLINED_VOXELS = 64, 1_000_000, 12_000_000
"""The same in volumes."""
_UNTAUGHT_BAG = 0.4
"""The share of the usual bag that a sparse micrograph gets until an object is outlined or banned.
Before that, nothing would choose the further segments."""


@dataclass(frozen=True)
class BrfStage:
    """A boosted random field, with all that it was learned from."""

    training_set: TrainingSet
    settings: Settings
    cache: FeatureCache
    folds: list[Ints]
    """For each example, the fold of each node of its grid."""
    samples: Samples
    odds: Floats
    """(S, K) held-out log-odds at the samples."""
    field: RandomField

    def model(self, joint: Joint | None = None) -> TrainedModel:
        """The model with this joint part, or else with an untrained one."""
        samples, classes = self.samples, self.training_set.classes
        most = min(_MEMORY_SAMPLES, _MEMORY_VALUES // samples.regions.shape[1])
        some = slice(None, None, len(samples.y) // most + 1)
        rows = [samples.regions[samples.node[some]], samples.details[some], self.odds[some]]
        memory = Memory.of(samples.regions.shape[1], np.hstack(rows), samples.y[some].argmax(1))
        joint = joint or Joint.untrained(self._bag_builder, self._axes)
        extractor, images = self.cache.extractor, {e.index for e in self.training_set.examples}
        detector = NoveltyDetector.learn(
            samples.regions, extractor.preprocessor.channels, extractor.scene, len(images)
        )
        return TrainedModel(classes, self.settings, extractor, self.field, joint, memory, detector)

    def labels(self, index: int) -> tuple[Box, Ints] | None:
        """The first window of an image that was learned from, and the beliefs' class ids there."""
        for example in (own for own in self.training_set.examples if own.index == index):
            canvas = Canvas(example.window.shape, self.training_set.classes.ids)
            odds = Inference(self.field, self.cache(example)).odds()
            return example.window, canvas.named(canvas.most_probable(odds))
        return None

    @cached_property
    def _jsl_boxes(self) -> list[tuple[int, Box]]:
        """What JSL is learned on: each an example's index, and a box of that example."""
        examples = self.training_set.examples
        scene, outlined = self.cache.extractor.scene, not self.training_set.strokes
        if self.training_set.scaling.volumetric:
            return richest_boxes(
                examples, _CUBE_SIDE, _OUTLINED_VOXELS if outlined else _STROKED_VOXELS
            )
        if not scene:
            return richest_boxes(
                examples, _BOX_SIDE, _OUTLINED_MICROGRAPHS if outlined else _STROKED_MICROGRAPHS
            )
        if not outlined:
            return richest_boxes(examples, None, _STROKED_SCENES)
        return [(i, Box.whole(example.labels.shape)) for i, example in enumerate(examples)]

    def _folds_in(self, i: int, box: Box) -> Ints:
        """The folds of the nodes under a box of example `i`."""
        return self.folds[i][self.training_set.examples[i].grid.cells_of(box)]

    def _held_out(self, place: int) -> tuple[Features, Floats]:
        """The features of one of `_jsl_boxes`, and its (K, H, W) held-out log-odds."""
        i, box = self._jsl_boxes[place]
        features = self.cache(self.training_set.examples[i]).within(box)
        return features, Inference(self.field, features, self._folds_in(i, box)).odds()

    @cached_property
    def _first_held_out(self) -> dict[int, tuple[Features, Floats]]:
        """`_held_out` for a few evenly spread boxes, which are needed before the others."""
        some = range(0, len(self._jsl_boxes), (len(self._jsl_boxes) - 1) // _LABELINGS + 1)
        # The axes take one core for about as long, and are needed next.
        _, *held = run_in_parallel(lambda: self._axes, *(partial(self._held_out, i) for i in some))
        return dict(zip(some, held, strict=True))

    @cached_property
    def _axes(self) -> Floats:
        """The principal axes of the region features, along which segments are described."""
        return principal_axes(self.samples.regions)[:, : None if self.settings.appearance else 0]

    @cached_property
    def _bag_builder(self) -> BagBuilder:
        """An untrained builder of bags, with the object classes and zones of these images."""
        training_set, scene = self.training_set, self.cache.extractor.scene
        labelings = [most_probable(odds) for _, odds in self._first_held_out.values()]
        roles = guess_roles(training_set, labelings)
        block = WHOLE_IMAGE if scene else _zone_side(labelings)
        size, sources = self.settings.segments, sources_for(self.settings)
        builder = BagBuilder(scene, block, roles.things, size, sources, UNTRAINED)
        if scene and roles.things.all() and "sam" not in sources:
            return builder  # Regions such as sky and road, none of which is a background.
        if scene:
            truths = [*map(self._labels, self._first_held_out)]
            return replace(builder, grain=Grain.of_scenes(len(roles.things), labelings, truths))
        taught = (own for e in training_set.examples for own in (e.outlines, e.bans))
        if training_set.strokes and not any(map(np.any, taught)):
            builder = replace(builder, size=math.ceil(size * _UNTAUGHT_BAG))
        builder, step = replace(builder, sorters=self._sorters(roles)), training_set.scaling.step
        beliefs = [_beliefs(builder, *held) for held in self._first_held_out.values()]
        outlines = [self._outlines(place) for place in self._first_held_out]
        grain = learn_grain(beliefs, outlines, roles.things, roles.walled, step)
        return replace(builder, grain=grain)

    def _sorters(self, roles: GuessedRoles) -> tuple[Sorter, ...]:
        """The sorters of whole objects, from those that have labels."""
        if roles.sortable.sum() < 2:
            return ()
        images = [
            Labelled(class_shares(odds, 0), features.appearance, self._labels(place))
            for place, (features, odds) in self._first_held_out.items()
        ]
        return learn_sorters(images, roles.sortable, roles.walled, self.training_set.scaling.step)

    def _labels(self, place: int) -> Ints:
        """The class indices in one of `_jsl_boxes`."""
        i, box = self._jsl_boxes[place]
        return self.training_set.examples[i].labels[box]

    def _outlines(self, place: int) -> Ints | None:
        """The outlined objects in one of `_jsl_boxes`."""
        i, box = self._jsl_boxes[place]
        return None if (own := self.training_set.examples[i].outlines) is None else own[box]

    def pretraining(self) -> Work[Pretrained]:
        """Reduce each box to a graph of superpixels with held-out beliefs, and pretrain JSL."""
        bag_builder, axes = self._bag_builder, self._axes
        outlined = not self.training_set.strokes

        def training_graph(place: int) -> TrainingGraph:
            features, odds = self._first_held_out.get(place) or self._held_out(place)
            beliefs = _beliefs(bag_builder, features, odds)
            (i, box), appearance = self._jsl_boxes[place], features.appearance
            aspect = features.aspect
            ids, graph = bag_builder.partition(
                slic(appearance, aspect), appearance, beliefs, aspect=aspect
            )
            given = ids, graph, self._labels(place), self._outlines(place)
            truth = dense_truth(*given) if outlined else stroke_truth(*given, bag_builder.by_area)
            if (bans := self.training_set.examples[i].bans) is not None:
                truth = truth.with_bans(ids, bans[box])
            descriptors = superpixel_descriptors(graph, features.nodes, axes)
            probes = self._probes(i, box, ids, beliefs)
            return TrainingGraph(graph, descriptors, truth, self._folds_in(i, box), probes)

        graphs = yield from map_with_progress(
            "Finding superpixels", training_graph, range(len(self._jsl_boxes))
        )
        return (yield from pretrain(graphs, bag_builder, axes, outlined, self.settings.seed))

    def _probes(self, i: int, box: Box, ids: Ints, beliefs: Floats) -> Probes:
        """Some of the samples in a box of example `i`, whose superpixels are `ids`."""
        image, some = self.samples.images[i], slice(None, None, len(self.samples.y) // _PROBES + 1)
        points = np.column_stack(image.grid.positions(image.pixels[some]))
        points -= box.start
        inside = ((points >= 0) & (points < ids.shape)).all(1)
        at, weight = tuple(points[inside].T), self.samples.weight[image.samples][some][inside]
        return Probes(ids[at], beliefs[:, *at], image.labels[box][at], weight)


@with_one_blas_thread
def learn_brf(
    training_set: TrainingSet, cache: FeatureCache, settings: Settings, log: TrainingLog
) -> Work[BrfStage]:
    """Compute the examples' features, and boost the random field. `log` is told of each round."""
    examples, count, seed = training_set.examples, len(training_set.classes.ids), settings.seed
    yield from cache.extractor.preparing()
    yield from preparing(sources_for(settings))
    strokes = training_set.strokes
    folds = assign_folds(examples, count, strokes, seed)
    seen, seen_folds = list(examples), list(folds)
    if training_set.mirrored:
        seen += [example.mirrored() for example in examples]
        seen_folds += [fold[:, ::-1] for fold in folds]
    samples = yield from gather(seen, seen_folds, cache, count, strokes, settings.patches > 0, seed)
    log.note_samples(samples)

    def stage(field: RandomField, state: BoostingState) -> BrfStage:
        return BrfStage(training_set, settings, cache, folds, state.samples, state.odds, field)

    def note(field: RandomField, state: BoostingState) -> None:
        so_far = stage(field, state)
        log.note_round(state, so_far.model, so_far.labels)

    upright = cache.extractor.scene or not strokes
    field, state = yield from boost(samples, upright, settings, note)
    if settings.effort == "thorough":
        field, change = yield from learn_fine_context(
            training_set, cache, folds, state, field, seed
        )
        state.members = state.members + change
        note(field, state)
    return stage(field, state)


def _beliefs(bag_builder: BagBuilder, features: Features, odds: Floats) -> Floats:
    """The (K, H, W) beliefs that the bag is made from."""
    given = odds, features.appearance, features.aspect
    return class_shares(sorted_odds(bag_builder.sorters, *given), 0)


def _zone_side(labelings: Sequence[Ints]) -> int:
    """The largest of `_ZONE_SIDES` that is not too crowded. Regions under 20 pixels are ignored."""
    if any(labels.ndim == 3 for labels in labelings):
        return _ZONE_SIDES[-1]  # Such a cube has as many supervoxels as the largest square.
    regions = sum(int((regions_of(labels)[0] >= 20).sum()) for labels in labelings)
    density = regions / sum(labels.size for labels in labelings)
    return next(
        (side for side in _ZONE_SIDES if density * side**2 <= _ZONE_REGIONS), _ZONE_SIDES[-1]
    )
