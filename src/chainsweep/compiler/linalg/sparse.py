"""Sparse LU with row pivoting, a column at a time (Gilbert and Peierls).

The columns come in a fixed order, but the pivots follow the values, so each call finds the factors'
pattern anew. The diagonal is preferred while it is large enough, which keeps the pattern that
the order was chosen for. `room` is the number of entries that the factors may have.
"""

import math
from typing import Any, NamedTuple

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.linalg.addresses import Address, fill, integers, past

SINGULAR, TOO_FULL = 1.0, 2.0  # what follows the pivots, which are then NaN; otherwise it is 0


class SparseFactors(NamedTuple):
    pivots: Any
    values: Any  # for each step, its column of U and then that of L
    places: Any  # of each value: in U a step, and in L a row of the matrix
    starts: Any  # of each step's values
    middles: Any  # where those of L start
    rows: Any  # of each step's pivot
    columns: Any
    scratch: Any


def size_of(n: int, room: int) -> int:
    return 7 * n + 2 + room + (room + 1) // 2


@inline
def _factors(address: Address, n: int, room: int) -> SparseFactors:
    values, starts = past(address, 7 * n + 2), integers(past(address, n + 1))
    return SparseFactors(
        address,
        values,
        integers(past(values, room)),
        starts,
        past(starts, n + 1),
        past(starts, 2 * n + 1),
        past(starts, 3 * n + 1),
        past(address, 3 * n + 2),
    )


@inline
def _subtract(x: Address, f: SparseFactors, start: int, stop: int, factor: float) -> None:
    for p in range(start, stop):
        x[f.places[p]] -= f.values[p] * factor


@inline
def _inner(x: Address, f: SparseFactors, start: int, stop: int) -> float:
    total = 0.0
    for p in range(start, stop):
        total += f.values[p] * x[f.places[p]]
    return total


@inline
def _prune(f: SparseFactors, j: int, row: int, steps: Address, ends: Address) -> None:
    """If column j of L has a later pivot's row, a search reaches its other new rows that way."""
    first, last = int(f.middles[j]), int(f.starts[j + 1])
    if ends[j] == last:
        has_row = False
        for p in range(first, last):
            has_row |= f.places[p] == row
        while has_row and first < last:
            if steps[f.places[first]] >= 0:
                first += 1
            else:
                ends[j] = last = last - 1
                f.places[first], f.places[last] = f.places[last], f.places[first]
                f.values[first], f.values[last] = f.values[last], f.values[first]


@inline
def _eliminate(
    f: SparseFactors, values: Address, starts: Any, rows: Any, n: int, room: int, threshold: float
) -> float:
    x, steps = f.scratch, integers(past(f.scratch, n))  # the step that each row was the pivot of
    seen, ends, stack = past(steps, n), past(steps, 2 * n), past(steps, 3 * n)
    resume, found = past(steps, 4 * n), past(steps, 5 * n)
    for i in range(n):
        x[i], steps[i], seen[i] = 0.0, -1, -1
    f.starts[0] = used = 0
    for k in range(n):
        # Search L from the column's rows. `found` gets the new rows from its start, and from its
        # end the earlier steps, each before those that it changes.
        column, new, top = f.columns[k], 0, n
        for entry in range(starts[column], starts[column + 1]):
            row, depth = int(rows[entry]), -1
            x[row] = values[entry]
            while True:
                if seen[row] != k:
                    seen[row] = k
                    if steps[row] < 0:
                        found[new], new = row, new + 1
                    else:
                        depth += 1
                        stack[depth], resume[depth] = steps[row], f.middles[steps[row]]
                while depth >= 0 and resume[depth] == ends[stack[depth]]:
                    found[top - 1], top, depth = stack[depth], top - 1, depth - 1
                if depth < 0:
                    break
                row = int(f.places[resume[depth]])
                resume[depth] += 1
        if used + n - top + new - 1 > room:
            return TOO_FULL
        for at in range(top, n):
            j = found[at]
            f.values[used], f.places[used], x[f.rows[j]] = x[f.rows[j]], j, 0.0
            _subtract(x, f, f.middles[j], f.starts[j + 1], f.values[used])
            used += 1
        best, largest = -1, 0.0
        for at in range(new):
            if abs(x[found[at]]) > largest:
                best, largest = found[at], abs(x[found[at]])
        if best < 0:
            return SINGULAR
        if steps[column] < 0 and abs(x[column]) > threshold * largest:
            best = column
        f.pivots[k], f.rows[k], f.middles[k], steps[best] = x[best], best, used, k
        for at in range(new):
            row = int(found[at])
            if row != best:
                f.values[used], f.places[used], used = x[row] / f.pivots[k], row, used + 1
            x[row] = 0.0
        f.starts[k + 1] = ends[k] = used
        for at in range(top, n):
            _prune(f, found[at], best, steps, ends)
    return 0.0


@native
def lu(
    out: Address,
    values: Address,
    threshold: Address,
    starts: Address,
    rows: Address,
    orders: Address,
    n: int,
    room: int,
) -> None:
    """From compressed columns. The second order is tried if pivoting overfills the first."""
    f = _factors(out, n, room)
    for attempt in range(2):
        for k in range(n):
            f.columns[k] = integers(orders)[attempt * n + k]
        out[n] = _eliminate(f, values, integers(starts), integers(rows), n, room, threshold[0])
        if out[n] != TOO_FULL:
            break
    if out[n]:
        fill(f.pivots, math.nan, n)


@native
def lu_solve(
    out: Address, right: Address, factors: Address, count: int, n: int, room: int, transposed: int
) -> None:
    """Each right-hand side is a row. The scratch is n entries."""
    f, z = _factors(factors, n, room), past(out, count * n)
    if factors[n]:
        fill(out, math.nan, count * n)
        return
    for first in range(0, count * n, n):
        x, b = past(out, first), past(right, first)
        if transposed:
            for k in range(n):
                z[k] = (b[f.columns[k]] - _inner(z, f, f.starts[k], f.middles[k])) / f.pivots[k]
            for k in range(n - 1, -1, -1):
                x[f.rows[k]] = z[k] - _inner(x, f, f.middles[k], f.starts[k + 1])
            continue
        for i in range(n):
            x[i] = b[i]
        for k in range(n):
            z[k] = x[f.rows[k]]
            _subtract(x, f, f.middles[k], f.starts[k + 1], z[k])
        for k in range(n - 1, -1, -1):
            x[f.columns[k]] = solved = z[k] / f.pivots[k]
            _subtract(z, f, f.starts[k], f.middles[k], solved)


@native
def lu_reverse(
    out: Address, factors: Address, bar: Address, starts: Address, rows: Address, n: int, room: int
) -> None:
    """The matrix's cotangent from that of the pivots. The scratch is n + room entries."""
    f, starts_, rows_ = _factors(factors, n, room), integers(starts), integers(rows)
    x, bars = past(out, starts_[n]), past(out, starts_[n] + n)
    if factors[n]:
        fill(out, math.nan, starts_[n])
        return
    fill(bars, 0.0, f.starts[n])
    for k in range(n - 1, -1, -1):
        total = bar[k]
        for p in range(f.middles[k], f.starts[k + 1]):
            x[f.places[p]] = share = bars[p] / f.pivots[k]
            total -= share * f.values[p]
        x[f.rows[k]] = total
        for at in range(f.middles[k] - 1, f.starts[k] - 1, -1):
            j, above, total = f.places[at], f.values[at], 0.0
            for p in range(f.middles[j], f.starts[j + 1]):
                share = x[f.places[p]]
                total -= share * f.values[p]
                bars[p] -= share * above
            x[f.rows[j]] = total
        for entry in range(starts_[f.columns[k]], starts_[f.columns[k] + 1]):
            out[entry] = x[rows_[entry]]
