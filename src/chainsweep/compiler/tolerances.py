"""The tolerances that compiled solvers keep: the user's, or tighter ones where a chain needs them.

At SciPy's default for `solve_ivp`, a log density may be wrong by several units, and it jumps by as
much wherever the steps change. That would bias a posterior and stall a gradient sampler.

While the word `SHARPENED` of a program's memory is set, they are tighter still, for a comparison
with Python.
"""

from typing import Any

import numpy as np

LOOSEST_RTOL, TIGHTEST_RTOL = 1e-6, 1e-13
SHARPER, SHARPEST_RTOL = 1e-4, 1e-12
DEFAULTS = {"solve_ivp": (LOOSEST_RTOL, 1e-9), "odeint": (1.49012e-8, 1.49012e-8)}


def ode_tolerances(function: str, rtol: Any, atol: Any) -> tuple[Any, Any]:
    """From those in a call, where None stands for one that is not given."""
    rtol, atol = (
        usual if x is None else x for x, usual in zip((rtol, atol), DEFAULTS[function], strict=True)
    )
    return np.clip(rtol, TIGHTEST_RTOL, LOOSEST_RTOL), np.maximum(atol, 1e-300)
