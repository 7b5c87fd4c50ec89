"""Training: read the labels, boost the field, and learn the joint model on held-out beliefs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from jsl_napari.backend.brf.boosting import BoostingState, boost
from jsl_napari.backend.brf.priors import prior_odds, reweigh_strokes
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.brf.samples import gather
from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.examples import assign_folds
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import with_one_blas_thread
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.adapt import adapting
from jsl_napari.backend.training.annotated_images import annotated
from jsl_napari.backend.training.brf_stage import BrfStage
from jsl_napari.backend.training.checkpoints import TrainingLog
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.jsl_stage import learn_joint
from jsl_napari.backend.training.training_set import TrainingSet, reading_labels


@with_one_blas_thread
def training(
    images: Sequence[Pixels],
    labels: Sequence[Pixels],
    *,
    unlabelled: int | None = 0,
    classes: Mapping[int, str] | None = None,
    instances: Sequence[Pixels] | None = None,
    edits: Sequence[Sequence[Edit]] | None = None,
    memos: Sequence[dict[str, Floats]] | None = None,
    start: TrainedModel | None = None,
    settings: Settings = Settings(),  # noqa: B008
    learn: Callable[[TrainingSet, TrainedModel | None, Settings], Work[TrainedModel]] | None = None,
) -> Work[TrainedModel]:
    """Train on dense labels or strokes, or adapt the model `start` to them.

    `learn` takes the place of `learning`, for a caller that keeps something between trainings.
    Such a caller may also keep `memos`: one for each image, of what was measured on it.
    """
    annotations = annotated(images, labels, instances, unlabelled, edits, memos)
    training_set = yield from reading_labels(annotations, classes or {}, start, settings)
    return (yield from (learn or learning)(training_set, start, settings))


def new_feature_cache(
    training_set: TrainingSet, start: TrainedModel | None, settings: Settings
) -> FeatureCache:
    """A measurer with the extractor of `start`, or else one fitted to the examples' images."""
    images = {example.index: example.image for example in training_set.examples}
    options = training_set.scaling, settings.features == "dinov2", settings.seed
    extractor = Extractor.learn([*images.values()], *options) if start is None else start.extractor
    return FeatureCache(extractor, range(max(images) + 1))


def learning(
    training_set: TrainingSet,
    start: TrainedModel | None,
    settings: Settings,
    measure: FeatureCache | None = None,
) -> Work[TrainedModel]:
    """Learn a model from the examples."""
    measure = measure or new_feature_cache(training_set, start, settings)
    if start is not None:
        return (yield from adapting(start, training_set, measure, settings))
    log = TrainingLog(training_set)
    stage = yield from log.following(learn_field(training_set, measure, settings, log))
    groundwork = yield from log.following(stage.groundwork())
    count = len(training_set.classes.ids)
    joint = yield from log.following(learn_joint(groundwork, count))
    assert log.checkpoint is not None
    return replace(stage.model(joint), report=log.checkpoint.report)


@with_one_blas_thread
def learn_field(
    training_set: TrainingSet, measure: FeatureCache, settings: Settings, log: TrainingLog
) -> Work[BrfStage]:
    """Measure the examples and boost the random field."""
    examples, count, seed = training_set.examples, len(training_set.classes.ids), settings.seed
    yield from measure.extractor.preparing()
    strokes = training_set.strokes
    folds = assign_folds(examples, count, strokes, seed)
    seen, seen_folds = list(examples), list(folds)
    if training_set.mirrored:
        seen += [example.mirrored() for example in examples]
        seen_folds += [fold[:, ::-1] for fold in folds]
    samples = yield from gather(seen, seen_folds, measure, count, settings.patches > 0, seed)
    log.note_samples(samples)
    if strokes:
        samples = reweigh_strokes(samples, seed)
    prior = prior_odds(samples)
    state = BoostingState.at_prior(samples, prior)
    stage = partial(BrfStage, training_set, settings, measure, folds, samples)

    def note(field: RandomField) -> None:
        odds = state.odds
        log.note_round(state, field, lambda field: stage(odds, field).model())

    field = yield from boost(state, prior, measure.extractor.scene or not strokes, settings, note)
    return stage(state.odds, field)
