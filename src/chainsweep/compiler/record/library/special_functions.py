"""The incomplete gamma and beta functions, and Bessel's K, as formulas on nodes.

The first two are found in logarithms. The tail on x's side of the mean is a kernel over a continued
fraction, and the other tail is its complement.
"""

import functools
import math
import sys
from collections.abc import Callable

from chainsweep.compiler.graph.nodes import Node, call, where, with_slopes
from chainsweep.compiler.operations.iterated import BETA_FRACTION, GAMMA_FRACTION, LOG_KVE
from chainsweep.compiler.record.ufuncs import FORMULAS, equal, exp, floor, gammaln, log, log1p
from chainsweep.compiler.simd.elementary import polynomial
from chainsweep.compiler.simd.special import DIGAMMA, LOG_ROOT_TAU, SHIFT, STIRLING

Tails = tuple[Node, Node]  # the logarithms of the lower and the upper

CENTRAL = 1e-17  # below this, a symmetric density is flat to rounding
MOST_FREEDOM = 1e100  # a t distribution with more degrees than this, or infinitely many, is normal
MOST_HALVES = 20  # up to this order, K of half an odd number is written out


def _log_peak(a: Node) -> tuple[Node, Node]:
    """log(a^a e^-a / Γ(a)) and its slope, without the cancellation at a large shape."""
    inverse, small = 1.0 / a, a < SHIFT
    series = 0.5 * log(a) - LOG_ROOT_TAU - inverse * polynomial(inverse * inverse, STIRLING)
    slope = inverse * (0.5 + inverse * polynomial(inverse * inverse, DIGAMMA))
    return (
        where(small, a * (log(a) - 1.0) - gammaln(a), series),
        where(small, log(a) - call("digamma", a), slope),
    )


def _log_ratio(ratio: Node, excess: Node) -> Node:
    """log(ratio), with the digits that it has lost near 1 restored from ratio - 1."""
    ratio = where(ratio > sys.float_info.max, sys.float_info.max, ratio)  # its shape is then tiny
    return log(ratio) + where(abs(excess) < 0.5, (excess - (ratio - 1.0)) / ratio, 0.0)


def _varying(**shapes: Node) -> str:
    return "".join(name for name, shape in shapes.items() if shape.op != "constant")


def _tails(near: Node, lower: Node, is_empty: Node) -> Tails:
    """Both, from the one that was computed. At a tiny shape, rounding may have taken it past 1."""
    near = where(is_empty, -math.inf, where(near > 0.0, 0.0, near))
    far = log1p(-exp(near))
    return where(lower, near, far), where(lower, far, near)


def _is_ordinary(x: Node) -> Node:
    return (x > 0.0) & (x < math.inf)


def _is_extreme(x: Node) -> Node:
    return equal(x, 0.0) | equal(x, math.inf)


def gamma_tails(a: Node, x: Node) -> Tails:
    lower, by = (x < a + 1.5) & (a > 0.0), _varying(a=a)
    fraction, *slopes = GAMMA_FRACTION[by](a, x, lower)
    (peak, by_peak), ratio = _log_peak(a), _log_ratio(x / a, (x - a) / a)
    near = with_slopes(
        (a * ratio + (a - x)) + (peak - log(fraction)),
        (x, where(lower, fraction, -fraction) / x),
        *((a, ratio + by_peak - slope / fraction) for slope in slopes),
    )
    is_empty = (_is_extreme(a) | _is_extreme(x)) & (a >= 0.0) & (x >= 0.0) & ~equal(a, x)
    return _tails(near, lower, is_empty)


def beta_tails(a: Node, b: Node, x: Node, y: Node) -> Tails:
    """y is 1 - x, which a caller may know to more digits than x shows."""
    lower = (x <= 0.0) | (y > 0.0) & (a > 0.0) & ((x * (b + 1.0) < y * (a + 1.0)) | equal(b, 0.0))
    by, both, gap = _varying(a=a, b=b), a + b, a * y - b * x
    fraction, *slopes = BETA_FRACTION[by](a, b, x, y, lower)
    (peak_a, by_a), (peak_b, by_b), (peak, by_both) = map(_log_peak, (a, b, both))
    ratio_a, ratio_b = _log_ratio(x * (both / a), -gap / a), _log_ratio(y * (both / b), gap / b)
    shapes = {"a": (a, ratio_a + (by_a - by_both)), "b": (b, ratio_b + (by_b - by_both))}
    by_x = where(lower, fraction, -fraction) / (x * y)
    near = with_slopes(
        (a * ratio_a + b * ratio_b) + ((peak_a + peak_b - peak) - log(fraction)),
        (x, where(x < y, by_x, 0.0)),
        (y, where(x < y, 0.0, -by_x)),
        *((shapes[k][0], shapes[k][1] - s / fraction) for k, s in zip(by, slopes, strict=True)),
    )
    valid = (a >= 0.0) & (b >= 0.0) & _is_ordinary(both) & (x >= 0.0) & (y >= 0.0)
    return _tails(near, lower, valid & (equal(a, 0.0) | equal(b, 0.0) | equal(x * y, 0.0)))


def odds_tails(a: Node, b: Node, above: Node, below: Node) -> Tails:
    """The beta function's tails where the odds x / (1 - x) are above / below."""
    whole = above + below
    return beta_tails(a, b, where(above < math.inf, above / whole, 1.0), below / whole)


def symmetric_tails(z: Node, outside: Node, size: Node, log_density: Node) -> Tails:
    """From the log probability of being further from zero than z, which depends on z by `size`.

    Where that is negligible or has underflowed, they follow from the density at zero.
    """
    beyond, rise = outside - math.log(2), z * exp(log_density)
    within, central = log1p(-exp(beyond)), size < CENTRAL
    return (
        where(central, log(0.5 + rise), where(z < 0.0, beyond, within)),
        where(central, log(0.5 - rise), where(z < 0.0, within, beyond)),
    )


def student_tails(df: Node, z: Node) -> Tails:
    df = where(df > MOST_FREEDOM, MOST_FREEDOM, where(df > 0.0, df, math.nan))
    half = z.graph.constant(0.5)
    outside = odds_tails(half, 0.5 * df, z * z, df)[1]
    at_zero = -FORMULAS["betaln"](half, 0.5 * df) - 0.5 * log(df)
    return symmetric_tails(z, outside, z * z + z * z / df, at_zero)


def gennorm_tails(beta: Node, z: Node) -> Tails:
    size = FORMULAS["power"](abs(z), beta)
    at_zero = log(0.5 * beta) - gammaln(1.0 / beta)
    return symmetric_tails(z, gamma_tails(1.0 / beta, size)[1], size, at_zero)


def _bessel_k(order: Node, x: Node, scaled: bool = False) -> Node:
    order, shift = abs(order), x.graph.zero if scaled else x
    if order.is_number and order.value % 1 == 0.5 and order.value < MOST_HALVES:
        n = int(order.value)
        terms = [math.perm(n + k, 2 * k) / math.factorial(k) for k in range(n + 1)]
        return polynomial(0.5 / x, terms) * call("sqrt", (math.pi / 2) / x) * exp(-shift)
    value, by_order, by_x = LOG_KVE(order, x)
    inside = exp(with_slopes(value, (order, by_order), (x, by_x)) - shift)
    return where(_is_extreme(x) & (order < math.inf), 1.0 / abs(x), inside)


def _both_sides(lower: str, upper: str | None, tails: Callable[..., Tails]) -> None:
    for side, name in enumerate([lower, upper]):
        if name:
            FORMULAS[name] = lambda *operands, side=side: exp(tails(*operands)[side])


_both_sides("gammainc", "gammaincc", gamma_tails)
_both_sides("chdtr", "chdtrc", lambda df, x: gamma_tails(0.5 * df, 0.5 * x))
_both_sides("pdtr", "pdtrc", lambda k, mu: gamma_tails(where(k < 0.0, k, floor(k) + 1.0), mu)[::-1])
_both_sides("betainc", "betaincc", lambda a, b, x: beta_tails(a, b, x, 1.0 - x))
_both_sides("stdtr", None, student_tails)
FORMULAS |= {
    "kv": _bessel_k,
    "kve": functools.partial(_bessel_k, scaled=True),
    "kn": lambda n, x: _bessel_k(call("trunc", n), x),
    "k0": lambda x: _bessel_k(x.graph.zero, x),
    "k1": lambda x: _bessel_k(x.graph.one, x),
    "k0e": lambda x: _bessel_k(x.graph.zero, x, scaled=True),
    "k1e": lambda x: _bessel_k(x.graph.one, x, scaled=True),
}
