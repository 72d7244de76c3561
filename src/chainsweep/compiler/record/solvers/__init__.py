"""SciPy's ODEs, roots and integrals. They record subprograms, so they lie above `library/`."""

from typing import Any

from chainsweep.compiler.record.library.scipy_functions import BY_MODULE
from chainsweep.compiler.record.solvers import callers, ode, quadrature, roots
from chainsweep.compiler.record.stand_ins import CALLERS

_SOLVERS: dict[str, dict[str, Any]] = {
    "scipy.integrate": {"solve_ivp": ode.solve_ivp, "odeint": ode.odeint, "quad": quadrature.quad},
    "scipy.optimize": roots.IN_SCIPY,
}
for _module, _handlers in _SOLVERS.items():
    BY_MODULE.setdefault(_module, {}).update(_handlers)
    CALLERS.update(dict.fromkeys(_handlers, callers.call))
