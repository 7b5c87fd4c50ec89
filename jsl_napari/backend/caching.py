"""Attributes that are worked out on first use."""

import functools
from contextlib import nullcontext
from typing import Generic, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T], Generic[T]):
    """Python 3.11's holds one lock for all instances, on which our threads would take turns."""

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()
