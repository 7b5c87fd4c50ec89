"""Training: read the labels, boost the field, and learn the joint model on held-out beliefs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.brf.boosting import State, boost
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.priors import prior_odds, reweigh_strokes
from jsl_napari.backend.brf.samples import gather
from jsl_napari.backend.compute import repeatable
from jsl_napari.backend.edits import Edit
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.folds import assign_folds
from jsl_napari.backend.jsl.learning import learn_joint
from jsl_napari.backend.learning.adaptation import adapting
from jsl_napari.backend.learning.annotations import annotated
from jsl_napari.backend.learning.curriculum import Curriculum, reading_labels
from jsl_napari.backend.learning.drafts import Chronicle
from jsl_napari.backend.learning.field_stage import FieldStage
from jsl_napari.backend.learning.measurer import Measurer
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import Pixels
from jsl_napari.backend.progress import Work
from jsl_napari.backend.settings import Settings


@repeatable
def training(
    images: Sequence[Pixels],
    labels: Sequence[Pixels],
    *,
    unlabelled: int | None = 0,
    classes: Mapping[int, str] | None = None,
    instances: Sequence[Pixels] | None = None,
    edits: Sequence[Sequence[Edit]] | None = None,
    memos: Sequence[dict[str, Floats]] | None = None,
    start: Model | None = None,
    settings: Settings = Settings(),  # noqa: B008
    learn: Callable[[Curriculum, Model | None, Settings], Work[Model]] | None = None,
) -> Work[Model]:
    """Train on dense labels or strokes, or adapt the model `start` to them.

    `learn` takes the place of `learning`, for a caller that keeps something between trainings.
    Such a caller may also keep `memos`: one for each image, of what was measured on it.
    """
    annotations = annotated(images, labels, instances, unlabelled, edits, memos)
    curriculum = yield from reading_labels(annotations, classes or {}, start, settings)
    return (yield from (learn or learning)(curriculum, start, settings))


def new_measurer(curriculum: Curriculum, start: Model | None, settings: Settings) -> Measurer:
    """A measurer with the extractor of `start`, or else one fitted to the examples' images."""
    images = {example.index: example.image for example in curriculum.examples}
    options = curriculum.scaling, settings.features == "dinov2", settings.seed
    extractor = Extractor.learn([*images.values()], *options) if start is None else start.extractor
    return Measurer(extractor, range(max(images) + 1))


def learning(
    curriculum: Curriculum, start: Model | None, settings: Settings, measure: Measurer | None = None
) -> Work[Model]:
    """Learn a model from the examples."""
    measure = measure or new_measurer(curriculum, start, settings)
    if start is not None:
        return (yield from adapting(start, curriculum, measure, settings))
    chronicle = Chronicle(curriculum)
    stage = yield from chronicle.following(learn_field(curriculum, measure, settings, chronicle))
    groundwork = yield from chronicle.following(stage.groundwork())
    count = len(curriculum.classes.ids)
    joint = yield from chronicle.following(learn_joint(groundwork, count))
    assert chronicle.draft is not None
    return replace(stage.model(joint), report=chronicle.draft.report)


@repeatable
def learn_field(
    curriculum: Curriculum, measure: Measurer, settings: Settings, chronicle: Chronicle
) -> Work[FieldStage]:
    """Measure the examples and boost the random field."""
    examples, count, seed = curriculum.examples, len(curriculum.classes.ids), settings.seed
    yield from measure.extractor.preparing()
    strokes = curriculum.strokes
    folds = assign_folds(examples, count, strokes, seed)
    seen, seen_folds = list(examples), list(folds)
    if curriculum.mirrored:
        seen += [example.mirrored() for example in examples]
        seen_folds += [fold[:, ::-1] for fold in folds]
    samples = yield from gather(seen, seen_folds, measure, count, settings.patches > 0, seed)
    chronicle.note_samples(samples)
    if strokes:
        samples = reweigh_strokes(samples, seed)
    prior = prior_odds(samples)
    state = State.at_prior(samples, prior)
    stage = partial(FieldStage, curriculum, settings, measure, folds, samples)

    def note(field: Field) -> None:
        odds = state.odds
        chronicle.note_round(state, field, lambda field: stage(odds, field).model())

    field = yield from boost(state, prior, measure.extractor.scene or not strokes, settings, note)
    return stage(state.odds, field)
