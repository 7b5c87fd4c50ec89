"""Labelling every tile of every plane, on this machine's cores or a cluster's, within a budget."""

import math
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from jsl_napari.backend.compute import WORKERS
from jsl_napari.backend.model import Model
from jsl_napari.backend.pixels import size_of
from jsl_napari.backend.progress import Snapshot, Work, finish
from jsl_napari.backend.tiles import Tile
from jsl_napari.files.sources.origin import held
from jsl_napari.project.batch.cluster import Cluster, ClusterError, connected
from jsl_napari.project.batch.crew import Crew
from jsl_napari.project.batch.mosaic import Mosaic
from jsl_napari.project.batch.options import Options
from jsl_napari.project.batch.orders import Order, PlannedPlane
from jsl_napari.project.batch.pieces import Piece, store, stored
from jsl_napari.project.batch.records import VERSION, fingerprint
from jsl_napari.project.batch.sources import Source

T = TypeVar("T")

_IN_FLIGHT = 256
"""The most orders that a cluster is given at once."""
_TICK = 0.1


class Labeller:
    """Serves one run, in which any number of threads may ask for `mosaics`."""

    def __init__(self, model: Model, options: Options, planes: int) -> None:
        self.model, self.options = model, options
        self.threads = WORKERS if options.scheduler is None else _IN_FLIGHT
        self._crew = Crew(self.threads, lambda: options.memory * 1e9 - held())
        self._cluster: Cluster | None = None
        self._lock, self._done, self._total = threading.Lock(), 0, planes
        self._reason: Exception | None = None

    @cached_property
    def key(self) -> str:
        """A digest of the model and of the options that bear on its labels."""
        return fingerprint(VERSION, self.model, self.options.stage, self.options.tile)

    def running(self, run: Callable[[], T]) -> Work[T]:
        """Call `run` on a thread of its own, and report how many tiles are done meanwhile."""
        with ExitStack() as stack:
            if self.options.scheduler is None:
                yield from self.model.extractor.preparing()
            else:
                yield Snapshot("Connecting", 0, 0)
                self._cluster = stack.enter_context(connected(self.options.scheduler, self.model))
            future = stack.enter_context(ThreadPoolExecutor(1, "jsl-batch")).submit(run)
            stack.enter_context(self._crew)
            try:
                while wait([future], _TICK).not_done:
                    yield Snapshot(self._stage(), self._done, self._total)
                if self._reason is not None:
                    raise self._reason
                return future.result()
            except BaseException:
                self.stop(CancelledError())
                raise

    def _stage(self) -> str:
        if self._done == self._total:
            return "Finishing"
        idle = self._cluster is not None and not self._cluster.has_workers()
        return "Waiting for workers" if idle else "Labelling"

    def stop(self, reason: Exception) -> None:
        """End the run, which raises the first `reason` that it was given."""
        self._reason = self._reason or reason

    def check(self, *_: object) -> None:
        """Raise if the run has been stopped."""
        if self._reason is not None:
            raise CancelledError

    def count(self, done: int = 0, more: int = 0) -> None:
        """Note progress. A plane counts as one tile until it is known to have `more`."""
        with self._lock:
            self._done, self._total = self._done + done, self._total + more

    def mosaics(self, source: Source, layers: Collection[str], shelf: Path) -> list[Mosaic]:
        """Label each plane of `source`, in order.

        Unless there is just one, pieces go to the folder `shelf`, and those that are there serve.
        """
        planes: list[PlannedPlane] = []
        futures: list[Future[Piece]] = []
        failed = threading.Event()

        def tiles() -> Iterator[tuple[PlannedPlane, Tile]]:
            for index in source.stack.indices():
                plane = PlannedPlane.of(self.model, source, index, self.options.tile)
                planes.append(plane)
                self.count(more=len(plane.plan.tiles) - 1)
                yield from ((plane, tile) for tile in plane.plan.tiles)

        def ended(future: Future[Piece]) -> None:
            self.count(done=1)
            if future.exception():
                failed.set()

        for plane, tile in takewhile(lambda _: not failed.is_set(), tiles()):
            call = partial(self._piece, plane, tile, layers, shelf)
            futures.append(self._crew.submit(call, self._need(plane, tile, layers)))
            futures[-1].add_done_callback(ended)
        wait(futures)
        pieces = iter([future.result() for future in futures])
        return [Mosaic(p, [next(pieces) for _ in p.plan.tiles], self.check) for p in planes]

    def bytes_per_pixel(self, source: Source, layers: Collection[str]) -> int:
        """What an order and its piece take together."""
        maps = len(layers) + len(self.model.class_ids) * ("probabilities" in layers)
        return source.stack.channels * source.stack.dtype.itemsize + 4 * maps

    def _need(self, plane: PlannedPlane, tile: Tile, layers: Collection[str]) -> int:
        """The bytes that this machine needs for one tile. Messages are held in a few copies."""
        carried = math.prod(size_of(tile.window)) * self.bytes_per_pixel(plane.source, layers)
        return 3 * carried if self._cluster else plane.plan.bytes + carried

    def _piece(
        self, plane: PlannedPlane, tile: Tile, layers: Collection[str], shelf: Path
    ) -> Piece:
        order = plane.order(tile, self.options.stage, layers)
        if len(plane.plan.tiles) == 1 and not plane.index:
            return self._fill(order)
        path = shelf / fingerprint(self.key, order)
        if not stored(path):
            store(self._fill(order), path)
        return stored(path)

    def _fill(self, order: Order) -> Piece:
        if self._cluster is not None:
            try:
                return self._cluster.label(order, self.check)
            except ClusterError as error:
                self.stop(error)
                raise CancelledError from error
        with closing(order.filling(self.model)) as work:
            return finish(work, self.check)
