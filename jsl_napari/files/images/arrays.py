"""Arrays that readers build from other arrays, without reading them.

Like the array of any `Stack`, each takes a slice for each of its axes, with a start and a stop.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack


class Joined:
    """Arrays of one shape, such as channels that are stored apart, along a new first axis."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts, self.shape = parts, (len(parts), *parts[0].shape)
        self.dtype = np.result_type(*{part.dtype for part in parts})

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        return np.stack([part[key[1:]] for part in self._parts[key[0]]], dtype=self.dtype)


class Position:
    """An array at one index along some of its axes, which keep a length of 1."""

    def __init__(self, array: Any, at: Mapping[int, int]) -> None:
        self._array, self._at, self.dtype = array, at, array.dtype
        self.shape = tuple(1 if dim in at else size for dim, size in enumerate(array.shape))

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        fixed = {dim: slice(index, index + 1) for dim, index in self._at.items()}
        return self._array[tuple(fixed.get(dim, span) for dim, span in enumerate(key))]


class Converted:
    """An array whose values each pass through `convert`."""

    def __init__(self, array: Any, convert: Callable[[NDArray], NDArray]) -> None:
        self._array, self._convert = array, convert
        self.shape, self.dtype = array.shape, convert(np.zeros(1, array.dtype)).dtype

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        return self._convert(self._array[key])


class _Squeezed:
    """An array with only the `kept` axes. The others have a length of 1."""

    def __init__(self, array: Any, kept: Sequence[int]) -> None:
        self._array, self._kept, self.dtype = array, kept, array.dtype
        self.shape = tuple(array.shape[dim] for dim in kept)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        spans = dict(zip(self._kept, key, strict=True))
        whole = tuple(spans.get(dim, slice(0, 1)) for dim in range(len(self._array.shape)))
        return self._array[whole].reshape(Box(key).shape)


def squeezed(stack: Stack) -> Stack:
    """The stack without its axes of length 1, besides Y and X."""
    kept = [dim for dim, axis in enumerate(stack.axes) if axis in "YX" or stack.sizes[dim] > 1]
    full, *coarser = (_Squeezed(array, kept) for array in (stack.array, *stack.coarser))
    axes = "".join(stack.axes[dim] for dim in kept)
    return replace(stack, array=full, axes=axes, coarser=tuple(coarser))


def rescaled(dtype: DTypeLike, slope: float, offset: float, stored: NDArray) -> NDArray:
    """The values that `stored` numbers stand for."""
    return (stored * float(slope) + float(offset)).astype(dtype)


def as_line_scan(stack: Stack) -> Stack:
    """A scan of one line through depth or time as a picture, with a row for each line.

    Rows of time have no height, and so leave it no scale. Other stacks stay as they are.
    """
    along = next((axis for axis in "ZT" if axis in stack.plane_axes), None)
    if stack.shape[0] > 1 or along is None:
        return stack
    aspect, scale = stack.scale.aspect, Scale()
    if along == "Z" and aspect:
        width = stack.scale.pixel[1]
        scale = Scale({"Y": aspect * width, "X": width}, stack.scale.unit)
    axes = stack.axes.translate({ord("Y"): along, ord(along): "Y"})
    return replace(stack, axes=axes, scale=scale, coarser=())
