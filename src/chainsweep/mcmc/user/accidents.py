"""Faults of arithmetic in a user's code, such as an overflow, even where a guard hides them."""

import ast
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from inspect import currentframe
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
# SciPy's special functions that overflow, of which NumPy is not told.
SILENT = re.compile(r"(?<!stats\.)\b(i[01v]|k[nv]|gamma|factorial|comb|binom|poch|erfi|hyp\df1)\(")
GUARD = re.compile(r"\b(isfinite|isnan|nan_to_num|fmax|except)\b")


def accidents(function: Callable[[Floats], Any], x: Floats) -> list[str]:
    """What goes wrong in a call, in order, as in "overflow encountered in exp (a.py, line 8)"."""
    found: list[str] = []
    before: dict[FrameType, tuple[int, int]] = {}  # each frame's last line, and its infinities then

    def note(what: str, file: str, line: int) -> None:
        found.append(f"{what} ({Path(file).name}, line {line})")

    def write(warning: str) -> None:
        frames = ((at.f_code.co_filename, n) for at, n in traceback.walk_stack(currentframe()))
        place = next((place for place in frames if not in_library(place[0])), ("", 0))
        note(warning.removeprefix("Warning: ").strip(), *place)

    def watch(frame: FrameType, event: str, result: Any) -> Any:
        if in_library(file := frame.f_code.co_filename):
            return None
        np.seterr(all="log")  # at every line, since the code may have silenced NumPy
        error = result[1] if event == "exception" else None
        if error and is_numerical(error) and not isinstance(error, np.linalg.LinAlgError):
            note(f"{type(error).__name__}: {error}", file, frame.f_lineno)
        count = sum(map(_is_infinite, [result, *frame.f_locals.values()]))
        line, earlier = before.get(frame, (0, count))
        if count > earlier and (call := SILENT.search(linecache.getline(file, line))):
            note(f"overflow in {call[1]}", file, line)
        before[frame] = frame.f_lineno, count
        return watch

    previous = sys.gettrace()
    with np.errstate(all="ignore", call=SimpleNamespace(write=write)), suppress(ChainError):
        sys.settrace(watch)
        try:
            function(read_only(x.copy()))
        finally:
            sys.settrace(previous)
    return found


def _is_infinite(value: Any) -> bool:
    is_numbers = isinstance(value, float | np.ndarray) and np.asarray(value).dtype.kind == "f"
    return is_numbers and bool(np.isinf(value).any())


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
