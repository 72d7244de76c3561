"""SciPy's roots of equations."""

import functools
import itertools
from typing import Any

import numpy as np

from chainsweep.compiler.numerics import BAD_BRACKET, EPSILON, FOUND, NOT_CONVERGED
from chainsweep.compiler.operations import roots
from chainsweep.compiler.record.arrays import Number, as_python, as_tensor, asarray, traced
from chainsweep.compiler.record.solvers.callers import Report, Solved, as_tuple, numbers, program_of


def _report(root: Any, status: Any) -> Report:
    converged = as_python(status == FOUND)
    lazy = {"flag": lambda: "converged" if converged else "convergence error"}
    return Report("a search for a root", lazy, root=root, converged=converged)


def _solved(root: Any, status: Any, full_output: bool, disp: bool) -> Solved:
    failures = [
        (status == BAD_BRACKET, ValueError("f(a) and f(b) must have different signs")),
        (disp and status == NOT_CONVERGED, RuntimeError("Failed to converge")),
    ]
    return Solved((root, _report(root, status)) if full_output else root, failures)


def in_bracket(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = 2e-12,
    rtol: Any = 4 * EPSILON,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
    halves: bool = False,
    k: int = 1,  # of `toms748`, which changes only its speed
) -> Solved:
    program = program_of(lambda x: asarray(f(as_python(x), *as_tuple(args))).item(), [()], a, b)
    root, status = roots.bracketed(program, numbers(a, b, xtol, rtol, maxiter), halves)
    return _solved(as_python(traced(root[0])), Number(status), full_output, disp)


def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Solved:
    start = traced(as_tensor(x0).copy())
    shape, size = np.shape(start), np.size(start)
    if size > 1 and full_output:
        raise TypeError("it has the option full_output with an array")
    functions = [func, *itertools.takewhile(lambda f: f is not None, (fprime, fprime2))]

    def values(x: Any) -> Any:
        return traced(np.array([np.broadcast_to(as_tensor(f(x, *args)), shape) for f in functions]))

    program = program_of(values, [shape], x0, x1)
    if size > 1 or x1 is None:
        nudge = 1e-4 if size == 1 else 6.829e-6
        x1 = start * (1 + nudge) + (2 * nudge * (start >= 0) - nudge)
    given = numbers(tol, rtol, maxiter), as_tensor(start), as_tensor(x1)
    root, status = roots.iterated(program, np.concatenate(given, axis=None), size)
    solved = _solved(traced(root.reshape(shape)), Number(status), full_output, disp or size > 1)
    return solved._replace(failures=solved.failures[1:])


def root_scalar(
    f: Any,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: Any = None,
    rtol: Any = None,
    maxiter: int | None = None,
) -> Solved:
    method = (method or ("brentq" if bracket is not None else "halley")).lower()
    is_bracketed = method not in ("newton", "secant", "halley")
    options = {"xtol" if is_bracketed else "tol": xtol, "rtol": rtol, "maxiter": maxiter}
    options = {name: value for name, value in options.items() if value is not None}
    options |= {"args": as_tuple(args), "full_output": True, "disp": False}
    if is_bracketed:
        solved = BRACKETING[method](f, *bracket[:2], **options)
    else:
        given = [fprime, fprime2][: ("secant", "newton", "halley").index(method)]
        if any(each is True for each in given):  # f gives its derivatives too
            parts = [lambda *x, k=k, whole=f: whole(*x)[k] for k in range(3)]
            f, given = parts[0], parts[1 : 2 + (given[-1] is True and len(given) > 1)]
        options |= zip(["fprime", "fprime2"], [each or None for each in given], strict=False)
        solved = newton(f, x0, x1=x1, **options)
    return solved._replace(result=solved.result[1])


def root(
    fun: Any, x0: Any, args: Any = (), method: str = "hybr", jac: Any = None, tol: Any = None
) -> Solved:
    """It needs no Jacobian or tolerance, since it derives the one and finds all the digits."""
    if method.lower() != "hybr":
        raise ValueError(f"it has the method {method}")
    start, gives_both = as_tensor(x0).flatten(), bool(jac) and not callable(jac)

    def values(x: Any) -> Any:
        given = fun(x, *as_tuple(args))
        return traced(as_tensor(given[0] if gives_both else given).reshape(start.shape))

    found, status = roots.coupled(program_of(values, [start.shape], x0), start)
    success = as_python(Number(status) == FOUND)
    lazy = {
        "status": lambda: 1 if success else 5,
        "message": lambda: "The solution converged." if success else "It has made no progress.",
    }
    return Solved(Report("root", lazy, x=traced(found.copy()), success=success))


def fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: bool = False,
    col_deriv: bool = False,
    xtol: Any = None,
    maxfev: int = 0,
) -> Solved:
    found = root(func, x0, args).result
    if not full_output:
        return Solved(found.x)
    return Solved((found.x, Report("fsolve", {}), found.status, found.message))


BRACKETING: dict[str, Any] = dict.fromkeys(["brentq", "brenth", "ridder", "toms748"], in_bracket)
BRACKETING["bisect"] = functools.partial(in_bracket, halves=True)
IN_SCIPY: dict[str, Any] = BRACKETING | {"newton": newton, "root_scalar": root_scalar}
IN_SCIPY |= {"root": root, "fsolve": fsolve}
