"""Sparse matrices, whose pattern is constant: sums, products and linear systems."""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.tensors import Indices, Tensor
from chainsweep.compiler.linalg import sparse
from chainsweep.compiler.operations.flat import Reversal, flat_routine, leading

THRESHOLD = 0.1  # the share of its column's largest entry that makes the diagonal the pivot
MOST_ROOM = 2**22  # entries that are set aside for pivots that random values do not choose


class Triplets(NamedTuple):
    """A sparse matrix. Entries at the same place add up."""

    values: Tensor
    rows: Indices
    columns: Indices
    shape: tuple[int, int]

    @property
    def T(self) -> "Triplets":
        return Triplets(self.values, self.columns, self.rows, self.shape[::-1])

    @property
    def places(self) -> Indices:
        return self.rows * self.shape[1] + self.columns

    def only(self, kept: Any) -> "Triplets":
        return Triplets(self.values[kept], self.rows[kept], self.columns[kept], self.shape)

    def plus(self, other: "Triplets") -> "Triplets":
        values, rows, columns = (np.append(self[at], other[at]) for at in range(3))
        return Triplets(values, rows, columns, self.shape)

    def summed(self) -> "Triplets":
        """The same in the order of the rows, with one entry at a place."""
        places, groups = np.unique(self.places, return_inverse=True)
        values = _sums(self.values, groups, len(places))
        return Triplets(values, *np.divmod(places, self.shape[1]), self.shape)

    def times(self, x: Tensor) -> Tensor:
        """The product with a dense matrix."""
        terms = [t.multiply(self.values, column[self.columns]) for column in x.T]
        sums = [_sums(each, self.rows, self.shape[0]) for each in terms]
        return np.reshape(sums, (x.shape[1], self.shape[0])).T


def _sums(terms: Tensor, groups: Indices, count: int) -> Tensor:
    """Constants are added now, so that a constant entry stays one."""
    varying = t.varying(terms)
    fixed = np.bincount(groups[~varying], terms[~varying], count)
    return t.accumulate(np.r_[fixed, terms[varying]], np.r_[:count, groups[varying]], count)


def product(a: Triplets, b: Triplets) -> Triplets:
    b = b.summed()
    first, last = (np.searchsorted(b.rows, a.columns, side) for side in ("left", "right"))
    left = np.repeat(np.arange(len(first)), last - first)
    right = np.arange(len(left)) + (last - np.cumsum(last - first))[left]
    values = t.multiply(a.values[left], b.values[right])
    return Triplets(values, a.rows[left], b.columns[right], (a.shape[0], b.shape[1])).summed()


class _Plan(NamedTuple):
    orders: Indices  # of the columns: one for pivots on the diagonal, and one for any pivots
    room: int
    cost: int
    fill: int  # the factors' entries without pivoting, by which a solve is priced


def _most_fill(rows: Indices, columns: Indices, n: int) -> int:
    """George and Ng's bound on the factors' entries under any row pivots, or else `MOST_ROOM`.

    Any row that reaches a column may be its pivot, and so all of them get the union of their
    patterns. A pattern is kept as the bits of an integer, from the column that it waits for.
    """
    firsts = np.full(n, n)
    np.minimum.at(firsts, rows, columns)
    order = np.argsort(firsts[rows], kind="stable")
    starts = np.searchsorted(firsts[rows][order], np.arange(n + 1)).tolist()
    offsets, counts = (
        (columns - firsts[rows])[order].tolist(),
        np.bincount(firsts, None, n).tolist(),
    )
    patterns, total = defaultdict[int, int](int), 0
    for k in range(n):
        pattern = patterns.pop(k, 0)
        for offset in offsets[starts[k] : starts[k + 1]]:
            pattern |= 1 << offset
        if (total := total + pattern.bit_count() + counts[k]) >= MOST_ROOM:
            return MOST_ROOM
        if counts[k] > 1 and (rest := pattern & ~1):
            step = (rest & -rest).bit_length() - 1
            patterns[k + step] |= rest >> step
            counts[k + step] += counts[k] - 1
    return total


@functools.lru_cache(maxsize=8)
def _plan(places: bytes, n: int) -> _Plan:
    """Orders that keep the factors sparse, which SciPy finds for made-up values."""
    from scipy.sparse import csc_array, diags_array  # slow to import
    from scipy.sparse.linalg import splu

    columns, rows = np.divmod(np.frombuffer(places, np.int64), n)
    noise = np.random.default_rng(0).uniform(1, 2, len(rows) + n)
    matrix = csc_array((noise[n:], (rows, columns)), (n, n))
    dominant = (matrix + diags_array(4.0 * n * noise[:n])).tocsc()
    usual = splu(dominant, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    worst = splu((matrix + diags_array(1e-3 * noise[:n])).tocsc(), "COLAMD")
    fill = max(lu.L.nnz + lu.U.nnz for lu in (usual, worst))
    room = min(n * n, max(3 * fill // 2, _most_fill(rows, worst.perm_c[columns], n)))
    orders = np.argsort([usual.perm_c, worst.perm_c]).reshape(-1)
    return _Plan(orders, room, 400 * n + 2 * usual.nnz * (1 + usual.nnz // n), usual.nnz)


class SparseLU:
    """The factors of a square matrix; NaN if it is singular."""

    def __init__(self, a: Triplets, threshold: float = THRESHOLD) -> None:
        by_columns, self.order = a.T.summed(), a.shape[0]
        self.matrix, n = by_columns.only(by_columns.values.view(np.int64) != 0).T, self.order
        values, rows, columns, _ = self.matrix
        if not len(values):
            raise ValueError("the matrix is zero")
        if (rows <= columns).all() or (rows >= columns).all():
            plan = _Plan(np.arange(2 * n) % n, len(values), 40 * len(values), len(values))
            threshold = 0.0
        else:
            plan = _plan(self.matrix.T.places.tobytes(), n)
        pattern, self.fill = (np.searchsorted(columns, np.arange(n + 1)), rows), plan.fill
        # A constant's factors are kept with the program, so they get no more room than they need.
        self.room = plan.room if t.varies(values) else min(plan.room, 4 * len(values))
        while True:
            given = values, np.array([threshold], float), *pattern, plan.orders, n, self.room
            self.node = _lu(sparse.size_of(n, self.room), plan.cost, *given, operands=[values])
            if self.room >= plan.room or self.node.value[n] != sparse.TOO_FULL:
                break
            self.room *= 2

    def pivots(self) -> Tensor:
        return leading(self.node, self.order)

    def solve(self, b: Tensor, transposed: bool = False) -> Tensor:
        """For a matrix."""
        values, rows, columns, _ = self.matrix.T if transposed else self.matrix
        cost = 4 * b.shape[1] * self.fill
        return _solved(b.T, self.node, self.room, cost, transposed, values, rows, columns).T


def _solved(
    right: Tensor, factors: Node, room: int, cost: int, transposed: int, *matrix: Any
) -> Tensor:
    size, values = right.size + right.shape[1], matrix[0]
    # Only the entries that vary need a cotangent.
    kept = [part[t.varying(values)] for part in matrix]
    given = right, factors, *right.shape, room, transposed
    return leading(_lu_solve(size, cost, *given, operands=(right, *kept)), *right.shape)


def _lu_solve_vjp(
    reversal: Reversal, right: Tensor, values: Tensor, rows: Indices, columns: Indices
) -> list[Tensor | None]:
    _, factors, *_, room, transposed = reversal.arguments
    bar = reversal.bar[: right.size].reshape(right.shape)
    bar = _solved(bar, factors, room, reversal.cost, not transposed, values, columns, rows)
    x = t.negative(reversal.finite(leading(reversal.node, *right.shape)))
    return [bar, t.reduce("sum", t.multiply(bar[:, rows], x[:, columns]), [0]), None, None]


def _lu_vjp(reversal: Reversal, values: Tensor) -> list[Tensor]:
    _, _, *pattern, _, n, room = reversal.arguments
    given = reversal.node, reversal.bar[:n], *pattern, n, room
    return [leading(_lu_reverse(len(values) + n + room, 0, *given), len(values))]


_lu = flat_routine("sparse_lu", sparse.lu, _lu_vjp)
_lu_solve = flat_routine("sparse_lu_solve", sparse.lu_solve, _lu_solve_vjp)
_lu_reverse = flat_routine("sparse_lu_reverse", sparse.lu_reverse)
