"""The layers of a convolutional network, and their gradients.

    out[o, y, x] = bias[o] + the sum over i, v, u of weights[o, i, v, u] in[i, y + v - 1, x + u - 1]

Each channel is one run of pixels, row after row, so a neighbour is always a fixed distance away and
the kernels have no edges to mind. The price is that a row's last pixel lies beside the next row's
first. Whoever needs clean edges adds a margin.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints, Scalar
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.numerics.simd import (
    LANES,
    greater,
    load,
    multiply_add,
    splat,
    store,
    total,
)

LEAK = 0.1
"""The rectifier is max(LEAK u, u). Without a leak, a narrow layer may fall silent for good."""
_WIDEST = 16
"""The values in the widest register. Sizes are held to it, so that all processors take the same."""
_RUN = 1024
"""The pixels whose share of a weight's gradient is summed at a time, so that they stay in cache."""


class Maps:
    """The channels of one layer, as the (C, H, W) view `pixels`, which starts as zeros.

    In `runs`, each channel has zeros before and after it, which stand in for rows past its ends.
    """

    def __init__(self, channels: int, height: int, width: int) -> None:
        self.size, self.start = height * width, -(-(width + 1) // _WIDEST) * _WIDEST
        length = self.start + max(self.size, 3 * _WIDEST) + self.start
        # Channels begin on cache lines, and an odd number of those apart, to share no cache sets.
        length = (-(-length // _WIDEST) | 1) * _WIDEST
        memory = np.zeros(channels * length + _WIDEST, np.float32)
        first = -memory.ctypes.data // memory.itemsize % _WIDEST
        self.runs = memory[first : first + channels * length].reshape(channels, length)
        self.pixels = self.runs[:, self.start : self.start + self.size].reshape(-1, height, width)


@lru_cache(256)
def _offsets(channels: int, side: int, width: int, length: int) -> Ints:
    """How far each input of a filter lies from the pixel in channel 0, in flattened `runs`."""
    channel, down, across = np.indices((channels, side, side)).reshape(3, -1)
    return channel * length + (down - side // 2) * width + across - side // 2


def _checked_offsets(x: Maps, weights: Floats, out: Maps) -> Ints:
    """The `_offsets` of (O, I, side, side) weights, once it is sure that all three fit together."""
    (channels, *shape), side = x.pixels.shape, weights.shape[-1]
    if (
        weights.shape[1:] != (channels, side, side)
        or side not in (1, 3)
        or out.pixels.shape != (len(weights), *shape)
        or x.size < 3 * _WIDEST
    ):
        raise ValueError("the filters do not fit their maps")
    return _offsets(channels, side, shape[1], x.runs.shape[1])


@kernel
def _thrice(value: Scalar) -> Any:
    """Three registers that are full of `value`."""
    return splat(value), splat(value), splat(value)


@kernel
def _added(sums: Any, factor: Any, values: Any) -> Any:
    """sums + factor * values, where `sums` and `values` are each three registers."""
    first = multiply_add(factor, values[0], sums[0])
    second = multiply_add(factor, values[1], sums[1])
    return first, second, multiply_add(factor, values[2], sums[2])


@kernel
def _convolve(
    x: Floats,
    offsets: Ints,
    weights: Floats,
    bias: Floats,
    slope: Scalar,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """The kernel of `convolve`. `x` is flattened to one row, and `weights` to one for each output.

    Four outputs by three registers of sums, with three of pixels and a weight, fit AVX2's sixteen.
    Past the last output or pixel, the last ones are done again.
    """
    leak, zero, last = splat(slope), splat(np.float32(0)), len(weights) - 1
    for pixel in range(start, stop, 3 * LANES):
        j = min(pixel, stop - 3 * LANES)
        for o in range(0, len(weights), 4):
            o1, o2, o3 = min(o + 1, last), min(o + 2, last), min(o + 3, last)
            w0, w1, w2, w3 = weights[o], weights[o1], weights[o2], weights[o3]
            s0, s1 = _thrice(bias[o]), _thrice(bias[o1])
            s2, s3 = _thrice(bias[o2]), _thrice(bias[o3])
            for k in range(len(offsets)):
                at = j + offsets[k]
                values = load(x, 0, at), load(x, 0, at + LANES), load(x, 0, at + 2 * LANES)
                s0, s1 = _added(s0, splat(w0[k]), values), _added(s1, splat(w1[k]), values)
                s2, s3 = _added(s2, splat(w2[k]), values), _added(s3, splat(w3[k]), values)
            for row, sums in ((o, s0), (o1, s1), (o2, s2), (o3, s3)):
                store(out, row, j, greater(multiply_add(leak, sums[0], zero), sums[0]))
                store(out, row, j + LANES, greater(multiply_add(leak, sums[1], zero), sums[1]))
                store(out, row, j + 2 * LANES, greater(multiply_add(leak, sums[2], zero), sums[2]))


def convolve(x: Maps, weights: Floats, bias: Floats, rectify: bool, out: Maps) -> None:
    """Apply (O, I, side, side) filters and an (O,) bias, and then the rectifier if `rectify`."""
    offsets, slope = _checked_offsets(x, weights, out), np.float32(LEAK if rectify else 1)
    rows = np.ascontiguousarray(weights, np.float32).reshape(len(weights), -1)
    bias = np.array(bias, np.float32).reshape(len(weights))
    _convolve(
        x.runs.reshape(1, -1), offsets, rows, bias, slope, out.runs, x.start, x.start + x.size
    )


def input_gradient(error: Maps, weights: Floats, out: Maps) -> None:
    """The gradient by a convolution's input, from `error`, the gradient by its output."""
    turned = weights[:, :, ::-1, ::-1].transpose(1, 0, 2, 3)
    convolve(error, turned, np.zeros(len(turned), np.float32), False, out)


@kernel
def _weight_gradient(
    x: Floats, offsets: Ints, error: Floats, out: Floats, start: int, stop: int
) -> None:
    """The kernel of `weight_gradient`, which adds to `out`: four outputs by three inputs."""
    last, last_input, zeros = len(error) - 1, len(offsets) - 1, _thrice(np.float32(0))
    for first in range(start, stop, _RUN):
        for o in range(0, len(error), 4):
            o1, o2, o3 = min(o + 1, last), min(o + 2, last), min(o + 3, last)
            for k in range(0, len(offsets), 3):
                a, b = offsets[k], offsets[min(k + 1, last_input)]
                c = offsets[min(k + 2, last_input)]
                s0 = s1 = s2 = s3 = zeros
                for j in range(first, min(first + _RUN, stop), LANES):
                    values = load(x, 0, j + a), load(x, 0, j + b), load(x, 0, j + c)
                    s0 = _added(s0, load(error, o, j), values)
                    s1 = _added(s1, load(error, o1, j), values)
                    s2 = _added(s2, load(error, o2, j), values)
                    s3 = _added(s3, load(error, o3, j), values)
                for row, sums in ((o, s0), (o + 1, s1), (o + 2, s2), (o + 3, s3)):
                    out[row, k] += total(sums[0])
                    out[row, k + 1] += total(sums[1])
                    out[row, k + 2] += total(sums[2])


def weight_gradient(x: Maps, weights: Floats, error: Maps) -> Floats:
    """The gradient by a convolution's weights, from `error`, the gradient by its output."""
    offsets = _checked_offsets(x, weights, error)
    # The last register may reach into the zeros after `error`. Spare rows and columns take the
    # sums that are done again.
    out = np.zeros((len(weights) + 3, len(offsets) + 2), np.float32)
    _weight_gradient(x.runs.reshape(1, -1), offsets, error.runs, out, x.start, x.start + x.size)
    return out[:-3, :-2].reshape(weights.shape)


@kernel
def _rectified_gradient(output: Floats, error: Floats, sums: Floats) -> None:
    """The kernel of `rectified_gradient`."""
    for channel in range(len(error)):
        active, passed, added = output[channel], error[channel], np.float32(0)
        for j in range(len(passed)):
            value = passed[j] * np.float32(1 if active[j] > 0 else LEAK)
            passed[j] = value
            added += value
        sums[channel] = added


def rectified_gradient(output: Maps, error: Maps) -> Floats:
    """Take `error` back through the rectifier in place, and return the gradient by the bias."""
    if output.pixels.shape != error.pixels.shape:
        raise ValueError("the error does not fit its maps")
    sums = np.empty(len(error.runs), np.float32)
    _rectified_gradient(output.runs, error.runs, sums)
    return sums


def _layout(fine: Maps, coarse: Maps) -> tuple[int, int, int, int]:
    """Where the pixels of each start, and the coarse height and width, which must be half."""
    channels, height, width = coarse.pixels.shape
    if fine.pixels.shape != (channels, 2 * height, 2 * width):
        raise ValueError("the maps are not an octave apart")
    return fine.start, coarse.start, height, width


@kernel
def _pool(fine: Floats, factor: Scalar, coarse: Floats, layout: tuple[int, int, int, int]) -> None:
    """The kernel of `pool`. Unsigned indices spare the test for negative ones."""
    fine_start, start, height, width = layout
    for channel in range(len(fine)):
        source, target = fine[channel], coarse[channel]
        for y in range(height):
            above, at = fine_start + 4 * y * width, start + y * width
            below = above + 2 * width
            for x in range(width):
                upper = source[np.uintp(above + 2 * x)] + source[np.uintp(above + 2 * x + 1)]
                lower = source[np.uintp(below + 2 * x)] + source[np.uintp(below + 2 * x + 1)]
                target[np.uintp(at + x)] = factor * (upper + lower)


def pool(fine: Maps, factor: float, out: Maps) -> None:
    """`factor` times the sum of each 2 x 2 pixels."""
    _pool(fine.runs, np.float32(factor), out.runs, _layout(fine, out))


@kernel
def _add_enlarged(
    fine: Floats, factor: Scalar, coarse: Floats, out: Floats, layout: tuple[int, int, int, int]
) -> None:
    """The kernel of `add_enlarged`."""
    fine_start, start, height, width = layout
    for channel in range(len(fine)):
        base, source, target = fine[channel], coarse[channel], out[channel]
        for y in range(2 * height):
            row, at = fine_start + 2 * y * width, start + y // 2 * width
            for x in range(width):
                value = factor * source[np.uintp(at + x)]
                left, right = np.uintp(row + 2 * x), np.uintp(row + 2 * x + 1)
                target[left], target[right] = base[left] + value, base[right] + value


def add_enlarged(fine: Maps, factor: float, coarse: Maps, out: Maps) -> None:
    """`fine` plus `factor` times `coarse`, whose pixels each cover 2 x 2: `pool` transposed."""
    _layout(out, coarse)
    _add_enlarged(fine.runs, np.float32(factor), coarse.runs, out.runs, _layout(fine, coarse))
