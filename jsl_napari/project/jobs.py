"""Work on a background thread, whose outcome is picked up by the thread that asked for it.

Noticing that numba is compiling, so that a slow first run can explain itself.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from typing import Any, TypeVar

from numba.core import event

from jsl_napari.backend.core.errors import explain
from jsl_napari.backend.core.progress import Snapshot, Work

NOTICE = "Compiling. Only the first run after an install needs this, and it may take a minute."


class _Listener(event.Listener):
    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback = callback

    def on_start(self, event: object) -> None:
        self._callback()

    def on_end(self, event: object) -> None:
        pass


def on_compiling(callback: Callable[[], object]) -> AbstractContextManager[object]:
    """While the context lasts, call `callback` whenever a kernel is not in the cache."""
    return event.install_listener("numba:compile", _Listener(callback))


T = TypeVar("T")


def in_one_step(stage: str, function: Callable[[], T]) -> Work[T]:
    """Make work of a plain call."""
    yield Snapshot(stage, 0, 0)
    return function()


class Job(threading.Thread):
    """Runs `work` after the job before it. Only its latest snapshot is kept, so none pile up."""

    def __init__(self, work: Work[Any], then: Callable[[Any], object], after: "Job | None") -> None:
        super().__init__(name="jsl-job")
        self.then = then
        self.snapshot = Snapshot("Starting", 0, 0)
        self.compiling = False
        self.cancelled = False
        self.value: Any = None
        self.problem: str | None = None
        self._work, self._after = work, after

    def run(self) -> None:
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

    def _note_compiling(self) -> None:
        self.compiling = True


class JobQueue:
    """Jobs that run one after another. Their callbacks run only inside `poll`."""

    def __init__(self, complain: Callable[[str], object]) -> None:
        self._complain = complain
        self._waiting: list[Job] = []
        self._last: Job | None = None

    @property
    def job(self) -> Job | None:
        """The oldest job whose outcome is still wanted."""
        return next(iter(self._waiting), None)

    def append(self, work: Work[T], then: Callable[[T], object]) -> None:
        """Run `work` after the jobs that are waiting, and pass its result to `then`."""
        self._last = Job(work, then, self._last)
        self._waiting.append(self._last)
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

    def poll(self) -> None:
        """Deliver the outcomes of the jobs that have ended."""
        while (job := self.job) and not job.is_alive():
            self._waiting.remove(job)
            if job.problem is None:
                job.then(job.value)
            else:
                self._complain(job.problem)
        if self._last is not None and not self._last.is_alive():
            self._last = None  # Or it would hold on to its outcome.
