"""The result for a stack, or for an image that is labelled in chunks, and when one is needed."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Collection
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
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.features.normalisation import Calibration
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.bag import Bag
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.explanation import Explanation
from jsl_napari.backend.results.queue import Candidates
from jsl_napari.backend.results.result import ObjectEditing, Result
from jsl_napari.backend.results.tilings import Tilings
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
"""A budget for the temporary files. Past it, all but the ids wait until they are asked for, and
take a second pass."""
_LABELS_AGAIN = {
    *("whole", "bag", "graph", "tilings", "beliefs", "belief_weight", "tiling_weight"),
    *("candidates", "plain"),
}
"""The attributes that come from labelling the plane again, in one piece."""


def predicting(
    model: TrainedModel,
    source: Source,
    options: Options,
    earlier: "Result | LargeResult | None" = None,
) -> Work["Result | LargeResult"]:
    """Label `source`. One chunk, at full size and on this machine, gives a plain `Result`."""
    if isinstance(earlier, Result):
        return (yield from _in_one_piece(model, source, options.stage, earlier))
    if not source.stack.planes and options.scheduler is None:
        plane = PlannedPlane.of(model, source, (), options.tile)
        if len(plane.plan.chunks) == plane.zoom == 1:
            calibration = plane.plan.calibration
            return (yield from _in_one_piece(model, source, options.stage, None, calibration))
    result = LargeResult(model, source, options, earlier)
    yield from result.labelling(_IDS)
    return result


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


class _TemporaryFolder:
    """A temporary folder that lasts for as long as anything refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="jsl-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class LargeResult(ObjectEditing):
    """The result for a stack, or for an image that is labelled in chunks. `predict` makes it.

    Its maps have the stack's axes in front, and lie in temporary files until they are read.

    Attributes
    ----------
    labels, instances, uncertainty : (..., H, W) array
        As in `Result`. Each plane numbers its objects from 1.
    probabilities : (..., K, H, W) array
        As in `Result`.
    unfamiliar : bool
        Whether the image, over all its chunks and planes, is unlike the training.
    detections : list of Detection
        For one plane only. They take another pass over the image.
    whole : Result
        For one plane only: the plane labelled again in one piece, on first use.
    bag, graph, tilings, beliefs, belief_weight, tiling_weight, candidates, plain
        Those of `whole`, so the first use of one labels the plane again. `part` is cheaper.

    Notes
    -----
    `dir` lists an attribute only once reading it would start no labelling.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
    >>> image = 100 * labels
    >>> model = jsl.train([image], [labels], rounds=2)
    >>> result = model.predict(np.stack([image] * 3), axes="ZYX")
    >>> result.labels.shape, result.probabilities.shape
    ((3, 48, 48), (3, 2, 48, 48))
    """

    def __init__(
        self, model: TrainedModel, source: Source, options: Options, earlier: "LargeResult | None"
    ) -> None:
        self.source, self._model, self._options = source, model, options
        self.class_ids = model.class_ids
        self._folder: _TemporaryFolder = earlier._folder if earlier else _TemporaryFolder()
        self._passes: dict[frozenset[str], list[Mosaic]] = {}

    def labelling(self, layers: Collection[str]) -> Work[list[Mosaic]]:
        """A mosaic with these layers for each plane: from an earlier pass, or else a new one."""
        if mosaics := self._at_hand(layers):
            return mosaics
        stack = self.source.stack
        labeller = Labeller(self._model, self._options, math.prod(stack.planes))
        area = math.prod((*stack.planes, *stack.shape))
        small = area * labeller.bytes_per_pixel(self.source, _MAPS) <= _KEPT_BYTES
        kept = _MAPS if small and _MAPS.issuperset(layers) else frozenset(layers)
        label = partial(labeller.mosaics, layers=kept, workplace=self._folder.path)
        with labeller:
            yield from labeller.starting()
            (self._passes[kept],) = yield from labeller.executor.each(label, [self.source])
        return self._passes[kept]

    def _at_hand(self, layers: Collection[str]) -> list[Mosaic] | None:
        return next((own for kept, own in self._passes.items() if kept.issuperset(layers)), None)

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
        """Whether the image, over all its chunks and planes, is unlike the training."""
        return unfamiliar(finish(self.labelling([])))

    def lazy(self, name: Map) -> Any:
        """One of the four maps, as an array that takes memory only for what is read.

        Parameters
        ----------
        name : {"labels", "instances", "probabilities", "uncertainty"}
            Where all maps together pass 1 GiB, the last two each take another pass over the image.

        Returns
        -------
        dask.array.Array

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> result = model.predict(np.tile(image, (1, 3)), tile=72)
        >>> result.lazy("labels")[24, 24::48].compute().tolist()
        [2, 2, 2]
        """
        import dask.array

        maps, counts, dtype = self._maps(name)

        def typed(values: NDArray, _files_to_keep: object = self._folder) -> NDArray:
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
        maps = [getattr(mosaic, name) for mosaic in finish(self.labelling([name]))]
        counts = self.source.stack.planes
        if name == "probabilities":
            maps, counts = [m for own in maps for m in own], (*counts, len(maps[0]))
        dtype = np.promote_types(maps[0].dtype, np.int32) if name in _IDS else maps[0].dtype
        return maps, counts, dtype

    def plane(self, index: int | Index) -> "Result | LargeResult":
        """Label one plane of a stack again, on its own.

        Parameters
        ----------
        index : int or tuple of int
            The plane's place along each of the stack's axes.

        Returns
        -------
        Result or LargeResult
            The latter if the plane is large.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> result = model.predict(np.stack([image] * 3), axes="ZYX")
        >>> result.plane(-1).bag.mask(0).shape
        (48, 48)
        """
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
        """Label one chunk again, to see its bag, tilings and beliefs.

        Parameters
        ----------
        row, column : int
            A pixel of the chunk.
        plane : int or tuple of int
            In a stack, the index of the pixel's plane.

        Returns
        -------
        result : Result
            For the chunk and its margin.
        window : (slice, slice)
            The rows and columns of the image that `result` covers.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
        >>> image = 100 * labels
        >>> model = jsl.train([image], [labels], rounds=2)
        >>> result = model.predict(np.tile(image, (1, 6)), tile=96)
        >>> part, (rows, columns) = result.part(24, 264)
        >>> columns.start, int(part.labels[24, 264 - columns.start])
        (96, 2)
        """
        at, options = plane_index(plane, self.source.stack), self._options
        planned = PlannedPlane.of(self._model, self.source, at, options.tile, shrink=False)
        chunk = planned.plan.chunk_at(row, column)
        return finish(planned.task(chunk, options.stage).labelling(self._model)), chunk.window

    @cached_property
    def detections(self) -> list[Detection]:
        """Scored boxes from the beliefs, surest first."""
        self._one_plane()
        return finish(self.labelling(["detections"]))[0].detections

    def _objects(self) -> tuple[NDArray, NDArray]:
        self._one_plane()
        return self.instances, self.labels

    @cached_property
    def whole(self) -> Result:
        """The plane labelled again in one piece, on first use. That takes time and memory."""
        self._one_plane()
        return finish(_in_one_piece(self._model, self.source, self._options.stage, None))

    @property
    def bag(self) -> Bag:
        """The segments of `whole`, best first."""
        return self.whole.bag

    @property
    def graph(self) -> NDArray:
        """(S, S), True where two segments of `bag` do not overlap."""
        return self.whole.graph

    @property
    def tilings(self) -> Tilings:
        """The labelled tilings of `whole`, best first."""
        return self.whole.tilings

    @property
    def beliefs(self) -> Beliefs:
        """The beliefs of `whole`, after each round."""
        return self.whole.beliefs

    @property
    def belief_weight(self) -> float:
        """The exponent of the beliefs in the probabilities of `whole`."""
        return self.whole.belief_weight

    @property
    def tiling_weight(self) -> float:
        """The exponent of the tilings' marginal in the probabilities of `whole`."""
        return self.whole.tiling_weight

    @property
    def candidates(self) -> Candidates:
        """The pixels of `whole` among which `queue` chooses."""
        return self.whole.candidates

    @property
    def plain(self) -> Result:
        """`whole` without any correction, edit or supplied mask."""
        return self.whole.plain

    def explain(self, row: int, column: int, rival: int | None = None) -> Explanation:
        """Why a pixel has its label in `whole`. See `Result.explain`."""
        return self.whole.explain(row, column, rival)

    def accept(self, segment: int) -> Edit:
        """Pin a segment of `bag`. See `Result.accept`."""
        return self.whole.accept(segment)

    def __dir__(self) -> list[str]:
        """Leave out what would start labelling, since debuggers read every name that is listed."""
        costly = {name for name in (*get_args(Map), "detections") if not self._at_hand([name])}
        costly |= set() if "whole" in vars(self) else _LABELS_AGAIN
        return [name for name in super().__dir__() if name not in costly or name in vars(self)]

    def __reduce__(self) -> tuple[Any, ...]:
        """The temporary files stay behind, so a copy works out again all but these."""
        known = {name: getattr(self, name) for name in (*_IDS, "unfamiliar")}
        return LargeResult, (self._model, self.source, self._options, None), known

    def _one_plane(self) -> None:
        if self.source.stack.planes:
            raise JslError(
                "Each plane of a stack has its own. Choose one with result.plane(index)."
            )
