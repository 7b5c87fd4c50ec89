"""The result for a stack, or for an image that is labelled in tiles."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from jsl_napari.api.arguments import as_stack, plane_index
from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import CHUNK_SIDE
from jsl_napari.backend.core.progress import Work, finish
from jsl_napari.backend.corrections import edits as gestures
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.features.normalisation import Calibration
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.labeller import Labeller
from jsl_napari.batch.options import Options
from jsl_napari.batch.planned_plane import PlannedPlane
from jsl_napari.batch.sources import Index, Source
from jsl_napari.batch.stitching import Mosaic, unfamiliar
from jsl_napari.files.lazy import Lazy, Mapped, chunk_boxes

Map = Literal["labels", "instances", "probabilities", "uncertainty"]

_IDS = frozenset({"labels", "instances"})
_MAPS = _IDS | {"probabilities", "confidence", "uncertainty"}
_KEPT_BYTES = 2**30
"""Past this, all but the ids wait until they are asked for, and take a second pass."""
_OF_THE_WHOLE = (
    *("bag", "graph", "tilings", "beliefs", "belief_weight", "tiling_weight"),
    *("places", "explain", "accept", "plain"),
)


def predicting(
    model: TrainedModel,
    source: Source,
    options: Options,
    earlier: "Result | LargeResult | None" = None,
) -> Work["Result | LargeResult"]:
    """Label `source`: in one piece, here, if it is one plane of one tile."""
    if not isinstance(earlier, Result):
        plane = None if source.stack.planes else PlannedPlane.of(model, source, (), options.tile)
        if not plane or len(plane.plan.chunks) * plane.zoom > 1 or options.scheduler is not None:
            result = LargeResult(model, source, options, earlier)
            yield from result.filling(_IDS)
            return result
        calibration = plane.plan.calibration
        return (yield from _in_one_piece(model, source, options.stage, None, calibration))
    return (yield from _in_one_piece(model, source, options.stage, earlier))


def _in_one_piece(
    model: TrainedModel,
    source: Source,
    stage: str,
    earlier: Result | None,
    calibration: Calibration | None = None,
) -> Work[Result]:
    masks, edits = [mask.plane() for mask in source.masks], source.edits.get((), ())
    image = earlier or source.stack.plane()
    return model.predicting(image, source.corrections.get(()), stage, masks, edits, calibration)


class _Shelf:
    """A temporary folder that lasts for as long as anything refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="jsl-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class LargeResult:
    """Its maps have the stack's axes in front. They lie in temporary files until they are read."""

    def __init__(
        self, model: TrainedModel, source: Source, options: Options, earlier: "LargeResult | None"
    ) -> None:
        self.source, self._model, self._options = source, model, options
        self.class_ids = model.class_ids
        self._shelf: _Shelf = earlier._shelf if earlier else _Shelf()
        self._passes: dict[frozenset[str], list[Mosaic]] = {}

    def filling(self, layers: Collection[str]) -> Work[list[Mosaic]]:
        """A mosaic for each plane that has these layers."""
        for kept, mosaics in self._passes.items():
            if kept.issuperset(layers):
                return mosaics
        stack = self.source.stack
        labeller = Labeller(self._model, self._options, math.prod(stack.planes))
        area = math.prod((*stack.planes, *stack.shape))
        small = area * labeller.bytes_per_pixel(self.source, _MAPS) <= _KEPT_BYTES
        kept = _MAPS if small and _MAPS.issuperset(layers) else frozenset(layers)
        label = partial(labeller.mosaics, layers=kept, workplace=self._shelf.path)
        with labeller:
            yield from labeller.starting()
            (self._passes[kept],) = yield from labeller.executor.each(label, [self.source])
        return self._passes[kept]

    @cached_property
    def labels(self) -> NDArray:
        """(..., H, W) the most probable class id."""
        return self._array("labels")

    @cached_property
    def instances(self) -> NDArray:
        """(..., H, W) objects, numbered from 1 in each plane."""
        return self._array("instances")

    @cached_property
    def probabilities(self) -> NDArray:
        """(..., K, H, W), in the order of the model's class ids."""
        return self._array("probabilities")

    @cached_property
    def uncertainty(self) -> NDArray:
        """(..., H, W): 0 where one class is certain, and 1 where the best two are level."""
        return self._array("uncertainty")

    @cached_property
    def unfamiliar(self) -> bool:
        """Whether the image, over all its tiles and planes, is unlike the training."""
        return unfamiliar(finish(self.filling([])))

    def lazy(self, name: Map) -> Any:
        """One of the four maps as a Dask array, which takes memory only for what is read."""
        import dask.array

        maps, counts, dtype = self._maps(name)

        def typed(values: NDArray, _files_to_keep: object = self._shelf) -> NDArray:
            return values.astype(dtype, copy=False)

        options = {"name": False, "fancy": False, "meta": np.empty((0, 0), dtype)}
        planes = [dask.array.from_array(Mapped(typed, own), CHUNK_SIDE, **options) for own in maps]
        return dask.array.stack(planes).reshape((*counts, *self.source.stack.shape))

    def _array(self, name: Map) -> NDArray:
        maps, counts, dtype = self._maps(name)
        array = np.empty((len(maps), *self.source.stack.shape), dtype)
        for plane, pixels in zip(array, maps, strict=True):
            for box in chunk_boxes(plane.shape):
                plane[box] = pixels[box]
        return array.reshape(*counts, *array.shape[1:])

    def _maps(self, name: Map) -> tuple[list[Lazy], tuple[int, ...], np.dtype]:
        """Each (H, W) map in order, the lengths of the axes that they lie along, and their type."""
        if name not in get_args(Map):
            raise JslError(f"Choose labels, instances, probabilities or uncertainty, not {name!r}.")
        maps = [getattr(mosaic, name) for mosaic in finish(self.filling([name]))]
        counts = self.source.stack.planes
        if name == "probabilities":
            maps, counts = [m for own in maps for m in own], (*counts, len(maps[0]))
        dtype = np.promote_types(maps[0].dtype, np.int32) if name in _IDS else maps[0].dtype
        return maps, counts, dtype

    def plane(self, index: int | Index) -> "Result | LargeResult":
        """One plane's own result, which is worked out again."""
        source, at = self.source, plane_index(index, self.source.stack)
        own = Source(
            source.name,
            as_stack(source.stack.plane(at)),
            {(): source.corrections[at]} if at in source.corrections else {},
            {(): source.edits.get(at, ())},
            [as_stack(masks.plane(at)) for masks in source.masks],
        )
        return finish(predicting(self._model, own, replace(self._options, scheduler=None)))

    def part(self, row: int, column: int, plane: int | Index = ()) -> tuple[Result, Box]:
        """The result for the tile that holds a pixel, and the rows and columns that it covers."""
        at, options = plane_index(plane, self.source.stack), self._options
        planned = PlannedPlane.of(self._model, self.source, at, options.tile, shrink=False)
        chunk = planned.plan.chunk_at(row, column)
        return finish(planned.task(chunk, options.stage).labelling(self._model)), chunk.window

    @cached_property
    def detections(self) -> list[Detection]:
        """Scored boxes from the beliefs, surest first."""
        self._one_plane()
        return finish(self.filling(["detections"]))[0].detections

    def accept_all(self, tiling: int | None = None) -> list[Edit]:
        """Pin every object and label as it stands, or as one of the tilings has it."""
        if tiling is None:
            return self._gesture(gestures.pins_of)
        return self.whole.accept_all(tiling)

    def split(self, points: Sequence[gestures.Point]) -> list[Edit]:
        """Cut the object that a line through these (row, column) points crosses."""
        return self._gesture(gestures.split, points)

    def merge(self, first: gestures.Point, second: gestures.Point) -> Edit:
        """Join the objects at two (row, column) points, under the first one's class."""
        return self._gesture(gestures.merge, first, second)

    def _gesture(self, gesture: Callable[..., Any], *points: object) -> Any:
        self._one_plane()
        return gesture(self.instances, self.labels, *points)

    @cached_property
    def whole(self) -> Result:
        """The plane labelled in one piece, from which the bag, tilings and beliefs come."""
        self._one_plane()
        return finish(_in_one_piece(self._model, self.source, self._options.stage, None))

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_WHOLE:
            raise AttributeError(f"A result has no attribute {name!r}.")
        return getattr(self.whole, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """The temporary files stay behind, so a copy works out again all but these."""
        known = {name: getattr(self, name) for name in (*_IDS, "unfamiliar")}
        return LargeResult, (self._model, self.source, self._options, None), known

    def _one_plane(self) -> None:
        if self.source.stack.planes:
            raise JslError(
                "Each plane of a stack has its own. Choose one with result.plane(index)."
            )
