"""Eigenvalues of symmetric matrices, and singular values. Both rise, and each vector is a row.

The result for a stack is all its values and then all its vectors. A pair of singular vectors is
one row. `scrambled` gives the vectors random signs, to show whether anything depends on them.
"""

import functools
import math
from typing import Any

import numpy as np

from chainsweep.compiler.emit.native import array_at, native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.linalg.addresses import EPSILON, Address, add_scaled, dot, fill, past
from chainsweep.compiler.simd.loops import elementwise

MAX_SWEEPS = 60  # for one value; two or three are usual, or ten of Jacobi's


@functools.partial(elementwise, outputs=2)
def _rotated(x: Any, y: Any, cosine: Any, sine: Any) -> Any:
    return cosine * x - sine * y, sine * x + cosine * y


@elementwise
def _less_both(x: Any, a: Any, u: Any, b: Any, v: Any) -> Any:
    return x - (a * u + b * v)


@inline
def padded(length: int) -> int:
    """Rows of scratch hold whole SIMD vectors."""
    return length + -length % 8


@inline
def _rotate(first: Address, second: Address, cosine: float, sine: float, length: int) -> None:
    x, y = array_at(first, length), array_at(second, length)
    _rotated(x, y, x, y, cosine, sine)


@inline
def _scale_for(largest: float) -> float:
    """A power of two that keeps squares in range; NaN if an entry is not finite."""
    if not largest < math.inf:
        return math.nan
    scale = 1.0
    while largest * scale > 2.0**100:
        scale *= 2.0**-100
    while 0.0 < largest * scale < 2.0**-100:
        scale *= 2.0**100
    return scale


@inline
def _larger(largest: float, entry: float) -> float:
    return max(largest, abs(entry)) if entry == entry else math.inf


@inline
def _rank(values: Address, j: int, n: int) -> int:
    rank = 0
    for i in range(n):
        rank += (values[i] < values[j]) | ((values[i] == values[j]) & (i < j))
    return rank


@inline
def _sign(value: float, entry: float, scrambled: int) -> float:
    turns = 1e9 * (entry + value / (1.0 + abs(value)))
    return -1.0 if scrambled and turns - np.floor(turns) < 0.5 else 1.0


@inline
def _tridiagonalise(a: Address, z: Address, d: Address, e: Address, p: Address, n: int) -> None:
    """By reflections, which the rows of `a` keep. Those of z become the new basis."""
    width = padded(n)
    for k in range(n):
        v, start = past(a, k * width), k + 1 - (k + 1) % 8
        d[k], length = v[k], width - start
        first = v[k + 1] if k + 1 < n else 0.0
        fill(v, 0.0, min(k + 2, n))
        e[k], rest = first, dot(past(v, start), past(v, start), length)
        if rest < 1e-200:
            fill(v, 0.0, n)
            continue
        e[k] = -math.copysign(math.sqrt(first * first + rest), first)
        v[k + 1] = first - e[k]
        scale = 1.0 / math.sqrt(-e[k] * v[k + 1])  # so that the reflection is 1 - v v'
        fill(past(p, start), 0.0, length)
        for i in range(k + 1, n):
            v[i] *= scale
        for i in range(k + 1, n):
            p[i] = dot(past(a, i * width + start), past(v, start), length)
        half = 0.5 * dot(past(p, start), past(v, start), length)
        add_scaled(past(p, start), -half, past(v, start), length)
        for i in range(k + 1, n):
            row = array_at(past(a, i * width + start), length)
            left, right = array_at(past(p, start), length), array_at(past(v, start), length)
            _less_both(row, row, v[i], left, p[i], right)
    fill(z, 0.0, n * width)
    for k in range(n - 1, -1, -1):
        start = k + 1 - (k + 1) % 8
        v, z[k * width + k] = past(a, k * width + start), 1.0
        for i in range(k + 1, n):
            basis = past(z, i * width + start)
            add_scaled(basis, -dot(basis, v, width - start), v, width - start)


@inline
def _diagonalise(z: Address, step: int, d: Address, e: Address, n: int, tiny: float) -> bool:
    """The implicit QL method, with Wilkinson's shift. Row i of the basis is at z + i step."""
    for low in range(n):
        for sweep in range(MAX_SWEEPS + 1):
            high = low
            while high < n - 1 and abs(e[high]) > tiny + 0.5 * EPSILON * (
                abs(d[high]) + abs(d[high + 1])
            ):
                high += 1
            if high == low:
                break
            if sweep == MAX_SWEEPS:
                return False
            g = (d[low + 1] - d[low]) / (2.0 * e[low])
            g = d[high] - d[low] + e[low] / (g + math.copysign(math.sqrt(g * g + 1.0), g))
            sine, cosine, moved = 1.0, 1.0, 0.0
            for i in range(high - 1, low - 1, -1):
                f, b = sine * e[i], cosine * e[i]
                e[i + 1] = r = math.sqrt(f * f + g * g)
                sine, cosine = (f / r, g / r) if r > 1e-150 else (0.0, 1.0)
                g = d[i + 1] - moved
                r = (d[i] - g) * sine + 2.0 * cosine * b
                moved = sine * r
                d[i + 1], g = g + moved, cosine * r - b
                _rotate(past(z, i * step), past(z, (i + 1) * step), cosine, sine, abs(step))
            d[low], e[low], e[high] = d[low] - moved, g, 0.0
    return True


@inline
def _reverse(x: Address, n: int) -> None:
    for i in range(n // 2):
        x[i], x[n - 1 - i] = x[n - 1 - i], x[i]


@native
def eigh(out: Address, matrices: Address, count: int, n: int, scrambled: int) -> None:
    """It reads the lower triangles. Its scratch is 2 n + 3 padded rows."""
    width, a = padded(n), past(out, padded(count * n * (n + 1)))
    basis, d = past(a, n * width), past(a, 2 * n * width)
    e, p = past(d, width), past(d, 2 * width)
    for at in range(count):
        given, largest = past(matrices, at * n * n), 0.0
        values, vectors = past(out, at * n), past(out, count * n + at * n * n)
        for i in range(n):
            for j in range(i + 1):
                largest = _larger(largest, given[i * n + j])
        scale = _scale_for(largest)
        for i in range(n):
            fill(past(a, i * width + n), 0.0, width - n)
            for j in range(i + 1):
                a[i * width + j] = a[j * width + i] = scale * given[i * n + j]
        _tridiagonalise(a, basis, d, e, p, n)
        z, step = basis, width
        if abs(d[0]) > abs(d[n - 1]):  # small values keep their digits if they come first
            _reverse(d, n)
            _reverse(e, n - 1)
            z, step = past(basis, (n - 1) * width), -width
        if not _diagonalise(z, step, d, e, n, EPSILON**2 * scale * largest) or scale != scale:
            fill(values, math.nan, n)
            fill(vectors, math.nan, n * n)
            continue
        for j in range(n):
            rank, sign = _rank(d, j, n), _sign(d[j], z[j * step], scrambled)
            values[rank] = d[j] / scale
            for i in range(n):
                vectors[rank * n + i] = sign * z[j * step + i]


@inline
def _orthogonalise(z: Address, squares: Address, n: int, left: int, width: int) -> bool:
    """Jacobi's rotations of whole rows, until their `left` first entries are orthogonal."""
    for _ in range(MAX_SWEEPS):
        largest, is_done = 0.0, True
        for i in range(n):
            squares[i] = dot(past(z, i * width), past(z, i * width), left)
            largest = max(largest, squares[i])
        for i in range(n):
            squares[i] *= squares[i] > 1e-60 * largest
        for gap in range(1, n):  # so that a rotation seldom waits for the one before it
            for i in range(n - gap):
                x, y = past(z, i * width), past(z, (i + gap) * width)
                inner, both = dot(x, y, left), squares[i] * squares[i + gap]
                if both and inner * inner > left * EPSILON**2 * both:
                    ratio = (squares[i + gap] - squares[i]) / (2.0 * inner)
                    tangent = 1.0 / (ratio + math.copysign(math.sqrt(1.0 + ratio * ratio), ratio))
                    cosine, is_done = 1.0 / math.sqrt(1.0 + tangent * tangent), False
                    _rotate(x, y, cosine, cosine * tangent, width)
                    squares[i] -= tangent * inner
                    squares[i + gap] += tangent * inner
        if is_done:
            return True
    return False


@inline
def _complete(u: Address, others: Address, count: int, m: int, step: int) -> None:
    """Make u a unit vector that is orthogonal to some others, from the axis they cover least."""
    fill(u, 0.0, m)
    for k in range(count):
        for i in range(m):
            u[i] += others[k * step + i] * others[k * step + i]
    axis = 0
    for i in range(m):
        axis = i if u[i] < u[axis] else axis
    fill(u, 0.0, m)
    u[axis] = 1.0
    for k in range(2 * count):
        other = past(others, k % count * step)
        add_scaled(u, -dot(u, other, m), other, m)
    size = math.sqrt(dot(u, u, m))
    for i in range(m):
        u[i] /= size


@native
def svd(out: Address, matrices: Address, count: int, n: int, m: int, scrambled: int) -> None:
    """Each matrix is given as its n columns, of m >= n entries.

    A sign follows the vectors, for any further ones. The scratch is n + 1 rows, each of two padded.
    """
    length, left, width = m + n, padded(m), padded(m) + padded(n)
    z = past(out, padded(count * n * (length + 1) + 1))
    squares = past(z, n * width)
    for at in range(count):
        given, largest = past(matrices, at * n * m), 0.0
        values, vectors = past(out, at * n), past(out, count * n + at * n * length)
        for i in range(n * m):
            largest = _larger(largest, given[i])
        scale = _scale_for(largest)
        fill(z, 0.0, n * width)
        for j in range(n):
            add_scaled(past(z, j * width), scale, past(given, j * m), m)
            z[j * width + left + j] = 1.0
        if scale != scale or not _orthogonalise(z, squares, n, left, width):
            fill(values, math.nan, n)
            fill(vectors, math.nan, n * length)
            continue
        for j in range(n):
            rank, size, row = _rank(squares, j, n), math.sqrt(squares[j]), past(z, j * width)
            values[rank], sign = size / scale, _sign(size, row[left], scrambled)
            for i in range(m):
                vectors[rank * length + i] = sign / size * row[i]
            for i in range(n):
                vectors[rank * length + m + i] = sign * row[left + i]
        for j in range(n - 1, -1, -1):
            if values[j] == 0.0:
                u = past(vectors, j * length)
                _complete(u, past(u, length), n - 1 - j, m, length)
    out[count * n * (length + 1)] = _sign(out[n - 1], 0.0, scrambled)
