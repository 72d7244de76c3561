"""Find the first line of a user's code at which compiled code and Python part.

For a moment the user's functions are given code in which each statement passes its value through
`note`. That is run as Python, and then compiled again by the route that went wrong.
"""

import ast
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, chdir, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from chainsweep.compiler.program import compile_values
from chainsweep.compiler.record.arrays import Traced, TracedSelection
from chainsweep.compiler.recording import record
from chainsweep.settings import Floats
from chainsweep.usercode.calling.function import Example, UserFunction, outcome_or_none
from chainsweep.usercode.compiling.comparison import distinct, gaps, rounding
from chainsweep.usercode.compiling.numba_route import compiled
from chainsweep.usercode.inspection.introspection import reached
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.inspection.rewriting import Rewriter, Swap, hook

MOST_NOTES, LARGEST_ARRAY = 2000, 100_000
NUMBERS = (int, float, np.number, np.bool_, np.ndarray, Traced)

Notes = dict[tuple[str, int], Any]  # by a statement's place and visit: its numbers, or None
_notes: ContextVar[tuple[Notes, Counter[str]]] = ContextVar("notes")


def note(statement: str, value: Any) -> Any:
    notes, visits = _notes.get(({}, Counter()))
    visits[statement] += 1
    if len(notes) < MOST_NOTES:
        is_kept = isinstance(value, NUMBERS) and not isinstance(value, TracedSelection)
        is_kept = is_kept and getattr(value, "dtype", np.dtype(float)).kind in "biuf"
        is_kept = is_kept and getattr(value, "size", 1) <= LARGEST_ARRAY
        notes[statement, visits[statement]] = value * 1.0 if is_kept else None  # a copy
    return value


@overload(note, jit_options={"_nrt": True})
def _compiled_note(statement, value):  # type: ignore[no-untyped-def]
    def with_value(statement, value):  # type: ignore[no-untyped-def]
        with numba.objmode():
            note(statement, value)
        return value

    def without_value(statement, value):  # type: ignore[no-untyped-def]
        with numba.objmode():
            note(statement, None)
        return value

    kinds = numba.types.Number, numba.types.Boolean, numba.types.Array
    return with_value if isinstance(value, kinds) else without_value


def _noted(run: Callable[[], object]) -> Notes:
    token = _notes.set((notes := Notes(), Counter()))
    try:
        with suppress(Exception):  # the notes so far are wanted
            run()
    finally:
        _notes.reset(token)
    return notes


def _with_notes(module: ast.Module, file: str) -> ast.Module:
    for node in list(ast.walk(module)):
        field = {ast.If: "test", ast.While: "test", ast.Lambda: "body"}.get(type(node), "value")
        value: Any = getattr(node, field, None)
        is_constant = isinstance(node, ast.Expr | ast.Assign) and isinstance(value, ast.Constant)
        if isinstance(node, ast.stmt | ast.Lambda) and value and not is_constant:
            setattr(node, field, hook("note", value, f"{file}, line {node.lineno}", value))
    return module


def _by_tracer(plain: UserFunction, x: Floats, python: Notes) -> Notes:
    """Trace a function that gives, for each of Python's notes, whether it is made and its value."""

    def all_notes(function: Any, x: Any) -> list[Any]:
        notes, results = _noted(partial(function, x)), []
        for key, known in python.items():
            own = notes.get(key)
            results.append(float(key in notes))
            if known is not None:
                results.append(own if own is not None and np.size(own) == np.size(known) else known)
        return results

    with chdir(plain.folder or "."):
        function = partial(all_notes, partial(plain.function, **plain.keywords))
        traced = compile_values(record(function, len(x), is_library))
    traced.values(x, out := np.empty(traced.outputs))
    sizes = [1 if known is None else 1 + np.size(known) for known in python.values()]
    parts = zip(python, np.split(out, np.cumsum(sizes)), strict=False)
    return {key: part[1:] for key, part in parts if part[0]}


def first_difference(plain: UserFunction, example: Example, is_traced: bool) -> str:
    """The end of a message, which names the line. It is empty if that cannot be found."""
    # The mismatch stands, whatever becomes of the search for its line.
    with suppress(Exception), warnings.catch_warnings(action="ignore"), ExitStack() as undo:
        swap = Swap(Rewriter(_with_notes, sys.modules[__name__], nested=True))
        undo.callback(swap.restore)
        swap.apply(reached([plain.function]))
        python = _noted(partial(outcome_or_none, plain.into, example))
        if is_traced:
            fast = _by_tracer(plain, example()[1][0], python)
        else:  # uncached, since code that calls back into Python crashes if Numba loads it
            fast = _noted(partial(compiled(plain, None, example).entry, *example()))
        for key, known in python.items() if fast else ():
            if key not in fast:
                return f"; they part where only Python goes on ({key[0]})"
            if known is not None and fast[key] is not None:
                one, other = np.ravel(known), np.ravel(fast[key])
                if len(wrong := np.flatnonzero(gaps(one, other) > rounding(one))):
                    values = " and ".join(distinct(one[wrong[0]], other[wrong[0]]))
                    return f"; they first differ, as {values} ({key[0]})"
    return ""
