"""Factorisations and linear systems. Small ones are unrolled, but for elimination."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsweep.compiler.emit.routines import Index, counted, number, spread
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, call, where, with_slopes
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.linalg.products import combine_rows
from chainsweep.compiler.operations import matrices as m
from chainsweep.compiler.simd import ieee, lanes


def _less_products(first: Node, left: Sequence[Node], right: Sequence[Node]) -> Node:
    for a, b in zip(left, right, strict=True):
        if a is not a.graph.zero and b is not b.graph.zero:
            first = first - a * b
    return first


def cholesky(a: Tensor) -> Tensor:
    """The lower factor, from the lower triangle; NaN from the first pivot that is not positive."""
    order = len(a)
    if order > t.SHORT:
        # The routine reads rows of the upper triangle, so the transpose is copied.
        upper = np.triu(a.T)
        return np.tril(_cholesky([upper.T], [m.place(upper, by_rows=True)], order).T)
    low = m.numbers_of(np.tril(a))
    for j in range(order):
        pivot = _less_products(low[j][j], low[j][:j], low[j][:j])
        root = call("sqrt", where(pivot > 0.0, pivot, math.nan))
        low[j][j] = with_slopes(root, (pivot, 0.5 * (1.0 / root)))
        for i in range(j + 1, order):
            low[i][j] = _less_products(low[i][j], low[i][:j], low[j][:j]) * (1.0 / low[j][j])
    return m.tensor_from(low)


def _cholesky_vjp(finite: Any, bar: Tensor, upper: Tensor, a: Tensor) -> list[Tensor]:
    placed = m.place(upper, by_rows=True), m.place(bar, by_rows=True)
    result = np.tril(_cholesky_reverse((), placed, len(a))[:, : len(a)])
    np.fill_diagonal(result, t.multiply(np.diag(result), np.array(0.5)))
    return [result]


def _cholesky_code(b: Any, out: Any, matrix: Any, order: Any) -> None:
    """The upper factor, a row at a time."""
    a, a_row, _ = matrix
    with counted(b, 0, order) as (i,):
        row, above = out + (i * order + i), (out + i, order)
        combine_rows(b, row, a + (i * a_row + i), above, above, i, order - i)
        root = lanes.where(row[0] > 0.0, row[0], math.nan).intrinsic("sqrt")
        scale = spread(1.0 / root, 4)
        with counted(b, 0, order - i, 4) as (j,):
            row[j] = row.load(j, 4) * scale
        row[0] = root


def _cholesky_reverse_code(b: Any, out: Any, upper: Any, cotangent: Any, order: Any) -> None:
    """From the upper factor and its cotangent, the matrix's cotangent plus its transpose.

    It undoes the rows from the last to the first. The result's rows have 8 spare entries.
    """
    (a, a_row, _), (x, x_row, _) = upper, cotangent
    width, one = order + 8, Index(b, lanes.WORD(1))
    with counted(b, 0, order) as (later,):
        i = order - 1 - later
        row, factor, bar = out + (i * width + i), a + (i * a_row + i), x + (i * x_row + i)
        scale, below = 1.0 / factor[0], (row + (width + 1), width)
        combine_rows(b, row + 1, bar + 1, (factor + 1, one), below, later, later, scale)
        with counted(b, 1, later + 1, 1, bar[0]) as state:
            j, diagonal = state
            row[j * width] = row[j]
            state[1] = diagonal - row[j] * factor[j]
        row[0] = state[1] * scale


_cholesky = m.matrix_routine(
    "cholesky",
    lambda n: (n, n),
    _cholesky_vjp,
    _cholesky_code,
    unbounded=True,
    cost=lambda n: n**3 // 3 + 8 * n * n,
)
_cholesky_reverse = m.matrix_routine(
    "cholesky_reverse", lambda n: (n, n + 8), None, _cholesky_reverse_code
)


def solve_triangular(a: Tensor, b: Tensor, lower: bool = True) -> Tensor:
    """Solve a x = b for a matrix x, reading one triangle of `a`."""
    if not lower:
        return solve_triangular(a[::-1, ::-1], b[::-1])[::-1]
    order, columns = b.shape
    a = np.tril(a)
    diagonal = not np.tril(a, -1).view(np.int64).any()
    if diagonal or not b.size:
        return t.elementwise(Node.__truediv__, b, np.diag(a)[:, None])
    if order > t.SHORT:
        placed = m.place(a, by_rows=False, lower=True), m.place(b, by_rows=True)
        return _forward_substitute((a, b), placed, *b.shape)
    low = m.numbers_of(a)

    def substitute(right: Sequence[Node]) -> list[Node]:
        x: list[Node] = []
        for i, entry in enumerate(right):
            x.append(_less_products(entry, low[i][:i], x) * (1.0 / low[i][i]))
        return x

    if columns <= t.SHORT:
        return m.tensor_from([substitute(column) for column in m.numbers_of(b.T)]).T
    return np.stack([t.tensor_of(x, columns) for x in substitute([t.vector_at(row) for row in b])])


def _matrix_cotangent(bar_b: Tensor, x: Tensor, a: Tensor) -> Tensor | None:
    """The cotangent of `a` in a x = b, from that of b."""
    return m.matmul(bar_b, t.negative(x).T) if t.varies(a) else None


def _forward_vjp(finite: Any, bar: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    x, bar_b = finite(y), solve_triangular(a.T, bar, lower=False)
    return [_matrix_cotangent(bar_b, x, a), bar_b]


def _forward_code(b: Any, out: Any, lower: Any, right: Any, rows: Any, width: Any) -> None:
    (a, a_row, a_column), (x, x_row, _) = lower, right
    with counted(b, 0, rows) as (i,):
        row = a + i * a_row
        scale = 1.0 / row[i * a_column]
        combine_rows(
            b, out + i * width, x + i * x_row, (row, a_column), (out, width), i, width, scale
        )


_forward_substitute = m.matrix_routine(
    "forward_substitute",
    lambda *shape: shape,
    _forward_vjp,
    _forward_code,
    unbounded=True,
    cost=lambda n, width: n * n * max(width, 16) // 2,
)


def eliminate(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Solve a x = b by elimination with row pivoting; NaN if `a` is singular.

    Returns x, and the sign and the log size of the determinant.
    """
    order, columns = b.shape
    # The routine works on rows of [a, b], each with room for a last SIMD vector to run over.
    width = order + columns + 8
    placed = [m.place(np.hstack([a, b]), by_rows=True)]
    result = _eliminate((a, b), placed, order, columns, width)
    return result[:-2].reshape(order, width)[:, order:-8], result[-2, ...], result[-1, ...]


def _eliminate_vjp(
    finite: Any, bar: Tensor, y: Tensor, a: Tensor, b: Tensor
) -> list[Tensor | None]:
    order, bar_log = len(a), bar[-1, ...]
    bar, x = (whole[:-2].reshape(order, -1)[:, order:-8] for whole in (bar, finite(y)))
    bar_a = bar_b = None
    if bar.view(np.int64).any():
        inverse = np.array_equal(b, np.eye(order))
        bar_b = m.matmul(x.T, bar) if inverse else solve(a.T, bar)
        bar_a = _matrix_cotangent(bar_b, x, a)
    if bar_log.view(np.int64):
        by_determinant = t.multiply(bar_log, solve(a, np.eye(order)).T)
        bar_a = by_determinant if bar_a is None else t.add(bar_a, by_determinant)
    return [bar_a, bar_b]


def _eliminate_code(b: Any, out: Any, both: Any, order: Any, columns: Any, width: Any) -> None:
    """Turn [a, b] into [u, x], and put the determinant's sign and log size after it."""
    (a, a_row, _), length = both, order + columns
    with counted(b, 0, order) as (i,), counted(b, 0, length, 4) as (j,):
        out[i * width + j] = a.load(i * a_row + j, 4)
    with counted(b, 0, order, 1, number(b, 1.0), number(b, 0.0)) as determinant:
        k, sign, log_size = determinant
        row = out + k * width
        with counted(b, k + 1, order, 1, k, abs(row[k])) as best:
            i, at, largest = best
            size = abs(out[i * width + k])
            larger = size > largest
            best[1] = Index(b, b.select(larger.first(), i.value, at.value))
            best[2] = lanes.where(larger, size, largest)
        other = out + best[1] * width
        with counted(b, k, length, 4) as (j,):
            row[j], other[j] = other.load(j, 4), row.load(j, 4)
        swapped = b.select(
            b.icmp_signed("==", best[1].value, k.value), *map(lanes.FLOAT, (1.0, -1.0))
        )
        determinant[1] = sign * lanes.broadcast(b, swapped, 1) * ieee.sign(row[k])
        determinant[2] = log_size + ieee.log(abs(row[k]))
        with counted(b, k + 1, order) as (i,):
            below = out + i * width
            factor = spread(lanes.where(abs(row[k]) <= 0.0, 0.0, below[k] / row[k]), 4)
            with counted(b, k, length, 4) as (j,):
                below[j] = below.load(j, 4) - factor * row.load(j, 4)
    out[order * width], out[order * width + 1] = determinant[1:]
    with counted(b, 0, order) as (solved,):
        i = order - 1 - solved
        row = out + i * width
        scale = lanes.where(abs(row[i]) > 0.0, 1.0 / row[i], math.nan)
        x, weights = row + order, (row + (i + 1), Index(b, lanes.WORD(1)))
        combine_rows(b, x, x, weights, (x + width, width), solved, columns, scale)


_eliminate = m.matrix_routine(
    "eliminate",
    lambda n, _, width: (n * width + 2,),
    _eliminate_vjp,
    _eliminate_code,
    unbounded=True,
    cost=lambda n, _, width: n * n * width,
)


def is_lower(a: Tensor) -> bool:
    return not np.triu(a, 1).view(np.int64).any()


def solve(a: Tensor, b: Tensor) -> Tensor:
    """Solve a x = b for a matrix x."""
    if is_lower(a) or is_lower(a.T):
        return solve_triangular(a, b, lower=is_lower(a))
    if t.varies(a):
        return eliminate(a, b)[0]
    from scipy.linalg import lu  # slow to import

    rows, low, up = lu(a, p_indices=True)
    return solve_triangular(up, solve_triangular(low, b[np.argsort(rows)]), lower=False)
