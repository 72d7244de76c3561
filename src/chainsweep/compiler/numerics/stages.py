"""One step of a Runge-Kutta pair: its stages, and what they tell of its error and of stiffness."""

import math

from chainsweep.compiler.jit import inline
from chainsweep.compiler.numerics import EPSILON
from chainsweep.compiler.numerics import system as at
from chainsweep.compiler.numerics.pointers import Pointer, copy, run, shifted
from chainsweep.compiler.numerics.system import System, stage_of, tolerance
from chainsweep.compiler.numerics.tableaux import DIAGONAL, ERRORS, NODES, STAGES, WEIGHTS

NEWTON_ITERATIONS = 8


@inline
def _begin_stage(s: System, row: Pointer, implicit: int, stage: int, end: float) -> Pointer:
    """Write a stage's time, and as much of its state as the earlier stages give."""
    n, width, h = s.states, s.states + s.switches, row[at.SIZE]
    start, point = stage_of(row, 0, n), stage_of(row, stage, n)
    point[0] = end if NODES[implicit, stage] == 1.0 else start[0] + NODES[implicit, stage] * h
    for i in range(n):
        total = start[1 + i]
        for j in range(stage):
            total += (h * WEIGHTS[implicit, stage, j]) * s.slopes[j * width + i]
        point[1 + i] = total
    return point


@inline
def explicit_stages(s: System, row: Pointer, end: float) -> None:
    """They are written out, so that each one's sum is unrolled and its weights are constants."""
    width = s.states + s.switches
    run(s.slope, _begin_stage(s, row, 0, 1, end), shifted(s.slopes, 1 * width), s.memory)
    run(s.slope, _begin_stage(s, row, 0, 2, end), shifted(s.slopes, 2 * width), s.memory)
    run(s.slope, _begin_stage(s, row, 0, 3, end), shifted(s.slopes, 3 * width), s.memory)
    run(s.slope, _begin_stage(s, row, 0, 4, end), shifted(s.slopes, 4 * width), s.memory)
    run(s.slope, _begin_stage(s, row, 0, 5, end), shifted(s.slopes, 5 * width), s.memory)
    run(s.slope, _begin_stage(s, row, 0, 6, end), shifted(s.slopes, 6 * width), s.memory)


@at.apart
def _converge(s: System, point: Pointer, slope: Pointer, scale: float) -> int:
    """Finish an implicit stage by Newton's method. Returns the iterations, or 0 if it fails."""
    n, before = s.states, math.nan
    enough = max(2e-3, 10 * EPSILON / s.given[at.RTOL])
    for i in range(n):
        slope[i] = slope[i - n - s.switches]  # the last stage's
        point[1 + i] += scale * slope[i]
    for iteration in range(1, NEWTON_ITERATIONS + 1):
        run(s.slope, point, s.spare, s.memory)
        for i in range(n):
            s.spare[i] -= slope[i]
        at.substitute(s, s.spare)
        squares = 0.0
        for i in range(n):
            slope[i] += s.spare[i]
            point[1 + i] += scale * s.spare[i]
            share = scale * s.spare[i] / tolerance(s.given, i, abs(point[1 + i]))
            squares += share * share
        change = math.sqrt(squares / n)
        if change < enough or change * change < enough * (before - change):
            return iteration
        if change > before or not change < math.inf:
            break
        before = change
    return 0


@at.apart
def implicit_stages(s: System, row: Pointer, end: float) -> int:
    """Returns the most iterations that a stage took, or 0 if one failed."""
    n, most, scale = s.states, 0, DIAGONAL * row[at.SIZE]
    at.factorise(s, scale)
    for stage in range(1, STAGES):
        point = _begin_stage(s, row, 1, stage, end)
        slope = shifted(s.slopes, stage * (n + s.switches))
        iterations = _converge(s, point, slope, scale)
        if not iterations:
            return 0
        most = max(most, iterations)
    if s.switches:
        run(s.slope, point, s.spare, s.memory)
        copy(shifted(slope, n), shifted(s.spare, n), s.switches)
    return most


@inline
def squared_error(s: System, row: Pointer, implicit: int) -> float:
    """The mean square of a step's estimated error, in tolerances."""
    n, width, last = s.states, s.states + s.switches, STAGES - 2 + implicit
    start, end, squares = stage_of(row, 0, n), stage_of(row, last, n), 0.0
    for i in range(n):
        error = 0.0
        for j in range(last + 1):
            error += ERRORS[implicit, j] * s.slopes[j * width + i]
        size = max(abs(start[1 + i]), abs(end[1 + i]))
        error *= row[at.SIZE] / tolerance(s.given, i, size) + 0.0 * end[1 + i]  # inf is an error
        squares += error * error
    return squares / n


@inline
def is_stiff(s: System, row: Pointer) -> bool:
    """Whether stability limits an explicit step. Its last two stages give a difference quotient."""
    n, width, rise, span = s.states, s.states + s.switches, 0.0, 0.0
    one, other = stage_of(row, STAGES - 3, n), stage_of(row, STAGES - 2, n)
    for i in range(n):
        weight = 1.0 / tolerance(s.given, i, abs(other[1 + i]))
        gap = s.slopes[(STAGES - 2) * width + i] - s.slopes[(STAGES - 3) * width + i]
        rise += (weight * gap * row[at.SIZE]) ** 2
        span += (weight * (other[1 + i] - one[1 + i])) ** 2
    return rise > 2.0 * span
