"""A trained field, and the held-out beliefs on which the joint model is learned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.compute import each, in_threads
from jsl_napari.backend.curriculum import Curriculum
from jsl_napari.backend.examples import are_strokes
from jsl_napari.backend.features.extractor import Features
from jsl_napari.backend.jsl.descriptors import looks_of, principal_axes
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.jsl.learning import Groundwork, lay_groundwork
from jsl_napari.backend.maps import most_probable
from jsl_napari.backend.measurer import Measurer
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Work
from jsl_napari.backend.segments.bagger import WHOLE_IMAGE, Bagger
from jsl_napari.backend.segments.boundaries import UNTRAINED
from jsl_napari.backend.segments.learning import Probes, Study
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.survey import block_side, find_things
from jsl_napari.backend.segments.truth import dense_truth, stroke_truth
from jsl_napari.backend.settings import Settings

_REMEMBERED = 20_000
_SURVEYED = 4
_PROBES = 100_000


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
        some = slice(None, None, len(samples.y) // _REMEMBERED + 1)
        rows = [samples.regions[samples.node[some]], samples.details[some], self.odds[some]]
        memory = Memory.of(samples.regions.shape[1], np.hstack(rows), samples.y[some].argmax(1))
        joint = joint or Joint.untrained(self._bagger(), self._axes)
        return Model(classes, self.settings, self.measure.extractor, self.field, joint, memory)

    def held_out(self, i: int) -> tuple[Features, Floats]:
        """Example i's features, and (K, H, W) beliefs from networks that never saw it."""
        features = self.measure(self.curriculum.examples[i])
        odds = np.add(*Inference(self.field, features, self.folds[i]).maps())
        return features, class_shares(odds, 0)

    @cached_property
    def _surveyed(self) -> dict[int, tuple[Features, Floats]]:
        some = range(0, len(self.folds), (len(self.folds) - 1) // _SURVEYED + 1)
        return dict(zip(some, in_threads(self.held_out, some), strict=True))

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
        outlined = not are_strokes(examples)

        def study(i: int) -> Study:
            (features, beliefs), example = self._surveyed.get(i) or self.held_out(i), examples[i]
            appearance, no_keys = features.appearance, np.zeros(features.shape, np.int8)
            ids, graph = bagger.partition(slic(appearance), appearance, beliefs, no_keys)
            tabulate = dense_truth if outlined else stroke_truth
            truth = tabulate(ids, graph, example.labels, example.outlines)
            looks = looks_of(graph, features.nodes, axes)
            return Study(graph, looks, truth, self.folds[i], self._probes(i, ids, beliefs))

        studies = yield from each("Finding superpixels", study, range(len(examples)))
        return (yield from lay_groundwork(studies, bagger, axes, outlined, self.settings.seed))

    def _probes(self, i: int, ids: Ints, beliefs: Floats) -> Probes:
        view, some = self.samples.views[i], slice(None, None, len(self.samples.y) // _PROBES + 1)
        pixels, weight = view.pixels[some], self.samples.weight[view.samples][some]
        at_pixels = beliefs.reshape(len(beliefs), -1)[:, pixels]
        return Probes(ids.ravel()[pixels], at_pixels, view.labels.ravel()[pixels], weight)
