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
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import is_numerical
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.inspection.libraries import in_library
from chainsweep.usercode.inspection.syntax import parsed_file

GUARDS = {"isfinite", "isnan", "nan_to_num", "fmax", "ExceptHandler"}
# SciPy's special functions that overflow, of which NumPy is not told.
SILENT = re.compile(r"(?<!stats\.)\b(i[01v]|k[nv]|gamma|factorial|comb|binom|poch|erfi|hyp\df1)\(")


def accidents(function: Callable[[Floats], Any], x: Floats) -> list[str]:
    """What goes wrong in a call, in order, as in "overflow encountered in exp (a.py, line 8)"."""
    found: list[str] = []
    before: dict[FrameType, tuple[str, int, int]] = {}  # a silent call, its line, and infinities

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
        if frame in before:
            name, line, count = before.pop(frame)
            if _count_infinite([result, *frame.f_locals.values()]) > count:
                note(f"overflow in {name}", file, line)
        if event == "line" and (call := SILENT.search(linecache.getline(file, frame.f_lineno))):
            before[frame] = call[1], frame.f_lineno, _count_infinite([*frame.f_locals.values()])
        return watch

    with np.errstate(call=SimpleNamespace(write=write)):
        watched(function, x, watch)
    return found


def watched(function: Callable[[Floats], Any], x: Floats, watch: Callable[..., Any]) -> None:
    """Call a function of x with a trace function, which Python tells of each line."""
    previous = sys.gettrace()
    with np.errstate(all="ignore"), suppress(ChainError):
        sys.settrace(watch)
        try:
            function(read_only(x.copy()))
        finally:
            sys.settrace(previous)


def _count_infinite(values: list[Any]) -> int:
    numbers = (np.asarray(each) for each in values if isinstance(each, float | np.ndarray))
    return sum(each.dtype.kind == "f" and bool(np.isinf(each).any()) for each in numbers)


def has_guard(sources: Iterable[Path]) -> bool:
    """Whether the code can turn a NaN into a number."""
    return bool(GUARDS & _words(map(parsed_file, sources)))


def _words(trees: Iterable[ast.AST]) -> set[Any]:
    """Their names, attributes and constants, and the kinds of their nodes."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    named = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "value")}
    return named | {type(node).__name__ for node in nodes}
