"""The features of training examples, kept so that later stages and trainings need not redo them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from threading import Lock

import numpy as np

from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.pixels import Crop, Pixels, read
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.extractor import TEXTON_IMAGES, Extractor
from jsl_napari.backend.features.normalisation import Calibration, Preprocessor
from jsl_napari.backend.features.tables import Features
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.training_set import TrainingSet

CACHE_BYTES = 2**29
"""The memory budget for kept features, 512 MiB. Those that do not fit are computed each time.

Volumes get twice as much, which holds the largest that is learned from whole.
"""


class FeatureCache:
    """One extractor, and the features that it computed first, up to `CACHE_BYTES`.

    Nothing is evicted to make room: each stage goes through the examples in order, so the oldest
    features are the next to be needed. `keys[i]` identifies the pixels of training image i.
    """

    def __init__(self, extractor: Extractor, keys: Sequence[Hashable]) -> None:
        self.extractor, self.keys = extractor, keys
        self._kept: dict[Hashable, Features] = {}
        self._calibrations: dict[Hashable, Calibration] = {}
        self._budget = self._room = CACHE_BYTES * (1 + extractor.preprocessor.scaling.volumetric)
        self._lock = Lock()

    @classmethod
    def for_training(
        cls,
        training_set: TrainingSet,
        start: TrainedModel | None,
        settings: Settings,
        keys: Sequence[Hashable] = (),
    ) -> "FeatureCache":
        """An empty cache with the extractor of `start`, or else one fitted to the images."""
        images = {example.index: example.image for example in training_set.examples}
        keys, pixels = keys or range(max(images) + 1), [*images.values()]
        if start is not None:
            return cls(start.extractor, keys)
        preprocessor = Preprocessor.learn(pixels, training_set.scaling)
        some = range(0, len(pixels), len(pixels) // TEXTON_IMAGES + 1)
        measured = in_threads(preprocessor.calibration, pixels[:: some.step])
        calibrations = dict(zip(some, measured, strict=True))
        options = settings.features == "dinov2", settings.seed
        cache = cls(Extractor.learn(preprocessor, pixels, calibrations, *options), keys)
        cache._calibrations = {keys[i]: calibrations[n] for n, i in enumerate(images) if n in some}
        return cache

    def key_of(self, example: Example) -> Hashable:
        """What identifies an example's pixels, from one training to the next."""
        return self.keys[example.index], example.window, example.mirror

    def keep_only(self, keys: Sequence[Hashable], examples: Sequence[Example]) -> None:
        """Take the `keys` of another training, and drop the features that it has no use for."""
        self.keys = keys
        wanted = {self.key_of(own) for example in examples for own in (example, example.mirrored())}
        self._kept = {key: kept for key, kept in self._kept.items() if key in wanted}
        self._room = self._budget - sum(features.nbytes for features in self._kept.values())

    def __call__(self, example: Example) -> Features:
        """The features of an example's window, at the size of its labels."""
        if (features := self._kept.get(key := self.key_of(example))) is not None:
            return features
        window: Pixels = Crop(example.image, example.window)
        if example.mirror:
            window = read(window)[:, ::-1]
            calibration = self.extractor.preprocessor.calibration(window)
        else:
            calibration = self._calibration(example).within(example.window)
        zoom = np.divide(example.labels.shape, example.window.shape).tolist()
        calibration = replace(calibration, zoom=tuple(zoom))
        features = self.extractor(window, calibration)
        with self._lock:
            if features.nbytes <= self._room:
                self._kept[key], self._room = features, self._room - features.nbytes
        return features

    def _calibration(self, example: Example) -> Calibration:
        """The calibration of the whole image, which all its windows share."""
        if (key := self.keys[example.index]) not in self._calibrations:
            self._calibrations[key] = self.extractor.preprocessor.calibration(example.image)
        return self._calibrations[key]
