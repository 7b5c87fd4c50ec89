"""SIMD registers for numba kernels, and a product of small matrices that is written with them.

`load`, `store`, `splat`, `multiply_add` and `greater` work on LANES floats in one instruction, and
`total` adds them up.

The product is ours because our matrices are small, and it adds the bias and rectifies in the same
pass. With BLAS in its place, training takes 10 to 25% more CPU time, and prediction 15 to 40% more
(`python -m benchmarks.libraries --only products`, with AVX2). Ours also sums each entry in one
fixed order, so a pixel's result does not depend on which others are in the batch.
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
"""How many float32 values a register holds: 512 bits with AVX-512, and otherwise 256."""
WIDTH = 32
"""The columns of a product come in multiples of this, which fills two of the widest registers."""
NO_FLOOR = np.float32(-np.inf)
"""The `floor` of a product that is not rectified. With 0 it is a ReLU layer."""
_ROWS = 384
"""The rows that `multiply` takes at once: few enough to stay in cache, and a multiple of six."""
_NO_BIAS = np.zeros(_ROWS, np.float32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
"""Marks a function that emits LLVM code. Kernels call it without its first argument."""


class _Register(types.Type):
    """The type by which numba knows a vector register."""

    def __init__(self) -> None:
        super().__init__("register")


@register_model(_Register)
class _RegisterModel(models.PrimitiveModel):
    """Tells numba to hold a `_Register` as an LLVM vector."""

    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    """A pointer to the LANES values that start at `array[index]`."""
    array = context.make_array(kind)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, list(index))
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`, of a float32 matrix whose rows are contiguous."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_VECTOR)

    return _Register()(array, types.intp, types.intp), code


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, register: Any) -> Any:
    """`array[row, column : column + LANES] = register`."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, array, *args[:3]), align=4)

    return types.void(array, types.intp, types.intp, register), code


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A register that holds `value` LANES times."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _Register()(types.float32), code


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, value by value, in one instruction where the processor has it."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags = ["contract"]
        return builder.fadd(builder.fmul(*args[:2], flags=flags), args[2], flags=flags)

    return a(a, b, c), code


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """max(a, b), value by value. It is `b` where either is NaN."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return a(a, b), code


@intrinsic
def total(_: Any, register: Any) -> Any:
    """The sum of a register's values, which are added half to half."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values, count, index = args[0], LANES, ir.IntType(32)
        while count := count // 2:
            halves = (ir.VectorType(index, count)([*range(i, i + count)]) for i in (0, count))
            values = builder.fadd(*[builder.shuffle_vector(values, values, own) for own in halves])
        return builder.extract_element(values, index(0))

    return types.float32(register), code


@kernel
def padded(columns: int) -> int:
    """The next multiple of WIDTH."""
    return -(-columns // WIDTH) * WIDTH


@kernel
def _added(sums: Any, factor: float, row: Any) -> Any:
    """sums + factor * row, where `sums` and `row` are each a pair of registers."""
    factors = splat(factor)
    return multiply_add(factors, row[0], sums[0]), multiply_add(factors, row[1], sums[1])


@kernel
def _twice(value: float) -> Any:
    """A pair of registers that are full of `value`."""
    return splat(value), splat(value)


@kernel
def product(a: Floats, b: Floats, bias: Floats, floor: Scalar, out: Floats) -> None:
    """out = max(a @ b + bias[:, None], floor), for float32 matrices.

    `b` and `out` are C-ordered, and their number of columns is `padded`. No bounds are checked.
    """
    least, last = splat(floor), len(a) - 1
    for j in range(0, out.shape[1], 2 * LANES):
        for i in range(0, len(a), 6):
            # Six rows by two registers of sums, with two of `b` and one of `a`, fit AVX2's sixteen.
            # Past the last row, the last is done again.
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
