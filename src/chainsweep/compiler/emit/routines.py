"""The functions that a program calls: elementary functions, linear algebra and scatters.

Matrices come as an address with steps between rows and between columns. SIMD runs along rows, and
never across the terms of a sum, so each sum is added in order whatever the CPU. A row's last vector
may run over its end, onto entries that are written later or never read.
"""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.graph.nodes import FUNCTIONS
from chainsweep.compiler.simd import ieee
from chainsweep.compiler.simd.lanes import FLOAT, LANE_INDEX, WORD, Lanes, broadcast, where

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


def _spread(number: Lanes, lanes: int) -> Lanes:
    return broadcast(number.builder, number.first(), lanes)


def _number(b: ir.IRBuilder, value: float, lanes: int = 1) -> Lanes:
    return broadcast(b, FLOAT(value), lanes)


@contextmanager
def _loop(
    b: ir.IRBuilder, start: Any, stop: Any, step: int = 1, *carried: Any
) -> Iterator[list[Any]]:
    """Yields the counter and the carried values. Replace those in the list to pass them on.

    After the loop the list holds their last values.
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


def _combine_rows(
    b: ir.IRBuilder,
    out: Index,
    first: Index | None,
    weights: tuple[Index, Index],
    rows: tuple[Index, Index],
    count: Any,
    length: Index,
    scale: Lanes | None = None,
) -> None:
    """out = scale (first - Σ weights[k] rows[k]), or that sum itself if `first` is None.

    The weights and the rows each come with the step from one to the next.
    """
    done: Any = 0
    for lanes, spare in (32, 28), (16, 12), (8, 4), (4, 0):  # wide, to hide an addition's latency
        with _loop(b, done, length - spare, lanes) as columns:
            j = columns[0]
            start = _number(b, 0.0, lanes) if first is None else first.load(j, lanes)
            with _loop(b, 0, count, 1, start) as state:
                k, total = state
                weight = _spread(weights[0][k * weights[1]], lanes)
                term = weight * (rows[0] + k * rows[1]).load(j, lanes)
                state[1] = total + term if first is None else total - term
            out[j] = state[1] if scale is None else state[1] * _spread(scale, lanes)
        done = columns[0]


def _matmul(
    b: Any,
    out: Any,
    a: Any,
    a_row: Any,
    a_column: Any,
    x: Any,
    x_row: Any,
    _: Any,
    rows: Any,
    inner: Any,
    columns: Any,
) -> None:
    with _loop(b, 0, rows) as (i,):
        weights = a + i * a_row, a_column
        _combine_rows(b, out + i * columns, None, weights, (x, x_row), inner, columns)


def _forward_substitute(
    b: Any,
    out: Any,
    a: Any,
    a_row: Any,
    a_column: Any,
    x: Any,
    x_row: Any,
    _: Any,
    rows: Any,
    columns: Any,
) -> None:
    with _loop(b, 0, rows) as (i,):
        row = a + i * a_row
        scale = 1.0 / row[i * a_column]
        solved = out, columns
        _combine_rows(
            b, out + i * columns, x + i * x_row, (row, a_column), solved, i, columns, scale
        )


def _cholesky(b: Any, out: Any, a: Any, a_row: Any, _: Any, order: Any) -> None:
    """The upper factor, a row at a time."""
    with _loop(b, 0, order) as (i,):
        row, above = out + (i * order + i), (out + i, order)
        _combine_rows(b, row, a + (i * a_row + i), above, above, i, order - i)
        root = where(row[0] > 0.0, row[0], math.nan).intrinsic("sqrt")
        scale = _spread(1.0 / root, 4)
        with _loop(b, 0, order - i, 4) as (j,):
            row[j] = row.load(j, 4) * scale
        row[0] = root


def _cholesky_reverse(
    b: Any, out: Any, a: Any, a_row: Any, _: Any, x: Any, x_row: Any, __: Any, order: Any
) -> None:
    """From the upper factor `a` and its cotangent `x`, the matrix's own plus its transpose.

    It undoes the rows from the last to the first. Those of the result are 8 longer than the order.
    """
    width, one = order + 8, Index(b, WORD(1))
    with _loop(b, 0, order) as (later,):
        i = order - 1 - later
        row, factor, bar = out + (i * width + i), a + (i * a_row + i), x + (i * x_row + i)
        scale, below = 1.0 / factor[0], (row + (width + 1), width)
        _combine_rows(b, row + 1, bar + 1, (factor + 1, one), below, later, later, scale)
        with _loop(b, 1, later + 1, 1, bar[0]) as state:
            j, diagonal = state
            row[j * width] = row[j]
            state[1] = diagonal - row[j] * factor[j]
        row[0] = state[1] * scale


def _eliminate(
    b: Any, out: Any, a: Any, a_row: Any, _: Any, order: Any, columns: Any, width: Any
) -> None:
    """Turn [a, b] into [u, x], and put the determinant's sign and log size after it."""
    length = order + columns
    with _loop(b, 0, order) as (i,), _loop(b, 0, length, 4) as (j,):
        out[i * width + j] = a.load(i * a_row + j, 4)
    with _loop(b, 0, order, 1, _number(b, 1.0), _number(b, 0.0)) as determinant:
        k, sign, log_size = determinant
        row = out + k * width
        with _loop(b, k + 1, order, 1, k, abs(row[k])) as best:
            i, at, largest = best
            size = abs(out[i * width + k])
            larger = size > largest
            best[1] = Index(b, b.select(larger.first(), i.value, at.value))
            best[2] = where(larger, size, largest)
        other = out + best[1] * width
        with _loop(b, k, length, 4) as (j,):
            row[j], other[j] = other.load(j, 4), row.load(j, 4)
        swapped = b.select(b.icmp_signed("==", best[1].value, k.value), FLOAT(1.0), FLOAT(-1.0))
        determinant[1] = sign * broadcast(b, swapped, 1) * ieee.sign(row[k])
        determinant[2] = log_size + ieee.log(abs(row[k]))
        with _loop(b, k + 1, order) as (i,):
            below = out + i * width
            factor = _spread(where(abs(row[k]) <= 0.0, 0.0, below[k] / row[k]), 4)
            with _loop(b, k, length, 4) as (j,):
                below[j] = below.load(j, 4) - factor * row.load(j, 4)
    out[order * width], out[order * width + 1] = determinant[1:]
    with _loop(b, 0, order) as (solved,):
        i = order - 1 - solved
        row = out + i * width
        scale = where(abs(row[i]) > 0.0, 1.0 / row[i], math.nan)
        x, weights = row + order, (row + (i + 1), Index(b, WORD(1)))
        _combine_rows(b, x, x, weights, (x + width, width), solved, columns, scale)


def _cumsum(b: Any, out: Any, a: Any, a_row: Any, a_column: Any, rows: Any, columns: Any) -> None:
    with _loop(b, 0, rows) as (i,), _loop(b, 0, columns, 1, _number(b, 0.0)) as state:
        j, total = state
        out[i * columns + j] = state[1] = total + a[i * a_row + j * a_column]


def _scatter(b: Any, out: Any, memory: Any, table: Any, groups: Any, terms: Any, size: Any) -> None:
    with _loop(b, 0, size, 4) as (j,):
        out[j] = _number(b, 0.0, 4)
    with _loop(b, 0, terms) as (k,):
        group = groups.index(k)
        out[group] = out[group] + memory[table.index(k)]


def _pick(b: Any, out: Any, memory: Any, table: Any, size: Any) -> None:
    with _loop(b, 0, size) as (k,):
        out[k] = memory[table.index(k)]


ROUTINES: dict[str, Callable[..., None]] = {
    routine.__name__[1:]: routine
    for routine in (
        *(_matmul, _forward_substitute, _cholesky, _cholesky_reverse, _eliminate),
        *(_cumsum, _scatter, _pick),
    )
}
ADDRESSES = {"out", "a", "x", "memory", "table", "groups"}  # other parameters are integers


def _define_routine(module: ir.Module, name: str) -> ir.Function:
    parameters = list(inspect.signature(ROUTINES[name]).parameters)[1:]
    kinds = [ADDRESS if parameter in ADDRESSES else WORD for parameter in parameters]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), name)
    builder = ir.IRBuilder(function.append_basic_block())
    ROUTINES[name](builder, *(Index(builder, argument) for argument in function.args))
    builder.ret_void()
    return function


def _define_function(module: ir.Module, name: str, lanes: int) -> ir.Function:
    kind = FLOAT if lanes == 1 else ir.VectorType(FLOAT, lanes)
    kinds = [kind] * len(inspect.signature(FUNCTIONS[name]).parameters)
    function = ir.Function(module, ir.FunctionType(kind, kinds), f"{name}.{lanes}")
    builder = ir.IRBuilder(function.append_basic_block())
    if lanes == 1:  # two lanes keep it in SIMD registers, where choices need no branch
        builder.ret(FUNCTIONS[name](*(broadcast(builder, x, 2) for x in function.args)).first())
    else:
        builder.ret(FUNCTIONS[name](*(Lanes(builder, x) for x in function.args)).value)
    return function


@functools.cache
def _definition(name: str, lanes: int) -> tuple[str, ...]:
    """The text of a function, and the declarations that it needs."""
    module = ir.Module()
    function = _define_function(module, name, lanes) if lanes else _define_routine(module, name)
    function.linkage = "internal"
    short = sum(len(block.instructions) for block in function.blocks) < 250
    function.attributes.add("alwaysinline" if lanes == LANES and short else "noinline")
    function.attributes.add("nounwind")
    return tuple(map(str, module.functions))


def text(called: Iterable[tuple[str, int]]) -> str:
    """Define functions, each given by its name and its lanes, which are 0 for a routine."""
    return "\n".join(sorted({part for function in called for part in _definition(*function)}))
