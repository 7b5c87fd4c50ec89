"""The features of training examples. Some are kept, so that they need not be measured again."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from threading import Lock

from jsl_napari.backend.core.examples import Example
from jsl_napari.backend.core.pixels import Crop, Pixels, read
from jsl_napari.backend.features.extractor import Extractor, Features
from jsl_napari.backend.features.normalisation import Calibration

CACHE_BYTES = 2**29


class FeatureCache:
    """One extractor, and the features that it measured first, as far as CACHE_BYTES go.

    `keys[i]` stands for the pixels of the image given at place i.
    """

    def __init__(self, extractor: Extractor, keys: Sequence[Hashable]) -> None:
        self.extractor, self.keys = extractor, keys
        self._kept: dict[Hashable, Features] = {}
        self._calibrations: dict[Hashable, Calibration] = {}
        self._room, self._lock = CACHE_BYTES, Lock()

    def name(self, example: Example) -> Hashable:
        """What stands for an example's pixels."""
        edges = tuple((span.start, span.stop) for span in example.window)
        return self.keys[example.index], edges, example.mirror

    def turn_to(self, keys: Sequence[Hashable], examples: Sequence[Example]) -> None:
        """Take new keys, and drop the features that these examples have no use for."""
        self.keys = keys
        wanted = {self.name(own) for example in examples for own in (example, example.mirrored())}
        self._kept = {name: kept for name, kept in self._kept.items() if name in wanted}
        self._room = CACHE_BYTES - sum(features.nbytes for features in self._kept.values())

    def __call__(self, example: Example) -> Features:
        """The features of an example's window."""
        if (features := self._kept.get(name := self.name(example))) is not None:
            return features
        window: Pixels = Crop(example.image, example.window)
        if example.mirror:
            window = read(window)[:, ::-1]
            calibration = self.extractor.preprocessor.calibration(window)
        else:
            calibration = self._calibration(example).within(example.window)
        (height, width), full = example.labels.shape, example.window.shape
        calibration = replace(calibration, zoom=(height / full[0], width / full[1]))
        features = self.extractor(window, calibration)
        with self._lock:
            if features.nbytes <= self._room:
                self._kept[name], self._room = features, self._room - features.nbytes
        return features

    def _calibration(self, example: Example) -> Calibration:
        if (key := self.keys[example.index]) not in self._calibrations:
            self._calibrations[key] = self.extractor.preprocessor.calibration(example.image)
        return self._calibrations[key]
