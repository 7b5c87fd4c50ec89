"""A trained field, and the held-out beliefs on which the joint model is learned."""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.caching import cached_property
from jsl_napari.backend.compute import each, in_threads
from jsl_napari.backend.examples import richest_boxes
from jsl_napari.backend.features.extractor import Features
from jsl_napari.backend.grid import cells_of
from jsl_napari.backend.jsl.descriptors import looks_of, principal_axes
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.jsl.learning import Groundwork, lay_groundwork
from jsl_napari.backend.learning.curriculum import Curriculum
from jsl_napari.backend.learning.measurer import Measurer
from jsl_napari.backend.maps import most_probable
from jsl_napari.backend.model import Model
from jsl_napari.backend.novelty import NoveltyDetector
from jsl_napari.backend.pixels import Box, whole
from jsl_napari.backend.progress import Work
from jsl_napari.backend.segments.bagger import WHOLE_IMAGE, Bagger
from jsl_napari.backend.segments.boundaries import UNTRAINED
from jsl_napari.backend.segments.learning import Probes, Study
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.survey import block_side, find_things
from jsl_napari.backend.segments.truth import dense_truth, stroke_truth
from jsl_napari.backend.settings import Settings

_REMEMBERED, _REMEMBERED_VALUES = 20_000, 25_000_000
"""The most samples that the memory is made from, and the most features in all: 100 MB."""
_SURVEYED = 4
_PROBES = 100_000
_BOX = 320
_STROKED_FIELDS, _STROKED_SCENES, _OUTLINED_FIELDS = 600_000, 2_500_000, 6_000_000
"""The pixels that are enough to learn the joint model from. A field holds more segments."""


@dataclass(frozen=True)
class FieldStage:
    """A field, with its (S, K) held-out log-odds at the samples that it was learned from."""

    curriculum: Curriculum
    settings: Settings
    measure: Measurer
    folds: list[Ints]
    samples: Samples
    odds: Floats
    field: Field

    def model(self, joint: Joint | None = None) -> Model:
        """The model with this joint part, or else with an untrained one."""
        samples, classes = self.samples, self.curriculum.classes
        most = min(_REMEMBERED, _REMEMBERED_VALUES // samples.regions.shape[1])
        some = slice(None, None, len(samples.y) // most + 1)
        rows = [samples.regions[samples.node[some]], samples.details[some], self.odds[some]]
        memory = Memory.of(samples.regions.shape[1], np.hstack(rows), samples.y[some].argmax(1))
        joint = joint or Joint.untrained(self._bagger(), self._axes)
        extractor, images = self.measure.extractor, {e.index for e in self.curriculum.examples}
        detector = NoveltyDetector.learn(
            samples.regions, extractor.preprocessor.channels, extractor.scene, len(images)
        )
        return Model(classes, self.settings, extractor, self.field, joint, memory, detector)

    @cached_property
    def _studied(self) -> list[tuple[int, Box]]:
        """The examples, or boxes of them, that the joint model is learned on."""
        examples = self.curriculum.examples
        scene, outlined = self.measure.extractor.scene, not self.curriculum.strokes
        if not scene:
            return richest_boxes(examples, _BOX, _OUTLINED_FIELDS if outlined else _STROKED_FIELDS)
        if not outlined:
            return richest_boxes(examples, None, _STROKED_SCENES)
        return [(i, whole(example.labels.shape)) for i, example in enumerate(examples)]

    def _held_out(self, place: int) -> tuple[Features, Floats]:
        """A studied box's features, and (K, H, W) beliefs from networks that never saw it."""
        i, box = self._studied[place]
        features = self.measure(self.curriculum.examples[i]).within(box)
        odds = Inference(self.field, features, self.folds[i][cells_of(box)]).odds()
        return features, class_shares(odds, 0)

    @cached_property
    def _surveyed(self) -> dict[int, tuple[Features, Floats]]:
        some = range(0, len(self._studied), (len(self._studied) - 1) // _SURVEYED + 1)
        return dict(zip(some, in_threads(self._held_out, some), strict=True))

    @cached_property
    def _axes(self) -> Floats:
        return principal_axes(self.samples.regions)[:, : None if self.settings.appearance else 0]

    def _bagger(self) -> Bagger:
        curriculum, scene = self.curriculum, self.measure.extractor.scene
        labelings = [most_probable(beliefs) for _, beliefs in self._surveyed.values()]
        things = find_things(curriculum.examples, labelings, curriculum.classes, scene)
        block = WHOLE_IMAGE if scene else block_side(labelings)
        sources = ("beliefs", "hierarchy", *["cuts"] * self.settings.cuts)
        return Bagger(scene, block, things, self.settings.segments, sources, UNTRAINED)

    def groundwork(self) -> Work[Groundwork]:
        """Learn everything between the beliefs and the joint weights."""
        examples, bagger, axes = self.curriculum.examples, self._bagger(), self._axes
        outlined = not self.curriculum.strokes

        def study(place: int) -> Study:
            features, beliefs = self._surveyed.get(place) or self._held_out(place)
            (i, box), appearance = self._studied[place], features.appearance
            outlines = examples[i].outlines
            ids, graph = bagger.partition(slic(appearance), appearance, beliefs)
            labels = examples[i].labels[box], None if outlines is None else outlines[box]
            truth = (dense_truth if outlined else stroke_truth)(ids, graph, *labels)
            looks, probes = (
                looks_of(graph, features.nodes, axes),
                self._probes(i, box, ids, beliefs),
            )
            return Study(graph, looks, truth, self.folds[i][cells_of(box)], probes)

        studies = yield from each("Finding superpixels", study, range(len(self._studied)))
        return (yield from lay_groundwork(studies, bagger, axes, outlined, self.settings.seed))

    def _probes(self, i: int, box: Box, ids: Ints, beliefs: Floats) -> Probes:
        view, some = self.samples.views[i], slice(None, None, len(self.samples.y) // _PROBES + 1)
        spots = np.array(np.divmod(view.pixels[some], view.labels.shape[1])).T
        spots -= box[0].start, box[1].start
        inside = ((spots >= 0) & (spots < ids.shape)).all(1)
        (y, x), weight = spots[inside].T, self.samples.weight[view.samples][some][inside]
        return Probes(ids[y, x], beliefs[:, y, x], view.labels[box][y, x], weight)
