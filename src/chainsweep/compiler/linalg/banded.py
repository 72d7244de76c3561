"""Factorise and solve with banded matrices. Each right-hand side is a row.

A factor is stored by columns. One of LU holds U from the top of its band, which pivoting widens,
then 1 / pivot, the multipliers, and how far below the diagonal the pivot was found.
"""

import math

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.linalg.addresses import Address, add_scaled, dot, fill, past

FORWARD, BACKWARD = 1, 2  # the sweeps that solve with a Cholesky factor and with its transpose


@inline
def _eliminate(out: Address, bands: Address, order: int, lower: int, upper: int) -> None:
    reach = lower + upper
    width = reach + lower + 2
    for j in range(order):
        fill(past(out, j * width), 0.0, lower)
        for k in range(reach + 1):
            out[j * width + lower + k] = bands[k * order + j]
    last = 0  # the furthest column that the pivots' rows have reached
    for j in range(order):
        column, below, best = past(out, j * width + reach), min(lower, order - 1 - j), 0
        for i in range(1, below + 1):
            if abs(column[i]) > abs(column[best]):
                best = i
        pivot = column[best]
        column[best] = column[0]
        column[0], column[lower + 1] = 1.0 / pivot if pivot else math.nan, best
        for i in range(1, below + 1):
            column[i] *= column[0]
        last = max(last, min(j + best + upper, order - 1))
        for k in range(1, last - j + 1):
            other = past(column, k * (width - 1))
            top = other[best]
            other[best] = other[0]
            other[0] = top
            add_scaled(past(other, 1), -top, past(column, 1), below)


@native
def lu(out: Address, bands: Address, order: int, lower: int, upper: int) -> None:
    """Eliminate with row pivoting, from SciPy's form of the bands."""
    if lower == upper == 1:  # with constants, the inner loops unroll
        _eliminate(out, bands, order, 1, 1)
    else:
        _eliminate(out, bands, order, lower, upper)


@inline
def _substitute(
    x: Address, factor: Address, order: int, lower: int, reach: int, transposed: int
) -> None:
    width = reach + lower + 2
    for j in range(order):
        column = past(factor, j * width + reach)
        if transposed:
            above = min(reach, j)
            x[j] = (x[j] - dot(past(column, -above), past(x, j - above), above)) * column[0]
        else:
            other = j + int(column[lower + 1])
            top = x[other]
            x[other] = x[j]
            x[j] = top
            add_scaled(past(x, j + 1), -top, past(column, 1), min(lower, order - 1 - j))
    for j in range(order - 1, -1, -1):
        column = past(factor, j * width + reach)
        if transposed:
            other = j + int(column[lower + 1])
            top = x[j] - dot(past(column, 1), past(x, j + 1), min(lower, order - 1 - j))
            x[j] = x[other]
            x[other] = top
        else:
            above = min(reach, j)
            x[j] = top = x[j] * column[0]
            add_scaled(past(x, j - above), -top, past(column, -above), above)


@native
def lu_solve(
    out: Address,
    right: Address,
    factor: Address,
    count: int,
    order: int,
    lower: int,
    upper: int,
    transposed: int,
) -> None:
    for at in range(count * order):
        out[at] = right[at]
    for row in range(count):
        if lower == upper == 1:
            _substitute(past(out, row * order), factor, order, 1, 2, transposed)
        else:
            _substitute(past(out, row * order), factor, order, lower, lower + upper, transposed)


@native
def cholesky(out: Address, bands: Address, order: int, width: int) -> None:
    """From the diagonal and those below it; NaN from the first pivot that is not positive."""
    for j in range(order):
        for k in range(width):
            out[j * width + k] = bands[k * order + j]
    for j in range(order):
        column, length = past(out, j * width), min(width, order - j)
        pivot = column[0] if column[0] > 0.0 else math.nan
        for k in range(1, length):  # before the root is taken, so that nothing waits for it
            add_scaled(past(column, k * width), -column[k] / pivot, past(column, k), length - k)
        column[0] = math.sqrt(pivot)
        scale = 1.0 / column[0]
        for k in range(1, length):
            column[k] *= scale


@native
def cholesky_reverse(out: Address, factor: Address, bar: Address, order: int, width: int) -> None:
    """Turn the factor's cotangent into the matrix's, from the last column to the first."""
    for at in range(order * width):
        out[at] = bar[at]
    for j in range(order - 1, -1, -1):
        column, own, length = past(factor, j * width), past(out, j * width), min(width, order - j)
        for k in range(1, length):
            later = past(own, k * width)
            add_scaled(past(own, k), -column[k], later, length - k)
            own[k] -= dot(later, past(column, k), length - k)
        scale = 1.0 / column[0]
        for k in range(1, length):
            own[k] *= scale
        own[0] = 0.5 * scale * (own[0] - dot(past(own, 1), past(column, 1), length - 1))


@native
def cholesky_solve(
    out: Address, right: Address, factor: Address, count: int, order: int, width: int, sweeps: int
) -> None:
    for at in range(count * order):
        out[at] = right[at]
    for row in range(count):
        for j in range(order if sweeps & FORWARD else 0):
            x, column = past(out, row * order + j), past(factor, j * width)
            x[0] = top = x[0] * (1.0 / column[0])
            add_scaled(past(x, 1), -top, past(column, 1), min(width, order - j) - 1)
        for j in range(order - 1 if sweeps & BACKWARD else -1, -1, -1):
            x, column = past(out, row * order + j), past(factor, j * width)
            known = dot(past(column, 1), past(x, 1), min(width, order - j) - 1)
            x[0] = (x[0] - known) * (1.0 / column[0])
