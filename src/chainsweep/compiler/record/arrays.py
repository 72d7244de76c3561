"""The stand-in for a NumPy array that a user's function computes with.

The user's data are wrapped too, since `data.dot(x)` and `data[0] = x` offer no hook. Whatever
involves no parameter is handed to NumPy itself, and so keeps its meaning and costs nothing later.
"""

import dis
import functools
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from chainsweep.compiler.graph import cells as c
from chainsweep.compiler.graph.cells import Cells
from chainsweep.compiler.graph.nodes import CURRENT, Node, refuse, where
from chainsweep.compiler.record import exceptions
from chainsweep.compiler.record.ufuncs import FORMULAS, ON_TRUTHS, TESTS

# What to call in place of a library's function when an argument depends on the parameters.
HANDLERS: dict[Any, Callable[..., Any]] = {}
# By a function's full name: takes its result and its arguments, and raises where it would have.
FAILURES: dict[str, Callable[..., Any]] = {}
# The stand-in for the objects of each of some packages.
TABLES: dict[str, Any] = {}
# Says which way a branch on a node goes.
DECIDE: ContextVar[Callable[[Node], bool]] = ContextVar("decide")

NUMBERS = frozenset({float, int, np.float64, np.int64})
KEEP_TRUTHS = {"absolute", "fmax", "fmin"}  # ufuncs that give truths when given them
ATOMS = NUMBERS | {bool, str, type(None)}
UNKNOWN_LENGTH = (
    "an array is cut by a mask that depends on the parameters, and is then used in other ways than "
    "entry by entry or in a sum; np.where keeps its length"
)


class Wrapper:
    """Stands for an object that a library must be given in its own form."""

    __slots__ = ()

    def unwrapped(self) -> Any:
        raise NotImplementedError


class Labelled(Wrapper):
    """Stands for a table, whose labels and blanks give it other rules than an array's."""

    traced_values: Any = None  # its entries, if they depend on the parameters

    def meet(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Call a library's function on arguments, among which are this and a parameter."""
        raise NotImplementedError


@functools.cache
def stand_in_for(module: str) -> Callable[[Any], Labelled] | None:
    """That for the objects of a module, if they are tables."""
    return next((TABLES[name] for name in TABLES if f"{module}.".startswith(f"{name}.")), None)


def is_table(value: Any) -> bool:
    return isinstance(value, Labelled) or stand_in_for(type(value).__module__) is not None


def deep(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the leaves of nested lists, tuples and dicts."""
    kind = type(value)
    if kind is dict:
        return {key: deep(function, item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return function(value)
    if ATOMS.issuperset(map(type, value)):
        return value
    items = [deep(function, item) for item in value]
    if hasattr(kind, "_make"):
        return kind._make(items)
    return kind(items) if kind in (list, tuple) else value


def is_traced(value: Any) -> bool:
    """Whether anything in a value depends on the parameters."""
    if isinstance(value, Traced):
        return type(value) is not Traced or c.varies(value.cells)
    if isinstance(value, Labelled):
        return value.traced_values is not None
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(is_traced, value.flat))
    if type(value) is dict:
        return any(map(is_traced, value.values()))
    if isinstance(value, list | tuple):
        return not ATOMS.issuperset(map(type, value)) and any(map(is_traced, value))
    return False


def plain(value: Any) -> Any:
    """A value that depends on no parameter, as a library expects it."""
    return deep(lambda leaf: leaf.unwrapped() if isinstance(leaf, Wrapper) else leaf, value)


def wrapped(value: Any) -> Any:
    """A library's result, ready to meet the parameters."""

    def wrap(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray:
            return stand_in(leaf) if (stand_in := stand_in_for(type(leaf).__module__)) else leaf
        # An array of objects is left to hold stand-ins, unless it is of text or truths.
        fits = leaf.dtype != object or any(isinstance(x, str | bool) for x in leaf.flat)
        return Traced(leaf) if leaf.ndim and fits and leaf.dtype.kind != "c" else leaf

    return deep(wrap, value)


def unlabelled(value: Any) -> Any:
    """The entries of a table that depends on the parameters. Anything else is left as it is."""
    return value.traced_values if isinstance(value, Labelled) and is_traced(value) else value


def as_cells(value: Any) -> Cells:
    value = unlabelled(value)
    if isinstance(value, Traced) and value.cells.dtype.kind in "biuf":
        return value.cells.astype(np.float64, copy=False)
    if isinstance(value, list | tuple) and is_traced(value):
        return np.array([as_cells(item) for item in value])
    array = np.asanyarray(plain(value))
    if isinstance(array, np.matrix | np.ma.MaskedArray):
        refuse(f"a parameter meets a {type(array).__name__}, which is not covered")
    if array.dtype.kind not in "biufO":
        refuse(f"a parameter meets an array of {array.dtype}, which is not covered")
    if array.dtype == object and is_traced(array):
        return as_cells(array.tolist())
    return np.asarray(array, np.float64)


def is_logical(value: Any) -> bool:
    if isinstance(value := unlabelled(value), Traced):
        return value.dtype == bool
    if isinstance(value, list | tuple):
        return all(map(is_logical, value))
    return type(value) not in NUMBERS and np.asarray(plain(value)).dtype == bool


def traced(cells: Any, logical: bool = False) -> Any:
    """The stand-in for cells, or a plain number if that is all they are."""
    if np.ndim(cells):
        return Traced(cells, logical)
    return _number(c.number_at(float(cells)), logical)


def _number(node: Node, logical: bool) -> Any:
    if node.op != "constant":
        return Number(node, logical)
    return np.bool_(node.value) if logical else np.float64(node.value)


def is_native(value: Any) -> bool:
    """Whether a value is, or stands for, one of Python's own numbers as opposed to NumPy's."""
    return value.native if type(value) is Number else type(value) in (float, int, bool)


def as_python(value: Any, native: bool = True) -> Any:
    """A single number as Python's, or else as NumPy's. Anything else is left as it is."""
    if type(value) is Number:
        return Number(value.node, value.logical, native)
    return value.item() if native and isinstance(value, np.generic) else value


def asarray(value: Any) -> Any:
    return value if isinstance(value, Traced) else traced(as_cells(value), is_logical(value))


def elementwise(formula: Callable[..., Node], *operands: Any, logical: bool = False) -> Any:
    """Apply a function of nodes to anything that NumPy would broadcast."""

    def on_arrays(*arrays: Any) -> Any:
        return traced(c.elementwise(formula, *map(as_cells, arrays)), logical)

    nodes = []
    for x in operands:
        if type(x) is Number:
            nodes.append(x.node)
        elif type(x) in NUMBERS:
            nodes.append(CURRENT.get().constant(x))
        else:
            return entrywise(on_arrays, *operands)
    return _number(formula(*nodes), logical)


def entrywise(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function that treats each entry alone, on arguments that may be selections."""
    masks = [x.mask for x in (*args, *kwargs.values()) if type(x) is Selection]
    if not masks:
        return function(*args, **kwargs)
    wholes = {name: _unselected(x, masks[0]) for name, x in kwargs.items()}
    return Selection(function(*(_unselected(x, masks[0]) for x in args), **wholes), masks[0])


def _unselected(value: Any, mask: "Traced") -> Any:
    if type(value) is Selection and value.mask.cells.tobytes() == mask.cells.tobytes():
        return value.whole
    return value if as_cells(value).size == 1 else refuse(UNKNOWN_LENGTH)


def apply_ufunc(name: str, *operands: Any) -> Any:
    if name in ON_TRUTHS and all(map(is_logical, operands)):
        name = ON_TRUTHS[name]
    if name not in FORMULAS:
        refuse(f"the function {name} is not covered")
    logical = name in TESTS or (name in KEEP_TRUTHS and all(map(is_logical, operands)))
    return elementwise(FORMULAS[name], *operands, logical=logical)


def fail_where(condition: Any, error: Exception) -> None:
    """Raise an error on the paths where any entry of a condition holds."""
    exceptions.FAIL.get()(c.number_at(as_cells(asarray(condition).any()).item()), error)


def raise_all(failures: Callable[..., exceptions.Failures], name: str, *numbers: Any) -> None:
    """Raise as a function of `exceptions` says, which is given the nodes of some numbers."""
    nodes = [x.node if type(x) is Number else c.number_at(as_cells(x).item()) for x in numbers]
    for condition, error in failures(name, *nodes):
        exceptions.FAIL.get()(condition, error)


def is_raised_on_purpose(error: BaseException) -> bool:
    """Whether an exception comes from a `raise`."""
    level: Any = error.__traceback__
    while level.tb_next:
        level = level.tb_next
    return dis.opname[level.tb_frame.f_code.co_code[level.tb_lasti]] == "RAISE_VARARGS"


def guarded(name: str, handler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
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


def handled(name: str, handler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stand in for the function with this full name, and raise where it would."""
    result = as_python(guarded(name.removeprefix("numpy."), handler, *args, **kwargs), False)
    if name in FAILURES and not CURRENT.get().in_handler:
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
        return handled(".".join([*module, name]), HANDLERS[function], *args, **kwargs)
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return _trapping(function, *args, **kwargs)
    if isinstance(owner, np.ufunc) and (method := getattr(np.ufunc, name)) in HANDLERS:
        return guarded(f"{owner.__name__}.{name}", HANDLERS[method], owner, *args, **kwargs)
    return refuse(f"the function {name} is not covered")


def _trapping(ufunc: np.ufunc, *args: Any, **kwargs: Any) -> Any:
    """Call a ufunc, and raise as `np.errstate` and the filters of warnings say."""
    name = ufunc.__name__
    if CURRENT.get().in_handler or not (errors := exceptions.trapped(name)):
        return guarded(name, _call_ufunc, ufunc, *args, **kwargs)
    before = [x.copy() if type(x) is Traced else x for x in args[: ufunc.nin]]  # `out` may be one
    result = guarded(name, _call_ufunc, ufunc, *args, **kwargs)
    for error in {type(error): error for error in errors.values()}.values():
        kinds = [kind for kind in errors if type(errors[kind]) is type(error)]
        formula = functools.partial(exceptions.flagged, name, kinds)
        flags = guarded(name, elementwise, formula, result, *before, logical=True)
        fail_where(flags & kwargs.get("where", True), error)
    return result


def _in_python(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator on Python's own numbers, whose truths count as 0 and 1, and which may raise."""
    name = ufunc.__name__
    if not name.startswith("bitwise"):
        operands = tuple(Number(x.node) if type(x) is Number else float(x) for x in operands)
    if name == "invert":
        name, operands = "subtract", (-1.0, *operands)
    result = guarded(name, apply_ufunc, name, *operands)
    if name == "power" or name in exceptions.DIVISIONS:
        raise_all(exceptions.of_operator, name, result, *operands)
    return as_python(result)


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
    out[...] = result if mask is True else elementwise(where, mask, result, out)
    return out


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    name = ufunc.__name__

    def apply(self: "Traced", *other: Any) -> Any:
        operands = (*other, self) if reflected else (self, *other)
        if name == "matmul" and hasattr(other[0], "tocoo"):  # a sparse matrix has its own way
            return NotImplemented
        if type(self) is not Number or name == "matmul" or any(map(is_table, other)):
            return dispatch(ufunc, *operands)
        if self.native and all(map(is_native, other)) and not CURRENT.get().in_handler:
            return _in_python(ufunc, *operands)
        return _trapping(ufunc, *operands)

    return apply


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    operator = _operator(ufunc)

    def apply(self: "Traced", other: Any) -> Any:
        if type(self) is not Traced:  # it has no views to update
            return operator(self, other)
        CURRENT.get().effects += 1
        if ufunc is np.matmul or (not is_traced((self, other)) and self.logical):
            self[...] = dispatch(ufunc, self, other)
        else:
            dispatch(ufunc, self, other, out=self)
        return self

    return apply


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    return _operator(ufunc), _operator(ufunc, reflected=True), _in_place(ufunc)


def _not_a_number(use: str) -> Callable[..., NoReturn]:
    return lambda *_: refuse(f"a value that depends on the parameters is used as {use}")


# Methods that only move entries, and those that are NumPy's function of the same name.
MOVES = {"reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "copy", "repeat"}
MOVES |= {"take", "diagonal", "T", "mT", "real", "conj", "conjugate"}
FUNCTIONS = {"sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "cumsum", "cumprod"}
FUNCTIONS |= {"dot", "trace", "clip", "round"}


class Traced(Wrapper):
    """An array of cells, which may share them with its views. `logical` ones are 1.0 or 0.0."""

    __slots__ = ("cells", "logical")
    __array_priority__ = __pandas_priority__ = 10_000

    def __init__(self, cells: np.ndarray, logical: bool = False) -> None:
        self.cells, self.logical = cells, logical

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @shape.setter
    def shape(self, shape: tuple[int, ...]) -> None:
        self.cells = self.cells.reshape(shape)

    @property
    def ndim(self) -> int:
        return self.cells.ndim

    @property
    def size(self) -> int:
        return self.cells.size

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(bool) if self.logical else self.cells.dtype

    def unwrapped(self) -> Any:
        if is_traced(self):
            refuse("a value that depends on the parameters is used where only a constant can be")
        return self.cells.astype(bool) if self.logical else self.cells

    def _like(self, cells: Any) -> Any:
        is_float = getattr(cells, "dtype", None) == np.dtype(float)
        return traced(cells, self.logical) if is_float else wrapped(cells)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return map(self._like, self.cells)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def _checked(self, mask: Any) -> "Traced":
        if not isinstance(mask, Traced) or not mask.logical or mask.shape != self.shape:
            refuse("an index depends on the parameters, and is not a mask of the array's own shape")
        return mask.copy()

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int:
            if is_traced(index):
                return Selection(self.copy(), self._checked(index))
            index = plain(index)
        return self._like(self.cells[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        CURRENT.get().effects += 1
        if type(index) is not int and is_traced(index):
            mask = self._checked(index)
            index, value = (
                ...,
                elementwise(
                    where, mask, _unselected(value, mask), self, logical=self.dtype == bool
                ),
            )
        if not is_traced(value):
            self.cells[plain(index)] = (
                np.asarray(plain(value), bool) if self.logical else plain(value)
            )
            return
        if self.cells.dtype != np.float64:
            self._widen()
        self.cells[plain(index)] = as_cells(asarray(value) != 0 if self.logical else value)

    def _widen(self) -> None:
        """Give truths or short floats room for cells, which cannot be done to a view's memory."""
        dtype = self.dtype
        if dtype.kind in "bf" and self.cells.base is None:
            before = weakref.ref(self.cells)
            self.cells, self.logical = self.cells.astype(np.float64), dtype.kind == "b"
            if before() is None:  # so no view holds on to it
                return
        refuse(f"a value that depends on the parameters is stored in an array of {dtype}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("cells", "node"):
            raise AttributeError(name)
        if name in FUNCTIONS:
            return functools.partial(dispatch, getattr(np, name), self)
        if name in MOVES:
            found = getattr(self.cells, name)
            if not callable(found):
                return self._like(found)
            return functools.partial(self._move, found)
        if is_traced(self):
            if name in FORMULAS and type(self) is Number:  # as NumPy asks of an array of objects
                return functools.partial(apply_ufunc, name, self)
            if not hasattr(np.float64 if type(self) is Number else np.ndarray, name):
                raise AttributeError(f"an array has no attribute {name!r}")
            refuse(f".{name} of a value that depends on the parameters is not covered")
        found = getattr(self.unwrapped(), name)
        return functools.partial(dispatch, found) if callable(found) else wrapped(found)

    def _move(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        orders = {x for x in (*args, *kwargs.values()) if type(x) is str}
        if orders & {"A", "K"} and method.__name__ != "copy" and is_traced(self):
            refuse("an order that depends on the layout in memory is not covered")
        return self._like(method(*plain(args), **plain(kwargs)))

    @property
    def flat(self) -> Any:
        if not self.cells.flags.c_contiguous:
            refuse(".flat of an array that is not contiguous is not covered")
        return self.reshape(-1)

    def astype(self, dtype: Any, **options: Any) -> Any:
        dtype = np.dtype(plain(dtype))
        if not is_traced(self):
            return wrapped(self.unwrapped().astype(dtype, **options))
        if dtype == np.dtype(bool):
            return self != 0
        if dtype != np.float64 and not (self.logical and dtype.kind in "if"):
            refuse(f"a value that depends on the parameters is converted to {dtype}")
        return traced(self.cells.copy())

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        if not is_traced(self):
            return self.unwrapped().item(*index)
        return as_python(traced(self.cells.item(*index), self.logical))

    def tolist(self) -> Any:
        if not is_traced(self):
            return self.unwrapped().tolist()
        return [x.tolist() for x in self] if self.ndim else as_python(self)

    def __bool__(self) -> bool:
        if not is_traced(self):
            return bool(self.unwrapped())
        if self.size != 1:
            refuse("the truth of a whole array is ambiguous; use any() or all()")
        return DECIDE.get()(c.number_at(self.cells.item()))

    def __float__(self) -> float:
        if is_traced(self):
            refuse("a value that depends on the parameters is handed to code that is not covered")
        return float(self.unwrapped())

    def __int__(self) -> int:
        return int(self.unwrapped())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not is_traced(self):
            return np.array(self.unwrapped(), dtype, copy=copy)
        if dtype not in (None, object):
            refuse("a value that depends on the parameters is handed to code that is not covered")
        entries = (traced(cell, self.logical) for cell in self.cells.flat)
        return np.fromiter(entries, object, self.size).reshape(self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return dispatch(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __repr__(self) -> str:
        return f"<traced {self.shape}>" if is_traced(self) else repr(self.unwrapped())

    def __format__(self, specification: str) -> str:
        return repr(self)


class Number(Traced):
    """A single number that depends on the parameters. Python's loops make many, so it is light."""

    __slots__ = ("native", "node")

    def __init__(self, node: Node, logical: bool = False, native: bool = False) -> None:
        self.node, self.logical = node, logical
        self.native = native  # whether it would be Python's own float or bool, and not NumPy's

    @property
    def cells(self) -> Cells:  # type: ignore[override]
        return np.array(c.cell_of(self.node))

    @property
    def values(self) -> Any:
        """It may stand for xarray's reduction of a table."""
        return self

    def __round__(self, digits: int | None = None) -> Any:
        return as_python(dispatch(np.round, self, digits or 0), self.native or digits is None)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __index__(self) -> int:
        if not self.logical:
            refuse("a value that depends on the parameters is used as a whole number or an index")
        return int(bool(self))

    __int__ = __index__
    __hash__ = _not_a_number("a key")
    __setitem__ = _not_a_number("an array of no dimensions that is assigned to")


class Selection(Traced):
    """`whole[mask]`, for a mask that depends on the parameters. Its length is not known."""

    __slots__ = ("mask", "whole")

    def __init__(self, whole: Traced, mask: Traced) -> None:
        self.whole, self.mask, self.logical = whole, mask, is_logical(whole)

    @property
    def cells(self) -> Cells:  # type: ignore[override]
        refuse(UNKNOWN_LENGTH)

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    @property
    def size(self) -> Any:
        return self.mask.sum()

    def filled(self, number: float) -> Any:
        """The whole, with a number in place of each entry that is left out."""
        return elementwise(where, self.mask, self.whole, number)
