"""Where Python's own numbers, `math` and NumPy's error modes raise, as conditions on nodes.

Machine code raises nothing: it gives NaN or infinity. So each call that may raise in Python is
followed by the condition under which it would, which `paths` turns into a branch or an error flag.
"""

import dis
import functools
import operator
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TypeVar

import numpy as np

from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.record.ufuncs import FORMULAS, TESTS, equal, isnan

Result = TypeVar("Result")
Failures = Iterator[tuple[Node, Exception]]  # each condition, and what is raised where it holds

# Raises an error on the paths where a condition holds.
FAIL: ContextVar[Callable[[Node, Exception], None]] = ContextVar("fail")

isfinite, isinf = TESTS["isfinite"], TESTS["isinf"]
DIVISIONS = {"divide", "floor_divide", "remainder"}
OVERFLOWING = {"exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "lgamma"}
ROUNDING = {"floor", "ceil", "trunc"}
PARTIAL = {"sin", "cos", "tan", "asin", "acos", "acosh", "atanh", "log1p", "fmod"}
IN_MATH = {"log", "log2", "log10", "sqrt"} | OVERFLOWING | ROUNDING | PARTIAL
LOGARITHMS = {"log", "log2", "log10", "log1p", "arctanh"}
UNDERFLOWING = {"multiply", "divide", "square", "power", "exp", "exp2"}
INEXACT = {*FORMULAS} & {*vars(np)} - {*TESTS, "negative", "absolute", "maximum", "minimum"}
NUMPYS_WORDS = {
    "divide": "divide by zero",
    "over": "overflow",
    "under": "underflow",
    "invalid": "invalid value",
}


class EarlyReturn(Exception):
    """A `return` in a rolled loop, which ends it as a failure does, but is always a branch."""


def _each(test: Callable[[Node], Node], operands: tuple[Node, ...]) -> Node:
    return functools.reduce(Node.__and__, map(test, operands))


def _new_nan(y: Node, *operands: Node) -> Node:
    return isnan(y) & _each(lambda x: ~isnan(x), operands)


def _new_infinity(y: Node, *operands: Node) -> Node:
    return isinf(y) & _each(isfinite, operands)


def of_operator(name: str, y: Node, a: Node, b: Node) -> Failures:
    """The failures of an operator on Python's numbers, which gave y."""
    if name in DIVISIONS:
        yield equal(b, 0.0), ZeroDivisionError("float division by zero")
    elif name == "power":
        yield (b < 0.0) & equal(a, 0.0), ZeroDivisionError("zero to a negative power")
        yield _new_infinity(y, a, b), OverflowError("Numerical result out of range")


def of_math(name: str, y: Node, x: Node, *others: Node) -> Failures:
    """The failures of a function of `math`, which gave y."""
    outside, overflow = ValueError("math domain error"), OverflowError("math range error")
    if name in ("log", "log2", "log10"):
        yield functools.reduce(operator.or_, [each <= 0.0 for each in (x, *others)]), outside
        yield from ((equal(base, 1.0), ZeroDivisionError("division by zero")) for base in others)
    elif name == "sqrt":
        yield x < 0.0, outside
    elif name in PARTIAL:
        yield _new_nan(y, x, *others) | _new_infinity(y, x, *others), outside
    elif name in ROUNDING:
        yield isnan(x), ValueError("cannot convert float NaN to integer")
        yield isinf(x), OverflowError("cannot convert float infinity to integer")
    elif name in ("pow", "gamma", "lgamma"):
        yield _new_nan(y, x, *others) | (_new_infinity(y, x, *others) & _at_pole(name, x)), outside
    if name in OVERFLOWING:
        yield _new_infinity(y, x, *others), overflow


def _at_pole(name: str, x: Node) -> Node:
    return equal(x, 0.0) if name == "pow" else x <= 0.0


def trapped(name: str) -> dict[str, Exception]:
    """What NumPy's ufunc of this name now raises, for each kind of floating-point error."""
    errors: dict[str, Exception] = {}
    for kind, mode in np.geterr().items():
        if mode != "ignore" and name in INEXACT:
            words = f"{NUMPYS_WORDS[kind]} encountered in {name}"
            if mode == "raise":
                errors[kind] = FloatingPointError(words)
            elif mode == "warn":
                with warnings.catch_warnings(record=True):  # which keeps the user's filters
                    try:
                        warnings.warn(words, RuntimeWarning, stacklevel=1)
                    except RuntimeWarning:
                        errors[kind] = RuntimeWarning(words)
    return errors


def flagged(name: str, kinds: list[str], y: Node, *operands: Node) -> Node:
    """Whether a ufunc that gave y met any of some kinds of floating-point error."""
    graph = y.graph
    pole = graph.one if name in LOGARITHMS else graph.zero
    if name in ("divide", "floor_divide", "reciprocal", "power", "float_power"):
        pole = equal(operands[0 if "power" in name else -1], 0.0)
    vanishes = graph.zero
    if name in UNDERFLOWING:
        ordinary = _each(lambda x: isfinite(x) & ~equal(x, 0.0), operands)
        vanishes = (abs(y) < sys.float_info.min) & ordinary
    conditions = {
        "divide": _new_infinity(y, *operands) & pole,
        "over": _new_infinity(y, *operands) & ~pole,
        "under": vanishes,
        "invalid": _new_nan(y, *operands),
    }
    return functools.reduce(operator.or_, [conditions[kind] for kind in kinds])


@functools.lru_cache(maxsize=4096)
def _is_in_try(code: CodeType, offset: float) -> bool:
    """Whether an instruction is in a `try` or a `with`."""
    bytecode = dis.Bytecode(code)
    names = {step.offset: step.opname for step in bytecode}
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        if entry.start <= offset < entry.end and entry.target != offset:
            # Python's own clean-ups, such as a comprehension's, pass the exception on.
            return names[entry.target] == "PUSH_EXC_INFO" or _is_in_try(code, entry.target)
    return False


def catching_site(within_body: bool = False) -> Hashable | None:
    """The lines that led to the present call, if any of them may catch an exception."""
    frames, starts = [], (from_here.__code__, within_body and as_body.__code__)
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not starts[0] and frame.f_code is not starts[1]:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("chainsweep", "numpy", "contextlib"):
            frames.append(frame)
        frame = frame.f_back
    if any(_is_in_try(each.f_code, each.f_lasti) for each in frames):
        return tuple((each.f_code, each.f_lineno) for each in frames)
    return None


def from_here(function: Callable[..., object], *args: object) -> object:
    """Call a function. No `try` outside this call counts as catching its exceptions."""
    return function(*args)


def as_body(function: Callable[[], Result]) -> Result:
    """Call a subprogram. A `try` outside it sees its exceptions only once all calls have ended."""
    return function()
