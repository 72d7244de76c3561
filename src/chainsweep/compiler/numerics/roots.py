"""Roots of equations. Each method goes on to the last bits, so that a root is smooth."""

import math

from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.numerics import BAD_BRACKET, EPSILON, FOUND, NOT_CONVERGED
from chainsweep.compiler.numerics.pointers import Pointer, add_scaled, copy, fill, run, shifted

POLISH = 60  # iterations beyond the user's tolerance, at most
MOST_DOGLEGS = 300


@inline
def _interpolated(x: float, fx: float, last: float, flast: float, far: float, ffar: float) -> float:
    """The step to the root of the secant, or of the inverse parabola if the three points differ."""
    if last == far:
        return -fx * (x - last) / (fx - flast)
    near_slope, far_slope = (flast - fx) / (last - x), (ffar - fx) / (far - x)
    return -fx * (ffar * far_slope - flast * near_slope) / (far_slope * near_slope * (ffar - flast))


@native
def bracketed(
    out: Pointer, function: Pointer, memory: Pointer, given: Pointer, halves: int
) -> None:
    """Brent's method or bisection. `given` has the two ends, xtol, rtol and the most iterations.

    `out` gets the root and the status, and has room for the function's value after them.
    """
    value, last, x = shifted(out, 2), given[0], given[1]
    run(function, given, value, memory)
    flast = value[0]
    run(function, shifted(given, 1), value, memory)
    fx, far, ffar, step, older = value[0], last, flast, x - last, x - last
    status = NOT_CONVERGED if flast <= 0.0 <= fx or fx <= 0.0 <= flast else BAD_BRACKET
    left = 0 if status == BAD_BRACKET else int(given[4]) + 1
    while left:
        if (fx < 0.0) != (flast < 0.0):  # the root is always between x and `far`
            far, ffar, step, older = last, flast, x - last, x - last
        if abs(ffar) < abs(fx):
            last, flast, x, fx, far, ffar = x, fx, far, ffar, x, fx
        half, least = 0.5 * (far - x), 2 * EPSILON * abs(x) + 1e-8 * given[2]
        if status != FOUND and (fx == 0.0 or 2 * abs(half) < given[2] + given[3] * abs(x)):
            status, left = FOUND, POLISH
        left -= 1
        if fx == 0.0 or abs(half) <= least or not left:
            break
        bound, step, older = min(abs(older), 3 * abs(half) - least), half, step
        guess = _interpolated(x, fx, last, flast, far, ffar)
        if not halves and bound > least and abs(fx) < abs(flast) and 2 * abs(guess) < bound:
            step = guess
        else:
            older = half
        last, flast = x, fx
        out[0] = x = x + (step if abs(step) > least else math.copysign(least, half))
        run(function, out, value, memory)
        fx = value[0]
        if math.isnan(fx):
            status, left = BAD_BRACKET, 0
    if status == NOT_CONVERGED and abs(0.5 * (far - x)) <= 2 * EPSILON * abs(x):
        status = FOUND
    out[0], out[1] = x if status == FOUND else math.nan, status


@native
def iterated(
    out: Pointer, function: Pointer, memory: Pointer, given: Pointer, size: int, derivatives: int
) -> None:
    """The secant method, Newton's or Halley's, on each entry of a vector.

    `given` has tol, rtol, the most iterations, the start and the secant's second start. `function`
    gives its values and then so many `derivatives`. `out` gets the roots and the status, and has
    room for six more vectors. An entry that does not converge is NaN.
    """
    values, last = shifted(out, size + 1), shifted(out, 4 * size + 1)
    flast, steps = shifted(last, size), shifted(last, 2 * size)
    copy(out, shifted(given, 3 + (0 if derivatives else size)), size)
    if not derivatives:
        copy(last, shifted(given, 3), size)
        run(function, last, flast, memory)
    converged, left, is_found = 0, int(given[2]), False
    for iteration in range(left + POLISH):
        run(function, out, values, memory)
        converged, settled = 0, 0
        for i in range(size):
            x, fx = out[i], values[i]
            if derivatives:
                step = fx / values[size + i]
                bend = (
                    0.5 * step * values[2 * size + i] / values[size + i] if derivatives > 1 else 0
                )
                step /= 1.0 - bend if abs(bend) < 1.0 or size > 1 else 1.0
            else:
                if size == 1 and not iteration and abs(fx) < abs(flast[i]):  # as SciPy orders them
                    x, fx, last[i], flast[i] = last[i], flast[i], x, fx
                step = fx * (x - last[i]) / (fx - flast[i])
            is_close = iteration > 0 and steps[i] <= given[0] + given[1] * abs(x)
            if fx == 0.0 or (is_close and not abs(step) < steps[i]):  # only rounding is left
                step = 0.0
            out[i], last[i], flast[i], steps[i] = x - step, x, fx, abs(step)
            converged += abs(step) <= given[0] + given[1] * abs(x)
            settled += not abs(step) > 1e-10 * abs(x)
        is_found = converged == size
        if (settled == size and (is_found or size > 1)) or (iteration + 1 >= left and not is_found):
            break
    for i in range(size):
        if not steps[i] <= given[0] + given[1] * abs(last[i]):
            out[i] = math.nan
    out[size] = FOUND if converged else NOT_CONVERGED


@inline
def _length(x: Pointer, scales: Pointer, size: int) -> float:
    squares = 0.0
    for i in range(size):
        squares += (scales[i] * x[i]) ** 2
    return math.sqrt(squares)


@inline
def _dot(a: Pointer, b: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@inline
def _dogleg(step: Pointer, here: Pointer, scales: Pointer, radius: float, n: int) -> None:
    """Go as far as `radius` allows: down the steepest slope, and then towards Newton's step."""
    newton, jacobian = shifted(here, n), shifted(here, 2 * n)
    full = _length(newton, scales, n)
    if full <= radius:
        copy(step, newton, n)
        return
    fill(step, 0.0, n)
    for i in range(n):
        add_scaled(step, -here[i], shifted(jacobian, i * n), n)
    for j in range(n):
        step[j] /= scales[j] ** 2
    slope, bend, overlap = _length(step, scales, n), 0.0, 0.0
    for i in range(n):
        bend += _dot(shifted(jacobian, i * n), step, n) ** 2
    first = min(slope**3 / bend, radius)
    for j in range(n):
        step[j] *= first / slope
        overlap += scales[j] ** 2 * step[j] * (newton[j] - step[j])
    if first < radius and full < math.inf:
        room, second = radius**2 - first**2, full**2 - first**2 - 2 * overlap
        share = room / (overlap + math.sqrt(overlap**2 + second * room))
        for j in range(n):
            step[j] += share * (newton[j] - step[j])


@native
def coupled(out: Pointer, function: Pointer, memory: Pointer, start: Pointer, n: int) -> None:
    """Powell's dogleg method, as in `fsolve`, for n equations in n unknowns.

    `function` gives their values, Newton's step and the Jacobian. `out` gets the root, the status
    and those three, and has room for them again and for three more vectors.
    """
    width, here = n * (n + 2), shifted(out, n + 1)
    there, scales = shifted(here, width), shifted(here, 2 * width)
    step, trial = shifted(scales, n), shifted(scales, 2 * n)
    copy(out, start, n)
    run(function, out, here, memory)
    radius = error = math.inf
    for iteration in range(MOST_DOGLEGS):
        for j in range(n):  # the longest that each column has been, which makes it free of units
            squares = 0.0
            for i in range(n):
                squares += here[(2 + i) * n + j] ** 2
            length = math.sqrt(squares)
            scales[j] = max(scales[j], length) if iteration else length or 1.0
        size = _length(out, scales, n) + 1e-6 * _length(start, scales, n)
        radius = radius if iteration else 100 * (size or 1.0)
        squares = _dot(here, here, n)
        if squares == 0.0:
            error = 0.0
            break
        error = _length(shifted(here, n), scales, n) / size
        _dogleg(step, here, scales, radius, n)
        for j in range(n):
            trial[j] = out[j] + step[j]
        run(function, trial, there, memory)
        gain, hope = squares - _dot(there, there, n), squares
        for i in range(n):
            hope -= (here[i] + _dot(shifted(here, (2 + i) * n), step, n)) ** 2
        length = _length(step, scales, n)
        radius = 2 * length if gain > 0.5 * hope else radius if gain > 0.1 * hope else 0.5 * length
        if gain > 0.0:
            copy(out, trial, n)
            copy(here, there, width)
        if not length > 1e-11 * size:
            break
    out[n] = FOUND if error < 1e-6 else NOT_CONVERGED
    if out[n] != FOUND:
        fill(out, math.nan, n)
