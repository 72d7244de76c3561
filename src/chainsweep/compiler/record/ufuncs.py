"""The elementwise functions of NumPy, `scipy.special` and `math`, as formulas on nodes."""

import functools
import itertools
import math
from collections.abc import Callable

from chainsweep.compiler.graph.nodes import Node, call, where, with_slopes
from chainsweep.compiler.graph.operation import OPERATIONS, Elementwise
from chainsweep.compiler.operations.elementwise import ROOT_PI, sign
from chainsweep.compiler.simd.special import BERNOULLI, SHIFT

exp, log, log1p, gammaln, floor, equal = (
    functools.partial(call, name) for name in ("exp", "log", "log1p", "gammaln", "floor", "equal")
)


def isnan(x: Node) -> Node:
    return call("not_equal", x, x)


def _extreme(beats: Callable[[Node, Node], Node], skip_nan: bool, a: Node, b: Node) -> Node:
    """The one that beats the other. A tie shares the slope, so that max + min is smooth."""
    a, b = (b, a) if a.op == "constant" else (a, b)
    share = where(equal(a, b), 0.5, 1.0)
    first = with_slopes(a, (a, share), (b, 1.0 - share))
    return where(beats(b, a) | isnan(a if skip_nan else b), b, first)


def power(x: Node, p: Node) -> Node:
    if x.is_number and 1.0 != x.value > 0.0 and math.isfinite(x.value):
        return exp(p * log(x))
    if not p.is_number or not (2 * p.value).is_integer() or abs(p.value) > 32:
        return call("power", x, p)
    if x.op == "hypot" and p.value % 2 == 0:  # as in abs(z) ** 2, which needs no root
        return power(x.inputs[0] * x.inputs[0] + x.inputs[1] * x.inputs[1], p / 2)
    if p.value < 0:
        return power(1.0 / x, -p) if p.value.is_integer() else 1.0 / power(x, -p)
    if not p.value.is_integer():
        return call("sqrt", x) if p.value == 0.5 else call("power", x, p)
    result, left = x.graph.one, int(p.value)
    while left:
        result, x, left = result * x if left & 1 else result, x * x, left >> 1
    return result


def _logistic(x: Node) -> tuple[Node, Node, Node]:
    """log(1 + e^-|x|), and the logistic function of x and of -x, all from one exponential."""
    small = call("decay", x)
    large = 1.0 / (1.0 + small)
    shares = where(x < 0.0, small, 1.0) * large, where(x < 0.0, 1.0, small) * large
    return call("log1p_of_unit", small), *shares


def logaddexp(a: Node, b: Node) -> Node:
    finite = any(x.is_number and math.isfinite(x.value) for x in (a, b))
    gap = a - b if finite else where(equal(a, b), 0.0, a - b)  # equal infinities have no difference
    excess, share_a, share_b = _logistic(gap)
    return with_slopes(where(a > b, a, b) + excess, (a, share_a), (b, share_b))


def bounded_exp(x: Node) -> Node:
    """For an argument that cannot overflow, so that its slope needs no care."""
    return with_slopes(exp(x), (x, exp(x)))


def expit(x: Node) -> Node:
    _, p, q = _logistic(x)
    return with_slopes(p, (x, p * q))


def logit(p: Node) -> Node:
    central = log1p(2.0 * (p - 0.5)) - log1p(2.0 * (0.5 - p))
    value = where(abs(p - 0.5) < 0.2, central, log(p / (1.0 - p)))
    return with_slopes(value, (p, 1.0 / (p * (1.0 - p))))


def _times_or_zero(x: Node, y: Node, logarithm: Node) -> Node:
    """x times a logarithm of y, and zero where x is. The slope by x is the logarithm even there."""
    if x.op == "constant":
        return where(equal(x, 0.0), where(isnan(y), math.nan, 0.0), x * logarithm)
    return where(equal(x, 0.0) & ~(abs(logarithm) < math.inf) & ~isnan(y), 0.0, x * logarithm)


def xlogy(x: Node, y: Node) -> Node:
    return _times_or_zero(x, y, log(y))


def _stirling_rest(x: Node) -> Node:
    inverse = 1.0 / x
    return inverse * (1 / 12 - inverse * inverse / 360)


def betaln(a: Node, b: Node) -> Node:
    """Where one argument is huge, gammaln(a) - gammaln(a + b) would cancel, so it is a series."""
    large, small = where(a < b, b, a), where(a < b, a, b)
    total = large + small
    series = small - (large - 0.5) * log1p(small / large) - small * log(total)
    series = series + (_stirling_rest(large) - _stirling_rest(total))
    huge = (large > 1e4) & (small > 0.0)
    return gammaln(small) + where(huge, series, gammaln(large) - gammaln(total))


def _gamma_sign(x: Node) -> Node:
    return where((x < 0.0) & (floor(x) > 2.0 * floor(0.5 * x)), -1.0, 1.0)


def gamma(x: Node) -> Node:
    pole = (x < 0.0) & equal(x, floor(x))
    return where(pole, math.nan, _gamma_sign(x) * exp(gammaln(x)))


def rgamma(x: Node) -> Node:
    """By reflection below 1/2, where it is smooth through the poles of gamma."""
    whole = call("rint", x)
    sine = call("sin", math.pi * (x - whole)) * where(whole > 2.0 * floor(0.5 * whole), -1.0, 1.0)
    return where(x < 0.5, sine / math.pi * exp(gammaln(1.0 - x)), exp(-gammaln(x)))


def binom(n: Node, k: Node) -> Node:
    """Through logarithms, since the factorials overflow from 171 on."""
    signs = _gamma_sign(n + 1.0) * _gamma_sign(k + 1.0) * _gamma_sign(n - k + 1.0)
    size = exp(-log(abs(n + 1.0)) - betaln(n - k + 1.0, k + 1.0))
    return where((n < 0.0) & equal(n, floor(n)), math.nan, signs * size)


def trigamma(x: Node) -> Node:
    """With a slope: ten steps of its recurrence, and then the asymptotic series."""
    y = where(x < 0.0, 1.0 - x, x)
    inverse = 1.0 / (y + SHIFT)
    series = x.graph.zero
    for n, number in reversed(list(enumerate(BERNOULLI, 1))):
        series = (series + (2 * n + 1) * number) * (inverse * inverse)
    steps = sum(2.0 / ((y + k) * (y + k) * (y + k)) for k in range(SHIFT))
    slope = -(inverse * inverse * (1.0 + inverse + series) + steps)
    sine, cosine = call("sin", math.pi * x), call("cos", math.pi * x)
    reflected = slope - 2 * math.pi**3 * cosine / (sine * sine * sine)
    return with_slopes(call("trigamma", x), (x, where(x < 0.0, reflected, slope)))


def _halves(x: Node) -> tuple[Node, Node]:
    """Veltkamp's split into two numbers of 26 bits, whose products are exact."""
    high = x * (2.0**27 + 1) - (x * (2.0**27 + 1) - x)
    return high, x - high


def fmod(a: Node, b: Node) -> Node:
    rest, period = abs(a), abs(b)
    for turns, part in itertools.product(_halves(floor(rest / period)), _halves(period)):
        rest = rest - turns * part
    rest = call("copysign", where(rest < 0.0, rest + period, rest), a)
    value = where(abs(a) < period, a, rest)
    return with_slopes(value, (a, a.graph.one), (b, call("rint", (value - a) / b)))


def remainder(a: Node, b: Node) -> Node:
    rest = fmod(a, b)
    return where(sign(rest) * sign(b) < 0.0, rest + b, rest)


def floor_divide(a: Node, b: Node) -> Node:
    whole = call("rint", (a - fmod(a, b)) / b) - (sign(fmod(a, b)) * sign(b) < 0.0)
    return with_slopes(where(equal(b, 0.0), a / b, whole))


def exprel(x: Node) -> Node:
    """(e^x - 1) / x. Near zero the slope of that quotient cancels, so there it is a series."""
    series = 1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120)))
    return where(abs(x) < 1e-3, series, where(x > 717.0, x * math.inf, call("expm1", x) / x))


def _boxcox(logarithm: Node, exponent: Node) -> Node:
    x = exponent * logarithm
    far = where(equal(exponent, 0.0), logarithm, call("expm1", x) / exponent)
    return where(abs(x) < 1e-3, logarithm * exprel(x), far)


def erfinv(y: Node) -> Node:
    rough = call("copysign", call("ndtri", 0.5 * (1.0 - abs(y))) * math.sqrt(0.5), y)
    newton = rough - (call("erf", rough) - y) * exp(rough * rough) * (ROOT_PI / 2)
    value = where(abs(y) < 0.5, newton, rough)  # near zero, 1 - |y| has lost digits
    return with_slopes(value, (y, exp(value * value) * (ROOT_PI / 2)))


def _xor(a: Node, b: Node) -> Node:
    return call("not_equal", ~a, ~b)


ELEMENTWISE = [x for x, op in OPERATIONS.items() if type(op) is Elementwise and x != "identity"]
TESTS: dict[str, Callable[..., Node]] = {
    **{name: functools.partial(call, name) for name, op in OPERATIONS.items() if op.is_logical},
    "greater": Node.__gt__,
    "greater_equal": Node.__ge__,
    "logical_xor": _xor,
    "isnan": isnan,
    "isfinite": lambda x: abs(x) < math.inf,
    "isinf": lambda x: abs(x) >= math.inf,
    "isposinf": lambda x: x >= math.inf,
    "isneginf": lambda x: x <= -math.inf,
    "signbit": lambda x: call("copysign", 1.0, x) < 0.0,
}
# What these mean when every operand is true or false.
ON_BOOLEANS = {
    **dict.fromkeys(["bitwise_and", "multiply", "minimum"], "logical_and"),
    **dict.fromkeys(["bitwise_or", "add", "maximum"], "logical_or"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
FORMULAS: dict[str, Callable[..., Node]] = {
    **{name: functools.partial(call, name) for name in ELEMENTWISE},
    **TESTS,
    **dict.fromkeys(["positive", "conjugate"], lambda x: x),
    **dict.fromkeys(["power", "float_power"], power),
    "fabs": Node.__abs__,
    "sign": sign,
    "square": lambda x: power(x, x.graph.constant(2)),
    "reciprocal": lambda x: 1.0 / x,
    "maximum": functools.partial(_extreme, Node.__gt__, False),
    "minimum": functools.partial(_extreme, Node.__lt__, False),
    "fmax": functools.partial(_extreme, Node.__gt__, True),
    "fmin": functools.partial(_extreme, Node.__lt__, True),
    "floor_divide": floor_divide,
    "remainder": remainder,
    "fmod": fmod,
    "heaviside": lambda x, at_zero: where(equal(x, 0.0), at_zero, 0.5 + 0.5 * sign(x)),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    "exp2": lambda x: exp(x * math.log(2)),
    "exp10": lambda x: exp(x * math.log(10)),
    "logaddexp": logaddexp,
    "logaddexp2": lambda a, b: logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "expit": expit,
    "log_expit": lambda x: -logaddexp(x.graph.zero, -x),
    "logit": logit,
    "xlogy": xlogy,
    "xlog1py": lambda x, y: _times_or_zero(x, y, log1p(y)),
    "entr": lambda x: where(x < 0.0, -math.inf, -xlogy(x, x)),
    "exprel": exprel,
    "boxcox": lambda x, exponent: _boxcox(log(x), exponent),
    "boxcox1p": lambda x, exponent: _boxcox(log1p(x), exponent),
    "psi": lambda x: call("digamma", x),
    "gamma": gamma,
    "gammasgn": _gamma_sign,
    "rgamma": rgamma,
    "trigamma": trigamma,
    "loggamma": lambda x: where(x < 0.0, math.nan, gammaln(x)),
    "betaln": betaln,
    "beta": lambda a, b: _gamma_sign(a) * _gamma_sign(b) * _gamma_sign(a + b) * exp(betaln(a, b)),
    "binom": binom,
    "erfinv": erfinv,
    "erfcinv": lambda y: call("ndtri", 0.5 * y) * -math.sqrt(0.5),
    "i0": lambda x: call("i0e", x) * exp(abs(x)),
    "i1": lambda x: call("i1e", x) * exp(abs(x)),
}
