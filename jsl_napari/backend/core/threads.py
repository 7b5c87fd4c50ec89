"""How the backend uses the processor: compiled kernels that release the GIL, run on threads.

Results do not depend on the number of threads: `in_threads` keeps the order of its items, and BLAS
is held to one thread meanwhile.
"""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is limited too)
from threadpoolctl import ThreadpoolController

from jsl_napari.backend.core.progress import Snapshot, Work

A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")
Function = TypeVar("Function", bound=Callable[..., Any])

WORKERS = min(numba.config.NUMBA_NUM_THREADS, 8)  # type: ignore[attr-defined]
"""The cores that this process may use, or else NUMBA_NUM_THREADS; at most 8.
Each worker holds the arrays of its own item, so the cap bounds the memory.
"""
_WORKER_NAME = "jsl-worker"


def kernel(function: Function) -> Function:
    """Compile an inner loop. Sums may be reordered, but infinities keep their meaning.

    Kernels copy arrays in loops: one `a[:] = b` would add seconds to the first run's compilation.
    """
    options: dict[str, Any] = {
        "fastmath": {"reassoc", "contract", "nsz", "arcp"},
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        # Without it, a run that compiles a kernel rounds differently from one that loads it.
        "forceinline": True,
    }
    compiled = numba.njit(nogil=True, **options)(function)
    # Where neither the package nor the user's home can be written to, each run compiles anew.
    with suppress(RuntimeError, AttributeError):  # The latter with NUMBA_DISABLE_JIT.
        compiled.enable_caching()
    return cast(Function, compiled)


class _OneBlasThread:
    """Holds BLAS to one thread while any of our work runs, on whichever threads.

    Its own threads would compete with ours, and their number would change the rounding. Only the
    thread that set the limit may lift it, so a thread of its own does both.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._libraries = ThreadpoolController()

    def _hold(self) -> None:
        with self._libraries.limit(limits=1, user_api="blas"):
            self._held.set()
            self._released.wait()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._held, self._released = threading.Event(), threading.Event()
                self._keeper = threading.Thread(target=self._hold, daemon=True)
                self._keeper.start()
                self._held.wait()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and not sys.is_finalizing():
                self._released.set()
                self._keeper.join()


_ONE_BLAS_THREAD = _OneBlasThread()


def with_one_blas_thread(work: Callable[P, Work[B]]) -> Callable[P, Work[B]]:
    """Hold BLAS to one thread while `work` runs, so that its rounding is repeatable."""

    @wraps(work)
    def limited(*args: P.args, **options: P.kwargs) -> Work[B]:
        with _ONE_BLAS_THREAD:
            return (yield from work(*args, **options))

    return limited


_pools = threading.local()


def _pool() -> ThreadPoolExecutor:
    """The calling thread's own workers, so that a click never queues behind a training."""
    if getattr(_pools, "process", None) != os.getpid():
        _pools.process, _pools.pool = os.getpid(), ThreadPoolExecutor(WORKERS + 1, _WORKER_NAME)
    return cast(ThreadPoolExecutor, _pools.pool)


def in_threads(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """`map` on all cores, in order, and never far ahead of its consumer.

    A call from inside a worker runs in that worker.
    """
    alone = isinstance(items, Sized) and len(items) < 2
    waiting: deque[Future[B]] = deque()
    with _ONE_BLAS_THREAD:
        if alone or threading.current_thread().name.startswith(_WORKER_NAME):
            yield from map(function, items)
            return
        try:
            for item in items:
                waiting.append(_pool().submit(function, item))
                if len(waiting) > 2 * WORKERS:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            wait([future for future in waiting if not future.cancel()])


def run_in_parallel(*calls: Callable[[], Any]) -> list[Any]:
    """Call some functions at the same time, and return their results in order."""
    return list(in_threads(lambda call: call(), calls))


def map_with_progress(
    stage: str,
    function: Callable[[A], B],
    items: Iterable[A],
    each: Callable[[Callable[[A], B], Iterable[A]], Iterable[B]] = in_threads,
) -> Work[list[B]]:
    """Apply `function` to every item, by default on all cores, with a snapshot after each."""
    items = list(items)
    results: list[B] = []
    yield Snapshot(stage, 0, len(items))
    for result in each(function, items):
        results.append(result)
        yield Snapshot(stage, len(results), len(items))
    return results


class cached_property(functools.cached_property[A], Generic[A]):
    """`functools.cached_property` without its lock.

    Python 3.11's has one lock for all instances of a class, on which our threads would take turns.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()
