"""Functions that are found by iteration, entry by entry, and give their slopes with their value.

Each is a routine that takes several observations at a time, and has no derivative of its own.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import counted, spread
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.simd.bessel import log_kve
from chainsweep.compiler.simd.fractions import beta_fraction, gamma_fraction
from chainsweep.compiler.simd.lanes import WORD, Lanes, broadcast, where

WIDTH = 16


def _padded(size: int) -> int:
    return size + -size % WIDTH


def _size(node: Node) -> int:
    return max(x.size for x in node.inputs)


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    sizes = f"i64 {_size(node)}", f"i64 {_padded(_size(node))}"
    operands = [(writer.address(x), f"i64 {int(x.size > 1)}") for x in node.inputs]
    return [writer.address(node), *sizes, *operands]


def _code(
    function: Callable[..., list[Any]], b: Any, out: Any, size: Any, stride: Any, *operands: Any
) -> None:
    """Spare lanes are given NaN, with which an iteration ends at once."""
    lanes = Lanes(b, ir.Constant(ir.VectorType(WORD, WIDTH), list(range(WIDTH))))
    with counted(b, 0, size, WIDTH) as (k,):
        inside, given = lanes < broadcast(b, (size - k).value, WIDTH), []
        for x, step in operands:
            is_vector = broadcast(b, step.value, WIDTH) > 0
            entries = where(is_vector, x.load(k * step, WIDTH), spread(x[0], WIDTH))
            given.append(where(inside, entries, math.nan))
        for at, result in enumerate(function(*given)):
            out[stride * at + k] = result


def _iterated(
    name: str, function: Callable[..., list[Any]], results: int, cost: int
) -> Callable[..., list[Node]]:
    """Define a routine, and return a function from its operands' nodes to those of its results."""

    def record(*operands: Node) -> list[Node]:
        graph, size = operands[0].graph, max(x.size for x in operands)
        if all(x.op == "constant" for x in operands):
            found = function(*np.broadcast_arrays(*(np.atleast_1d(x.value) for x in operands)))
            return list(map(graph.data, found))
        node = graph.node(name, operands, results * _padded(size))
        return [graph.slice(node, at * _padded(size), size) for at in range(results)]

    Routine(
        name,
        code=functools.partial(_code, function),
        arguments=_arguments,
        unbounded=True,
        cost=lambda node: cost * _padded(_size(node)),
    )
    return record


def _fractions(function: Any, cost: int, *choices: str) -> dict[str, Callable[..., list[Node]]]:
    """A routine for each choice of the shapes by which slopes are wanted."""
    return {
        by: _iterated(
            f"{function.__name__}_{by}", functools.partial(function, by), 1 + len(by), cost
        )
        for by in choices
    }


GAMMA_FRACTION = _fractions(gamma_fraction, 300, "", "a")
BETA_FRACTION = _fractions(beta_fraction, 400, "", "a", "b", "ab")
LOG_KVE = _iterated("log_kve", log_kve, 3, 300)
