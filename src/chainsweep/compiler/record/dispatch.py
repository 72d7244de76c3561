"""Send a call of a library's function to the library, or to its handler if it has traced values.

The operators and most methods of `Traced` are such calls, so they are added to it here.
"""

import dis
import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node, refuse
from chainsweep.compiler.record import complex_ufuncs, exceptions
from chainsweep.compiler.record.arrays import (
    Number,
    Traced,
    as_python,
    as_tensor,
    asarray,
    elementwise,
    from_parts,
    is_complex,
    is_logical,
    is_native,
    is_traced,
    parts_of,
    wrapped,
)
from chainsweep.compiler.record.ufuncs import FORMULAS, ON_BOOLEANS, TESTS
from chainsweep.compiler.record.wrappers import is_table, plain

# What to call in place of a library's function when an argument depends on the parameters.
HANDLERS: dict[Any, Callable[..., Any]] = {}
# By a function's full name: takes its result and its arguments, and raises where it would have.
FAILURES: dict[str, Callable[..., Any]] = {}
# Traces a function that NumPy wrote in Python, and that has no handler, by running a copy of it.
THROUGH_SOURCE: ContextVar[Callable[..., Any]] = ContextVar("through_source")
KEEP_BOOLEANS = {"absolute", "fmax", "fmin"}  # ufuncs that give booleans when given them

BINARY: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
BINARY |= {"truediv": np.divide, "floordiv": np.floor_divide, "mod": np.remainder}
BINARY |= {"pow": np.power, "matmul": np.matmul}
BINARY |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
COMPARISONS |= {"eq": np.equal, "ne": np.not_equal}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
# Each operator's ufunc, and whether its operands are swapped.
OPERATORS = {
    f"__{name}__": (ufunc, False) for name, ufunc in (BINARY | COMPARISONS | UNARY).items()
}
OPERATORS |= {f"__r{name}__": (ufunc, True) for name, ufunc in BINARY.items()}
# The methods that only move entries.
MOVES = {"reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "copy", "repeat"}
MOVES |= {"diagonal", "T", "mT", "real", "imag"}
# The methods that are NumPy's function of the same name.
FUNCTIONS = {"sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "cumsum", "cumprod"}
FUNCTIONS |= {"dot", "trace", "clip", "round", "take", "searchsorted", "argmax", "argmin"}
FUNCTIONS |= {"argsort"}
FUNCTIONS |= {"conj", "conjugate"}


def apply_ufunc(name: str, *operands: Any) -> Any:
    if any(map(is_complex, operands)):
        return _complex_ufunc(name, *operands)
    if name in ON_BOOLEANS and all(map(is_logical, operands)):
        name = ON_BOOLEANS[name]
    if name not in FORMULAS:
        refuse(f"the function {name} is not covered")
    logical = name in TESTS or (name in KEEP_BOOLEANS and all(map(is_logical, operands)))
    return elementwise(FORMULAS[name], *operands, logical=logical)


def _complex_ufunc(name: str, *operands: Any) -> Any:
    on_pairs: Any = complex_ufuncs.COMPLEX_VALUED.get(name) or complex_ufuncs.REAL_VALUED.get(name)
    if on_pairs is None:
        refuse(f"the function {name} is not covered for complex numbers")

    def formula(*nodes: Node) -> Any:
        return on_pairs(*map(complex_ufuncs.NodePair, nodes[::2], nodes[1::2]))

    parts = [part for x in operands for part in parts_of(x)]
    if name in complex_ufuncs.REAL_VALUED:
        return elementwise(formula, *parts, logical=name in TESTS)
    # What the two parts share is recorded once, since equal nodes are one node.
    real = elementwise(lambda *nodes: formula(*nodes).real, *parts)
    return from_parts(real, elementwise(lambda *nodes: formula(*nodes).imag, *parts))


def fail_where(condition: Any, error: Exception) -> None:
    """Raise an error on the paths where any entry of a condition holds."""
    exceptions.FAIL.get()(t.number_at(as_tensor(asarray(condition).any()).item()), error)


def raise_all(failures: Callable[..., exceptions.Failures], name: str, *numbers: Any) -> None:
    """Raise each error that `failures(name, *nodes)` lists, where its condition holds."""
    nodes = [x.node if type(x) is Number else t.number_at(as_tensor(x).item()) for x in numbers]
    for condition, error in failures(name, *nodes):
        exceptions.FAIL.get()(condition, error)


def is_raised_on_purpose(error: BaseException) -> bool:
    """Whether an exception comes from a `raise`."""
    level: Any = error.__traceback__
    while level.tb_next:
        level = level.tb_next
    return dis.opname[level.tb_frame.f_code.co_code[level.tb_lasti]] == "RAISE_VARARGS"


def run_handler(name: str, handler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a handler. What it cannot do ends the trace, even inside the user's `try`."""
    if (graph := CURRENT.get()).in_handler:
        return handler(*args, **kwargs)
    graph.in_handler = True
    try:
        with np.errstate(all="ignore"):  # the user's modes do not apply to our own arithmetic
            return handler(*args, **kwargs)
    except Exception as error:
        if is_raised_on_purpose(error):
            refuse(f"{name} is not covered in this form ({error})")
        refuse(f"the tracer cannot follow {name} here ({type(error).__name__}: {error})")
    finally:
        graph.in_handler = False


def emulate(name: str, handler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stand in for the function with this full name, and raise where it would."""
    if name.startswith(("math.", "scipy.stats.")) and is_complex([*args, *kwargs.values()]):
        refuse(f"{name} is not covered for complex numbers")
    result = as_python(run_handler(name.removeprefix("numpy."), handler, *args, **kwargs), False)
    if name in FAILURES and not CURRENT.get().in_handler and not is_complex(args):
        with np.errstate(all="ignore"):
            FAILURES[name](result, *args, **kwargs)
    return as_python(result, name.startswith("math."))


def dispatch(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a library's function, or its handler if an argument depends on the parameters."""
    if not is_traced(args) and not is_traced(kwargs):
        return wrapped(function(*plain(args), **plain(kwargs)))
    if any(map(is_table, args)):
        args = wrapped(args)
        return next(filter(is_table, args)).meet(function, *args, **kwargs)
    name = getattr(function, "__name__", type(function).__name__)
    if function in HANDLERS:
        module = str(getattr(function, "__module__", "numpy")).split(".")[:2]
        return emulate(".".join([*module, name]), HANDLERS[function], *args, **kwargs)
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return _checked_ufunc(function, *args, **kwargs)
    if isinstance(owner, np.ufunc) and (method := getattr(np.ufunc, name)) in HANDLERS:
        return run_handler(f"{owner.__name__}.{name}", HANDLERS[method], owner, *args, **kwargs)
    source = inspect.unwrap(function)
    if isinstance(source, FunctionType) and source.__module__.startswith("numpy"):
        return THROUGH_SOURCE.get()(source, *args, **kwargs)
    return refuse(f"the function {name} is not covered")


def _checked_ufunc(ufunc: np.ufunc, *args: Any, **kwargs: Any) -> Any:
    """Call a ufunc, and raise as `np.errstate` and the filters of warnings say."""
    name = ufunc.__name__
    if CURRENT.get().in_handler or not (errors := exceptions.trapped(name)):
        return run_handler(name, _call_ufunc, ufunc, *args, **kwargs)
    before = [x.copy() if type(x) is Traced else x for x in args[: ufunc.nin]]  # `out` may be one
    result = run_handler(name, _call_ufunc, ufunc, *args, **kwargs)
    for error in {type(error): error for error in errors.values()}.values():
        kinds = [kind for kind in errors if type(errors[kind]) is type(error)]
        formula = functools.partial(exceptions.flagged, name, kinds)
        flags = run_handler(name, elementwise, formula, result, *before, logical=True)
        fail_where(flags & kwargs.get("where", True), error)
    return result


def _call_ufunc(
    ufunc: np.ufunc, *args: Any, out: Any = None, dtype: Any = None, **kwargs: Any
) -> Any:
    result = apply_ufunc(ufunc.__name__, *args[: ufunc.nin])
    if dtype is not None:
        result = result.astype(dtype)
    mask = kwargs.pop("where", True)
    if kwargs:
        raise TypeError(f"it has the option {next(iter(kwargs))}")
    out = args[ufunc.nin] if len(args) > ufunc.nin else out[0] if isinstance(out, tuple) else out
    if out is None:
        return result
    if not isinstance(out, Traced):
        refuse("a parameter is written into an array that a library made; assign with = instead")
    if is_complex(result) and not is_complex(out):
        raise TypeError(f"a complex result is written into an array of {out.dtype}")
    out[...] = result if mask is True else dispatch(np.where, mask, result, out)
    return out


def _in_python(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator on Python's own numbers, whose booleans count as 0 and 1, and which may raise."""
    name = ufunc.__name__
    if not name.startswith("bitwise"):
        operands = tuple(Number(x.node) if type(x) is Number else float(x) for x in operands)
    if name == "invert":
        name, operands = "subtract", (-1.0, *operands)
    result = run_handler(name, apply_ufunc, name, *operands)
    if name == "power" or name in exceptions.DIVISIONS:
        raise_all(exceptions.of_operator, name, result, *operands)
    return as_python(result)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    name = ufunc.__name__

    def apply(self: Traced, *other: Any) -> Any:
        operands = (*other, self) if reflected else (self, *other)
        if name == "matmul" and hasattr(other[0], "tocoo"):  # a sparse matrix has its own way
            return NotImplemented
        if type(self) is not Number or name == "matmul" or any(map(is_table, other)):
            return dispatch(ufunc, *operands)
        if self.native and all(map(is_native, other)) and not CURRENT.get().in_handler:
            return _in_python(ufunc, *operands)
        return _checked_ufunc(ufunc, *operands)

    return apply


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    operator = _operator(ufunc)

    def apply(self: Traced, other: Any) -> Any:
        if type(self) is not Traced:  # it has no views to update
            return operator(self, other)
        CURRENT.get().effects += 1
        if ufunc is np.matmul or (not is_traced((self, other)) and self.logical):
            self[...] = dispatch(ufunc, self, other)
        else:
            dispatch(ufunc, self, other, out=self)
        return self

    return apply


def _attribute(self: Traced, name: str) -> Any:
    if name.startswith("_") or name in ("tensor", "node"):
        raise AttributeError(name)
    if name in FUNCTIONS:
        return functools.partial(dispatch, getattr(np, name), self)
    if name in MOVES:
        found = getattr(self.tensor, name)
        if not callable(found):
            return self._like(found)
        return functools.partial(_move, self, found)
    if is_traced(self):
        if name in FORMULAS and type(self) is Number:  # as NumPy asks of an array of objects
            return functools.partial(apply_ufunc, name, self)
        if not hasattr(np.float64 if type(self) is Number else np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        refuse(f".{name} of a value that depends on the parameters is not covered")
    found = getattr(self.unwrapped(), name)
    return functools.partial(dispatch, found) if callable(found) else wrapped(found)


def _move(self: Traced, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    orders = {x for x in (*args, *kwargs.values()) if type(x) is str}
    if orders & {"A", "K"} and method.__name__ != "copy" and is_traced(self):
        refuse("an order that depends on the layout in memory is not covered")
    return self._like(method(*plain(args), **plain(kwargs)))


def _part(name: str) -> property:
    """`real` or `imag`, which may be assigned to."""
    return property(
        lambda self: _attribute(self, name), lambda self, value: getattr(self, name).fill(value)
    )


def _array_ufunc(self: Traced, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    return dispatch(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)


def _array_function(self: Traced, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    return dispatch(function, *args, **kwargs)


def _round(self: Number, digits: int | None = None) -> Any:
    return as_python(dispatch(np.round, self, digits or 0), self.native or digits is None)


for _name, _member in {
    **{name: _operator(*row) for name, row in OPERATORS.items()},
    **{f"__i{name}__": _in_place(ufunc) for name, ufunc in BINARY.items()},
    **{name: _part(name) for name in ("real", "imag")},
    "__getattr__": _attribute,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
}.items():
    setattr(Traced, _name, _member)
for _name, _member in {
    "__round__": _round,
    "__divmod__": lambda self, other: (self // other, self % other),
    "__rdivmod__": lambda self, other: (other // self, other % self),
}.items():
    setattr(Number, _name, _member)
