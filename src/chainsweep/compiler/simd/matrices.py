"""Products and decompositions of a few long rows, with the same bits on every CPU."""

import math

import numpy as np

from chainsweep.compiler.jit import jit_noalloc
from chainsweep.compiler.simd.rotation import four_dots, orthogonalise, subtract_four
from chainsweep.compiler.simd.vectors import add_scaled, dot, squared_norm
from chainsweep.settings import Floats

RIDGE = 1e-7  # times the typical length of a column; it makes a scatter matrix invertible
DEPENDENT = 1e-20  # a row with only this share of its square left is in the span of the others


def products(a: Floats, b: Floats) -> Floats:
    """Return a b'."""
    out = np.empty((len(a), len(b)))
    _products(np.ascontiguousarray(a), np.ascontiguousarray(b), out)
    return out


def combinations(weights: Floats, rows: Floats) -> Floats:
    """Return the matrix product of `weights` and `rows`."""
    out = np.zeros((len(weights), rows.shape[1]))
    _combine(np.ascontiguousarray(weights), np.ascontiguousarray(rows), out)
    return out


def orthonormal(rows: Floats) -> Floats:
    """Return orthonormal rows with the same span."""
    basis = np.array(rows, order="C")
    return basis[: _gram_schmidt(basis)]


def leading_span(rows: Floats, size: int) -> Floats:
    """Return up to `size` rows that about span the leading principal axes, by the power method."""
    if len(rows) <= size:
        return rows
    span = rows[np.arange(size) * len(rows) // size]
    for _ in range(2):
        span = combinations(products(rows, orthonormal(span)).T, rows)
    return span


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues of rows' rows, and its eigenvectors as rows."""
    return _eigenpairs(_root(rows))


def balancing_axes(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues, and the eigenvectors as rows, of the S for which S b'b S = a'a.

    With a'a = P'P, b'b = Q'Q and the singular decomposition PQ' = U s V', it is S = F'F for
    F = √s V' inv(Q'). No matrix is squared, so no digits are lost.
    """
    root = _root(b)
    rows = products(_root(a), root)
    orthogonalise(rows)
    rows /= np.sqrt(np.sqrt((rows * rows).sum(axis=1, keepdims=True)))
    _solve_upper(root, rows)
    return _eigenpairs(rows)


def _root(rows: Floats) -> Floats:
    """The upper triangular R for which R'R is rows' rows, with a ridge."""
    m, n = rows.shape
    columns, upper = np.zeros((n, m + n)), np.zeros((n, n))
    columns[:, :m] = rows.T
    _factorise(columns, upper)
    return upper


def _eigenpairs(root: Floats) -> tuple[Floats, Floats]:
    orthogonalise(root)
    values = (root * root).sum(axis=1)
    return values, root / np.sqrt(values)[:, None]


@jit_noalloc
def _products(a: Floats, b: Floats, out: Floats) -> None:
    """Four rows of `a` at a time stay in the cache, and read `b` a quarter as often."""
    for i in range(0, len(a) - 3, 4):
        for j in range(len(b)):
            four = four_dots(b[j], a[i], a[i + 1], a[i + 2], a[i + 3])
            out[i, j], out[i + 1, j], out[i + 2, j], out[i + 3, j] = four
    for i in range(len(a) - len(a) % 4, len(a)):
        for j in range(len(b)):
            out[i, j] = dot(a[i], b[j])


@jit_noalloc
def _combine(weights: Floats, rows: Floats, out: Floats) -> None:
    for j in range(0, len(rows) - 3, 4):
        for i in range(len(out)):
            w, four = weights[i], (rows[j], rows[j + 1], rows[j + 2], rows[j + 3])
            subtract_four(out[i], out[i], -w[j], -w[j + 1], -w[j + 2], -w[j + 3], *four)
    for j in range(len(rows) - len(rows) % 4, len(rows)):
        for i in range(len(out)):
            add_scaled(out[i], out[i], weights[i, j], rows[j])


@jit_noalloc
def _gram_schmidt(rows: Floats) -> int:
    kept = 0
    for row in range(len(rows)):
        vector = rows[row]
        before = squared_norm(vector)
        for earlier in range(2 * kept):  # a second pass removes the rounding of the first
            unit = rows[earlier % kept]
            add_scaled(vector, vector, -dot(vector, unit), unit)
        after = squared_norm(vector)
        if after > DEPENDENT * before:
            add_scaled(rows[kept], 0.0, 1.0 / math.sqrt(after), vector)
            kept += 1
    return kept


@jit_noalloc
def _factorise(columns: Floats, upper: Floats) -> None:
    """Put the ridge in the columns' last entries, and run modified Gram-Schmidt on them."""
    n, squares = len(columns), 0.0
    for k in range(n):
        squares += squared_norm(columns[k])
    for k in range(n):
        column = columns[k]
        column[len(column) - n + k] = RIDGE * math.sqrt(squares / n)
        length = upper[k, k] = math.sqrt(squared_norm(column))
        for later in range(k + 1, n):
            upper[k, later] = dot(column, columns[later]) / length
            add_scaled(columns[later], columns[later], -upper[k, later] / length, column)


@jit_noalloc
def _solve_upper(upper: Floats, rows: Floats) -> None:
    """Replace each row r by the solution of upper x = r."""
    for row in range(len(rows)):
        x = rows[row]
        for k in range(len(x) - 1, -1, -1):
            x[k] = (x[k] - dot(upper[k][k + 1 :], x[k + 1 :])) / upper[k, k]
