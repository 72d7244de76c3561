"""Linear algebra on cells. Small cases are unrolled; the rest call a routine of `routines.py`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.graph import cells as c
from chainsweep.compiler.graph.cells import Cells
from chainsweep.compiler.graph.nodes import (
    CURRENT,
    MAX_ENTRIES,
    Node,
    call,
    immutable,
    where,
    with_slopes,
)

MAX_FUSED_COLUMNS = 48  # a product with no more terms than this joins the loop around it


class Placed(NamedTuple):
    """Entry (i, j) of a matrix is entry start + i row_step + j column_step of a node."""

    start: int
    row_step: int
    column_step: int


class Call(NamedTuple):
    """The `value` of a node that calls a routine. Each input of the node holds one operand."""

    operands: tuple[Cells, ...]
    places: tuple[Placed, ...]
    sizes: tuple[int, ...]


def _place(matrix: Cells, by_rows: bool, lower: bool = False) -> tuple[Node, Placed]:
    """Find a matrix where it already lies, or else copy it.

    Parameters
    ----------
    matrix
        Its cells.
    by_rows
        Whether each row must be contiguous.
    lower
        Whether only the lower triangle is read.
    """
    graph, (rows, columns) = CURRENT.get(), matrix.shape
    words = matrix.view(np.int64)
    if c.varying(matrix[0, :1])[0]:
        down = int(words[1, 0]) - int(words[0, 0]) if rows > 1 else 0
        across = int(words[-1, 1]) - int(words[-1, 0]) if columns > 1 else 1
        if max(abs(down), abs(across)) < MAX_ENTRIES and (across == 1 or not by_rows):
            wrong = words != words[0, 0] + np.add.outer(
                np.arange(rows) * down, np.arange(columns) * across
            )
            if not (np.tril(wrong) if lower else wrong).any():
                source, start = c.split(matrix[0, :1])
                return graph.nodes[source[0]], Placed(int(start[0]), down, across)
    flat = np.append(matrix, [0.0, 1.0][: 2 * (matrix.size < 2 or not c.varies(matrix))])
    return c.gather(flat) if c.varies(flat) else graph.data(flat), Placed(0, columns, 1)


def _call(
    routine: str,
    operands: Sequence[Cells],
    placed: Sequence[tuple[Node, Placed]],
    sizes: tuple[int, ...],
    entries: int,
) -> Cells:
    inputs, places = zip(*placed, strict=True)
    value = Call(tuple(map(immutable, operands)), places, sizes)
    node = CURRENT.get().node(routine, inputs, max(entries, 2), value)
    return c.cells_of(node)[:entries]


def _dot(*factors: Node) -> Node:
    """The first half of the factors times the second, summed. A constant zero adds no term."""
    half, zero = len(factors) // 2, factors[0].graph.zero
    pairs = zip(factors[:half], factors[half:], strict=True)
    terms = [a * b for a, b in pairs if a is not zero and b is not zero]
    return c.pairwise(Node.__add__, terms or [zero])


def matmul(a: Cells, b: Cells) -> Cells:
    """The product of two matrices."""
    (rows, inner), columns = a.shape, b.shape[1]
    if not a.size or not b.size:
        return np.zeros((rows, columns))
    if rows * columns == 1 or (rows * columns <= c.SHORT and inner > MAX_FUSED_COLUMNS):
        sums = [c.reduce("sum", c.multiply(row, column), [0]) for row in a for column in b.T]
        return np.reshape(sums, (rows, columns))
    if max(rows, inner, columns) <= c.SHORT and rows * inner * columns <= 256:
        left, right = _numbers(a), _numbers(b.T)
        return _cells([[_dot(*row, *column) for column in right] for row in left])
    if columns > rows and rows <= c.SHORT:
        return matmul(b.T, a.T).T
    tall = columns <= c.SHORT and inner * columns <= MAX_FUSED_COLUMNS
    if inner == 1 and min(rows, columns) <= c.SHORT:
        return c.multiply(a, b)
    if tall and rows > c.SHORT and (not c.varies(a) or rows >= 4 * inner):
        vectors = [c.vector_at(column) for column in a.T]
        return np.stack([c.cells_of(_dot(*vectors, *x), rows) for x in _numbers(b.T)], axis=1)
    # The routine's SIMD runs along the rows of its second operand, so those should be long.
    narrow = columns == 1 or columns <= min(c.MAX_STRIPS, rows // 4)
    return _product(b.T, a.T).T if narrow else _product(a, b)


def _product(a: Cells, b: Cells) -> Cells:
    (rows, inner), columns = a.shape, b.shape[1]
    placed = _place(a, by_rows=False), _place(b, by_rows=True)
    return _call("matmul", (a, b), placed, (rows, inner, columns), rows * columns).reshape(rows, -1)


def _numbers(matrix: Cells) -> list[list[Node]]:
    return [[c.number_at(cell) for cell in row] for row in matrix]


def _cells(numbers: Sequence[Sequence[Node]]) -> Cells:
    return np.array([[c.cell_of(number) for number in row] for row in numbers])


def _less_products(first: Node, left: Sequence[Node], right: Sequence[Node]) -> Node:
    for a, b in zip(left, right, strict=True):
        if a is not a.graph.zero and b is not b.graph.zero:
            first = first - a * b
    return first


def cholesky(a: Cells) -> Cells:
    """The lower factor, from the lower triangle; NaN from the first pivot that is not positive."""
    order = len(a)
    if order > c.SHORT:
        # The routine reads rows of the upper triangle, so the transpose is copied.
        upper = np.triu(a.T)
        factor = _call("cholesky", [upper.T], [_place(upper, by_rows=True)], (order,), order**2)
        return np.tril(factor.reshape(order, order).T)
    low = _numbers(np.tril(a))
    for j in range(order):
        pivot = _less_products(low[j][j], low[j][:j], low[j][:j])
        root = call("sqrt", where(pivot > 0.0, pivot, math.nan))
        low[j][j] = with_slopes(root, (pivot, 0.5 * (1.0 / root)))
        for i in range(j + 1, order):
            low[i][j] = _less_products(low[i][j], low[i][:j], low[j][:j]) * (1.0 / low[j][j])
    return _cells(low)


def cholesky_cotangent(upper: Cells, bar: Cells) -> Cells:
    """That of the lower triangle of a matrix, from its upper factor and the factor's cotangent."""
    order = len(upper)
    placed = _place(upper, by_rows=True), _place(bar, by_rows=True)
    both = _call("cholesky_reverse", (), placed, (order,), order * (order + 8))
    result = np.tril(both.reshape(order, -1)[:, :order])
    np.fill_diagonal(result, c.multiply(np.diag(result), np.array(0.5)))
    return result


def solve_triangular(a: Cells, b: Cells, lower: bool = True) -> Cells:
    """Solve a x = b for a matrix x, reading one triangle of `a`."""
    if not lower:
        return solve_triangular(a[::-1, ::-1], b[::-1])[::-1]
    order, columns = b.shape
    a = np.tril(a)
    diagonal = not np.tril(a, -1).view(np.int64).any()
    if diagonal or not b.size:
        return c.elementwise(Node.__truediv__, b, np.diag(a)[:, None])
    if order > c.SHORT:
        placed = _place(a, by_rows=False, lower=True), _place(b, by_rows=True)
        return _call("forward_substitute", (a, b), placed, b.shape, b.size).reshape(b.shape)
    low = _numbers(a)

    def substitute(right: Sequence[Node]) -> list[Node]:
        x: list[Node] = []
        for i, entry in enumerate(right):
            x.append(_less_products(entry, low[i][:i], x) * (1.0 / low[i][i]))
        return x

    if columns <= c.SHORT:
        return _cells([substitute(column) for column in _numbers(b.T)]).T
    return np.stack([c.cells_of(x, columns) for x in substitute([c.vector_at(row) for row in b])])


def is_lower(a: Cells) -> bool:
    return not np.triu(a, 1).view(np.int64).any()


def eliminate(a: Cells, b: Cells) -> tuple[Cells, Cells, Cells]:
    """Solve a x = b by elimination with row pivoting; NaN if `a` is singular.

    Returns x, and the sign and the log size of the determinant.
    """
    order, columns = b.shape
    # The routine works on rows of [a, b], each with room for a last SIMD vector to run over.
    width = order + columns + 8
    placed = [_place(np.hstack([a, b]), by_rows=True)]
    result = _call("eliminate", (a, b), placed, (order, columns, width), order * width + 2)
    return result[:-2].reshape(order, width)[:, order:-8], result[-2, ...], result[-1, ...]


def solve(a: Cells, b: Cells) -> Cells:
    """Solve a x = b for a matrix x."""
    if is_lower(a) or is_lower(a.T):
        return solve_triangular(a, b, lower=is_lower(a))
    if c.varies(a):
        return eliminate(a, b)[0]
    from scipy.linalg import lu  # slow to import

    rows, low, up = lu(a, p_indices=True)
    return solve_triangular(up, solve_triangular(low, b[np.argsort(rows)]), lower=False)


def cumsum(a: Cells) -> Cells:
    """The running sums along each row of a matrix."""
    return _call("cumsum", [a], [_place(a, by_rows=False)], a.shape, a.size).reshape(a.shape)
