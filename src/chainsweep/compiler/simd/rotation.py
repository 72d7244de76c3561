"""A matrix's right singular basis, held as a few reflections: nothing is d x d.

BLAS and LAPACK give other last bits on another CPU, and a chain magnifies them. So the
decompositions are written here, on fixed-order sums.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.jit import jit_noalloc, kernel
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.vectors import add_scaled, aligned, copy, dot, squared_norm, zeros
from chainsweep.settings import Floats

LARGEST_PORTABLE_RANK = 512  # past it, Jacobi's method is too slow beside LAPACK


@partial(summed, outputs=4, width=8)
def four_dots(w: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return w * a, w * b, w * c, w * d


@elementwise
def subtract_four(x: Any, *terms: Any) -> Any:
    p, q, r, s, a, b, c, d = terms
    return x - ((p * a + q * b) + (r * c + s * d))


@kernel
class Rotation(NamedTuple):
    """The orthogonal map w -> w - left' (right w). With no rows it is the identity."""

    left: Floats
    right: Floats

    def turn(self, w: Floats, out: Floats) -> None:
        copy(out, w)
        self.subtract(w, out)

    def subtract(self, w: Floats, out: Floats) -> None:
        """Take left' (right w) from `out`. Four rows at a time read w a quarter as often."""
        left, right, fours = self.left, self.right, len(self.right) // 4
        for k in range(0, 4 * fours, 4):
            p, q, r, s = four_dots(w, right[k], right[k + 1], right[k + 2], right[k + 3])
            subtract_four(out, out, p, q, r, s, left[k], left[k + 1], left[k + 2], left[k + 3])
        for k in range(4 * fours, len(right)):
            add_scaled(out, out, -dot(w, right[k]), left[k])

    def inverse(self) -> "Rotation":
        return Rotation(self.right, self.left)


def no_rotation(dimension: int) -> Rotation:
    return Rotation(zeros(0, dimension), zeros(0, dimension))


def rotated(rotation: Rotation, points: Floats) -> Floats:
    """Turn a vector, or each row of a matrix."""
    rows = np.array(points, ndmin=2, order="C")
    if len(rotation.left):
        _turn_rows(rotation, rows, zeros(rows.shape[1]))
    return rows.reshape(points.shape)


def singular_basis(matrix: Floats) -> tuple[Floats, Rotation]:
    """Return the non-zero singular values, and the rotation that takes axis k to vector k."""
    if min(matrix.shape) > LARGEST_PORTABLE_RANK:
        _, values, rows = np.linalg.svd(matrix, full_matrices=False)
    else:
        rows = shortened(matrix)
        orthogonalise(rows)
        values = np.sqrt((rows * rows).sum(axis=1))
    kept = np.argsort(-values, kind="stable")[: np.sum(values > 1e-14 * values.max())]
    householder = _triangularise(aligned(rows[kept]))
    return values[kept], Rotation(_accumulate(householder), householder)


def shortened(matrix: Floats) -> Floats:
    """Return a matrix with the same A'A and no more rows than columns."""
    if matrix.shape[0] <= matrix.shape[1]:
        return aligned(matrix)
    columns = aligned(matrix.T)
    _triangularise(columns)
    return aligned(np.triu(columns[:, : len(columns)].T))


@jit_noalloc
def _turn_rows(rotation: Rotation, rows: Floats, scratch: Floats) -> None:
    for row in range(len(rows)):
        rotation.turn(rows[row], scratch)
        copy(rows[row], scratch)


def _triangularise(rows: Floats) -> Floats:
    """Reflect the rows until row k ends at entry k. Return Householder vectors of length √2."""
    householder = zeros(*rows.shape)
    _reflect(rows, householder)
    return householder


@jit_noalloc
def _reflect(rows: Floats, householder: Floats) -> None:
    for k in range(len(rows)):
        vector = householder[k, k:]
        copy(vector, rows[k, k:])
        vector[0] += math.copysign(math.sqrt(squared_norm(vector)), vector[0])
        if vector[0] != 0.0:
            add_scaled(vector, 0.0, math.sqrt(2.0 / squared_norm(vector)), vector)
        for later in range(k, len(rows)):
            row = rows[later, k:]
            add_scaled(row, row, -dot(row, vector), vector)


def _accumulate(householder: Floats) -> Floats:
    """Return L such that the product of the reflections is I - L' householder."""
    left = zeros(*householder.shape)
    for k, vector in enumerate(householder):
        left[k] = rotated(Rotation(left[:k], householder[:k]), vector)
    return left


@partial(summed, outputs=3)
def _gram(a: Any, b: Any) -> Any:
    return a * a, a * b, b * b


@partial(elementwise, outputs=2)
def _mix(a: Any, b: Any, cosine: Any, sine: Any) -> Any:
    return cosine * a - sine * b, sine * a + cosine * b


@jit_noalloc
def orthogonalise(rows: Floats) -> None:
    """Jacobi's method: turn pairs of rows in their plane until all are perpendicular."""
    for _ in range(60):  # it converges quadratically, in about ten sweeps
        done = True
        for j in range(len(rows)):
            for i in range(j):
                a, b = rows[i], rows[j]
                aa, ab, bb = _gram(a, b)
                oblique = abs(ab) > 1e-15 * math.sqrt(aa) * math.sqrt(bb)
                if oblique and min(aa, bb) > 1e-32 * max(aa, bb):
                    done = False
                    slant = (bb - aa) / (2.0 * ab)
                    tangent = 1.0 / (slant + math.copysign(math.sqrt(1.0 + slant * slant), slant))
                    cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                    _mix(a, b, a, b, cosine, cosine * tangent)
        if done:
            return
