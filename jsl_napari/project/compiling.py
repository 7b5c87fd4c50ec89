"""Noticing that numba is compiling, so that a slow first run can explain itself."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event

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
