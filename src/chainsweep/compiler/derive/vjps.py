"""The table of derivatives.

An elementwise rule takes the result and the operands, and gives the derivative by each operand.
That is a node, a number, or a tuple of factors, which lets the reverse pass keep those that are
single numbers out of its loops. An operation with no row is constant wherever it is smooth.

Where a slope is infinite it is given as zero. A finite density meets such a point only if something
else makes it flat there, as on the diagonal of sqrt(distances / scale), and infinity times zero
would be NaN.

A rule for a routine takes the cotangent of the result, the result and the operands, all as cells,
and gives the cotangent of each operand.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph import cells as c
from chainsweep.compiler.graph.cells import Cells
from chainsweep.compiler.graph.matrices import (
    cholesky_cotangent,
    cumsum,
    matmul,
    solve,
    solve_triangular,
)
from chainsweep.compiler.graph.nodes import Node, call, where

ROOT_PI, ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


def sign(x: Node) -> Node:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, abs(x)))


def _but_at(x: Node, edge: float, slope: Node) -> Node:
    return where(call("equal", x, edge), 0.0, slope)


def _inverse(x: Node) -> Node:
    return _but_at(x, 0.0, 1.0 / x)


def _power(y: Node, x: Node, p: Node) -> list[Any]:
    lower = call("power", x, p - 1.0)
    is_flat = call("equal", x, 0.0) & (p < 1.0)
    if p.op != "constant" or np.isinf(p.value).any():
        is_flat = is_flat | call("equal", lower, 0.0)
    by_base = where(is_flat, 0.0, p * lower)
    return [by_base, _but_at(y, 0.0, y * call("log", x))]


ELEMENTWISE: dict[str, Callable[..., list[Any]]] = {
    "add": lambda y, a, b: [1.0, 1.0],
    "subtract": lambda y, a, b: [1.0, -1.0],
    "multiply": lambda y, a, b: [b, a],
    "divide": lambda y, a, b: [1.0 / b, (1.0 / b, y, -1.0)],
    "negative": lambda y, x: [-1.0],
    "absolute": lambda y, x: [sign(x)],
    "copysign": lambda y, x, s: [(sign(x), sign(y)), None],
    "sqrt": lambda y, x: [(_inverse(y), 0.5)],
    "cbrt": lambda y, x: [(_inverse(y * y), 1 / 3)],
    "hypot": lambda y, a, b: [_but_at(y, 0.0, a / y), _but_at(y, 0.0, b / y)],
    "power": _power,
    "exp": lambda y, x: [_but_at(y, math.inf, y)],
    "expm1": lambda y, x: [call("exp", x)],
    "log": lambda y, x: [_inverse(x)],
    "log1p": lambda y, x: [_but_at(x, -1.0, 1.0 / (1.0 + x))],
    "log2": lambda y, x: [(_inverse(x), 1 / math.log(2))],
    "log10": lambda y, x: [(_inverse(x), 1 / math.log(10))],
    "sin": lambda y, x: [call("cos", x)],
    "cos": lambda y, x: [(call("sin", x), -1.0)],
    "tan": lambda y, x: [1.0 + y * y],
    "arcsin": lambda y, x: [_inverse(call("sqrt", (1.0 - x) * (1.0 + x)))],
    "arccos": lambda y, x: [-_inverse(call("sqrt", (1.0 - x) * (1.0 + x)))],
    "arctan": lambda y, x: [1.0 / (1.0 + x * x)],
    "arctan2": lambda y, a, b: [_but_at(a * a + b * b, 0.0, x / (a * a + b * b)) for x in (b, -a)],
    "sinh": lambda y, x: [call("cosh", x)],
    "cosh": lambda y, x: [call("sinh", x)],
    "tanh": lambda y, x: [(1.0 - y) * (1.0 + y)],
    "arcsinh": lambda y, x: [1.0 / call("hypot", x, 1.0)],
    "arccosh": lambda y, x: [_inverse(call("sqrt", (x - 1.0) * (x + 1.0)))],
    "arctanh": lambda y, x: [1.0 / ((1.0 - x) * (1.0 + x))],
    "gammaln": lambda y, x: [call("digamma", x)],
    "digamma": lambda y, x: [call("trigamma", x)],
    "erf": lambda y, x: [(call("exp", -(x * x)), 2 / ROOT_PI)],
    "erfc": lambda y, x: [(call("exp", -(x * x)), -2 / ROOT_PI)],
    "erfcx": lambda y, x: [2.0 * x * y - 2 / ROOT_PI],
    "ndtr": lambda y, x: [(call("exp", -0.5 * (x * x)), 1 / ROOT_TAU)],
    "log_ndtr": lambda y, x: [(2 / ROOT_TAU) / call("erfcx", x * -math.sqrt(0.5))],
    "ndtri": lambda y, x: [(call("exp", 0.5 * (y * y)), ROOT_TAU)],
    "i0e": lambda y, x: [call("i1e", x) - sign(x) * y],
    "i1e": lambda y, x: [where(abs(x) < 1e-100, 0.5, call("i0e", x) - y * (sign(x) + 1.0 / x))],
}
# These may give NaN or infinity for finite operands.
UNBOUNDED = {"sqrt", "power", "exp", "expm1", "log", "log1p", "log2", "log10", "sinh", "cosh"}
UNBOUNDED |= {"arcsin", "arccos", "arccosh", "arctanh", "gammaln", "digamma", "trigamma", "erfcx"}
UNBOUNDED |= {"ndtri", "log_ndtr", "cholesky", "forward_substitute", "eliminate"}
# These are never finite unless their operands are.
STRICT = {"add", "subtract", "multiply", "negative", "absolute", "sqrt", "cbrt", "hypot", "sin"}
STRICT |= {"cos", "tan", "log", "log1p", "log2", "log10", "sinh", "cosh", "gammaln", "digamma"}


def _matmul(bar: Cells, y: Cells, a: Cells, b: Cells) -> list[Cells | None]:
    bar = bar[: len(a) * b.shape[1]].reshape(len(a), -1)
    return [matmul(bar, b.T) if c.varies(a) else None, matmul(a.T, bar) if c.varies(b) else None]


def _cholesky(bar: Cells, y: Cells, a: Cells) -> list[Cells | None]:
    return [cholesky_cotangent(y.reshape(a.shape), bar.reshape(a.shape))]


def _solved(bar_b: Cells, x: Cells, a: Cells) -> Cells | None:
    """The cotangent of `a` in a x = b, from that of b."""
    return matmul(bar_b, c.negative(x).T) if c.varies(a) else None


def _forward_substitute(bar: Cells, y: Cells, a: Cells, b: Cells) -> list[Cells | None]:
    bar_b = solve_triangular(a.T, bar.reshape(b.shape), lower=False)
    return [_solved(bar_b, y.reshape(b.shape), a), bar_b]


def _eliminate(bar: Cells, y: Cells, a: Cells, b: Cells) -> list[Cells | None]:
    order, bar_log = len(a), bar[-1, ...]
    bar, x = (whole[:-2].reshape(order, -1)[:, order:-8] for whole in (bar, y))
    bar_a = bar_b = None
    if bar.view(np.int64).any():
        inverse = np.array_equal(b, np.eye(order))
        bar_b = matmul(x.T, bar) if inverse else solve(a.T, bar)
        bar_a = _solved(bar_b, x, a)
    if bar_log.view(np.int64):
        by_determinant = c.multiply(bar_log, solve(a, np.eye(order)).T)
        bar_a = by_determinant if bar_a is None else c.add(bar_a, by_determinant)
    return [bar_a, bar_b]


ROUTINES: dict[str, Callable[..., list[Cells | None]]] = {
    "matmul": _matmul,
    "cholesky": _cholesky,
    "forward_substitute": _forward_substitute,
    "eliminate": _eliminate,
    "cumsum": lambda bar, y, a: [cumsum(bar.reshape(a.shape)[:, ::-1])[:, ::-1]],
}
