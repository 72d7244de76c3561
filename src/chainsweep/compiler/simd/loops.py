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
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from chainsweep.compiler.simd.lanes import FLOAT, WORD, Expression, Lanes, broadcast

# What the widest vectors leave over is done in these widths. Masks would be slow on AVX2.
NARROWER = (4, 1)


def scalar(expression: Expression) -> Expression:
    """Let compiled code also call an expression on single numbers."""

    def emit(loop: "_LoopBuilder") -> ir.Value:
        return expression(*loop.read(0, 1)).first()

    return _register(expression, types.float64, emit)


def elementwise(expression: Expression, outputs: int = 1, width: int = 8) -> Expression:
    """Make `f(*out, *inputs)`, which stores `expression(*inputs)` in `out`."""

    @functools.wraps(expression)
    def function(*arguments: Any) -> None:
        results = _as_tuple(expression(*arguments[outputs:]))
        for out, result in zip(arguments[:outputs], results, strict=True):
            out[:] = result

    def emit(loop: "_LoopBuilder") -> ir.Value:
        def store(lanes: int) -> None:
            loop.write(_as_tuple(expression(*loop.read(outputs, lanes))), lanes)

        for lanes in (width, *NARROWER):
            loop.continue_by(lanes, store)
        return loop.context.get_dummy_value()

    return _register(function, types.none, emit)


def summed(
    expression: Expression, outputs: int = 1, width: int = 16, stores: int = 0
) -> Expression:
    """Make a function that sums an expression; with several outputs, a tuple of sums.

    The first `stores` results are not summed, but stored in the first arguments, as by
    `elementwise`. The default width uses enough registers to hide the latency of an addition.
    """

    @functools.wraps(expression)
    def function(*arguments: Any) -> Any:
        results = _as_tuple(expression(*arguments[stores:]))
        sums = tuple(terms.sum() for terms in results[stores:])
        for out, result in zip(arguments[:stores], results[:stores], strict=True):
            out[:] = result
        return sums if outputs > 1 else sums[0]

    def emit(loop: "_LoopBuilder") -> ir.Value:
        builder = loop.builder

        def add(lanes: int) -> None:
            results = _as_tuple(expression(*loop.read(stores, lanes)))
            loop.write(results[:stores], lanes)
            for slot, term in zip(slots, results[stores:], strict=True):
                builder.store((Lanes(builder, builder.load(slot)) + term).value, slot)

        sums = [broadcast(builder, FLOAT(0.0), width)] * outputs
        for lanes in (width, *NARROWER):
            slots = [cgutils.alloca_once_value(builder, part.folded(lanes).value) for part in sums]
            loop.continue_by(lanes, add)
            sums = [Lanes(builder, builder.load(slot)) for slot in slots]
        totals = [part.first() for part in sums]
        return cgutils.pack_array(builder, totals) if outputs > 1 else totals[0]

    result = types.UniTuple(types.float64, outputs) if outputs > 1 else types.float64
    return _register(function, result, emit)


class _LoopBuilder:
    """Emits loops that pass once over the arguments of a call."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> None:
        self.context, self.builder, self.kinds = context, builder, kinds
        self.arguments: list[ir.Value] = []
        self.lengths: list[ir.Value] = []
        self.at = WORD(0)
        for kind, value in zip(kinds, values, strict=True):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                self.lengths.append(array.nitems)
                self.arguments.append(array.data)
            else:
                wanted = kind if kind == types.uint64 else types.float64
                self.arguments.append(context.cast(builder, value, kind, wanted))

    def continue_by(self, lanes: int, body: Callable[[int], None]) -> None:
        """Emit a loop that takes `lanes` entries at a time, for as long as that many are left."""
        end = self.builder.and_(self.lengths[0], WORD(-lanes))
        with cgutils.for_range_slice(self.builder, self.at, end, WORD(lanes)) as (self.at, _):
            body(lanes)
            last_block = self.builder.block
        self.at = end
        # LLVM's own unrolling and vectorising gain nothing here, and they are slow to compile.
        module = self.builder.module
        hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.disable_nonforced")])
        loop_id = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop_id.operands = (loop_id, hint)
        last_block.terminator.set_metadata("llvm.loop", loop_id)

    def pointer(self, position: int, lanes: int) -> ir.Value:
        vector = ir.VectorType(self.context.get_data_type(self.kinds[position].dtype), lanes)
        entry = self.builder.gep(self.arguments[position], [self.at])
        return self.builder.bitcast(entry, vector.as_pointer())

    def write(self, results: tuple[Lanes, ...], lanes: int) -> None:
        for position, result in enumerate(results):
            self.builder.store(result.value, self.pointer(position, lanes), align=8)

    def read(self, first: int, lanes: int) -> list[Lanes]:
        return [
            Lanes(self.builder, self.builder.load(self.pointer(position, lanes), align=8))
            if isinstance(self.kinds[position], types.Array)
            else broadcast(self.builder, self.arguments[position], lanes)
            for position in range(first, len(self.arguments))
        ]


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
        return emit(_LoopBuilder(context, builder, signature.args, values))

    return function


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
