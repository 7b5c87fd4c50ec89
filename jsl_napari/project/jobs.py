"""Background jobs, and the one queue through which their outcomes reach the window's thread.

A job runs on a thread of its own and changes nothing that the window shows. When it ends, it posts
its callback to the session's `EventQueue`. The window drains that queue from a timer, and a test
drains it in a loop, so nothing here needs Qt.
"""

import ctypes
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Any, TypeVar, cast

from numba.core import event
from psygnal import Signal

from jsl_napari.backend.core.errors import Notify, explain
from jsl_napari.backend.core.progress import Snapshot, Work

T = TypeVar("T")
Call = Callable[[], object]

NOTICE = "Compiling. Only the first run after an install needs this, for about half a minute."
"""What the user is told while numba compiles."""
_NAP = 0.02
"""Seconds between two looks at whether the work that a job gives way to has ended."""


class EventQueue:
    """Calls that wait to be made on the thread that owns the session.

    Any thread may `post`. The other methods are for the owning thread alone.

    Examples
    --------
    >>> events = EventQueue()
    >>> events.call_later(3600, lambda: print("in an hour"))
    >>> events.post(lambda: print("now"))
    >>> events.drain()
    now
    """

    def __init__(self) -> None:
        self._ready: deque[Call] = deque()
        self._futures: dict[Future[Any], Call] = {}
        self._timers: dict[Call, float] = {}

    def post(self, call: Call) -> None:
        """Make `call` at the next `drain`."""
        self._ready.append(call)

    def when_done(self, future: Future[Any], call: Call) -> None:
        """Make `call` at the first `drain` after `future` has ended."""
        self._futures[future] = call

    def call_later(self, seconds: float, call: Call) -> None:
        """Make `call` once, after `seconds`. If it is waiting already, it gets the new time."""
        self._timers[call] = time.monotonic() + seconds

    def is_pending(self, call: Call) -> bool:
        """Whether `call` was passed to `call_later`, and is still to be made."""
        return call in self._timers

    def cancel(self, call: Call) -> None:
        """Take back a `call_later`."""
        self._timers.pop(call, None)

    def drain(self) -> None:
        """Make the calls that are due: those of finished work first, and then the timers'.

        A call may open a dialog, under which the window drains again. So each is taken out of the
        queue before it is made.
        """
        for future in [future for future in self._futures if future.done()]:
            self.post(self._futures.pop(future))
        for _ in range(len(self._ready)):  # What is posted meanwhile waits, so that this ends.
            if self._ready:
                self._ready.popleft()()
        now = time.monotonic()
        for call in list(self._timers):
            if call in self._timers and self._timers[call] <= now:
                del self._timers[call]
                call()


def in_one_step(stage: str, function: Callable[[], T]) -> Work[T]:
    """A plain call as `Work`, which reports only the name of its `stage`."""
    yield Snapshot(stage, 0, 0)
    return function()


def release_memory() -> None:
    """Hand freed memory back to the system.

    glibc keeps what threads have freed, which would add 200 MB with each block of a large volume.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Job(threading.Thread):
    """A thread that runs `work` once the job `after` has ended, and then calls `ended`.

    It leaves either a `value` or, if the work raised, a sentence in `problem`. Of its progress
    only the latest `snapshot` is kept, so that none pile up.
    """

    niceness = 0
    """How far below the window's the priority of a job and its workers lies. Only Linux has that
    for single threads."""

    def __init__(
        self, work: Work[Any], after: "Job | None", ended: Callable[["Job"], object]
    ) -> None:
        super().__init__(name="jsl-job")
        self.snapshot = Snapshot("Starting", 0, 0)
        self.compiling = False
        self.cancelled = False
        self.value: Any = None
        self.problem: str | None = None
        self._work, self._after, self._ended = work, after, ended

    def run(self) -> None:
        if self.niceness and sys.platform == "linux":
            os.nice(self.niceness)
        try:
            with closing(self._work), on_compiling(self._note_compiling):
                if self._after is not None:  # Even if cancelled, it may have to finish compiling.
                    self._after.join()
                    self._after = None
                while not self.cancelled:
                    self.snapshot = next(self._work)
                    # A step that has a total is one of many, and need not outlive the program.
                    if self.snapshot.total and not threading.main_thread().is_alive():
                        break
        except StopIteration as end:
            self.value = end.value
        except Exception as error:
            if threading.main_thread().is_alive():  # Thread pools refuse work once it has ended.
                self.problem = explain(error)
        finally:
            self._ended(self)

    def _note_compiling(self) -> None:
        self.compiling = True


def is_compiling() -> bool:
    """Whether the calling thread is a job during which numba has had to compile."""
    return isinstance(job := threading.current_thread(), Job) and job.compiling


class JobQueue:
    """Jobs that run one after another. Their outcomes are delivered when `events` is drained.

    `complain` is given the sentence of each job that fails.
    """

    ended = Signal()
    """A job has ended in any way, and any outcome has been delivered."""

    def __init__(self, events: EventQueue, complain: Notify) -> None:
        self._events, self._complain = events, complain
        self._waiting: dict[Job, Callable[[Any], object]] = {}
        self._last: Job | None = None

    @property
    def job(self) -> Job | None:
        """The oldest job whose outcome is still wanted."""
        return next(iter(self._waiting), None)

    @property
    def busy(self) -> bool:
        """Whether there is such a job. Any thread may ask."""
        return bool(self._waiting)

    def append(self, work: Work[T], then: Callable[[T], object]) -> None:
        """Run `work` after the jobs that are waiting, and pass its result to `then`."""
        self._last = Job(
            work, self._last, lambda job: self._events.post(partial(self._deliver, job))
        )
        self._waiting[self._last] = then
        self._last.start()

    def replace(self, work: Work[T], then: Callable[[T], object]) -> None:
        """Run `work` in place of the jobs that are waiting."""
        self.cancel()
        self.append(work, then)

    def cancel(self) -> None:
        """Stop every job at its next snapshot. Whatever they still return is dropped."""
        for job in self._waiting:
            job.cancelled = True
        self._waiting.clear()

    def _deliver(self, job: Job) -> None:
        if self._last is job:
            self._last = None  # Or it would hold on to its outcome.
        try:
            if (then := self._waiting.pop(job, None)) is None:
                return
            if job.problem is None:
                then(job.value)
            else:
                self._complain(job.problem)
        finally:
            self.ended.emit()


def giving_way(work: Work[T], urgent: Sequence[JobQueue]) -> Work[T]:
    """The same work, which takes no step while an `urgent` queue has a job."""
    last = Snapshot("Giving way", 0, 1)
    with closing(work):
        while True:
            while any(jobs.busy for jobs in urgent) and threading.main_thread().is_alive():
                time.sleep(_NAP)
                yield last
            try:
                yield (last := next(work))
            except StopIteration as end:
                return cast(T, end.value)


class _Listener(event.Listener):
    """numba takes an object with these two methods, and no plain function."""

    def __init__(self, callback: Call) -> None:
        self._callback = callback

    def on_start(self, event: object) -> None:
        self._callback()

    def on_end(self, event: object) -> None:
        pass


def on_compiling(callback: Call) -> AbstractContextManager[object]:
    """While the context lasts, call `callback` whenever a kernel is not in the cache."""
    return event.install_listener("numba:compile", _Listener(callback))
