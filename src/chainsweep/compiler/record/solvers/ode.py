"""`solve_ivp` and `odeint`. One solver stands for all their methods, so it needs no Jacobian."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, refuse, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import ode
from chainsweep.compiler.record.arrays import Number, as_python, as_tensor, asarray, traced
from chainsweep.compiler.record.paths import reached
from chainsweep.compiler.record.solvers.callers import Report, Solved, numbers, program_of
from chainsweep.compiler.record.wrappers import plain
from chainsweep.compiler.tolerances import ode_tolerances

METHODS = {"RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA"}
OWN_STEPS = "without t_eval, only the first and the last of solve_ivp's steps are covered"


def _solver(
    slope: Callable[..., Any],
    y0: Any,
    span: Any,
    times: Any,
    tolerances: tuple[Any, Any],
    limits: tuple[Any, Any, Any],
    critical: Any = (),
) -> Callable[[Any], tuple[Tensor, Any]]:
    """A function from times to the states then, a row for each, and whether the solve succeeded.

    The `limits` are the longest step, the first one, and the most steps between two times.
    """
    first, (rtol, atol) = np.atleast_1d(as_tensor(y0)).copy(), tolerances
    if first.ndim != 1 or not first.size:
        raise ValueError(f"its y0 has the shape {first.shape}")
    if np.ptp(rtol) > 0:
        raise ValueError("its rtol differs between the states")

    def with_switches(time: Any, y: Any) -> Any:
        rates = np.broadcast_to(as_tensor(slope(time, y)).reshape(-1), first.shape)
        return traced(np.append(rates, [as_tensor(time < each) for each in critical]))

    shapes = [(), first.shape]
    recorded = program_of(with_switches, shapes, y0, span, times)
    settings, atol = numbers(*span, np.max(rtol), *limits), np.broadcast_to(atol, first.shape)

    def solve(at: Any) -> tuple[Tensor, Any]:
        is_nested = CURRENT.get().depth >= recorded.depth  # as `sol.sol` is, in an integrand
        program = program_of(with_switches, shapes, at) if is_nested else recorded
        # On a side of a branch that is not taken, it takes no step.
        most = t.entry_of(where(reached(), t.number_at(settings[-1]), 0.0))
        at = as_tensor(at).reshape(-1)
        ordered, places = (at, slice(None)) if t.varies(at) else np.unique(at, return_inverse=True)
        states, success = ode.solve(program, np.append(settings[:-1], most), atol, first, ordered)
        return states[places].copy(), Number(success, logical=True, native=True)

    return solve


class _Ends:
    """An array with an axis over SciPy's own steps, of which only the ends are known."""

    def __init__(self, tensor: Tensor, axis: int) -> None:
        self._tensor, self._axis = tensor, axis

    def __getitem__(self, index: Any) -> Any:
        index = plain(index if isinstance(index, tuple) else (index,))
        if index[0] is Ellipsis:
            index = (slice(None),) * (self._tensor.ndim + 1 - len(index)) + index[1:]
        step = index[self._axis] if len(index) > self._axis else slice(None)
        if isinstance(step, int | np.integer) and step in (0, -1):
            return traced(self._tensor[index])
        if not isinstance(step, slice) or step != slice(None):
            refuse(OWN_STEPS)
        part = self._tensor[index]
        return _Ends(part, self._axis and part.ndim - 1)

    def __iter__(self) -> Any:
        return (self[k] for k in range(len(self._tensor))) if self._axis else refuse(OWN_STEPS)

    def __getattr__(self, name: str) -> Any:
        if name != "T":
            refuse(OWN_STEPS)
        return _Ends(self._tensor.T, self._tensor.ndim - 1 - self._axis)

    def __len__(self, *_: Any, **__: Any) -> int:
        refuse(OWN_STEPS)

    __array__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __len__
    __truediv__ = __pow__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = __len__


def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    vectorized: bool = False,
    args: Any = (),
    rtol: Any = None,
    atol: Any = None,
    max_step: Any = math.inf,
    first_step: Any = None,
    jac: Any = None,
    jac_sparsity: Any = None,
    lband: Any = None,
    uband: Any = None,
) -> Solved:
    if (name := getattr(method, "__name__", method)) not in METHODS:
        raise ValueError(f"it has the method {name}")
    start, end = t_span
    solve = _solver(
        lambda time, y: fun(time, y[:, None] if vectorized else y, *args),
        y0,
        (start, end),
        t_eval,
        ode_tolerances("solve_ivp", plain(rtol), plain(atol)),
        (max_step, 0.0 if first_step is None else first_step, math.inf),
    )
    times = numbers(start, end) if t_eval is None else as_tensor(t_eval).copy()
    (states, success), failures = solve(traced(times)), []
    entries: dict[str, Any] = {"t": _Ends(times, 0), "y": _Ends(states.T, 1)}
    if t_eval is not None:
        entries = {"t": (at := traced(times)), "y": traced(states.T)}
        outside = (at < np.minimum(start, end)) | (at > np.maximum(start, end))
        unsorted = ((at[1:] - at[:-1]) * (end - start) <= 0) & (end != start)
        failures.append((outside, ValueError("Values in `t_eval` are not within `t_span`.")))
        failures.append((unsorted, ValueError("Values in `t_eval` are not properly sorted.")))

    def dense(time: Any) -> Any:
        found = solve(time)[0].T
        return traced(found if as_tensor(time).ndim else found[:, 0])

    entries |= {"sol": dense if dense_output else None, "t_events": None, "y_events": None}
    done = "The solver successfully reached the end of the integration interval."
    lazy = {
        "message": lambda: (
            done if success else "Required step size is less than spacing between numbers."
        )
    }
    status = as_python(Number(success.node - 1.0))
    return Solved(Report("solve_ivp", lazy, success=success, status=status, **entries), failures)


def odeint(
    func: Any,
    y0: Any,
    times: Any,
    args: Any = (),
    tfirst: bool = False,
    full_output: bool = False,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = (),
    h0: Any = 0.0,
    hmax: Any = 0.0,
    mxstep: int = 0,
    Dfun: Any = None,
    col_deriv: bool = False,
    ml: Any = None,
    mu: Any = None,
) -> Solved:
    if not isinstance(args, tuple):
        raise TypeError("its args are not a tuple")
    at = asarray(traced(np.atleast_1d(as_tensor(times))))
    solve = _solver(
        lambda time, y: func(time, y, *args) if tfirst else func(y, time, *args),
        y0,
        (at[0], at[-1]),
        at,
        ode_tolerances("odeint", plain(rtol), plain(atol)),
        (plain(hmax) or math.inf, abs(h0), plain(mxstep) or math.inf),
        traced(np.atleast_1d(as_tensor(tcrit))),
    )
    (states, success), gaps = solve(at), at[1:] - at[:-1]
    unsorted = (gaps < 0).any() & (gaps > 0).any()
    lazy = {"message": lambda: "Integration successful." if success else "Excess work done."}
    result = (traced(states), Report("odeint", lazy)) if full_output else traced(states)
    return Solved(result, [(unsorted, ValueError("The values in t must be monotonic."))])
