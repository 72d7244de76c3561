"""How a routine on matrices is defined and finds its operands; products and running sums."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import counted, number
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, MAX_ENTRIES, Node, immutable
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.linalg.products import product_code

MAX_FUSED_COLUMNS = 48  # a product with no more terms than this joins the loop around it

# A start and two steps: entry (i, j) of a matrix is entry start + i down + j across of a node.
Placement = tuple[int, int, int]


def matrix_routine(
    name: str,
    shape: Callable[..., tuple[int, ...]],
    vjp: Callable[..., Sequence[Tensor | None]] | None,
    code: Callable[..., None],
    unbounded: bool = False,
    cost: Callable[..., int] | None = None,
) -> Callable[..., Tensor]:
    """Define a routine, and return `record(operands, placed, *sizes)`, which adds a call to it.

    - `shape(*sizes)` is that of the result, y.
    - `vjp(finite, bar, y, *operands)` gives the cotangent of each operand from `bar`, that of y.
      What is multiplied by `bar` must first go through `finite`, in case `bar` is masked.
    - `code(builder, out, *matrices, *sizes)` writes its body. Each matrix is one that was `placed`,
      as an address, a step between rows and a step between columns.
    - `cost(*sizes)` is as in `graph/cost.py`.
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

    Routine(
        name,
        vjp=vjp and pass_on,
        code=code,
        arguments=_arguments,
        unbounded=unbounded,
        cost=cost and (lambda node: cost(*node.value[2])),
    )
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
                return graph.nodes[source[0]], (int(start[0]), down, across)
    flat = matrix.reshape(-1)
    if flat.size < 2 or (not t.varies(flat) and not flat.min() < flat.max()):
        flat = np.append(flat, [0.0, 1.0])  # or else it would become a single number
    return t.gather(flat) if t.varies(flat) else graph.data(flat), (0, columns, 1)


def numbers_of(matrix: Tensor) -> list[list[Node]]:
    return [[t.number_at(entry) for entry in row] for row in matrix]


def tensor_from(numbers: Sequence[Sequence[Node]]) -> Tensor:
    return np.array([[t.entry_of(number) for number in row] for row in numbers])


def _dot(*factors: Node) -> Node:
    """The first half of the factors times the second, summed. A constant zero adds no term."""
    half, zero = len(factors) // 2, factors[0].graph.zero
    pairs = zip(factors[:half], factors[half:], strict=True)
    terms = [a * b for a, b in pairs if a is not zero and b is not zero]
    return t.pairwise(Node.__add__, terms or [zero])


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product of two matrices. A small one is unrolled, or joins the loop around it."""
    (rows, inner), columns = a.shape, b.shape[1]
    if not a.size or not b.size:
        return np.zeros((rows, columns))
    if rows * columns == 1 or (rows * columns <= t.SHORT and inner > MAX_FUSED_COLUMNS):
        sums = [t.reduce("sum", t.multiply(row, column), [0]) for row in a for column in b.T]
        return np.reshape(sums, (rows, columns))
    if max(rows, inner, columns) <= t.SHORT and rows * inner * columns <= 256:
        left, right = numbers_of(a), numbers_of(b.T)
        return tensor_from([[_dot(*row, *column) for column in right] for row in left])
    if columns > rows and rows <= t.SHORT:
        return matmul(b.T, a.T).T
    tall = columns <= t.SHORT and inner * columns <= MAX_FUSED_COLUMNS
    if inner == 1 and min(rows, columns) <= t.SHORT:
        return t.multiply(a, b)
    if tall and rows > t.SHORT and (not t.varies(a) or rows >= 4 * inner):
        vectors = [t.vector_at(column) for column in a.T]
        return np.stack([t.tensor_of(_dot(*vectors, *x), rows) for x in numbers_of(b.T)], axis=1)
    # The routine's SIMD runs along the rows of its second operand, so those should be long.
    narrow = columns == 1 or columns <= min(t.MAX_STRIPS, rows // 4)
    return _product(b.T, a.T).T if narrow else _product(a, b)


def _product(a: Tensor, b: Tensor) -> Tensor:
    a, b = immutable(a), immutable(b)  # so that a large constant is copied only once
    return _matmul((a, b), (place(a, by_rows=False), place(b, by_rows=True)), *a.shape, b.shape[1])


def _matmul_vjp(finite: Any, bar: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    a, b = finite(a), finite(b)
    return [matmul(bar, b.T) if t.varies(a) else None, matmul(a.T, bar) if t.varies(b) else None]


_matmul = matrix_routine(
    "matmul",
    lambda rows, _, width: (rows, width),
    _matmul_vjp,
    product_code,
    cost=lambda rows, inner, width: rows * inner * max(width, 8),
)


def stacked(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """Apply a function of matrices to each of a stack of them."""
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in operands))
    full = [np.broadcast_to(x, stack + x.shape[-2:]) for x in operands]
    results = np.array([function(*(x[index] for x in full)) for index in np.ndindex(stack)])
    return results.reshape(stack + results.shape[1:])


def products(a: Tensor, b: Tensor) -> Tensor:
    """The products of two stacks of matrices. Many small ones are made side by side."""
    if b.ndim == 2:
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return matmul(rows, b).reshape(*a.shape[:-1], b.shape[-1])
    is_large = math.prod(a.shape[-2:]) * b.shape[-1] > t.SHORT**3
    if is_large or max(a[..., 0, 0].size, b[..., 0, 0].size) <= t.SHORT:
        return stacked(matmul, a, b)
    terms = t.multiply(a[..., None], b[..., None, :, :])
    return t.reduce("sum", terms, [terms.ndim - 2])


def cumsum(a: Tensor) -> Tensor:
    """The running sums along each row of a matrix."""
    return _cumsum([a], [place(a, by_rows=False)], *a.shape)


def _cumsum_vjp(finite: Any, bar: Tensor, y: Tensor, a: Tensor) -> list[Tensor]:
    return [cumsum(bar[:, ::-1])[:, ::-1]]


def _cumsum_code(b: Any, out: Any, matrix: Any, rows: Any, columns: Any) -> None:
    a, a_row, a_column = matrix
    with counted(b, 0, rows) as (i,), counted(b, 0, columns, 1, number(b, 0.0)) as state:
        j, total = state
        out[i * columns + j] = state[1] = total + a[i * a_row + j * a_column]


_cumsum = matrix_routine("cumsum", lambda *shape: shape, _cumsum_vjp, _cumsum_code)
