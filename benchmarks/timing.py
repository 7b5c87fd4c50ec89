"""Wall-clock time of calls."""

import time
from collections.abc import Callable, Iterable


def seconds(calls: Iterable[Callable[[], object]]) -> list[float]:
    """How long each call takes."""
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
