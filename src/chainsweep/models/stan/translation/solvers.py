"""Stan's functions that call a program's own: `reduce_sum`, and the solvers of ODEs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from chainsweep.compiler.graph.nodes import CURRENT
from chainsweep.compiler.record.arrays import as_tensor, traced
from chainsweep.compiler.record.stand_ins import FunctionStandIn
from chainsweep.models.stan.translation.target import LogDensity
from chainsweep.models.stan.translation.turns import Turns
from chainsweep.models.stan.translation.values import (
    DEFER,
    StanValue,
    Untranslatable,
    computed,
    scalar,
)

odeint = FunctionStandIn(integrate.odeint)
TOLERANCES = {"rk45": 1e-6, "ckrk": 1e-6, "bdf": 1e-10, "adams": 1e-10}  # Stan's defaults
MOST_STEPS = 1e6
SPARE = 10  # times the steps that a program allows, since our tolerances may be tighter


def _reduce_sum(program: Any, name: str, items: StanValue, _: StanValue, *rest: Any) -> StanValue:
    if not (count := items.shape[0]):
        return scalar(0.0)
    return program.called(name, [items, scalar(1, "int"), scalar(count, "int"), *rest])


def _ode(tolerance: float, limits: slice, program: Any, name: str, *values: StanValue) -> StanValue:
    """`limits` says which values are the two tolerances and the most steps, if any are."""
    if DEFER.get() or any(len(x.entries) > 1 for x in values):
        raise Untranslatable("ODEs are solved one at a time")
    given = [x.entries.item() for x in values[limits]]
    rtol, atol, steps = given or (tolerance, tolerance, MOST_STEPS)
    first, start, times, *arguments = (*values[: limits.start], *values[limits.stop :])

    def slope(y: Any, time: Any) -> Any:
        graph, outer = CURRENT.get(), program.density
        program.density, graph.in_handler = LogDensity(), True
        state = [
            StanValue(kind, as_tensor(x)[None]) for kind, x in (("real", time), (first.kind, y))
        ]
        try:
            with program.within(Turns()):
                rates = program.called(name, [*state, *arguments]).entries[0]
            failures = program.density.totals()[1]
        except Exception:
            outer.line = program.density.line
            raise
        finally:
            program.density = outer
        return traced(computed(lambda x, bad: np.where(bad > 0, np.nan, x), rates, failures))

    at, most = traced(np.append(start.entries, times.entries)), min(SPARE * steps, MOST_STEPS)
    states = odeint(slope, traced(first.entries[0]), at, rtol=rtol, atol=atol, mxstep=int(most))
    return StanValue(first.kind, as_tensor(states)[None, 1:])


SOLVERS: dict[str, Callable[..., StanValue]] = {
    "reduce_sum": _reduce_sum,
    "reduce_sum_static": _reduce_sum,
}
for _method, _tolerance in TOLERANCES.items():
    SOLVERS[f"ode_{_method}"] = functools.partial(_ode, _tolerance, slice(3, 3))
    SOLVERS[f"ode_{_method}_tol"] = functools.partial(_ode, _tolerance, slice(3, 6))
    if _method != "ckrk":
        SOLVERS[f"integrate_ode_{_method}"] = functools.partial(_ode, _tolerance, slice(6, 9))
