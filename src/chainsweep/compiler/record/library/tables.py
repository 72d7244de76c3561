"""Stand-ins for the objects of pandas and xarray.

A table that depends on the parameters is a traced array beside a real table that holds its labels.
The library itself aligns and indexes: it is given a table of positions, which our entries follow.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.graph.nodes import Node, refuse
from chainsweep.compiler.record.arrays import (
    asarray,
    elementwise,
    entries_of,
    is_traced,
    traced,
    wrapped,
)
from chainsweep.compiler.record.dispatch import OPERATORS, dispatch, run_handler
from chainsweep.compiler.record.ufuncs import isnan
from chainsweep.compiler.record.wrappers import TABLES, Labelled, plain

# What each reduction takes in place of a blank.
NEUTRAL = {"sum": 0.0, "mean": 0.0, "var": 0.0, "std": 0.0, "prod": 1.0, "any": False, "all": True}
NEUTRAL |= {"max": -np.inf, "min": np.inf, "count": 0.0}
MOVES = {"copy", "head", "tail", "shift", "squeeze", "take", "repeat", "transpose", "isel", "sel"}
MOVES |= {"reindex", "reindex_like", "sort_index", "rename", "to_frame", "__getitem__"}
LABELS = {"index", "columns", "name", "shape", "size", "ndim", "dims", "sizes"}
ENTRYWISE: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "round": np.round,
    "clip": lambda x, lower=None, upper=None: np.clip(x, lower, upper),
    "isna": np.isnan,
    "notna": lambda x: ~np.isnan(x),
    "fillna": lambda x, value: np.where(np.isnan(x), value, x),
    "astype": lambda x, dtype: x.astype(dtype),
}
SYNONYMS = {name: f"__{name}__" for name in ("add", "sub", "mul", "pow")}
SYNONYMS |= {"div": "__truediv__", "dot": "__matmul__"}
# NumPy's functions of these names call a table's own method.
FORWARDED = {*NEUTRAL, *MOVES, *ENTRYWISE, "cumsum", "cumprod"} - {"copy"}


def _is_blank(x: Node) -> Node:
    """Whether a node is NaN. For a polynomial in finite data, only its coefficients are tested.

    That needs no pass over the data, so a sum of squares keeps the shortcut of `graph/sums.py`.
    """
    blank, seen, waiting = x.graph.zero, set(), [x]
    while waiting:
        if (part := waiting.pop()) in seen:
            continue
        seen.add(part)
        if part.size == 1:
            blank = blank | isnan(part)
        elif part.op in ("add", "subtract", "multiply", "negative") or (
            part.op == "divide" and part.inputs[1].op == "constant" and np.all(part.inputs[1].value)
        ):
            waiting += part.inputs
        elif part.op != "constant" or not np.isfinite(part.value).all():
            return isnan(x)
    return blank


def _reduced(name: str, values: Any, axis: Any, skipna: bool, ddof: int) -> Any:
    """A reduction that leaves out blanks."""
    blank = elementwise(_is_blank, values, logical=True) & skipna
    count, kept = np.sum(~blank, axis), dispatch(np.where, blank, NEUTRAL[name], values)
    if name in ("var", "std"):
        mean = np.sum(kept, axis, keepdims=True) / np.sum(~blank, axis, keepdims=True)
        squares = np.sum(dispatch(np.where, blank, 0.0, (values - mean) ** 2), axis)
        variance = dispatch(np.where, count > ddof, squares / (count - ddof), np.nan)
        return variance if name == "var" else np.sqrt(variance)
    if name in ("max", "min"):
        return dispatch(np.where, count > 0, getattr(np, name)(kept, axis), np.nan)
    if name in ("mean", "count"):
        return np.sum(kept, axis) / count if name == "mean" else count
    return getattr(np, name)(kept, axis)


class TracedTable(Labelled):
    """Stands for any of those objects. While it holds only data, the library does all the work."""

    __array_priority__ = 10_000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, real: Any, values: Any = None) -> None:
        self._real, self.traced_values = real, values
        self._added: dict[str, Any] = {}  # a frame's columns that depend on the parameters
        of_objects = self._kind in ("Series", "DataArray") and real.dtype == object
        if values is None and of_objects and is_traced(real.values):  # as `apply` may give
            self._real, self.traced_values = self._filled(0.0), asarray(real.values)

    def unwrapped(self) -> Any:
        if self._added or self.traced_values is not None:
            refuse(f"this use of a {self._kind} that depends on the parameters is not covered")
        return self._real

    @property
    def _kind(self) -> str:
        return type(self._real).__name__

    @property
    def _has_labels(self) -> bool:
        return self._kind in ("Series", "DataFrame", "DataArray")

    def _array(self) -> Any:
        if self.traced_values is not None:
            return self.traced_values
        values = np.asarray(self.unwrapped())
        if values.dtype == object and self._kind in ("Series", "DataFrame"):  # mixed, or with NA
            values = self._real.to_numpy(float, na_value=np.nan)
        return asarray(values)

    def _filled(self, numbers: Any) -> Any:
        """A real table with these labels and other numbers."""
        real, numbers = self._real, np.broadcast_to(numbers, self._real.shape) * np.ones(1)
        if self._kind == "DataArray":
            return real.copy(data=numbers)
        if self._kind == "Series":
            return type(real)(numbers, real.index, name=real.name)
        return type(real)(numbers, real.index, real.columns)

    def _positions(self) -> Any:
        return self._filled(np.arange(self._real.size).reshape(self._real.shape))

    def _at(self, positions: Any) -> Any:
        """The entries at some positions. A missing one gives NaN."""
        values, places = self._array(), np.asarray(positions, float)
        missing = np.isnan(places)
        tensor = np.append(entries_of(values), np.nan)[np.where(missing, -1, places).astype(int)]
        if values.dtype == bool and missing.any():
            raise ValueError("a mask lacks some of the labels")
        return traced(tensor, values.dtype == bool)

    def _moved(self, move: Callable[[Any], Any]) -> Any:
        positions = move(self._positions())
        return _labelled(positions, self._at(positions))

    def meet(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        name = {"amax": "max", "amin": "min", "around": "round"}.get(n := function.__name__, n)
        labelled = [x for x in args if isinstance(x, TracedTable) and x._has_labels]
        if labelled and isinstance(function, np.ufunc) and "out" not in kwargs:
            if function is np.matmul:
                return run_handler(name, _product, *args)
            labels, arrays = run_handler(name, _aligned, labelled, args)
            return _labelled(labels, dispatch(function, *arrays, **kwargs))
        if labelled and labelled[0] is args[0] and name in FORWARDED:
            defaults: dict[str, Any] = {"axis": None} if name in NEUTRAL and len(args) == 1 else {}
            defaults |= {"ddof": 0} if name in ("var", "std") else {}
            return self._call(name, *args[1:], **defaults | kwargs)
        arrays = [x._array() if isinstance(x, TracedTable) else x for x in args]
        return dispatch(function, *arrays, **kwargs)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self._kind == "DataFrame" and name.endswith("etitem__") and isinstance(args[0], str):
            if name == "__setitem__" and (is_traced(args) or self._added):
                return run_handler("a new column", self._add, *args)
            if args[0] in self._added:
                return self._added[args[0]]
            if name == "__getitem__" and self.traced_values is None:
                return wrapped(self._real[args[0]])
        if name == "__len__":
            return len(self._real)
        if not is_traced((self, args, kwargs)):
            return wrapped(getattr(self.unwrapped(), name)(*plain(args), **plain(kwargs)))
        if name in SYNONYMS and len(args) == 1 and not kwargs:
            name = SYNONYMS[name]
        if name in OPERATORS:
            ufunc, reflected = OPERATORS[name]
            return dispatch(ufunc, *((*args, self) if reflected else (self, *args)))
        return run_handler(f"{self._kind}.{name}", self._method, name, *args, **kwargs)

    def _add(self, name: str, column: Any) -> None:
        index = self._real.index
        if isinstance(column, TracedTable) and column._has_labels:
            self._added[name] = column._moved(lambda positions: positions.reindex(index))
        else:
            values = dispatch(np.broadcast_to, column, len(index)).copy()
            self._added[name] = _labelled(index.to_series(), values)

    def _method(self, name: str, *args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if name == "map" and self.traced_values is None and type(args[0]) is dict:
            return wrapped(self.unwrapped().map(*args, **kwargs))
        if self._has_labels and name in ENTRYWISE and not any(map(_is_array, given)):
            return _labelled(self._real, ENTRYWISE[name](self._array(), *args, **kwargs))
        if self._has_labels and not is_traced(given) and "fill_value" not in kwargs:
            args, kwargs = plain((args, kwargs))
            if name in MOVES:
                return self._moved(operator.methodcaller(name, *args, **kwargs))
            if name in NEUTRAL:
                return self._reduce(name, *args, **kwargs)
            if name in ("to_numpy", "tolist") and "na_value" not in kwargs:
                return self._array().tolist() if name == "tolist" else self._array().copy()
            if name == "diff" and self._kind == "Series":
                return self - self._method("shift", *args, **kwargs)
            if name == "cumsum" and self._kind == "Series" and not given:
                blank = np.isnan(values := self._array())
                sums = np.cumsum(np.where(blank, 0.0, values))
                return _labelled(self._real, np.where(blank, np.nan, sums))
        return refuse(f"{self._kind}.{name} with a parameter is not covered; use NumPy's arrays")

    def _reduce(self, name: str, *args: Any, skipna: Any = None, **options: Any) -> Any:
        is_pandas = self._kind != "DataArray"
        ddof = options.pop("ddof", int(is_pandas))
        if unknown := options.keys() - {"axis", "dim"}:
            raise TypeError(f"it has the option {unknown.pop()}")
        labels = getattr(self._filled(0.0), name)(*args, **options)
        if not np.ndim(labels):
            axis: Any = None
        elif is_pandas:
            axis = int([*args, *options.values(), 0][0] in (1, "columns"))
        else:
            axis = tuple(at for at, dim in enumerate(self._real.dims) if dim not in labels.dims)
        return _labelled(labels, _reduced(name, self._array(), axis, skipna is not False, ddof))

    def _in_place(self, name: str, other: Any) -> Any:
        if not is_traced((self, other)) and hasattr(self._real, f"__i{name}__"):
            return self._call(f"__i{name}__", other)
        result = self._call(f"__{name}__", other)
        if not self._has_labels:
            return result
        self.traced_values = result._moved(lambda at: at.reindex_like(self._real))._array()
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        is_column = self._kind == "DataFrame" and not hasattr(type(self._real), name)
        if is_column and name in [*self._added, *self._real.columns]:
            return self[name]
        if name in LABELS and not (self._added and name in ("columns", "shape", "size")):
            return wrapped(getattr(self._real, name))
        if self.traced_values is None:
            found = getattr(self.unwrapped(), name)
            if not callable(found) or isinstance(wrapped(found), TracedTable):
                return wrapped(found)
        elif name in ("values", "data"):
            return self.traced_values
        elif name in ("loc", "iloc"):
            return _Indexer(self, name)
        elif name == "T" or not callable(getattr(self._real, name)):
            return self._call("transpose" if name == "T" else name)
        return functools.partial(self._call, name)

    def __getitem__(self, key: Any) -> Any:
        return self._call("__getitem__", key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self.unwrapped() if self.traced_values is None else self.traced_values
        return np.array(values, dtype, copy=copy)

    def __iter__(self) -> Any:
        if self.traced_values is not None and self._kind == "Series":
            return iter(self.traced_values.tolist())
        return map(wrapped, self.unwrapped())


class _Indexer:
    """`.loc` or `.iloc` of a table that depends on the parameters."""

    def __init__(self, table: TracedTable, name: str) -> None:
        self.table, self.name = table, name

    def __getitem__(self, key: Any) -> Any:
        return self.table._moved(lambda positions: getattr(positions, self.name)[plain(key)])


def _is_array(value: Any) -> bool:
    return bool(dispatch(np.ndim, value))


def _labelled(labels: Any, values: Any) -> Any:
    if not np.ndim(labels):
        return values
    if np.shape(values) != labels.shape:
        refuse(f"an array of shape {np.shape(values)} meets a table of shape {labels.shape}")
    table = TracedTable(labels, values)
    return (
        table
        if is_traced(values)
        else TracedTable(table._filled(plain(values)).astype(values.dtype))
    )


def _aligned(tables: list[TracedTable], operands: tuple[Any, ...]) -> tuple[Any, list[Any]]:
    """The labels of an operation's result, and its operands as arrays that are laid out by them."""
    arrays = []
    for x in operands:
        if isinstance(x, TracedTable) and x._has_labels and len(tables) > 1:
            terms = [x._positions() if each is x else each._filled(0.0) for each in tables]
            labels = functools.reduce(operator.add, terms) / sum(each is x for each in tables)
            x = x._at(labels)
        arrays.append(x._array() if isinstance(x, TracedTable) else x)
    return labels if len(tables) > 1 else tables[0]._real, arrays


def _product(a: Any, b: Any) -> Any:
    kinds = [x._kind if isinstance(x, TracedTable) and x._has_labels else None for x in (a, b)]
    if "DataArray" in kinds:
        raise TypeError("it has a DataArray; take .to_numpy() first")
    if all(kinds):
        b = b._moved(lambda positions: positions.reindex(a._real.axes[-1]))
    left, right = (
        x._filled(0.0) if kind else np.zeros(asarray(x).shape)
        for x, kind in zip((a, b), kinds, strict=True)
    )
    arrays = [x._array() if isinstance(x, TracedTable) else x for x in (a, b)]
    return _labelled(left @ right, dispatch(np.matmul, *arrays))


TABLES |= dict.fromkeys(["pandas", "xarray"], TracedTable)
for _name in *OPERATORS, "__len__", "__bool__", "__contains__", "__setitem__":
    setattr(TracedTable, _name, functools.partialmethod(TracedTable._call, _name))
for _name in "add", "sub", "mul", "truediv", "pow":
    setattr(TracedTable, f"__i{_name}__", functools.partialmethod(TracedTable._in_place, _name))
