"""The modified Bessel function K of any real order, with its slopes.

K(x) is the integral of exp(-x cosh t) cosh(order t) over t > 0. That falls so fast and is so smooth
that the trapezoidal rule is exact to rounding with about twenty points, and a few hundred as x
nears 1e-30. One formula thus serves every order and argument.
"""

import math
from typing import Any

from chainsweep.compiler.simd.ieee import exp, expm1, floor, hypot, log, log1p, sqrt
from chainsweep.compiler.simd.lanes import where
from chainsweep.compiler.simd.recurrences import repeat_while

NEGLIGIBLE = 2.0**-56
MOST_ORDER = 1e15  # beyond it the peak is narrower than rounding, and the result is NaN


def log_kve(order: Any, x: Any) -> list[Any]:
    """log(e^x K(x)), and its slopes by the order, which is not negative, and by x.

    At s = t - `peak`, with m = e^s - 1, the integrand's logarithm has fallen from its peak by
    order (m - s) + m `product`, where `product` is m `decay` and `decay` is x e^-t / 2. Each is
    kept up by a recurrence that does not cancel, so a point costs one exponential.
    """
    x = where((x > 0.0) & (order < MOST_ORDER), x, math.nan)
    radius = hypot(order, x)
    excess = order * (order / (radius + x))  # radius - x
    peak = log1p((order + excess) / x)
    width = 0.61 / sqrt(6.0 + radius)
    reach = 20.0 / radius + sqrt((20.0 / radius) * (20.0 / radius + 4.0))  # to a fall of 40
    t = where(peak > reach, floor((peak - reach) / width) * width, 0.0)
    rise, mirror_step = expm1(width), exp(-2.0 * order * width)
    fall = rise / (1.0 + rise)

    def unfinished(s: Any, term: Any, total: Any, *_: Any) -> Any:
        return (s < width) | (term > NEGLIGIBLE * total)

    def step(s: Any, _: Any, total: Any, by_order: Any, by_x: Any, weight: Any, *rest: Any) -> Any:
        m, growth, decay, product, mirror = rest
        above = (order + product) * m  # x cosh t - radius
        term = weight * exp(order * s - above)
        both = term + term * mirror  # with its mirror image at -t
        sums = total + both, by_order + (s + peak) * (term - term * mirror), by_x + both * above
        ahead = m + growth * rise, growth + growth * rise, decay - decay * fall
        return s + width, term, *sums, 1.0, *ahead, product + decay * fall, mirror * mirror_step

    s, decay = t - peak, 0.5 * x * exp(-t)
    m, weight = expm1(s), where(t > 0.0, 1.0, 0.5)
    factors = m, exp(s), decay, decay * m, exp(-2.0 * order * t)
    _, _, total, by_order, by_x, *_ = repeat_while(
        unfinished, step, s, 0.0, 0.0, 0.0, 0.0, weight, *factors
    )
    value = (order * peak - excess) + log(0.5 * width * total)
    return [value, by_order / total, -(by_x / total + excess) / x]
