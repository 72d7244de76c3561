"""Give `Traced` its operators, its methods and NumPy's protocols, which all use `dispatch`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT, refuse
from chainsweep.compiler.record import exceptions
from chainsweep.compiler.record.arrays import (
    Number,
    Traced,
    as_python,
    is_native,
    is_traced,
    wrapped,
)
from chainsweep.compiler.record.dispatch import (
    apply_ufunc,
    checked_ufunc,
    dispatch,
    raise_all,
    run_handler,
)
from chainsweep.compiler.record.ufuncs import FORMULAS
from chainsweep.compiler.record.wrappers import is_table, plain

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
MOVES |= {"take", "diagonal", "T", "mT", "real", "conj", "conjugate"}
# The methods that are NumPy's function of the same name.
FUNCTIONS = {"sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "cumsum", "cumprod"}
FUNCTIONS |= {"dot", "trace", "clip", "round"}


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
        return checked_ufunc(ufunc, *operands)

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


def _array_ufunc(self: Traced, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    return dispatch(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)


def _array_function(self: Traced, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    return dispatch(function, *args, **kwargs)


def _round(self: Number, digits: int | None = None) -> Any:
    return as_python(dispatch(np.round, self, digits or 0), self.native or digits is None)


for _name, _member in {
    **{name: _operator(*row) for name, row in OPERATORS.items()},
    **{f"__i{name}__": _in_place(ufunc) for name, ufunc in BINARY.items()},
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
