"""Matrix products and running sums. Small products are unrolled, or join the loop around them."""

from typing import Any

import numpy as np

from chainsweep.compiler.emit.routines import counted, number
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, immutable
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import matrices as m

MAX_FUSED_COLUMNS = 48  # a product with no more terms than this joins the loop around it


def _dot(*factors: Node) -> Node:
    """The first half of the factors times the second, summed. A constant zero adds no term."""
    half, zero = len(factors) // 2, factors[0].graph.zero
    pairs = zip(factors[:half], factors[half:], strict=True)
    terms = [a * b for a, b in pairs if a is not zero and b is not zero]
    return t.pairwise(Node.__add__, terms or [zero])


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product of two matrices."""
    (rows, inner), columns = a.shape, b.shape[1]
    if not a.size or not b.size:
        return np.zeros((rows, columns))
    if rows * columns == 1 or (rows * columns <= t.SHORT and inner > MAX_FUSED_COLUMNS):
        sums = [t.reduce("sum", t.multiply(row, column), [0]) for row in a for column in b.T]
        return np.reshape(sums, (rows, columns))
    if max(rows, inner, columns) <= t.SHORT and rows * inner * columns <= 256:
        left, right = m.numbers_of(a), m.numbers_of(b.T)
        return m.tensor_from([[_dot(*row, *column) for column in right] for row in left])
    if columns > rows and rows <= t.SHORT:
        return matmul(b.T, a.T).T
    tall = columns <= t.SHORT and inner * columns <= MAX_FUSED_COLUMNS
    if inner == 1 and min(rows, columns) <= t.SHORT:
        return t.multiply(a, b)
    if tall and rows > t.SHORT and (not t.varies(a) or rows >= 4 * inner):
        vectors = [t.vector_at(column) for column in a.T]
        return np.stack([t.tensor_of(_dot(*vectors, *x), rows) for x in m.numbers_of(b.T)], axis=1)
    # The routine's SIMD runs along the rows of its second operand, so those should be long.
    narrow = columns == 1 or columns <= min(t.MAX_STRIPS, rows // 4)
    return _product(b.T, a.T).T if narrow else _product(a, b)


def _product(a: Tensor, b: Tensor) -> Tensor:
    a, b = immutable(a), immutable(b)  # so that a large constant is copied only once
    return _matmul(
        (a, b), (m.place(a, by_rows=False), m.place(b, by_rows=True)), *a.shape, b.shape[1]
    )


def _matmul_vjp(finite: Any, bar: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    a, b = finite(a), finite(b)
    return [matmul(bar, b.T) if t.varies(a) else None, matmul(a.T, bar) if t.varies(b) else None]


def _matmul_code(
    b: Any, out: Any, left: Any, right: Any, rows: Any, inner: Any, width: Any
) -> None:
    (a, a_row, a_column), (x, x_row, _) = left, right
    with counted(b, 0, rows) as (i,):
        weights = a + i * a_row, a_column
        m.combine_rows(b, out + i * width, None, weights, (x, x_row), inner, width)


_matmul = m.matrix_routine(
    "matmul", lambda rows, _, width: (rows, width), _matmul_vjp, _matmul_code
)


def cumsum(a: Tensor) -> Tensor:
    """The running sums along each row of a matrix."""
    return _cumsum([a], [m.place(a, by_rows=False)], *a.shape)


def _cumsum_vjp(finite: Any, bar: Tensor, y: Tensor, a: Tensor) -> list[Tensor]:
    return [cumsum(bar[:, ::-1])[:, ::-1]]


def _cumsum_code(b: Any, out: Any, matrix: Any, rows: Any, columns: Any) -> None:
    a, a_row, a_column = matrix
    with counted(b, 0, rows) as (i,), counted(b, 0, columns, 1, number(b, 0.0)) as state:
        j, total = state
        out[i * columns + j] = state[1] = total + a[i * a_row + j * a_column]


_cumsum = m.matrix_routine("cumsum", lambda *shape: shape, _cumsum_vjp, _cumsum_code)
