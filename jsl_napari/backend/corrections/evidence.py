"""What a model makes of an image before any correction. It is kept, so that edits are quick."""

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.features.extractor import Extractor, Features
from jsl_napari.backend.features.novelty import Novelty, NoveltyDetector
from jsl_napari.backend.numerics.loss import class_shares
from jsl_napari.backend.segments.ranking import BagBuilder
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.superpixels import Superpixels


class Measured:
    """An image, with the features that one extractor found in it."""

    def __init__(self, image: Pixels, extractor: Extractor, features: Features) -> None:
        self.image, self.extractor, self.features = image, extractor, features

    @cached_property
    def cells(self) -> Ints:
        """Superpixels of the image alone."""
        return slic(self.features.appearance)


class Evidence:
    """The rounds' (K, h, w) final log-odds, and the superpixels that they give."""

    def __init__(
        self,
        measured: Measured,
        inference: Inference,
        bag_builder: BagBuilder,
        detector: NoveltyDetector,
    ) -> None:
        self.measured, self.features, self._bag_builder = measured, measured.features, bag_builder
        self.inference, self.odds = inference, inference.odds()
        self._detector = detector

    @cached_property
    def novelty(self) -> Novelty:
        """How unlike the training the image is."""
        return self._detector(self.features.nodes)

    def partitioned(self, odds: Floats, keys: Ints | None) -> tuple[Ints, Superpixels]:
        """Superpixels split along the borders of these log-odds, and along `keys`."""
        beliefs = class_shares(odds, 0)
        return self._bag_builder.partition(
            self.measured.cells, self.features.appearance, beliefs, keys
        )

    @cached_property
    def partition(self) -> tuple[Ints, Superpixels]:
        """Superpixels split along the beliefs' borders."""
        return self.partitioned(self.odds, None)
