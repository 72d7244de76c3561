"""A system of ODEs as the solver sees it, and its linear algebra."""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from chainsweep.compiler.jit import INLINED, inline
from chainsweep.compiler.numerics.pointers import Pointer, copy, fill, run, shifted
from chainsweep.compiler.numerics.tableaux import STAGES, WITHIN
from chainsweep.compiler.tolerances import allowed_error

# What `asked` holds, before each state's absolute tolerance, the first state and the times.
START, END, RTOL, MAX_STEP, FIRST_STEP, MAX_COUNT, SETTINGS = range(7)
# What the result holds, before the first slope, and the states and the slopes at the times.
SUCCESS, STEPS, SERIAL, SCALE, SUMMARY = range(5)
# What a step's row of the tape holds, before the time and the state of each stage.
SIZE, IS_IMPLICIT, SWITCH, FIRST_OUTPUT, END_OUTPUT, HEAD = range(6)
# What `shape` holds of the Jacobian.
BELOW, ABOVE, RADIUS = range(3)

MOST_IMPLICIT = 2048  # states; a larger system has no room for a Jacobian, so it stays explicit

# As `inline`, for a long function, which LLVM is slow to optimise again within each caller.
apart: Any = register_jitable(error_model="numpy", **INLINED | {"forceinline": False})


class System(NamedTuple):
    slope: Pointer  # from [t, y] to [dy/dt, switches]
    pullback: Pointer  # from [t, y, a cotangent of dy/dt] to those of [t, y, operands]
    memory: Pointer
    asked: Pointer
    given: Pointer  # a copy of that, whose tolerances may be tighter
    states: Any
    switches: Any
    times: Any
    rows: Any  # of the tape, which keeps the last so many steps
    tape: Pointer
    serial: Pointer  # counts the solves that wrote to the tape
    left: Pointer  # the steps that a reverse pass has yet to undo, once it has begun
    order: Pointer  # of the times
    slopes: Pointer  # a row for each stage, and a spare one
    point: Pointer  # the arguments of a subprogram
    pulled: Pointer  # the results of the pullback, with a row for each stage
    spare: Pointer
    jacobian: Pointer
    shape: Pointer
    factors: Pointer
    pivots: Pointer


@inline
def row_size(states: int) -> int:
    return HEAD + STAGES * (states + 1)


@inline
def stage_of(row: Pointer, stage: int, states: int) -> Pointer:
    return shifted(row, HEAD + stage * (states + 1))


@inline
def weight_within(stage: int, u: float) -> float:
    inner = WITHIN[2, stage] + (1.0 - u) * WITHIN[3, stage]
    return u * (WITHIN[0, stage] + (1.0 - u) * (WITHIN[1, stage] + u * inner))


@inline
def tolerance(given: Pointer, state: int, size: float) -> float:
    return allowed_error(given[RTOL], given[SETTINGS + state], size)


@apart
def linearise(s: System, point: Pointer, transposed: bool) -> None:
    """Find the Jacobian, its bands, and a spectral radius that does not depend on any units."""
    n, matrix = s.states, s.jacobian
    down, across = (1, n) if transposed else (n, 1)
    copy(s.point, point, n + 1)
    fill(shifted(s.point, n + 1), 0.0, n)
    below, above, square = 0, 0, 0.0
    for i in range(n):
        s.point[n + 1 + i] = 1.0
        run(s.pullback, s.point, s.pulled, s.memory)
        s.point[n + 1 + i] = 0.0
        for j in range(n):
            entry = s.pulled[1 + j] if abs(s.pulled[1 + j]) < math.inf else 0.0
            matrix[i * down + j * across] = entry
            if entry != 0.0:
                below, above = max(below, i - j), max(above, j - i)
                if j <= i:
                    square = max(square, abs(entry * matrix[j * down + i * across]))
    s.shape[BELOW], s.shape[ABOVE] = (above, below) if transposed else (below, above)
    s.shape[RADIUS] = math.sqrt(square)


@apart
def factorise(s: System, scale: float) -> None:
    """Factorise 1 - scale * Jacobian, with row pivoting. Only its bands are touched."""
    n, a, below = s.states, s.factors, int(s.shape[BELOW])
    reach = below + int(s.shape[ABOVE]) + 1
    for i in range(n):
        for j in range(max(0, i - below), min(n, i + reach)):
            a[i * n + j] = (i == j) - scale * s.jacobian[i * n + j]
    for k in range(n):
        bottom, right, pivot = min(n, k + below + 1), min(n, k + reach), k
        for i in range(k + 1, bottom):
            if abs(a[i * n + k]) > abs(a[pivot * n + k]):
                pivot = i
        s.pivots[k] = pivot
        for j in range(k, right):
            a[k * n + j], a[pivot * n + j] = a[pivot * n + j], a[k * n + j]
        a[k * n + k] = 1.0 / a[k * n + k]
        for i in range(k + 1, bottom):
            factor = a[i * n + k] = a[i * n + k] * a[k * n + k]
            if factor != 0.0:
                for j in range(k + 1, right):
                    a[i * n + j] -= factor * a[k * n + j]


@inline
def substitute(s: System, x: Pointer) -> None:
    """Solve in place with the factorised matrix."""
    n, a, below = s.states, s.factors, int(s.shape[BELOW])
    reach = below + int(s.shape[ABOVE]) + 1
    for k in range(n):
        pivot = int(s.pivots[k])
        entry, x[pivot] = x[pivot], x[k]
        x[k] = entry
        for i in range(k + 1, min(n, k + below + 1)):
            x[i] -= a[i * n + k] * entry
    for k in range(n - 1, -1, -1):
        entry = x[k]
        for j in range(min(n, k + reach) - 1, k, -1):
            entry -= a[k * n + j] * x[j]
        x[k] = entry * a[k * n + k]
