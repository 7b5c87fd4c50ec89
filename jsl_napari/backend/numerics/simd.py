"""Products of small matrices, for kernels.

At the sizes of our networks BLAS spends most of its time packing, and needs a second pass to
rectify. Here each entry is also summed in one fixed order, whatever else is in the batch.

A vector register for kernels: LANES floats, loaded, multiplied and stored in one step each.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from jsl_napari.backend.core.arrays import Floats, Scalar
from jsl_napari.backend.core.threads import kernel

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
"""Callers leave out the first argument, which is numba's own."""


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    array = context.make_array(kind)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, list(index))
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`, of a float32 matrix whose rows are contiguous."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_VECTOR)

    return _Lanes()(array, types.intp, types.intp), code


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, array, *args[:3]), align=4)

    return types.void(array, types.intp, types.intp, lanes), code


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One value in every lane."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _Lanes()(types.float32), code


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, total: Any) -> Any:
    """a b + total."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags = ["contract"]
        return builder.fadd(builder.fmul(*args[:2], flags=flags), args[2], flags=flags)

    return a(a, b, total), code


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """The greater of two values in each lane."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return a(a, b), code


WIDTH = 32
"""The columns of a product come in multiples of this."""
NO_FLOOR = np.float32(-np.inf)
_ROWS = 384
_NO_BIAS = np.zeros(_ROWS, np.float32)


@kernel
def padded(columns: int) -> int:
    """The next multiple of WIDTH."""
    return -(-columns // WIDTH) * WIDTH


@kernel
def _added(sums: Any, factor: float, row: Any) -> Any:
    lanes = splat(factor)
    return multiply_add(lanes, row[0], sums[0]), multiply_add(lanes, row[1], sums[1])


@kernel
def _twice(value: float) -> Any:
    return splat(value), splat(value)


@kernel
def product(a: Floats, b: Floats, bias: Floats, floor: Scalar, out: Floats) -> None:
    """out = max(a @ b + bias[:, None], floor). `b` and `out` are C-ordered and `padded`."""
    least, last = splat(floor), len(a) - 1
    for j in range(0, out.shape[1], 2 * LANES):
        for i in range(0, len(a), 6):
            # Six rows by two registers. Past the last row, the last is done again.
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            i4, i5 = min(i + 4, last), min(i + 5, last)
            a0, a1, a2, a3, a4, a5 = a[i], a[i1], a[i2], a[i3], a[i4], a[i5]
            s0, s1, s2 = _twice(bias[i]), _twice(bias[i1]), _twice(bias[i2])
            s3, s4, s5 = _twice(bias[i3]), _twice(bias[i4]), _twice(bias[i5])
            for k in range(a.shape[1]):
                row = load(b, k, j), load(b, k, j + LANES)
                s0, s1, s2 = _added(s0, a0[k], row), _added(s1, a1[k], row), _added(s2, a2[k], row)
                s3, s4, s5 = _added(s3, a3[k], row), _added(s4, a4[k], row), _added(s5, a5[k], row)
            for at, sums in ((i, s0), (i1, s1), (i2, s2), (i3, s3), (i4, s4), (i5, s5)):
                store(out, at, j, greater(least, sums[0]))
                store(out, at, j + LANES, greater(least, sums[1]))


def multiply(a: Floats, b: Floats) -> Floats:
    """a @ b in single precision, for a tall `a` and a small `b`."""
    if a.shape[1] != len(b):
        raise ValueError(f"matrices of shapes {a.shape} and {b.shape} have no product")
    wide = np.zeros((len(b), padded(b.shape[1])), np.float32)
    wide[:, : b.shape[1]], out = b, np.empty((len(a), wide.shape[1]), np.float32)
    a = np.ascontiguousarray(a, np.float32)
    for first in range(0, len(a), _ROWS):
        rows = slice(first, first + _ROWS)
        product(a[rows], wide, _NO_BIAS, NO_FLOOR, out[rows])
    return out[:, : b.shape[1]]
