"""Faults of arithmetic in a user's code, such as an overflow, even where a guard hides them."""

import ast
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.faults import is_numerical
from chainsweep.mcmc.libraries import in_library
from chainsweep.mcmc.user.marshalling import read_only
from chainsweep.settings import Floats

CHOOSING_CALL = re.compile(r"\b(where|select|max|maximum|fmax|clip|nan_to_num)$")
GUARD = re.compile(r"\b(isfinite|isnan|nan_to_num|fmax|except)\b")


def accidents(function: Callable[[Floats], Any], x: Floats) -> list[str]:
    """What goes wrong in a call, in order, as in "overflow encountered in exp (a.py, line 8)"."""
    from scipy import special  # slow to import, and seldom needed

    found = []

    def note(what: str) -> None:
        frames = traceback.walk_stack(inspect.currentframe())
        own = ((at.f_code.co_filename, n) for at, n in frames)
        file, line = next(((file, n) for file, n in own if not in_library(file)), ("", 0))
        found.append(f"{what.removeprefix('Warning: ').strip()} ({Path(file).name}, line {line})")

    def watch(frame: FrameType, event: str, raised: Any) -> Any:
        if in_library(frame.f_code.co_filename):
            return None
        np.seterr(all="log")  # at every line, since the code may have silenced NumPy
        error = raised[1] if event == "exception" else None
        if isinstance(error, special.SpecialFunctionError) or (
            error and is_numerical(error) and not isinstance(error, np.linalg.LinAlgError)
        ):
            note(f"{type(error).__name__}: {error}")
        return watch

    previous, log = sys.gettrace(), SimpleNamespace(write=note)
    with np.errstate(all="ignore", call=log), special.errstate(overflow="raise"):
        sys.settrace(watch)
        try:
            with suppress(ChainError):
                function(read_only(x.copy()))
        finally:
            sys.settrace(previous)
    return found


def has_guard(sources: Iterable[Path]) -> bool:
    """Whether the code can turn a NaN into a number."""
    return any(map(GUARD.search, _choices(sources)))


def may_give_penalty(sources: Iterable[Path]) -> bool:
    """Whether the code chooses between values, other than to give -inf or to raise."""
    return not all(re.search(r"(?i)\b(inf|raise)\b", text) for text in _choices(sources))


def _choices(sources: Iterable[Path]) -> list[str]:
    """The text of each `if`, `except`, `where` and the like in a function."""
    nodes: list[ast.AST] = []
    for file in sources:
        with suppress(OSError, SyntaxError):
            tree = ast.walk(ast.parse(file.read_bytes()))
            functions = (at for at in tree if isinstance(at, ast.FunctionDef | ast.Lambda))
            nodes += [node for function in functions for node in ast.walk(function)]
    return [
        ast.unparse(node)
        for node in nodes
        if isinstance(node, ast.If | ast.IfExp | ast.ExceptHandler)
        or (isinstance(node, ast.Call) and CHOOSING_CALL.search(ast.unparse(node.func)))
    ]
