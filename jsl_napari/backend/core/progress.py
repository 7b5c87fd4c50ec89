"""Long work is a generator of snapshots: progress bars, live plots and Cancel all use that."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar, cast

T = TypeVar("T")


@dataclass(frozen=True)
class Snapshot:
    """How far one stage of the work has come, and what it measured at that step."""

    stage: str
    done: int
    total: int
    figures: Mapping[str, float] = field(default_factory=dict)


Work: TypeAlias = Generator[Snapshot, None, T]
"""Yields snapshots and returns its result. Closing the generator cancels the work."""


def map_snapshots(work: Work[T], change: Callable[[Snapshot], Snapshot]) -> Work[T]:
    """The same work, with `change` applied to each snapshot that it yields."""
    with closing(work):
        while True:
            try:
                snapshot = next(work)
            except StopIteration as end:
                return cast(T, end.value)
            yield change(snapshot)


def finish(work: Work[T], watch: Callable[[Snapshot], object] | None = None) -> T:
    """Run `work` to its end, passing each snapshot to `watch`, and return its result."""
    while True:
        try:
            snapshot = next(work)
        except StopIteration as end:
            return cast(T, end.value)
        if watch is not None:
            watch(snapshot)
