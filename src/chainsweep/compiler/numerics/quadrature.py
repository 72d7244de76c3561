"""Integrate over [0, 1] by bisecting the worst panel, with Gauss and Kronrod's 21 points on each.

The interval is first cut wherever a switch of the integrand changes (see `stepping`). Towards a
singular end, the panels' integrals fall geometrically, so Aitken's rule sums those that are left.
The gradient is that of the same sums, on the same panels.
"""

import math

import numpy as np

from chainsweep.compiler.emit.layout import SHARPENED
from chainsweep.compiler.emit.native import native
from chainsweep.compiler.jit import inline
from chainsweep.compiler.numerics import EPSILON
from chainsweep.compiler.numerics.pointers import (
    Pointer,
    add_scaled,
    fill,
    first_change,
    run,
    shifted,
)

# fmt: off
_NODES = [
    0.995657163025808081, 0.973906528517171720, 0.930157491355708226, 0.865063366688984511,
    0.780817726586416897, 0.679409568299024406, 0.562757134668604683, 0.433395394129247191,
    0.294392862701460198, 0.148874338981631211,
]
_KRONROD = [
    0.011694638867371874, 0.032558162307964727, 0.054755896574351996, 0.075039674810919953,
    0.093125454583697606, 0.109387158802297642, 0.123491976262065851, 0.134709217311473326,
    0.142775938577060081, 0.147739104901338491,
]
_GAUSS = [
    0, 0.066671344308688138, 0, 0.149451349150580593, 0, 0.219086362515982044,
    0, 0.269266719309996355, 0, 0.295524224714752870,
]
# fmt: on
NODES = np.array([*(-x for x in _NODES), 0.0, *_NODES[::-1]])
KRONROD = np.array([*_KRONROD, 0.149445554002916906, *_KRONROD[::-1]])
GAUSS = np.array([*_GAUSS, 0.0, *_GAUSS[::-1]])
POINTS = len(NODES)

# A panel's row. `SUM` is the rule's and `TAIL` Aitken's; `BEST` is either, or 0 once it is cut.
LOW, HIGH, SUM, TAIL, BEST, ERROR, MASS, PARENT, SIBLING, ENDS, SWITCH, WEIGHT, ROW = range(13)
AT_LOW, AT_HIGH = 1, 2  # the bits of `ENDS`: which ends of its piece a panel touches
MOST_PANELS, MOST_PIECES, PROBES = 2000, 200, 16
LOOSEST, USABLE = 1e-7, 1e-5  # errors as shares of the integral of |f|: to aim for, and to accept
NARROW = 2.0**-22  # in a narrower panel at an end, rounding would spoil Aitken's sum
EDGE = 1e-13  # the integrand may be undefined at the very ends


@inline
def _add_panel(
    row: Pointer, low: float, high: float, function: Pointer, work: Pointer, memory: Pointer
) -> None:
    half, values, result = 0.5 * (high - low), shifted(work, 2), shifted(work, 2 + POINTS)
    kronrod = gauss = mass = spread = 0.0
    for k in range(POINTS):
        work[0] = low + half + half * NODES[k]
        run(function, work, result, memory)
        values[k] = result[0]
        kronrod, gauss = kronrod + KRONROD[k] * values[k], gauss + GAUSS[k] * values[k]
    for k in range(POINTS):
        mass += KRONROD[k] * abs(values[k])
        spread += KRONROD[k] * abs(values[k] - 0.5 * kronrod)
    share = min(1.0, 200 * abs(kronrod - gauss) / spread) if spread else 0.0  # QUADPACK's scaling
    row[LOW], row[HIGH], row[SUM], row[BEST] = low, high, half * kronrod, half * kronrod
    row[ERROR], row[MASS] = half * spread * share * math.sqrt(share), half * mass
    row[TAIL], row[PARENT], row[SWITCH], row[WEIGHT] = math.nan, -1.0, -1.0, 1.0


@inline
def _end_of_piece(
    low: float, function: Pointer, work: Pointer, memory: Pointer, switches: int
) -> tuple[float, int]:
    """The first number after `low` at which a switch has changed, and which; or 1 and -1."""
    before, after = shifted(work, 2), shifted(work, 3 + switches)
    work[0] = near = max(low, EDGE)
    run(function, work, before, memory)
    far, switch, probe = 1.0, -1, 0
    while probe < PROBES if switch < 0 else near < 0.5 * (near + far) < far:
        probe += 1
        work[0] = (
            min(low + (1.0 - low) * probe / PROBES, 1.0 - EDGE)
            if switch < 0
            else 0.5 * (near + far)
        )
        run(function, work, after, memory)
        changed = first_change(shifted(before, 1), shifted(after, 1), switches)
        if changed < 0:
            near = work[0]
        else:
            far, switch = work[0], changed
    return far, switch


@inline
def _extrapolate(panel: Pointer, parent: Pointer, sibling: Pointer) -> None:
    """Take Aitken's sum for a panel at an end, if that has the smaller error."""
    ratio = panel[SUM] / parent[SUM]
    if 0.0 < ratio < 1.0:
        panel[TAIL] = sibling[SUM] * ratio / (1.0 - ratio)
        error = 4.0 * abs(parent[TAIL] - sibling[SUM] - panel[TAIL]) / (1.0 - ratio)
        if error < panel[ERROR]:
            panel[BEST], panel[ERROR] = panel[TAIL], error


@native
def integrate(
    out: Pointer,
    function: Pointer,
    memory: Pointer,
    given: Pointer,
    switches: int,
    panels: Pointer,
    serial: Pointer,
    work: Pointer,
    is_replay: int,
) -> None:
    """`given` has epsabs and epsrel. `out` gets the integral, its error, its panels and a serial.

    A replay only makes sure that `panels` are those of this integral.
    """
    if is_replay and out[3] == serial[0]:
        return
    count, low = 0, 0.0
    while low < 1.0:
        high, switch = 1.0, -1
        if switches and count < MOST_PIECES:
            high, switch = _end_of_piece(low, function, work, memory, switches)
        row = shifted(panels, count * ROW)
        _add_panel(row, low, high, function, work, memory)
        row[ENDS], row[SWITCH], count, low = AT_LOW + AT_HIGH, switch, count + 1, high
    mass = 0.0
    while True:
        before = mass
        total, error, mass, worst, largest = 0.0, 0.0, 0.0, -1, 0.0
        for k in range(count):
            row = shifted(panels, k * ROW)
            total, error, mass = total + row[BEST], error + row[ERROR], mass + row[MASS]
            is_settled = row[BEST] == row[TAIL] and row[ERROR] < 0.25 * USABLE * before
            if row[ERROR] > largest and row[HIGH] - row[LOW] > (
                NARROW if is_settled else 4096 * EPSILON * row[HIGH]
            ):
                worst, largest = k, row[ERROR]
        wanted = min(max(given[0], given[1] * abs(total), 100 * EPSILON * mass), LOOSEST * mass)
        if memory[SHARPENED]:
            wanted = max(100 * memory[SHARPENED] * wanted, 100 * EPSILON * mass)
        if not error > wanted or largest * count < 0.1 * error or count + 2 > MOST_PANELS:
            break
        parent = shifted(panels, worst * ROW)
        middle = 0.5 * (parent[LOW] + parent[HIGH])
        for side in range(2):
            row = shifted(panels, (count + side) * ROW)
            low, high = (middle, parent[HIGH]) if side else (parent[LOW], middle)
            _add_panel(row, low, high, function, work, memory)
            row[ENDS], row[PARENT], row[SIBLING] = (
                int(parent[ENDS]) & (1 + side),
                worst,
                count + 1 - side,
            )
        for side in range(2):
            row = shifted(panels, (count + side) * ROW)
            if row[ENDS]:
                _extrapolate(row, parent, shifted(panels, int(row[SIBLING]) * ROW))
        parent[BEST] = parent[ERROR] = parent[MASS] = parent[WEIGHT] = 0.0
        count += 2
    for k in range(count):  # `WEIGHT` becomes the derivative of the total by each panel's `SUM`
        row = shifted(panels, k * ROW)
        if row[BEST] == row[TAIL] and row[MASS]:
            parent = shifted(panels, int(row[PARENT]) * ROW)
            gap = parent[SUM] - row[SUM]
            row[WEIGHT] += row[TAIL] / row[SUM] + row[TAIL] / gap - 1.0
            parent[WEIGHT] -= row[TAIL] / gap
            panels[int(row[SIBLING]) * ROW + WEIGHT] += row[SUM] / gap
    serial[0] += 1.0
    is_usable = error <= max(wanted, USABLE * mass, given[0])
    out[0], out[1], out[2], out[3] = total if is_usable else math.nan, error, count, serial[0]


@native
def pull_back(
    out: Pointer,
    solution: Pointer,
    function: Pointer,
    pullback: Pointer,
    operands: int,
    margins: Pointer,
    margin_operands: int,
    memory: Pointer,
    switches: int,
    panels: Pointer,
    work: Pointer,
) -> None:
    """`out` gets the derivatives by the integrand's operands, and then by the margins'."""
    pulled = shifted(work, 2 + switches)
    fill(out, 0.0, operands + margin_operands)
    for k in range(int(solution[2]) if abs(solution[0]) < math.inf else 0):
        row = shifted(panels, k * ROW)
        half = 0.5 * (row[HIGH] - row[LOW])
        for j in range(POINTS if row[WEIGHT] else 0):
            work[0], work[1] = row[LOW] + half + half * NODES[j], row[WEIGHT] * half * KRONROD[j]
            run(pullback, work, pulled, memory)
            add_scaled(out, 1.0, shifted(pulled, 1), operands)
        if row[SWITCH] >= 0:  # a jump that moves adds the gap between its sides
            jump = 0.0
            for side in -1.0, 1.0:
                work[0] = row[HIGH] * (1.0 + side * 8 * EPSILON)
                run(function, work, pulled, memory)
                jump += side * pulled[0]
            fill(shifted(work, 1), 0.0, switches)
            work[1 + int(row[SWITCH])] = 1.0
            run(margins, work, pulled, memory)
            factor = jump / pulled[0]
            if abs(factor) < math.inf:
                add_scaled(shifted(out, operands), factor, shifted(pulled, 1), margin_operands)
