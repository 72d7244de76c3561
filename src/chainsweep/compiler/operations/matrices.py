"""What the routines on matrices share: how one is defined, and how it finds its operands.

SIMD runs along rows, and never across the terms of a sum, so each sum is added in the same order on
any CPU. A row's last vector may run past its end, onto entries written later or never read.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import Index, counted, number, spread
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, MAX_ENTRIES, Node, immutable
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.simd.lanes import Lanes


class Placement(NamedTuple):
    """Entry (i, j) of a matrix is entry start + i row_step + j column_step of a node."""

    start: int
    row_step: int
    column_step: int


def matrix_routine(
    name: str,
    shape: Callable[..., tuple[int, ...]],
    vjp: Callable[..., Sequence[Tensor | None]] | None,
    code: Callable[..., None],
    unbounded: bool = False,
) -> Callable[..., Tensor]:
    """Define a routine, and return `record(operands, placed, *sizes)`, which adds a call to it.

    - `shape(*sizes)` is that of the result, y.
    - `vjp(finite, bar, y, *operands)` gives the cotangent of each operand from `bar`, that of y.
      What is multiplied by `bar` must first go through `finite`, in case `bar` is masked.
    - `code(builder, out, *matrices, *sizes)` writes its body. Each matrix is one that was `placed`,
      as an address, a step between rows and a step between columns.
    """

    def record(
        operands: Sequence[Tensor], placed: Sequence[tuple[Node, Placement]], *sizes: int
    ) -> Tensor:
        inputs, places = zip(*placed, strict=True)
        value, size = (tuple(map(immutable, operands)), places, sizes), math.prod(shape(*sizes))
        node = CURRENT.get().node(name, inputs, max(size, 2), value)  # size 1 would mean a number
        return shaped(node, t.tensor_of(node))

    def shaped(node: Node, flat: Tensor) -> Tensor:
        sides = shape(*node.value[2])
        return flat[: math.prod(sides)].reshape(sides)

    def pass_on(cotangents: Cotangents, node: Node) -> None:
        assert vjp is not None
        (bar, _, guard, masked), operands = cotangents.as_tensor(node), node.value[0]
        finite = cotangents.finite if masked else np.asarray
        bars = vjp(finite, shaped(node, bar), shaped(node, t.tensor_of(node)), *operands)
        for operand, result in zip(operands, bars, strict=True):
            if result is not None:
                cotangents.distribute(operand.reshape(-1), result.reshape(-1), guard, masked)

    Routine(name, vjp=vjp and pass_on, code=code, arguments=_arguments, unbounded=unbounded)
    return record


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    (_, places, sizes), passed = node.value, list[Any]([writer.address(node)])
    for source, (start, *steps) in zip(node.inputs, places, strict=True):
        passed.append((writer.address(source, start), *(f"i64 {step}" for step in steps)))
    return passed + [f"i64 {size}" for size in sizes]


def place(matrix: Tensor, by_rows: bool, lower: bool = False) -> tuple[Node, Placement]:
    """Find a matrix where it already lies, or else copy it.

    With `by_rows` each row must be contiguous. With `lower` only the lower triangle is read.
    """
    graph, (rows, columns) = CURRENT.get(), matrix.shape
    words = matrix.view(np.int64)
    if t.varying(matrix[0, :1])[0]:
        down = int(words[1, 0]) - int(words[0, 0]) if rows > 1 else 0
        across = int(words[-1, 1]) - int(words[-1, 0]) if columns > 1 else 1
        if max(abs(down), abs(across)) < MAX_ENTRIES and (across == 1 or not by_rows):
            wrong = words != words[0, 0] + np.add.outer(
                np.arange(rows) * down, np.arange(columns) * across
            )
            if not (np.tril(wrong) if lower else wrong).any():
                source, start = t.split(matrix[0, :1])
                return graph.nodes[source[0]], Placement(int(start[0]), down, across)
    flat = matrix.reshape(-1)
    if flat.size < 2 or (not t.varies(flat) and not flat.min() < flat.max()):
        flat = np.append(flat, [0.0, 1.0])  # or else it would become a single number
    return t.gather(flat) if t.varies(flat) else graph.data(flat), Placement(0, columns, 1)


def numbers_of(matrix: Tensor) -> list[list[Node]]:
    return [[t.number_at(entry) for entry in row] for row in matrix]


def tensor_from(numbers: Sequence[Sequence[Node]]) -> Tensor:
    return np.array([[t.entry_of(number) for number in row] for row in numbers])


def combine_rows(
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
        with counted(b, done, length - spare, lanes) as columns:
            j = columns[0]
            start = number(b, 0.0, lanes) if first is None else first.load(j, lanes)
            with counted(b, 0, count, 1, start) as state:
                k, total = state
                weight = spread(weights[0][k * weights[1]], lanes)
                term = weight * (rows[0] + k * rows[1]).load(j, lanes)
                state[1] = total + term if first is None else total - term
            out[j] = state[1] if scale is None else state[1] * spread(scale, lanes)
        done = columns[0]
