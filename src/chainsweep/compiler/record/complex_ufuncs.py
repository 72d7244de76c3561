"""NumPy's elementwise functions of complex numbers, as formulas on pairs of real nodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chainsweep.compiler.graph.nodes import Node, call, where, with_slopes
from chainsweep.compiler.record import ufuncs
from chainsweep.compiler.record.ufuncs import TESTS, equal

MAX_MULTIPLIED = 100  # NumPy too takes whole powers below this by multiplying


def _is_zero(x: Node) -> bool:
    return x.is_number and x.value == 0.0


def _times(a: Node, b: Node) -> Node:
    """A part that is absent adds no work, so a real factor costs two products and not four."""
    return a.graph.zero if _is_zero(a) or _is_zero(b) else a * b


@dataclass(frozen=True)
class NodePair:
    """A complex number, or a vector of them."""

    real: Node
    imag: Node

    def __add__(self, other: "NodePair") -> "NodePair":
        return NodePair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "NodePair") -> "NodePair":
        return NodePair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "NodePair") -> "NodePair":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return NodePair(_times(a, c) - _times(b, d), _times(a, d) + _times(b, c))

    def __truediv__(self, other: "NodePair") -> "NodePair":
        c, d = other.real, other.imag
        if _is_zero(d):
            return NodePair(self.real / c, self.imag / c)
        # The scale keeps the squares from overflowing. It cancels, so it has no slope.
        scale = with_slopes(1.0 / (abs(c) + abs(d)))
        unit = other.scaled(scale)
        return (self * unit.conjugate()).scaled(scale / (unit * unit.conjugate()).real)

    def __abs__(self) -> Node:
        return call("hypot", self.real, self.imag)

    def scaled(self, factor: Any) -> "NodePair":
        factor = factor if isinstance(factor, Node) else self.real.graph.constant(factor)
        return NodePair(_times(self.real, factor), _times(self.imag, factor))

    def conjugate(self) -> "NodePair":
        return NodePair(self.real, -self.imag)

    def one(self) -> "NodePair":
        return NodePair(self.real.graph.one, self.real.graph.zero)

    def angle(self) -> Node:
        return call("arctan2", self.imag, self.real)


def _polar(radius: Node, angle: Node) -> NodePair:
    return NodePair(call("cos", angle), call("sin", angle)).scaled(radius)


def _exp(z: NodePair) -> NodePair:
    return _polar(call("exp", z.real), z.imag)


def _expm1(z: NodePair) -> NodePair:
    sine = call("sin", 0.5 * z.imag)
    return NodePair(call("expm1", z.real) * call("cos", z.imag) - 2.0 * sine * sine, _exp(z).imag)


def _log(z: NodePair) -> NodePair:
    return NodePair(call("log", abs(z)), z.angle())


def _sqrt(z: NodePair) -> NodePair:
    """The larger part comes from a sum that does not cancel, and the other from it."""
    left, side = z.real < 0.0, call("copysign", 1.0, z.imag)
    large = call("sqrt", 0.5 * (abs(z) + where(left, -z.real, z.real)))
    small = where(equal(large, 0.0), 0.0, 0.5 * z.imag / large)
    return NodePair(where(left, side * small, large), where(left, side * large, small))


def _power(z: NodePair, p: NodePair) -> NodePair:
    if not _is_zero(p.imag):
        return _exp(p * _log(z))
    exponent = p.real.value if p.real.is_number else math.nan
    if exponent == 0.5:
        return _sqrt(z)
    if not exponent.is_integer() or abs(exponent) >= MAX_MULTIPLIED:
        return _polar(ufuncs.power(abs(z), p.real), p.real * z.angle())
    result, left = z.one(), int(abs(exponent))
    while left:
        result, z, left = result * z if left & 1 else result, z * z, left >> 1
    return result if exponent >= 0 else z.one() / result


def _sinh(z: NodePair) -> NodePair:
    a, b = z.real, z.imag
    return NodePair(_times(call("sinh", a), call("cos", b)), call("cosh", a) * call("sin", b))


def _cosh(z: NodePair) -> NodePair:
    a, b = z.real, z.imag
    return NodePair(call("cosh", a) * call("cos", b), _times(call("sinh", a), call("sin", b)))


def _tanh(z: NodePair) -> NodePair:
    """By the rule for a sum, since sinh and cosh overflow long before their ratio does."""
    a, b = call("tanh", z.real), call("tan", z.imag)
    return NodePair(a, b) / NodePair(a.graph.one, _times(a, b))


def _circular(hyperbolic: Callable[[NodePair], NodePair]) -> Callable[[NodePair], NodePair]:
    """f(iz) / i, for an odd function f with real coefficients, exchanges the parts on each side."""

    def circular(z: NodePair) -> NodePair:
        result = hyperbolic(NodePair(z.imag, z.real))
        return NodePair(result.imag, result.real)

    return circular


def _equal(z: NodePair, w: NodePair) -> Node:
    return equal(z.real, w.real) & equal(z.imag, w.imag)


COMPLEX_VALUED: dict[str, Callable[..., NodePair]] = {
    "add": NodePair.__add__,
    "subtract": NodePair.__sub__,
    "multiply": NodePair.__mul__,
    "divide": NodePair.__truediv__,
    "conjugate": NodePair.conjugate,
    "positive": lambda z: z,
    "negative": lambda z: NodePair(-z.real, -z.imag),
    "square": lambda z: z * z,
    "reciprocal": lambda z: z.one() / z,
    "sign": lambda z: z.scaled(where(equal(abs(z), 0.0), 0.0, 1.0 / abs(z))),
    "power": _power,
    "sqrt": _sqrt,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": lambda z: _log(z.one() + z),
    "log2": lambda z: _log(z).scaled(1 / math.log(2)),
    "log10": lambda z: _log(z).scaled(1 / math.log(10)),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _circular(_sinh),
    "cos": lambda z: _cosh(NodePair(-z.imag, z.real)),
    "tan": _circular(_tanh),
}
REAL_VALUED: dict[str, Callable[..., Node]] = {
    "absolute": NodePair.__abs__,
    "equal": _equal,
    "not_equal": lambda z, w: ~_equal(z, w),
    "isfinite": lambda z: TESTS["isfinite"](z.real) & TESTS["isfinite"](z.imag),
    "isinf": lambda z: TESTS["isinf"](z.real) | TESTS["isinf"](z.imag),
    "isnan": lambda z: TESTS["isnan"](z.real) | TESTS["isnan"](z.imag),
}
