"""SciPy's functions that call a user's function, which may close over the parameters.

So their handlers run even if no argument is traced. If the function turns out to involve only data,
SciPy is called after all.
"""

import inspect
import math
import traceback
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Untraceable, refuse, where
from chainsweep.compiler.graph.subprograms import Subprogram
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record import subprograms
from chainsweep.compiler.record.arrays import as_tensor, is_traced
from chainsweep.compiler.record.dispatch import HANDLERS, dispatch, fail_where, run_handler

Line = tuple[str, str, int]  # a solver, and the function and the line that lead to it
# Whether all the calls that a line has led to involved only data.
LEFT_TO_SCIPY: ContextVar[dict[Line, bool]] = ContextVar("left_to_scipy")


class Solved(NamedTuple):
    """What such a handler gives. It cannot raise for SciPy, so it lists where SciPy would."""

    result: Any
    failures: Sequence[tuple[Any, Exception]] = ()


class _OnlyData(BaseException):
    """Ends a handler that has nothing to trace."""


class Report:
    """One of SciPy's objects or dicts of results. A `lazy` entry is worked out when it is read."""

    def __init__(self, owner: str, lazy: dict[str, Callable[[], Any]], **entries: Any) -> None:
        vars(self).update(entries, _owner=owner, _lazy=lazy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._lazy:
            refuse(f"{name} of the result of {self._owner} is not covered")
        return self._lazy[name]()

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    get = __getitem__


def program_of(
    function: Callable[..., Any], shapes: Sequence[tuple[int, ...]], *given: Any
) -> Subprogram:
    """Record a function, which gives NaN where it raises. `given` is what else the solver gets."""
    body = subprograms.trace(function, shapes)
    results = t.elementwise(lambda x: where(body.failure, math.nan, x), body.program.results)
    program = body.program.giving(results)
    if not is_traced(given) and all(node.op == "constant" for node in program.operands()):
        raise _OnlyData
    return program


def numbers(*values: Any) -> Tensor:
    return np.array([as_tensor(value).item() for value in values])


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def calling_lines(solver: str, frame: FrameType | None) -> set[Line]:
    """The lines on the stack, any of which may tell one use of a helper function from another."""
    return {
        (solver, each.f_code.co_name, number)
        for each, number in traceback.walk_stack(frame)
        if not str(each.f_globals.get("__name__")).startswith("chainsweep.")
    }


def _note(function: Callable[..., Any], by_scipy: bool) -> None:
    known = LEFT_TO_SCIPY.get()
    for line in calling_lines(function.__name__, inspect.currentframe()):
        known[line] = by_scipy and known.get(line, True)


def _by_scipy(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    result = dispatch(function, *args, **kwargs)
    _note(function, by_scipy=True)
    return result


def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if function not in HANDLERS:  # it only shares a name
        return dispatch(function, *args, **kwargs)
    graph, is_plain = CURRENT.get(), not is_traced((args, kwargs))
    try:
        solved = run_handler(function.__name__, HANDLERS[function], *args, **kwargs)
    except _OnlyData:
        return _by_scipy(function, args, kwargs)
    except Untraceable as refusal:
        if not is_plain:
            raise
        graph.failure = None  # what cannot be traced may still involve only data
        try:
            return _by_scipy(function, args, kwargs)
        except (Untraceable, Exception):
            graph.failure = refusal
            raise refusal from None
    _note(function, by_scipy=False)
    with np.errstate(all="ignore"):
        for condition, error in solved.failures:
            fail_where(condition, error)
    return solved.result
