"""Labelling every chunk of a source, on this machine's cores or a cluster's, and counting them."""

import threading
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.progress import Snapshot, Work, finish
from jsl_napari.backend.core.threads import WORKERS
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.cluster import Cluster, ClusterError, connected
from jsl_napari.batch.executor import BoundedExecutor
from jsl_napari.batch.mosaic import Mosaic
from jsl_napari.batch.options import Options
from jsl_napari.batch.pieces import Piece, piece_of, read_piece, write_piece
from jsl_napari.batch.planned_frame import PlannedFrame
from jsl_napari.batch.resuming import VERSION, fingerprint
from jsl_napari.batch.sources import Source
from jsl_napari.files.exports.table import measured_image
from jsl_napari.files.images.origin import cached_bytes

_CLUSTER_CHUNKS = 256
"""The most chunks that a cluster is given at once. Each takes a thread here, which waits for it."""
_MESSAGE_COPIES = 3
"""An allowance for the copies of a chunk's arrays that are made on the way there and back."""


class Labeller:
    """Serves one run over so many `frames`, in which the executor's threads ask for `mosaics`.

    Enter it with `with`, and run `starting` first.
    """

    def __init__(self, model: TrainedModel, options: Options, frames: int) -> None:
        self.model, self.options = model, options
        chunks = WORKERS if options.scheduler is None else _CLUSTER_CHUNKS
        self.executor = BoundedExecutor(
            chunks, lambda: options.memory * 1e9 - cached_bytes(), self._progress
        )
        self._cluster: Cluster | None = None
        self._resources = ExitStack()
        self._lock, self._done, self._total = threading.Lock(), 0, frames

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._resources.__exit__(*error)

    def starting(self) -> Work[None]:
        """Get the model ready here, or connect to the cluster and send it there."""
        if self.options.scheduler is None:
            yield from self.model.preparing(self.options.stage)
        else:
            yield Snapshot("Connecting", 0, 0)
            cluster = connected(self.options.scheduler, self.model)
            self._cluster = self._resources.enter_context(cluster)
        self._resources.enter_context(self.executor)

    @cached_property
    def key(self) -> str:
        """A digest of the model and of the options that bear on its labels."""
        options, by_plane = self.options, self.options.planes and self.model.volumetric
        return fingerprint(VERSION, self.model, options.stage, options.tile, by_plane)

    def mosaics(self, source: Source, layers: Collection[str], workplace: Path) -> list[Mosaic]:
        """Label each frame of `source`, in order, and keep these `layers` of the results.

        Unless there is just one, pieces go to the folder `workplace`. Those that an earlier run
        left there are used, and not made again.
        """
        frames: list[PlannedFrame] = []

        def chunks() -> Iterator[tuple[PlannedFrame, Chunk]]:
            for index in source.frames.indices():
                frame = PlannedFrame.of(self.model, source, index, self.options.tile)
                frames.append(frame)
                self.count(more=len(frame.plan.chunks) - 1)
                yield from ((frame, chunk) for chunk in frame.plan.chunks)

        label, need = partial(self._piece, layers, workplace), partial(self._need, layers)
        pieces, check = iter(self.executor.map(label, chunks(), need)), self.executor.check

        def mosaic(frame: PlannedFrame) -> Mosaic:
            chunks, image = frame.plan.chunks, measured_image(source.frames, frame.index)
            own = chunks, [*islice(pieces, len(chunks))], self.model.class_ids, source.frames.shape
            return Mosaic(*own, frame.zoom, check, self.model.rules, image)

        return [*map(mosaic, frames)]

    def _piece(
        self, layers: Collection[str], workplace: Path, part: tuple[PlannedFrame, Chunk]
    ) -> Piece:
        """Label one chunk, unless its piece lies in `workplace` already."""
        (frame, chunk), check = part, self.executor.check
        try:
            task = frame.task(chunk, self.options.stage)
            only_one = len(frame.plan.chunks) == 1 and not frame.index
            path = None if only_one else workplace / fingerprint(self.key, task, sorted(layers))
            if path and (piece := read_piece(path)):
                return piece
            if self._cluster is not None:
                piece = self._cluster.label(task, layers, check)
            else:
                with closing(task.labelling(self.model)) as work:
                    piece = piece_of(finish(work, check), chunk, layers)
            if path is None:
                return piece
            write_piece(piece, path)
            return read_piece(path)
        except ClusterError as error:
            self.executor.stop(error)
            raise CancelledError from error
        finally:
            self.count(done=1)

    def bytes_per_pixel(self, source: Source, layers: Collection[str]) -> int:
        """What a pixel of `source` and these layers of its result take, at four bytes a map."""
        maps = len(layers) + len(self.model.class_ids) * ("probabilities" in layers)
        return source.stack.channels * source.stack.dtype.itemsize + 4 * maps

    def _need(self, layers: Collection[str], part: tuple[PlannedFrame, Chunk]) -> int:
        """The bytes that this machine needs while one chunk is labelled."""
        frame, chunk = part
        carried = chunk.window.size * self.bytes_per_pixel(frame.source, layers)
        return _MESSAGE_COPIES * carried if self._cluster else frame.plan.bytes + carried

    def count(self, done: int = 0, more: int = 0) -> None:
        """Note progress. A frame counts as one chunk until it is known to have `more`."""
        with self._lock:
            self._done, self._total = self._done + done, self._total + more

    def _progress(self) -> Snapshot:
        if self._done == self._total:
            return Snapshot("Finishing", self._done, self._total)
        idle = self._cluster is not None and not self._cluster.has_workers()
        return Snapshot("Waiting for workers" if idle else "Labelling", self._done, self._total)
