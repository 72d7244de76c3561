"""The stand-in for a NumPy array that a user's function computes with.

The user's data are wrapped too, since `data.dot(x)` and `data[0] = x` offer no hook. Whatever
involves no parameter is handed to NumPy itself, and so keeps its meaning and costs nothing later.

A complex array holds a complex128 array, whose two parts are tensors. So NumPy moves its entries
too, and the graph stays real. `as_tensor` refuses it, and thus so does all that expects reals.
"""

import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node, refuse, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.views import pass_on
from chainsweep.compiler.record.wrappers import (
    ATOMS,
    NUMBERS,
    Labelled,
    Wrapper,
    deep,
    plain,
    stood_in,
)

# Says which way a branch on a node goes.
DECIDE: ContextVar[Callable[[Node], bool]] = ContextVar("decide")

UNKNOWN_LENGTH = (
    "an array is cut by a mask that depends on the parameters, and is then used in other ways than "
    "entry by entry or in a sum; np.where keeps its length"
)


def _varies(entries: np.ndarray) -> bool:
    if entries.dtype.kind == "c":
        return t.varies(entries.real) or t.varies(entries.imag)
    return t.varies(entries)


def is_traced(value: Any) -> bool:
    """Whether anything in a value depends on the parameters."""
    if isinstance(value, Traced):
        return type(value) is not Traced or _varies(value.tensor)
    if isinstance(value, Labelled):
        return value.traced_values is not None
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(is_traced, value.flat))
    if type(value) is dict:
        return any(map(is_traced, value.values()))
    if isinstance(value, list | tuple):
        return not ATOMS.issuperset(map(type, value)) and any(map(is_traced, value))
    return False


def wrapped(value: Any) -> Any:
    """A library's result, with its arrays and tables replaced by stand-ins."""

    def wrap(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray:
            return stood_in(leaf)
        # An array of objects is left to hold stand-ins, unless it is of text or booleans.
        fits = leaf.dtype != object or any(isinstance(x, str | bool) for x in leaf.flat)
        return Traced(leaf) if leaf.ndim and fits else leaf

    return deep(wrap, value)


def unlabelled(value: Any) -> Any:
    """The entries of a table that depends on the parameters. Anything else is left as it is."""
    return value.traced_values if isinstance(value, Labelled) and is_traced(value) else value


def _in_doubles(array: np.ndarray) -> np.ndarray:
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


def entries_of(value: Any) -> np.ndarray:
    """A tensor, or a complex array whose parts are tensors."""
    value = unlabelled(value)
    if isinstance(value, Traced) and value.tensor.dtype.kind in "biufc":
        return _in_doubles(value.tensor)
    if isinstance(value, list | tuple) and is_traced(value):
        return np.array([entries_of(item) for item in value])
    array = np.asanyarray(plain(value))
    if isinstance(array, np.matrix | np.ma.MaskedArray):
        refuse(f"a parameter meets a {type(array).__name__}, which is not covered")
    if array.dtype.kind not in "biufcO":
        refuse(f"a parameter meets an array of {array.dtype}, which is not covered")
    if array.dtype == object and is_traced(array):
        return entries_of(array.tolist())
    return _in_doubles(np.asarray(array))


def as_tensor(value: Any) -> Tensor:
    if (entries := entries_of(value)).dtype.kind == "c":
        refuse("a complex number is used where only a real one is covered")
    return entries


def is_complex(value: Any) -> bool:
    """Whether anything in a value is of a complex type."""
    if type(value) is Number or type(value) in ATOMS:
        return False
    if isinstance(value := unlabelled(value), list | tuple):
        return not ATOMS.issuperset(map(type, value)) and any(map(is_complex, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return any(map(is_complex, value.flat))
    has_dtype = isinstance(value, Traced | np.ndarray | np.generic)
    return value.dtype.kind == "c" if has_dtype else type(value) is complex


def parts_of(value: Any) -> tuple[Any, Any]:
    """The real and the imaginary part."""
    if not is_complex(value):
        return value, 0.0
    entries = entries_of(value)
    return traced(entries.real), traced(entries.imag)


def from_parts(real: Any, imag: Any) -> Any:
    real, imag = as_tensor(real), as_tensor(imag)
    entries = np.empty(np.broadcast_shapes(real.shape, imag.shape), complex)
    entries.real, entries.imag = real, imag
    return traced(entries)


def is_logical(value: Any) -> bool:
    if isinstance(value := unlabelled(value), Traced):
        return value.dtype == bool
    if isinstance(value, list | tuple):
        return all(map(is_logical, value))
    return type(value) not in NUMBERS and np.asarray(plain(value)).dtype == bool


def traced(tensor: Any, logical: bool = False) -> Any:
    """The stand-in for a tensor, or a plain number if it is a single constant."""
    if np.ndim(tensor):
        return Traced(tensor, logical)
    if np.iscomplexobj(tensor):
        entry = np.array(tensor)
        return ComplexNumber(entry) if _varies(entry) else entry[()]
    return _number(t.number_at(float(tensor)), logical)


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
    return value if isinstance(value, Traced) else traced(entries_of(value), is_logical(value))


def elementwise(formula: Callable[..., Node], *operands: Any, logical: bool = False) -> Any:
    """Apply a function of nodes to anything that NumPy would broadcast."""

    def on_arrays(*arrays: Any) -> Any:
        return traced(t.elementwise(formula, *map(as_tensor, arrays)), logical)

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
    masks = [x.mask for x in (*args, *kwargs.values()) if type(x) is TracedSelection]
    if not masks:
        return function(*args, **kwargs)
    wholes = {name: _unselected(x, masks[0]) for name, x in kwargs.items()}
    return TracedSelection(function(*(_unselected(x, masks[0]) for x in args), **wholes), masks[0])


def _unselected(value: Any, mask: "Traced") -> Any:
    if type(value) is TracedSelection and value.mask.tensor.tobytes() == mask.tensor.tobytes():
        return value.whole
    return value if as_tensor(value).size == 1 else refuse(UNKNOWN_LENGTH)


def _not_a_number(use: str) -> Callable[..., NoReturn]:
    return lambda *_: refuse(f"a value that depends on the parameters is used as {use}")


class Traced(Wrapper):
    """An array, whose tensor may share memory with its views'. `logical` entries are 1.0 or 0.0.

    `dispatch.py` adds its operators, most of its methods and NumPy's protocols.
    """

    __slots__ = ("logical", "tensor")
    __array_priority__ = __pandas_priority__ = 10_000
    __hash__: Any = None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, tensor: np.ndarray, logical: bool = False) -> None:
        self.tensor, self.logical = tensor, logical

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @shape.setter
    def shape(self, shape: tuple[int, ...]) -> None:
        self.tensor = self.tensor.reshape(shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.size

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(bool) if self.logical else self.tensor.dtype

    def unwrapped(self) -> Any:
        if is_traced(self):
            refuse("a value that depends on the parameters is used where only a constant can be")
        return self.tensor.astype(bool) if self.logical else self.tensor

    def _like(self, tensor: Any) -> Any:
        in_doubles = getattr(tensor, "dtype", bool) in (float, complex)
        return traced(tensor, self.logical) if in_doubles else wrapped(tensor)

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Iterator[Any]:
        return map(self._like, self.tensor)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def _checked(self, mask: Any) -> "Traced":
        if not isinstance(mask, Traced) or not mask.logical or mask.shape != self.shape:
            refuse("an index depends on the parameters, and is not a mask of the array's own shape")
        return mask.copy()

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int:
            if is_traced(index):
                if isinstance(index, tuple) or not is_logical(index):
                    return self._looked_up(index)  # which `library/indexing.py` adds
                return TracedSelection(self.copy(), self._checked(index))
            index = plain(index)
        return self._like(self.tensor[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        CURRENT.get().effects += 1
        self._assign(index, value)
        pass_on(self.tensor)

    def _assign(self, index: Any, value: Any) -> None:
        if type(index) is not int and is_traced(index):
            if is_complex(self):
                self.real[index], self.imag[index] = parts_of(value)
                return
            if isinstance(index, tuple) or not is_logical(index):
                value = self._replaced(index, value)  # which `library/indexing.py` adds
            else:
                mask = self._checked(index)
                value = _unselected(value, mask)
                value = elementwise(where, mask, value, self, logical=self.dtype == bool)
            index = ...
        if not is_traced(value):
            self.tensor[plain(index)] = (
                np.asarray(plain(value), bool) if self.logical else plain(value)
            )
            return
        if self.tensor.dtype not in (float, complex):
            self._widen()
        entries = entries_of(asarray(value) != 0 if self.logical else value)
        self.tensor[plain(index)] = entries if is_complex(self) else entries.real  # as NumPy casts

    def _widen(self) -> None:
        """Convert booleans or short floats to a tensor. That is refused if they have a view."""
        dtype = self.dtype
        if dtype.kind in "bf" and self.tensor.base is None:
            before = weakref.ref(self.tensor)
            self.tensor, self.logical = self.tensor.astype(np.float64), dtype.kind == "b"
            if before() is None:  # so no view holds on to it
                return
        refuse(f"a value that depends on the parameters is stored in an array of {dtype}")

    @property
    def flat(self) -> Any:
        if not self.tensor.flags.c_contiguous:
            refuse(".flat of an array that is not contiguous is not covered")
        return self.reshape(-1)

    def astype(self, dtype: Any, **options: Any) -> Any:
        dtype = np.dtype(plain(dtype))
        if not is_traced(self):
            return wrapped(self.unwrapped().astype(dtype, **options))
        if dtype == np.dtype(bool):
            return self != 0
        if dtype.kind == "i" and dtype.itemsize >= 4 and not self.logical:
            return np.trunc(self)
        if dtype == np.complex128:
            return traced(self.tensor.astype(complex))
        if dtype != np.float64 and not (self.logical and dtype.kind in "if"):
            refuse(f"a value that depends on the parameters is converted to {dtype}")
        return traced(self.tensor.real.copy())

    def view(self, *args: Any, **kwargs: Any) -> Any:
        found = self.tensor if is_traced(self) else self.unwrapped()
        found = found.view(*plain(args), **plain(kwargs))
        if not is_traced(self):
            return wrapped(found)
        if self.logical or type(found) is not np.ndarray or found.dtype not in (float, complex):
            refuse(".view is covered only between float64 and complex128")
        return traced(found)

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        if not is_traced(self):
            return self.unwrapped().item(*index)
        return as_python(traced(self.tensor.item(*index), self.logical))

    def tolist(self) -> Any:
        if not is_traced(self):
            return self.unwrapped().tolist()
        return [x.tolist() for x in self] if self.ndim else as_python(self)

    def __bool__(self) -> bool:
        if not is_traced(self):
            return bool(self.unwrapped())
        if self.size != 1:
            refuse("the truth of a whole array is ambiguous; use any() or all()")
        return DECIDE.get()(t.number_at(as_tensor(self).item()))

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
        entries = (traced(entry, self.logical) for entry in self.tensor.flat)
        return np.fromiter(entries, object, self.size).reshape(self.shape)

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
    def tensor(self) -> Tensor:  # type: ignore[override]
        return np.array(t.entry_of(self.node))

    @property
    def values(self) -> Any:
        """For when it stands for xarray's reduction of a table, which has this attribute."""
        return self

    def __index__(self) -> int:
        if not self.logical:
            refuse(
                "a value that depends on the parameters is used as a whole number, as in a slice, "
                "a range or a list's index; make the list an array, or in place of x[:i] write "
                "np.where(np.arange(len(x)) < i, x, 0)"
            )
        return int(bool(self))

    __int__ = __index__
    __hash__ = _not_a_number("a key")
    __setitem__ = _not_a_number("an array of no dimensions that is assigned to")


class ComplexNumber(Traced):
    """A single complex number that depends on the parameters."""

    __slots__ = ()
    __setitem__ = Number.__setitem__


class TracedSelection(Traced):
    """`whole[mask]`, for a mask that depends on the parameters. Its length is not known."""

    __slots__ = ("mask", "whole")

    def __init__(self, whole: Traced, mask: Traced) -> None:
        self.whole, self.mask, self.logical = whole, mask, is_logical(whole)

    @property
    def tensor(self) -> Tensor:  # type: ignore[override]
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
