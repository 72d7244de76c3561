"""Take a solver's own error out of the comparison of compiled code with Python.

Two right solvers differ by their tolerances, which at SciPy's defaults would hide a real fault. So
both sides are *sharpened*: the same code is run with far tighter tolerances. What error remains is
measured, as each side's difference from itself at two such tolerances.

A trace function changes the arguments of SciPy's solvers as each call begins. That reaches a call
by any name, in code that has no source, and in this thread alone.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from chainsweep.compiler.emit.layout import SHARPENED
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.recording import Recording
from chainsweep.compiler.tolerances import ode_tolerances, sharpened
from chainsweep.errors import ChainError

SOLVERS = {"ode", "integral", "bracketed_root", "iterated_root"}
SHARP, LESS_SHARP = 1e-4, 3e-3  # the factors for tolerances
MOST_CALLS = 300_000  # of Python's functions within one solve, which take under a second
LEAST_STEPS = 100  # so that none passes over a short dose

Arguments = dict[str, Any]


class NoAnswer(BaseException):
    """SciPy takes too long, or has failed. It is not an `Exception`, which a model might catch."""


def has_solver(recording: Recording | str) -> bool:
    return isinstance(recording, Recording) and any(
        row[0] in SOLVERS for row in recording.graph.rows
    )


def _tolerances(function: str, given: Arguments, factor: float) -> Arguments:
    asked = ode_tolerances(function, given.get("rtol"), given.get("atol"))
    rtol, atol = np.vectorize(sharpened)(*asked, factor)
    return {"rtol": rtol.max(), "atol": atol[()]}


def _solve_ivp(given: Arguments, factor: float) -> Arguments:
    """LSODA stands for every method, since it is quick at tight tolerances, stiff or not."""
    options, (start, end) = given["options"], given["t_span"]
    longest = min(options.get("max_step", np.inf), abs(end - start) / LEAST_STEPS or np.inf)
    return {
        "method": "LSODA",
        "options": _tolerances("solve_ivp", options, factor) | {"max_step": longest},
    }


def _odeint(given: Arguments, factor: float) -> Arguments:
    longest = min(given["hmax"] or np.inf, np.ptp(np.asarray(given["t"], float)) / LEAST_STEPS)
    return _tolerances("odeint", given, factor) | {"mxstep": MOST_CALLS, "hmax": longest}


def _quad(given: Arguments, factor: float) -> Arguments:
    if given["weight"]:  # which is never traced, and needs its `epsabs`
        return {}
    return {"epsabs": 0.0, "epsrel": factor * 1e-6, "limit": max(given["limit"], 200)}


def _in_bracket(given: Arguments, factor: float) -> Arguments:
    return {"xtol": 1e-8 * given["xtol"], "rtol": 1e-15, "maxiter": given["maxiter"] + 100}


def _newton(given: Arguments, factor: float) -> Arguments:
    if given["tol"] <= 1.48e-8:
        return {}
    return {"tol": 1.48e-8, "rtol": 1e-13, "maxiter": given["maxiter"] + 20}


CHANGES: dict[str, Callable[[Arguments, float], Arguments]] = {
    "solve_ivp": _solve_ivp,
    "odeint": _odeint,
    "quad": _quad,
    "newton": _newton,
    **dict.fromkeys(["brentq", "brenth", "bisect", "ridder", "toms748"], _in_bracket),
}


@contextmanager
def sharpened_python(factor: float = SHARP) -> Iterator[None]:
    """Within it SciPy's solvers are sharpened and silent, and may raise `NoAnswer`."""
    calls, previous, results = 0, sys.gettrace(), []

    def on_return(frame: FrameType, event: str, result: Any) -> None:
        results.append(event != "return" or getattr(result, "success", True))

    def watch(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal calls
        calls, name = calls + 1, frame.f_code.co_name
        if name in CHANGES and frame.f_globals.get("__name__", "").startswith(
            ("scipy.integrate", "scipy.optimize")
        ):
            calls, given = 0, frame.f_locals
            given.update(CHANGES[name](dict(given), factor))
            frame.f_trace_lines = False
            return on_return
        if calls > MOST_CALLS:
            raise NoAnswer
        return None

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"scipy\.(integrate|optimize)")
        if integrate := sys.modules.get("scipy.integrate"):
            warnings.simplefilter("ignore", integrate.IntegrationWarning)
            warnings.simplefilter("error", integrate.ODEintWarning)  # or it gives stale memory
        sys.settrace(watch)
        try:
            yield
        except ChainError as error:  # such as of a solution that is shorter than the data
            if all(results) and not isinstance(error.__cause__, Warning):
                raise
            raise NoAnswer from error
        finally:
            sys.settrace(previous)


@contextmanager
def sharpened_code(function: CompiledFunction, factor: float = SHARP) -> Iterator[None]:
    function.workspace[SHARPENED] = factor
    try:
        yield
    finally:
        function.workspace[SHARPENED] = 0.0
