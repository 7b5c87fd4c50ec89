"""The two ways into training: `training` for a single one, and `Trainer` for a project's series.

Both take the same steps, each in its own file:

    annotated        arrays -> images with their labels                annotated_images.py
    reading_labels   -> classes, layout and examples                   training_set.py
    learn_brf        -> the boosted random field                       brf_stage.py
    learn_joint      -> JSL's bag, scores and weights                  jsl_stage.py

With a model to start from, `adapting` takes the place of the last two. After a stroke, a `Trainer`
may make a `quick_update` in their place. Both are in adapt.py.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from jsl_napari.backend.core.arrays import Ints
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import with_one_blas_thread
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.adapt import adapting, added_labels, quick_update
from jsl_napari.backend.training.annotated_images import AnnotatedImage, Thumbnail, annotated
from jsl_napari.backend.training.brf_stage import learn_brf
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
    start: TrainedModel | None = None,
    settings: Settings = Settings(),  # noqa: B008
) -> Work[TrainedModel]:
    """Train on dense labels or strokes, or adapt the model `start` to them.

    Each (H, W) or (H, W, C) image has an (H, W) map of class ids in `labels`, and may have one of
    object ids in `instances`, and pins and bans in `edits`. Labels that are negative or equal to
    `unlabelled` teach nothing. `classes` gives the names of ids.
    """
    annotations = annotated(images, labels, instances, unlabelled, edits)
    training_set = yield from reading_labels(annotations, classes or {}, start, settings)
    cache = FeatureCache.for_training(training_set, start, settings)
    return (yield from _full_training(training_set, cache, start, settings))


def _full_training(
    training_set: TrainingSet, cache: FeatureCache, start: TrainedModel | None, settings: Settings
) -> Work[TrainedModel]:
    """Boost the random field and learn JSL on its held-out beliefs, or else adapt `start`."""
    if start is not None:
        return (yield from adapting(start, training_set, cache, settings))
    log = TrainingLog(training_set)
    brf = yield from log.following(learn_brf(training_set, cache, settings, log))
    pretrained = yield from log.following(brf.pretraining())
    joint = yield from log.following(learn_joint(pretrained, len(training_set.classes.ids)))
    assert log.checkpoint is not None
    return replace(brf.model(joint), report=log.checkpoint.report)


@dataclass(frozen=True)
class _FullyTrained:
    """A fully trained model, with what a quick update must know of its training."""

    model: TrainedModel
    start: TrainedModel | None
    """Held so that no other model can take the `id` in `conditions`."""
    conditions: object
    """All besides the labels that must be unchanged for a quick update."""
    labels: dict[Hashable, Ints]
    """The class indices of each example, by `FeatureCache.key_of`."""


class Trainer:
    """Trains on one project again and again, keeping thumbnails, features and the last model.

    A full training gives the same model whatever came before it. A quick update builds on the last
    full training, never on another quick update, so errors do not pile up. Trainings must run one
    after another.
    """

    def __init__(self) -> None:
        self.settled = True
        """False after a quick update, until the next full training."""
        self._thumbnails: dict[Hashable, Thumbnail] = {}
        self._cache: FeatureCache | None = None
        self._extractor_inputs: object = None
        self._last: _FullyTrained | None = None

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
        edits: Sequence[Sequence[Edit]] | None = None,
        start: TrainedModel | None = None,
        settings: Settings = Settings(),  # noqa: B008
    ) -> Work[TrainedModel]:
        """Do what the function `training` does. Equal `keys` must mean equal pixels in an image.

        With `quick`, a few labels that were added since the last full training are learned by a
        quick update. Any other change still gets a full training.
        """
        annotations = self._with_thumbnails(
            annotated(images, labels, None, unlabelled, edits), keys
        )
        training_set = yield from reading_labels(annotations, classes or {}, start, settings)
        examples, last = training_set.examples, self._last
        kind = training_set.scaling.scene, settings, start and id(start.field)
        conditions = training_set.classes.ids, kind

        if quick and self._cache and last and last.conditions == conditions:
            self._cache.keep_only(keys, examples)
            now = {self._cache.key_of(example): example for example in examples}
            if (added := added_labels(last.labels, now)) is not None:
                model = yield from quick_update(last.model, training_set, added, self._cache)
                self.settled = False
                return model

        used = [*dict.fromkeys(keys[example.index] for example in examples)]
        inputs = (used, training_set.scaling, kind) if start is None else id(start.extractor)
        if self._cache is None or inputs != self._extractor_inputs:
            self._last = self._cache = last = None  # Free the old features first.
            self._cache = FeatureCache.for_training(training_set, start, settings, keys)
            self._extractor_inputs = inputs
        (cache := self._cache).keep_only(keys, examples)
        model = yield from _full_training(training_set, cache, start, settings)
        learned = {cache.key_of(example): example.labels for example in examples}
        self._last, self.settled = _FullyTrained(model, start, conditions, learned), True
        return model

    def _with_thumbnails(
        self, annotations: Sequence[AnnotatedImage], keys: Sequence[Hashable]
    ) -> list[AnnotatedImage]:
        """Give each image the thumbnail that it had last time, and drop those of other images."""
        pairs = [*zip(keys, annotations, strict=True)]
        self._thumbnails = {key: self._thumbnails.get(key, own.thumbnail) for key, own in pairs}
        return [replace(own, thumbnail=self._thumbnails[key]) for key, own in pairs]
