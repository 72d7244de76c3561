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
from chainsweep.usercode.calling.hangs import progress
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.inspection.libraries import in_library, users_place
from chainsweep.usercode.inspection.syntax import parsed_file

GUARDS = {"isfinite", "isnan", "nan_to_num", "fmax"}
# SciPy's special functions that overflow, of which NumPy is not told.
SILENT = re.compile(r"(?<!stats\.)\b(i[01v]|k[nv]|gamma|factorial|comb|binom|poch|erfi|hyp\df1)\(")


def accidents(function: Callable[[Floats], Any], x: Floats) -> list[str]:
    """What goes wrong in a call, in order, as in "overflow encountered in exp (a.py, line 8)"."""
    found: list[str] = []
    before: dict[FrameType, tuple[str, int, int]] = {}  # a silent call, its line, and infinities

    def write(warning: str) -> None:
        place = users_place(traceback.walk_stack(currentframe()))
        found.append(warning.removeprefix("Warning: ").strip() + place)

    def watch(frame: FrameType, event: str, result: Any) -> Any:
        if in_library(file := frame.f_code.co_filename):
            return None
        np.seterr(all="log")  # at every line, since the code may have silenced NumPy
        error = result[1] if event == "exception" else None
        if error and is_numerical(error) and not isinstance(error, np.linalg.LinAlgError):
            found.append(f"{type(error).__name__}: {error}{users_place([(frame, frame.f_lineno)])}")
        if frame in before:
            name, line, count = before.pop(frame)
            if _count_infinite([result, *frame.f_locals.values()]) > count:
                found.append(f"overflow in {name}{users_place([(frame, line)])}")
        if event == "line" and (call := SILENT.search(linecache.getline(file, frame.f_lineno))):
            before[frame] = call[1], frame.f_lineno, _count_infinite([*frame.f_locals.values()])
        return watch

    with np.errstate(call=SimpleNamespace(write=write)):
        watched(function, x, watch)
    return found


def watched(function: Callable[[Floats], Any], x: Floats, watch: Callable[..., Any]) -> None:
    """Call a function of x with a trace function, which Python tells of each line."""
    progress()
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
    nodes = [node for file in sources for node in ast.walk(parsed_file(file))]
    names = {getattr(node, "id", getattr(node, "attr", None)) for node in nodes}
    return bool(GUARDS & names) or any(isinstance(node, ast.ExceptHandler) for node in nodes)
