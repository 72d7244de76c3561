"""The exponential of a matrix, QR and LU."""

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, call, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.linalg import elimination, exponential, householder
from chainsweep.compiler.operations.flat import Reversal, flat_routine, leading
from chainsweep.compiler.operations.matrices import matmul
from chainsweep.compiler.operations.solvers import solve_triangular


def expm(a: Tensor, bar: Tensor | None = None) -> Tensor:
    """Of a matrix or a stack; NaN if an entry is not finite. With `bar`, the cotangent of `a`."""
    n = a.shape[-1]
    size = a.size + exponential.SLOTS * (2 * n * n + exponential.SPARE)
    given = (a, a, a.size // n**2, n, 1) if bar is None else (a, bar, a.size // n**2, n, 2)
    return leading(_expm(size, 20 * a.size * (n + 16), *given, operands=[a]), *a.shape)


_expm = flat_routine(
    "expm", exponential.exponentials, lambda reversal, a: [expm(a, reversal.bar[: a.size])]
)


def qr(a: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """So many columns of Q, and as many rows of R, with LAPACK's signs."""
    (m, n), count = a.shape, min(a.shape)
    node = _reflections(a.size, a.size * (count + 30), a.T, n, m, operands=[a.T])
    packed = leading(node, n, m)
    vectors = np.where(np.eye(count, m, dtype=bool), 1.0, np.triu(packed[:count]))
    # The product of the reflections is 1 - Y' T Y, where T's inverse is part of Y Y'.
    inverse = t.multiply(matmul(vectors, vectors.T), 1.0 - 0.5 * np.eye(count))
    weights = solve_triangular(inverse, vectors[:, :columns], lower=False)
    q = t.elementwise(Node.__sub__, np.eye(m, columns), matmul(vectors.T, weights))
    # LAPACK leaves out a reflection that would only change a sign.
    rests, signs = t.reduce("sum", t.elementwise(abs, np.triu(vectors, 1)), [1]), np.ones(columns)
    signs[:count] = t.elementwise(lambda x: where(call("equal", x, 0.0), -1.0, 1.0), rests)
    return t.multiply(q, signs), np.triu(t.multiply(packed.T[:columns], signs[:, None]))


def _reflections_vjp(reversal: Reversal, columns: Tensor) -> list[Tensor]:
    node = _reflections_reverse(2 * columns.size, 0, reversal.node, reversal.bar, *columns.shape)
    return [leading(node, *columns.shape)]


_reflections = flat_routine("reflections", householder.reflections, _reflections_vjp)
_reflections_reverse = flat_routine("reflections_reverse", householder.reflections_reverse)


def lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """Both factors in one matrix, and the row that each step swapped with its own."""
    n = len(a)
    result = leading(_lu(n * n + n, n * n * (n // 3 + 20), a, n, operands=[a]), n + 1, n)
    return result[:-1], result[-1]


def _unit_lower(factors: Tensor) -> Tensor:
    return np.where(np.eye(len(factors), dtype=bool), 1.0, np.tril(factors))


def _swapped(b: Tensor, swaps: Tensor, undo: bool) -> Tensor:
    node = _swaps(b.size, 8 * b.size, b, swaps, *b.shape, undo, operands=[b, swaps])
    return leading(node, *b.shape)


def lu_solve(factors: Tensor, swaps: Tensor, b: Tensor, transposed: bool) -> Tensor:
    low = _unit_lower(factors)
    if transposed:
        return _swapped(solve_triangular(low.T, solve_triangular(factors.T, b), False), swaps, True)
    return solve_triangular(factors, solve_triangular(low, _swapped(b, swaps, False)), False)


def _lu_vjp(reversal: Reversal, a: Tensor) -> list[Tensor]:
    (factors, swaps), bar = lu(a), reversal.bar[: a.size].reshape(a.shape)
    low, up = _unit_lower(factors), np.triu(factors)
    below = np.tri(len(a), k=-1, dtype=bool)
    inner = np.where(below, matmul(low.T, np.tril(bar, -1)), matmul(np.triu(bar), up.T))
    inner = solve_triangular(up, inner.T, lower=False).T
    return [_swapped(solve_triangular(low.T, inner, lower=False), swaps, True)]


def _swaps_vjp(reversal: Reversal, b: Tensor, swaps: Tensor) -> list[Tensor | None]:
    return [
        _swapped(reversal.bar[: b.size].reshape(b.shape), swaps, not reversal.arguments[-1]),
        None,
    ]


_lu = flat_routine("lu", elimination.lu, _lu_vjp)
_swaps = flat_routine("swaps", elimination.swapped, _swaps_vjp)
