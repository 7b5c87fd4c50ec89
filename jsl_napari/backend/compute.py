"""How the backend uses the processor: compiled kernels that release the GIL, run on threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
from threadpoolctl import ThreadpoolController

from jsl_napari.backend.progress import Snapshot, Work

A = TypeVar("A")
B = TypeVar("B")
Function = TypeVar("Function", bound=Callable[..., Any])

WORKERS = min(os.cpu_count() or 1, 8)
_WORKER_NAME = "jsl-worker"


def kernel(function: Function) -> Function:
    """Compile an inner loop. Sums may be reordered, but infinities keep their meaning."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    compiler = numba.njit(cache=True, nogil=True, fastmath=flags, error_model="numpy")
    return cast(Function, compiler(function))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def in_threads(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """`map` on all cores, in order, and never far ahead of its consumer.

    BLAS keeps to one thread meanwhile: its own threads would compete with ours. A call from
    inside a worker runs in that worker.
    """
    if threading.current_thread().name.startswith(_WORKER_NAME):
        yield from map(function, items)
        return
    waiting: deque[Future[B]] = deque()
    with _libraries().limit(limits=1, user_api="blas"):
        pool = ThreadPoolExecutor(WORKERS + 1, _WORKER_NAME)
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * WORKERS:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def each(stage: str, function: Callable[[A], B], items: Iterable[A]) -> Work[list[B]]:
    """Apply `function` to every item on all cores, with a snapshot after each."""
    items = list(items)
    results: list[B] = []
    yield Snapshot(stage, 0, len(items))
    for result in in_threads(function, items):
        results.append(result)
        yield Snapshot(stage, len(results), len(items))
    return results
