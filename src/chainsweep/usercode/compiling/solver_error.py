"""Take a solver's own error out of the comparison of compiled code with Python.

Two right solvers differ by their tolerances, which at SciPy's defaults would hide a real fault. So
both sides are *sharpened*: the same code is run with far tighter tolerances. What error remains is
measured, as each side's difference from itself at two such tolerances.

A trace function changes the arguments of SciPy's solvers as each call begins. That reaches a call
by any name, in code that has no source, and in this thread alone.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any, cast

import numpy as np

from chainsweep.compiler.emit.layout import SHARPENED
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.record.solvers.callers import Line, calling_lines
from chainsweep.compiler.recording import Recording
from chainsweep.compiler.tolerances import LEAST_STEPS, SMALL, ode_tolerances, sharpened
from chainsweep.errors import ChainError
from chainsweep.usercode.inspection.introspection import names_in, reached

PACKAGES = ("scipy.integrate", "scipy.optimize")
SOLVERS = {"ode", "integral", "bracketed_root", "iterated_root", "coupled_root"}
SHARP, LESS_SHARP = 1e-4, 3e-3  # the factors for tolerances
MOST_CALLS = 300_000  # of Python's functions within one solve, which take under a second
NO_ROOT = "The iteration is not making|The number of calls to function|xtol="  # from `fsolve`

Arguments = dict[str, Any]


class NoAnswer(BaseException):
    """SciPy takes too long, or has failed. It is not an `Exception`, which a model might catch."""


def has_solver(recording: Recording | str) -> bool:
    rows = recording.graph.rows if isinstance(recording, Recording) else []
    return any(row[0] in SOLVERS for row in rows)


def with_solvers(recordings: Mapping[str, Recording | str]) -> dict[str, Recording]:
    return {name: cast(Recording, each) for name, each in recordings.items() if has_solver(each)}


def _tolerances(function: str, given: Arguments, first: Any, factor: float) -> Arguments:
    asked = ode_tolerances(function, given.get("rtol"), given.get("atol"))
    rtol, atol = np.vectorize(sharpened)(*asked, factor)
    size = np.max(np.abs(first), initial=0.0)
    return {"rtol": rtol.max(), "atol": atol * (size if 0 < size < SMALL else 1.0)}


def _solve_ivp(given: Arguments, factor: float) -> Arguments:
    """LSODA stands for every method, if it can: it is quick at tight tolerances, stiff or not."""
    options, (start, end) = given["options"], given["t_span"]
    longest = min(options.get("max_step", np.inf), abs(end - start) / LEAST_STEPS or np.inf)
    return {
        "method": "BDF" if np.iscomplexobj(given["y0"]) else "LSODA",
        "options": _tolerances("solve_ivp", options, given["y0"], factor) | {"max_step": longest},
    }


def _odeint(given: Arguments, factor: float) -> Arguments:
    longest = min(given["hmax"] or np.inf, np.ptp(np.asarray(given["t"], float)) / LEAST_STEPS)
    limits = {"mxstep": MOST_CALLS, "hmax": longest, "hmin": 0.0, "mxordn": 12, "mxords": 5}
    return _tolerances("odeint", given, given["y0"], factor) | limits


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
    "fsolve": lambda given, factor: {"xtol": factor * 1e-6, "maxfev": 0},
    "root": lambda given, factor: {"tol": factor * 1e-6},
    **dict.fromkeys(["brentq", "brenth", "bisect", "ridder", "toms748"], _in_bracket),
}


def names_odeint(roots: Iterable[Any]) -> bool:
    odeint, roots = getattr(sys.modules.get("scipy.integrate"), "odeint", None), list(roots)
    return bool(odeint) and (id(odeint) in map(id, reached(roots)) or "odeint" in names_in(roots))


@contextmanager
def strict_python() -> Iterator[None]:
    """Within it an `odeint` that fails raises, and does not return whatever was in memory."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"scipy\.(integrate|optimize)")
        if integrate := sys.modules.get("scipy.integrate"):
            warnings.simplefilter("ignore", integrate.IntegrationWarning)
            warnings.simplefilter("error", integrate.ODEintWarning)
            warnings.filterwarnings("ignore", "Integration successful")  # from `printmessg`
        yield


@contextmanager
def sharpened_python(
    factor: float = SHARP, spared: frozenset[Line] = frozenset()
) -> Iterator[None]:
    """Within it SciPy's solvers are sharpened and silent, and may raise `NoAnswer`.

    Those under a `spared` line are left alone, since the recording holds what they gave.
    """
    calls, previous, successes = 0, sys.gettrace(), []

    def on_return(frame: FrameType, event: str, result: Any) -> None:
        successes.append(getattr(result, "success", True))
        if frame.f_code.co_name == "root" and not successes[-1]:
            raise NoAnswer

    def watch(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal calls
        calls, name = calls + 1, frame.f_code.co_name
        if name in CHANGES and str(frame.f_globals.get("__name__")).startswith(PACKAGES):
            calls, given, frame.f_trace_lines = 0, frame.f_locals, False
            if not (spared and spared & calling_lines(name, frame)):
                given.update(CHANGES[name](dict(given), factor))
            return on_return
        if calls > MOST_CALLS:
            raise NoAnswer
        return None

    with strict_python():
        warnings.filterwarnings("error", NO_ROOT, RuntimeWarning)
        sys.settrace(watch)
        try:
            yield
        except ChainError as error:  # such as of a solution that is shorter than the data
            if all(successes) and not isinstance(error.__cause__, Warning):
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
