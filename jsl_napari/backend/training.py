"""Training: check the labels, boost the field, and learn the joint model on held-out beliefs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.adaptation import adapting
from jsl_napari.backend.arrays import Array, Floats, Ints
from jsl_napari.backend.brf.boosting import State, boost
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.priors import prior_odds, reweigh_strokes
from jsl_napari.backend.brf.samples import Samples, gather
from jsl_napari.backend.classes import Classes
from jsl_napari.backend.compute import each, in_threads, repeatable
from jsl_napari.backend.edits import Edit
from jsl_napari.backend.examples import Example, are_strokes, checked
from jsl_napari.backend.features.extractor import Extractor, Features
from jsl_napari.backend.folds import assign_folds
from jsl_napari.backend.jsl.descriptors import looks_of, principal_axes
from jsl_napari.backend.jsl.learning import Groundwork, lay_groundwork, learn_joint
from jsl_napari.backend.layout import scene_area
from jsl_napari.backend.maps import class_indices, most_probable, values_in
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Snapshot, Work
from jsl_napari.backend.segments.bagger import WHOLE_IMAGE, Bagger
from jsl_napari.backend.segments.boundaries import UNTRAINED
from jsl_napari.backend.segments.learning import Probes, Study
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.survey import block_side, find_things
from jsl_napari.backend.segments.truth import dense_truth, stroke_truth
from jsl_napari.backend.settings import Settings

_MIRRORED_PIXELS = 100_000_000
"""Scenes are also learned mirrored, while the pixels of both sets stay under this."""
_REMEMBERED = 20_000
_SURVEYED = 4
_PROBES = 100_000


@repeatable
def training(
    images: Sequence[Array],
    labels: Sequence[Array],
    *,
    unlabelled: int | None = 0,
    classes: Mapping[int, str] | None = None,
    instances: Sequence[Array] | None = None,
    edits: Sequence[Sequence[Edit]] | None = None,
    start: Model | None = None,
    settings: Settings = Settings(),  # noqa: B008
) -> Work[Model]:
    """Train on dense labels or strokes, or adapt the model `start` to them."""
    yield Snapshot("Reading labels", 0, 1)
    known = Classes() if start is None else start.classes
    examples, known = index_classes(
        checked(images, labels, instances, unlabelled, edits), classes, known
    )
    if start is not None:
        return (yield from adapting(start, examples, known, settings))
    stage = yield from learn_field(examples, known, settings)
    groundwork = yield from stage.groundwork(settings)
    joint = yield from learn_joint(groundwork, len(known.ids))
    return Model(known, settings, stage.extractor, stage.field, joint, stage.memory)


def index_classes(
    examples: list[Example], names: Mapping[int, str] | None, known: Classes
) -> tuple[list[Example], Classes]:
    """The examples that have labels, with class indices in place of ids, and all the classes."""
    found = [{v for v in values_in(e.labels) if v >= 0} for e in examples]
    known, index_of = known.extended(set().union(*found), names or {})
    kept = [example for example, values in zip(examples, found, strict=True) if values]
    return [replace(e, labels=class_indices(e.labels, index_of)) for e in kept], known


@dataclass(frozen=True)
class FieldStage:
    """A trained field, with what the joint model needs to be trained on top of it."""

    examples: list[Example]
    folds: list[Ints]
    classes: Classes
    extractor: Extractor
    samples: Samples
    field: Field
    memory: Memory

    def held_out(self, i: int) -> tuple[Features, Floats]:
        """Training image i's features, and (K, H, W) beliefs from networks that never saw it."""
        features = self.samples.views[i].features or self.extractor(self.examples[i].image)
        odds = np.add(*Inference(self.field, features, self.folds[i]).maps())
        return features, class_shares(odds, 0)

    def groundwork(self, settings: Settings) -> Work[Groundwork]:
        """Learn everything between the beliefs and the joint weights."""
        examples, scene = self.examples, self.extractor.scene
        outlined, axes = not are_strokes(examples), principal_axes(self.samples.regions)
        axes = axes if settings.appearance else axes[:, :0]
        surveyed = range(0, len(examples), (len(examples) - 1) // _SURVEYED + 1)
        ready = dict(zip(surveyed, in_threads(self.held_out, surveyed), strict=True))
        labelings = [most_probable(beliefs) for _, beliefs in ready.values()]
        things = find_things(examples, labelings, self.classes, scene)
        block = WHOLE_IMAGE if scene else block_side(labelings)
        sources = ("beliefs", "hierarchy", *["cuts"] * settings.cuts)
        bagger = Bagger(scene, block, things, settings.segments, sources, UNTRAINED)

        def study(i: int) -> Study:
            (features, beliefs), example = (
                ready.pop(i) if i in ready else self.held_out(i),
                examples[i],
            )
            appearance, no_keys = features.appearance, np.zeros(features.shape, np.int8)
            ids, graph = bagger.partition(slic(appearance), appearance, beliefs, no_keys)
            if outlined:
                truth = dense_truth(ids, graph, example.labels, example.outlines)
            else:
                truth = stroke_truth(ids, graph, example.labels, example.outlines)
            looks = looks_of(graph, features.nodes, axes)
            return Study(graph, looks, truth, self.folds[i], self._probes(i, ids, beliefs))

        studies = yield from each("Finding superpixels", study, range(len(examples)))
        return (yield from lay_groundwork(studies, bagger, axes, outlined, settings.seed))

    def _probes(self, i: int, ids: Ints, beliefs: Floats) -> Probes:
        view, some = self.samples.views[i], slice(None, None, len(self.samples.y) // _PROBES + 1)
        pixels, weight = view.pixels[some], self.samples.weight[view.samples][some]
        at_pixels = beliefs.reshape(len(beliefs), -1)[:, pixels]
        return Probes(ids.ravel()[pixels], at_pixels, view.labels.ravel()[pixels], weight)


@repeatable
def learn_field(examples: list[Example], classes: Classes, settings: Settings) -> Work[FieldStage]:
    """Fit the features and boost the random field."""
    count, seed, dinov2 = len(classes.ids), settings.seed, settings.features == "dinov2"
    area = scene_area(examples, count, settings.layout)
    extractor = Extractor.learn([example.image for example in examples], area, dinov2, seed)
    yield from extractor.preparing()
    examples = [e.labelled_at(extractor.intake.working_shape(e.labels.shape)) for e in examples]
    strokes = are_strokes(examples)
    folds = assign_folds(examples, count, strokes, seed)
    seen, seen_folds = list(examples), list(folds)
    if area is not None and not dinov2 and 2 * area * len(examples) <= _MIRRORED_PIXELS:
        seen += [example.mirrored() for example in examples]
        seen_folds += [fold[:, ::-1] for fold in folds]
    samples = yield from gather(seen, seen_folds, extractor, count, settings.patches > 0, seed)
    if strokes:
        samples = reweigh_strokes(samples, seed)
    prior = prior_odds(samples)
    state = State.at_prior(samples, prior)
    field = yield from boost(state, prior, extractor.scene or not strokes, settings)
    some = slice(None, None, len(samples.y) // _REMEMBERED + 1)
    rows = np.hstack([samples.regions[samples.node[some]], samples.details[some], state.odds[some]])
    memory = Memory.of(samples.regions.shape[1], rows, samples.y[some].argmax(1))
    return FieldStage(examples, folds, classes, extractor, samples, field, memory)
