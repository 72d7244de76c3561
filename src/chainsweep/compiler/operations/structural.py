"""The operations that hold, move or reduce entries."""

import math
from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.instructions import Instructions
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import counted, number
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, call
from chainsweep.compiler.graph.operation import Gather, InMemory, Reduction, Routine


def _is_not_finite(node: Node) -> bool:
    return not (np.isfinite(node.value).all() if node.size > 1 else math.isfinite(node.value))


InMemory("input")
InMemory("given", unbounded=True)  # see `any_data.py`
InMemory("constant", unbounded=_is_not_finite)  # its value is the number or the vector


def _slice_vjp(cotangents: Cotangents, node: Node) -> None:
    part = cotangents.as_tensor(node)
    cotangents.scattered[node.inputs[0]].append(part._replace(places=part.places + node.value))


InMemory("slice", vjp=_slice_vjp)  # its value is where it starts


def _gather_vjp(cotangents: Cotangents, node: Node) -> None:
    bar, _, guard, masked = cotangents.as_tensor(node)
    cotangents.distribute(node.value, bar, guard, masked)


def gather_code(block: Instructions, table: str) -> str:
    vector = "poison"
    for lane in range(block.lanes):
        row = block.put(f"getelementptr i32, ptr {table}, i64 {lane}")
        index = block.put(f"load i32, ptr {row}")
        address = block.put(f"getelementptr double, ptr %memory, i32 {index}")
        entry = block.put(f"load double, ptr {address}")
        vector = block.put(f"insertelement {block.float} {vector}, double {entry}, i32 {lane}")
    return vector


Gather(  # its value is the tensor of its entries
    "gather",
    vjp=_gather_vjp,
    code=gather_code,
    unbounded=lambda node: not t.finite_or_varying(node.value).all(),
)


def _scatter_vjp(cotangents: Cotangents, node: Node) -> None:
    (bar, _, guard, masked), (terms, groups) = cotangents.as_tensor(node), node.value
    cotangents.distribute(terms, bar[groups], guard, masked)


def _scatter_arguments(writer: EntryWriter, node: Node) -> list[Any]:
    terms, groups = node.value
    tables = writer.table_of(terms), writer.table(groups)
    return [writer.address(node), "ptr %memory", *tables, f"i64 {len(terms)}", f"i64 {node.size}"]


def _scatter_code(
    b: Any, out: Any, memory: Any, table: Any, groups: Any, terms: Any, size: Any
) -> None:
    with counted(b, 0, size, 4) as (j,):
        out[j] = number(b, 0.0, 4)
    with counted(b, 0, terms) as (k,):
        group = groups.index(k)
        out[group] = out[group] + memory[table.index(k)]


Routine(  # sums by group; its value is the tensor of the terms, and the group of each
    "scatter",
    vjp=_scatter_vjp,
    code=_scatter_code,
    arguments=_scatter_arguments,
    cost=lambda node: 4 * len(node.value[0]) + node.size,
    unbounded=lambda node: not t.finite_or_varying(node.value[0]).all(),
)


def _sum_vjp(cotangents: Cotangents, node: Node) -> None:
    term = cotangents.as_term(node)
    cotangents.terms[node.inputs[0]].append(term.guarded() if term.masked else term)


def _sum_code(block: Instructions, a: str, b: str, lanes: int) -> str:
    return block.put(f"fadd <{lanes} x double> {a}, {b}")


Reduction("sum", vjp=_sum_vjp, code=_sum_code, neutral=0.0)


def _max_vjp(cotangents: Cotangents, node: Node) -> None:
    """Entries that tie share the cotangent equally."""
    term, largest = cotangents.as_term(node), call("equal", node.inputs[0], node)
    term = term.times(1.0 / node.graph.reduce("sum", largest, largest.size))
    cotangents.terms[node.inputs[0]].append(term._replace(guard=term.guard & largest))


def _max_code(block: Instructions, a: str, b: str, lanes: int) -> str:
    kind, flag = f"<{lanes} x double>", f"<{lanes} x i1>"
    larger, nan = block.put(f"fcmp oge {kind} {a}, {b}"), block.put(f"fcmp uno {kind} {a}, {a}")
    keep = block.put(f"or {flag} {larger}, {nan}")
    return block.put(f"select {flag} {keep}, {kind} {a}, {kind} {b}")


Reduction("max", vjp=_max_vjp, code=_max_code, neutral=-math.inf)
