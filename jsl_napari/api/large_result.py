"""The result for a volume, a stack or an image in chunks, and when one is needed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from jsl_napari.api.arguments import frame_index
from jsl_napari.api.passes import Passes
from jsl_napari.backend.brf.detections import Detection
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import Work, finish
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.features.normalisation import Calibration
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.bag import Bag
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.editing import ObjectEditing
from jsl_napari.backend.results.explanation import Explanation
from jsl_napari.backend.results.proofreading import inherited_ids
from jsl_napari.backend.results.queue import Candidates
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.results.tilings import Tilings
from jsl_napari.batch.mosaic import Mosaic, unfamiliar
from jsl_napari.batch.options import Options
from jsl_napari.batch.planned_frame import FrameMarks, PlannedFrame
from jsl_napari.batch.sources import Source
from jsl_napari.files.exports.table import measured_image
from jsl_napari.files.frames import Index
from jsl_napari.files.lazy import Lazy, Mapped, chunk_boxes
from jsl_napari.files.stack import Stack

Map = Literal["labels", "instances", "probabilities", "uncertainty"]

_IDS = frozenset({"labels", "instances"})
_LABELS_AGAIN = {
    *("whole", "bag", "graph", "tilings", "beliefs", "belief_weight", "tiling_weight"),
    *("candidates", "plain"),
}
"""The attributes that come from labelling the plane or the volume again, in one piece."""


def predicting(
    model: TrainedModel,
    source: Source,
    options: Options,
    earlier: "Result | LargeResult | None" = None,
) -> Work["Result | LargeResult"]:
    """Label `source`. A plane of one chunk, at full size and on this machine, gives a `Result`."""
    frames, piece = source.frames, None
    spare = earlier._piece if isinstance(earlier, LargeResult) and not options.tile else earlier
    if isinstance(spare, Result) and spare.labels.shape == frames.shape and not frames.counts:
        piece = yield from _in_one_piece(model, source, options.stage, spare)
    elif not frames.counts and options.scheduler is None:
        frame = PlannedFrame.of(model, source, (), options.tile)
        if len(frame.plan.chunks) == frame.zoom == 1:
            calibration = frame.plan.calibration
            piece = yield from _in_one_piece(model, source, options.stage, None, calibration)
    if piece is not None and not frames.volumes:
        return piece
    result = LargeResult(model, source, options, piece)
    if isinstance(earlier, LargeResult):
        result._passes.folder = earlier._passes.folder
    if piece is None:
        yield from result.labelling(_IDS)
        seen = vars(earlier).get("instances") if earlier and not frames.counts else None
        if seen is not None and seen.shape == frames.shape:
            result._renumbering = inherited_ids(result._array("instances"), seen, keep=True)
    return result


def _in_one_piece(
    model: TrainedModel,
    source: Source,
    stage: str,
    earlier: Result | None,
    calibration: Calibration | None = None,
) -> Work[Result]:
    corrections, edits, masks = FrameMarks.of(source, ())
    image = earlier or source.frames.image(())
    result = yield from model.predicting(image, corrections, stage, masks, edits, calibration)
    counting = replace(result.counting, image=measured_image(source.frames, ()))
    if earlier is None:
        return result.under(counting)
    retrained = result.evidence is not earlier.evidence
    return result.under(counting, earlier.objects if retrained else earlier.known_ids)


class LargeResult(ObjectEditing):
    """The result for a volume, a stack, or an image that is labelled in chunks, from `predict`.

    Its maps have the stack's axes in front. They lie in temporary files until they are read, except
    those of a single volume of one block, which has all its stages at hand.

    Attributes
    ----------
    labels, instances, uncertainty : (..., H, W) array
        As in `Result`. Each volume numbers its objects from 1, or each plane if the stack is
        labelled plane by plane.
    probabilities : (..., K, H, W) array
        As in `Result`. So a volume's are (Z, K, H, W).
    unfamiliar : bool
        Whether the image, over all its chunks and planes, is unlike the training.
    detections : list of Detection
        For one plane or one volume only. In chunks, they take another pass over the image.
    object_labels : array
        For one plane or one volume only. As in `Result`.
    whole : Result
        For one plane or one volume only: its result in one piece. If it was labelled in chunks,
        the first use labels it again. In a `Result`, the classes come first: (K, Z, H, W).
    bag, graph, tilings, beliefs, belief_weight, tiling_weight, candidates, plain
        Those of `whole`. For a large image `part` is cheaper, and for a large volume `block`.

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
        self, model: TrainedModel, source: Source, options: Options, piece: Result | None = None
    ) -> None:
        """`piece` is the result of a source that has been labelled in one."""
        self.source, self._model, self._options = source, model, options
        self.class_ids, self._piece = model.class_ids, piece
        self._passes = Passes(model, source, options)
        self._renumbering: NDArray | None = None

    def labelling(self, layers: Collection[str]) -> Work[list[Mosaic]]:
        """A mosaic with these layers for each frame: from an earlier pass, or else a new one."""
        if self._piece is not None:
            return [Mosaic.of(self._piece, layers)]
        mosaics = yield from self._passes.labelling(layers)
        table = self._renumbering
        return mosaics if table is None else [own.showing(False, table) for own in mosaics]

    @cached_property
    def labels(self) -> NDArray:
        """(..., H, W) the most probable class id."""
        return self._array("labels")

    @cached_property
    def instances(self) -> NDArray:
        """(..., H, W) objects, numbered from 1 in each volume, or else in each plane."""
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

        def typed(values: NDArray, _files_to_keep: object = self._passes.folder) -> NDArray:
            return values.astype(dtype, copy=False)

        shape = self.source.frames.shape
        options = {"name": False, "fancy": False, "meta": np.empty((0,) * len(shape), dtype)}
        chunk = chunk_boxes(shape, len(shape))[0].shape
        frames = [dask.array.from_array(Mapped(typed, own), chunk, **options) for own in maps]
        return self._in_order(dask.array.stack(frames).reshape((*counts, *shape)))

    def _array(self, name: Map) -> NDArray:
        if self._piece is not None:
            return self._in_order(getattr(self._piece, name))
        (maps, counts, dtype), shape = self._maps(name), self.source.frames.shape
        array = np.empty((len(maps), *shape), dtype)
        for frame, pixels in zip(array, maps, strict=True):
            for box in chunk_boxes(shape, len(shape)):
                frame[box] = pixels[box]
        return self._in_order(array.reshape(*counts, *shape))

    def _in_order(self, maps: Any) -> Any:
        """Maps that end in the axes of a frame, with Z back in its place among the stack's."""
        stack = self.source.stack
        return (
            np.moveaxis(maps, -3, stack.plane_axes.index("Z"))
            if self.source.frames.volumes
            else maps
        )

    def _maps(self, name: Map) -> tuple[list[Lazy], tuple[int, ...], np.dtype]:
        """Each frame's maps in order, the lengths of the axes they lie along, and their type."""
        if name not in get_args(Map):
            raise JslError(f"Choose labels, instances, probabilities or uncertainty, not {name!r}.")
        maps = [getattr(mosaic, name) for mosaic in finish(self.labelling([name]))]
        counts = self.source.frames.counts
        if name == "probabilities":
            maps, counts = [m for own in maps for m in own], (*counts, len(maps[0]))
        dtype = np.promote_types(maps[0].dtype, np.int32) if name in _IDS else maps[0].dtype
        return maps, counts, dtype

    def plane(self, index: int | Index) -> "Result | LargeResult":
        """Label one plane of a stack again, on its own.

        A 3D model then sees no other plane, so the labels may differ from those of the volume.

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
        return self._alone(replace(self.source, in_3d=False), index)

    def volume(self, index: int | Index = ()) -> "Result | LargeResult":
        """Label one volume of a series again, on its own, to see its bag, tilings and beliefs.

        Parameters
        ----------
        index : int or tuple of int
            The volume's place along each of the stack's axes other than Z, such as its time.

        Returns
        -------
        LargeResult

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> labels = np.pad(np.full((4, 16, 16), 2, np.uint8), 8, constant_values=1)
        >>> image, voxel = 100 * labels, (1, 1, 1)
        >>> model = jsl.train([image], [labels], axes="ZYX", spacing=voxel, rounds=2)
        >>> result = model.predict(np.stack([image] * 2), axes="TZYX", spacing=voxel)
        >>> result.volume(1).bag.mask(0).shape
        (20, 32, 32)
        """
        return self._alone(self._volumes(), index)

    def _alone(self, source: Source, index: int | Index) -> "Result | LargeResult":
        """The result for one frame of `source`, with what was said of that frame."""
        frames = source.frames
        corrections, edits, masks = FrameMarks.of(source, at := frame_index(index, frames))
        whole = replace(frames, stack=replace(frames.stack, chosen=None))
        own = replace(
            source,
            stack=replace(whole.image(at).as_stack(), chosen=frames.stack.chosen),
            corrections={} if corrections is None else {(): corrections},
            edits={(): edits},
            masks=[Stack(mask, "ZYX"[-len(frames.shape) :]) for mask in masks],
            origin=None,
        )
        return finish(predicting(self._model, own, replace(self._options, scheduler=None)))

    def _volumes(self) -> Source:
        if not self.source.frames.volumes:
            raise JslError("The image was not labelled in 3D, so the result holds no volume.")
        return self.source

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
        return self._chunk(replace(self.source, in_3d=False), plane, (row, column))

    def block(
        self, plane: int, row: int, column: int, volume: int | Index = ()
    ) -> tuple[Result, Box]:
        """Label one block of a large volume again, to see its bag, tilings and beliefs.

        Parameters
        ----------
        plane, row, column : int
            A voxel of the block.
        volume : int or tuple of int
            In a series, the index of the voxel's volume.

        Returns
        -------
        result : Result
            For the block and its margin.
        window : (slice, slice, slice)
            The planes, rows and columns of the volume that `result` covers.
        """
        return self._chunk(self._volumes(), volume, (plane, row, column))

    def _chunk(self, source: Source, index: int | Index, pixel: Index) -> tuple[Result, Box]:
        at, options = frame_index(index, source.frames), self._options
        planned = PlannedFrame.of(self._model, source, at, options.tile, shrink=False)
        chunk = planned.plan.chunk_at(*pixel)
        result = finish(planned.task(chunk, options.stage).labelling(self._model))
        image = measured_image(source.frames, at).within(chunk.window)
        return result.under(replace(result.counting, image=image)), chunk.window

    @cached_property
    def detections(self) -> list[Detection]:
        """Scored boxes from the beliefs, surest first."""
        self._one_frame()
        return finish(self.labelling(["detections"]))[0].detections

    @cached_property
    def object_labels(self) -> NDArray:
        """The `labels` of one plane or volume, with each cell's class on its share of the walls."""
        return self._objects()[1]

    def _objects(self) -> tuple[NDArray, NDArray]:
        self._one_frame()
        if self._piece is not None:
            return self._piece.objects, self._piece.object_labels
        return self.instances, np.asarray(finish(self.labelling(_IDS))[0].object_labels, np.int32)

    def _roles(self) -> tuple[dict[int, bool], Sequence[int]]:
        model = self._model
        things = model.joint.bag_builder.things.tolist()
        return dict(zip(self.class_ids, things, strict=True)), model.wall_ids

    @cached_property
    def whole(self) -> Result:
        """The result in one piece. After chunks, that takes time and memory on first use."""
        self._one_frame()
        return self._piece or finish(
            _in_one_piece(self._model, self.source, self._options.stage, None)
        )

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

    def explain(
        self, row: int, column: int, rival: int | None = None, *, plane: int | None = None
    ) -> Explanation:
        """Why a pixel has its label in `whole`. See `Result.explain`."""
        return self.whole.explain(row, column, rival, plane=plane)

    def accept(self, segment: int) -> Edit:
        """Pin a segment of `bag`. See `Result.accept`."""
        return self.whole.accept(segment)

    def __dir__(self) -> list[str]:
        """Leave out what would start labelling, since debuggers read every name that is listed."""
        if self._piece is not None:
            return [*super().__dir__()]
        maps = *get_args(Map), "detections", "object_labels"
        costly = {name for name in maps if not self._passes.at_hand([name])}
        costly |= set() if "whole" in vars(self) else _LABELS_AGAIN
        return [name for name in super().__dir__() if name not in costly or name in vars(self)]

    def __reduce__(self) -> tuple[Any, ...]:
        """The temporary files stay behind, so a copy works out again all but these."""
        known = {name: getattr(self, name) for name in (*_IDS, "unfamiliar")}
        return LargeResult, (self._model, self.source, self._options), known

    def _one_frame(self) -> None:
        if (frames := self.source.frames).counts:
            noun = frames.noun
            raise JslError(
                f"Each {noun} of a stack has its own. Choose one with result.{noun}(index)."
            )
