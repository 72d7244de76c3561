"""The exponential of a matrix, and QR."""

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, call, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.linalg import exponential, householder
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
