"""Hand a call to its handler as the library's own function would read it.

A handler takes the function's required arguments in order, and the options that it honours under
the library's names. Any other option ends the trace and is named, unless it is at its default.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph.nodes import refuse
from chainsweep.compiler.record.arrays import Traced, is_complex, is_logical
from chainsweep.compiler.record.dispatch import HANDLERS
from chainsweep.compiler.record.wrappers import plain

Handler = Callable[..., Any]

# These say how to compute a result, and not what it is.
HINTS = {"check_finite", "checks", "overwrite_a", "overwrite_b", "overwrite_input", "optimize"}
HINTS |= {"overwrite_ab", "overwrite_A", "lwork", "driver", "lapack_driver", "use_umfpack"}
HINTS |= {"casting", "device", "kind", "like", "stable", "subok", "overwrite_x", "workers"}
COUNTING = (np.sum, np.nansum, np.cumsum, np.prod, np.cumprod, np.trace)
TAKE_COMPLEX: set[Handler] = set()  # the handlers that are right for complex numbers as they are
# For others, by their function's name: takes the handler and the arguments, and gives the result.
ON_COMPLEX: dict[str, Handler] = {}


def _reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    **options: Any,
) -> None:
    """What `ufunc.reduce` takes. Its own signature lacks `keepdims`, which is positional too."""


@functools.cache
def _signature(function: Any) -> inspect.Signature:
    return inspect.signature(_reduce if function is np.ufunc.reduce else function)


def _split(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """A call's required arguments, and by name the options that it changes."""
    try:
        signature = _signature(function)
    except ValueError:  # before NumPy 2.4, functions written in C have none
        return list(args), kwargs
    required: list[Any] = []
    options: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            options |= value
        elif parameter.kind is parameter.VAR_POSITIONAL:
            required += value
        elif parameter.default is parameter.empty:
            required.append(value)
        elif value is not parameter.default:
            options[name] = value
    return required, options


def _as_doubles(function: Any, dtype: Any, operands: list[Any]) -> list[Any]:
    """The operands, if the result is the same in doubles as in a given type."""
    dtype = np.dtype(plain(dtype))
    counts = function in COUNTING and dtype in (np.int32, np.int64) and is_logical(operands[0])
    if not counts and dtype not in (np.float64, np.longdouble):
        raise TypeError(f"it has dtype={dtype}")
    return [x.astype(float) if isinstance(x, Traced) and x.logical else x for x in operands]


def takes_complex(handler: Handler) -> Handler:
    TAKE_COMPLEX.add(handler)
    return handler


def _for_complex(name: str, handler: Handler) -> Handler:
    if getattr(handler, "func", handler) in TAKE_COMPLEX:
        return handler
    if name not in ON_COMPLEX:
        refuse(f"the function {name} is not covered for complex numbers")
    return functools.partial(ON_COMPLEX[name], handler)


def _call(function: Any, handler: Handler, /, *args: Any, **kwargs: Any) -> Any:
    required, options = _split(function, args, kwargs)
    out = options.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    if out is not None and not isinstance(out, Traced):
        raise TypeError("its option out is an array that a library made")
    known = _signature(handler).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in known.values()):
        for name in sorted(options.keys() - known.keys()):
            value = options.pop(name)
            if name == "dtype":
                required = _as_doubles(function, value, required)
            elif name not in HINTS:
                raise TypeError(f"it has the option {name}")
    # A function that is handed another, as a solver is, may pass complex data on to it.
    if is_complex([*required, *options.values()]) and not any(map(callable, required)):
        handler = _for_complex(function.__name__, handler)
    result = handler(*required, **options)
    if out is None:
        return result
    out[...] = result
    return out


def handles(*functions: Any) -> Callable[[Any], Any]:
    """Make a handler stand in for some functions of a library."""

    def register(handler: Handler) -> Handler:
        for function in functions:
            HANDLERS[function] = functools.partial(_call, function, handler)
        return handler

    return register
