"""Run a NumPy expression as one SIMD loop, with the same bits on every CPU.

    @elementwise                                @summed
    def add_scaled(x, s, z):                    def dot(a, b):
        return x + s * z                            return a * b

    add_scaled(out, x, 0.1, z)                  dot(x, x)

Called from Python these run on NumPy arrays. In compiled code the expression is traced into
vector instructions. Nothing is fused or reordered, and a sum adds its terms in an order that
depends on their number alone. Arguments are numbers, or contiguous vectors of float64 or
uint64 at least as long as the first vector, which sets the length.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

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
        return _broadcast(self.builder, self.value.type.element(number), self.width)

    def intrinsic(self, name: str) -> "Lanes":
        return Lanes(self.builder, _call(self.builder, name, self.value.type, self.value))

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
    zeros = _broadcast(condition.builder, FLOAT(0.0), condition.width)
    values = zeros.like(chosen).value, zeros.like(otherwise).value
    return Lanes(condition.builder, condition.builder.select(condition.value, *values))


def sqrt(x: Any) -> Any:
    return x.intrinsic("sqrt") if isinstance(x, Lanes) else np.sqrt(x)


def scalar(expression: Expression) -> Expression:
    """Let compiled code also call an expression on single numbers."""

    def emit(loop: "_Loop") -> ir.Value:
        return loop.total(expression(*loop.read(0, WORD(0), 1)))

    return _register(expression, types.float64, emit)


def elementwise(expression: Expression, outputs: int = 1, width: int = WIDTH) -> Expression:
    """Make `f(*out, *inputs)`, which stores `expression(*inputs)` in `out`."""

    @functools.wraps(expression)
    def function(*arguments: Any) -> None:
        results = _as_tuple(expression(*arguments[outputs:]))
        for out, result in zip(arguments[:outputs], results, strict=True):
            out[:] = result

    def emit(loop: "_Loop") -> ir.Value:
        def write(at: ir.Value, lanes: int, mask: Lanes | None) -> None:
            results = _as_tuple(expression(*loop.read(outputs, at, lanes, mask)))
            for position, result in enumerate(results):
                loop.write(position, at, result, mask)

        done = loop.over_whole_vectors(width, write)
        loop.over_the_rest(done, write)
        return loop.context.get_dummy_value()

    return _register(function, types.none, emit)


def summed(expression: Expression, outputs: int = 1) -> Expression:
    """Make a function that sums an expression; with several outputs, a tuple of sums."""

    @functools.wraps(expression)
    def function(*arguments: Any) -> Any:
        sums = tuple(terms.sum() for terms in _as_tuple(expression(*arguments)))
        return sums if outputs > 1 else sums[0]

    def emit(loop: "_Loop") -> ir.Value:
        builder = loop.builder

        def add(at: ir.Value, lanes: int, mask: Lanes | None) -> None:
            terms = _as_tuple(expression(*loop.read(0, at, lanes, mask)))
            for slot, term in zip(slots, terms, strict=True):
                kept = term if mask is None else where(mask, term, 0.0)
                builder.store((Lanes(builder, builder.load(slot)) + kept).value, slot)

        def folded(width: int) -> list[Lanes]:
            return [Lanes(builder, builder.load(slot)).folded(width) for slot in slots]

        # Four registers at a time hide the latency of an addition.
        zeros = _broadcast(builder, FLOAT(0.0), 4 * WIDTH).value
        slots = [cgutils.alloca_once_value(builder, zeros) for _ in range(outputs)]
        done = loop.over_whole_vectors(4 * WIDTH, add)
        slots = [cgutils.alloca_once_value(builder, part.value) for part in folded(WIDTH)]
        loop.over_the_rest(done, add)
        sums = [loop.total(part) for part in folded(1)]
        return cgutils.pack_array(builder, sums) if outputs > 1 else sums[0]

    result = types.UniTuple(types.float64, outputs) if outputs > 1 else types.float64
    return _register(function, result, emit)


class _Loop:
    """Emits loops over the arguments of one call."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.arguments: list[ir.Value] = []
        self.length = None
        for kind, value in zip(kinds, values, strict=True):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                self.length = self.length or array.nitems
                self.arguments.append(_Vector(array.data, context.get_data_type(kind.dtype)))
            else:
                wanted = kind if kind == types.uint64 else types.float64
                self.arguments.append(context.cast(builder, value, kind, wanted))

    def over_whole_vectors(self, width: int, body: Expression) -> ir.Value:
        end = self.builder.and_(self.length, WORD(-width))
        self._repeat(WORD(0), end, width, lambda at: body(at, width, None))
        return end

    def over_the_rest(self, start: ir.Value, body: Expression) -> None:
        builder = self.builder
        lane = Lanes(builder, ir.Constant(ir.VectorType(WORD, WIDTH), list(range(WIDTH))))

        def masked(at: ir.Value) -> None:
            body(at, WIDTH, lane < _broadcast(builder, builder.sub(self.length, at), WIDTH))

        self._repeat(start, self.length, WIDTH, masked)

    def _repeat(self, start: ir.Value, end: ir.Value, width: int, body: Expression) -> None:
        with cgutils.for_range_slice(self.builder, start, end, WORD(width)) as (at, _):
            body(at)
            last_block = self.builder.block
        # Unrolling gains nothing here, and it doubles the time to compile.
        module = self.builder.module
        plain = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        loop_id = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop_id.operands = (loop_id, plain)
        last_block.terminator.set_metadata("llvm.loop", loop_id)

    def read(self, first: int, at: ir.Value, width: int, mask: Lanes | None = None) -> list[Lanes]:
        return [
            argument.load(self.builder, at, width, mask)
            if isinstance(argument, _Vector)
            else _broadcast(self.builder, argument, width)
            for argument in self.arguments[first:]
        ]

    def write(self, position: int, at: ir.Value, result: Lanes, mask: Lanes | None) -> None:
        self.arguments[position].store(self.builder, at, result, mask)

    def total(self, single_lane: Lanes) -> ir.Value:
        return self.builder.extract_element(single_lane.value, LANE_INDEX(0))


class _Vector:
    """The memory of a contiguous array."""

    def __init__(self, data: ir.Value, element: ir.Type) -> None:
        self.data, self.element = data, element

    def _pointer(self, builder: ir.IRBuilder, at: ir.Value, width: int) -> ir.Value:
        vector = ir.VectorType(self.element, width)
        return builder.bitcast(builder.gep(self.data, [at]), vector.as_pointer())

    def load(self, builder: ir.IRBuilder, at: ir.Value, width: int, mask: Lanes | None) -> Lanes:
        pointer, vector = self._pointer(builder, at, width), ir.VectorType(self.element, width)
        if mask is None:
            return Lanes(builder, builder.load(pointer, align=8))
        operands = pointer, LANE_INDEX(8), mask.value, ir.Constant(vector, None)
        return Lanes(builder, _call(builder, "masked.load", vector, *operands))

    def store(self, builder: ir.IRBuilder, at: ir.Value, lanes: Lanes, mask: Lanes | None) -> None:
        pointer = self._pointer(builder, at, lanes.width)
        if mask is None:
            builder.store(lanes.value, pointer, align=8)
        else:
            operands = lanes.value, pointer, LANE_INDEX(8), mask.value
            _call(builder, "masked.store", lanes.value.type, *operands)


def _register(function: Expression, result: types.Type, emit: Expression) -> Expression:
    def usable(kind: types.Type) -> bool:
        if isinstance(kind, types.Array):
            return (kind.ndim, kind.layout) == (1, "C") and kind.dtype in (types.f8, types.u8)
        return isinstance(kind, types.Number)

    @type_callable(function)
    def infer(context: Any) -> Expression:
        return lambda *kinds: result if all(map(usable, kinds)) else None

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(_Loop(context, builder, signature.args, values))

    return function


def _call(builder: ir.IRBuilder, name: str, vector: ir.VectorType, *operands: ir.Value) -> ir.Value:
    suffix = f"v{vector.count}{'f64' if vector.element == FLOAT else 'i64'}"
    full_name = f"llvm.{name}.{suffix}{'.p0' if name.startswith('masked') else ''}"
    result = ir.VoidType() if name == "masked.store" else vector
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    callee = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(callee, operands)


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int]) -> Lanes:
    order = ir.Constant(ir.VectorType(LANE_INDEX, len(lanes)), list(lanes))
    return Lanes(builder, builder.shuffle_vector(vector, vector, order))


def _broadcast(builder: ir.IRBuilder, number: ir.Value, width: int) -> Lanes:
    empty = ir.Constant(ir.VectorType(number.type, 1), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, number, LANE_INDEX(0)), [0] * width)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
