"""Undo and redo, over states that are never changed."""

from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")

_STEPS = 500


class History(Generic[T]):
    """The states before and after the present one. Each gesture has a title, such as "stroke"."""

    def __init__(self) -> None:
        self._past: deque[tuple[str, T]] = deque(maxlen=_STEPS)
        self._future: deque[tuple[str, T]] = deque()

    def __len__(self) -> int:
        return len(self._past)

    @property
    def undoable(self) -> str | None:
        """The gesture that `undo` would take back."""
        return self._past[-1][0] if self._past else None

    @property
    def redoable(self) -> str | None:
        """The gesture that `redo` would make again."""
        return self._future[-1][0] if self._future else None

    def record(self, title: str, before: T) -> None:
        """Note the state that a gesture is about to leave."""
        self._past.append((title, before))
        self._future.clear()

    def undo(self, present: T) -> T:
        """The state before the last gesture, or `present` if there was none."""
        return _move(self._past, self._future, present)

    def redo(self, present: T) -> T:
        """The state after the gesture that was last taken back, or else `present`."""
        return _move(self._future, self._past, present)


def _move(source: deque[tuple[str, T]], target: deque[tuple[str, T]], present: T) -> T:
    if not source:
        return present
    title, state = source.pop()
    target.append((title, present))
    return state
