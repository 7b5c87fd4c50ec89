"""Threads that take on work only while it fits a budget of memory."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Self, TypeVar

T = TypeVar("T")


class Crew:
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
