"""The gradient of an ODE's solution: the reverse pass through the very steps that gave it.

It costs about as much as the solve, however many parameters there are. A parameter often moves a
sharp turn of the solution to another time, and error control moves the short steps with it. With
fixed sizes, the gradient would be of a turn that slides off its steps, which is wrong by 90% on Van
der Pol's oscillator. So each step is taken to shrink by as much as its start has moved on along the
solution. But a step that ends at an output or before a tiny step is *pinned*: its end stays put.
"""

import math

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.numerics import system as at
from chainsweep.compiler.numerics.pointers import Pointer, add_scaled, copy, fill, run, shifted
from chainsweep.compiler.numerics.system import System, stage_of
from chainsweep.compiler.numerics.tableaux import DIAGONAL, NODES, STAGES, WEIGHTS

FEW_STATES = (
    8  # up to this many, a Jacobian at each stage is cheaper than iterating with an old one
)
ITERATIONS, SETTLED = 6, 1e-7
TINY = 1e-9  # of its time: a shorter step, like a hop, cannot be stretched accurately
STILL = 1e-3  # a step that changes the state by much less than this share shows no direction


@at.apart
def _implicit_pull(s: System, point: Pointer, bar: Pointer, scale: float, is_new: bool) -> None:
    """Solve u = bar + scale J'u, and pull u back through the right-hand side."""
    n, u = s.states, shifted(s.point, s.states + 1)
    for is_exact in range(is_new or n <= FEW_STATES, 2):
        if is_exact:
            at.linearise(s, point, True)
            at.factorise(s, scale)
        copy(s.point, point, n + 1)
        fill(u, 0.0, n)
        copy(s.spare, bar, n)
        for _ in range(ITERATIONS):
            at.substitute(s, s.spare)
            size, change = 0.0, 0.0
            for i in range(n):
                weight = at.tolerance(s.given, i, abs(point[1 + i]))
                u[i] += s.spare[i]
                size, change = max(size, weight * abs(u[i])), max(change, weight * abs(s.spare[i]))
            run(s.pullback, s.point, s.pulled, s.memory)
            if is_exact or change <= SETTLED * size:
                if abs(scale) * s.shape[at.RADIUS] > 1.0:  # J would magnify the error in u
                    for i in range(n):
                        s.pulled[1 + i] = (u[i] - bar[i]) / scale
                return
            for i in range(n):
                s.spare[i] = bar[i] + scale * s.pulled[1 + i] - u[i]


@at.apart
def _cross(s: System, row: Pointer, margins: Pointer, state_bar: Pointer) -> float:
    """Pull back through the margin of a hop's switch. Returns the factor for what that gives.

    Moving a jump later by dt changes the state after it by (slope before - slope after) dt.
    """
    n, start = s.states, stage_of(row, 0, s.states)
    run(s.slope, stage_of(row, STAGES - 2 + int(row[at.IS_IMPLICIT]), n), s.pulled, s.memory)
    run(s.slope, start, s.spare, s.memory)
    jump = 0.0
    for i in range(n):
        jump += state_bar[i] * (s.pulled[i] - s.spare[i])
    copy(s.point, start, n + 1)
    fill(shifted(s.point, n + 1), 0.0, s.switches)
    s.point[n + 1 + int(row[at.SWITCH])] = 1.0
    run(margins, s.point, s.pulled, s.memory)
    speed = s.pulled[0]
    for i in range(n):
        speed += s.pulled[1 + i] * s.spare[i]
    return jump / speed if abs(jump / speed) < math.inf else 0.0


@inline
def _gather(s: System, row: Pointer, bars: Pointer, width: int, implicit: int, stage: int) -> None:
    """Put a stage and the cotangent of its slope in `point`, once the later stages are pulled."""
    n, h, point = s.states, row[at.SIZE], stage_of(row, stage, s.states)
    s.point[0] = point[0]
    for i in range(n):
        bar = bars[stage * n + i]
        for later in range(STAGES - 2 + implicit, stage, -1):
            bar += (h * WEIGHTS[implicit, later, stage]) * s.pulled[later * width + 1 + i]
        s.point[1 + i], s.point[n + 1 + i] = point[1 + i], bar


@inline
def _explicit_stage(s: System, row: Pointer, bars: Pointer, width: int, stage: int) -> None:
    _gather(s, row, bars, width, 0, stage)
    run(s.pullback, s.point, shifted(s.pulled, stage * width), s.memory)


@inline
def _explicit_stages(s: System, row: Pointer, out: Pointer, bars: Pointer, width: int) -> None:
    """Fill a row of `pulled` for each stage. They are written out, as in `stepping`."""
    _explicit_stage(s, row, bars, width, 6)
    add_scaled(shifted(s.pulled, 6 * width + 1), 1.0, out, s.states)
    _explicit_stage(s, row, bars, width, 5)
    _explicit_stage(s, row, bars, width, 4)
    _explicit_stage(s, row, bars, width, 3)
    _explicit_stage(s, row, bars, width, 2)
    _explicit_stage(s, row, bars, width, 1)


@at.apart
def _implicit_stages(
    s: System, row: Pointer, out: Pointer, bars: Pointer, width: int, is_new: bool
) -> None:
    n, scale, last = s.states, DIAGONAL * row[at.SIZE], STAGES - 1
    add_scaled(shifted(bars, last * n), scale, out, n)
    if not is_new and n > FEW_STATES:
        at.factorise(s, scale)
    for stage in range(last, 0, -1):
        _gather(s, row, bars, width, 1, stage)
        copy(shifted(bars, stage * n), shifted(s.point, n + 1), n)
        _implicit_pull(
            s, stage_of(row, stage, n), shifted(bars, stage * n), scale, is_new and stage == last
        )
        copy(shifted(s.pulled, stage * width), s.pulled, width)
        if stage == last:
            add_scaled(shifted(s.pulled, last * width + 1), 1.0, out, n)


@inline
def _collect(
    s: System, row: Pointer, out: Pointer, bars: Pointer, width: int, implicit: int
) -> float:
    """Add up the stages' cotangents of a step's start, of its first slope and of the operands.

    Returns their part in the cotangent of the step's size, times that size.
    """
    n, h, last, stretch = s.states, row[at.SIZE], STAGES - 2 + implicit, 0.0
    for i in range(n):
        total, slope_bar, first, part = bars[STAGES * n + i], 0.0, stage_of(row, 0, n)[1 + i], 0.0
        for stage in range(last, 0, -1):
            pulled = s.pulled[stage * width + 1 + i]
            total, slope_bar = total + pulled, slope_bar + WEIGHTS[implicit, stage, 0] * pulled
            part += pulled * (stage_of(row, stage, n)[1 + i] - first)
        out[i], bars[i], stretch = total, bars[i] + h * slope_bar, stretch + part
    for i in range(n, width - 1):
        total = out[i]
        for stage in range(last, 0, -1):
            total += s.pulled[stage * width + 1 + i]
        out[i] = total
    total = part = 0.0
    for stage in range(last, 0, -1):
        total += s.pulled[stage * width]
        part += s.pulled[stage * width] * NODES[implicit, stage]
    bars[(STAGES + 1) * n] += total
    return stretch + part * h


@inline
def _follow(s: System, row: Pointer, out: Pointer, stretch: float) -> None:
    """Pass the cotangent of a step's size on to its start."""
    n, start = s.states, stage_of(row, 0, s.states)
    end, length = stage_of(row, STAGES - 2 + int(row[at.IS_IMPLICIT]), n), STILL * STILL
    for i in range(n):
        weight = s.given[at.RTOL] / at.tolerance(
            s.given, i, max(abs(start[1 + i]), abs(end[1 + i]))
        )
        change = weight * (end[1 + i] - start[1 + i])
        s.spare[i], length = weight * change, length + change * change
    factor = stretch / length
    for i in range(n):
        out[i] -= factor * s.spare[i]


@inline
def _take_outputs(
    s: System, row: Pointer, out: Pointer, bars: Pointer, solution: Pointer, given_bar: Pointer
) -> float:
    """Begin a step's `bars` with the cotangents of its outputs and of its last slope.

    Returns the part of those and of later steps in the cotangent of its size, times that size.
    """
    n, h, implicit = s.states, row[at.SIZE], int(row[at.IS_IMPLICIT])
    for i in range(n):
        handed_on = bars[i]
        for j in range(STAGES + 1):
            bars[j * n + i] = 0.0
        bars[(STAGES - 2 + implicit) * n + i] = handed_on
    start, time_bar = stage_of(row, 0, n), shifted(bars, (STAGES + 1) * n)
    stretch = time_bar[0] * h
    for place in range(int(row[at.FIRST_OUTPUT]), int(row[at.END_OUTPUT])):
        output = int(s.order[place])
        share = (s.given[at.SETTINGS + 2 * n + output] - start[0]) / h
        state, later = shifted(solution, at.SUMMARY + n + output * n), 0.0
        for i in range(n):
            bar = given_bar[output * n + i]
            if implicit:
                out[i] += bar
            else:
                bars[STAGES * n + i] += bar
                later += bar * state[s.times * n + i]
                stretch += bar * (state[i] - start[1 + i])
                for j in range(STAGES - 1):
                    bars[j * n + i] += h * at.weight_within(j, share) * bar
        time_bar[0] -= later  # the output's own time does not move
        stretch -= later * share * h
    return stretch


@native
def undo(
    out: Pointer,
    fields: tuple[Pointer, ...],
    solution: Pointer,
    given_bar: Pointer,
    bars: Pointer,
    operands: int,
    margins: Pointer,
    margin_operands: int,
) -> None:
    """Undo the steps that are on the tape. It is called until none is `left`.

    `given_bar` is the cotangent of the states at the times. `out` gets those of the first state, of
    the slope's operands and of the margins' operands. They are zero if the solve failed.
    `bars` has those of a step's slopes, of its start from its outputs and of the time, and a flag.
    """
    s = System(*fields)
    n, left, is_new = s.states, int(s.left[0]), True
    time_bar, before_tiny = shifted(bars, (STAGES + 1) * n), shifted(bars, (STAGES + 1) * n + 1)
    if not left:
        fill(out, 0.0, n + operands + margin_operands)
        fill(bars, 0.0, (STAGES + 1) * n + 2)
        if not solution[at.SUCCESS]:
            return
        left = int(solution[at.STEPS])
    s.left[0], place = max(0, left - s.rows), left % s.rows
    for _ in range(min(left, s.rows)):
        place = place - 1 if place else s.rows - 1
        row = shifted(s.tape, place * at.row_size(n))
        is_tiny = row[at.SWITCH] >= 0 or abs(row[at.SIZE]) < TINY * abs(stage_of(row, 0, n)[0])
        is_pinned = before_tiny[0] > 0 or (
            row[at.IS_IMPLICIT] > 0 and row[at.END_OUTPUT] > row[at.FIRST_OUTPUT]
        )
        if is_pinned:
            time_bar[0] = 0.0
        stretch = _take_outputs(s, row, out, bars, solution, given_bar)
        if row[at.IS_IMPLICIT]:
            _implicit_stages(s, row, out, bars, 1 + n + operands, is_new)
            stretch += _collect(s, row, out, bars, 1 + n + operands, 1)
        else:
            _explicit_stages(s, row, out, bars, 1 + n + operands)
            stretch += _collect(s, row, out, bars, 1 + n + operands, 0)
        if is_pinned and not is_tiny:
            time_bar[0] -= stretch / row[at.SIZE]
        elif not is_tiny:
            _follow(s, row, out, stretch)
        before_tiny[0] = is_tiny
        is_new = not row[at.IS_IMPLICIT]
        factor = _cross(s, row, margins, out) if row[at.SWITCH] >= 0 else 0.0
        if factor:
            for i in range(n + margin_operands):
                out[i if i < n else i + operands] += factor * s.pulled[1 + i]
    if s.left[0]:
        return
    s.point[0] = s.given[at.START]
    for i in range(n):
        s.point[1 + i], s.point[n + 1 + i] = s.given[at.SETTINGS + n + i], bars[i]
    run(s.pullback, s.point, s.pulled, s.memory)
    add_scaled(out, 1.0, shifted(s.pulled, 1), (n + operands) if solution[at.STEPS] else 0)
    for output in range(s.times):
        if s.given[at.SETTINGS + 2 * n + output] == s.given[at.START]:
            add_scaled(out, 1.0, shifted(given_bar, output * n), n)
