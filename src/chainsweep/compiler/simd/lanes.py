"""LLVM vectors with NumPy's operators, so that one expression serves both."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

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

    __array_ufunc__ = None  # so that a NumPy number on the left leaves the operation to us
    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["<", "<=", ">", ">="])

    def __neg__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __invert__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.not_(self.value))

    def __abs__(self) -> "Lanes":
        return self.intrinsic("fabs")

    def cast(self, element: ir.Type) -> "Lanes":
        vector = ir.VectorType(element, self.width)
        return Lanes(self.builder, self.builder.bitcast(self.value, vector))

    def like(self, other: Any) -> "Lanes":
        if isinstance(other, Lanes):
            return other
        number = float(other) if self.holds_floats else int(other)
        return broadcast(self.builder, self.value.type.element(number), self.width)

    def intrinsic(self, name: str) -> "Lanes":
        vector, full_name = self.value.type, f"llvm.{name}.v{self.width}f64"
        signature = ir.FunctionType(vector, [vector])
        callee = cgutils.get_or_insert_function(self.builder.module, signature, full_name)
        return Lanes(self.builder, self.builder.call(callee, [self.value]))

    def first(self) -> ir.Value:
        return self.builder.extract_element(self.value, LANE_INDEX(0))

    def all(self) -> ir.Value:
        bits = ir.IntType(self.width)
        return self.builder.icmp_unsigned("==", self.builder.bitcast(self.value, bits), bits(-1))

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


def to_bits(x: Any) -> Any:
    return x.cast(WORD) if isinstance(x, Lanes) else np.asarray(x, np.float64).view(np.uint64)


def from_bits(word: Any) -> Any:
    return word.cast(FLOAT) if isinstance(word, Lanes) else word.view(np.float64)


def signed_to_float(word: Lanes) -> Lanes:
    """Round as the CPU's own conversion does, which AVX2 lacks. Each half converts exactly."""
    high = from_bits((word >> 32) ^ (0x453 << 52 | 1 << 31))  # 2^84 + 2^63 + the upper half
    low = from_bits(word & (2**32 - 1) | 0x433 << 52)  # 2^52 + the lower half
    return high - (2.0**84 + 2.0**63 + 2.0**52) + low


def gather_pairs(
    builder: ir.IRBuilder, table: ir.Value, rows: Sequence[ir.Value]
) -> tuple[Lanes, Lanes]:
    """Both columns of a table of pairs, at four rows. It is quicker than AVX2's own gather."""
    pairs = builder.bitcast(table, ir.VectorType(FLOAT, 2).as_pointer())
    a, b, c, d = (builder.load(builder.gep(pairs, [row]), align=8) for row in rows)
    even, odd = _shuffle(builder, a, range(4), c).value, _shuffle(builder, b, range(4), d).value
    return _shuffle(builder, even, [0, 4, 2, 6], odd), _shuffle(builder, even, [1, 5, 3, 7], odd)


def _shuffle(
    builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int], more: ir.Value | None = None
) -> Lanes:
    order = ir.Constant(ir.VectorType(LANE_INDEX, len(lanes)), list(lanes))
    return Lanes(builder, builder.shuffle_vector(vector, more or vector, order))


def broadcast(builder: ir.IRBuilder, number: ir.Value, width: int) -> Lanes:
    empty = ir.Constant(ir.VectorType(number.type, 1), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, number, LANE_INDEX(0)), [0] * width)
