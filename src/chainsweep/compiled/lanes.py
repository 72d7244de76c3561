"""LLVM vectors with NumPy's operators, so that one expression serves both."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

WIDTH = 8  # one AVX-512 register; narrower CPUs split it
FLOAT, WORD, LANE_INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)

Expression = Callable[..., Any]


def _operator(on_floats: str, on_words: str, reflected: bool = False) -> Expression:
    def apply(self: "Lanes", other: Any) -> "Lanes":
        operands = (self.value, self.like(other).value)[:: -1 if reflected else 1]
        instruction = getattr(self.builder, on_floats if self.holds_floats else on_words)
        return Lanes(self.builder, instruction(*operands))

    return apply


def _comparison(symbol: str) -> Expression:
    def apply(self: "Lanes", other: Any) -> "Lanes":
        compare = self.builder.fcmp_ordered if self.holds_floats else self.builder.icmp_unsigned
        return Lanes(self.builder, compare(symbol, self.value, self.like(other).value))

    return apply


class Lanes:
    """An LLVM vector with the operators of a NumPy array."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value
        self.width: int = value.type.count
        self.holds_floats: bool = value.type.element == FLOAT

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["<", "<=", ">", ">="])

    def __neg__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Lanes":
        return self.intrinsic("fabs")

    def view(self, dtype: type) -> "Lanes":
        vector = ir.VectorType(FLOAT if dtype is np.float64 else WORD, self.width)
        return Lanes(self.builder, self.builder.bitcast(self.value, vector))

    def like(self, other: Any) -> "Lanes":
        if isinstance(other, Lanes):
            return other
        number = float(other) if self.holds_floats else int(other)
        return broadcast(self.builder, self.value.type.element(number), self.width)

    def intrinsic(self, name: str) -> "Lanes":
        return Lanes(self.builder, call(self.builder, name, self.value.type, self.value))

    def folded(self, width: int) -> "Lanes":
        """Add the upper half to the lower half until `width` lanes are left."""
        if self.width == width:
            return self
        half = self.width // 2
        low, high = (_shuffle(self.builder, self.value, range(at, at + half)) for at in (0, half))
        return (low + high).folded(width)


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if not isinstance(condition, Lanes):
        return np.where(condition, chosen, otherwise)[()]
    zeros = broadcast(condition.builder, FLOAT(0.0), condition.width)
    values = zeros.like(chosen).value, zeros.like(otherwise).value
    return Lanes(condition.builder, condition.builder.select(condition.value, *values))


def sqrt(x: Any) -> Any:
    return x.intrinsic("sqrt") if isinstance(x, Lanes) else np.sqrt(x)


def call(builder: ir.IRBuilder, name: str, vector: ir.VectorType, *operands: ir.Value) -> ir.Value:
    suffix = f"v{vector.count}{'f64' if vector.element == FLOAT else 'i64'}"
    full_name = f"llvm.{name}.{suffix}{'.p0' if name.startswith('masked') else ''}"
    result = ir.VoidType() if name == "masked.store" else vector
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    callee = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(callee, operands)


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int]) -> Lanes:
    order = ir.Constant(ir.VectorType(LANE_INDEX, len(lanes)), list(lanes))
    return Lanes(builder, builder.shuffle_vector(vector, vector, order))


def broadcast(builder: ir.IRBuilder, number: ir.Value, width: int) -> Lanes:
    empty = ir.Constant(ir.VectorType(number.type, 1), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, number, LANE_INDEX(0)), [0] * width)
