"""What a model makes of an image before any correction. It is kept, so that edits are quick."""

from functools import cached_property

import numpy as np

from jsl_napari.backend.arrays import Ints
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.pixels import Pixels
from jsl_napari.backend.segments.bagger import Bagger
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.superpixels import Superpixels


class Evidence:
    """The rounds' (K, h, w) final log-odds, and the superpixels that they give."""

    def __init__(
        self, image: Pixels, extractor: Extractor, inference: Inference, bagger: Bagger
    ) -> None:
        self.image, self.shape = image, (image.shape[0], image.shape[1])
        self.extractor, self.inference, self._bagger = extractor, inference, bagger
        self.features = inference.features
        self.odds = inference.odds()

    @cached_property
    def cells(self) -> Ints:
        """Superpixels of the image alone."""
        return slic(self.features.appearance)

    @cached_property
    def partition(self) -> tuple[Ints, Superpixels]:
        """Superpixels split along the beliefs' borders."""
        beliefs, no_keys = class_shares(self.odds, 0), np.zeros(self.features.shape, np.int8)
        return self._bagger.partition(self.cells, self.features.appearance, beliefs, no_keys)
