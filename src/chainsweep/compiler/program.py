"""The way from a Python function to machine code: record, differentiate, schedule, emit."""

import contextvars
import gc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler import callbacks
from chainsweep.compiler.derive import reverse
from chainsweep.compiler.emit import machine
from chainsweep.compiler.emit import module as emit
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.graph import cells as c
from chainsweep.compiler.graph.nodes import Untraceable
from chainsweep.compiler.record.paths import ENTRY, Rejections, place_of, record
from chainsweep.compiler.record.sandbox import IsLibrary, is_installed, is_meant
from chainsweep.errors import ChainsweepError

Function = Callable[[Any], Any]


class TraceError(ChainsweepError):
    """A function cannot be traced. `place` is the user's file and line."""

    def __init__(self, cause: str, place: str | None = None) -> None:
        super().__init__(cause, place)
        self.cause, self.place = cause, place

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


class Program(NamedTuple):
    """A traced function. `outputs` counts its results, which is 1 for a density.

    `uncaught` says why its `except` clauses could not be traced, if so. Where one would run, the
    function then behaves as if there were none.
    """

    function: CompiledFunction
    outputs: int
    uncaught: TraceError | None


def _build(
    function: Function, size: int, gradient: bool, is_library: IsLibrary, in_python: Function | None
) -> Program:
    rejections: Rejections = {}
    uncaught = None
    try:
        results, alarm, raised = record(function, size, is_library, rejections)
    except (Untraceable, Exception) as error:
        if not rejections:
            raise
        uncaught = _explained(error)  # which costs nothing if no chain ever meets that `except`
        results, alarm, raised = record(function, size, is_library, None)
    if not gradient:
        if raised and not in_python:
            raise TraceError(f"it may raise {type(raised).__name__}", place_of(raised))
        module = emit.values(size, results, alarm)
    elif len(results) == 1:
        value = c.number_at(results[0])
        module = emit.density(size, value + alarm, reverse.gradient(value)[:size])
    else:
        raise Untraceable(f"it returns {len(results)} numbers, not one")
    text, workspace, entry = module.text(), module.layout.memory(), "vector"
    if not alarm.is_number and in_python and not gradient:
        text, entry = text + callbacks.guard(in_python, workspace), "guarded"
    addresses = machine.address(text, "value"), machine.address(text, entry)
    length = size if gradient else len(results)
    return Program(CompiledFunction(*addresses, size, length, workspace), len(results), uncaught)


def _explained(error: BaseException) -> TraceError:
    cause, place = str(error), place_of(error)
    if not isinstance(error, Untraceable):
        cause = f"{type(error).__name__}: {cause}"
        if not (place and is_meant(error)):
            cause = f"the tracer cannot follow this code ({cause})"
    return TraceError(cause, place or ENTRY.get())


def trace(
    function: Function,
    size: int,
    gradient: bool = True,
    is_library: IsLibrary = is_installed,
    in_python: Function | None = None,
) -> Program:
    """Compile a function that is written in NumPy.

    Parameters
    ----------
    function
        Takes one vector of floats. It is run on a copy of all that it reaches, through globals,
        closures, defaults and attributes, so the originals are left as they were.
    size
        The length of that vector.
    gradient
        If true the function returns one number, and is differentiated. Otherwise it may return
        any array, list, tuple or dict of numbers, which `values` writes flattened, in order.
    is_library
        Takes a module's globals, and says whether its code is left as it is. All other code sees
        stand-ins for NumPy, SciPy and `math`. By default, Python and installed packages are
        libraries, and chainsweep's code outside `compiler` is not.
    in_python
        Gives the vector of results, or an exception, at the points where the function raises.
        Without it such a function is refused, since a NaN among its results would pass unseen.
        A density needs none: it is NaN there.

    Raises
    ------
    TraceError
        If it does something that is not covered, passes a limit, or raises on every path.
    """
    collecting = gc.isenabled()
    context = contextvars.copy_context()
    context.run(np.seterr, all="ignore")
    gc.disable()  # every node lasts to the end, so collections would only add a quarter to the time
    try:
        return context.run(_build, function, size, gradient, is_library, in_python)
    except TraceError:
        raise
    except (Untraceable, Exception, SystemExit) as error:
        raise context.run(_explained, error) from error
    finally:
        if collecting:
            gc.enable()
