"""The tolerances that compiled solvers keep: the user's, or tighter ones where a chain needs them.

At SciPy's default for `solve_ivp`, a log density may be wrong by several units, and it jumps by as
much wherever the steps change. That would bias a posterior and stall a gradient sampler.

The word `SHARPENED` of a program's memory is 0, or else a factor that tightens them further, for a
comparison with Python.
"""

from typing import Any

import numpy as np

from chainsweep.compiler.jit import inline

LOOSEST_RTOL, TIGHTEST_RTOL = 1e-6, 1e-13
DEFAULTS = {"solve_ivp": (LOOSEST_RTOL, 1e-9), "odeint": (1.49012e-8, 1.49012e-8)}
# Error control cannot see a pulse that falls between two stages, so a slope that depends on the
# time is followed in at least so many steps.
LEAST_STEPS = 100
# A solution that stays below `SMALL`, as concentrations in moles do, is found again with an `atol`
# of at most this share of its size.
SMALL, SHARE_OF_SMALL = 1e-3, 1e-9


def ode_tolerances(function: str, rtol: Any, atol: Any) -> tuple[Any, Any]:
    """From those in a call, where None stands for one that is not given."""
    usual = DEFAULTS[function]
    rtol, atol = usual[0] if rtol is None else rtol, usual[1] if atol is None else atol
    return np.clip(np.min(rtol), TIGHTEST_RTOL, LOOSEST_RTOL), np.maximum(atol, 1e-100)


@inline
def allowed_error(rtol: float, atol: float, size: float) -> float:
    """In one step, for a state of some size.

    A state below a loose `atol` still keeps four digits, since a likelihood often takes its log.
    """
    return min(atol + rtol * size, 1e-4 * size + 1e-6 * atol + 1e-9)


@inline
def sharpened(rtol: float, atol: float, factor: float) -> tuple[float, float]:
    return factor * max(rtol, 1e-8), factor * allowed_error(rtol, atol, 0.0)
