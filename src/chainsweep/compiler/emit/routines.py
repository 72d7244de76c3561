"""Define the functions that a program calls, and write a routine's loops as if in Python."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.simd.lanes import FLOAT, LANE_INDEX, WORD, Lanes, broadcast

ADDRESS = FLOAT.as_pointer()


class Index:
    """An integer or an address, with Python's arithmetic. An address is indexed as an array is."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def __add__(self, other: Any) -> "Index":
        if self.value.type == WORD:
            return Index(self.builder, self.builder.add(self.value, _raw(other)))
        return Index(self.builder, self.builder.gep(self.value, [_raw(other)]))

    def __sub__(self, other: Any) -> "Index":
        return Index(self.builder, self.builder.sub(self.value, _raw(other)))

    def __mul__(self, other: Any) -> "Index":
        return Index(self.builder, self.builder.mul(self.value, _raw(other)))

    def _vector(self, at: Any, lanes: int) -> ir.Value:
        return self.builder.bitcast((self + at).value, ir.VectorType(FLOAT, lanes).as_pointer())

    def load(self, at: Any, lanes: int) -> Lanes:
        return Lanes(self.builder, self.builder.load(self._vector(at, lanes), align=8))

    def __getitem__(self, at: Any) -> Lanes:
        return self.load(at, 1)

    def __setitem__(self, at: Any, value: Lanes) -> None:
        self.builder.store(value.value, self._vector(at, value.width), align=8)

    def index(self, at: Any) -> "Index":
        """An entry of a table of 32-bit integers."""
        table = self.builder.bitcast(self.value, LANE_INDEX.as_pointer())
        entry = self.builder.load(self.builder.gep(table, [_raw(at)]))
        return Index(self.builder, self.builder.zext(entry, WORD))


def _raw(value: Any) -> ir.Value:
    return WORD(value) if isinstance(value, int) else value.value


def spread(single: Lanes, lanes: int) -> Lanes:
    return broadcast(single.builder, single.first(), lanes)


def number(b: ir.IRBuilder, value: float, lanes: int = 1) -> Lanes:
    return broadcast(b, FLOAT(value), lanes)


@contextmanager
def counted(
    b: ir.IRBuilder, start: Any, stop: Any, step: int = 1, *carried: Any
) -> Iterator[list[Any]]:
    """A `for` loop. It yields a list of the counter and the values that it carries along.

    The body replaces those values in the list, which afterwards holds their last values.
    """
    before, (head, body, after) = b.block, (b.append_basic_block() for _ in range(3))
    b.branch(head)
    b.position_at_end(head)
    firsts = [Index(b, _raw(start)), *carried]
    phis = [b.phi(first.value.type) for first in firsts]
    current = [type(first)(b, phi) for first, phi in zip(firsts, phis, strict=True)]
    b.cbranch(b.icmp_signed("<", phis[0], _raw(stop)), body, after)
    b.position_at_end(body)
    state = list(current)
    yield state
    for phi, first, last in zip(phis, firsts, [current[0] + step, *state[1:]], strict=True):
        phi.add_incoming(first.value, before)
        phi.add_incoming(last.value, b.block)
    b.branch(head)
    b.position_at_end(after)
    state[:] = current


@functools.cache
def routine_text(name: str, code: Callable[..., None], kinds: tuple[Any, ...]) -> tuple[str, ...]:
    """A routine's definition, and the declarations that it needs.

    The kind of each parameter is `ptr` or `i64`, or is a tuple of those that `code` takes as one.
    """
    flat = [ADDRESS if kind == "ptr" else WORD for kind in flattened(kinds)]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), flat), name)
    builder = ir.IRBuilder(function.append_basic_block())
    given = (Index(builder, argument) for argument in function.args)
    code(builder, *(next(given) if type(x) is str else [next(given) for _ in x] for x in kinds))
    builder.ret_void()
    return _text(function, inlined=False)


def flattened(arguments: Sequence[Any]) -> list[Any]:
    return [x for each in arguments for x in (each if isinstance(each, tuple | list) else [each])]


@functools.cache
def function_text(name: str, expression: Callable[..., Lanes], lanes: int) -> tuple[str, ...]:
    """The same for an elementary function of the SIMD library, on so many lanes."""
    kind = FLOAT if lanes == 1 else ir.VectorType(FLOAT, lanes)
    kinds = [kind] * len(inspect.signature(expression).parameters)
    function = ir.Function(ir.Module(), ir.FunctionType(kind, kinds), f"{name}.{lanes}")
    builder = ir.IRBuilder(function.append_basic_block())
    if lanes == 1:  # two lanes keep it in SIMD registers, where choices need no branch
        builder.ret(expression(*(broadcast(builder, x, 2) for x in function.args)).first())
    else:
        builder.ret(expression(*(Lanes(builder, x) for x in function.args)).value)
    return _text(function, inlined=lanes == LANES and len(builder.block.instructions) < 250)


def _text(function: ir.Function, inlined: bool) -> tuple[str, ...]:
    function.linkage = "internal"
    function.attributes.add("alwaysinline" if inlined else "noinline")
    function.attributes.add("nounwind")
    return tuple(map(str, function.module.functions))
