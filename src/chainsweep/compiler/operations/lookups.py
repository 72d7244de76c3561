"""Reading a table at places that depend on the parameters, and searching and sorting one.

A table gets a last entry of NaN, to which every place outside it is sent. The cotangents of all
lookups in one table are added in a single pass, so that no lookup's cost grows with the table.
"""

import functools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function

from chainsweep.compiler.derive.reverse import Cotangents, Scattered
from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.native import array_at, native
from chainsweep.compiler.emit.routines import ADDRESS, Index, counted, number, spread
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.cost import SCALAR
from chainsweep.compiler.graph.nodes import CURRENT, Node, call, immutable
from chainsweep.compiler.graph.operation import Gather, Routine
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations.structural import gather_code
from chainsweep.compiler.simd.lanes import FLOAT, LANE_INDEX, WORD, Lanes, broadcast, where

FEW_EDGES = 8  # up to this many are compared one by one, within the loop around the search


def _table_of(tensor: Tensor) -> Node:
    graph, entries = CURRENT.get(), np.append(tensor, math.nan)
    if not t.varies(entries):
        return graph.data(entries)
    return graph.node("table", t.sources_of(entries), len(entries), immutable(entries))


def _for_each(op: str, table: Node, x: Node) -> Node:
    """Call a routine that gives one number for each entry of x."""
    return x.graph.slice(x.graph.node(op, (table, x), max(x.size, 2)), 0, x.size)


def lookup(tensor: Tensor, places: Tensor) -> Tensor:
    """The entries at some places of a flattened tensor. Outside it they are NaN."""
    return t.elementwise(functools.partial(_for_each, "lookup", _table_of(tensor)), places)


def search(edges: Tensor, values: Tensor, side: str) -> Tensor:
    """`np.searchsorted`."""

    def compared(x: Node) -> Node:
        test = "less" if side == "right" else "less_equal"
        above = [call(test, x, t.number_at(edge)) for edge in edges]
        return len(edges) - t.pairwise(Node.__add__, [x.graph.zero, *above])

    if len(edges) <= FEW_EDGES:
        return t.elementwise(compared, values)
    return t.elementwise(functools.partial(_for_each, f"search_{side}", _table_of(edges)), values)


def order(vector: Tensor) -> Tensor:
    """`np.argsort`, which is stable and puts NaN last."""
    node = _table_of(vector)
    return t.tensor_of(node.graph.node("argsort", (node,), node.size))[:-1]


@native
def _argsort_code(out: Any, entries: Any, size: Any) -> None:
    """Shell's sort, which needs no room and is quickest on what is in order already."""
    out, entries, gap = array_at(out, size), array_at(entries, size), 1
    while 3 * gap < size:
        gap = 3 * gap + 1
    for k in range(size):
        out[k] = k
    while gap:
        for k in range(gap, size):
            at, index, x = k, out[k], entries[int(out[k])]
            while at >= gap:
                y = entries[int(out[at - gap])]
                is_tie = x == y or (x != x and y != y)
                if index > out[at - gap] if is_tie else (y < x or x != x):
                    break
                out[at], at = out[at - gap], at - gap
            out[at] = index
        gap //= 3


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    table, x = node.inputs
    return [*map(writer.address, (node, table, x)), f"i64 {table.size - 1}", f"i64 {x.size}"]


def _as_floats(whole: Index, lanes: int = LANES) -> Lanes:
    return broadcast(whole.builder, whole.builder.sitofp(whole.value, FLOAT), lanes)


def _rows(places: Lanes, end: Lanes) -> Lanes:
    """Places as integers. Those outside a table are sent to its end."""
    b, inside = places.builder, where((places >= 0.0) & (places < end), places, end)
    rows = b.fptosi(inside.value, ir.VectorType(LANE_INDEX, places.width))
    return Lanes(b, b.zext(rows, ir.VectorType(WORD, places.width)))


def _read(table: Index, rows: Lanes) -> Lanes:
    """LLVM uses the CPU's own gather where that is quick."""
    b, kind = rows.builder, ir.VectorType(FLOAT, LANES)
    addresses = broadcast(b, b.ptrtoint(table.value, WORD), LANES) + (rows << 3)
    every = ir.Constant(ir.VectorType(ir.IntType(1), LANES), [1] * LANES)
    pointers = b.inttoptr(addresses.value, ir.VectorType(ADDRESS, LANES))
    operands = [pointers, LANE_INDEX(8), every, ir.Constant(kind, None)]
    signature = ir.FunctionType(kind, [x.type for x in operands])
    name = f"llvm.masked.gather.v{LANES}f64.v{LANES}p0"
    return Lanes(b, b.call(get_or_insert_function(b.module, signature, name), operands))


def _lookup_code(b: Any, out: Any, table: Any, places: Any, size: Any, count: Any) -> None:
    end = _as_floats(size)
    with counted(b, 0, count, LANES) as (k,):
        out[k] = _read(table, _rows(places.load(k, LANES), end))


def _lookup_vjp(cotangents: Cotangents, node: Node) -> None:
    """The places that it hands on are traced, which only `_table_vjp` understands."""
    (table, places), bar = node.inputs, cotangents.as_tensor(node, guarded=False).tensor
    if table.op != "constant":
        traced: Any = t.tensor_of(places)
        part = Scattered(bar[: places.size], traced, node.graph.one, True)
        cotangents.scattered[table].append(part)


def _table_vjp(cotangents: Cotangents, node: Node) -> None:
    graph, parts = node.graph, cotangents.scattered.pop(node)
    bars, places = (np.concatenate(column) for column in list(zip(*parts, strict=True))[:2])
    inputs = _in_memory(bars), _in_memory(places)
    sums = t.tensor_of(graph.node("deposit", inputs, node.size, len(bars)))
    cotangents.distribute(node.value, sums, graph.one, masked=True)


def _in_memory(tensor: Tensor) -> Node:
    """A node that holds each of some entries, even if they are all the same."""
    node = t.vector_at(tensor)
    return node if node.size == len(tensor) else t.gather(tensor)


def _deposit_arguments(writer: EntryWriter, node: Node) -> list[Any]:
    sizes = f"i64 {node.size - 1}", f"i64 {node.value}"
    return [*map(writer.address, (node, *node.inputs)), *sizes]


def _deposit_code(b: Any, out: Any, terms: Any, places: Any, size: Any, count: Any) -> None:
    with counted(b, 0, size, 4) as (j,):
        out[j] = number(b, 0.0, 4)
    end = _as_floats(size, 2)  # two lanes keep it in SIMD registers
    with counted(b, 0, count) as (k,):
        row = Index(b, _rows(spread(places[k], 2), end).first())
        out[row] = out[row] + terms[k]


def _search_code(
    right: bool, b: Any, out: Any, edges: Any, values: Any, size: Any, count: Any
) -> None:
    """Bisection with no branch. Each step passes over all values, so that no read waits."""
    with counted(b, 0, count, LANES) as (k,):
        out[k] = number(b, 0.0, LANES)
    steps = Index(b, b.sub(WORD(64), b.ctlz(size.value, ir.IntType(1)(0))))
    end = _as_floats(size)
    with counted(b, 0, steps, 1, size + 1) as state:
        length = state[1]  # each answer is one of so many places, from that in `out` on
        half = Index(b, b.lshr(length.value, WORD(1)))
        state[1], stride = length - half, _as_floats(half)
        with counted(b, 0, count, LANES) as (k,):
            x, first = values.load(k, LANES), out.load(k, LANES)
            edge = _read(edges, _rows(first + (stride - 1.0), end))
            out[k] = where(x < edge if right else x <= edge, first, first + stride)


Gather("table", vjp=_table_vjp, code=gather_code, unbounded=True)  # as for `gather`
Routine(
    "lookup",
    vjp=_lookup_vjp,
    code=_lookup_code,
    arguments=_arguments,
    unbounded=True,
    cost=lambda node: 2 * SCALAR * node.size,
)
Routine("deposit", code=_deposit_code, arguments=_deposit_arguments, unbounded=True)
Routine(
    "argsort",
    code=_argsort_code,
    arguments=lambda writer, y: [*map(writer.address, (y, *y.inputs)), f"i64 {y.size - 1}"],
    cost=lambda node: 4 * SCALAR * node.size * node.size.bit_length(),
)
for _side in "left", "right":
    Routine(
        f"search_{_side}",
        code=functools.partial(_search_code, _side == "right"),
        arguments=_arguments,
        cost=lambda node: SCALAR * node.size * node.inputs[0].size.bit_length(),
    )
