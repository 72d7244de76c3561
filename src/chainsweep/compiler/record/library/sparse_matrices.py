"""The stand-in for SciPy's sparse matrices and arrays.

It holds a real matrix, whose stored values are a tensor's entries. So SciPy itself does all that
merely moves them (formats, slices, assignment, stacking), and only arithmetic is done here.
"""

import functools
import operator
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, refuse
from chainsweep.compiler.operations.sparse import Triplets, product
from chainsweep.compiler.record.arrays import as_tensor, asarray, is_traced, traced, wrapped
from chainsweep.compiler.record.dispatch import HANDLERS, OPERATORS, emulate, run_handler
from chainsweep.compiler.record.library.tables import TracedTable
from chainsweep.compiler.record.wrappers import TABLES, deep, plain

FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
CHANGES = {"setdiag", "sort_indices", "sum_duplicates", "eliminate_zeros", "__setitem__"}
MOVES = {*CHANGES, *(f"to{name}" for name in FORMATS), "asformat", "astype", "copy", "diagonal"}
MOVES |= {"reshape", "toarray", "todense", "transpose", "__getitem__"}
PATTERN = {"shape", "ndim", "dtype", "format", "indices", "indptr", "row", "col", "offsets"}


def _scipy() -> Any:
    return sys.modules["scipy.sparse"]


def triplets(value: Any) -> Triplets:
    """Of a sparse matrix, or of a dense one."""
    is_sparse = isinstance(value, TracedSparse)
    entries = value._real.tocoo() if is_sparse else _scipy().coo_matrix(as_tensor(value))
    if entries.ndim != 2 or entries.dtype.kind not in "biuf":
        raise ValueError(f"it has a sparse array of {entries.dtype} and shape {entries.shape}")
    rows, columns = (x.astype(np.int64) for x in entries.coords)
    return Triplets(entries.data.astype(float), rows, columns, entries.shape)


def sparse_from(entries: Triplets, like: Any, format: str = "csr") -> "TracedSparse":
    """An array if `like` is a sparse array, and otherwise a matrix."""
    is_array = isinstance(getattr(like, "_real", None), _scipy().sparray)
    values, *places, shape = entries.summed()
    real = (_scipy().csr_array if is_array else _scipy().csr_matrix)((values, places), shape)
    return TracedSparse(real.asformat(format))


def moved(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Let SciPy move entries. It must meet no two at one place, since it would add them."""

    def unwrap(leaf: Any) -> Any:
        if isinstance(leaf, TracedSparse):
            return leaf._summed()
        return as_tensor(leaf).copy()[()] if is_traced(leaf) else plain(leaf)

    def wrap(leaf: Any) -> Any:
        if getattr(leaf, "dtype", float) != np.dtype(float):
            raise TypeError(f"a parameter would be rounded to {leaf.dtype}")
        is_dense = isinstance(leaf, np.ndarray | float)
        return traced(np.asarray(leaf)) if is_dense else wrapped(leaf)

    with warnings.catch_warnings(action="ignore"):  # those on speed concern only this one call
        return wrap(function(*deep(unwrap, args), **deep(unwrap, kwargs)))


def _is_number(value: Any) -> bool:
    return not isinstance(value, TracedSparse) and not asarray(value).ndim


def _mapped(a: "TracedSparse", function: Callable[[Any], Any]) -> "TracedSparse":
    entries = triplets(a).summed()
    values = as_tensor(function(traced(entries.values)))
    return sparse_from(entries._replace(values=values), a, a._real.format)


def _added(a: Any, b: Any) -> Any:
    if _is_number(b) and not is_traced(b) and b == 0:
        return a
    if not isinstance(b, TracedSparse):
        return a.toarray() + b
    if a.shape != b.shape:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not match")
    return sparse_from(triplets(a).plus(triplets(b)), a, _compressed(a))


def _compressed(a: "TracedSparse") -> str:
    return "csc" if a._real.format == "csc" else "csr"


def _entrywise(operation: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """A product or a quotient, where `a` has entries."""
    if _is_number(b):
        return _mapped(a, lambda x: operation(x, b))
    left = triplets(a).summed()
    if isinstance(b, TracedSparse) and b.shape == a.shape and operation is operator.mul:
        right = triplets(b).summed()
        _, ours, theirs = np.intersect1d(left.places, right.places, return_indices=True)
        left, factors = left.only(ours), right.values[theirs]
    else:
        dense = as_tensor(b.toarray() if isinstance(b, TracedSparse) else b)
        factors = np.broadcast_to(dense, a.shape)[left.rows, left.columns]
    values = t.elementwise(operation, left.values, factors)
    return sparse_from(left._replace(values=values), a, _compressed(a))


def _matmul(a: Any, b: Any) -> Any:
    if not isinstance(a, TracedSparse):
        return _matmul(b.T, asarray(a).T).T
    right = b if isinstance(b, TracedSparse) else asarray(b)
    if right.ndim not in (1, 2) or right.shape[0] != a.shape[1]:
        raise ValueError(f"the shapes {a.shape} and {right.shape} do not match")
    if right is b and isinstance(b, TracedSparse):
        return sparse_from(product(triplets(a), triplets(b)), a, _compressed(a))
    result = triplets(a).times(as_tensor(right).reshape(len(right), -1))
    return traced(result.reshape(-1, *right.shape[1:]))


def _times(a: Any, b: Any, reflected: bool = False) -> Any:
    """For a sparse matrix `*` is the product of matrices, and for a sparse array it is not."""
    if _is_number(b) or isinstance(a._real, _scipy().sparray):
        return _entrywise(operator.mul, a, b)
    return _matmul(b, a) if reflected else _matmul(a, b)


def _power(a: Any, n: Any, entrywise: bool = False) -> Any:
    if entrywise or isinstance(a._real, _scipy().sparray):
        return _mapped(a, lambda x: x**n)
    return functools.reduce(_matmul, [a] * n) if n else wrapped(type(a._real)(a.shape) ** 0)


def _sum(a: Any, axis: int | None = None) -> Any:
    if axis is None:
        return traced(triplets(a).values).sum()
    sums = (a if axis % 2 else a.T) @ np.ones(a.shape[axis])
    return sums if isinstance(a._real, _scipy().sparray) else np.expand_dims(sums, axis)


ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["__add__", "__radd__"], _added),
    "__sub__": lambda a, b: _added(a, -b),
    "__rsub__": lambda a, b: _added(-a, b),
    "__neg__": lambda a: _mapped(a, operator.neg),
    "__abs__": lambda a: _mapped(a, abs),
    "__mul__": _times,
    "__rmul__": functools.partial(_times, reflected=True),
    "__truediv__": functools.partial(_entrywise, operator.truediv),
    "__pow__": _power,
    "__matmul__": _matmul,
    "__rmatmul__": lambda a, b: _matmul(b, a),
    "dot": lambda a, b: a * b if _is_number(b) else _matmul(a, b),
    "multiply": functools.partial(_entrywise, operator.mul),
    "power": functools.partial(_power, entrywise=True),
    "sqrt": lambda a: _mapped(a, np.sqrt),
    "sum": _sum,
    "trace": lambda a, offset=0: a.diagonal(offset).sum(),
}


class TracedSparse(TracedTable):
    """While it holds only data, SciPy does all the work."""

    def __init__(self, real: Any) -> None:
        # It is copied, since entries may be written into it.
        self._real, self._added = real.copy() if hasattr(real, "tocoo") else real, {}
        self._listed_varies = self._format in ("lil", "dok") and t.varies(real.tocoo().data)

    @property
    def _format(self) -> str | None:
        return getattr(self._real, "format", None)  # a `LinearOperator` has none

    @property
    def traced_values(self) -> Any:
        has_data = self._format not in ("lil", "dok", None)
        return self if (t.varies(self._real.data) if has_data else self._listed_varies) else None

    def _summed(self) -> Any:
        if is_traced(self) and not getattr(self._real, "has_canonical_format", True):
            return sparse_from(triplets(self), self, self._real.format)._real
        return self._real

    def meet(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        name = function.__name__
        if "sparse" in str(getattr(function, "__module__", "")):
            if function in HANDLERS:
                return emulate(f"scipy.sparse.{name}", HANDLERS[function], *args, **kwargs)
        elif function in (np.sum, np.shape, np.ndim, np.transpose, np.sqrt):
            found = getattr(self, name)
            return found(*args[1:], **kwargs) if callable(found) else found
        for method, row in OPERATORS.items():
            if row == (function, args[0] is not self) and not kwargs:
                return self._call(method, *(args[:1] if row[1] else args[1:]))
        return refuse(f"{name} of a sparse matrix, with a parameter, is not covered")

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        label, args = f"{self._kind}.{name}", wrapped(args)
        CURRENT.get().effects += name in CHANGES
        if not is_traced((self, args, kwargs)):
            return wrapped(getattr(self._real, name)(*plain(args), **plain(kwargs)))
        if self._format and name in ARITHMETIC:
            return run_handler(label, ARITHMETIC[name], self, *args, **kwargs)
        if not self._format or name not in MOVES:
            refuse(f"{label} with a parameter is not covered")
        if name in CHANGES:
            if self._real.dtype != np.float64:
                refuse(f"a parameter is stored in a sparse matrix of {self._real.dtype}")
            self._real, self._listed_varies = self._summed(), True
        return run_handler(label, moved, getattr(self._summed(), name), *args, **kwargs)

    def _in_place(self, name: str, other: Any) -> Any:
        return self._call(f"__{name}__", other)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "T":
            return self._call("transpose")
        if callable(found := getattr(self._real, name)):
            return functools.partial(self._call, name)
        if is_traced(self) and name not in PATTERN and (name != "data" or self._format == "lil"):
            refuse(f".{name} of a sparse matrix that depends on the parameters is not covered")
        return wrapped(found)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._real, name, as_tensor(value) if is_traced(value) else plain(value))


TABLES["scipy.sparse"] = TracedSparse
for _name in *OPERATORS, "__len__", "__bool__", "__contains__", "__setitem__":
    setattr(TracedSparse, _name, functools.partialmethod(TracedSparse._call, _name))
for _name in "add", "sub", "mul", "truediv":
    setattr(TracedSparse, f"__i{_name}__", functools.partialmethod(TracedSparse._in_place, _name))
