"""`solve_ivp` and `odeint`. One solver stands for all their methods, so it ignores
the options that only steer one of them, such as a Jacobian or a highest order.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import refuse, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import ode
from chainsweep.compiler.record.arrays import Number, as_python, as_tensor, asarray, traced
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.paths import reached
from chainsweep.compiler.record.solvers.callers import Report, Solved, numbers, program_of
from chainsweep.compiler.record.solvers.events import FirstOnly, Never, Stop, Stopping
from chainsweep.compiler.record.wrappers import plain
from chainsweep.compiler.tolerances import LEAST_STEPS, ode_tolerances

METHODS = {"RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA"}
OWN_STEPS = "without t_eval, only the first and the last of solve_ivp's steps are covered"
CUT_SHORT = "a terminal event leaves an unknown number of t_eval's times; use dense_output instead"
MESSAGES = {
    -1: "Required step size is less than spacing between numbers.",
    0: "The solver successfully reached the end of the integration interval.",
    1: "A termination event occurred.",
}
FAR = 1e100  # stands for an infinite end, which an event is to cut short

# From times to the states then, a row for each, and whether the solve succeeded.
Solver = Callable[[Any], tuple[Tensor, Any]]


def _first_state(y0: Any) -> Tensor:
    first = np.atleast_1d(as_tensor(y0)).copy()
    if first.ndim != 1 or not first.size:
        raise ValueError(f"its y0 has the shape {first.shape}")
    return first


def _solver(
    slope: Callable[..., Any],
    first: Tensor,
    span: Any,
    given: Any,
    tolerances: tuple[Any, Any],
    limits: tuple[Any, Any, Any],
    has_events: bool = False,
    critical: Any = (),
) -> Solver:
    """The `limits` are the longest step, the first one, and the most steps between two times.

    If nothing else depends on the parameters and neither does `given`, it is left to SciPy.
    """
    rtol, atol = tolerances

    def with_switches(time: Any, y: Any) -> Any:
        rates = np.broadcast_to(as_tensor(slope(time, y)).reshape(-1), first.shape)
        return traced(np.append(rates, [as_tensor(time < each) for each in critical]))

    shapes = [(), first.shape]
    program = program_of(with_switches, shapes, traced(first), span, given)
    longest, first_step, most_steps = limits
    if has_events or ode.is_forced(program, len(first)):
        share = abs(span[1] - span[0]) / LEAST_STEPS
        longest = dispatch(np.where, (share > 0) & (share < longest), share, longest)
        most_steps += LEAST_STEPS
    settings = numbers(*span, rtol, longest, first_step, most_steps)
    atol = np.broadcast_to(atol, first.shape)

    def solve(at: Any) -> tuple[Tensor, Any]:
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
    events: Any = None,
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
    min_step: Any = 0.0,
) -> Solved:
    if (name := getattr(method, "__name__", method)) not in METHODS:
        raise ValueError(f"it has the method {name}")
    (start, end), first = t_span, _first_state(y0)
    relative, absolute = ode_tolerances("solve_ivp", plain(rtol), plain(atol))
    limits = max_step, 0.0 if first_step is None else first_step, math.inf
    events = [events] if callable(events) else list(events or ())
    ending = [each for each in events if getattr(each, "terminal", False)]
    if any(each.terminal != 1 for each in ending):
        raise ValueError("it has an event that is terminal only when it recurs")

    def slope(time: Any, y: Any) -> Any:
        return fun(time, y[:, None] if vectorized else y, *args)

    def solver(given: Any) -> Solver:
        return _solver(slope, first, (start, end), given, (relative, absolute), limits)

    def until(these: list[Any], given: Any) -> Stop:
        system, last = Stopping(slope, these, args, start, first), dispatch(np.clip, end, -FAR, FAR)
        tolerances = relative, np.resize(absolute, len(system.first))
        solve = _solver(system.slope, system.first, (start, last), given, tolerances, limits, True)
        states, success = solve(last)
        return system.stop(traced(states[0]), success)

    def dense(time: Any) -> Any:
        found = solver(success)(time)[0].T
        return traced(found if as_tensor(time).ndim else found[:, 0])

    def occurrences(event: Any, part: str) -> Any:
        def found(stop: Stop, place: int) -> Any:
            if not stop.by[place]:
                return Never(0)
            return traced(as_tensor(getattr(stop, part))[None].copy())

        if event in ending:
            return found(stop, ending.index(event))
        return FirstOnly(lambda: found(until([event, *ending], success), 0))

    if ending:
        stop = until(ending, ())
        times, states = numbers(start, stop.time), np.stack([first, as_tensor(stop.state)])
        success, has_stopped = stop.success, stop.by.any()
    else:
        times = numbers(start, end) if t_eval is None else as_tensor(t_eval).copy()
        (states, success), has_stopped = solver(t_eval)(traced(times)), False

    entries: dict[str, Any] = {"sol": dense if dense_output else None, "success": success}
    entries["status"] = as_python(Number(success.node - 1.0) + has_stopped)
    lazy = {
        "message": lambda: MESSAGES[(1 if has_stopped else 0) if success else -1],
        "t_events": lambda: [occurrences(each, "time") for each in events] or None,
        "y_events": lambda: [occurrences(each, "state") for each in events] or None,
    }
    failures = []
    if t_eval is None:
        entries |= {"t": _Ends(times, 0), "y": _Ends(states.T, 1)}
    else:
        at = asarray(traced(as_tensor(t_eval).copy()))
        outside = (at < np.minimum(start, end)) | (at > np.maximum(start, end))
        unsorted = ((at[1:] - at[:-1]) * (end - start) <= 0) & (end != start)
        failures.append((outside, ValueError("Values in `t_eval` are not within `t_span`.")))
        failures.append((unsorted, ValueError("Values in `t_eval` are not properly sorted.")))
        if ending:
            lazy |= dict.fromkeys("ty", lambda: refuse(CUT_SHORT))
        else:
            entries |= {"t": traced(times), "y": traced(states.T)}
    return Solved(Report("solve_ivp", lazy, **entries), failures)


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
    hmin: Any = 0.0,
    mxordn: int = 12,
    mxords: int = 5,
    mxhnil: int = 0,
    ixpr: bool = False,
    printmessg: bool = False,
) -> Solved:
    if not isinstance(args, tuple):
        raise TypeError("its args are not a tuple")
    at = asarray(traced(np.atleast_1d(as_tensor(times))))
    solve = _solver(
        lambda time, y: func(time, y, *args) if tfirst else func(y, time, *args),
        _first_state(y0),
        (at[0], at[-1]),
        at,
        ode_tolerances("odeint", plain(rtol), plain(atol)),
        (plain(hmax) or math.inf, abs(h0), plain(mxstep) or math.inf),
        critical=traced(np.atleast_1d(as_tensor(tcrit))),
    )
    (states, success), gaps = solve(at), at[1:] - at[:-1]
    unsorted = (gaps < 0).any() & (gaps > 0).any()
    lazy = {"message": lambda: "Integration successful." if success else "Excess work done."}
    result = (traced(states), Report("odeint", lazy)) if full_output else traced(states)
    return Solved(result, [(unsorted, ValueError("The values in t must be monotonic."))])
