"""Arithmetic on the numbers at an address. Unlike an array's, its indices need no checks."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from chainsweep.compiler.emit.native import array_at
from chainsweep.compiler.jit import inline
from chainsweep.compiler.simd import vectors

Address = Any
EPSILON = 2.0**-52
FEW = 4  # entries, below which SIMD does not pay


@intrinsic
def past(typing: Any, address: Any, count: Any) -> Any:
    """The address so many entries further on."""
    return address(address, types.int64), lambda _, builder, __, x: builder.gep(x[0], [x[1]])


@inline
def fill(out: Address, value: float, length: int) -> None:
    for at in range(length):
        out[at] = value


@inline
def add_scaled(out: Address, factor: float, x: Address, length: int) -> None:
    if length < FEW:
        for at in range(length):
            out[at] += factor * x[at]
    else:
        vectors.add_scaled(
            array_at(out, length), array_at(out, length), factor, array_at(x, length)
        )


@inline
def dot(a: Address, b: Address, length: int) -> float:
    if length >= FEW:
        return vectors.dot(array_at(a, length), array_at(b, length))
    total = 0.0
    for at in range(length):
        total += a[at] * b[at]
    return total


@intrinsic
def integers(typing: Any, address: Any) -> Any:
    """The same address, as one of 32-bit integers."""
    kind = types.CPointer(types.int32)
    return kind(address), lambda context, b, _, x: b.bitcast(x[0], context.get_value_type(kind))
