"""The one pool of threads of a batch, which takes on work only while it fits budgets of memory."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from jsl_napari.backend.core.progress import Snapshot, Work

A = TypeVar("A")
B = TypeVar("B")

_REPORT_SECONDS = 0.1
"""The longest wait between two snapshots, and so before Cancel is noticed."""


@dataclass
class _SharedLoop:
    """The state of one `map`. Its threads draw from the numbered `items`, each in its `turn`."""

    function: Callable[[Any], Any]
    items: Iterator[tuple[int, Any]]
    need: Callable[[Any], int]
    turn: threading.Lock = field(default_factory=threading.Lock)
    helpers: list[Future[None]] = field(default_factory=list)
    results: dict[int, Any] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)


class BoundedExecutor:
    """Runs a batch's images with `each`, and the chunks of one image with `map`.

    An image's thread labels its chunks itself, and idle threads join it. So many small images and
    one large one both fill the cores, and no thread ever waits for work that has not begun.

    At most `chunks` calls of `map` run at once. Together they need at most `budget()` bytes, unless
    one runs alone. One image more is open than chunks fit, to be read or written meanwhile, and no
    further one: each thread that has labelled keeps some of the memory that it freed.
    `progress` makes the snapshots that `each` yields.
    """

    def __init__(
        self, chunks: int, budget: Callable[[], float], progress: Callable[[], Snapshot]
    ) -> None:
        self._chunks, self._budget, self._progress = chunks, budget, progress
        self._pool = ThreadPoolExecutor(chunks + 1, "jsl-batch")
        self._fitting = 1
        """How many chunks of the latest one's size may run at once."""
        self._turn, self._change = threading.Lock(), threading.Condition()
        self._running = self._held = 0
        self._reason: Exception | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """Wait for the threads. After an error, Ctrl-C or Cancel, stop them first."""
        if kind is not None:
            self.stop(CancelledError())
        self._pool.shutdown()

    def stop(self, reason: Exception) -> None:
        """End the run, from any thread. `each` raises the first `reason` that was given."""
        self._reason = self._reason or reason

    def check(self, *_: object) -> None:
        """Raise if the run has been stopped. Work on the threads calls this between its steps."""
        if self._reason is not None:
            raise CancelledError

    def each(
        self,
        function: Callable[[A], B],
        items: Iterable[A],
        need: Callable[[A], int] = lambda _: 0,
        budget: float = math.inf,
    ) -> Work[list[B]]:
        """`function` of each item, on the threads, while the caller only reports progress.

        An item starts once its `need` fits the `budget` beside those in progress, or it is alone.
        """
        futures: list[Future[B]] = []
        running: dict[Future[B], int] = {}
        for item in items:
            size = need(item)
            while len(running) > self._fitting or (
                running and sum(running.values()) + size > budget
            ):
                yield self._wait(running)
            futures.append(self._pool.submit(function, item))
            running[futures[-1]] = size
        while running:
            yield self._wait(running)
        return [future.result() for future in futures]

    def _wait(self, running: dict[Future[B], int]) -> Snapshot:
        """Wait briefly, and drop from `running` what has ended."""
        for future in wait(running, _REPORT_SECONDS, FIRST_COMPLETED).done:
            del running[future]
        if self._reason is not None:
            raise self._reason
        return self._progress()

    def map(
        self, function: Callable[[A], B], items: Iterable[A], need: Callable[[A], int]
    ) -> list[B]:
        """`function` of each item, in order: on the calling thread, and on any that are idle.

        An item is drawn only once the one before has its `need` of bytes. After an error, no more
        are drawn, and it is raised when the calls in progress have ended.
        """
        loop = _SharedLoop(function, enumerate(items), need)
        self._work_on(loop)
        for helper in loop.helpers:
            if not helper.cancel():
                helper.result()
        if loop.errors:
            raise loop.errors[0]
        return [loop.results.pop(i) for i in range(len(loop.results))]

    def _work_on(self, loop: _SharedLoop) -> None:
        """Draw items and call the function until none is left. Ask for help while there is room."""
        try:
            while True:
                with ExitStack() as memory:
                    with loop.turn:
                        if loop.errors or (drawn := next(loop.items, None)) is None:
                            return
                        index, item = drawn
                        need = loop.need(item)
                        memory.enter_context(self._holding(need))
                        self.check()
                        if len(loop.helpers) < self._chunks and self._has_room(need):
                            loop.helpers.append(self._pool.submit(self._work_on, loop))
                    loop.results[index] = loop.function(item)
        except Exception as error:
            loop.errors.append(error)

    @contextmanager
    def _holding(self, need: int) -> Iterator[None]:
        """Wait until there is room for `need` bytes, and count them as taken meanwhile."""
        # One thread waits at a time, or small chunks would keep a large one out for ever.
        with self._turn, self._change:
            self._change.wait_for(lambda: not self._running or self._has_room(need))
            self._running, self._held = self._running + 1, self._held + need
            self._fitting = max(int(min(self._budget() / need, self._chunks)), 1)
        try:
            yield
        finally:
            with self._change:
                self._running, self._held = self._running - 1, self._held - need
                self._change.notify()

    def _has_room(self, need: int) -> bool:
        return self._running < self._chunks and self._held + need <= self._budget()
