"""Labelling every tile of every plane, on this machine's cores or a cluster's, within a budget.

Threads that take on work only while it fits a budget of memory.
"""

import math
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Self, TypeVar

from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.progress import Snapshot, Work, finish
from jsl_napari.backend.core.threads import WORKERS
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.chunk_tasks import Order, Piece, PlannedPlane, store, stored
from jsl_napari.batch.cluster import Cluster, ClusterError, connected
from jsl_napari.batch.options import Options
from jsl_napari.batch.resuming import VERSION, fingerprint
from jsl_napari.batch.sources import Source
from jsl_napari.batch.stitching import Mosaic
from jsl_napari.files.images.origin import cached_bytes

T = TypeVar("T")


class BoundedExecutor:
    """Runs up to `threads` calls that together need at most `budget()` bytes, or any one alone."""

    def __init__(self, threads: int, budget: Callable[[], float]) -> None:
        self._threads, self._budget = threads, budget
        self._pool = ThreadPoolExecutor(threads, "jsl-crew")
        self._turn, self._change = threading.Lock(), threading.Condition()
        self._running = self._held = 0
        self._closed = False

    def submit(self, call: Callable[[], T], need: int) -> Future[T]:
        """Wait until there is room for `need` bytes, and start `call`."""
        # One caller waits at a time, or small calls would keep a large one out for ever.
        with self._turn, self._change:
            self._change.wait_for(lambda: self._closed or self._has_room(need))
            if self._closed:
                raise CancelledError
            future = self._pool.submit(call)
            self._running, self._held = self._running + 1, self._held + need
        future.add_done_callback(lambda _: self._release(need))
        return future

    def _has_room(self, need: int) -> bool:
        fits = self._running < self._threads and self._held + need <= self._budget()
        return fits or not self._running

    def _release(self, need: int) -> None:
        with self._change:
            self._running, self._held = self._running - 1, self._held - need
            self._change.notify()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Turn further calls away, and wait for those that are running."""
        with self._change:
            self._closed = True
            self._change.notify()
        self._pool.shutdown()


_IN_FLIGHT = 256
"""The most orders that a cluster is given at once."""
_TICK = 0.1


class Labeller:
    """Serves one run, in which any number of threads may ask for `mosaics`."""

    def __init__(self, model: TrainedModel, options: Options, planes: int) -> None:
        self.model, self.options = model, options
        self.threads = WORKERS if options.scheduler is None else _IN_FLIGHT
        self._executor = BoundedExecutor(
            self.threads, lambda: options.memory * 1e9 - cached_bytes()
        )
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
            stack.enter_context(self._executor)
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

        def chunks() -> Iterator[tuple[PlannedPlane, Chunk]]:
            for index in source.stack.indices():
                plane = PlannedPlane.of(self.model, source, index, self.options.tile)
                planes.append(plane)
                self.count(more=len(plane.plan.chunks) - 1)
                yield from ((plane, chunk) for chunk in plane.plan.chunks)

        def ended(future: Future[Piece]) -> None:
            self.count(done=1)
            if future.exception():
                failed.set()

        for plane, chunk in takewhile(lambda _: not failed.is_set(), chunks()):
            call = partial(self._piece, plane, chunk, layers, shelf)
            futures.append(self._executor.submit(call, self._need(plane, chunk, layers)))
            futures[-1].add_done_callback(ended)
        wait(futures)
        pieces = iter([future.result() for future in futures])
        return [Mosaic(p, [next(pieces) for _ in p.plan.chunks], self.check) for p in planes]

    def bytes_per_pixel(self, source: Source, layers: Collection[str]) -> int:
        """What an order and its piece take together."""
        maps = len(layers) + len(self.model.class_ids) * ("probabilities" in layers)
        return source.stack.channels * source.stack.dtype.itemsize + 4 * maps

    def _need(self, plane: PlannedPlane, chunk: Chunk, layers: Collection[str]) -> int:
        """The bytes that this machine needs for one tile. Messages are held in a few copies."""
        carried = math.prod(chunk.window.shape) * self.bytes_per_pixel(plane.source, layers)
        return 3 * carried if self._cluster else plane.plan.bytes + carried

    def _piece(
        self, plane: PlannedPlane, chunk: Chunk, layers: Collection[str], shelf: Path
    ) -> Piece:
        order = plane.order(chunk, self.options.stage, layers)
        if len(plane.plan.chunks) == 1 and not plane.index:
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
