"""SciPy's `quad`. Each range is mapped to [0, 1], so its limits are operands like any other."""

import itertools
import math
from typing import Any

import numpy as np

from chainsweep.compiler.operations import quadrature
from chainsweep.compiler.record.arrays import as_python, asarray, is_traced, traced
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.solvers.callers import Report, Solved, as_tuple, numbers, program_of


def _on_unit_interval(f: Any, a: Any, b: Any) -> Any:
    """An integrand whose integral from 0 to 1 is that of f from a to b."""
    low, high = (0.0 if is_traced(x) or math.isfinite(x) else math.copysign(1, x) for x in (a, b))
    if not low and not high:
        return lambda u: f(a + (b - a) * u) * (b - a)

    def unbounded(u: Any) -> Any:
        far = (1 - u) / u
        if low and high:
            return (f(far) + f(-far)) * ((high - low) / 2) / (u * u)
        return f((b if low else a) + (low or high) * far) * (high - low) / (u * u)

    return unbounded


def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: bool = False,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: int = 50,  # ours is above any that is of use
    points: Any = None,
) -> Solved:
    def integrand(x: Any) -> Any:
        return as_python(asarray(func(as_python(x), *as_tuple(args))).item(), False)

    edges = [traced(x) for x in numbers(a, b)]
    if points is not None and len(points):
        sign = dispatch(np.where, b < a, -1.0, 1.0)
        inside = dispatch(np.clip, sign * asarray(points), sign * a, sign * b)
        edges[1:1] = sign * dispatch(np.sort, inside)
    total, error = 0.0, 0.0
    for low, high in itertools.pairwise(edges):
        if (is_empty := low == high) is np.True_ and len(edges) > 2:
            continue
        program = program_of(_on_unit_interval(integrand, low, high), [()], a, b, points)
        found = traced(quadrature.integrate(program, numbers(epsabs, epsrel)))
        value, bound = dispatch(np.where, is_empty, 0.0, found)
        total, error = total + value, error + bound
    more = [Report("quad", {})] if full_output else []
    return Solved((as_python(total), as_python(error), *more))
