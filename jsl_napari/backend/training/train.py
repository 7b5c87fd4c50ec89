"""The two ways into training: `training` for a single one, and `Trainer` for a project's series.

Both take the same steps, each in its own file:

    annotated        arrays -> images with their labels                annotated_images.py
    reading_labels   -> classes, layout and examples                   training_set.py
    learn_brf        -> the boosted random field                       brf_stage.py
    learn_joint      -> JSL's bag, scores and weights                  jsl_stage.py

With a model to start from, `adapting` takes the place of the last two. After a stroke, a `Trainer`
may make a quick update in their place. They are in adapt.py and quick_update.py.
"""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import Roles
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import with_one_blas_thread
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.corrections.reuse import Evidence
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.adapt import adapting
from jsl_napari.backend.training.annotated_images import AnnotatedImage, Thumbnail, annotated
from jsl_napari.backend.training.brf_stage import learn_brf
from jsl_napari.backend.training.checkpoints import TrainingLog
from jsl_napari.backend.training.feature_cache import FeatureCache
from jsl_napari.backend.training.jsl_stage import learn_joint
from jsl_napari.backend.training.quick_update import FullyTrained
from jsl_napari.backend.training.training_set import TrainingSet, reading_labels


@with_one_blas_thread
def training(
    images: Sequence[Pixels],
    labels: Sequence[Pixels],
    *,
    unlabelled: int | None = 0,
    classes: Mapping[int, str] | None = None,
    roles: Roles | None = None,
    instances: Sequence[Pixels] | None = None,
    edits: Sequence[Sequence[Edit]] | None = None,
    start: TrainedModel | None = None,
    settings: Settings = Settings(),  # noqa: B008
) -> Work[TrainedModel]:
    """Train on dense labels or strokes, or adapt the model `start` to them.

    Each (H, W) or (H, W, C) image has an (H, W) map of class ids in `labels`, and may have one of
    object ids in `instances`, and pins and bans in `edits`. Labels that are negative or equal to
    `unlabelled` teach nothing. `classes` gives the names of ids, and `roles` what they are.
    """
    _check_effort(start, settings)
    annotations = annotated(images, labels, instances, unlabelled, edits)
    training_set = yield from reading_labels(annotations, classes or {}, start, settings)
    training_set = _with_roles(training_set, roles)
    cache = FeatureCache.for_training(training_set, start, settings)
    return (yield from _full_training(training_set, cache, start, settings))


def _with_roles(training_set: TrainingSet, roles: Roles | None) -> TrainingSet:
    classes, examples = training_set.classes.with_roles(roles or {}), training_set.examples
    if classes.walls(training_set.scaling.scene).any():
        # A pinned cell holds half of its wall, which must not be learned as the cell's class.
        examples = [example.without_rims(example.pins) for example in examples]
    return replace(training_set, classes=classes, examples=examples)


def _check_effort(start: TrainedModel | None, settings: Settings) -> None:
    if start is not None and settings.effort == "thorough":
        raise JslError(
            "Thorough effort is for training a new model, not for adapting one. "
            "Use quick effort, or start from no model."
        )


def _full_training(
    training_set: TrainingSet, cache: FeatureCache, start: TrainedModel | None, settings: Settings
) -> Work[TrainedModel]:
    """Boost the random field and learn JSL on its held-out beliefs, or else adapt `start`."""
    if start is not None:
        adapted = adapting(
            start, training_set, lambda field, example: Inference(field, cache(example)), settings
        )
        return replace((yield from adapted), rules=start.rules).with_roles({})
    log = TrainingLog(training_set)
    brf = yield from log.following(learn_brf(training_set, cache, settings, log))
    pretrained = yield from log.following(brf.pretraining())
    joint = yield from log.following(learn_joint(pretrained, len(training_set.classes.ids)))
    assert log.checkpoint is not None
    return replace(brf.model(joint), report=log.checkpoint.report)


class Trainer:
    """Trains on one project again and again, keeping thumbnails, features and the last model.

    A full training gives the same model whatever came before it. Trainings must run one after
    another, except on a `fork`.
    """

    def __init__(self) -> None:
        self.settled = True
        """False after a quick update, until the next full training."""
        self._thumbnails: dict[Hashable, Thumbnail] = {}
        self._cache: FeatureCache | None = None
        self._extractor_inputs: object = None
        self._last: FullyTrained | None = None
        self._conditions: object = None  # All besides the labels that `_last` depends on.
        self._start: TrainedModel | None = None  # Held, so that no other can take its ids.

    @property
    def can_update(self) -> bool:
        """Whether there is a full training for a quick update to build on."""
        return self._last is not None

    def fork(self) -> "Trainer":
        """A trainer with the same features and model, which may train while this one does."""
        other = copy(self)
        other._cache = copy(self._cache)  # Each training first gives it a table of its own.
        return other

    @with_one_blas_thread
    def training(
        self,
        images: Sequence[Pixels],
        labels: Sequence[Pixels],
        *,
        keys: Sequence[Hashable],
        quick: bool = False,
        unlabelled: int | None = 0,
        classes: Mapping[int, str] | None = None,
        roles: Roles | None = None,
        edits: Sequence[Sequence[Edit]] | None = None,
        start: TrainedModel | None = None,
        settings: Settings = Settings(),  # noqa: B008
        shown: Mapping[Hashable, Evidence] | None = None,
        outcome: TrainedModel | None = None,
    ) -> Work[TrainedModel]:
        """Do what the function `training` does. Equal `keys` must mean equal pixels in an image.

        With `quick`, labels that were added since the last full training, of either effort, are
        learned by a quick update. Any other change still gets a full training. The update is spared
        some work by the evidence of any whole images that are `shown`, by their keys.

        If the `outcome` is known, as from a file, it is taken for that of a full training.
        """
        _check_effort(start, settings)
        annotations = self._with_thumbnails(
            annotated(images, labels, None, unlabelled, edits), keys
        )
        training_set = yield from reading_labels(annotations, classes or {}, start, settings)
        training_set = _with_roles(training_set, roles)
        examples = training_set.examples
        kind = replace(settings, effort="quick"), start and id(start.field)
        scaling = training_set.scaling
        known = training_set.classes.ids, training_set.classes.roles
        conditions = known, scaling.scene, scaling.volumetric, kind

        if quick and self._cache and self._last and self._conditions == conditions:
            self._cache.keep_only(keys, examples)
            if model := (yield from self._last.updating(training_set, self._cache, shown or {})):
                self.settled = self._last.has_learned(examples)
                return model

        used = [*dict.fromkeys(keys[example.index] for example in examples)]
        inputs = (used, training_set.scaling, kind) if start is None else id(start.extractor)
        if outcome is not None:
            self._cache, self._extractor_inputs = FeatureCache(outcome.extractor, keys), None
        elif self._cache is None or inputs != self._extractor_inputs:
            self._last = self._cache = None  # Free the old features first.
            self._cache = FeatureCache.for_training(training_set, start, settings, keys)
            self._extractor_inputs = inputs
        (cache := self._cache).keep_only(keys, examples)
        model = outcome or (yield from _full_training(training_set, cache, start, settings))
        self._last, self._start = FullyTrained(model, examples, cache), start
        known = model.class_ids, model.classes.roles
        self._conditions = known, model.extractor.scene, model.volumetric, kind
        self.settled = True
        return model

    def _with_thumbnails(
        self, annotations: Sequence[AnnotatedImage], keys: Sequence[Hashable]
    ) -> list[AnnotatedImage]:
        """Give each image the thumbnail that it had last time, and drop those of other images."""
        pairs = [*zip(keys, annotations, strict=True)]
        self._thumbnails = {key: self._thumbnails.get(key, own.thumbnail) for key, own in pairs}
        return [replace(own, thumbnail=self._thumbnails[key]) for key, own in pairs]
