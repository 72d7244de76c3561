"""The geometry of rays from a target's centre, which the radial criterion and check need."""

import math
from typing import Any

from chainsweep.compiler.jit import inline
from chainsweep.compiler.simd.elementary import quick_exp
from chainsweep.mcmc.protocols import Rays
from chainsweep.settings import Floats

NUDGE = 2.0**-20
BEND = 0.06  # the second difference of the log density allowed within a panel
OVERWHELMING = 30.0  # a log density this far above that at x decides the answer


@inline
def steepness(density: Rays, ray: Any, x: Floats, r: float) -> float:
    """r dU/dr. It passes d - 1 at the radial mode."""
    outer, inner = (
        density.potential_on_ray(ray, x, r * (1 + NUDGE)),
        density.potential_on_ray(ray, x, r * (1 - NUDGE)),
    )
    return (outer - inner) / (2 * NUDGE)


def radial_mode(density: Rays, x: Floats) -> float:
    """Where the radial law peaks on the ray through x, as a multiple of x - centre."""
    ray, wanted = density.ray(x), len(x) - 1
    low, r, high = 0.0, 1.0, math.inf
    for _ in range(200):
        ratio = steepness(density, ray, x, r) / wanted
        low, high = (r, high) if ratio < 1 else (low, r)  # NaN is beyond the support
        if abs(ratio - 1) < 1e-7 or high < low * (1 + 1e-7):
            break
        excess = 4.0 if math.isnan(ratio) else min(max(ratio, 1e-6), 1e6)
        r /= math.sqrt(excess)  # exact if Gaussian
        margin = (high - low) / 10
        if low > 0 and high < math.inf and not low + margin < r < high - margin:
            r = math.sqrt(low * high)  # bisect: at a kink the update above only hops across
    return r


@inline
def radial_cdf(density: Rays, x: Floats) -> float:
    """The share of the radial law that lies nearer the centre than x: uniform under the target."""
    ray = density.ray(x)
    at_x = density.potential_on_ray(ray, x, 1.0)
    nearer = _mass(density, ray, x, at_x, -1.0)
    return 1.0 if nearer == math.inf else nearer / (nearer + _mass(density, ray, x, at_x, 1.0))


@inline
def _mass(density: Rays, ray: Any, x: Floats, at_x: float, side: float) -> float:
    """Integrate r^d exp(-U) over log r on one side of x, in panels that follow its bend."""
    dimension = len(x)
    t, start, total = 0.0, 0.0, 0.0
    half = side * math.sqrt(BEND / (2.5 * dimension))
    for _ in range(300):
        middle = dimension * (t + half) + at_x - _potential(density, ray, x, t + half)
        end = dimension * (t + 2 * half) + at_x - _potential(density, ray, x, t + 2 * half)
        if middle > OVERWHELMING:
            return math.inf
        bend = 2 * middle - start - end
        first, second, third = quick_exp(start), quick_exp(middle), quick_exp(end)
        # Far down a tail a panel may be cruder, since it holds little.
        allowed = min(BEND * math.sqrt(1 + 0.3 * total / (abs(half) * max(first, third))), 1.0)
        if not abs(bend) < 2 * allowed and abs(half) > 1e-7:
            half *= 0.5
            continue
        if not end > -math.inf:  # the edge of the support
            break
        area = _mean_of_exp(first, second, middle - start)
        area += _mean_of_exp(second, third, end - middle)
        total += abs(half) * area * (1 + bend / 12)
        if end < middle and third * abs(half) < 1e-6 * total * (middle - end):
            break
        t, start = t + 2 * half, end
        half *= math.sqrt(allowed / max(abs(bend), allowed / 4))
    return total


@inline
def _potential(density: Rays, ray: Any, x: Floats, log_r: float) -> float:
    return density.potential_on_ray(ray, x, quick_exp(log_r))


@inline
def _mean_of_exp(first: float, last: float, rise: float) -> float:
    return (last - first) / rise if abs(rise) > 1e-5 else 0.5 * (first + last)
