"""The passes that a `LargeResult` makes over its image, whose pieces lie in temporary files."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Collection
from functools import cached_property, partial
from pathlib import Path

from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.labeller import Labeller
from jsl_napari.batch.mosaic import Mosaic
from jsl_napari.batch.options import Options
from jsl_napari.batch.sources import Source

_MAPS = frozenset({"labels", "instances", "probabilities", "confidence", "uncertainty"})
_KEPT_BYTES = 2**30
"""A budget for the temporary files. Past it, a pass keeps only the layers that are asked for."""


class TemporaryFolder:
    """A temporary folder that lasts for as long as anything refers to it."""

    @cached_property
    def path(self) -> Path:
        """The folder, which is made when it is first needed."""
        path = Path(tempfile.mkdtemp(prefix="jsl-"))
        weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)
        return path


class Passes:
    """Labels `source` again whenever layers are wanted that no earlier pass has kept.

    Passes that share a `folder` spare each other the chunks that are the same.
    """

    def __init__(self, model: TrainedModel, source: Source, options: Options) -> None:
        self.folder = TemporaryFolder()
        self._model, self._source, self._options = model, source, options
        self._made: dict[frozenset[str], list[Mosaic]] = {}

    def at_hand(self, layers: Collection[str]) -> list[Mosaic] | None:
        """The mosaic of each frame from a pass that kept these layers, if there was one."""
        return next((own for kept, own in self._made.items() if kept.issuperset(layers)), None)

    def labelling(self, layers: Collection[str]) -> Work[list[Mosaic]]:
        """A mosaic with these layers for each frame."""
        if mosaics := self.at_hand(layers):
            return mosaics
        source, frames = self._source, self._source.frames
        labeller = Labeller(self._model, self._options, math.prod(frames.counts))
        area = math.prod((*frames.counts, *frames.shape))
        small = area * labeller.bytes_per_pixel(source, _MAPS) <= _KEPT_BYTES
        kept = _MAPS if small and _MAPS.issuperset(layers) else frozenset(layers)
        label = partial(labeller.mosaics, layers=kept, workplace=self.folder.path)
        with labeller:
            yield from labeller.starting()
            (self._made[kept],) = yield from labeller.executor.each(label, [source])
        return self._made[kept]
