"""The elementary and special functions. Their code is the SIMD library's function of that name."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import chain_rule
from chainsweep.compiler.emit.instructions import Instructions
from chainsweep.compiler.graph.nodes import Graph, Node, call, where, with_slopes
from chainsweep.compiler.graph.operation import Elementwise
from chainsweep.compiler.operations.arithmetic import inverse, sign, zero_at
from chainsweep.compiler.simd import bounded, ieee, special, trigonometry

ROOT_PI, ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)
LIBRARY = vars(bounded) | vars(special) | vars(trigonometry) | vars(ieee)

UNBOUNDED = 1  # it may be NaN or infinite where its operands are finite
FLATTENS = 2  # it may be finite where an operand is not


def _function(
    name: str, slopes: Callable[..., list[Any]] | None = None, traits: int = 0, **others: Any
) -> None:
    Elementwise(
        name,
        evaluate=LIBRARY[name],
        code=Instructions.call_function,
        vjp=chain_rule(slopes, bool(traits & FLATTENS)) if slopes else None,
        unbounded=bool(traits & UNBOUNDED),
        is_call=True,
        **others,
    )


def _power(y: Node, x: Node, p: Node) -> list[Any]:
    lower = call("power", x, p - 1.0)
    is_flat = call("equal", x, 0.0) & (p < 1.0)
    if p.op != "constant" or np.isinf(p.value).any():
        is_flat = is_flat | call("equal", lower, 0.0)
    by_base = where(is_flat, 0.0, p * lower)
    return [by_base, zero_at(y, 0.0, y * call("log", x))]


def _log(graph: Graph, a: Node) -> Node | None:
    """log(exp(x)) is x, but for where exp(x) overflows or vanishes."""
    if a.op != "exp":
        return None
    x = a.inputs[0]
    edges = where(x > 709.782712893384, math.inf, where(x < -745.1332191019411, -math.inf, x))
    return with_slopes(edges, (x, graph.one))


_function("exp", lambda y, x: [zero_at(y, math.inf, y)], UNBOUNDED | FLATTENS)
_function("expm1", lambda y, x: [call("exp", x)], UNBOUNDED | FLATTENS)
_function("log", lambda y, x: [inverse(x)], UNBOUNDED, simplify=_log)
_function("log1p", lambda y, x: [zero_at(x, -1.0, 1.0 / (1.0 + x))], UNBOUNDED)
_function("log2", lambda y, x: [(inverse(x), 1 / math.log(2))], UNBOUNDED)
_function("log10", lambda y, x: [(inverse(x), 1 / math.log(10))], UNBOUNDED)
_function("power", _power, UNBOUNDED | FLATTENS)
_function("cbrt", lambda y, x: [(inverse(y * y), 1 / 3)])
_function("hypot", lambda y, a, b: [zero_at(y, 0.0, a / y), zero_at(y, 0.0, b / y)])
_function("copysign", lambda y, x, s: [(sign(x), sign(y)), None], FLATTENS)
_function("sin", lambda y, x: [call("cos", x)])
_function("cos", lambda y, x: [(call("sin", x), -1.0)])
_function("tan", lambda y, x: [1.0 + y * y])
_function(
    "arcsin", lambda y, x: [inverse(call("sqrt", (1.0 - x) * (1.0 + x)))], UNBOUNDED | FLATTENS
)
_function(
    "arccos", lambda y, x: [-inverse(call("sqrt", (1.0 - x) * (1.0 + x)))], UNBOUNDED | FLATTENS
)
_function("arctan", lambda y, x: [1.0 / (1.0 + x * x)], FLATTENS)
_function(
    "arctan2",
    lambda y, a, b: [zero_at(a * a + b * b, 0.0, x / (a * a + b * b)) for x in (b, -a)],
    FLATTENS,
)
_function("sinh", lambda y, x: [call("cosh", x)], UNBOUNDED)
_function("cosh", lambda y, x: [call("sinh", x)], UNBOUNDED)
_function("tanh", lambda y, x: [(1.0 - y) * (1.0 + y)], FLATTENS)
_function("arcsinh", lambda y, x: [1.0 / call("hypot", x, 1.0)], FLATTENS)
_function(
    "arccosh", lambda y, x: [inverse(call("sqrt", (x - 1.0) * (x + 1.0)))], UNBOUNDED | FLATTENS
)
_function("arctanh", lambda y, x: [1.0 / ((1.0 - x) * (1.0 + x))], UNBOUNDED | FLATTENS)
_function("gammaln", lambda y, x: [call("digamma", x)], UNBOUNDED)
_function("digamma", lambda y, x: [call("trigamma", x)], UNBOUNDED)
_function("erf", lambda y, x: [(call("exp", -(x * x)), 2 / ROOT_PI)], FLATTENS)
_function("erfc", lambda y, x: [(call("exp", -(x * x)), -2 / ROOT_PI)], FLATTENS)
_function("erfcx", lambda y, x: [2.0 * x * y - 2 / ROOT_PI], UNBOUNDED | FLATTENS)
_function("ndtr", lambda y, x: [(call("exp", -0.5 * (x * x)), 1 / ROOT_TAU)], FLATTENS)
_function(
    "log_ndtr",
    lambda y, x: [(2 / ROOT_TAU) / call("erfcx", x * -math.sqrt(0.5))],
    UNBOUNDED | FLATTENS,
)
_function("ndtri", lambda y, x: [(call("exp", 0.5 * (y * y)), ROOT_TAU)], UNBOUNDED | FLATTENS)
_function("i0e", lambda y, x: [call("i1e", x) - sign(x) * y], FLATTENS)
_function(
    "i1e",
    lambda y, x: [where(abs(x) < 1e-100, 0.5, call("i0e", x) - y * (sign(x) + 1.0 / x))],
    FLATTENS,
)
_function("trigamma", None, UNBOUNDED)
_function("floor")
_function("ceil")
_function("trunc")
_function("rint")
_function("decay")
_function("log1p_of_unit")
