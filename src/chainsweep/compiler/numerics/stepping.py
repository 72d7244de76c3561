"""Solve an initial value problem, with explicit steps until it turns stiff and then implicit ones.

A *switch* is a comparison or a rounding in the right-hand side, which may jump where one changes.
No error estimate holds across a jump, so steps close in on it, and cross it with one tiny *hop*.
"""

import math

import numpy as np

from chainsweep.compiler.emit.layout import BLEW_UP, SHARPENED
from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.numerics import EPSILON, stages
from chainsweep.compiler.numerics import system as at
from chainsweep.compiler.numerics.pointers import Pointer, copy, fill, first_change, run, shifted
from chainsweep.compiler.numerics.system import System, stage_of, tolerance
from chainsweep.compiler.numerics.tableaux import STAGES
from chainsweep.compiler.tolerances import SHARE_OF_SMALL, SMALL, sharpened

ONE = 1023 << 52  # the bits of 1.0
MOST_STEPS = (
    100_000  # rejected ones included, beyond those that the times and the user's limits call for
)
MOST_HOPS = 2000  # after which a switch is taken to chatter, and is left to the error control
HOP = 1e-8  # as a share of a usual step
PATIENCE = 10  # steps that must speak for the other kind of step
WORTH_IMPLICIT = 100  # explicit steps: if fewer are left, or none were yet taken, they are cheaper
QUICK_ITERATIONS = 3  # of Newton's method; more call for a new Jacobian


@inline
def _growth(squared_error: float) -> float:
    """The factor for the next step's size: nearly 0.9 times the error to the power -1/5.

    The next step waits for it, so it takes a float's bits for its logarithm, which is within 5%.
    """
    if not squared_error < math.inf:
        return 0.2
    bits = ONE + (ONE - np.float64(squared_error).view(np.int64)) // 10
    return max(0.2, min(10.0, 0.88 * np.int64(bits).view(np.float64)))


@inline
def _first_size(s: System, start: Pointer) -> float:
    """A step in which the state changes by a hundredth."""
    size, speed = 0.0, 0.0
    for i in range(s.states):
        weight = 1.0 / tolerance(s.given, i, abs(start[1 + i]))
        size, speed = max(size, weight * abs(start[1 + i])), max(speed, weight * abs(s.slopes[i]))
    span = abs(s.given[at.END] - start[0])
    guess = max(0.01 * size, 1.0) / speed if speed > 0.0 else 1e-6 * span
    return max(min(guess, 0.01 * span), 1e-12 * abs(start[0]), 1e-100)


@at.apart
def _short_of_switch(s: System, start: Pointer, h: float, hop: float) -> float:
    """The size of a step that should end just before the first switch, or else of the hop over it.

    It bisects along the tangent, which is exact for a switch in time and soon close for any other.
    """
    n, near, far, trial = s.states, 0.0, abs(h), hop
    while True:
        s.point[0] = start[0] + math.copysign(trial, h)
        for i in range(n):
            s.point[1 + i] = start[1 + i] + math.copysign(trial, h) * s.slopes[i]
        run(s.slope, s.point, s.spare, s.memory)
        if first_change(shifted(s.slopes, n), shifted(s.spare, n), s.switches) < 0:
            near = trial
        else:
            far = trial
        if far <= hop:
            return hop
        if near == abs(h):  # the tangent misses it
            return 0.8 * near
        if far - near <= 0.5 * hop:
            return near
        trial = far if trial == hop else 0.5 * (near + far)


@inline
def _sort_times(s: System, times: Pointer, direction: float) -> None:
    for count in range(s.times):
        place = count
        while place and (times[int(s.order[place - 1])] - times[count]) * direction > 0.0:
            s.order[place] = s.order[place - 1]
            place -= 1
        s.order[place] = count


@inline
def _write_output(s: System, out: Pointer, row: Pointer, output: int, time: float) -> None:
    """The state at a time within an explicit step, or at the end of an implicit one."""
    n, width, h = s.states, s.states + s.switches, row[at.SIZE]
    state, start = shifted(out, at.SUMMARY + n + output * n), stage_of(row, 0, n)
    slope = shifted(s.slopes, (STAGES - 1) * width)
    if row[at.IS_IMPLICIT]:
        copy(state, shifted(stage_of(row, STAGES - 1, n), 1), n)
    else:
        share = (time - start[0]) / h
        for j in range(STAGES - 1):
            s.spare[j] = h * at.weight_within(j, share)
        for i in range(n):
            total = start[1 + i]
            for j in range(STAGES - 1):
                total += s.spare[j] * s.slopes[j * width + i]
            s.point[1 + i] = state[i] = total
        s.point[0] = time
        run(s.slope, s.point, slope, s.memory)
    copy(shifted(state, s.times * n), slope, n)


@at.apart
def _begin(s: System, out: Pointer, times: Pointer, direction: float) -> int:
    """Put the first point on the tape. Returns how many of the times are not beyond it."""
    n, start, done = s.states, stage_of(s.tape, 0, s.states), 0
    start[0] = s.given[at.START]
    copy(shifted(start, 1), shifted(s.given, at.SETTINGS + n), n)
    run(s.slope, start, s.slopes, s.memory)
    copy(shifted(out, at.SUMMARY), s.slopes, n)
    while done < s.times:
        output = int(s.order[done])
        if (times[output] - start[0]) * direction > 0.0:
            break
        for i in range(n):
            place = at.SUMMARY + n + output * n + i
            out[place] = start[1 + i] if times[output] == start[0] else math.nan
            out[place + s.times * n] = s.slopes[i]
        done += 1
    return done


@inline
def _read_settings(s: System, scale: float) -> float:
    """Fill in `given`, for a solution of some scale. Returns how many steps may be tried."""
    given = s.given
    copy(given, s.asked, at.SETTINGS + 2 * s.states + s.times)
    asked = abs(given[at.END] - given[at.START]) / given[at.MAX_STEP]
    asked += given[at.MAX_COUNT] if given[at.MAX_COUNT] < math.inf else 0.0
    allowed = MOST_STEPS + s.times + min(asked, 9 * MOST_STEPS)
    for i in range(s.states if scale < 1.0 else 0):
        given[at.SETTINGS + i] = min(given[at.SETTINGS + i], SHARE_OF_SMALL * scale)
    if not s.memory[SHARPENED]:
        return allowed
    for i in range(s.states):
        rtol, atol = s.asked[at.RTOL], given[at.SETTINGS + i]
        given[at.RTOL], given[at.SETTINGS + i] = sharpened(rtol, atol, s.memory[SHARPENED])
    given[at.MAX_COUNT] *= 10
    return 10 * allowed


@inline
def _march(s: System, out: Pointer, stop: int) -> float:
    """Take all the steps, or else repeat those before `stop`.

    Returns the size of the largest state, or any size that shows it not to be small.
    """
    n, width, given, peak = s.states, s.states + s.switches, s.given, 0.0
    allowed = _read_settings(s, out[at.SCALE])
    times, direction = shifted(given, at.SETTINGS + 2 * n), 1.0
    if given[at.END] < given[at.START]:
        direction = -1.0
    _sort_times(s, times, direction)
    done, final = _begin(s, out, times, direction), times[int(s.order[s.times - 1])]
    row, place, time = s.tape, 0, given[at.START]
    usual = given[at.FIRST_STEP] or _first_size(s, stage_of(row, 0, n))
    steps = count = hops = votes = implicit = 0
    limit, age, is_retry = math.inf, -1, False  # the age of the Jacobian in steps, if there is one
    s.serial[0] += 1.0

    while done < s.times and steps != stop and allowed > 0 and count < given[at.MAX_COUNT]:
        allowed -= 1
        goal = times[int(s.order[done])] if implicit else final
        size = min(usual, given[at.MAX_STEP], limit)
        end = goal if size >= abs(goal - time) else time + direction * size
        h, start = end - time, stage_of(row, 0, n)
        if not (abs(h) > 0.0 and usual > 4 * EPSILON * abs(time)):
            s.memory[BLEW_UP] = 1.0
            break
        row[at.SIZE], row[at.IS_IMPLICIT], row[at.FIRST_OUTPUT] = h, implicit, done
        if implicit:
            if age < 0:
                at.linearise(s, start, False)
                age = 0
            iterations = stages.implicit_stages(s, row, end)
            if not iterations:
                usual, age = (usual, -1) if age else (0.25 * abs(h), 0)
                continue
        else:
            stages.explicit_stages(s, row, end)
        last = STAGES - 2 + implicit
        slope = shifted(s.slopes, last * width)

        row[at.SWITCH] = first_change(shifted(s.slopes, n), shifted(slope, n), s.switches)
        if row[at.SWITCH] >= 0:
            hop = max(HOP * min(usual, abs(final - given[at.START])), 16 * EPSILON * abs(time))
            if hops >= MOST_HOPS:
                row[at.SWITCH] = -1
            elif abs(h) > 1.5 * hop:
                limit = _short_of_switch(s, start, h, hop)
                continue

        error = stages.squared_error(s, row, implicit)
        if row[at.SWITCH] >= 0 and abs(h) <= 24 * EPSILON * abs(time) and error < math.inf:
            error = 0.0  # no hop could be shorter
        if not error <= 1.0:
            usual, is_retry = abs(h) * _growth(error), True
            continue
        growth = min(_growth(error), 1.0 if is_retry else math.inf)
        is_cut = size < usual or end == goal  # which says nothing against the usual size
        usual = max(usual if is_cut and growth >= 1.0 else 0.0, abs(h) * growth)
        steps, count, hops = steps + 1, count + 1, hops + (row[at.SWITCH] >= 0)
        time, limit, is_retry = end, math.inf, False
        while done < s.times and (times[int(s.order[done])] - time) * direction <= 0.0:
            _write_output(s, out, row, int(s.order[done]), times[int(s.order[done])])
            done, count = done + 1, 0
        row[at.END_OUTPUT] = done
        for i in range(n if peak < SMALL else 0):
            peak = max(peak, abs(start[1 + i]), abs(stage_of(row, last, n)[1 + i]))

        if implicit:
            age = -1 if iterations > QUICK_ITERATIONS else age + 1
            votes = votes + 1 if abs(h) * s.shape[at.RADIUS] < 0.5 else 0
        elif steps > 2 * PATIENCE and abs(final - time) > WORTH_IMPLICIT * usual:
            votes = (
                votes + 1
                if n <= at.MOST_IMPLICIT and stages.is_stiff(s, row)
                else max(votes - 1, 0)
            )
        if votes >= PATIENCE:
            implicit, votes, age = 1 - implicit, 0, -1
        if done < s.times and steps != stop:
            place = place + 1 if place + 1 < s.rows else 0
            point, row = stage_of(row, last, n), shifted(s.tape, place * at.row_size(n))
            copy(stage_of(row, 0, n), point, n + 1)
            copy(s.slopes, slope, width)

    if stop < 0:
        out[at.SUCCESS], out[at.STEPS], out[at.SERIAL] = done == s.times, steps, s.serial[0]
        if done < s.times:
            fill(shifted(out, at.SUMMARY), math.nan, n + 2 * s.times * n)
    return peak


@native
def solve(out: Pointer, fields: tuple[Pointer, ...], is_replay: int) -> None:
    """Solve, or else make sure that the tape ends with the next steps to be undone."""
    s, stop = System(*fields), -1
    if is_replay:
        if not out[at.SUCCESS] or (not s.left[0] and out[at.SERIAL] == s.serial[0]):
            return
        stop = int(s.left[0] or out[at.STEPS])
    else:
        out[at.SCALE] = 1.0
    while True:
        peak = _march(s, out, stop)
        if is_replay or not (out[at.SUCCESS] and 1e-90 < peak < SMALL * out[at.SCALE]):
            return
        out[at.SCALE] = peak
