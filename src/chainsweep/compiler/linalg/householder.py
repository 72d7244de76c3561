"""QR by reflections, with LAPACK's signs. A matrix is given as its n columns, of m entries.

The result has R on and above the diagonal, and below it each reflection's vector, whose first entry
is 1. Unlike LAPACK, it also reflects a column that has only zeros left, so that it is smooth there.
"""

import math

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.linalg.addresses import Address, add_scaled, dot, past


@inline
def _reflect(x: Address, v: Address, weight: float, length: int) -> float:
    """Reflect x in v, whose first entry is taken as 1. Returns their product, from before."""
    inner = x[0] + dot(past(x, 1), past(v, 1), length - 1)
    x[0] -= weight * inner
    add_scaled(past(x, 1), -weight * inner, past(v, 1), length - 1)
    return inner


@inline
def _weight(v: Address, length: int) -> float:
    return 2.0 / (1.0 + dot(past(v, 1), past(v, 1), length - 1))


@native
def reflections(out: Address, columns: Address, n: int, m: int) -> None:
    for at in range(n * m):
        out[at] = columns[at]
    for k in range(min(m, n)):
        v, length, largest = past(out, k * m + k), m - k, 1e-300
        for i in range(length):
            largest = max(largest, abs(v[i]))
        for i in range(length):  # so that no square overflows or vanishes
            v[i] /= largest
        size = math.copysign(math.sqrt(dot(v, v, length)), v[0])
        for i in range(1, length if size else 0):
            v[i] /= v[0] + size
        v[0], weight = -size * largest, _weight(v, length)
        for j in range(1, n - k):
            _reflect(past(v, j * m), v, weight, length)


@native
def reflections_reverse(out: Address, result: Address, bar: Address, n: int, m: int) -> None:
    """Undo the reflections, on the cotangent and on a copy of R that follows it."""
    a = past(out, n * m)
    for at in range(n * m):
        out[at], a[at] = bar[at], result[at]
    for k in range(min(m, n) - 1, -1, -1):
        v, own, length = past(a, k * m + k), past(out, k * m + k), m - k
        weight, bar_size, bar_weight = _weight(v, length), own[0], 0.0
        for j in range(1, n - k):
            x, bar_x = past(v, j * m), past(own, j * m)
            inner = -_reflect(x, v, weight, length)  # a reflection turns its sign
            add_scaled(own, -weight * inner, bar_x, length)
            bar_inner = _reflect(bar_x, v, weight, length)
            add_scaled(own, -weight * bar_inner, x, length)
            bar_weight -= inner * bar_inner
        add_scaled(own, -bar_weight * weight * weight, v, length)
        # The column was size (e - weight v), where e is the first axis.
        size, v[0], own[0] = v[0], 1.0, 0.0
        scale = -1.0 / (weight * size) if size else 0.0
        along = dot(own, v, length) * scale
        for i in range(length):
            entry = (i == 0) - weight * v[i]
            own[i] = scale * own[i] + (bar_size + along) * entry - (i == 0) * along
            v[i] = size * entry
