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
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from chainsweep.compiled.lanes import (
    FLOAT,
    LANE_INDEX,
    WIDTH,
    WORD,
    Expression,
    Lanes,
    broadcast,
    call,
    where,
)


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
        zeros = broadcast(builder, FLOAT(0.0), 4 * WIDTH).value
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
                self.length = array.nitems if self.length is None else self.length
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
            body(at, WIDTH, lane < broadcast(builder, builder.sub(self.length, at), WIDTH))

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
            else broadcast(self.builder, argument, width)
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
        return Lanes(builder, call(builder, "masked.load", vector, *operands))

    def store(self, builder: ir.IRBuilder, at: ir.Value, lanes: Lanes, mask: Lanes | None) -> None:
        pointer = self._pointer(builder, at, lanes.width)
        if mask is None:
            builder.store(lanes.value, pointer, align=8)
        else:
            operands = lanes.value, pointer, LANE_INDEX(8), mask.value
            call(builder, "masked.store", lanes.value.type, *operands)


def _register(function: Expression, result: types.Type, emit: Expression) -> Expression:
    def usable(kind: types.Type) -> bool:
        if isinstance(kind, types.Array):
            return (kind.ndim, kind.layout) == (1, "C") and kind.dtype in (types.f8, types.u8)
        return isinstance(kind, types.Number)

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: Any, keywords: Any) -> Any:
            return result(*kinds) if all(map(usable, kinds)) else None

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(_Loop(context, builder, signature.args, values))

    return function


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
