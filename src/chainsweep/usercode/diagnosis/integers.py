"""Refuse integer arithmetic that overflows, and a fraction that is stored as an integer.

NumPy does both in silence, and offers no hook. So while a file loads, and for a few trial calls,
the user's code is rewritten so that each operation passes through this module:

    a * b           operate("mul", a, b)
    a[i] = b        into(a)[i] = b
    a[i] += b       update(a, i, "iadd", b)
    f(a)            callee(f)(a)

One rule judges arithmetic: a result in integers must be what the same operation gives in floats.
Chains never run the rewritten code.
"""

import ast
import copy
import operator
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.inspection.introspection import reached
from chainsweep.usercode.inspection.libraries import is_users, users_place
from chainsweep.usercode.inspection.rewriting import Rewriter, Swap, hook

MOST_OPERATIONS = 2_000_000  # which take about a second
# Library functions whose result has the type of their integer arguments.
ARITHMETIC = {"add", "subtract", "sub", "multiply", "mul", "negative", "neg", "power", "pow"}
ARITHMETIC |= {"sum", "nansum", "cumsum", "cumulative_sum", "trace", "diff", "ediff1d", "square"}
ARITHMETIC |= {"prod", "nanprod", "cumprod", "cumulative_prod", "reduce", "accumulate", "reduceat"}
ARITHMETIC |= {"dot", "vdot", "vecdot", "inner", "outer", "matmul", "multi_dot", "matrix_power"}
ARITHMETIC |= {"tensordot", "einsum", "kron", "cross", "convolve", "correlate", "polyval", "vander"}
ARITHMETIC |= {"full_like", "piecewise", "insert", "pad"}
STORING = {"fill", "put", "at", "place", "putmask", "put_along_axis"}  # each has a value to store
SCALARS = frozenset({int, float, np.float64})
AS_FLOATS = "Compute in floats, as with .astype(float)"
OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow", ast.MatMult: "matmul"}
UPDATES = OPERATORS | {ast.Div: "truediv"}


class _Arithmetic(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = OPERATORS.get(type(node.op))
        return hook("operate", node, name, node.left, node.right) if name else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        negates = isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant)
        return hook("operate", node, "neg", node.operand) if negates else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = hook("callee", node, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = hook("into", node, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        read: Any = copy.copy(node.target)
        read.ctx = ast.Load()
        read, node.value = self.visit(read), self.visit(node.value)
        if not (name := UPDATES.get(type(node.op))):
            return node
        if isinstance(read, ast.Subscript):
            call = hook("update", node, read.value, read.slice, f"i{name}", node.value)
            return ast.copy_location(ast.Expr(call), node)
        result = hook("operate", node, f"i{name}", read, node.value)
        return ast.copy_location(ast.Assign([node.target], result), node)

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node  # a pattern cannot hold a call


# For a file that is loading: the functions that it defines outlast the check, so get no hooks.
AT_LOAD = Rewriter(
    lambda tree, file: _Arithmetic().visit(tree), sys.modules[__name__], nested=False
)


class _OverBudget(BaseException):
    """Ends a trial, whatever the user's code catches."""


class _Watch(Swap):
    """Counts the operations that are checked, and keeps the first fault."""

    def __init__(self, is_loading: bool) -> None:
        super().__init__(AT_LOAD._replace(nested=not is_loading))
        self.is_loading, self.budget, self.fault = is_loading, MOST_OPERATIONS, ""

    def is_active(self) -> bool:
        self.budget -= 1
        if self.budget <= 0 and not self.is_loading:
            raise _OverBudget
        return self.budget > 0 and not self.fault

    def note(self, cause: str) -> None:
        place = users_place(traceback.walk_stack(sys._getframe()))
        self.fault = self.fault or cause.replace(" {place}", place)


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


@contextmanager
def checking_integers(roots: Iterable[Any] = (), is_loading: bool = False) -> Iterator[None]:
    """Check all the user's code that the roots reach, and raise a MisuseError at the end."""
    token = _watch.set(watch := _Watch(is_loading))
    try:
        watch.apply(reached(roots, is_jitted))
        with suppress(_OverBudget):
            yield
    finally:
        _watch.reset(token)
        watch.restore()
        if watch.fault:  # which also explains any exception that followed it
            raise MisuseError(watch.fault) from None


def _active() -> _Watch | None:
    return watch if (watch := _watch.get()) and watch.is_active() else None


# What rewritten code calls.


def operate(name: str, *operands: Any) -> Any:
    function, watch = getattr(operator, name), _active()
    if not watch or SCALARS.issuperset(map(type, operands)):
        return function(*operands)
    if not any(map(_is_integers, operands)):
        return function(*operands)
    if name[0] != "i":
        return _compared(watch, function, *operands)
    if _is_integers(left := operands[0]) or type(left) is int:
        result = operate(name[1:], *operands)  # before `+=` overwrites its operand
        if isinstance(left, np.ndarray):
            _check_store(watch, left, result, is_cast=False)
    return function(*operands)


def update(container: Any, index: Any, name: str, value: Any) -> None:
    into(container)[index] = operate(name, container[index], value)


def into(container: Any) -> Any:
    """What to assign an item to."""
    is_exact = isinstance(container, np.ndarray) and container.dtype.kind in "iub"
    return _Integers(container) if is_exact else container


class _Integers:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __setitem__(self, index: Any, value: Any) -> None:
        if watch := _active():
            _check_store(watch, self.array, value)
        self.array[index] = value


def callee(function: Any) -> Any:
    """What to call. Most functions are left as they are, since some look at their caller."""
    if not (watch := _active()):
        return function
    if is_users(own := getattr(function, "__func__", function)):
        if watch.is_loading and isinstance(function, FunctionType):
            return watch.copy(function)
        if watch.is_loading:  # in a trial, all are swapped already
            watch.apply(vars(own).values() if isinstance(own, type) else [own])
    elif is_users(getattr(function, "py_func", None)):  # Numba's integers wrap too
        return function if watch.is_loading else watch.copy(function.py_func)
    elif (name := getattr(function, "__name__", "")) in STORING:
        return partial(_stored, watch, function)
    elif name in ARITHMETIC or isinstance(function, np.ufunc | np.vectorize):
        return partial(_compared, watch, function)
    return function


# The checks.


def _is_integers(value: Any) -> bool:
    """Whether a value is an array, a table or a scalar of a fixed-width integer type."""
    if type(value).__module__.partition(".")[0] not in ("numpy", "pandas"):
        return False
    kinds = np.ravel(value.dtypes) if hasattr(value, "dtypes") else [getattr(value, "dtype", None)]
    return all(getattr(kind, "kind", "") in ("i", "u") for kind in kinds)


def _has_type(value: Any, kind: type) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype == kind


def _as_floats(value: Any) -> Any:
    if isinstance(value, list | range):
        return [float(item) if type(item) is int else _as_floats(item) for item in value]
    return value.astype(float) if _is_integers(value) else value


def _in_floats(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The result of the same call on floats, or None if it cannot be made."""
    with suppress(Exception), np.errstate(all="ignore"):
        if isinstance(function, np.vectorize):  # whose first result decides the type
            return None if function.otypes else np.vectorize(function.pyfunc, [float])(*args)
        if _is_integers(owner := getattr(function, "__self__", None)):
            function = getattr(_as_floats(owner), function.__name__)
        is_spent = any(isinstance(each, Iterator) for each in args)
        if getattr(function, "__name__", "") in ARITHMETIC and not is_spent:
            return np.asarray(function(*map(_as_floats, args), **kwargs), float)
    return None


def _compared(watch: _Watch, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # A stated dtype is deliberate, and so is the wrapping of uint64 in a hash or a generator.
    is_hash = function is not operator.sub and any(_has_type(at, np.uint64) for at in args)
    if "dtype" in kwargs or is_hash:
        return function(*args, **kwargs)
    if "out" in kwargs:  # which may be an argument
        _compared(watch, function, *args, **{k: v for k, v in kwargs.items() if k != "out"})
        return function(*args, **kwargs)
    try:
        result = function(*args, **kwargs)
    except OverflowError as error:
        if "out of bounds" in str(error) or "too large to convert to C" in str(error):
            watch.note(f"integer arithmetic overflows {{place}}: {error}. {AS_FLOATS}")
        raise
    if _has_type(result, np.float16) and any(map(_is_integers, args)):
        watch.note(f"a function of 8-bit integers keeps only 3 digits {{place}}. {AS_FLOATS}")
    if _is_integers(result) and (exact := _in_floats(function, args, kwargs)) is not None:
        found = np.asarray(result)
        if exact.shape == found.shape and found.dtype.kind in "iu":
            # A wrap changes a number by far more than floats' own rounding does.
            if (wrapped := abs(exact - found) >= 2.0 ** (8 * found.itemsize - 1)).any():
                at = wrapped.argmax()
                watch.note(
                    f"integer arithmetic overflows {{place}}: {found.dtype} gives"
                    f" {found.flat[at]} for {exact.flat[at]:.6g}. {AS_FLOATS}"
                )
            _check_store(watch, found, exact[exact != np.floor(exact)])
    return result


def _stored(watch: _Watch, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(function, "__self__", None)
    given = (owner, *args) if isinstance(owner, np.ndarray) else args
    if given and isinstance(given[0], np.ndarray) and _is_integers(given[0]):
        _check_store(watch, given[0], given[:3][-1])  # as in `put(array, index, value)`
    return function(*args, **kwargs)


def _check_store(watch: _Watch, array: np.ndarray, value: Any, is_cast: bool = True) -> None:
    """Unless `is_cast`, NumPy refuses floats even if they are whole."""
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        given = np.ravel(value)
        if given.dtype.kind not in ("f" if array.dtype == bool else "fiu"):
            return
        kept = given.astype(array.dtype)
        if (rounded := (kept != given) | (given.dtype.kind == "f" and not is_cast)).any():
            at = rounded.argmax()
            watch.note(
                f"{given[at]:.6g} is stored in an array of {array.dtype} {{place}}, and would be"
                f" rounded to {kept[at]}. Make that an array of floats, as with np.zeros(n) or"
                " .astype(float); where rounding is meant, convert the value with .astype(int)"
            )
