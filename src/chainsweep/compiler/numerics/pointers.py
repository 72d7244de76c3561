"""What the solvers do with bare addresses."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from chainsweep.compiler.jit import inline

Pointer = Any  # the address of float64s, or of a subprogram


def _shifted(typing: Any, address: Any, words: Any) -> Any:
    """The address so many words on."""
    return address(address, types.int64), lambda _, builder, __, x: builder.gep(x[0], [x[1]])


def _run(typing: Any, function: Any, arguments: Any, results: Any, memory: Any) -> Any:
    """Call a subprogram."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.bitcast(values[0], kind.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.void(function, arguments, results, memory), emit


shifted: Any = intrinsic(_shifted)
run: Any = intrinsic(_run)


@inline
def copy(out: Pointer, source: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = source[i]


@inline
def fill(out: Pointer, value: float, size: int) -> None:
    for i in range(size):
        out[i] = value


@inline
def add_scaled(out: Pointer, factor: float, source: Pointer, size: int) -> None:
    for i in range(size):
        out[i] += factor * source[i]


@inline
def first_change(before: Pointer, after: Pointer, size: int) -> int:
    """The first entry that differs, or -1. A NaN differs from nothing."""
    for i in range(size):
        if abs(before[i] - after[i]) > 0.0:
            return i
    return -1
