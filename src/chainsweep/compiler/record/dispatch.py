"""Send a call of a library's function to the library, or to its handler if it has traced values."""

import dis
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, refuse, where
from chainsweep.compiler.record import exceptions
from chainsweep.compiler.record.arrays import (
    Number,
    Traced,
    as_python,
    as_tensor,
    asarray,
    elementwise,
    is_logical,
    is_traced,
    wrapped,
)
from chainsweep.compiler.record.ufuncs import FORMULAS, ON_BOOLEANS, TESTS
from chainsweep.compiler.record.wrappers import is_table, plain

# What to call in place of a library's function when an argument depends on the parameters.
HANDLERS: dict[Any, Callable[..., Any]] = {}
# By a function's full name: takes its result and its arguments, and raises where it would have.
FAILURES: dict[str, Callable[..., Any]] = {}
KEEP_BOOLEANS = {"absolute", "fmax", "fmin"}  # ufuncs that give booleans when given them


def apply_ufunc(name: str, *operands: Any) -> Any:
    if name in ON_BOOLEANS and all(map(is_logical, operands)):
        name = ON_BOOLEANS[name]
    if name not in FORMULAS:
        refuse(f"the function {name} is not covered")
    logical = name in TESTS or (name in KEEP_BOOLEANS and all(map(is_logical, operands)))
    return elementwise(FORMULAS[name], *operands, logical=logical)


def fail_where(condition: Any, error: Exception) -> None:
    """Raise an error on the paths where any entry of a condition holds."""
    exceptions.FAIL.get()(t.number_at(as_tensor(asarray(condition).any()).item()), error)


def raise_all(failures: Callable[..., exceptions.Failures], name: str, *numbers: Any) -> None:
    """Raise each error that `failures(name, *nodes)` lists, where its condition holds."""
    nodes = [x.node if type(x) is Number else t.number_at(as_tensor(x).item()) for x in numbers]
    for condition, error in failures(name, *nodes):
        exceptions.FAIL.get()(condition, error)


def is_raised_on_purpose(error: BaseException) -> bool:
    """Whether an exception comes from a `raise`."""
    level: Any = error.__traceback__
    while level.tb_next:
        level = level.tb_next
    return dis.opname[level.tb_frame.f_code.co_code[level.tb_lasti]] == "RAISE_VARARGS"


def run_handler(name: str, handler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a handler. What it cannot do ends the trace, even inside the user's `try`."""
    if (graph := CURRENT.get()).in_handler:
        return handler(*args, **kwargs)
    graph.in_handler = True
    try:
        with np.errstate(all="ignore"):  # the user's modes do not apply to our own arithmetic
            return handler(*args, **kwargs)
    except Exception as error:
        if is_raised_on_purpose(error):
            refuse(f"{name} is not covered in this form ({error})")
        refuse(f"the tracer cannot follow {name} here ({type(error).__name__}: {error})")
    finally:
        graph.in_handler = False


def emulate(name: str, handler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stand in for the function with this full name, and raise where it would."""
    result = as_python(run_handler(name.removeprefix("numpy."), handler, *args, **kwargs), False)
    if name in FAILURES and not CURRENT.get().in_handler:
        with np.errstate(all="ignore"):
            FAILURES[name](result, *args, **kwargs)
    return as_python(result, name.startswith("math."))


def dispatch(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a library's function, or its handler if an argument depends on the parameters."""
    if not is_traced(args) and not is_traced(kwargs):
        return wrapped(function(*plain(args), **plain(kwargs)))
    if any(map(is_table, args)):
        args = wrapped(args)
        return next(filter(is_table, args)).meet(function, *args, **kwargs)
    name = getattr(function, "__name__", type(function).__name__)
    if function in HANDLERS:
        module = str(getattr(function, "__module__", "numpy")).split(".")[:2]
        return emulate(".".join([*module, name]), HANDLERS[function], *args, **kwargs)
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return checked_ufunc(function, *args, **kwargs)
    if isinstance(owner, np.ufunc) and (method := getattr(np.ufunc, name)) in HANDLERS:
        return run_handler(f"{owner.__name__}.{name}", HANDLERS[method], owner, *args, **kwargs)
    return refuse(f"the function {name} is not covered")


def checked_ufunc(ufunc: np.ufunc, *args: Any, **kwargs: Any) -> Any:
    """Call a ufunc, and raise as `np.errstate` and the filters of warnings say."""
    name = ufunc.__name__
    if CURRENT.get().in_handler or not (errors := exceptions.trapped(name)):
        return run_handler(name, _call_ufunc, ufunc, *args, **kwargs)
    before = [x.copy() if type(x) is Traced else x for x in args[: ufunc.nin]]  # `out` may be one
    result = run_handler(name, _call_ufunc, ufunc, *args, **kwargs)
    for error in {type(error): error for error in errors.values()}.values():
        kinds = [kind for kind in errors if type(errors[kind]) is type(error)]
        formula = functools.partial(exceptions.flagged, name, kinds)
        flags = run_handler(name, elementwise, formula, result, *before, logical=True)
        fail_where(flags & kwargs.get("where", True), error)
    return result


def _call_ufunc(
    ufunc: np.ufunc, *args: Any, out: Any = None, dtype: Any = None, **kwargs: Any
) -> Any:
    result = apply_ufunc(ufunc.__name__, *args[: ufunc.nin])
    if dtype is not None:
        result = result.astype(dtype)
    mask = kwargs.pop("where", True)
    if kwargs:
        raise TypeError(f"it has the option {next(iter(kwargs))}")
    out = args[ufunc.nin] if len(args) > ufunc.nin else out[0] if isinstance(out, tuple) else out
    if out is None:
        return result
    if not isinstance(out, Traced):
        refuse("a parameter is written into an array that a library made; assign with = instead")
    out[...] = result if mask is True else elementwise(where, mask, result, out)
    return out
